//! Gap closing for objects that wander, as animals and Brownian particles do. A sudden burst or a long merge breaks
//! such a track, since no prediction follows it. This joins each end to a nearby later start, by a minimum-cost
//! assignment.
//!
//! The pool holds all the video's sightings (detections, each a centroid and an area).

use super::cost::area_cost;
use super::pool::Pool;
use crate::stats::Sample;
use crate::track::assign::{CostRow, assign};
use crate::track::neighbours::Neighbours;
use itertools::Itertools;

/// The most frames from an end to the start that it is joined to.
const MAX_GAP: i64 = 20;
/// Objects wander if they stray from a straight line by this many pixels in a frame, and by this share of their step.
const MIN_DIFFUSION: f64 = 0.3;
const MIN_DIFFUSION_SHARE: f64 = 0.15;
/// Each end considers this many of the nearest starts in each frame.
const MAX_CANDIDATES: usize = 3;
/// The cost of a join at the limit of its reach, and of each frame of its gap.
const REACH_COST: f64 = 10.0;
const GAP_COST: f64 = 0.3;

/// Joins broken tracks, and adds the sightings that are on none, if the video's objects wander. Each track's sightings
/// are in order of time.
pub fn close(pool: &Pool, mut tracks: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let step = |pair: &[usize]| {
        pool[pair[0]].distance(pool[pair[1]].position()) / (pool[pair[1]].frame - pool[pair[0]].frame) as f64
    };
    let steps = Sample::unweighted(tracks.iter().flat_map(|track| track.windows(2)).map(step));
    let (Some(typical), Some(burst)) = (steps.quantile(0.5), steps.quantile(0.99)) else { return tracks };
    if pool.diffusion_sd < MIN_DIFFUSION.max(MIN_DIFFUSION_SHARE * typical) {
        return tracks;
    }
    tracks.extend(pool.taken.iter().positions(|taken| !taken).map(|free| vec![free]));
    tracks.sort_unstable_by_key(|track| track[0]);
    let starts = tracks.iter().map(|track| pool[track[0]]).collect_vec();
    let by_frame = (0..starts.len()).chunk_by(|&i| starts[i].frame);
    let by_frame = by_frame.into_iter().map(|(frame, members)| (frame, Neighbours::of(&starts, members))).collect_vec();
    let row = |track: &Vec<usize>| {
        let end = &pool[track[track.len() - 1]];
        let later = &by_frame[by_frame.partition_point(|(frame, _)| *frame <= end.frame)..];
        let mut columns = Vec::new();
        for (frame, neighbours) in later.iter().take_while(|(frame, _)| frame - end.frame <= MAX_GAP) {
            let gap = (frame - end.frame) as f64;
            let reach = 2.5 * burst * gap.sqrt();
            for (start, distance) in
                neighbours.around(end.position()).take(MAX_CANDIDATES).filter(|near| near.1 < reach)
            {
                let cost = REACH_COST * (distance / reach).powi(2) + GAP_COST * gap;
                columns.extend(area_cost(end, &starts[start], 2.0).map(|change| (start, cost + change)));
            }
        }
        CostRow { columns, miss: REACH_COST + GAP_COST * MAX_GAP as f64 }
    };
    let successors = assign(&tracks.iter().map(row).collect_vec(), tracks.len());
    let mut is_continuation = vec![false; tracks.len()];
    successors.iter().flatten().for_each(|&next| is_continuation[next] = true);
    let joined = |first: usize| {
        std::iter::successors(Some(first), |&i| successors[i]).flat_map(|i| tracks[i].iter().copied()).collect_vec()
    };
    is_continuation.iter().positions(|continues| !continues).map(joined).filter(|track| track.len() >= 2).collect()
}
