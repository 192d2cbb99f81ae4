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
        let mut original = Vec::with_capacity(transformed.len());
        for y in 0..size[0] {
            match self.locate_row(y, size) {
                (start, 1) => original.extend_from_slice(&transformed[start..][..size[1]]),
                (start, step) => original.extend(transformed[start..].iter().step_by(step).take(size[1])),
            }
            if self.reversed[1] {
                original[y * size[1]..].reverse();
            }
        }
        original
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each transform of the image with the rows `1 2 3` and `4 5 6`: the reversals, the transpose and the result.
    const TRANSFORMED: [([bool; 2], bool, [u8; 6]); 8] = [
        ([false, false], false, [1, 2, 3, 4, 5, 6]),
        ([false, true], false, [3, 2, 1, 6, 5, 4]),
        ([true, false], false, [4, 5, 6, 1, 2, 3]),
        ([true, true], false, [6, 5, 4, 3, 2, 1]),
        ([false, false], true, [1, 4, 2, 5, 3, 6]),
        ([false, true], true, [3, 6, 2, 5, 1, 4]),
        ([true, false], true, [4, 1, 5, 2, 6, 3]),
        ([true, true], true, [6, 3, 5, 2, 4, 1]),
    ];

    fn transform(row: usize) -> TtaTransform {
        let (reversed, swapped, _) = TRANSFORMED[row];
        TtaTransform { reversed, swapped }
    }

    #[test]
    fn undo_restores_the_image() {
        for (row, (_, swapped, pixels)) in TRANSFORMED.into_iter().enumerate() {
            assert_eq!(transform(row).size([2, 3]), if swapped { [3, 2] } else { [2, 3] });
            assert_eq!(transform(row).undo(pixels.map(f32::from).into(), [2, 3]), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        }
    }

    #[test]
    fn the_keys_select_the_flips_or_the_rotations_in_a_fixed_order() {
        assert_eq!(TtaTransform::all(false, false), [0].map(transform));
        assert_eq!(TtaTransform::all(true, false), [0, 1, 2, 3].map(transform));
        assert_eq!(TtaTransform::all(false, true), [0, 3, 5, 6].map(transform));
        assert_eq!(TtaTransform::all(true, true), [0, 1, 2, 3, 4, 5, 6, 7].map(transform));
    }
}
