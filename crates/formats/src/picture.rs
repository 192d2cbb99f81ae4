//! Encodes frames and masks as PNG files, for export.

use super::classes::MAX_PNG_CLASS;
use anyhow::{Context, Result};
use framelake_analysis::image::scale::{Method, Scale};
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::mask::Mask;

/// A PNG with the frame's stored values: 8 bits if they fit, or else 16, not stretched.
pub fn encode(image: &Image) -> Result<Vec<u8>> {
    let zero = image.shape.zero();
    anyhow::ensure!(
        zero == 0 || image.samples.iter().all(|&v| v >= zero),
        "the frame has negative values, which a PNG cannot hold: use `framelake sql --output FILE.parquet`"
    );
    let bytes: Vec<u8> = if image.shape.bytes_per_sample() == 1 {
        image.samples.iter().map(|&v| (v - zero) as u8).collect()
    } else {
        image.samples.iter().flat_map(|v| (v - zero).to_be_bytes()).collect()
    };
    png(image.shape, &bytes, png::Filter::Adaptive)
}

/// A PNG with 0 for the background and 255 for the rest.
pub fn encode_mask(mask: &Mask) -> Result<Vec<u8>> {
    let mut bytes = vec![0; mask.pixels() as usize];
    mask.foreground().paint(&mut bytes, 255);
    // Most rows are like the one above, so trying other filters would only take time.
    png(Shape::new(mask.width, mask.height, 1, 8)?, &bytes, png::Filter::Up)
}

/// Whether a PNG is an unedited export, in which framelake's name follows the header. An editor that saves the file
/// drops or moves that name.
pub fn is_our_own(png: &[u8]) -> bool {
    png.get(37..).is_some_and(|rest| rest.starts_with(b"tEXtSoftware\0framelake"))
}

/// Encodes big-endian samples as a PNG that names framelake as its software.
fn png(shape: Shape, bytes: &[u8], filter: png::Filter) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, shape.width, shape.height);
    encoder.set_color(if shape.channels == 1 { png::ColorType::Grayscale } else { png::ColorType::Rgb });
    encoder.set_depth(if shape.bytes_per_sample() == 1 { png::BitDepth::Eight } else { png::BitDepth::Sixteen });
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(filter);
    encoder.add_text_chunk("Software".into(), "framelake".into())?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(bytes)?;
    writer.finish()?;
    Ok(file)
}

/// A 16-bit image with each pixel's instance number. Where instances overlap, the later one shows.
pub fn label_image(mask: &Mask) -> Result<Image> {
    let mut samples = vec![0; mask.pixels() as usize];
    for part in &mask.parts {
        let number = part.instance.map_or(Some(u16::MAX), |number| u16::try_from(number).ok().filter(|&n| n > 0));
        part.runs.paint(&mut samples, number.context("a 16-bit PNG holds only the instance numbers 1 to 65535")?);
    }
    Image::new(Shape::new(mask.width, mask.height, 1, 16)?, samples)
}

/// An 8-bit image with each pixel's class number. Where classes overlap, the later one shows.
pub fn class_image(mask: &Mask) -> Result<Image> {
    let mut samples = vec![0; mask.pixels() as usize];
    for part in mask.parts.iter().filter(|part| part.runs.area() > 0) {
        let number = part
            .class
            .filter(|class| (1..=MAX_PNG_CLASS).contains(class))
            .context("the mask has no classes from 1 to 254")?;
        part.runs.paint(&mut samples, number as u16);
    }
    Image::new(Shape::new(mask.width, mask.height, 1, 8)?, samples)
}

/// The frame's samples, scaled so that its own range covers 0 to 255.
pub(super) fn stretched(image: &Image) -> Vec<u8> {
    let table = Scale { to: Some(255.0), ..Scale::new(Method::Minmax, None, None) }.fit(image).table(0);
    image.samples.iter().map(|&sample| (table.values[usize::from(sample - table.first)] + 0.5) as u8).collect()
}
