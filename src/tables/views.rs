//! The views over any column of masks or boxes, such as `regions` and `tracks`. Each is a table function, as in
//! `tracks('truth')`, and also a plain table over its default column.
//!
//! A sighting is one region of a mask in one frame, and a row of `shots` sums up one video. A cell is one frame's value
//! in the column.

use super::analysis::scan::{AnalysisTable, EventTable, TrackTable};
use super::{LakeTable, TableKind, slice};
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

/// Defines a view over a column of masks.
const fn of_masks(name: &'static str, source: ViewSource) -> ViewDefinition {
    ViewDefinition { name, cells: &[mask::data_type], source }
}

/// Defines a view over a column of boxes.
const fn of_boxes(name: &'static str, source: ViewSource) -> ViewDefinition {
    ViewDefinition { name, cells: &[boxes::data_type], source }
}

/// Defines a view over a column of boxes or of masks.
const fn of_either(name: &'static str, source: ViewSource) -> ViewDefinition {
    ViewDefinition { name, cells: &[boxes::data_type, mask::data_type], source }
}

/// The table function `frames`. Without an argument, that name is the stored table.
pub static REVIEWED_FRAMES: ViewDefinition = of_either("frames", ViewSource::Frames);

/// Every view, with the type of column that it reads and where its rows come from.
pub static VIEWS: [ViewDefinition; 11] = [
    of_masks("regions", ViewSource::Query(include_str!("../../sql/views/regions.sql"))),
    of_masks("sightings", ViewSource::Analysis(AnalysisTable::Tracking(TrackTable::Sightings))),
    of_masks("tracks", ViewSource::Analysis(AnalysisTable::Tracking(TrackTable::Tracks))),
    of_masks("fragments", ViewSource::Query(include_str!("../../sql/views/fragments.sql"))),
    of_masks("trackpy", ViewSource::Query(include_str!("../../sql/views/trackpy.sql"))),
    of_masks("shots", ViewSource::Analysis(AnalysisTable::Tracking(TrackTable::Shots))),
    of_boxes("detections", ViewSource::Query(include_str!("../../sql/views/detections.sql"))),
    of_boxes("hot_spots", ViewSource::Thermal(EventTable::HotSpots)),
    of_boxes("events", ViewSource::Thermal(EventTable::Events)),
    of_either("to_annotate", ViewSource::ToAnnotate),
    of_either("shift", ViewSource::Shift),
];

/// A view, before it is bound to a lake version and a column.
#[derive(Debug)]
pub struct ViewDefinition {
    pub name: &'static str,
    /// The types of column that the view reads.
    cells: &'static [fn() -> DataType],
    source: ViewSource,
}

/// Where a view's rows come from.
#[derive(Debug, Clone, Copy)]
enum ViewSource {
    /// A table of a per-video analysis, which takes no further argument.
    Analysis(AnalysisTable),
    /// A table of thermal events, which may take the minimum score of a hot spot.
    Thermal(EventTable),
    /// The table `frames`, with what is corrected and checked in the column.
    Frames,
    /// The frames that are most worth annotating.
    ToAnnotate,
    /// The table of distribution shift, which may take the campaign to compare with.
    Shift,
    /// SQL that may read `sightings`, `tracks` and `cells`, which is `frames` with the chosen column as `cell`.
    Query(&'static str),
}

/// A view bound to one lake version. It is the table function that DataFusion calls.
#[derive(Debug)]
pub struct View {
    pub definition: &'static ViewDefinition,
    pub snapshot: Arc<Snapshot>,
}

impl ViewDefinition {
    /// The column that the view reads when none is named. It is called after its type: `mask` or `boxes`. A view of
    /// either type takes the first that the lake has.
    pub fn default_column(&self, snapshot: &Snapshot) -> String {
        let mut names = self.cells.iter().map(|cells| type_name(&cells()));
        names.find(|name| snapshot.manifest.columns.contains_key(name)).unwrap_or_else(|| type_name(&self.cells[0]()))
    }

    /// Refuses a column that is missing or of another type than the view reads.
    pub fn check(&self, snapshot: &Snapshot, column: &str) -> Result<()> {
        match self.cells {
            [cells] => slice::check_cells(snapshot, column, &cells(), self.name),
            _ => slice::check_masks_or_boxes(snapshot, column, self.name).map(drop),
        }
    }

