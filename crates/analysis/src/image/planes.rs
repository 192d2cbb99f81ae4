//! The stored encoding of a frame: all low bytes, then all high bytes, as one zstd frame.
//!
//! Sensor noise fills the low bytes and leaves the high ones nearly constant, so apart they
//! compress better, and decode far faster, than interleaved.
//!
//! A plane is one of those two halves, and a count is a raw sample value.

use super::buffer::{Image, grey};
use super::counts::{Counts, NO_EXTREMES, widen};
use super::shape::Shape;
use super::simd::vectorised;
use crate::profile::{Stage, timed};
use anyhow::{Context, Result, ensure};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use zstd::bulk::{Compressor, Decompressor};

/// The name under which the lake records this encoding.
pub const ENCODING: &str = "zstd-planes";

/// A frame as the lake stores it.
pub type Encoded<'a> = (Shape, &'a [u8]);

/// A frame's uncompressed planes. With up to 8 bits, the high one is all zeros.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub shape: Shape,
    pub low: &'a [u8],
    pub high: &'a [u8],
}

/// The owner of a frame's [`Planes`].
pub struct Decoded {
    shape: Shape,
    bytes: Vec<u8>,
}

thread_local! {
    static DECODER: RefCell<Decompressor<'static>> = RefCell::default();
    /// The buffer of the last frame that this thread dropped, which is still in its core's cache.
    static SPARE: Cell<Vec<u8>> = Cell::default();
    static ENCODER: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("zstd has a level 1"));
}

/// Splits a frame into its uncompressed planes. Frames of up to 8 bits have only the low one.
pub fn split(image: &Image) -> Vec<u8> {
    let mut planes = Vec::with_capacity(image.shape.bytes());
    planes.extend(image.samples.iter().map(|&v| v as u8));
    if image.shape.bytes_per_sample() == 2 {
        planes.extend(image.samples.iter().map(|&v| (v >> 8) as u8));
    }
    flip_signs(image.shape, &mut planes);
    planes
}

/// Converts signed samples, in either direction, between their stored two's complement and their form in memory.
fn flip_signs(shape: Shape, planes: &mut [u8]) {
    if shape.signed {
        planes[shape.bytes() - shape.samples()..].iter_mut().for_each(|top| *top ^= 0x80);
    }
}

/// Compresses the result of [`split`] into the stored encoding.
pub fn compress(planes: &[u8]) -> Result<Vec<u8>> {
    Ok(ENCODER.with_borrow_mut(|encoder| encoder.compress(planes))?)
}

/// The counts of the samples that have these low and high bytes.
#[inline(always)]
pub fn join<'a>(low: &'a [u8], high: &'a [u8]) -> impl Iterator<Item = u16> + use<'a> {
    low.iter().zip(high).map(|(&low, &high)| u16::from(low) | u16::from(high) << 8)
}

/// Decodes a stored frame into interleaved samples.
pub fn decode(shape: Shape, data: &[u8]) -> Result<Image> {
    let decoded = Decoded::new((shape, data))?;
    Image::new(shape, decoded.planes().counts().collect())
}

impl Decoded {
    /// Decompresses a stored frame, and checks its length.
    pub fn new((shape, data): Encoded<'_>) -> Result<Self> {
        let size = 2 * shape.samples();
        let spare = Some(SPARE.take()).filter(|spare| spare.capacity() == size);
        let mut bytes = spare.unwrap_or_else(|| Vec::with_capacity(size));
        bytes.clear();
        let decompress = || DECODER.with_borrow_mut(|decoder| decoder.decompress_to_buffer(data, &mut bytes));
        let length = timed(Stage::Decoding, decompress).context("cannot decode the image")?;
        ensure!(length == shape.bytes(), "the image's data does not have the length of a {shape} frame");
        flip_signs(shape, &mut bytes);
        bytes.resize(size, 0);
        Ok(Self { shape, bytes })
    }

    pub fn planes(&self) -> Planes<'_> {
        Planes::of(self.shape, &self.bytes)
    }

    /// The single channel of this RGB frame, if its channels are equal.
    pub fn to_grey(&self) -> Option<Self> {
        Some(Self { shape: Shape { channels: 1, ..self.shape }, bytes: grey(&self.bytes)? })
    }
}

impl Drop for Decoded {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.bytes));
    }
}

impl<'a> Planes<'a> {
    /// Views a buffer that holds the low plane and then the high one.
    fn of(shape: Shape, both: &'a [u8]) -> Self {
        let (low, high) = both.split_at(shape.samples());
        Self { shape, low, high }
    }

    /// The counts of a range of samples.
    #[inline(always)]
    pub fn counts_of(&self, samples: Range<usize>) -> impl Iterator<Item = u16> + use<'a> {
        join(&self.low[samples.clone()], &self.high[samples])
    }

    /// The highest count less the lowest, within a rectangle.
    pub fn contrast(&self, rows: Range<usize>, columns: Range<usize>) -> u16 {
        let channels = usize::from(self.shape.channels);
        let (min, max) = vectorised(
            #[inline(always)]
            || {
                let mut extremes = NO_EXTREMES;
                for y in rows {
                    let row = y * self.shape.row_samples();
                    let samples = row + columns.start * channels..row + columns.end * channels;
                    extremes = self.counts_of(samples).fold(extremes, widen);
                }
                extremes
            },
        );
        max.saturating_sub(min)
    }
}

impl Counts for Planes<'_> {
    fn shape(&self) -> Shape {
        self.shape
    }

    #[inline(always)]
    fn counts(&self) -> impl Iterator<Item = u16> {
        self.counts_of(0..self.low.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::simd::with_each_width;
    use crate::testing::seeded;
    use itertools::Itertools;
    use proptest::prelude::*;

    #[test]
    fn low_bytes_come_first_and_a_wrong_shape_is_refused() {
        let shape = Shape::new(2, 1, 1, 12).unwrap();
        let image = Image::new(shape, vec![0xABC, 0xDEF]).unwrap();
        assert_eq!(split(&image), [0xBC, 0xEF, 0x0A, 0x0D]);
        let data = compress(&split(&image)).unwrap();
        assert_eq!(decode(shape, &data).unwrap(), image);
        assert!(decode(Shape { width: 3, ..shape }, &data).is_err());
        assert!(decode(Shape { width: 1, ..shape }, &data).is_err());
    }

    #[test]
    fn a_frame_of_bytes_keeps_nothing_of_the_frame_before() {
        for (bits, samples) in [(16, vec![0xFFFF; 2]), (8, vec![1, 2])] {
            let image = Image::new(Shape::new(2, 1, 1, bits).unwrap(), samples).unwrap();
            assert_eq!(decode(image.shape, &compress(&split(&image)).unwrap()).unwrap(), image);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_width_finds_the_extremes(samples in prop::collection::vec(any::<u16>(), 1..300)) {
            let (min, max) = samples.iter().copied().minmax().into_option().unwrap();
            let image = Image::new(Shape::new(samples.len() as u32, 1, 1, 16).unwrap(), samples).unwrap();
            let bytes = split(&image);
            let planes = Planes::of(image.shape, &bytes);
            for (_, found) in with_each_width(|| (planes.min_max(), planes.contrast(0..1, 0..planes.low.len()))) {
                prop_assert_eq!(found, ((min, max), max - min));
            }
        }
    }
}
