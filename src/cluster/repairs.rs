//! Rewrites the plans that give wrong rows, or never end, once Ballista runs each partition as a task of its own.

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::FieldRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, replace_children_if_necessary};
use std::sync::Arc;

type Plan = Arc<dyn ExecutionPlan>;

/// Must follow DataFusion's physical rules, or they would undo it.
#[derive(Debug)]
pub struct Repairs;

impl PhysicalOptimizerRule for Repairs {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(plan
            .transform_up(|node| {
                let repairs = [
                    gather_probe_side,
                    keep_top_rows,
                    keep_first_rows,
                    lift_limit,
                    scan_constant_rows,
                    sort_after_shuffle,
                ];
                repairs.into_iter().try_fold(Transformed::no(node), Transformed::transform_data)
            })?
            .data)
    }

    fn name(&self) -> &str {
        "framelake_repairs"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A limit of nothing demands one partition. Without it, Ballista would remove the merge.
fn gathered(input: &Plan) -> Plan {
    Arc::new(GlobalLimitExec::new(Arc::new(CoalescePartitionsExec::new(input.clone())), 0, None))
}

/// Ballista removes a merge whose order nothing needs, and its limit with it. It keeps a sort that has a limit.
fn keep_top_rows(node: Plan) -> Result<Transformed<Plan>> {
    Ok(match node.downcast_ref::<SortPreservingMergeExec>().filter(|_| node.fetch().is_some()) {
        Some(merge) => Transformed::yes(Arc::new(
            SortExec::new(merge.expr().clone(), gathered(merge.input())).with_fetch(node.fetch()),
        )),
        None => Transformed::no(node),
    })
}

/// Ballista may remove a merge that has a limit and no order too.
fn keep_first_rows(node: Plan) -> Result<Transformed<Plan>> {
    Ok(match node.fetch().filter(|_| node.is::<CoalescePartitionsExec>()) {
        Some(rows) => Transformed::yes(Arc::new(GlobalLimitExec::new(node, 0, Some(rows)))),
        None => Transformed::no(node),
    })
}

/// A join that holds its whole left side marks the left rows that match in memory, for all its
/// partitions together. Each task would see only its own matches, and emit the other rows again.
fn gather_probe_side(node: Plan) -> Result<Transformed<Plan>> {
    let looped = node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    let hashed =
        node.downcast_ref::<HashJoinExec>().filter(|join| *join.partition_mode() == PartitionMode::CollectLeft);
    let join_type = looped.or(hashed.map(|join| *join.join_type()));
    match (join_type, &node.children()[..]) {
        (
            Some(JoinType::Left | JoinType::Full | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark),
            &[left, right],
        ) if right.output_partitioning().partition_count() > 1 => {
            let children = vec![left.clone(), gathered(right)];
            replace_children_if_necessary(node, children).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// In one process a repartition may keep its rows' order, and later steps then rely on that. A shuffle keeps none.
fn sort_after_shuffle(node: Plan) -> Result<Transformed<Plan>> {
    Ok(match node.output_ordering().filter(|_| node.is::<RepartitionExec>()).cloned() {
        Some(order) => Transformed::yes(Arc::new(SortExec::new(order, node).with_preserve_partitioning(true))),
        None => Transformed::no(node),
    })
}

/// The scheduler drops a limit from an in-memory scan when it cuts the scan down for a task.
fn lift_limit(node: Plan) -> Result<Transformed<Plan>> {
    let in_memory =
        node.downcast_ref::<DataSourceExec>().is_some_and(|scan| scan.data_source().is::<MemorySourceConfig>());
    Ok(match node.fetch().filter(|_| in_memory) {
        Some(rows) => Transformed::yes(Arc::new(LocalLimitExec::new(node, rows))),
        None => Transformed::no(node),
    })
}

/// In a union, the scheduler swaps these leaves for in-memory scans in some tasks only. The tasks
/// then report different numbers of metrics, and it ignores that they have finished.
fn scan_constant_rows(node: Plan) -> Result<Transformed<Plan>> {
    if !node.is::<PlaceholderRowExec>() && !node.is::<EmptyExec>() {
        return Ok(Transformed::no(node));
    }
    let (schema, rows) = (node.schema(), usize::from(node.is::<PlaceholderRowExec>()));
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
