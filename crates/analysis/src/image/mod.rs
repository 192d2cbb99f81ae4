//! Frames as plain integers, their stored encoding, and their scaling for a model.

pub mod planes;
pub mod resize;
pub mod scale;
pub mod simd;
pub mod texture;
pub mod thermal;

use anyhow::{Result, ensure};
use std::fmt;

/// The most samples in one frame. Run lengths and pixel offsets fit 32 bits below it.
pub const MAX_SAMPLES: u64 = 1 << 28;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    /// 1 for grey, 3 for RGB.
    pub channels: u8,
    pub bit_depth: u8,
    /// Only with 8 or 16 bits. In memory, such a sample is its value plus [`Self::zero`], which keeps the order.
    pub signed: bool,
}

impl Shape {
    pub fn new(width: u32, height: u32, channels: u8, bit_depth: u8) -> Result<Self> {
        ensure!(matches!(channels, 1 | 3), "{channels} channels: only grey and RGB are supported");
        ensure!((1..=16).contains(&bit_depth), "{bit_depth} bits a sample: only 1 to 16 are supported");
        let samples = (u64::from(width) * u64::from(height)).saturating_mul(channels.into());
        ensure!(
            (1..=MAX_SAMPLES).contains(&samples),
            "a size of {width}x{height} is outside the limit of 1 to {MAX_SAMPLES} samples"
        );
        Ok(Self { width, height, channels, bit_depth, signed: false })
    }

    /// The sample that stands for the value 0.
    pub fn zero(self) -> u16 {
        u16::from(self.signed) << (self.bit_depth - 1)
    }

    pub fn value(self, sample: u16) -> i64 {
        i64::from(sample) - i64::from(self.zero())
    }

    pub fn row_samples(self) -> usize {
        self.width as usize * usize::from(self.channels)
    }

    pub fn samples(self) -> usize {
        self.row_samples() * self.height as usize
    }

    pub fn bytes_per_sample(self) -> usize {
        usize::from(self.bit_depth).div_ceil(8)
    }

    pub fn bytes(self) -> usize {
        self.samples() * self.bytes_per_sample()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = if self.channels == 1 { "" } else { " RGB" };
        let sign = if self.signed { " signed" } else { "" };
        write!(f, "{}x{} {}-bit{sign}{colour}", self.width, self.height, self.bit_depth)
    }
}

/// A frame's samples, in whatever form.
pub trait Counts {
    fn shape(&self) -> Shape;

    fn counts(&self) -> impl Iterator<Item = u16>;

    fn min_max(&self) -> (u16, u16) {
        simd::vectorised(
            #[inline(always)]
            || self.counts().fold(NO_EXTREMES, widen),
        )
    }

    fn sum(&self) -> u64 {
        self.counts().map(u64::from).sum()
    }
}

const NO_EXTREMES: (u16, u16) = (u16::MAX, 0);

#[inline(always)]
fn widen((min, max): (u16, u16), count: u16) -> (u16, u16) {
    (min.min(count), max.max(count))
}

/// One of every three values, if the three are always equal.
fn grey<T: Copy + Eq>(values: &[T]) -> Option<Vec<T>> {
    let pixels = values.as_chunks::<3>().0.iter();
    pixels.clone().all(|[r, g, b]| r == g && g == b).then(|| pixels.map(|pixel| pixel[0]).collect())
}

/// Samples as the camera stored them: rows from the top, channels interleaved.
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
        let (Shape { width, height, .. }, channels) = (self.shape, usize::from(self.shape.channels));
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
