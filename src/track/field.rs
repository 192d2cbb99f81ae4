//! All sightings of a video, and which of them are still free.

use super::Sighting;
use rstar::RTree;
use rstar::primitives::GeomWithData;
use std::ops::{Index, Range};

pub struct Field {
    /// Sorted by frame.
    sightings: Vec<Sighting>,
    pub taken: Vec<bool>,
    /// How far this video's objects stray from a straight line in one frame, in pixels.
    pub wander: f64,
}

/// The free sightings of one frame, for searching by place.
pub struct Neighbours(RTree<GeomWithData<[f64; 2], usize>>);

impl Field {
    pub fn new(sightings: Vec<Sighting>) -> Self {
        Self { taken: vec![false; sightings.len()], sightings, wander: 0.0 }
    }

    /// The numbers of the frames that have sightings, in order.
    pub fn frames(&self) -> Vec<i64> {
        self.sightings.chunk_by(|a, b| a.frame == b.frame).map(|same| same[0].frame).collect()
    }

    fn in_frame(&self, frame: i64) -> Range<usize> {
        self.sightings.partition_point(|s| s.frame < frame)..self.sightings.partition_point(|s| s.frame <= frame)
    }

    pub fn free(&self, frame: i64) -> impl Iterator<Item = usize> + '_ {
        self.in_frame(frame).filter(|&i| !self.taken[i])
    }

    pub fn neighbours(&self, frame: i64) -> Neighbours {
        Neighbours(RTree::bulk_load(self.free(frame).map(|i| GeomWithData::new(self[i].place(), i)).collect()))
    }

    /// Takes all of `members`, unless one is taken already.
    pub fn claim(&mut self, members: &[usize]) -> bool {
        let free = members.iter().all(|&i| !self.taken[i]);
        for &i in members {
            self.taken[i] |= free;
        }
        free
    }
}

impl Index<usize> for Field {
    type Output = Sighting;

    fn index(&self, i: usize) -> &Sighting {
        &self.sightings[i]
    }
}

impl Neighbours {
    /// Sightings and their distances from `place`, nearest first.
    pub fn around(&self, place: [f64; 2]) -> impl Iterator<Item = (usize, f64)> + '_ {
        self.0.nearest_neighbor_iter_with_distance_2(place).map(|(point, square)| (point.data, square.sqrt()))
    }
}
