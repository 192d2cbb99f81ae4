//! One segment's corrections: the masks or boxes that users have put in place of a column's own. A segment is a file of
//! consecutive frames. A correction of a mask may cover only an area of its frame.

use super::cells::mask;
use super::entries::Sidecar;
use super::sidecar::SidecarValues;
use super::store::{FileRef, Store};
use super::writer::Writer;
use anyhow::Result;
use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;
use framelake_analysis::mask::Mask;
use framelake_analysis::mask::correction::Correction;
use itertools::Itertools;

/// One frame's correction, as arrays of one row.
#[derive(Clone)]
pub struct Corrected {
    /// The value is NULL if the frame has no correction.
    value: ArrayRef,
    checked: ArrayRef,
}

impl PartialEq for Corrected {
    fn eq(&self, other: &Self) -> bool {
        *self.value == *other.value && *self.checked == *other.checked
    }
}

impl Corrected {
    pub fn none(data_type: &DataType) -> Self {
        Self::whole(new_null_array(data_type, 1))
    }

    /// The correction that replaces a frame's whole label by the one row of `value`.
    pub fn whole(value: ArrayRef) -> Self {
        Self { value, checked: mask::to_array(&[None]) }
    }

    pub fn of_mask(Correction { mask, checked }: Correction) -> Self {
        let checked = checked.map(|runs| Mask::plain(mask.width, mask.height, runs));
        Self { value: mask::to_array(&[Some(mask)]), checked: mask::to_array(&[checked]) }
    }

    pub fn is_some(&self) -> bool {
        self.value.is_valid(0)
    }

    /// The area that the user has checked, in a frame of this size.
    pub fn checked(&self, width: u32, height: u32) -> Result<Option<Mask>> {
        Ok(mask::get(&self.checked, 0)?.or_else(|| self.is_some().then(|| Mask::full(width, height))))
    }

    /// The label that shows, given the column's own as an array of one row.
    pub fn over(&self, own: ArrayRef) -> Result<ArrayRef> {
        if self.checked.is_null(0) {
            return Ok(if self.is_some() { self.value.clone() } else { own });
        }
        let checked = mask::get(&self.checked, 0)?.map(|area| area.foreground().into_owned());
        let own = mask::get(&own, 0)?;
        let shown = mask::get(&self.value, 0)?.map(|mask| Correction { mask, checked }.over(own.as_ref()));
        Ok(mask::to_array(&[shown]))
    }

    /// Whether the label that shows differs from the column's own.
    pub fn changes(&self, own: ArrayRef) -> Result<bool> {
        if !self.is_some() {
            return Ok(false);
        }
        let shown = self.over(own.clone())?;
        if *own.data_type() != mask::data_type() {
            return Ok(*shown != *own);
        }
        let masks = mask::get(&shown, 0)?.zip(mask::get(&own, 0)?);
        Ok(masks.is_none_or(|(shown, own)| !shown.has_same_objects(&own)))
    }
}

/// Reads a file of corrections, with an item for each frame of its segment.
pub async fn read(store: &Store, file: &FileRef) -> Result<Vec<Corrected>> {
    let SidecarValues { values, checked, .. } = SidecarValues::read(store, file).await?;
    let checked = checked.unwrap_or_else(|| new_null_array(&mask::data_type(), values.len()));
    Ok((0..values.len()).map(|row| Corrected { value: values.slice(row, 1), checked: checked.slice(row, 1) }).collect())
}

/// A segment's labels as they show, given the column's own.
pub fn overlay(corrections: &[Corrected], own: &ArrayRef) -> Result<ArrayRef> {
    let shown = corrections.iter().enumerate().map(|(row, corrected)| corrected.over(own.slice(row, 1)));
    joined(&shown.collect::<Result<Vec<_>>>()?)
}

/// Stores the corrections of the segment that begins at this frame, and returns their row for the index.
pub async fn write(writer: &Writer, video: &str, first_frame: i64, corrections: &[Corrected]) -> Result<Sidecar> {
    let values = joined(corrections.iter().map(|corrected| &corrected.value))?;
    let checked = Some(joined(corrections.iter().map(|corrected| &corrected.checked))?);
    let bytes = SidecarValues { checked, ..SidecarValues::without_errors(values) }.to_bytes()?;
    Ok(Sidecar {
        video: video.into(),
        first_frame,
        key: None,
        labelled: corrections.iter().filter(|corrected| corrected.is_some()).count() as i64,
        nulls: None,
        failed: 0,
        run_id: writer.run_id().into(),
        file: writer.put("sidecars", ".parquet", bytes, corrections.len()).await?,
    })
}

fn joined<'a>(rows: impl IntoIterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    Ok(concat(&rows.into_iter().map(AsRef::as_ref).collect_vec())?)
}
