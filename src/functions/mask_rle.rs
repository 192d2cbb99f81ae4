//! The SQL functions that convert masks to and from run-length encoded (RLE) text.

use super::description::{Description, Kind};
use super::scalar::{Scalar, map_masks};
use anyhow::{Context, Result};
use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Int64Type};
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::dialect::Dialect;
use framelake_lake::cells::mask;
use itertools::izip;
use std::sync::Arc;

pub const TO_RLE: Scalar = Scalar {
    description: Description {
        name: "mask_to_rle",
        revision: 1,
        parameters: &[("mask", Kind::Mask), ("dialect", Kind::Text)],
        about: "The mask as run-length text, with all its instances joined. The last column shows the mask with the rows\n\
            `0110`, `0100` and `0001`.\n\n\
            | dialect | form | example |\n\
            |---|---|---|\n\
            | `'rows'` | start and length, row by row, from 0 | `1 2 5 1 11 1` |\n\
            | `'kaggle'` | start and length, column by column, from 1 | `4 2 7 1 12 1` |\n\
            | `'kaggle-rows'` | start and length, row by row, from 1 | `2 2 6 1 12 1` |\n\
            | `'coco'` | COCO's compressed counts, column by column | `321O30` |",
        example: "SELECT video, frame, mask_to_rle(mask, 'kaggle') FROM frames",
    },
    returns: || DataType::Utf8,
    call: to_rle,
};

pub const FROM_RLE: Scalar = Scalar {
    description: Description {
        name: "mask_from_rle",
        revision: 1,
        parameters: &[
            ("text", Kind::Text),
            ("width", Kind::Integer),
            ("height", Kind::Integer),
            ("dialect", Kind::Text),
        ],
        about: "A mask from run-length text in a dialect of `mask_to_rle`. Spaces or commas separate numbers, and `'coco'`\n\
            also takes a list of counts in brackets. Runs that overlap or leave the mask are an error.",
        example: "SELECT mask_area(mask_from_rle('1 2 5 1 11 1', 4, 3, 'rows'))",
    },
    returns: mask::data_type,
    call: from_rle,
};

fn to_rle(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let dialects = arrays[1].as_string::<i32>();
    let encode = |[mask]: [Mask; 1], row| {
        Ok(dialects.value(row).parse::<Dialect>()?.encode(&mask.foreground(), mask.width, mask.height))
    };
    Ok(Arc::new(StringArray::from(map_masks(arrays, encode)?)))
}

fn from_rle(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let [texts, dialects] = [0, 3].map(|i| arrays[i].as_string::<i32>());
    let [widths, heights] = [1, 2].map(|i| arrays[i].as_primitive::<Int64Type>());
    let decode = |text: &str, width: i64, height: i64, dialect: &str| {
        let size = u32::try_from(width).ok().zip(u32::try_from(height).ok());
        let (width, height) = size.with_context(|| format!("{width}x{height} is not a possible size"))?;
        Ok(Mask::plain(width, height, dialect.parse::<Dialect>()?.decode(text, width, height)?))
    };
    let masks = izip!(texts, widths, heights, dialects)
        .map(|(text, width, height, dialect)| Some(decode(text?, width?, height?, dialect?)));
    Ok(mask::to_array(&masks.map(Option::transpose).collect::<Result<Vec<_>>>()?))
}
