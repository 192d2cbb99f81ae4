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

/// Sightings of one frame, for searching by place.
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
        Neighbours::of(&self.sightings, self.free(frame))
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
    pub fn of(sightings: &[Sighting], members: impl Iterator<Item = usize>) -> Self {
        // A search visits every point that ties, so of a pile in one place only a few are kept.
        let mut pile = ([f64::NAN; 2], 0);
        let members = members.filter(|&i| {
            pile = (sightings[i].place(), if pile.0 == sightings[i].place() { pile.1 + 1 } else { 0 });
            pile.1 < 16
        });
        Self(RTree::bulk_load(members.map(|i| GeomWithData::new(sightings[i].place(), i)).collect()))
    }

    pub fn nearest(&self, place: [f64; 2]) -> Option<(usize, f64)> {
        self.0.nearest_neighbor_with_distance_2(place).map(|(point, square)| (point.data, square.sqrt()))
    }

    /// Counts no further than `limit`.
    pub fn count_within(&self, place: [f64; 2], radius: f64, limit: usize) -> usize {
        self.0.locate_within_distance(place, radius * radius).take(limit).count()
    }

    /// Sightings and their distances from `place`, nearest first.
    pub fn around(&self, place: [f64; 2]) -> impl Iterator<Item = (usize, f64)> + '_ {
        self.0.nearest_neighbor_iter_with_distance_2(place).map(|(point, square)| (point.data, square.sqrt()))
    }
}
