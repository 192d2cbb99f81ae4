//! A user's edits of single frames' labels, and their undoing. Each is one version of the lake.
//!
//! An edit is made while looking at some version, and others may have committed since. It is refused only if the
//! objects that it touches have changed meanwhile. A segment is a file of consecutive frames.

use super::decisions::Conflict;
use super::matching::FrameId;
use crate::tables::slice;
use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, new_null_array};
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::correction::{Correction, MaskEdit};
use framelake_analysis::mask::{Mask, Runs};
use framelake_analysis::messages::listing;
use framelake_lake::cells::{boxes, mask};
use framelake_lake::corrections::{self, Corrected};
use framelake_lake::entries::{Segment, SegmentKey};
use framelake_lake::sidecar::SidecarValues;
use framelake_lake::{Draft, Entry, Manifest, Snapshot, Writer};
use itertools::{Itertools, izip};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The word that begins the id of an edit's run.
const RUN_KIND: &str = "edit";

/// What a user does to one frame.
pub enum Edit {
    Mask(MaskEdit),
    /// These boxes replace all of the frame's.
    Boxes(Vec<Detection>),
    /// The frame's correction goes, and the column's own label shows again.
    Revert,
}

/// One frame's label in one version: the column's own, as an array of one row, and its correction.
pub struct FrameLabel {
    own: ArrayRef,
    corrected: Corrected,
    width: u32,
    height: u32,
}

impl FrameLabel {
    pub async fn read(snapshot: &Snapshot, column: &str, video: &str, frame: i64) -> Result<Self> {
        let (first, mut labels) = Self::read_around(snapshot, column, video, frame).await?;
        Ok(labels.swap_remove((frame - first) as usize))
    }

    /// The first frame of the segment that has `frame`, and the labels of all its frames.
    pub async fn read_around(snapshot: &Snapshot, column: &str, video: &str, frame: i64) -> Result<(i64, Vec<Self>)> {
        let segment = segment_of(snapshot, &(video.into(), frame)).await?;
        Ok((segment.first_frame, read_segment(snapshot, column, segment).await?))
    }

    /// The label as SQL gives it, as an array of one row.
    pub fn shown(&self) -> Result<ArrayRef> {
        self.corrected.over(self.own.clone())
    }

    /// The mask as SQL gives it, but empty where that is NULL.
    pub fn mask(&self) -> Result<Mask> {
        ensure!(*self.own.data_type() == mask::data_type(), "the column holds no masks");
        let mask = mask::get(&self.shown()?, 0)?.unwrap_or(Mask::plain(self.width, self.height, Runs::default()));
        self.check_size(&mask)?;
        Ok(mask)
    }

    /// The area that a user has checked, which is empty if the frame has no correction.
    pub fn checked(&self) -> Result<Runs> {
        let area = self.corrected.checked(self.width, self.height)?;
        Ok(area.map(|area| area.foreground().into_owned()).unwrap_or_default())
    }

    fn check_size(&self, mask: &Mask) -> Result<()> {
        ensure!((mask.width, mask.height) == (self.width, self.height), "the mask is not the size of its frame");
        Ok(())
    }

    /// Whether all that an edit touches is the same in another version.
    fn is_alike(&self, other: &Self, edit: &Edit) -> Result<bool> {
        Ok(match edit {
            Edit::Mask(edit) => {
                let area = edit.area();
                self.mask()?.touching(&area).has_same_objects(&other.mask()?.touching(&area))
            }
            Edit::Boxes(_) => *self.shown()? == *other.shown()?,
            Edit::Revert => self.corrected == other.corrected,
        })
    }

