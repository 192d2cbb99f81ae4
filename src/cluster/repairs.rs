//! Rewrites the plans that give wrong rows, or never end, once Ballista runs each partition as a task of its own.

use crate::engine::rules::{NodeRule, PhysicalPlan};
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result, ScalarValue};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use std::sync::Arc;

/// The rule that makes all the repairs. It must follow DataFusion's physical rules, or they would undo its work.
pub const REPAIRS: NodeRule = NodeRule { name: "framelake_repairs", rewrite: repair };

fn repair(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let repairs =
        [gather_probe_side, keep_top_rows, keep_first_rows, lift_limit, scan_constant_rows, sort_after_shuffle];
    repairs.into_iter().try_fold(Transformed::no(node), Transformed::transform_data)
}

/// Merges the input into one partition. The limit, which limits nothing, keeps Ballista from removing the merge.
fn single_partition(input: &PhysicalPlan) -> PhysicalPlan {
    Arc::new(GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(input.clone())), 0, None))
}

/// Turns a sorted merge with a limit into a top-k sort. Ballista removes a merge whose order nothing needs, and its
/// limit with it, but keeps a sort that has a limit.
fn keep_top_rows(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    Ok(match node.downcast_ref::<SortPreservingMergeExec>().filter(|_| node.fetch().is_some()) {
        Some(merge) => Transformed::yes(Arc::new(
            SortExec::new(merge.expr().clone(), single_partition(merge.input())).with_fetch(node.fetch()),
        )),
        None => Transformed::no(node),
    })
}

/// Repeats an unordered merge's limit in a node above it, since Ballista may remove the merge.
fn keep_first_rows(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    Ok(match node.fetch().filter(|_| node.is::<CoalescePartitionsExec>()) {
        Some(rows) => Transformed::yes(Arc::new(GlobalLimitExec::new(node, 0, Some(rows)))),
        None => Transformed::no(node),
    })
}

/// Gives one partition to the probe side of a join that holds its whole left side and tracks which left rows match.
/// Otherwise each task would see only its own matches, and emit the other rows again.
fn gather_probe_side(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let looped = node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    let hashed =
        node.downcast_ref::<HashJoinExec>().filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let join_type = looped.or(hashed.map(|join| *join.join_type()));
    match (join_type, &node.children()[..]) {
        (
            Some(JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark),
            &[left, right],
        ) if right.output_partitioning().partition_count() > 1 => {
            let children = vec![left.clone(), single_partition(right)];
            replace_children_if_necessary(node, children).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// Sorts after an order-preserving repartition. Later steps rely on that order, and a shuffle keeps none.
fn sort_after_shuffle(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    Ok(match node.output_ordering().filter(|_| node.is::<RepartitionExec>()).cloned() {
        Some(order) => Transformed::yes(Arc::new(SortExec::new(order, node).with_preserve_partitioning(true))),
        None => Transformed::no(node),
    })
}

/// Repeats an in-memory scan's limit in a node above it. The scheduler drops the scan's own when it cuts the scan down
/// for a task.
fn lift_limit(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let in_memory =
        node.downcast_ref::<DataSourceExec>().is_some_and(|scan| scan.data_source().is::<MemorySourceConfig>());
    Ok(match node.fetch().filter(|_| in_memory) {
        Some(rows) => Transformed::yes(Arc::new(LocalLimitExec::new(node, rows))),
        None => Transformed::no(node),
    })
}

/// Turns empty and placeholder leaves into in-memory scans. In a union, the scheduler does so in some tasks only. The
/// tasks then report different numbers of metrics, and the scheduler ignores that they have finished.
fn scan_constant_rows(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    if !node.is::<PlaceholderRowExec>() && !node.is::<EmptyExec>() {
        return Ok(Transformed::no(node));
    }
    let schema = node.schema();
    let rows = usize::from(node.is::<PlaceholderRowExec>());
    // Nothing reads a placeholder's values.
    let column = |field: &FieldRef| ScalarValue::new_default(field.data_type())?.to_array_of_size(rows);
    let columns = schema.fields().iter().map(column).collect::<Result<_>>()?;
    let batch = RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?;
    let partitions = vec![vec![batch]; node.output_partitioning().partition_count()];
    Ok(Transformed::yes(MemorySourceConfig::try_new_exec(&partitions, schema, None)?))
}
