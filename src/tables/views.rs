//! The tables that are made from any column of masks or of boxes.

use super::analysis::scan::{AnalysisTable, EventTable, TrackTable};
use super::{Kind, LakeTable, slice};
use crate::functions::{self, failure::to_datafusion};
use anyhow::{Context, Result};
use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_datafusion_err};
use datafusion::prelude::{Expr, SessionContext, col, ident};
use framelake_analysis::boxes::DEFAULT_MIN_SCORE;
use framelake_lake::Snapshot;
use framelake_lake::cells::{boxes, mask, type_name};
use std::sync::Arc;

const fn of_masks(name: &'static str, source: Source) -> Definition {
    Definition { name, cells: mask::data_type, source }
}

const fn of_boxes(name: &'static str, source: Source) -> Definition {
    Definition { name, cells: boxes::data_type, source }
}

pub static VIEWS: [Definition; 10] = [
    of_masks("regions", Source::Query(include_str!("../../sql/views/regions.sql"))),
    of_masks("sightings", Source::Analysis(AnalysisTable::Tracking(TrackTable::Sightings))),
    of_masks("tracks", Source::Analysis(AnalysisTable::Tracking(TrackTable::Tracks))),
    of_masks("fragments", Source::Query(include_str!("../../sql/views/fragments.sql"))),
    of_masks("shots", Source::Analysis(AnalysisTable::Tracking(TrackTable::Shots))),
    of_boxes("detections", Source::Query(include_str!("../../sql/views/detections.sql"))),
    of_boxes("hot_spots", Source::Thermal(EventTable::HotSpots)),
    of_boxes("events", Source::Thermal(EventTable::Events)),
    of_boxes("to_annotate", Source::Analysis(AnalysisTable::Thermal(EventTable::Advice, DEFAULT_MIN_SCORE))),
    of_boxes("shift", Source::Shift),
];

#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    cells: fn() -> DataType,
    source: Source,
}

#[derive(Debug, Clone, Copy)]
enum Source {
    Analysis(AnalysisTable),
    /// It takes the least score of a hot spot.
    Thermal(EventTable),
    /// It takes the campaign to compare with.
    Shift,
    /// It may read `tracks`, and `cells`, which is `frames` with the chosen column as `cell`.
    Query(&'static str),
}

#[derive(Debug)]
pub struct View {
    pub definition: &'static Definition,
    pub snapshot: Arc<Snapshot>,
}

impl Definition {
    /// Named without a column, a view reads the one that is called as its type is: `mask` or `boxes`.
    pub fn default_column(&self) -> String {
        type_name(&(self.cells)())
    }

    pub fn check(&self, snapshot: &Snapshot, column: &str) -> Result<()> {
        slice::check_cells(snapshot, column, &(self.cells)(), self.name)
    }

    fn usage(&self) -> String {
        let (more, example) = match self.source {
            Source::Thermal(_) => (" and may take a least score from 0 to 1,", ", 0.3"),
            Source::Shift => (" and may take a campaign to compare with,", ", 'spring'"),
            _ => ("", ""),
        };
        format!("{0} takes a column's name in single quotes,{more} as in {0}('truth'{example})", self.name)
    }
}

impl View {
    /// `setting` is the argument after the column.
    pub async fn over(&self, column: &str, setting: Option<&ScalarValue>) -> Result<Arc<dyn TableProvider>> {
        self.definition.check(&self.snapshot, column)?;
        let table = |kind: Kind| LakeTable::new(kind, self.snapshot.clone()).map(Arc::new);
        let (measured, usage) =
            (|rows: AnalysisTable| table(Kind::Analysis(rows, column.into())), || self.definition.usage());
        let query = match (self.definition.source, setting) {
            (Source::Analysis(rows), None) => return Ok(measured(rows)?),
            (Source::Thermal(rows), _) => {
                return Ok(measured(AnalysisTable::Thermal(
                    rows,
                    setting.map_or(Some(DEFAULT_MIN_SCORE), share).with_context(usage)?,
                ))?);
            }
            (Source::Shift, _) => {
                let campaign = setting.map(|value| value.try_as_str().flatten().with_context(usage)).transpose()?;
                return Ok(table(Kind::Shift(column.into(), campaign.map(String::from)))?);
            }
            (Source::Query(query), None) => query,
            _ => anyhow::bail!(usage()),
        };
        // A context of its own keeps the user's tables and views from standing in for these.
        let mut context = SessionContext::new();
        functions::register_all(&mut context, None)?;
        context.register_table("frames", table(Kind::Frames)?)?;
        context.register_table("tracks", measured(AnalysisTable::Tracking(TrackTable::Tracks))?)?;
        let cells = [col("video"), col("frame"), col("tick"), col("time_s"), ident(column).alias("cell")];
        context.register_table("cells", context.table("frames").await?.select(cells)?.into_view())?;
        Ok(context.sql(query).await?.into_view())
    }
}

fn share(value: &ScalarValue) -> Option<f64> {
    f64::try_from(value.cast_to(&DataType::Float64).ok()?).ok().filter(|share| (0.0..=1.0).contains(share))
}

impl TableFunctionImpl for View {
    fn call_with_args(&self, call: TableFunctionArgs) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let usual = self.definition.default_column();
        let arguments = match call.exprs().iter().map(Expr::as_literal).collect::<Option<Vec<_>>>().as_deref() {
            Some([]) => Some((usual.as_str(), None)),
            Some(&[column]) => column.try_as_str().flatten().zip(Some(None)),
            Some(&[column, setting]) => column.try_as_str().flatten().zip(Some(Some(setting))),
            _ => None,
        };
        let (column, setting) = arguments.ok_or_else(|| plan_datafusion_err!("{}", self.definition.usage()))?;
        // Planning a view reads nothing, so this never waits.
        futures::executor::block_on(self.over(column, setting)).map_err(to_datafusion)
    }
}