    /// The frame's correction after an edit. `is_imported` says that the column's own labels are a user's too.
    fn after(&self, edit: &Edit, is_imported: bool) -> Result<Corrected> {
        match edit {
            Edit::Revert => Ok(Corrected::none(self.own.data_type())),
            Edit::Boxes(found) => {
                ensure!(*self.own.data_type() == boxes::data_type(), "the column holds no boxes");
                Ok(Corrected::whole(boxes::to_array(&[Some(found.clone())])))
            }
            Edit::Mask(edit) => {
                self.check_size(&edit.objects)?;
                let shown = self.mask()?;
                // One fix to an imported mask must not keep the rest of it from training.
                let is_vouched_for =
                    is_imported && self.own.is_valid(0) && !self.corrected.is_some() && edit.checked.area() == 0;
                let whole = Mask::full(self.width, self.height).foreground().into_owned();
                let checked = if is_vouched_for { whole } else { self.checked()? };
                Ok(Corrected::of_mask(Correction::after(edit, &shown, &checked)))
            }
        }
    }
}

/// Whether a version was made by [`edit`] or [`undo`].
pub fn is_edit(manifest: &Manifest) -> bool {
    manifest.run_id.starts_with(RUN_KIND)
}

/// Commits edits of a column, which their user made while looking at the version `seen`. Returns the new version, or
/// `None` if they change nothing.
pub async fn edit(
    latest: &Arc<Snapshot>,
    seen: i64,
    column: &str,
    edits: &BTreeMap<FrameId, Edit>,
) -> Result<Option<Arc<Snapshot>>> {
    let seen = latest.at(seen).await?;
    slice::check_masks_or_boxes(&seen, column, "a correction")?;
    let is_imported = seen.column(column)?.definition.is_none();
    let mut segments = Vec::new();
    for frame in edits.keys() {
        segments.push(segment_of(&seen, frame).await?);
    }
    segments.dedup_by_key(|segment| segment.key());
    let revise = async |segment: &Segment, labels: &mut [FrameLabel]| {
        let before = read_segment(&seen, column, segment).await?;
        let end = (segment.video.clone(), segment.first_frame + segment.frames());
        for ((video, frame), edit) in edits.range(segment.key()..end) {
            let row = (frame - segment.first_frame) as usize;
            ensure!(labels[row].is_alike(&before[row], edit)?, changed_meanwhile(video, *frame));
            labels[row].corrected = labels[row].after(edit, is_imported)?;
        }
        Ok(())
    };
    let verb = if edits.values().all(|edit| matches!(edit, Edit::Revert)) { "revert" } else { "correct" };
    let frames = match edits.keys().exactly_one() {
        Ok((_, frame)) => format!("frame {frame}"),
        Err(_) => format!("{} frames", edits.len()),
    };
    let videos = listing(edits.keys().map(|(video, _)| video).dedup().collect_vec());
    commit(latest, &seen, column, &segments, format!("{verb} {column} in {frames} of {videos}"), revise).await
}

/// Commits the reverse of the edit that made `version`, and keeps all later edits of other frames.
pub async fn undo(latest: &Arc<Snapshot>, version: i64) -> Result<Option<Arc<Snapshot>>> {
    let after = latest.at(version).await?;
    let before = latest.at(version - 1).await?;
    let mut columns = after.manifest.columns.iter();
    let changed = columns.find(|(name, column)| before.manifest.columns.get(*name) != Some(column));
    let (column, _) = changed.context("that version changed no column")?;
    let (new, old) = futures::try_join!(after.corrections(column), before.corrections(column))?;
    let mut segments = Vec::new();
    for key in new.keys().merge(old.keys()).dedup().filter(|&key| new.get(key) != old.get(key)) {
        segments.push(segment_of(&after, key).await?);
    }
    let revise = async |segment: &Segment, labels: &mut [FrameLabel]| {
        let made = read_segment(&after, column, segment).await?;
        let earlier = read_segment(&before, column, segment).await?;
        for (frame, now, made, earlier) in izip!(segment.first_frame.., labels, made, earlier) {
            if made.corrected != earlier.corrected && now.corrected != earlier.corrected {
                ensure!(now.corrected == made.corrected, changed_meanwhile(&segment.video, frame));
                now.corrected = earlier.corrected;
            }
        }
        Ok(())
    };
    commit(latest, &after, column, &segments, format!("undo version {version}: {}", after.manifest.change), revise)
        .await
}

