//! Keeps the operators of a physical plan from gathering images and masks.

use super::holds_pixels;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use framelake_lake::cells::mask;
use std::sync::Arc;

type Plan = Arc<dyn ExecutionPlan>;

/// Each mask may become thousands of regions.
const MASK_BATCH_ROWS: usize = 16;

/// A join holds all of its left side, so images go on the right.
#[derive(Debug)]
pub struct StreamPixels;

/// A filter gathers its rows up to the batch size, which is too many masks for `regions`.
#[derive(Debug)]
pub struct SmallMaskBatches;

fn swap_sides(node: Plan) -> Result<Transformed<Plan>> {
    let has_pixels = |side: &Plan| side.schema().fields().iter().any(|field| holds_pixels(field.data_type()));
    if !matches!(node.children()[..], [left, right] if has_pixels(left) && !has_pixels(right)) {
        return Ok(Transformed::no(node));
    }
    if let Some(join) =
        node.downcast_ref::<HashJoinExec>().filter(|join| join.join_type().supports_swap() && !join.null_aware)
    {
        join.swap_inputs(PartitionMode::CollectLeft).map(Transformed::yes)
    } else if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>().filter(|join| join.join_type().supports_swap())
    {
        join.swap_inputs().map(Transformed::yes)
    } else {
        Ok(Transformed::no(node))
    }
}

impl PhysicalOptimizerRule for StreamPixels {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        Ok(plan.transform_up(swap_sides)?.data)
    }

    fn name(&self) -> &str {
        "framelake_stream_pixels"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

impl PhysicalOptimizerRule for SmallMaskBatches {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let shrink = |node: Plan| {
            let has_masks = node.schema().fields().iter().any(|field| *field.data_type() == mask::data_type());
            match node.downcast_ref::<FilterExec>().filter(|_| has_masks) {
                Some(filter) => Ok(Transformed::yes(Arc::new(filter.with_batch_size(MASK_BATCH_ROWS)?) as Plan)),
                None => Ok(Transformed::no(node)),
            }
        };
        Ok(plan.transform_up(shrink)?.data)
    }

    fn name(&self) -> &str {
        "framelake_small_mask_batches"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
