//! The state of the frame-by-frame tracker: a video's sightings (detections, each a centroid and an area), which of
//! them are still on no track, and its tracks.

use crate::track::neighbours::Neighbours;
use crate::track::sighting::Sighting;
use std::ops::{Index, Range};

/// All sightings that the tracker may use, which can be looked up by index.
pub struct Pool {
    /// The sightings, sorted by frame.
    sightings: Vec<Sighting>,
    /// Whether each sighting is on a track.
    pub taken: Vec<bool>,
    /// How far this video's objects stray from a straight line in one frame, in pixels.
    pub diffusion_sd: f64,
}

/// A track that is being built from the pool.
pub struct Track {
    /// Indices into the pool, in the order in which the current pass meets them.
    pub members: Vec<usize>,
    /// False for a tentative track: three sightings whose alignment could be chance, until a fourth follows.
    pub confirmed: bool,
}

impl Pool {
    pub fn new(sightings: Vec<Sighting>) -> Self {
        Self { taken: vec![false; sightings.len()], sightings, diffusion_sd: 0.0 }
    }

    /// The numbers of the frames that have sightings, in order.
    pub fn frames(&self) -> Vec<i64> {
        self.sightings.chunk_by(|a, b| a.frame == b.frame).map(|same| same[0].frame).collect()
    }

    /// The indices of a frame's sightings.
    fn in_frame(&self, frame: i64) -> Range<usize> {
        self.sightings.partition_point(|s| s.frame < frame)..self.sightings.partition_point(|s| s.frame <= frame)
    }

    /// The indices of a frame's sightings that are on no track.
    pub fn free(&self, frame: i64) -> impl Iterator<Item = usize> + '_ {
        self.in_frame(frame).filter(|&i| !self.taken[i])
    }

    /// Builds a spatial index of a frame's free sightings.
    pub fn neighbours(&self, frame: i64) -> Neighbours {
        Neighbours::of(&self.sightings, self.free(frame))
    }

    /// Marks all of `members` as taken and returns true, unless one is taken already.
    pub fn claim(&mut self, members: &[usize]) -> bool {
        let free = members.iter().all(|&i| !self.taken[i]);
        for &i in members {
            self.taken[i] |= free;
        }
        free
    }
}

impl Index<usize> for Pool {
    type Output = Sighting;

    fn index(&self, i: usize) -> &Sighting {
        &self.sightings[i]
    }
}
