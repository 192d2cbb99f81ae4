//! All sightings of a video, who holds each, and how likely one like it is by chance.

use super::grid::{Grid, Window};
use crate::track::Sighting;
use itertools::Itertools;

/// The width of a bin of the sizes' histogram.
const SIZE_BIN: f64 = 0.5;
/// A view is at least this wide and high, in pixels.
const SMALLEST_VIEW: f64 = 64.0;

pub struct Scene<'a> {
    pub sightings: &'a [Sighting],
    /// The logarithm of each area.
    pub sizes: Vec<f64>,
    pub grids: Vec<Grid>,
    pub view: Window,
    pub taken: Vec<bool>,
    /// The log-density, over place and size, of all sightings like each one.
    pub crowd: Vec<f64>,
    /// The same, of those that were free at the last count.
    pub spare: Vec<f64>,
}

impl<'a> Scene<'a> {
    /// `sightings` are sorted by frame, and there is at least one.
    pub fn new(sightings: &'a [Sighting]) -> Self {
        // A few wild coordinates must not stretch the grid.
        let [xs, ys] = [0, 1].map(|axis| {
            let sorted = sightings.iter().map(|s| s.place()[axis]).sorted_unstable_by(f64::total_cmp).collect_vec();
            let (low, high) = (sorted[sorted.len() / 500], sorted[sorted.len() - 1 - sorted.len() / 500]);
            let near = |at: &&f64| (low - 0.1 * (high - low)..=high + 0.1 * (high - low)).contains(*at);
            let (low, high) = (*sorted.iter().find(near).unwrap_or(&low), *sorted.iter().rfind(near).unwrap_or(&high));
            let margin = (SMALLEST_VIEW - (high - low)).max(0.0) / 2.0;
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
            sizes: sightings.iter().map(|sighting| (sighting.area + 1.0).ln()).collect(),
            grids: sightings.chunk_by(|a, b| a.frame == b.frame).map(grid).collect(),
            view,
            taken: vec![false; sightings.len()],
            crowd: vec![],
            spare: vec![0.0; sightings.len()],
        };
        scene.count_spare();
        scene.crowd = scene.spare.clone();
        scene
    }

    pub fn count_spare(&mut self) {
        let bin = |i: usize| (self.sizes[i] / SIZE_BIN) as usize;
        let free = || (0..self.sizes.len()).filter(|&i| !self.taken[i]);
        let mut histogram = [0.0; 80];
        free().for_each(|i| histogram[bin(i)] += 1.0);
        let total = free().count() as f64 + 8.0;
        let shares = histogram.map(|count: f64| ((count + 1.0) / total / SIZE_BIN).ln());
        for grid in &self.grids {
            grid.densities(|i| !self.taken[i], &mut self.spare);
        }
        for (i, density) in self.spare.iter_mut().enumerate() {
            *density += shares[bin(i)];
        }
    }

    /// The position in `grids` of a sighting's frame.
    pub fn slot(&self, i: usize) -> usize {
        self.grids.partition_point(|grid| grid.members.end <= i)
    }

    pub fn in_view(&self, place: [f64; 2], margin: f64) -> bool {
        (0..2).all(|axis| place[axis] >= self.view[0][axis] - margin && place[axis] <= self.view[1][axis] + margin)
    }

    /// Pixels a frame, from one sighting to another.
    pub fn velocity(&self, a: usize, b: usize) -> [f64; 2] {
        let (a, b) = (&self.sightings[a], &self.sightings[b]);
        [b.x - a.x, b.y - a.y].map(|step| step / (b.frame - a.frame) as f64)
    }
}
