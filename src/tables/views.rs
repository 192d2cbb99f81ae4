//! The tables that are made from any column of masks.

use super::measured::Table;
use super::{Kind, LakeTable, slice};
use crate::functions::{self, failure::to_datafusion};
use crate::lake::Snapshot;
use anyhow::Result;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::plan_datafusion_err;
use datafusion::prelude::{SessionContext, col, ident};
use std::sync::Arc;

/// The column that a view reads when it is named without one.
pub const DEFAULT_COLUMN: &str = "mask";

pub const VIEWS: [(&str, Source); 5] = [
    ("regions", Source::Query(include_str!("../../sql/views/regions.sql"))),
    ("sightings", Source::Measured(Table::Sightings)),
    ("tracks", Source::Measured(Table::Tracks)),
    ("fragments", Source::Query(include_str!("../../sql/views/fragments.sql"))),
    ("shots", Source::Measured(Table::Shots)),
];

#[derive(Debug, Clone, Copy)]
pub enum Source {
    Measured(Table),
    /// It may read `tracks`, and `masks`, which is `frames` with the chosen column.
    Query(&'static str),
}

#[derive(Debug)]
pub struct View {
    pub name: &'static str,
    pub source: Source,
    pub snapshot: Arc<Snapshot>,
}

impl View {
    pub async fn over(&self, column: &str) -> Result<Arc<dyn TableProvider>> {
        slice::check_masks(&self.snapshot, column, self.name)?;
        let table = |kind: Kind| LakeTable::new(kind, self.snapshot.clone()).map(Arc::new);
        let query = match self.source {
            Source::Measured(measured) => return Ok(table(Kind::Measured(measured, column.into()))?),
            Source::Query(query) => query,
        };
        // A context of its own keeps the user's tables and views from standing in for these.
        let mut context = SessionContext::new();
        functions::register_all(&mut context, None)?;
        context.register_table("frames", table(Kind::Frames)?)?;
        context.register_table("tracks", table(Kind::Measured(Table::Tracks, column.into()))?)?;
        let masks = [col("video"), col("frame"), col("tick"), col("time_s"), ident(column).alias("mask")];
        context.register_table("masks", context.table("frames").await?.select(masks)?.into_view())?;
        Ok(context.sql(query).await?.into_view())
    }
}

impl TableFunctionImpl for View {
    fn call_with_args(&self, call: TableFunctionArgs) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let column = match call.exprs() {
            [] => Some(DEFAULT_COLUMN),
            [only] => only.as_literal().and_then(|value| value.try_as_str()?),
            _ => None,
        };
        let column = column.ok_or_else(|| {
            plan_datafusion_err!("{0} takes a column's name in single quotes, as in {0}('truth')", self.name)
        })?;
        // Planning a view reads nothing, so this never waits.
        futures::executor::block_on(self.over(column)).map_err(to_datafusion)
    }
}
