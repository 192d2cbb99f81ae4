//! A decoded frame in memory, with its flips and its transposition.

use super::counts::Counts;
use super::shape::Shape;
use anyhow::{Result, ensure};

/// One channel of interleaved RGB values, if the three channels are equal everywhere.
pub(super) fn grey<T: Copy + Eq>(values: &[T]) -> Option<Vec<T>> {
    let pixels = values.as_chunks::<3>().0.iter();
    pixels.clone().all(|[r, g, b]| r == g && g == b).then(|| pixels.map(|pixel| pixel[0]).collect())
}

/// A frame's samples as the camera stored them: rows from the top, channels interleaved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    pub shape: Shape,
    pub samples: Vec<u16>,
}

impl Counts for Image {
    fn shape(&self) -> Shape {
        self.shape
    }

    #[inline(always)]
    fn counts(&self) -> impl Iterator<Item = u16> {
        self.samples.iter().copied()
    }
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
        let samples = (self.shape.channels == 3).then(|| grey(&self.samples))??;
        Some(Self { shape: Shape { channels: 1, ..self.shape }, samples })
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
