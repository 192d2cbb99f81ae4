//! Finds objects that break up in view, so that an object and its pieces are not both counted.
//!
//! A piece is a track that emerges from a larger one at nearly its velocity, and whose path was empty before the two
//! met. A sighting is one region of one frame's mask, and a track is a list of indices into the sightings.

use super::motion::LinearMotion;
use super::occlusion::Occlusion;
use super::sighting::{Sighting, most_reliable};
use crate::stats::median;
use itertools::Itertools;

/// A smaller piece could also have been missed by the model before it emerged.
const MIN_PIECE_AREA: f64 = 12.0;
/// A piece's velocity differs from its parent's by less than this share of the speed.
const MAX_VELOCITY_CHANGE: f64 = 0.2;
/// A parent has at least this many sightings before it breaks up.
const MIN_PARENT_SIGHTINGS: usize = 2;
/// Pieces with less than this share of the parent's volume are chips, or chance, and the parent counts whole.
const MIN_LOST_SHARE: f64 = 0.1;

/// Cuts each track that breaks up. The tracker follows such an object on into its largest piece, which becomes a track
/// of its own at the end of `tracks`. Returns each track's parent.
pub fn separate(sightings: &[Sighting], tracks: &mut Vec<Vec<usize>>, occlusions: &[Occlusion]) -> Vec<Option<usize>> {
    let births = (0..tracks.len()).filter_map(|piece| Some((birth(sightings, tracks, occlusions, piece)?, piece)));
    let by_parent = births.map(|((parent, frame), piece)| (parent, (frame, piece))).into_group_map();
    let mut parents = vec![None; tracks.len()];
    for (parent, pieces) in by_parent.into_iter().sorted() {
        let broken_at = pieces.iter().map(|&(frame, _)| frame).min().expect("a parent has a piece");
        let first_frames = pieces.iter().map(|&(_, piece)| sightings[tracks[piece][0]].frame);
        let parted_at = first_frames.min().expect("a parent has a piece");
        let volume_of = |area: f64| area.powf(1.5);
        let volume_within = |frames: std::ops::Range<i64>| {
            let own = tracks[parent]
                .iter()
                .map(|&i| &sightings[i])
                .filter(|s| frames.contains(&s.frame) && !s.touches_border);
            median(own.map(|s| s.own_area)).map(volume_of)
        };
        let Some(before) = volume_within(0..broken_at + 1) else { continue };
        let lost: f64 = pieces.iter().map(|&(_, piece)| volume_of(occlusions[piece].area)).sum();
        let kept = tracks[parent].partition_point(|&i| sightings[i].frame < parted_at);
        let goes_on = tracks[parent].len() - kept >= 3 || !occlusions[parent].vanishes;
        // An object that flies on undiminished has only uncovered another.
        let has_shrunk = volume_within(parted_at..i64::MAX).is_some_and(|after| after < before - lost / 3.0);
        if lost < MIN_LOST_SHARE * before || (goes_on && !has_shrunk) || (!goes_on && lost < before / 3.0) {
            continue;
        }
        pieces.iter().for_each(|&(_, piece)| parents[piece] = Some(parent));
        if goes_on && kept < tracks[parent].len() {
            let largest_piece = tracks[parent].split_off(kept);
            tracks.push(largest_piece);
            parents.push(Some(parent));
        }
    }
    parents
}

/// The track from which a track emerges as a piece, and the first frame in which their paths meet.
fn birth(
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    occlusions: &[Occlusion],
    piece: usize,
) -> Option<(usize, i64)> {
    let occlusion = &occlusions[piece];
    if !occlusion.is_born || occlusion.is_merged || occlusion.area < MIN_PIECE_AREA {
        return None;
    }
    let velocity_of = |track: usize| Some(LinearMotion::through(&most_reliable(sightings, &tracks[track]))?.velocity);
    let [x, y] = velocity_of(piece)?;
    let as_parent = |&occluder: &usize| {
        let parent = sightings[occluder].track_index()?;
        let [parent_x, parent_y] = velocity_of(parent)?;
        let flies_alike = (x - parent_x).hypot(y - parent_y) < MAX_VELOCITY_CHANGE * parent_x.hypot(parent_y);
        let was_seen_before = tracks[parent].partition_point(|&i| i <= occluder) > MIN_PARENT_SIGHTINGS;
        let is_larger = sightings[occluder].area as f64 > occlusion.area;
        (flies_alike && was_seen_before && is_larger).then_some((parent, sightings[occluder].frame))
    };
    occlusion.earlier_occluders.iter().rev().find_map(as_parent)
}
