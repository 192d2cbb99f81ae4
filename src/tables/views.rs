//! The built-in views in `sql/views`, planned over any mask column.

use super::{Kind, LakeTable};
use crate::functions::{self, failure::to_datafusion};
use crate::lake::Snapshot;
use crate::lake::cells::mask;
use anyhow::{Result, ensure};
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::plan_datafusion_err;
use datafusion::prelude::{SessionContext, col, ident};
use std::sync::Arc;

/// The column that a view reads when it is named without one.
pub const DEFAULT_COLUMN: &str = "mask";

/// Each may read those before it, `videos`, and `masks`, which is `frames` with the chosen column.
pub const VIEWS: [(&str, &str); 4] = [
    ("regions", include_str!("../../sql/views/regions.sql")),
    ("sightings", include_str!("../../sql/views/sightings.sql")),
    ("tracks", include_str!("../../sql/views/tracks.sql")),
    ("fragments", include_str!("../../sql/views/fragments.sql")),
];

#[derive(Debug)]
pub struct View {
    pub name: &'static str,
    pub snapshot: Arc<Snapshot>,
}

impl View {
    pub async fn over(&self, column: &str) -> Result<Arc<dyn TableProvider>> {
        self.snapshot.check_exists()?;
        ensure!(
            self.snapshot.column(column)?.data_type()? == mask::data_type(),
            "{} needs a column of masks, and '{column}' is not one",
            self.name
        );
        // A context of its own keeps the user's tables and views from standing in for these.
        let mut context = SessionContext::new();
        functions::register_all(&mut context, None)?;
        for (name, kind) in [("frames", Kind::Frames), ("videos", Kind::Videos)] {
            context.register_table(name, Arc::new(LakeTable::new(kind, self.snapshot.clone())?))?;
        }
        let masks = [col("video"), col("frame"), col("tick"), col("time_s"), ident(column).alias("mask")];
        context.register_table("masks", context.table("frames").await?.select(masks)?.into_view())?;
        for (name, query) in VIEWS {
            context.register_table(name, context.sql(query).await?.into_view())?;
            if name == self.name {
                break;
            }
        }
        Ok(context.table_provider(self.name).await?)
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
