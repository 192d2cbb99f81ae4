//! Recognises the intact pellet among a shot's tracks.

use super::status::Status;
use super::tracks::Track;
use super::volume::sphere;
use itertools::Itertools;

/// With fewer fragments than this, the largest and first could as well be one of them.
const MIN_FRAGMENTS: usize = 10;
/// The pellet has at least this share of the volume of all fragments together. It may be well below 1, since spheres
/// overstate shards more than they do a cylinder.
const MIN_VOLUME_SHARE: f64 = 0.5;
/// No more than this share of the fragments are seen before the pellet is.
const MAX_EARLIER_SHARE: f64 = 0.03;

/// The index of the track that comes into view before the fragments, and has about the volume of them all.
pub fn find(tracks: &[Track]) -> Option<usize> {
    let is_object = |track: &Track| matches!(track.status, Status::Fragment | Status::Parent);
    let objects = tracks.iter().enumerate().filter(|(_, track)| is_object(track));
    let (index, largest) = objects.max_by(|a, b| a.1.diameter_px.total_cmp(&b.1.diameter_px))?;
    let others =
        tracks.iter().filter(|track| track.status == Status::Fragment && track.track != largest.track).collect_vec();
    let volume: f64 = others.iter().map(|track| sphere(track.diameter_px)).sum();
    let earlier = others.iter().filter(|track| track.first_frame <= largest.first_frame).count();
    let is_first = earlier as f64 <= MAX_EARLIER_SHARE * others.len() as f64;
    (others.len() >= MIN_FRAGMENTS && is_first && sphere(largest.diameter_px) >= MIN_VOLUME_SHARE * volume)
        .then_some(index)
}