fn changed_meanwhile(video: &str, frame: i64) -> Conflict {
    Conflict(format!("the labels of frame {frame} of '{video}' have changed meanwhile"))
}

/// Has `revise` change the newest corrections of some segments of the version `seen`, and commits them.
async fn commit(
    latest: &Arc<Snapshot>,
    seen: &Snapshot,
    column: &str,
    segments: &[&Segment],
    change: String,
    revise: impl AsyncFn(&Segment, &mut [FrameLabel]) -> Result<()>,
) -> Result<Option<Arc<Snapshot>>> {
    let mut is_changed = false;
    let work = async |writer: &Writer| {
        let draft = async |latest: &Snapshot| {
            let is_same_kind = latest.column(column)?.arrow_type == seen.column(column)?.arrow_type;
            ensure!(is_same_kind, Conflict(format!("the column '{column}' has been replaced meanwhile")));
            let mut all = latest.corrections(column).await?.clone();
            is_changed = false;
            for &segment in segments {
                let is_there = latest.segments().await?.get(&segment.key()).is_some_and(|now| now.id == segment.id);
                ensure!(is_there, Conflict(format!("the frames of '{}' have changed meanwhile", segment.video)));
                let mut labels = read_segment(latest, column, segment).await?;
                let old = labels.iter().map(|label| label.corrected.clone()).collect_vec();
                revise(segment, &mut labels).await?;
                let new = labels.into_iter().map(|label| label.corrected).collect_vec();
                if new == old {
                    continue;
                }
                is_changed = true;
                all.remove(&segment.key());
                if new.iter().any(Corrected::is_some) {
                    let sidecar = corrections::write(writer, &segment.video, segment.first_frame, &new).await?;
                    all.insert(segment.key(), sidecar);
                }
            }
            let corrections = is_changed.then(|| (column.into(), all.into_values().collect()));
            Ok(Draft { change: change.clone(), corrections: corrections.into_iter().collect(), ..Draft::default() })
        };
        writer.commit(latest.clone(), draft).await
    };
    let committed = Writer::run(latest, RUN_KIND, work).await?;
    Ok(is_changed.then_some(committed))
}

async fn segment_of<'a>(snapshot: &'a Snapshot, frame: &SegmentKey) -> Result<&'a Segment> {
    let (video, number) = frame;
    let frames = snapshot.video(video).await?.frames;
    ensure!((0..frames).contains(number), "'{video}' has no frame {number}: its frames are 0 to {}", frames - 1);
    let (_, segment) = snapshot.segments().await?.range(..=frame).next_back().context("the index lacks a segment")?;
    Ok(segment)
}

async fn read_segment(snapshot: &Snapshot, column: &str, segment: &Segment) -> Result<Vec<FrameLabel>> {
    let data_type = slice::check_masks_or_boxes(snapshot, column, "a correction")?;
    let video = snapshot.video(&segment.video).await?;
    let frames = segment.frames() as usize;
    let own = match snapshot.sidecars(column).await?.get(&segment.key()) {
        Some(sidecar) => SidecarValues::read(&snapshot.store, &sidecar.file).await?.values,
        None => new_null_array(&data_type, frames),
    };
    let corrections = match snapshot.corrections(column).await?.get(&segment.key()) {
        Some(sidecar) => corrections::read(&snapshot.store, &sidecar.file).await?,
        None => vec![Corrected::none(&data_type); frames],
    };
    let label = |(row, corrected)| FrameLabel {
        own: own.slice(row, 1),
        corrected,
        width: video.width as u32,
        height: video.height as u32,
    };
    Ok(corrections.into_iter().enumerate().map(label).collect())
}
