//! A uniform grid over one frame's sightings (detections, each a centroid and an area). The tracker of ballistic
//! flights uses it for gating, for finding occluders and for clutter densities, at a cost that is bounded however dense
//! the sightings are.

use crate::track::sighting::Sighting;
use itertools::Itertools;
use std::ops::{Range, RangeInclusive};

/// A blob is taken to reach this many of its radii, since it is seldom round.
const BLOB_REACH: f64 = 1.5;
/// Only the largest few blobs over a cell are remembered.
const MAX_OCCLUDERS: usize = 4;
/// A density is taken over at least this many neighbours.
const MIN_NEIGHBOURS: u32 = 6;

/// An axis-aligned rectangle, as its corners with the least and the greatest coordinates.
pub type Window = [[f64; 2]; 2];

/// The square that reaches `radius` from a point.
pub fn around([x, y]: [f64; 2], radius: f64) -> Window {
    [[x - radius, y - radius], [x + radius, y + radius]]
}

/// One frame's sightings, bucketed in square cells.
pub struct Grid {
    pub frame: i64,
    /// The indices of the frame's sightings.
    pub members: Range<usize>,
    origin: [f64; 2],
    /// The side of a cell, in pixels.
    cell: f64,
    /// The numbers of columns and rows.
    size: [usize; 2],
    /// Where each cell's entries begin, row by row.
    starts: Vec<u32>,
    /// Each sighting's index and position, cell by cell.
    entries: Vec<(usize, [f64; 2])>,
    /// The largest blobs over each cell, as offsets from `members.start`. `u32::MAX` marks an empty slot.
    occluders: Vec<[u32; MAX_OCCLUDERS]>,
}

impl Grid {
    /// Builds a grid over the window. Sightings beyond the window go to the cells at its edge.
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
            occluders: vec![[u32::MAX; MAX_OCCLUDERS]; size[0] * size[1]],
        };
        let placed = members.map(|i| (grid.cell_of(sightings[i].position()), i)).sorted_unstable().collect_vec();
        for &(cell, i) in &placed {
            grid.starts[cell + 1] += 1;
            grid.entries.push((i, sightings[i].position()));
        }
        for cell in 1..grid.starts.len() {
            grid.starts[cell] += grid.starts[cell - 1];
        }
        grid.index_occluders(sightings);
        grid
    }

    /// Enters each blob, largest first, in the cells that it may cover, until a budget of work is spent.
    fn index_occluders(&mut self, sightings: &[Sighting]) {
        let mut budget = 8 * MAX_OCCLUDERS * self.occluders.len();
        for i in self.members.clone().sorted_by(|&a, &b| sightings[b].area.total_cmp(&sightings[a].area)) {
            let [columns, rows] = self.span(around(sightings[i].position(), BLOB_REACH * sightings[i].diameter()));
            for (row, column) in rows.cartesian_product(columns) {
                let Some(left) = budget.checked_sub(1) else { return };
                budget = left;
                let cell = &mut self.occluders[row * self.size[0] + column];
                if let Some(slot) = cell.iter_mut().find(|slot| **slot == u32::MAX) {
                    *slot = (i - self.members.start) as u32;
                }
            }
        }
    }

    /// The column (axis 0) or row (axis 1) that holds a coordinate.
    fn index(&self, axis: usize, at: f64) -> usize {
        (((at - self.origin[axis]) / self.cell) as usize).min(self.size[axis] - 1)
    }

    fn cell_of(&self, [x, y]: [f64; 2]) -> usize {
        self.index(1, y) * self.size[0] + self.index(0, x)
    }

    /// The columns and the rows that a window touches.
    fn span(&self, [low, high]: Window) -> [RangeInclusive<usize>; 2] {
        [0, 1].map(|axis| self.index(axis, low[axis])..=self.index(axis, high[axis]))
    }

    /// The sightings in `window`, out of the first `limit` in the cells that it touches.
    pub fn within(&self, window: Window, limit: usize) -> impl Iterator<Item = usize> + '_ {
        let [columns, rows] = self.span(window);
        let [low, high] = window;
        let row = move |row: usize| {
            let [from, to] = [*columns.start(), columns.end() + 1].map(|at| self.starts[row * self.size[0] + at]);
            &self.entries[from as usize..to as usize]
        };
        let inside = move |[x, y]: [f64; 2]| x >= low[0] && x <= high[0] && y >= low[1] && y <= high[1];
        rows.flat_map(row).take(limit).filter(move |entry| inside(entry.1)).map(|entry| entry.0)
    }

    /// The largest blob in which an object of `area` at `position` could be hidden.
    pub fn occluder(&self, sightings: &[Sighting], position: [f64; 2], area: f64) -> Option<usize> {
        let slots = self.occluders[self.cell_of(position)].iter().take_while(|&&slot| slot != u32::MAX);
        slots.map(|&slot| self.members.start + slot as usize).take_while(|&i| sightings[i].area > area).find(|&i| {
            let radius = Sighting::diameter_of(sightings[i].area) + 0.5 * Sighting::diameter_of(area);
            sightings[i].distance(position) < BLOB_REACH * radius / 2.0 + 1.0
        })
    }

    /// Writes to `out`, at each sighting's index, the logarithm of the number of others in a square pixel around it.
    /// Only sightings that pass `is_counted` are counted.
    pub fn log_densities(&self, is_counted: impl Fn(usize) -> bool, out: &mut [f64]) {
        let [width, height] = self.size;
        // A summed-area table of the cells' counts.
        let mut sums = vec![0u32; (width + 1) * (height + 1)];
        for (row, column) in (0..height).cartesian_product(0..width) {
            let cell = row * width + column;
            let entries = &self.entries[self.starts[cell] as usize..self.starts[cell + 1] as usize];
            let above = row * (width + 1) + column;
            let here = (row + 1) * (width + 1) + column;
            sums[here + 1] = sums[here] + sums[above + 1] - sums[above]
                + entries.iter().filter(|entry| is_counted(entry.0)).count() as u32;
        }
        for &(i, [x, y]) in &self.entries {
            let column = self.index(0, x);
            let row = self.index(1, y);
            let mut reach = 0;
            out[i] = loop {
                let left = column.saturating_sub(reach);
                let right = (column + reach + 1).min(width);
                let top = row.saturating_sub(reach);
                let bottom = (row + reach + 1).min(height);
                let at = |row: usize, column: usize| sums[row * (width + 1) + column];
                let all = at(bottom, right) + at(top, left) - at(top, right) - at(bottom, left);
                let others = all - u32::from(is_counted(i));
                let cells = (right - left) * (bottom - top);
                if others >= MIN_NEIGHBOURS || cells == width * height {
                    break (f64::from(others.max(1)) / (cells as f64 * self.cell * self.cell)).ln();
                }
                reach += 1 + reach / 2;
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_search_equals_a_scan_even_beyond_the_view(
            points in prop::collection::vec((-20.0..120.0, -20.0..120.0), 1..60),
            centre in [-20.0..120.0f64, -20.0..120.0],
            radius in 0.0..60.0,
        ) {
            let sightings = points.iter().map(|&(x, y)| Sighting { frame: 0, x, y, area: 4.0 }).collect_vec();
            let grid = Grid::new(&sightings, 0..sightings.len(), [[0.0; 2], [100.0; 2]]);
            let is_near = |s: &Sighting| (s.x - centre[0]).abs().max((s.y - centre[1]).abs()) <= radius;
            let found = grid.within(around(centre, radius), usize::MAX).sorted().collect_vec();
            prop_assert_eq!(found, sightings.iter().positions(is_near).collect_vec());
        }
    }
}
