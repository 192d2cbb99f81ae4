//! The SQL functions that measure a mask, or the overlap of two.

use super::description::{Description, Kind};
use super::scalar::{Scalar, map_masks};
use arrow::array::{Float64Array, Int64Array};
use arrow::datatypes::DataType;
use framelake_analysis::mask::regions::{self, Region};
use framelake_lake::rows;
use std::sync::Arc;

/// The parameters of a function of two masks.
pub const TWO_MASKS: &[(&str, Kind)] = &[("a", Kind::Mask), ("b", Kind::Mask)];

pub const AREA: Scalar = Scalar {
    description: Description {
        name: "mask_area",
        revision: 1,
        parameters: &[("mask", Kind::Mask)],
        about: "The number of pixels in the mask. Where instances overlap, a pixel counts once.",
        example: "SELECT video, avg(mask_area(mask)) FROM frames GROUP BY video",
    },
    returns: || DataType::Int64,
    call: |arrays| Ok(Arc::new(Int64Array::from(map_masks(arrays, |[mask], _| Ok(i64::from(mask.area())))?))),
};

pub const IOU: Scalar = Scalar {
    description: Description {
        name: "mask_iou",
        revision: 1,
        parameters: TWO_MASKS,
        about: "Intersection over union, from 0 to 1. Two empty masks give 1. Masks of different sizes are an error.",
        example: "SELECT avg(mask_iou(mask, truth)) FROM frames",
    },
    returns: || DataType::Float64,
    call: |arrays| Ok(Arc::new(Float64Array::from(map_masks(arrays, |[a, b], _| a.iou(&b))?))),
};

pub const DICE: Scalar = Scalar {
    description: Description {
        name: "mask_dice",
        revision: 1,
        parameters: TWO_MASKS,
        about: "Twice the intersection over the sum of both areas, from 0 to 1. Two empty masks give 1.",
        example: "SELECT video, frame FROM frames ORDER BY mask_dice(mask, truth) LIMIT 5",
    },
    returns: || DataType::Float64,
    call: |arrays| Ok(Arc::new(Float64Array::from(map_masks(arrays, |[a, b], _| a.dice(&b))?))),
};

pub const REGIONS: Scalar = Scalar {
    description: Description {
        name: "mask_regions",
        revision: 2,
        parameters: &[("mask", Kind::Mask)],
        about: "A list with a struct for each 8-connected region, or for each instance if the mask has them. The\n\
            definitions are those of scikit-image's `regionprops`, in pixels. The `regions` table has a row for each.\n\n\
            | field | meaning |\n\
            |---|---|\n\
            | `region` | the instance's number, or else the region's rank by its class and then its first pixel, from 1 |\n\
            | `class` | its class, or NULL. Regions of different classes are never joined |\n\
            | `x`, `y` | the centroid; the centre of the top left pixel is (0, 0), and y points down |\n\
            | `area` | the number of pixels |\n\
            | `box_x`, `box_y`, `box_width`, `box_height` | the top left pixel and the size of the bounding box |\n\
            | `equivalent_diameter` | the diameter of a circle of the same area |\n\
            | `major_axis`, `minor_axis` | the full axes of the ellipse with the same second moments |\n\
            | `orientation` | radians from the vertical to the major axis, anticlockwise, from -π/2 to π/2 |\n\
            | `touches_border` | whether a pixel lies in the first or last row or column |",
        example: "SELECT video, frame, cardinality(mask_regions(mask)) AS regions FROM frames",
    },
    returns: rows::list_type::<Region>,
    call: |arrays| rows::to_lists(&map_masks(arrays, |[mask], _| Ok(regions::measure(&mask)))?),
};
