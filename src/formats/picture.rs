//! Frames and masks as picture files.

use super::classes::HIGHEST_IN_PNG;
use crate::image::scale::{Method, Scale};
use crate::image::{Image, Shape};
use crate::mask::{Mask, Part, pixel_count};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::io::Cursor;

/// A PNG with the frame's stored values: 8 bits if they fit, or else 16, not stretched.
pub fn encode(image: &Image) -> Result<Vec<u8>> {
    let bytes: Vec<u8> = if image.shape.bytes_per_sample() == 1 {
        image.samples.iter().map(|&v| v as u8).collect()
    } else {
        image.samples.iter().flat_map(|v| v.to_be_bytes()).collect()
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

fn png(shape: Shape, bytes: &[u8], filter: png::Filter) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, shape.width, shape.height);
    encoder.set_color(if shape.channels == 1 { png::ColorType::Grayscale } else { png::ColorType::Rgb });
    encoder.set_depth(if shape.bytes_per_sample() == 1 { png::BitDepth::Eight } else { png::BitDepth::Sixteen });
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(filter);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(bytes)?;
    writer.finish()?;
    Ok(file)
}

/// Each instance's number, in 16 bits. Where instances overlap, the later one shows.
pub fn label_image(mask: &Mask) -> Result<Image> {
    let mut samples = vec![0; mask.pixels() as usize];
    for part in &mask.parts {
        let number = part.instance.map_or(Some(u16::MAX), |number| u16::try_from(number).ok().filter(|&n| n > 0));
        part.runs.paint(&mut samples, number.context("a 16-bit PNG holds only the instance numbers 1 to 65535")?);
    }
    Image::new(Shape::new(mask.width, mask.height, 1, 16)?, samples)
}

/// Each class's number, in 8 bits. Where classes overlap, the later one shows.
pub fn class_image(mask: &Mask) -> Result<Image> {
    let mut samples = vec![0; mask.pixels() as usize];
    for part in mask.parts.iter().filter(|part| part.runs.area() > 0) {
        let number = part
            .class
            .filter(|class| (1..=HIGHEST_IN_PNG).contains(class))
            .context("the mask has no classes from 1 to 254")?;
        part.runs.paint(&mut samples, number as u16);
    }
    Image::new(Shape::new(mask.width, mask.height, 1, 8)?, samples)
}

/// Each sample from 0 to 255, with the frame's range stretched for the eye.
pub(super) fn stretched(image: &Image) -> Vec<u8> {
    let mut table = [0.0; 1 << 16];
    Scale { to: Some(255.0), ..Scale::new(Method::Minmax, None, None) }.fit(image).fill(0, &mut table);
    image.samples.iter().map(|&sample| (table[usize::from(sample)] + 0.5) as u8).collect()
}

/// A small file to look at, and not to measure.
pub fn jpeg(image: &Image) -> Result<Vec<u8>> {
    let (Shape { width, height, channels, .. }, mut file) = (image.shape, Vec::new());
    let colour = if channels == 1 { ::image::ExtendedColorType::L8 } else { ::image::ExtendedColorType::Rgb8 };
    ::image::codecs::jpeg::JpegEncoder::new_with_quality(&mut file, 75).encode(
        &stretched(image),
        width,
        height,
        colour,
    )?;
    Ok(file)
}

/// Reads a mask or a label image. 0 is the background. A single other value is a plain mask,
/// except in 16 bits, where only white is. Otherwise each value, palette index or colour is an instance,
/// or with `highest_class`, the class of that number.
pub fn decode_mask(file: &[u8], highest_class: Option<i32>) -> Result<Mask> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
    let (width, height) = reader.info().size();
    pixel_count(width, height)?;
    let size = reader.output_buffer_size().context("the image is too large")?;
    super::check_room(size)?;
    let mut bytes = vec![0; size];
    let info = reader.next_frame(&mut bytes)?;
    let (bits, channels) = (info.bit_depth as usize, info.color_type.samples());
    let white = (1 << bits) - 1;
    let sample = |row: &[u8], i: usize| match bits {
        16 => i32::from(u16::from_be_bytes([row[2 * i], row[2 * i + 1]])),
        _ => i32::from(row[i * bits / 8] >> (8 - bits - i * bits % 8)) & white,
    };
    let label = |row: &[u8], x: usize| {
        let channel = |c: usize| sample(row, x * channels + c);
        match channels {
            2 | 4 if channel(channels - 1) == 0 => 0,
            3 | 4 if channel(0) != channel(1) || channel(1) != channel(2) => {
                (0..3).fold(1, |colour, c| colour << 8 | channel(c) >> (bits - 8))
            }
            _ => channel(0),
        }
    };
    let mut labels =
        bytes.chunks(info.line_size).flat_map(|row| (0..width as usize).map(move |x| label(row, x))).collect_vec();
    let palette = reader.info().palette.as_deref().filter(|_| info.color_type == png::ColorType::Indexed);
    if let Some(highest) = highest_class {
        let Mask { parts, .. } = Mask::from_labels(width, height, &labels);
        anyhow::ensure!(
            labels.iter().all(|&label| label <= highest),
            "it has higher values or colours, but classes are numbered from 1 to {highest}"
        );
        return Ok(Mask::of_parts(
            width,
            height,
            parts.into_iter().map(|part| Part { class: part.instance, instance: None, ..part }),
        ));
    }
    if let Some((colours, _)) = palette.map(<[u8]>::as_chunks::<3>) {
        // An editor orders a palette of black and white as it likes.
        let shade =
            |&index: &i32| [[0; 3], [255; 3]].iter().position(|shade| colours.get(index as usize) == Some(shade));
        labels =
            labels.iter().map(|index| shade(index).map(|shade| shade as i32)).collect::<Option<_>>().unwrap_or(labels);
    }
    let mut mask = Mask::from_labels(width, height, &labels);
    let largest = mask.parts.iter().max_by_key(|part| part.runs.area()).and_then(|part| part.instance);
    anyhow::ensure!(
        palette.is_some() || mask.parts.len() <= 8 || largest != Some(white),
        "it is mostly white with many greys, like a mask with soft edges: threshold it, or number its instances from 1"
    );
    if let [only] = &mut mask.parts[..] {
        only.instance.take_if(|&mut value| value == white || bits <= 8);
    }
    Ok(mask)
}
