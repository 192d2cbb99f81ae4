//! Physical optimizer rules that keep joins and filters from buffering many images or masks, which are large.

use super::image_types::has_pixels;
use super::node_rule::{NodeRule, PhysicalPlan};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use framelake_lake::cells::mask;
use std::sync::Arc;

/// The batch size of a filter over masks, each of which may become thousands of rows of regions.
const MASK_BATCH_ROWS: usize = 16;

/// Moves images to a join's probe (right) side, since the join holds all of its build (left) side in memory.
pub const STREAM_PIXELS: NodeRule = NodeRule { name: "framelake_stream_pixels", rewrite: swap_sides };

/// Shrinks a filter's batches of masks. At the default size they are too large for the `regions` table.
pub const SMALL_MASK_BATCHES: NodeRule =
    NodeRule { name: "framelake_small_mask_batches", rewrite: shrink_filter_batches };

/// Swaps the inputs of a join that has images only on its left, where the join allows it.
fn swap_sides(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let carries_pixels = |side: &PhysicalPlan| has_pixels(side.schema().fields());
    if !matches!(node.children()[..], [left, right] if carries_pixels(left) && !carries_pixels(right)) {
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

fn shrink_filter_batches(node: PhysicalPlan) -> Result<Transformed<PhysicalPlan>> {
    let has_masks = node.schema().fields().iter().any(|field| *field.data_type() == mask::data_type());
    match node.downcast_ref::<FilterExec>().filter(|_| has_masks) {
        Some(filter) => Ok(Transformed::yes(Arc::new(filter.with_batch_size(MASK_BATCH_ROWS)?) as PhysicalPlan)),
        None => Ok(Transformed::no(node)),
    }
}
