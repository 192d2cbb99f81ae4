//! The SQL functions: thin Arrow wrappers around the plain algorithms, each with its documentation.

mod aggregate;
mod circles;
mod classical;
mod description;
pub mod failure;
mod image_stats;
mod mask_combine;
mod mask_measure;
mod mask_rle;
mod parks;
mod scalar;
mod scale_table;
mod scores;
mod segment;
mod track;
mod weighted;

pub use segment::{Models, Segment};

use aggregate::Aggregate;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use description::Description;
use itertools::Itertools;
use scalar::Scalar;
use std::sync::Arc;

const SCALARS: [&Scalar; 15] = [
    &image_stats::IMAGE_STATS,
    &scale_table::SCALE_TABLE,
    &classical::THRESHOLD,
    &circles::FROM_CIRCLES,
    &classical::FILL_HOLES,
    &mask_measure::AREA,
    &mask_measure::REGIONS,
    &mask_measure::IOU,
    &mask_measure::DICE,
    &mask_combine::UNION,
    &mask_combine::INTERSECTION,
    &mask_combine::DIFFERENCE,
    &mask_rle::TO_RLE,
    &mask_rle::FROM_RLE,
    &parks::CDF,
];

const AGGREGATES: [&Aggregate; 5] =
    [&scores::PIXELS, &scores::OBJECTS, &parks::FIT, &weighted::QUANTILE, &weighted::HISTOGRAM];

/// Installs every function. `segment` is left out on servers, where it arrives with each plan,
/// knowing the models of the client's lake version.
pub fn register_all(registry: &mut dyn FunctionRegistry, segment: Option<Segment>) -> datafusion::error::Result<()> {
    for function in SCALARS.iter().map(|scalar| scalar.udf()).chain(segment.map(ScalarUDF::from)) {
        registry.register_udf(Arc::new(function))?;
    }
    for function in AGGREGATES {
        registry.register_udaf(Arc::new(AggregateUDF::from(*function)))?;
    }
    registry.register_udwf(Arc::new(WindowUDF::from(track::Track)))?;
    Ok(())
}

fn descriptions() -> impl Iterator<Item = &'static Description> {
    [&segment::DESCRIPTION, &track::DESCRIPTION]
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
