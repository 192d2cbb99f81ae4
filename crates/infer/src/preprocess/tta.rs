//! Flips and rotations for test-time augmentation.

use itertools::iproduct;

/// One of the eight flips and rotations of an image: an optional reversal of each axis, then an optional transpose.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct TtaTransform {
    /// Whether the order of the rows, and of the columns, is reversed.
    pub reversed: [bool; 2],
    /// Whether the image is then transposed.
    pub swapped: bool,
}

impl TtaTransform {
    /// The four flips with `flips`, the four rotations with `rotations`, and all eight with both. The identity is
    /// first.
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

    /// The height and width of an image after the transform.
    pub fn size(self, [height, width]: [usize; 2]) -> [usize; 2] {
        if self.swapped { [width, height] } else { [height, width] }
    }

    /// Where row `y` of an image of this size lies in the transformed image: its lowest index, and the step between its
    /// pixels. If the columns are reversed, the row's last pixel comes first.
    pub fn locate_row(self, y: usize, [height, width]: [usize; 2]) -> (usize, usize) {
        let y = if self.reversed[0] { height - 1 - y } else { y };
        if self.swapped { (y, height) } else { (y * width, 1) }
    }

    /// The inverse transform. `size` is that of the original image.
    pub fn undo(self, transformed: Vec<f32>, size: [usize; 2]) -> Vec<f32> {
        if self == Self::default() {
            return transformed;
        }
        let mut original = vec![0.0; transformed.len()];
        for (y, row) in original.chunks_exact_mut(size[1]).enumerate() {
            let (start, step) = self.locate_row(y, size);
            row.iter_mut().zip(transformed[start..].iter().step_by(step)).for_each(|(value, &source)| *value = source);
            if self.reversed[1] {
                row.reverse();
            }
        }
        original
    }
}
