//! The encoding `zstd-planes`: all low bytes, then all high bytes, as one zstd frame.
//!
//! Sensor noise fills the low bytes and leaves the high ones nearly constant, so apart they compress better, and decode
//! far faster, than interleaved. A plane is one of those two halves.

use super::buffer::Image;
use super::shape::Shape;
use super::simd::vectorised;
use anyhow::{Result, ensure};
use std::cell::RefCell;
use zstd::bulk::{Compressor, Decompressor};

thread_local! {
    static DECODER: RefCell<Decompressor<'static>> = RefCell::default();
    static ENCODER: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("zstd has a level 1"));
}

/// Splits a frame into its uncompressed planes, in two's complement if it is signed. Frames of up to 8 bits have only
/// the low one.
pub fn split(image: &Image) -> Vec<u8> {
    let zero = image.shape.zero();
    let mut planes = Vec::with_capacity(image.shape.bytes());
    planes.extend(image.samples.iter().map(|&sample| (sample ^ zero) as u8));
    if image.shape.bytes_per_sample() == 2 {
        planes.extend(image.samples.iter().map(|&sample| ((sample ^ zero) >> 8) as u8));
    }
    planes
}

pub(super) fn encode(image: &Image) -> Result<Vec<u8>> {
    Ok(ENCODER.with_borrow_mut(|encoder| encoder.compress(&split(image)))?)
}

/// Decodes a frame into `samples`, which has the frame's length.
pub(super) fn decode(shape: Shape, data: &[u8], samples: &mut [u16]) -> Result<()> {
    let planes = DECODER.with_borrow_mut(|decoder| decoder.decompress(data, shape.bytes()))?;
    ensure!(planes.len() == shape.bytes(), "its data does not have the length of a {shape} frame");
    let (low, high) = planes.split_at(shape.samples());
    let zero = shape.zero();
    vectorised(
        #[inline(always)]
        move || {
            if high.is_empty() {
                for (sample, &low) in samples.iter_mut().zip(low) {
                    *sample = u16::from(low) ^ zero;
                }
            }
            for ((sample, &low), &high) in samples.iter_mut().zip(low).zip(high) {
                *sample = (u16::from(low) | u16::from(high) << 8) ^ zero;
            }
        },
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn low_bytes_come_first() {
        let image = Image::new(Shape::new(2, 1, 1, 12).unwrap(), vec![0xABC, 0xDEF]).unwrap();
        assert_eq!(split(&image), [0xBC, 0xEF, 0x0A, 0x0D]);
    }
}
