//! Finds wrong splits: tracks that follow a piece of another track's object, such as a part of a broken rim or a speck
//! within it.
//!
//! A sighting is one region of one frame's mask. A track is a list of indices into the sightings.

use super::sighting::Sighting;
use itertools::Itertools;
use rstar::RTree;
use rstar::primitives::GeomWithData;

/// A piece lies next to its object in at least this share of its sightings.
const MIN_ATTACHED_SHARE: f64 = 0.7;
/// A smaller region is not taken for the main part of an object that has been split.
const MIN_HOST_DIAMETER: f64 = 8.0;

/// For each track, whether it is a piece of a larger one. The pieces' areas are added to that one's `joined_area`.
///
/// Two convex objects whose regions are apart cannot have their centroids within the larger one's ellipse. Objects that
/// pass each other may seem to for a frame or two, but not throughout.
pub fn join(sightings: &mut [Sighting], tracks: &[Vec<usize>]) -> Vec<bool> {
    let hosts = hosts(sightings);
    let join_one = |members: &Vec<usize>| {
        let host_track = |&i: &usize| sightings[hosts[i]?].track;
        let counts = members.iter().filter_map(host_track).counts();
        let Some((host, count)) = counts.into_iter().max_by_key(|&(track, count)| (count, track)) else { return false };
        if (count as f64) < MIN_ATTACHED_SHARE * members.len() as f64 || count < 2 {
            return false;
        }
        for &i in members {
            if let Some(holder) = hosts[i].filter(|&holder| sightings[holder].track == Some(host)) {
                sightings[holder].joined_area += sightings[i].area as f64;
            }
        }
        true
    };
    tracks.iter().map(join_one).collect()
}

/// For each sighting, the largest sighting of its frame whose ellipse holds its centroid.
fn hosts(sightings: &[Sighting]) -> Vec<Option<usize>> {
    let mut hosts = vec![None; sightings.len()];
    for (_, frame) in &(0..sightings.len()).chunk_by(|&i| sightings[i].frame) {
        let frame = frame.collect_vec();
        // A convex region holds no other. Its area is near that of its ellipse, and a broken rim's is far less.
        let is_hollow =
            |s: &Sighting| s.major_axis >= MIN_HOST_DIAMETER && s.ellipse_fill() < 0.75 && !s.touches_border;
        let candidates =
            frame.iter().filter(|&&i| is_hollow(&sightings[i])).sorted_by_key(|&&i| sightings[i].area).collect_vec();
        if candidates.is_empty() {
            continue;
        }
        let tree = RTree::bulk_load(frame.iter().map(|&i| GeomWithData::new(sightings[i].place(), i)).collect());
        for &host in candidates {
            let larger = &sightings[host];
            let (sin, cos) = larger.orientation.sin_cos();
            for near in tree.locate_within_distance(larger.place(), (larger.major_axis / 2.0).powi(2)) {
                let smaller = &sightings[near.data];
                let along = (smaller.x - larger.x) * sin + (smaller.y - larger.y) * cos;
                let across = (smaller.x - larger.x) * cos - (smaller.y - larger.y) * sin;
                let is_inside = (along / larger.major_axis).hypot(across / larger.minor_axis) < 0.5;
                if is_inside && smaller.area < larger.area {
                    hosts[near.data] = Some(host);
                }
            }
        }
    }
    hosts
}
