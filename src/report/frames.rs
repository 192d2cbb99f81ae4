//! Chooses the frames that a report on masks holds, and makes their data. A frame's doubt is how badly the tracks
//! explain its mask.

use super::shot_data::{ShotData, worst_first};
use crate::display::Reader;
use crate::display::objects::{MAX_DOUBTFUL_FRAMES, doubtful_frames};
use crate::display::overlay::Overlay;
use crate::tables::analysis::VideoColumn;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_formats::preview;
use framelake_lake::Snapshot;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};

/// In a frame with more regions than this, only the largest are marked.
const MAX_MARKS: usize = 3000;
/// Frames are loaded this many at a time, in the order of their files.
const BATCH_FRAMES: usize = 32;

/// A shot's position in the report, and a frame's number.
type FramePosition = (usize, usize);

/// What the frames may take of the page.
pub struct Room {
    pub frames: usize,
    pub bytes: usize,
}

/// A frame as the front end's `HeldFrame`, and the details of its tracks by their numbers.
struct LoadedFrame {
    frame: Value,
    tracks: Vec<(i64, Value)>,
}

/// Adds as many frames to the page's data as there is room for, with their tracks. The first goes in even if it is too
/// large.
pub async fn add(data: &mut Value, reader: &Reader, snapshot: &Snapshot, shots: &[ShotData], room: Room) -> Result<()> {
    let doubtful = most_doubtful(shots);
    let wanted = by_priority(shots, &doubtful, room.frames);
    let mut frames = BTreeMap::new();
    let mut tracks = BTreeMap::new();
    let mut bytes = 0;
    'full: for batch in wanted.chunks(BATCH_FRAMES) {
        let load = async |&position: &FramePosition| {
            anyhow::Ok((position, load(reader, snapshot, &shots[position.0], position.1 as i64).await?))
        };
        let loads = futures::stream::iter(batch.iter().sorted()).map(load).buffered(rayon::current_num_threads());
        let mut loaded: HashMap<_, _> = loads.try_collect().await?;
        for (position, mut own) in batch.iter().filter_map(|position| loaded.remove_entry(position)) {
            own.tracks.retain(|(number, _)| !tracks.contains_key(&(position.0, *number)));
            let parts = own.tracks.iter().map(|(_, detail)| detail).chain([&own.frame]);
            bytes += parts.map(|part| part.to_string().len() + 10).sum::<usize>();
            if bytes > room.bytes && !frames.is_empty() {
                break 'full;
            }
            frames.insert(position, own.frame);
            tracks.extend(own.tracks.into_iter().map(|(number, detail)| ((position.0, number), detail)));
        }
    }
    let held = doubtful.iter().filter(|position| frames.contains_key(position));
    data["doubtful"] = held.map(|position| frames.range(..position).count()).collect();
    data["frames"] = frames.into_values().collect();
    data["tracks"] = tracks.into_iter().map(|((shot, _), detail)| Value::Array(vec![shot.into(), detail])).collect();
    Ok(())
}

/// The most doubtful frames of all shots, the worst first.
fn most_doubtful(shots: &[ShotData]) -> Vec<FramePosition> {
    let doubt = |&(shot, frame): &FramePosition| shots[shot].doubts[frame].doubt;
    let own = |(index, shot): (usize, &ShotData)| doubtful_frames(&shot.doubts).into_iter().map(move |at| (index, at));
    let all = shots.iter().enumerate().flat_map(own);
    all.sorted_by(|a, b| doubt(b).total_cmp(&doubt(a))).take(MAX_DOUBTFUL_FRAMES).collect()
}

/// Up to `limit` frames: the doubtful ones, each shot's busiest, and then the neighbours of both, from the nearest on.
/// The busiest come first if there would otherwise be no room for a frame of each shot.
fn by_priority(shots: &[ShotData], doubtful: &[FramePosition], limit: usize) -> Vec<FramePosition> {
    let busiest = worst_first(shots).map(|index| (index, shots[index].fragments.busiest_frame as usize));
    let spare = if shots.len() <= limit { limit - shots.len() } else { limit };
    let (early, late) = doubtful.split_at(spare.clamp(1, MAX_DOUBTFUL_FRAMES).min(doubtful.len()));
    let is_unseen = |&(shot, _): &FramePosition| early.iter().all(|other| other.0 != shot);
    let (unseen, seen): (Vec<_>, Vec<_>) = busiest.partition(is_unseen);
    let centres = [early, &unseen, late, &seen].concat();
    let at_distance = |distance: usize| {
        let sides = move |&(shot, frame): &FramePosition| {
            let both = [Some(frame + distance), frame.checked_sub(distance)].into_iter().flatten();
            both.filter(move |&at| at < shots[shot].doubts.len()).map(move |at| (shot, at))
        };
        centres.iter().flat_map(sides)
    };
    (0..limit).flat_map(at_distance).unique().take(limit).collect()
}

async fn load(reader: &Reader, snapshot: &Snapshot, shot: &ShotData, number: i64) -> Result<LoadedFrame> {
    let VideoColumn { video, column, .. } = &shot.analysis.input;
    let name = &video.video;
    let image = reader.image(snapshot, name, number).await?;
    let jpeg = tokio::task::spawn_blocking(move || preview::jpeg(&image));
    let overlay = Overlay::tracked(reader, snapshot, column, name, number, MAX_MARKS).await?;
    let all_tracks = reader.tracks(snapshot, column, name).await?;
    let detail = |track: i64| anyhow::Ok((track, all_tracks.detail(track)?));
    let tracks = overlay.track_numbers().unique().map(detail).try_collect()?;
    let frame = json!({
        "video": name,
        "frame": number,
        "time_s": reader.time_s(snapshot, name, number).await?,
        "jpeg": BASE64_STANDARD.encode(jpeg.await??),
        "overlay": overlay,
    });
    Ok(LoadedFrame { frame, tracks })
}
