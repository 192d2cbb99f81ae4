//! A decoded frame in memory, with its extremes, its flips and its transposition.

use super::shape::Shape;
use super::simd::vectorised;
use anyhow::{Result, ensure};
use std::ops::Range;

/// A frame's samples as the camera stored them: rows from the top, channels interleaved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    pub shape: Shape,
    pub samples: Vec<u16>,
}

impl Image {
    pub fn new(shape: Shape, samples: Vec<u16>) -> Result<Self> {
        ensure!(
            samples.len() == shape.samples(),
            "a {shape} frame needs {} samples, but there are {}",
            shape.samples(),
            samples.len()
        );
        Ok(Self { shape, samples })
    }

    /// The single channel of an RGB frame whose channels are equal.
    pub fn to_grey(&self) -> Option<Self> {
        let pixels = self.samples.as_chunks::<3>().0.iter();
        let is_grey = self.shape.channels == 3 && pixels.clone().all(|[r, g, b]| r == g && g == b);
        let shape = Shape { channels: 1, ..self.shape };
        is_grey.then(|| Self { shape, samples: pixels.map(|pixel| pixel[0]).collect() })
    }

    pub fn min_max(&self) -> (u16, u16) {
        extremes([&self.samples[..]].into_iter())
    }

    /// The highest sample less the lowest, within a rectangle.
    pub fn contrast(&self, rows: Range<usize>, columns: Range<usize>) -> u16 {
        let channels = usize::from(self.shape.channels);
        let row =
            |y: usize| &self.samples[y * self.shape.row_samples()..][columns.start * channels..columns.end * channels];
        let (min, max) = extremes(rows.map(row));
        max.saturating_sub(min)
    }

    /// The part of the frame within these rows and columns, which must lie in it.
    pub fn cropped(&self, rows: Range<u32>, columns: Range<u32>) -> Result<Self> {
        ensure!(rows.end <= self.shape.height && columns.end <= self.shape.width, "the crop reaches beyond the frame");
        let channels = usize::from(self.shape.channels);
        let size = Shape::new(columns.len() as u32, rows.len() as u32, self.shape.channels, self.shape.bit_depth)?;
        let kept = self.samples.chunks_exact(self.shape.row_samples()).skip(rows.start as usize).take(rows.len());
        let samples = kept.flat_map(|row| &row[columns.start as usize * channels..columns.end as usize * channels]);
        Self::new(Shape { signed: self.shape.signed, ..size }, samples.copied().collect())
    }

    pub fn sum(&self) -> u64 {
        self.samples.iter().copied().map(u64::from).sum()
    }

    pub fn flip_vertically(&mut self) {
        let mut rows = self.samples.chunks_exact_mut(self.shape.row_samples());
        while let Some((upper, lower)) = rows.next().zip(rows.next_back()) {
            upper.swap_with_slice(lower);
        }
    }

    pub fn flip_horizontally(&mut self) {
        for row in self.samples.chunks_exact_mut(self.shape.row_samples()) {
            row.reverse();
        }
        self.reverse_channels();
    }

    /// Swaps rows and columns.
    pub fn transposed(&self) -> Self {
        let Shape { width, height, .. } = self.shape;
        let channels = usize::from(self.shape.channels);
        let column = |x: usize| {
            self.samples.chunks(self.shape.row_samples()).flat_map(move |row| &row[x * channels..][..channels])
        };
        Self {
            shape: Shape { width: height, height: width, ..self.shape },
            samples: (0..width as usize).flat_map(column).copied().collect(),
        }
    }

    /// Turns BGR into RGB.
    pub fn reverse_channels(&mut self) {
        for pixel in self.samples.chunks_exact_mut(self.shape.channels.into()) {
            pixel.reverse();
        }
    }
}

/// The lowest and the highest sample in some rows.
fn extremes<'a>(rows: impl Iterator<Item = &'a [u16]>) -> (u16, u16) {
    vectorised(
        #[inline(always)]
        move || {
            let mut min = u16::MAX;
            let mut max = 0;
            for row in rows {
                for &sample in row {
                    min = min.min(sample);
                    max = max.max(sample);
                }
            }
            (min, max)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::simd::with_each_width;
    use crate::testing::seeded;
    use itertools::Itertools;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_width_finds_the_extremes(samples in prop::collection::vec(any::<u16>(), 1..300)) {
            let (min, max) = samples.iter().copied().minmax().into_option().unwrap();
            let image = Image::new(Shape::new(samples.len() as u32, 1, 1, 16).unwrap(), samples).unwrap();
            for (_, found) in with_each_width(|| (image.min_max(), image.contrast(0..1, 0..image.samples.len()))) {
                prop_assert_eq!(found, ((min, max), max - min));
            }
        }
    }
}
