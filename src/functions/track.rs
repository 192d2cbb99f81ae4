//! The SQL window function `track`, which links the regions seen in successive frames into tracks.

use super::description::{Description, IMMUTABLE, Kind};
use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{PartitionEvaluator, Signature, WindowUDFImpl};
use framelake_analysis::track::{Sighting, link};
use itertools::izip;
use std::sync::Arc;

pub static DESCRIPTION: Description = Description {
    name: "track",
    revision: framelake_analysis::track::REVISION,
    parameters: &[("frame", Kind::Integer), ("x", Kind::Number), ("y", Kind::Number), ("area", Kind::Number)],
    about: "A window function that gives each row the number of its track, from 1 in each partition, or NULL if it is on\n\
        none. Positions and areas are in pixels, and `frame` counts frame periods, so a missing number is a gap. It\n\
        needs no settings: see [tracking](tracking.md).",
    example: "SELECT video, frame, x, y, track(tick, x, y, area) OVER (PARTITION BY video) AS track FROM regions",
};

/// The function, and also its evaluator, which has no state.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Track;

impl WindowUDFImpl for Track {
    fn name(&self) -> &str {
        DESCRIPTION.name
    }

    fn signature(&self) -> &Signature {
        &IMMUTABLE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        DESCRIPTION.coerce(given)
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(call.name(), DataType::Int64, true)))
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Self))
    }
}

impl PartitionEvaluator for Track {
    fn evaluate_all(&mut self, arrays: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let [xs, ys, areas] = [1, 2, 3].map(|i| arrays[i].as_primitive::<Float64Type>());
        let sighting = |row| match row {
            (Some(frame), Some(x), Some(y), Some(area)) => Sighting { frame, x, y, area },
            _ => Sighting { frame: 0, x: f64::NAN, y: f64::NAN, area: f64::NAN },
        };
        let sightings: Vec<Sighting> =
            izip!(arrays[0].as_primitive::<Int64Type>(), xs, ys, areas).map(sighting).collect();
        let tracks = link(&sightings);
        Ok(Arc::new(Int64Array::from(tracks)))
    }
}
