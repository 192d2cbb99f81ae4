//! Nearest-neighbour search among the sightings (detections) of one frame, for the trackers' gating.

use super::sighting::Sighting;
use rstar::RTree;
use rstar::primitives::GeomWithData;

/// A search visits every point that ties, so only this many sightings at one position are indexed.
const MAX_COINCIDENT: usize = 16;

/// An R-tree of sightings' positions, each with its sighting's index.
pub struct Neighbours(RTree<GeomWithData<[f64; 2], usize>>);

impl Neighbours {
    /// Indexes `members`, which are indices into `sightings`, sorted by position.
    pub fn of(sightings: &[Sighting], members: impl Iterator<Item = usize>) -> Self {
        let mut last_position = [f64::NAN; 2];
        let mut repeats = 0;
        let members = members.filter(|&i| {
            let position = sightings[i].position();
            repeats = if position == last_position { repeats + 1 } else { 0 };
            last_position = position;
            repeats < MAX_COINCIDENT
        });
        Self(RTree::bulk_load(members.map(|i| GeomWithData::new(sightings[i].position(), i)).collect()))
    }

    /// The sighting nearest to `position`, and its distance.
    pub fn nearest(&self, position: [f64; 2]) -> Option<(usize, f64)> {
        self.0.nearest_neighbor_with_distance_2(position).map(|(point, square)| (point.data, square.sqrt()))
    }

    /// Counts the sightings within `radius` of `position`, up to `limit`.
    pub fn count_within(&self, position: [f64; 2], radius: f64, limit: usize) -> usize {
        self.0.locate_within_distance(position, radius * radius).take(limit).count()
    }

    /// Sightings and their distances from `position`, nearest first.
    pub fn around(&self, position: [f64; 2]) -> impl Iterator<Item = (usize, f64)> + '_ {
        self.0.nearest_neighbor_iter_with_distance_2(position).map(|(point, square)| (point.data, square.sqrt()))
    }
}
