//! The stored encoding of a frame: all low bytes, then all high bytes, as one zstd frame.
//!
//! Sensor noise fills the low bytes and leaves the high ones nearly constant, so apart they
//! compress better, and decode far faster, than interleaved.

use super::{Image, Shape};
use anyhow::{Context, Result, ensure};

pub const ENCODING: &str = "zstd-planes";

/// The uncompressed planes. Frames of up to 8 bits have only the low one.
pub fn split(image: &Image) -> Vec<u8> {
    let mut planes = Vec::with_capacity(image.shape.bytes());
    planes.extend(image.samples.iter().map(|&v| v as u8));
    if image.shape.bytes_per_sample() == 2 {
        planes.extend(image.samples.iter().map(|&v| (v >> 8) as u8));
    }
    planes
}

pub fn compress(planes: &[u8]) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(planes, 1)?)
}

pub fn decode(shape: Shape, data: &[u8]) -> Result<Image> {
    let planes = zstd::bulk::decompress(data, shape.bytes()).context("cannot decode the image")?;
    ensure!(planes.len() == shape.bytes(), "the image's data is too short for a {shape} frame");
    let (low, high) = planes.split_at(shape.samples());
    let samples = if high.is_empty() {
        low.iter().map(|&v| v.into()).collect()
    } else {
        low.iter().zip(high).map(|(&l, &h)| u16::from(l) | u16::from(h) << 8).collect()
    };
    Image::new(shape, samples)
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
