//! The eight ways to lay a picture down, over which a model's results may be averaged.

use itertools::iproduct;

/// The rows and the columns are reversed first, and then swapped.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Turn {
    reversed: [bool; 2],
    swapped: bool,
}

impl Turn {
    /// With `flips` the four mirrorings, with `rotations` the four quarter turns, and with both all eight.
    pub fn all(flips: bool, rotations: bool) -> Vec<Self> {
        let every = iproduct!([false, true], [false, true], [false, true]);
        let wanted = every.filter(|&(swapped, rows, columns)| match (flips, rotations) {
            (true, true) => true,
            (true, false) => !swapped,
            (false, true) => swapped == (rows != columns),
            (false, false) => !(swapped || rows || columns),
        });
        wanted.map(|(swapped, rows, columns)| Self { reversed: [rows, columns], swapped }).collect()
    }

    pub fn size(self, [height, width]: [usize; 2]) -> [usize; 2] {
        if self.swapped { [width, height] } else { [height, width] }
    }

    /// For each pixel of the turned picture in order, its place in the upright one of this size.
    pub fn sources(self, size: [usize; 2]) -> impl Iterator<Item = usize> {
        let [rows, columns] = self.size(size);
        (0..rows).flat_map(move |row| {
            (0..columns).map(move |column| {
                let at = self.size([row, column]);
                let [y, x] = [0, 1].map(|axis| if self.reversed[axis] { size[axis] - 1 - at[axis] } else { at[axis] });
                y * size[1] + x
            })
        })
    }
}
