//! Warns of what a query's result cannot show: that a label column (one computed from an expression) is outdated, that
//! tracks and events were made from a column that lacks frames, or that a bad shot was left out.

use super::Engine;
use crate::functions::failure::to_datafusion;
use crate::tables::analysis::{EventAnalysis, Group, TrackAnalysis, VideoAnalysis, warning_about};
use crate::tables::frames::videos_passing;
use crate::tables::{LakeTable, TableKind};
use anyhow::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use framelake_analysis::measure::Shot;
use framelake_analysis::messages::listing;
use framelake_lake::Store;
use framelake_lake::cells::mask;
use futures::StreamExt;
use std::collections::{BTreeMap, HashSet};
use std::future::ready;
use std::sync::Arc;

/// The videos in which a query reads one column.
#[derive(Default)]
struct VideosRead<'a> {
    all: HashSet<&'a str>,
    /// The videos that are read through tracks or events, in which a missing label does not show as NULL.
    measured: HashSet<&'a str>,
}

impl Engine {
    /// The warnings for a query. `plan` must be optimised, so that its scans hold their conditions on `video`.
    pub(super) async fn caveats(&self, plan: &LogicalPlan) -> Result<Vec<String>> {
        let mut caveats = Vec::new();
        for (name, VideosRead { all, measured }) in self.videos_read(plan).await? {
            caveats.extend(self.outdated_warning(&name, |video| all.contains(video)).await?);
            let (partly, advice) = match self.snapshot.column(&name)?.data_type()? {
                _ if measured.is_empty() => continue,
                cells if cells == mask::data_type() => (
                    TrackAnalysis::partly_labelled(&self.snapshot, &name, &measured).await?,
                    ": see unlabelled_frames in shots",
                ),
                _ => (EventAnalysis::partly_labelled(&self.snapshot, &name, &measured).await?, ""),
            };
            if !partly.is_empty() {
                let videos = listing(partly.iter().map(|video| format!("'{video}'")));
                caveats
                    .push(format!("results are incomplete, since '{name}' lacks frames of the video {videos}{advice}"));
            }
        }
        Ok(caveats)
    }

    /// Follows a cluster's rows with the warnings about shots that were left out, which only its executors have logged.
    pub(super) async fn warn_of_left_out_shots(
        &self,
        plan: &LogicalPlan,
        rows: SendableRecordBatchStream,
    ) -> Result<SendableRecordBatchStream> {
        let mut columns = Vec::new();
        for (name, VideosRead { measured, .. }) in self.videos_read(plan).await? {
            if !measured.is_empty() && self.snapshot.column(&name)?.data_type()? == mask::data_type() {
                columns.push(TrackAnalysis::list(&self.snapshot, &name, (), |video| measured.contains(video)).await?);
            }
        }
        let store = self.snapshot.store.clone();
        let warn = move |analyses| warn_of_cached_shots(store.clone(), analyses);
        let errors = futures::stream::iter(columns).then(warn).filter_map(|outcome| ready(outcome.err()));
        let schema = rows.schema();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows.chain(errors.map(|error| Err(to_datafusion(error)))))))
    }

    /// The videos that the plan reads, by the name of each label column that it reads.
    async fn videos_read(&self, plan: &LogicalPlan) -> Result<BTreeMap<String, VideosRead<'_>>> {
        let mut scans = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Ok(table) = source_as_provider(&scan.source)
                && let Some(LakeTable { kind, .. }) = table.downcast_ref()
            {
                let names = match kind {
                    TableKind::Analysis(_, column) | TableKind::Shift(column, _) | TableKind::ToAnnotate(column) => {
                        vec![column]
                    }
                    TableKind::Frames(_) => scan.projected_schema.fields().iter().map(|field| field.name()).collect(),
                    _ => vec![],
                };
                let labels = names.into_iter().filter(|name| self.snapshot.manifest.columns.contains_key(*name));
                scans.extend(labels.map(|name| {
                    (name.clone(), !matches!(kind, TableKind::Frames(_)), unnormalize_cols(scan.filters.clone()))
                }));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        let mut videos_read = BTreeMap::<String, VideosRead>::new();
        for (column, is_measured, filters) in scans {
            let videos = videos_passing(&self.snapshot, &self.embedded.state(), &filters).await?;
            let read = videos_read.entry(column).or_default();
            read.measured.extend(videos.iter().filter(|_| is_measured));
            read.all.extend(videos);
        }
        Ok(videos_read)
    }
}

/// Logs the warning about each of these videos' shots that the cache has.
async fn warn_of_cached_shots(store: Arc<Store>, analyses: Vec<TrackAnalysis>) -> Result<()> {
    for group in Group::split(&analyses)? {
        let shots = group.cached_rows::<Shot>(&store).await?;
        shots.iter().filter_map(warning_about).for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(())
}
