//! The SQL functions that segment without a model: thresholding, and filling holes.

use super::description::{Description, Kind};
use super::scalar::{Scalar, map_masks};
use anyhow::{Result, bail};
use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use framelake_analysis::mask::{Mask, Part, regions, threshold};
use framelake_lake::cells::{image, mask};
use rayon::prelude::*;

pub const THRESHOLD: Scalar = Scalar {
    description: Description {
        name: "threshold",
        revision: 1,
        parameters: &[
            ("image", Kind::Image),
            ("side", Kind::Text),
            ("level", Kind::Number),
            ("background", Kind::Optional(&Kind::Image)),
        ],
        about: "The pixels that are `'below'` or `'above'` a level, in stored values. Colour channels are averaged. With a\n\
            background, the level is a multiple of that pixel's value there, so uneven light and still structures drop out.",
        example: "SELECT frame, mask_area(threshold(image, 'below', 0.6, background)) FROM frames",
    },
    returns: mask::data_type,
    call: apply_threshold,
};

pub const FILL_HOLES: Scalar = Scalar {
    description: Description {
        name: "mask_fill_holes",
        revision: 1,
        parameters: &[("mask", Kind::Mask)],
        about: "The mask with the background that it encloses, as SciPy's `binary_fill_holes` gives it. A clear fragment is\n\
            often dark only at its rim. Each instance is filled by itself.",
        example: "SELECT frame, mask_area(mask_fill_holes(mask)) - mask_area(mask) AS holes FROM frames",
    },
    returns: mask::data_type,
    call: |arrays| {
        let fill = |[Mask { width, height, parts }]: [Mask; 1], _| {
            let filled =
                parts.iter().map(|part| Part { runs: regions::without_holes(&part.runs, width, height), ..*part });
            Ok(Mask::of_parts(width, height, filled))
        };
        Ok(mask::to_array(&map_masks(arrays, fill)?))
    },
};

fn apply_threshold(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let row = |row: usize| {
        let Some(image) = image::get(&arrays[0], row)?.filter(|_| arrays.iter().all(|array| array.is_valid(row)))
        else {
            return Ok(None);
        };
        let above = match arrays[1].as_string::<i32>().value(row) {
            "above" => true,
            "below" => false,
            other => bail!("the side must be 'below' or 'above', but is '{other}'"),
        };
        let background = arrays.get(3).map(|backgrounds| image::get(backgrounds, row)).transpose()?.flatten();
        threshold::at_level(&image, above, arrays[2].as_primitive::<Float64Type>().value(row), background.as_ref())
            .map(Some)
    };
    Ok(mask::to_array(&(0..arrays[0].len()).into_par_iter().map(row).collect::<Result<Vec<_>>>()?))
}
