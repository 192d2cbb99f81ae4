//! A frame as the lake stores it, in whichever of two lossless encodings suits it.

use super::bit_planes::BLOCK;
use super::buffer::Image;
use super::shape::Shape;
use super::{deltas, planes};
use crate::profile::{Stage, timed};
use anyhow::{Context, Result};
use std::cell::Cell;
use std::ops::Deref;

/// Row deltas decode several times as fast as zstd, and are chosen unless they take this much more space.
const MAX_SIZE_RATIO: f64 = 1.03;
/// zstd's size is estimated from every so many rows, but from at least this many samples.
const ROW_STRIDE: usize = 16;
const MIN_SAMPLES: usize = 1 << 15;

/// A frame as the lake stores it.
pub type Encoded<'a> = (Shape, &'a [u8]);

/// How a stored frame's bytes are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    RowDeltas,
    ZstdPlanes,
}

/// A decoded frame, whose memory its thread uses again for the next.
pub struct Decoded(Image);

thread_local! {
    /// The samples of the last frame that this thread dropped, which are still in its core's cache.
    static SPARE: Cell<Vec<u16>> = Cell::default();
}

impl Encoding {
    /// The encoding of a stored frame. Row deltas begin with their shift, and zstd's magic number with a higher byte.
    pub fn of(data: &[u8]) -> Self {
        if data.first().is_some_and(|&first| first <= deltas::MAX_SHIFT) { Self::RowDeltas } else { Self::ZstdPlanes }
    }

    /// The name under which the lake records this encoding.
    pub fn name(self) -> &'static str {
        match self {
            Self::RowDeltas => "row-deltas",
            Self::ZstdPlanes => "zstd-planes",
        }
    }
}

/// Encodes a frame for the lake. Row deltas suit sensor noise, and zstd a clean or saturated frame.
pub fn encode(image: &Image) -> Result<Vec<u8>> {
    // A narrower frame would be mostly padding, at many times its own size.
    if image.shape.row_samples() < BLOCK {
        return planes::encode(image);
    }
    let deltas = deltas::encode(image);
    let is_small = |zstd_bytes: f64| deltas.len() as f64 <= MAX_SIZE_RATIO * zstd_bytes;
    let stride = (image.shape.samples() / MIN_SAMPLES).clamp(1, ROW_STRIDE);
    if stride > 1 && is_small(estimate_planes(image, stride)?) {
        return Ok(deltas);
    }
    let planes = planes::encode(image)?;
    Ok(if is_small(planes.len() as f64) { deltas } else { planes })
}

/// The bytes that zstd would take for a frame, by every `stride`th row.
fn estimate_planes(image: &Image, stride: usize) -> Result<f64> {
    let rows: Vec<&[u16]> = image.samples.chunks_exact(image.shape.row_samples()).step_by(stride).collect();
    let sample = Image::new(Shape { height: rows.len() as u32, ..image.shape }, rows.concat())?;
    Ok(planes::encode(&sample)?.len() as f64 * f64::from(image.shape.height) / rows.len() as f64)
}

/// Decodes a stored frame, and checks its length.
pub fn decode(shape: Shape, data: &[u8]) -> Result<Image> {
    let spare = Some(SPARE.take()).filter(|spare| spare.len() == shape.samples());
    let mut samples = spare.unwrap_or_else(|| vec![0; shape.samples()]);
    let decode = || match Encoding::of(data) {
        Encoding::RowDeltas => deltas::decode(shape, data, &mut samples),
        Encoding::ZstdPlanes => planes::decode(shape, data, &mut samples),
    };
    timed(Stage::Decoding, decode).context("cannot decode the image")?;
    Ok(Image { shape, samples })
}

impl From<Image> for Decoded {
    fn from(image: Image) -> Self {
        Self(image)
    }
}

impl Deref for Decoded {
    type Target = Image;

    fn deref(&self) -> &Image {
        &self.0
    }
}

impl Drop for Decoded {
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.0.samples));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::simd::with_each_width;
    use crate::testing::seeded;
    use proptest::prelude::*;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    /// Frames of each sample type, whose samples have any span of bits set.
    fn images() -> impl Strategy<Value = Image> {
        let kinds = prop::sample::select(vec![(8, false), (8, true), (12, false), (16, false), (16, true)]);
        let shapes = (1..80u32, 1..6u32, prop::sample::select(vec![1, 3]), kinds).prop_map(
            |(width, height, channels, (bit_depth, signed))| Shape { width, height, channels, bit_depth, signed },
        );
        (shapes, 0..16u32, 0..16u32).prop_flat_map(|(shape, high, low)| {
            let mask = (u16::MAX >> high << low) & (u16::MAX >> (16 - 8 * shape.bytes_per_sample()));
            let samples = prop::collection::vec(any::<u16>().prop_map(move |bits| bits & mask), shape.samples());
            samples.prop_map(move |samples| Image { shape, samples })
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn both_encodings_are_lossless_at_every_vector_width(image in images()) {
            let portable = with_each_width(|| deltas::encode(&image)).remove(0).1;
            for (_, data) in with_each_width(|| deltas::encode(&image)) {
                prop_assert_eq!(&data, &portable);
            }
            for data in [portable, planes::encode(&image).unwrap()] {
                // The spare buffer must leave nothing of its frame behind.
                drop(Decoded(Image { shape: image.shape, samples: vec![u16::MAX; image.samples.len()] }));
                for (_, decoded) in with_each_width(|| decode(image.shape, &data).unwrap()) {
                    prop_assert_eq!(&decoded, &image);
                }
            }
        }

        #[test]
        fn data_of_another_length_is_refused(image in images(), cut: prop::sample::Index) {
            for data in [deltas::encode(&image), planes::encode(&image).unwrap()] {
                prop_assert!(decode(image.shape, &data[..cut.index(data.len())]).is_err());
                prop_assert!(decode(image.shape, &[&data[..], &[0]].concat()).is_err());
                let taller = Shape { height: image.shape.height + 1, ..image.shape };
                prop_assert!(decode(taller, &data).is_err());
            }
        }

        #[test]
        fn damaged_deltas_give_no_count_beyond_the_sample_type(image in images(), at: prop::sample::Index, byte: u8) {
            let mut data = deltas::encode(&image);
            *at.get_mut(&mut data) = byte;
            let samples = decode(image.shape, &data).map_or(vec![], |decoded| decoded.samples);
            prop_assert!(samples.iter().all(|&sample| u32::from(sample) >> (8 * image.shape.bytes_per_sample()) == 0));
        }
    }

    #[test]
    fn noise_gets_row_deltas_and_a_clean_frame_gets_zstd() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for side in [64, 512] {
            let shape = Shape::new(side, side, 1, 16).unwrap();
            let mut encoding = |noise: u16, shift: u8| {
                let sample = |at: usize| (500 + 5 * (at % side as usize) as u16 + rng.random_range(0..=noise)) << shift;
                Encoding::of(&encode(&Image { shape, samples: (0..shape.samples()).map(sample).collect() }).unwrap())
            };
            assert_eq!([encoding(40, 0), encoding(40, 4)], [Encoding::RowDeltas; 2]);
            let flat = Image { shape, samples: vec![4095; shape.samples()] };
            assert_eq!(Encoding::of(&encode(&flat).unwrap()), Encoding::ZstdPlanes);
        }
    }
}
