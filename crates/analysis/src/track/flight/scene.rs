//! The flight tracker's view of one video: all sightings, which are taken, and the density of clutter at each.
//!
//! A sighting is one detection: a centroid and an area in one frame. A flight is a ballistic track. A sighting is taken
//! once it is on an accepted flight, and free until then.

use super::grid::{Grid, Window};
use crate::track::sighting::Sighting;
use itertools::Itertools;

/// The width of a bin in the histogram of log-areas.
const LOG_AREA_BIN: f64 = 0.5;
/// A view is at least this wide and high, in pixels.
const MIN_VIEW: f64 = 64.0;

/// A video's sightings, indexed for search. Every vector but `grids` has one entry for each sighting.
pub struct Scene<'a> {
    pub sightings: &'a [Sighting],
    /// The logarithm of each area.
    pub log_areas: Vec<f64>,
    /// A spatial index for each frame that has sightings, in order.
    pub grids: Vec<Grid>,
    /// The field of view, as estimated from the sightings' positions.
    pub view: Window,
    /// Whether each sighting is on an accepted flight.
    pub taken: Vec<bool>,
    /// The log-density, over position and log-area, of all sightings around each one.
    pub total_density: Vec<f64>,
    /// The log-density of the sightings that were free at the last [`Self::update_free_density`].
    pub free_density: Vec<f64>,
}

impl<'a> Scene<'a> {
    /// Indexes `sightings`, which are sorted by frame and not empty.
    pub fn new(sightings: &'a [Sighting]) -> Self {
        // A few wild coordinates must not stretch the grid.
        let [xs, ys] = [0, 1].map(|axis| {
            let sorted = sightings.iter().map(|s| s.position()[axis]).sorted_unstable_by(f64::total_cmp).collect_vec();
            let low = sorted[sorted.len() / 500];
            let high = sorted[sorted.len() - 1 - sorted.len() / 500];
            let near = |at: &&f64| (low - 0.1 * (high - low)..=high + 0.1 * (high - low)).contains(*at);
            let low = *sorted.iter().find(near).unwrap_or(&low);
            let high = *sorted.iter().rfind(near).unwrap_or(&high);
            let margin = (MIN_VIEW - (high - low)).max(0.0) / 2.0;
            [low - margin, high + margin]
        });
        let view = [[xs[0], ys[0]], [xs[1], ys[1]]];
        let mut end = 0;
        let grid = |same: &[Sighting]| {
            end += same.len();
            Grid::new(sightings, end - same.len()..end, view)
        };
        let mut scene = Self {
            sightings,
            log_areas: sightings.iter().map(|sighting| (sighting.area + 1.0).ln()).collect(),
            grids: sightings.chunk_by(|a, b| a.frame == b.frame).map(grid).collect(),
            view,
            taken: vec![false; sightings.len()],
            total_density: vec![],
            free_density: vec![0.0; sightings.len()],
        };
        scene.update_free_density();
        scene.total_density = scene.free_density.clone();
        scene
    }

    /// Estimates the clutter again from the sightings that are not taken.
    pub fn update_free_density(&mut self) {
        let bin = |i: usize| (self.log_areas[i] / LOG_AREA_BIN) as usize;
        let free = || (0..self.log_areas.len()).filter(|&i| !self.taken[i]);
        let mut histogram = [0.0; 80];
        free().for_each(|i| histogram[bin(i)] += 1.0);
        let total = free().count() as f64 + 8.0;
        let shares = histogram.map(|count: f64| ((count + 1.0) / total / LOG_AREA_BIN).ln());
        for grid in &self.grids {
            grid.log_densities(|i| !self.taken[i], &mut self.free_density);
        }
        for (i, density) in self.free_density.iter_mut().enumerate() {
            *density += shares[bin(i)];
        }
    }

    /// The position in `grids` of a sighting's frame.
    pub fn slot(&self, i: usize) -> usize {
        self.grids.partition_point(|grid| grid.members.end <= i)
    }

    /// Whether a position is in the view, or at most `margin` pixels beyond it.
    pub fn in_view(&self, position: [f64; 2], margin: f64) -> bool {
        (0..2)
            .all(|axis| position[axis] >= self.view[0][axis] - margin && position[axis] <= self.view[1][axis] + margin)
    }

    /// The velocity from sighting `a` to sighting `b`, in pixels a frame.
    pub fn velocity(&self, a: usize, b: usize) -> [f64; 2] {
        self.sightings[a].velocity_to(&self.sightings[b])
    }
}
