//! The frame-by-frame tracker: global nearest-neighbour association with a constant-velocity prediction. It suits
//! objects that are slow, diffusive or at rest.
//!
//! The pool holds all the video's sightings (detections, each a centroid and an area). A sighting is free while it is
//! on no track.

mod cost;
mod extend;
mod gaps;
mod pool;
mod seed;

use super::sighting::Sighting;
use itertools::Itertools;
use pool::{Pool, Track};

/// Returns the indices of each track's sightings, in order. `sightings` are sorted by frame.
pub fn find(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    link(&mut Pool::new(sightings.to_vec()))
}

/// The same as [`find`], with gap closing if the objects wander.
pub fn find_and_close_gaps(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let mut pool = Pool::new(sightings.to_vec());
    let tracks = link(&mut pool);
    gaps::close(&pool, tracks)
}

fn link(pool: &mut Pool) -> Vec<Vec<usize>> {
    pool.diffusion_sd = cost::estimate_diffusion(pool);
    let mut tracks = forwards(pool);
    backwards(pool, &mut tracks);
    tracks.extend(seed::pairs(pool));
    tracks.into_iter().map(|track| track.members.into_iter().sorted_unstable().collect()).collect()
}

/// Frame by frame, extends the open tracks and starts new ones from what they leave.
fn forwards(pool: &mut Pool) -> Vec<Track> {
    let mut open = Vec::new();
    let mut closed = Vec::new();
    for frame in pool.frames() {
        closed.extend(extend::close_lost(pool, &mut open, frame));
        extend::extend(pool, &mut open, frame);
        // A tentative track has had its one chance, and its sightings are free again.
        extend::drop_tentative(pool, &mut open);
        open.extend(seed::triples(pool, frame));
    }
    extend::drop_tentative(pool, &mut open);
    closed.extend(open);
    closed
}

/// Extends each track back in time, over the sightings that came before it could be recognised.
fn backwards(pool: &mut Pool, tracks: &mut Vec<Track>) {
    let mut waiting = std::mem::take(tracks);
    waiting.sort_by_key(|track| track.members[0]);
    let mut open = Vec::new();
    for frame in pool.frames().into_iter().rev() {
        while let Some(mut track) = waiting.pop_if(|track| pool[track.members[0]].frame > frame) {
            track.members.reverse();
            open.push(track);
        }
        tracks.extend(extend::close_lost(pool, &mut open, frame));
        extend::extend(pool, &mut open, frame);
    }
    tracks.extend(open.into_iter().chain(waiting));
}
