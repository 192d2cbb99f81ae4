//! Reads PNG, BMP, JPEG and PGM files as frames, with their values as stored. Alpha is left out.

use crate::memory::check_allocation;
use anyhow::{Context, Result};
use framelake_analysis::image::{Image, Shape};
use image::codecs::bmp::BmpDecoder;
use image::codecs::png::PngDecoder;
use image::codecs::pnm::PnmDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use std::io::Cursor;
use std::path::Path;

/// Decodes an image file, upright. Refuses a file that is cut short or holds several images.
pub fn read(path: &Path) -> Result<Image> {
    let bytes = std::fs::read(path)?;
    let format = image::guess_format(&bytes).ok().context("it is empty, or no image of a known kind")?;
    // The decoder fills in what a cut-off JPEG lacks. Coded data never holds either marker.
    let last = |marker: u8| bytes.windows(2).rposition(|pair| pair == [0xFF, marker]);
    anyhow::ensure!(format != ImageFormat::Jpeg || last(END_OF_IMAGE) > last(START_OF_SCAN), "the file is cut short");
    let mut decoder = ImageReader::with_format(Cursor::new(&bytes), format).into_decoder()?;
    let (width, height) = decoder.dimensions();
    Shape::new(width, height, if decoder.color_type().has_color() { 3 } else { 1 }, 8)?;
    check_allocation(decoder.total_bytes() as usize)?;
    let orientation = decoder.orientation()?;
    let image = to_image(&DynamicImage::from_decoder(decoder)?)?;
    let image = upright(image, orientation);
    anyhow::ensure!(
        !has_more_images(&bytes, format, &image)?,
        "it holds several images: save them as a TIFF stack, or as a file each"
    );
    Ok(match format {
        ImageFormat::Pnm => unstretch(image, PnmDecoder::new(&bytes[..])?.header().maximal_sample()),
        // A grey BMP is stored as a palette, which the decoder expands to RGB.
        ImageFormat::Bmp if has_grey_palette(&bytes)? => image.to_grey().unwrap_or(image),
        _ => image,
    })
}

/// Applies an EXIF orientation, as a viewer does. Directions of flight would otherwise be rotated or mirrored.
pub(super) fn upright(image: Image, orientation: Orientation) -> Image {
    let tag = orientation.to_exif();
    let mut image = if tag > 4 { image.transposed() } else { image };
    if matches!(tag, 2 | 3 | 6 | 7) {
        image.flip_horizontally();
    }
    if matches!(tag, 3 | 4 | 7 | 8) {
        image.flip_vertically();
    }
    image
}

// JPEG markers.
const START_OF_SCAN: u8 = 0xDA;
const END_OF_IMAGE: u8 = 0xD9;

/// Converts the `image` crate's picture to a grey or RGB frame of 8 or 16 bits.
fn to_image(picture: &DynamicImage) -> Result<Image> {
    let colour = picture.color();
    let widen = |bytes: Vec<u8>| bytes.into_iter().map(u16::from).collect();
    let (channels, bits, samples) = match (colour.has_color(), colour.bytes_per_pixel() / colour.channel_count()) {
        (false, 1) => (1, 8, widen(picture.to_luma8().into_raw())),
        (true, 1) => (3, 8, widen(picture.to_rgb8().into_raw())),
        (false, _) => (1, 16, picture.to_luma16().into_raw()),
        (true, _) => (3, 16, picture.to_rgb16().into_raw()),
    };
    Image::new(Shape::new(picture.width(), picture.height(), channels, bits)?, samples)
}

/// Whether the file has more images after `first`. The decoders would give only the first of an animated PNG or of
/// joined PGMs.
fn has_more_images(bytes: &[u8], format: ImageFormat, first: &Image) -> Result<bool> {
    Ok(match format {
        ImageFormat::Png => PngDecoder::new(Cursor::new(bytes))?.is_apng()?,
        ImageFormat::Pnm => {
            let (samples, _) = PnmDecoder::new(bytes)?.into_inner();
            samples.get(first.shape.bytes()..).is_some_and(|rest| rest.trim_ascii_start().starts_with(&bytes[..2]))
        }
        _ => false,
    })
}

fn has_grey_palette(bmp: &[u8]) -> Result<bool> {
    let decoder = BmpDecoder::new(Cursor::new(bmp))?;
    Ok(decoder.get_palette().is_some_and(|palette| palette.iter().all(|[r, g, b]| r == g && g == b)))
}

/// Restores a PGM's stored values, from 0 to `max`, which the decoder stretches over 8 or 16 bits. The stretch loses
/// nothing.
fn unstretch(mut image: Image, max: u32) -> Image {
    let full = (1u32 << image.shape.bit_depth) - 1;
    image.samples.iter_mut().for_each(|v| *v = ((u32::from(*v) * max + full / 2) / full) as u16);
    image.shape.bit_depth = (u32::BITS - max.leading_zeros()) as u8;
    image
}
