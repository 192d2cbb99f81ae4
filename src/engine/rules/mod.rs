//! Our own rules for planning a query. The same logical ones apply in one process and on a cluster.

mod inlining;
mod offsets;
mod operators;
mod pixels;
mod subqueries;

use arrow::datatypes::DataType;
use datafusion::execution::SessionStateBuilder;
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use framelake_lake::cells::image;
use std::sync::Arc;

/// Adds the rules to those that `builder` has, or would get by default.
pub fn install(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let logical = &mut builder.optimizer().get_or_insert_with(Optimizer::new).rules;
    // The rule that drops unused columns comes last, and must follow ours.
    logical.insert(logical.len() - 1, Arc::new(pixels::ReducePixels));
    let physical = &mut builder.physical_optimizers().get_or_insert_with(PhysicalOptimizer::new).rules;
    let after_joins =
        physical.iter().position(|rule| rule.name() == "join_selection").map_or(0, |position| position + 1);
    physical.insert(after_joins, Arc::new(operators::StreamPixels));
    physical.insert(after_joins, Arc::new(offsets::ShieldOffsets));
    // The rules between undo it, and Ballista places the sorts of each stage again.
    physical.push(Arc::new(offsets::ShieldOffsets));
    physical.push(Arc::new(operators::SmallMaskBatches));
    builder
        .with_analyzer_rule(Arc::new(inlining::LimitInlining))
        .with_analyzer_rule(Arc::new(subqueries::CheckScalarSubqueries))
}

fn holds_pixels(data_type: &DataType) -> bool {
    match data_type {
        _ if *data_type == image::data_type() => true,
        DataType::Struct(fields) => fields.iter().any(|field| holds_pixels(field.data_type())),
        DataType::List(item) => holds_pixels(item.data_type()),
        _ => false,
    }
}
