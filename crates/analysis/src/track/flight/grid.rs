//! One frame's sightings in square cells, for look-ups whose cost is bounded however dense they are.

use crate::track::Sighting;
use itertools::Itertools;
use std::ops::{Range, RangeInclusive};

/// A blob is taken to reach this many of its radii, since it is seldom round.
const REACH: f64 = 1.5;
/// Only the largest few blobs over a cell are remembered.
const COVERS: usize = 4;
/// A density is taken over at least this many neighbours.
const NEIGHBOURS: u32 = 6;

/// The corners with the least and the greatest coordinates.
pub type Window = [[f64; 2]; 2];

pub fn around([x, y]: [f64; 2], radius: f64) -> Window {
    [[x - radius, y - radius], [x + radius, y + radius]]
}

pub struct Grid {
    pub frame: i64,
    pub members: Range<usize>,
    origin: [f64; 2],
    cell: f64,
    size: [usize; 2],
    /// Where each cell's entries begin, row by row.
    starts: Vec<u32>,
    entries: Vec<(usize, [f64; 2])>,
    covers: Vec<[u32; COVERS]>,
}

impl Grid {
    /// Sightings beyond `view` go to the cells at its edge.
    pub fn new(sightings: &[Sighting], members: Range<usize>, [origin, end]: Window) -> Self {
        let extent = [0, 1].map(|axis| end[axis] - origin[axis]);
        let cells = 2.0 * members.len() as f64;
        let cell = (extent[0] * extent[1] / cells).sqrt().max(extent[0].max(extent[1]) / cells);
        let size = extent.map(|length| (length / cell) as usize + 1);
        let mut grid = Self {
            frame: sightings[members.start].frame,
            members: members.clone(),
            origin,
            cell,
            size,
            starts: vec![0; size[0] * size[1] + 1],
            entries: vec![],
            covers: vec![[u32::MAX; COVERS]; size[0] * size[1]],
        };
        let placed = members.map(|i| (grid.cell_of(sightings[i].place()), i)).sorted_unstable().collect_vec();
        for &(cell, i) in &placed {
            grid.starts[cell + 1] += 1;
            grid.entries.push((i, sightings[i].place()));
        }
        for cell in 1..grid.starts.len() {
            grid.starts[cell] += grid.starts[cell - 1];
        }
        grid.spread_covers(sightings);
        grid
    }

    fn spread_covers(&mut self, sightings: &[Sighting]) {
        let mut budget = 8 * COVERS * self.covers.len();
        for i in self.members.clone().sorted_by(|&a, &b| sightings[b].area.total_cmp(&sightings[a].area)) {
            let [columns, rows] = self.span(around(sightings[i].place(), REACH * sightings[i].diameter()));
            for (row, column) in rows.cartesian_product(columns) {
                let Some(left) = budget.checked_sub(1) else { return };
                budget = left;
                let cell = &mut self.covers[row * self.size[0] + column];
                if let Some(slot) = cell.iter_mut().find(|slot| **slot == u32::MAX) {
                    *slot = (i - self.members.start) as u32;
                }
            }
        }
    }

    fn index(&self, axis: usize, at: f64) -> usize {
        (((at - self.origin[axis]) / self.cell) as usize).min(self.size[axis] - 1)
    }

    fn cell_of(&self, [x, y]: [f64; 2]) -> usize {
        self.index(1, y) * self.size[0] + self.index(0, x)
    }

    fn span(&self, [low, high]: Window) -> [RangeInclusive<usize>; 2] {
        [0, 1].map(|axis| self.index(axis, low[axis])..=self.index(axis, high[axis]))
    }

    /// The sightings in `window`, out of the first `limit` in the cells that it touches.
    pub fn within(&self, window: Window, limit: usize) -> impl Iterator<Item = usize> + '_ {
        let ([columns, rows], [low, high]) = (self.span(window), window);
        let row = move |row: usize| {
            let [from, to] = [*columns.start(), columns.end() + 1].map(|at| self.starts[row * self.size[0] + at]);
            &self.entries[from as usize..to as usize]
        };
        let inside = move |[x, y]: [f64; 2]| x >= low[0] && x <= high[0] && y >= low[1] && y <= high[1];
        rows.flat_map(row).take(limit).filter(move |entry| inside(entry.1)).map(|entry| entry.0)
    }

    /// The largest blob in which an object of `area` at `place` could be hidden.
    pub fn cover(&self, sightings: &[Sighting], place: [f64; 2], area: f64) -> Option<usize> {
        let slots = self.covers[self.cell_of(place)].iter().take_while(|&&slot| slot != u32::MAX);
        slots.map(|&slot| self.members.start + slot as usize).take_while(|&i| sightings[i].area > area).find(|&i| {
            let radius = Sighting::diameter_of(sightings[i].area) + 0.5 * Sighting::diameter_of(area);
            sightings[i].distance(place) < REACH * radius / 2.0 + 1.0
        })
    }

    /// For each sighting, the logarithm of how many others that `count` lie in a square pixel around it.
    pub fn densities(&self, count: impl Fn(usize) -> bool, out: &mut [f64]) {
        let [width, height] = self.size;
        let mut sums = vec![0u32; (width + 1) * (height + 1)];
        for (row, column) in (0..height).cartesian_product(0..width) {
            let cell = row * width + column;
            let entries = &self.entries[self.starts[cell] as usize..self.starts[cell + 1] as usize];
            let (above, here) = (row * (width + 1) + column, (row + 1) * (width + 1) + column);
            sums[here + 1] = sums[here] + sums[above + 1] - sums[above]
                + entries.iter().filter(|entry| count(entry.0)).count() as u32;
        }
        for &(i, [x, y]) in &self.entries {
            let (column, row, mut reach) = (self.index(0, x), self.index(1, y), 0);
            out[i] = loop {
                let (left, right) = (column.saturating_sub(reach), (column + reach + 1).min(width));
                let (top, bottom) = (row.saturating_sub(reach), (row + reach + 1).min(height));
                let at = |row: usize, column: usize| sums[row * (width + 1) + column];
                let all = at(bottom, right) + at(top, left) - at(top, right) - at(bottom, left);
                let (others, cells) = (all - u32::from(count(i)), (right - left) * (bottom - top));
                if others >= NEIGHBOURS || cells == width * height {
                    break (f64::from(others.max(1)) / (cells as f64 * self.cell * self.cell)).ln();
                }
                reach += 1 + reach / 2;
            };
        }
    }
}
