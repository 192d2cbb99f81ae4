//! Our own analyzer and optimizer rules for DataFusion. The same logical ones apply in one process and on a cluster.

mod backgrounds;
mod editing;
mod image_types;
mod inlining;
mod node_rule;
mod offsets;
mod operators;
mod pixels;
mod subqueries;

pub use node_rule::{NodeRule, PhysicalPlan};

use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use std::sync::Arc;

/// Adds the rules to those that `builder` has, or would get by default.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let logical = &mut builder.optimizer().get_or_insert_with(Optimizer::new).rules;
    // The rule that drops unused columns comes last, and must follow ours.
    logical.insert(logical.len() - 1, Arc::new(pixels::ReducePixels));
    let physical = &mut builder.physical_optimizers().get_or_insert_with(PhysicalOptimizer::new).rules;
    let after_joins =
        physical.iter().position(|rule| rule.name() == "join_selection").map_or(0, |position| position + 1);
    physical.insert(after_joins, Arc::new(operators::STREAM_PIXELS));
    physical.insert(after_joins, Arc::new(offsets::SHIELD_OFFSETS));
    // The rules in between undo the first shielding, and Ballista places the sorts of each stage again.
    physical.push(Arc::new(offsets::SHIELD_OFFSETS));
    physical.push(Arc::new(operators::SMALL_MASK_BATCHES));
    builder
        .with_analyzer_rule(Arc::new(inlining::LimitInlining))
        .with_analyzer_rule(Arc::new(subqueries::CheckScalarSubqueries))
        .with_analyzer_rule(Arc::new(backgrounds::PassBackgrounds))
}