    /// The error message for a call with wrong arguments.
    fn usage(&self) -> String {
        let (more, example) = match self.source {
            ViewSource::Thermal(_) => (" and may take a least score from 0 to 1,", ", 0.3"),
            ViewSource::Shift => (" and may take a campaign to compare with,", ", 'spring'"),
            _ => ("", ""),
        };
        format!("{0} takes a column's name in single quotes,{more} as in {0}('truth'{example})", self.name)
    }
}

impl View {
    /// The view's table over `column`. `setting` is the call's second argument, if it has one.
    pub async fn over(&self, column: &str, setting: Option<&ScalarValue>) -> Result<Arc<dyn TableProvider>> {
        self.definition.check(&self.snapshot, column)?;
        let table = |kind: TableKind| LakeTable::new(kind, self.snapshot.clone()).map(Arc::new);
        let analysis_table = |rows: AnalysisTable| table(TableKind::Analysis(rows, column.into()));
        let usage = || self.definition.usage();
        let query = match (self.definition.source, setting) {
            (ViewSource::Analysis(rows), None) => return Ok(analysis_table(rows)?),
            (ViewSource::Thermal(rows), _) => {
                return Ok(analysis_table(AnalysisTable::Thermal(
                    rows,
                    setting.map_or(Some(DEFAULT_MIN_SCORE), fraction).with_context(usage)?,
                ))?);
            }
            (ViewSource::Shift, _) => {
                let campaign = setting.map(|value| value.try_as_str().flatten().with_context(usage)).transpose()?;
                return Ok(table(TableKind::Shift(column.into(), campaign.map(String::from)))?);
            }
            (ViewSource::Frames, None) => return Ok(table(TableKind::Frames(Some(column.into())))?),
            (ViewSource::ToAnnotate, None) if self.snapshot.column(column)?.data_type()? == mask::data_type() => {
                return Ok(table(TableKind::ToAnnotate(column.into()))?);
            }
            (ViewSource::ToAnnotate, None) => {
                return Ok(analysis_table(AnalysisTable::Thermal(EventTable::Advice, DEFAULT_MIN_SCORE))?);
            }
            (ViewSource::Query(query), None) => query,
            _ => anyhow::bail!(usage()),
        };
        // A context of its own keeps the user's tables and views from standing in for these.
        let mut context = SessionContext::new();
        functions::register_all(&mut context, None)?;
        context.register_table("frames", table(TableKind::Frames(None))?)?;
        context.register_table("tracks", analysis_table(AnalysisTable::Tracking(TrackTable::Tracks))?)?;
        context.register_table("sightings", analysis_table(AnalysisTable::Tracking(TrackTable::Sightings))?)?;
        let cells = [col("video"), col("frame"), col("tick"), col("time_s"), ident(column).alias("cell")];
        context.register_table("cells", context.table("frames").await?.select(cells)?.into_view())?;
        Ok(context.sql(query).await?.into_view())
    }
}

/// The value as a number from 0 to 1, if it is one.
fn fraction(value: &ScalarValue) -> Option<f64> {
    f64::try_from(value.cast_to(&DataType::Float64).ok()?).ok().filter(|fraction| (0.0..=1.0).contains(fraction))
}

impl TableFunctionImpl for View {
    fn call_with_args(&self, call: TableFunctionArgs) -> datafusion::error::Result<Arc<dyn TableProvider>> {
        let default_column = self.definition.default_column(&self.snapshot);
        let arguments = match call.exprs().iter().map(Expr::as_literal).collect::<Option<Vec<_>>>().as_deref() {
            Some([]) => Some((default_column.as_str(), None)),
            Some(&[column]) => column.try_as_str().flatten().zip(Some(None)),
            Some(&[column, setting]) => column.try_as_str().flatten().zip(Some(Some(setting))),
            _ => None,
        };
        let (column, setting) = arguments.ok_or_else(|| plan_datafusion_err!("{}", self.definition.usage()))?;
        // Planning a view reads nothing, so this never waits.
        futures::executor::block_on(self.over(column, setting)).map_err(to_datafusion)
    }
}
