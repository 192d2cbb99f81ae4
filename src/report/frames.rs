//! Chooses the frames that a report on masks shows, and makes their data. A frame's doubt is how badly the tracks
//! explain its mask. A sighting is one region of a mask, and a mark is what the page draws for it.

use super::shot_data::ShotData;
use crate::tables::analysis::VideoAnalysis;
use crate::tables::slice;
use anyhow::{Context, Result};
use arrow::array::{Array, AsArray};
use arrow::datatypes::Float64Type;
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_analysis::measure::{Doubt, Sighting, State, Track};
use framelake_formats::picture;
use framelake_lake::Snapshot;
use framelake_lake::cells::{image, mask};
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Value, json};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// How many of the most doubtful frames are singled out.
const MAX_DOUBTFUL_FRAMES: usize = 6;
/// Doubtful frames of one video are at least this far apart, since neighbours share their faults.
const MIN_FRAME_GAP: usize = 3;

/// A frame that takes more bytes of the page than this, as one of noise does, counts as several.
const BYTES_PER_FRAME: usize = 250_000;
/// In a frame with more regions than this, only the largest are marked.
const MAX_MARKS: usize = 3000;

/// A video's position in the report, and a frame's number.
type FramePosition = (usize, usize);

/// Picks the most doubtful frames of these videos and their neighbours: at most `limit`, and fewer if they would take
/// over `BYTES_PER_FRAME` for each of those. Returns their JSON in order, and the indices of the most doubtful in it.
pub async fn choose(snapshot: &Snapshot, videos: &[ShotData], limit: usize) -> Result<(Vec<Value>, Vec<usize>)> {
    let doubt = |&(video, frame): &FramePosition| videos[video].doubts[frame].doubt;
    let all =
        videos.iter().enumerate().flat_map(|(video, entry)| (0..entry.doubts.len()).map(move |frame| (video, frame)));
    let ranked = all.sorted_by(|a, b| doubt(b).total_cmp(&doubt(a))).collect_vec();
    let mut worst: Vec<FramePosition> = Vec::new();
    for &(video, frame) in ranked.iter().take_while(|place| doubt(place) > 0.0) {
        if worst.len() < MAX_DOUBTFUL_FRAMES.min(limit)
            && worst.iter().all(|other| other.0 != video || other.1.abs_diff(frame) >= MIN_FRAME_GAP)
        {
            worst.push((video, frame));
        }
    }
    let distance = |&(video, frame): &FramePosition| {
        worst.iter().filter(|other| other.0 == video).map(|other| other.1.abs_diff(frame)).min().unwrap_or(usize::MAX)
    };
    let mut wanted = ranked.into_iter().sorted_by_key(distance).take(limit).peekable();
    let mut frames = BTreeMap::new();
    let mut bytes = 0;
    let mut count = MAX_DOUBTFUL_FRAMES;
    // The frames so far tell how many more will fit.
    while count > 0 && wanted.peek().is_some() {
        for (video, numbers) in wanted.by_ref().take(count).sorted().into_group_map() {
            for (number, frame) in numbers.iter().zip(load_frames(snapshot, &videos[video], &numbers).await?) {
                bytes += frame.to_string().len();
                frames.insert((video, *number), frame);
            }
        }
        count = (limit * BYTES_PER_FRAME).saturating_sub(bytes) * frames.len() / bytes;
    }
    let doubtful = worst.iter().map(|place| frames.range(..place).count()).collect();
    Ok((frames.into_values().collect(), doubtful))
}

/// One video's frames with these sorted `numbers`, each as the JSON that the page draws: JPEG, mask, marks and doubt.
async fn load_frames(snapshot: &Snapshot, entry: &ShotData, numbers: &[usize]) -> Result<Vec<Value>> {
    let analysis = &entry.analysis;
    let store = &snapshot.store;
    let marks = {
        let sightings = analysis.rows(store).await?;
        let tracks = analysis.rows(store).await?;
        marks(&sightings, &tracks, numbers)
    };
    let columns =
        slice::project(&*slice::schema(&snapshot.manifest)?, [slice::IMAGE, &analysis.input.column, "time_s"])?;
    let video = &analysis.input.video;
    let view = analysis.input.video.selection()?.view;
    let roi = video.metadata_value(framelake_lake::metadata::ROI).map(|_| view.corners);
    let mut frames = Vec::new();
    for slice in &analysis.input.slices {
        let here = numbers.iter().filter(|&&number| slice.frames().contains(&(number as i64))).collect_vec();
        if here.is_empty() {
            continue;
        }
        let batch = slice.read(store, &columns).await?;
        let frame = |&number: &usize| {
            let row = number - slice.segment.first_frame as usize;
            let doubt = &entry.doubts[number];
            let jpeg = picture::jpeg(&image::get(batch.column(0), row)?.context("no image")?)?;
            let times = batch.column(2).as_primitive::<Float64Type>();
            Ok(json!({
                "video": video.video,
                "frame": number,
                "time_s": times.is_valid(row).then(|| times.value(row)),
                "width": video.width,
                "height": video.height,
                "jpeg": BASE64_STANDARD.encode(jpeg),
                "mask": mask::get(batch.column(1), row)?.map(|mask| mask.foreground().counts(mask.pixels()).collect_vec()),
                "roi": roi,
                "state": doubt.state,
                "corrected": doubt.corrected,
                "doubt": doubt.doubt,
                "reason": reason(doubt),
                "marks": marks.get(&number).map_or(&[][..], Vec::as_slice),
            }))
        };
        frames.extend(here.into_par_iter().map(frame).collect::<Result<Vec<_>>>()?);
    }
    Ok(frames)
}

/// Why a frame is doubtful, in words. The text is empty for a frame that tracking did not use.
fn reason(doubt: &Doubt) -> String {
    let unexplained = format!("{:.1}% of the mask is unexplained", 100.0 * doubt.unexplained);
    match doubt.missing {
        _ if doubt.state != State::Used => String::new(),
        0 => unexplained,
        1 => format!("{unexplained}; 1 fragment is missing"),
        missing => format!("{unexplained}; {missing} fragments are missing"),
    }
}

/// The marks of each of the sorted `frames`, each with its track's previous and next position.
fn marks(sightings: &[Sighting], tracks: &[Track], frames: &[usize]) -> HashMap<usize, Vec<Value>> {
    let tenths = |value: f64| (10.0 * value).round() / 10.0;
    let by_track = sightings.iter().into_group_map_by(|sighting| sighting.track);
    let mark = |sighting: &Sighting| {
        let own = &by_track[&sighting.track];
        let at = own.partition_point(|other| other.frame < sighting.frame);
        let place =
            |at: usize| own.get(at).filter(|other| other.track.is_some()).map(|other| other.place().map(tenths));
        json!({
            "x": tenths(sighting.x),
            "y": tenths(sighting.y),
            "diameter": tenths(sighting.equivalent_diameter),
            "track": sighting.track,
            "status": sighting.track.map(|number| tracks[number as usize - 1].status),
            "clean": sighting.clean,
            "before": at.checked_sub(1).and_then(place),
            "after": place(at + 1),
        })
    };
    let shown = sightings.iter().filter(|sighting| frames.binary_search(&(sighting.frame as usize)).is_ok());
    let largest = |(frame, own): (usize, Vec<&Sighting>)| {
        let kept = own.into_iter().sorted_by_key(|sighting| Reverse(sighting.area)).take(MAX_MARKS);
        (frame, kept.sorted_by_key(|sighting| sighting.region).map(mark).collect())
    };
    shown.into_group_map_by(|sighting| sighting.frame as usize).into_iter().map(largest).collect()
}
