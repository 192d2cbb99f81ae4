//! Decides what a label (a column computed from an expression) has to compute, by comparing keys.
//!
//! A segment is a file of consecutive frames of one video, and a sidecar is the file with a column's values for one. A
//! key hashes all that those values depend on. Each segment whose sidecar is missing, has another key or has failed
//! frames becomes a unit of work.

use super::expression::Expression;
use super::guard::marker_name;
use super::retraction;
use super::work::{EarlierSidecar, Unit, sidecar_folder};
use crate::tables::slice::{self, BACKGROUND, STAMPS, Slice};
use anyhow::Result;
use framelake_lake::entries::SegmentKey;
use framelake_lake::{Definition, Entry, Snapshot, Writer, hash_of};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// The prefix of a label's run id.
pub const RUN_KIND: &str = "label";
/// The most frame sizes that a job lists. Every task carries the list, so it is kept short.
const MAX_FRAME_SIZES: usize = 16;

/// The units that a label must run, and counts of the frames that have committed values.
#[derive(Default, Clone)]
pub struct LabelPlan {
    pub units: Vec<Unit>,
    /// Frames in segments that are up to date, and need no unit.
    pub frames_kept: i64,
    /// Frames whose committed values were made from other inputs.
    pub frames_outdated: i64,
    /// Frames that failed with the same inputs.
    pub frames_to_retry: i64,
    /// Good frames that share a segment with frames to retry.
    pub frames_kept_in_units: i64,
}

/// The hash of all that goes into one segment's values.
fn key(definition: &Definition, slice: &Slice) -> String {
    let reads = |name: &str| definition.inputs.contains(name);
    let segment = &slice.segment;
    let files =
        slice.sidecars.iter().chain(&slice.corrections).map(|(name, file)| (name.as_str(), &file.hash, file.first_row));
    let background = slice.background.iter().map(|background| (BACKGROUND, &background.key, 0));
    let calibration = slice.calibration.as_ref().map(hash_of);
    // A model that is given the video and the frame reads other segments too.
    let stack =
        (slice::KEY_COLUMNS.into_iter().all(reads) && !definition.models.is_empty()).then_some(("", &slice.content, 0));
    let sidecars: Vec<_> = files
        .chain(background)
        .chain(calibration.iter().map(|hash| (slice::CALIBRATION, hash, 0)))
        .chain(stack)
        .collect();
    hash_of(&(
        &definition.hash,
        &segment.id,
        sidecars,
        reads("video").then_some(&segment.video),
        reads("frame").then_some(segment.first_frame),
        STAMPS.into_iter().any(reads).then_some((&segment.stamps.hash, segment.stamps.first_row)),
        reads("time_s").then_some(&slice.timing),
    ))
}

/// The key that each segment's values must have to be up to date.
pub async fn keys(snapshot: &Snapshot, definition: &Definition) -> Result<HashMap<SegmentKey, String>> {
    let inputs = slice::project(&*slice::schema(&snapshot.manifest)?, definition.inputs.iter().map(String::as_str))?;
    let slices = Slice::list(snapshot, &inputs, |_| true).await?;
    Ok(slices.iter().map(|slice| (slice.segment.key(), key(definition, slice))).collect())
}

impl LabelPlan {
    /// Plans the label of `column` over the videos whose names are `wanted`.
    pub async fn new(
        snapshot: &Snapshot,
        column: &str,
        expression: &Expression,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let committed =
            if snapshot.manifest.columns.contains_key(column) { Some(snapshot.sidecars(column).await?) } else { None };
        let mut plan = Self::default();
        for slice in Slice::list(snapshot, &expression.inputs, wanted).await? {
            let key = key(&expression.definition, &slice);
            let earlier = match committed.and_then(|sidecars| sidecars.get(&slice.segment.key())) {
                Some(sidecar) if sidecar.key.as_ref() != Some(&key) => {
                    plan.frames_outdated += sidecar.labelled;
                    None
                }
                Some(sidecar) if sidecar.failed == 0 => {
                    plan.frames_kept += sidecar.labelled;
                    continue;
                }
                Some(partly_failed) => {
                    plan.frames_kept_in_units += partly_failed.labelled;
                    plan.frames_to_retry += partly_failed.failed;
                    Some(EarlierSidecar::Committed(partly_failed.file.clone()))
                }
                None => None,
            };
            let video = snapshot.video(&slice.segment.video).await?;
            let samples = i64::from(video.width) * i64::from(video.height) * i64::from(video.channels);
            let decoded_bytes = (samples * slice.segment.frames()) as usize * size_of::<u16>();
            plan.units.push(Unit { slice, decoded_bytes, key, earlier, was_abandoned: false });
        }
        Ok(plan)
    }

    /// The number of frames that are due, by height and width, for the commonest sizes.
    pub async fn frames_by_size(&self, snapshot: &Snapshot) -> Result<Vec<([usize; 2], u64)>> {
        let mut frames = BTreeMap::<[usize; 2], u64>::new();
        for Unit { slice, .. } in self.units.iter().filter(|unit| unit.earlier.is_none()) {
            let video = snapshot.video(&slice.segment.video).await?;
            *frames.entry([video.height as usize, video.width as usize]).or_default() += slice.segment.frames() as u64;
        }
        Ok(frames.into_iter().k_largest_by_key(MAX_FRAME_SIZES, |&(_, frames)| frames).collect())
    }

    /// Reuses the work of interrupted label runs: points each unit to any sidecar with its key that was written but
    /// never committed. Returns those runs' folders.
    pub async fn adopt_unfinished(&mut self, snapshot: &Snapshot) -> Result<BTreeSet<String>> {
        let mut donors = BTreeSet::new();
        if self.units.is_empty() {
            return Ok(donors);
        }
        let finished: HashSet<&str> = snapshot.runs().await?.values().map(|run| run.run_id.as_str()).collect();
        let mut found = HashMap::new();
        for folder in snapshot.store.list("data").await?.common_prefixes {
            if Writer::of_path(folder.as_ref())
                .is_some_and(|(_, id)| id.starts_with(RUN_KIND) && !finished.contains(id))
                && retraction::read_marker(&snapshot.store, folder.as_ref()).await?.is_none()
            {
                found.extend(written_files(snapshot, folder.as_ref()).await?);
            }
        }
        for unit in &mut self.units {
            match found.get(&unit.key) {
                Some(path) => {
                    unit.earlier = Some(EarlierSidecar::Unfinished(path.clone()));
                    donors.insert(path.split('/').take(2).join("/"));
                }
                None => unit.was_abandoned = found.contains_key(&marker_name(&unit.key, &unit.slice.segment, 1)),
            }
        }
        Ok(donors)
    }
}

/// The path of each sidecar in a run's folder by its key, and of each crash marker by its name.
pub async fn written_files(snapshot: &Snapshot, run_folder: &str) -> Result<HashMap<String, String>> {
    let files = snapshot.store.list(&sidecar_folder(run_folder)).await?.objects;
    Ok(files
        .iter()
        .filter_map(|file| {
            Some((file.location.filename()?.trim_end_matches(".parquet").into(), file.location.to_string()))
        })
        .collect())
}
