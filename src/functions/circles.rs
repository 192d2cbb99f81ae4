//! The SQL function `mask_from_circles`, for old labels that mark each fragment with a circle.

use super::description::{Description, Kind};
use super::scalar::Scalar;
use anyhow::{Result, bail};
use arrow::array::{ArrayRef, AsArray};
use framelake_analysis::mask::circles::{Method, grow};
use framelake_lake::cells::{circles, image, mask};
use rayon::prelude::*;

pub const FROM_CIRCLES: Scalar = Scalar {
    description: Description {
        name: "mask_from_circles",
        revision: 1,
        parameters: &[("image", Kind::Image), ("circles", Kind::Circles), ("method", Kind::Optional(&Kind::Text))],
        about: "The mask of the fragments that [imported circles](old-labels.md) point to. The method `'contrast'`, the default,\n\
            finds dark and bright fragments alike. `'published'` is the field-of-view algorithm, which inverts where the\n\
            background is darker than the fragment.",
        example: "SELECT pixel_scores(truth, mask_from_circles(image, circles))['iou'] FROM frames",
    },
    returns: mask::data_type,
    call: from_circles,
};

fn from_circles(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let row = |row: usize| {
        if arrays.iter().any(|array| array.is_null(row)) {
            return Ok(None);
        }
        let method = match arrays.get(2).map(|methods| methods.as_string::<i32>().value(row)) {
            None | Some("contrast") => Method::Contrast,
            Some("published") => Method::Published,
            Some(other) => bail!("the method must be 'contrast' or 'published', but is '{other}'"),
        };
        let cells = image::get(&arrays[0], row)?.zip(circles::get(&arrays[1], row)?);
        cells.map(|(image, circles)| grow(&image, &circles, method)).transpose()
    };
    Ok(mask::to_array(&(0..arrays[0].len()).into_par_iter().map(row).collect::<Result<Vec<_>>>()?))
}
