//! Flips and rotations for test-time augmentation.

use itertools::iproduct;

/// The rows and the columns are reversed first, and then swapped.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct TtaTransform {
    pub reversed: [bool; 2],
    pub swapped: bool,
}

impl TtaTransform {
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

    /// Where row `y` of an upright picture of this size lies in the transformed one: its lowest position, and the step
    /// to each next. If the columns are reversed, the row's last pixel comes first.
    pub fn locate_row(self, y: usize, [height, width]: [usize; 2]) -> (usize, usize) {
        let y = if self.reversed[0] { height - 1 - y } else { y };
        if self.swapped { (y, height) } else { (y * width, 1) }
    }

    /// The upright picture of this size, from the transformed one.
    pub fn undo(self, transformed: Vec<f32>, size: [usize; 2]) -> Vec<f32> {
        if self == Self::default() {
            return transformed;
        }
        let mut upright = vec![0.0; transformed.len()];
        for (y, row) in upright.chunks_exact_mut(size[1]).enumerate() {
            let (start, step) = self.locate_row(y, size);
            row.iter_mut().zip(transformed[start..].iter().step_by(step)).for_each(|(value, &source)| *value = source);
            if self.reversed[1] {
                row.reverse();
            }
        }
        upright
    }
}
