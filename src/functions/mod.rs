//! The SQL functions: thin Arrow wrappers around the algorithms, each with its documentation.

mod aggregate;
mod boxes;
mod circles;
mod class_scores;
mod classical;
mod coco_eval;
mod description;
pub mod failure;
mod get_field;
mod image_stats;
mod inference;
mod mask_classes;
mod mask_combine;
mod mask_measure;
mod mask_rle;
mod model_call;
mod parks;
mod passthrough;
mod pixel_stats;
pub mod predict;
mod samples;
mod scalar;
mod scale_table;
mod scores;
mod size_fits;
mod track;
mod unnest;
mod unreversed;
mod weighted;

pub use inference::{Inference, Models, PlansLeft};
pub use model_call::ModelCall;
pub use passthrough::{OnlyValue, Opaque};
pub use unnest::NullFields;

use aggregate::Aggregate;
use datafusion::execution::FunctionRegistry;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use description::Description;
use itertools::Itertools;
use scalar::Scalar;
use std::sync::Arc;

const SCALARS: [&Scalar; 24] = [
    &image_stats::IMAGE_STATS,
    &pixel_stats::MASK_STATS,
    &pixel_stats::BOX_STATS,
    &scale_table::SCALE_TABLE,
    &classical::THRESHOLD,
    &circles::FROM_CIRCLES,
    &classical::FILL_HOLES,
    &mask_measure::AREA,
    &mask_measure::REGIONS,
    &mask_measure::IOU,
    &mask_measure::DICE,
    &mask_classes::OF_CLASS,
    &mask_classes::WITH_CLASS,
    &mask_combine::UNION,
    &mask_combine::INTERSECTION,
    &mask_combine::DIFFERENCE,
    &mask_combine::WITHIN,
    &mask_rle::TO_RLE,
    &mask_rle::FROM_RLE,
    &boxes::ABOVE,
    &boxes::OF_CLASS,
    &boxes::FROM_MASK,
    &boxes::TO_MASK,
    &parks::CDF,
];

const AGGREGATES: [&Aggregate; 9] = [
    &scores::PIXELS,
    &scores::OBJECTS,
    &parks::FIT,
    &size_fits::LOG_NORMAL,
    &size_fits::ROSIN_RAMMLER,
    &weighted::QUANTILE,
    &weighted::HISTOGRAM,
    &coco_eval::COCO_EVAL,
    &class_scores::CLASS_SCORES,
];

/// Installs every function. Model calls are left out on servers, where they arrive with each plan,
/// knowing the models of the client's lake version.
pub fn register_all(
    registry: &mut dyn FunctionRegistry,
    inference: Option<&Inference>,
) -> datafusion::error::Result<()> {
    let calls = inference.into_iter().flat_map(ModelCall::all).map(ScalarUDF::from);
    for function in SCALARS.iter().map(|scalar| scalar.udf()).chain(calls) {
        registry.register_udf(Arc::new(function))?;
    }
    for function in AGGREGATES {
        registry.register_udaf(Arc::new(AggregateUDF::from(*function)))?;
    }
    registry.register_udf(Arc::new(get_field::GetField::default().into()))?;
    registry.register_udf(Arc::new(NullFields.into()))?;
    registry.register_function_rewrite(Arc::new(get_field::GetField::default()))?;
    registry.register_udf(Arc::new(Opaque.into()))?;
    registry.register_udf(Arc::new(OnlyValue.into()))?;
    for function in all_default_window_functions() {
        registry.register_udwf(Arc::new(unreversed::Unreversed(function).into()))?;
    }
    for function in unreversed::UnreversedAggregate::all() {
        registry.register_udaf(Arc::new(function.clone().into()))?;
        registry.register_function_rewrite(Arc::new(function))?;
    }
    registry.register_udwf(Arc::new(WindowUDF::from(track::Track)))?;
    Ok(())
}

fn descriptions() -> impl Iterator<Item = &'static Description> {
    [&model_call::SEGMENT, &model_call::DETECT, &model_call::CLASSIFY, &track::DESCRIPTION]
        .into_iter()
        .chain(SCALARS.iter().map(|scalar| &scalar.description))
        .chain(AGGREGATES.iter().map(|aggregate| &aggregate.description))
}

/// The revision of one of our functions. DataFusion's own have none.
pub fn revision(name: &str) -> Option<u32> {
    descriptions().find(|description| description.name == name).map(|description| description.revision)
}

/// The text of `docs/functions.md`.
pub fn reference() -> String {
    format!(
        "# SQL functions\n\n\
         This page is generated from the code by `make docs`. [DataFusion's functions](https://datafusion.apache.org/user-guide/sql/)\n\
         are there too. A NULL argument gives NULL.\n\n{}",
        descriptions().join("\n")
    )
}
