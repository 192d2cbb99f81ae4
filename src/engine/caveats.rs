//! Tells the user what a sum over tracks or events cannot show: that labels are missing or outdated.

use super::Engine;
use crate::lake::cells::mask;
use crate::tables::frames::videos_passing;
use crate::tables::{Kind, LakeTable, subject, watch};
use anyhow::Result;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use std::collections::{BTreeMap, HashSet};

impl Engine {
    /// `plan` is optimised, so its scans hold their conditions on `video`.
    pub(super) async fn warn_of_doubtful_masks(&self, plan: &LogicalPlan) -> Result<()> {
        let mut scans = Vec::new();
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Ok(table) = source_as_provider(&scan.source)
                && let Some(LakeTable { kind: Kind::Measured(_, column) | Kind::Shift(column, _), .. }) =
                    table.downcast_ref()
            {
                scans.push((column.clone(), unnormalize_cols(scan.filters.clone())));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        if scans.is_empty() {
            return Ok(());
        }
        let mut read = BTreeMap::<String, HashSet<&str>>::new();
        for (column, filters) in scans {
            read.entry(column)
                .or_default()
                .extend(videos_passing(&self.snapshot, &self.embedded.state(), &filters).await?);
        }
        for column in self.columns().await? {
            let (name, Some(videos)) = (&column.name, read.get(&column.name)) else { continue };
            if let Some(reason) = column.outdated {
                tracing::warn!("the column '{name}' is outdated until you label it again: {reason}");
            }
            let (partly, advice) = if self.snapshot.column(name)?.data_type()? == mask::data_type() {
                (subject::partly_labelled(&self.snapshot, name, videos).await?, ": see unlabelled_frames in shots")
            } else {
                (watch::partly_labelled(&self.snapshot, name, videos).await?, "")
            };
            if let [first, others @ ..] = &partly[..] {
                let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
                tracing::warn!(
                    "results are incomplete, since '{name}' lacks frames of the video '{first}'{others}{advice}"
                );
            }
        }
        Ok(())
    }
}
