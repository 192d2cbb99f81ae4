//! The size and the sample format of a frame.

use anyhow::{Result, ensure};
use std::fmt;

/// The most samples in one frame. Run lengths and pixel offsets fit 32 bits below it.
pub const MAX_SAMPLES: u64 = 1 << 28;

/// A frame's size in pixels, and the format of its samples. A sample is one channel of one pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    /// 1 for grey, 3 for RGB.
    pub channels: u8,
    pub bit_depth: u8,
    /// Whether values may be negative, which needs 8 or 16 bits. In memory, a signed sample is its value plus
    /// [`Self::zero`], which keeps the order.
    pub signed: bool,
}

impl Shape {
    /// Checks the limits, and makes an unsigned shape.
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

    /// The number that a sample in memory stands for.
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

    /// The size of an uncompressed frame as it is stored.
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
