//! What the values of a PNG mean as a mask.

use super::picture::is_our_own;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::{Mask, Part, pixel_count, regions};
use itertools::Itertools;
use std::io::Cursor;

/// 0 is the background, and a single other value is a plain mask. Otherwise each value, palette index or colour is an
/// instance, or with `highest_class`, the class of that number.
pub fn decode(file: &[u8], highest_class: Option<i32>) -> Result<Mask> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
    let (width, height) = reader.info().size();
    pixel_count(width, height)?;
    let size = reader.output_buffer_size().context("the image is too large")?;
    super::check_room(size)?;
    let mut bytes = vec![0; size];
    let info = reader.next_frame(&mut bytes)?;
    let (mut labels, white) = (labels(&bytes, &info)?, (1 << info.bit_depth as u8) - 1);

    if let Some(highest) = highest_class {
        ensure!(
            labels.iter().all(|&label| label <= highest),
            "it has higher values or colours, but classes are numbered from 1 to {highest}"
        );
        let parts = Mask::from_labels(width, height, &labels).parts.into_iter();
        return Ok(Mask::of_parts(
            width,
            height,
            parts.map(|part| Part { class: part.instance, instance: None, ..part }),
        ));
    }
    let palette = reader.info().palette.as_deref().filter(|_| info.color_type == png::ColorType::Indexed);
    if let Some((colours, _)) = palette.map(<[u8]>::as_chunks::<3>) {
        // An editor orders a palette of black and white as it likes.
        let shade =
            |&index: &i32| [[0; 3], [255; 3]].iter().position(|shade| colours.get(index as usize) == Some(shade));
        labels =
            labels.iter().map(|index| shade(index).map(|shade| shade as i32)).collect::<Option<_>>().unwrap_or(labels);
    }
    let mut mask = Mask::from_labels(width, height, &labels);
    let is_scattered = |part: &Part| regions::connected(&part.runs, width).len() > 1;
    if let [only] = &mut mask.parts[..] {
        // A label image has 16 bits, and may have only one object.
        if white <= 255 || only.instance == Some(white) || (!is_our_own(file) && is_scattered(only)) {
            only.instance = None;
        }
    } else if let Some(largest) = mask.parts.iter().max_by_key(|part| part.runs.area()) {
        ensure!(
            palette.is_some() || largest.instance != Some(white) || (mask.parts.len() <= 8 && !is_scattered(largest)),
            "it is mostly white with some greys, like a mask with soft edges: threshold it, or number its instances from 1"
        );
    }
    Ok(mask)
}

/// A number for each pixel, which is 0 where it is black or transparent.
fn labels(bytes: &[u8], info: &png::OutputInfo) -> Result<Vec<i32>> {
    let (bits, channels) = (info.bit_depth as usize, info.color_type.samples());
    let white = (1 << bits) - 1;
    let sample = |row: &[u8], i: usize| match bits {
        16 => i32::from(u16::from_be_bytes([row[2 * i], row[2 * i + 1]])),
        _ => i32::from(row[i * bits / 8] >> (8 - bits - i * bits % 8)) & white,
    };
    let pixels = || bytes.chunks(info.line_size).flat_map(|row| (0..info.width as usize).map(move |x| (row, x)));
    let alpha = |(row, x): (&[u8], usize)| if channels % 2 == 0 { sample(row, (x + 1) * channels - 1) } else { white };
    let label = |(row, x): (&[u8], usize)| {
        let channel = |c: usize| sample(row, x * channels + c);
        match channels {
            _ if alpha((row, x)) == 0 => 0,
            3 | 4 if channel(0) != channel(1) || channel(1) != channel(2) => {
                (0..3).fold(1, |colour, c| colour << 8 | channel(c) >> (bits - 8))
            }
            _ => channel(0),
        }
    };
    let labels = pixels().map(label).collect_vec();
    // Black paint on a clear layer.
    if labels.iter().all(|&label| label == 0) && pixels().map(alpha).contains(&0) {
        let painted = pixels().map(|pixel| i32::from(2 * alpha(pixel) > white)).collect_vec();
        ensure!(
            2 * painted.iter().filter(|&&paint| paint > 0).count() < painted.len(),
            "it is black with clear parts, and either could be the mask: save it as white on black"
        );
        return Ok(painted);
    }
    Ok(labels)
}
