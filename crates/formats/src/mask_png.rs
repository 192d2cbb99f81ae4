//! Decodes a PNG as a mask, working out whether its values are foreground, instances or classes.

use super::memory::check_allocation;
use super::picture::is_our_own;
use anyhow::{Context, Result, ensure};
use framelake_analysis::mask::{Mask, Part, pixel_count, regions};
use itertools::Itertools;
use std::io::Cursor;

/// Pascal VOC gives this value and this colour to an outline that belongs to no object.
const VOID: i32 = 255;
const VOID_COLOUR: [u8; 3] = [224, 224, 192];
/// A picture of classes has up to about this many values.
const MAX_CLASSES: usize = 32;

/// What the user says that a PNG's values other than 0 stand for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Values {
    /// The values are taken for instances, and refused if they may as well be classes.
    Unstated,
    /// Each value is one object.
    Instances,
    /// Each value is a class, up to this highest number.
    Classes(i32),
}

/// Decodes the bytes of a PNG file. 0 is the background, and a single other value is a plain mask. Otherwise each
/// value, palette index or colour is an instance or a class.
pub fn decode(file: &[u8], values: Values) -> Result<Mask> {
    let mut reader = png::Decoder::new(Cursor::new(file)).read_info()?;
    let (width, height) = reader.info().size();
    pixel_count(width, height)?;
    let size = reader.output_buffer_size().context("the image is too large")?;
    check_allocation(size)?;
    let mut bytes = vec![0; size];
    let info = reader.next_frame(&mut bytes)?;
    let mut labels = labels(&bytes, &info)?;
    let white = (1 << info.bit_depth as u8) - 1;
    let palette = reader.info().palette.as_deref().filter(|_| info.color_type == png::ColorType::Indexed);
    if white >= VOID && !is_our_own(file) && has_void(&labels, width as usize, palette, values) {
        labels.iter_mut().filter(|label| **label == VOID).for_each(|label| *label = 0);
    }

    if let Values::Classes(highest) = values {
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
        ensure!(
            values == Values::Instances || is_our_own(file) && white > 255 || !may_be_classes(&mask),
            "one of its values is in objects that lie apart, so they may be classes: pass --classes, or --instances if each value is one object"
        );
    }
    Ok(mask)
}

/// Whether 255 marks pixels to ignore: by its colour, or because it borders on objects with far lower numbers.
fn has_void(labels: &[i32], width: usize, palette: Option<&[u8]>, values: Values) -> bool {
    if palette.is_some_and(|colours| colours.as_chunks().0.get(VOID as usize) == Some(&VOID_COLOUR)) {
        return true;
    }
    let others = labels.iter().filter(|&&label| label != VOID).max().copied().unwrap_or(0);
    let meets_an_object = |(&a, &b): (&i32, &i32)| a.max(b) == VOID && (1..VOID).contains(&a.min(b));
    match values {
        Values::Classes(highest) => (1..=highest.min(127)).contains(&others),
        _ => {
            let is_dense = || (1..=others).filter(|value| labels.contains(value)).count() * 4 >= others as usize;
            let borders =
                || [1, width].iter().any(|&step| labels.iter().zip(labels.iter().skip(step)).any(meets_an_object));
            (1..128).contains(&others) && borders() && is_dense()
        }
    }
}

/// Whether a mask's instance numbers look like classes. An occluder may cut one object in two, but then both pieces
/// touch the occluder. A class has more pieces, or pieces that lie apart.
fn may_be_classes(mask: &Mask) -> bool {
    let clusters = regions::connected(&mask.foreground(), mask.width);
    let mut cluster_at = vec![0; mask.pixels() as usize];
    (0u32..).zip(&clusters).for_each(|(number, cluster)| cluster.paint(&mut cluster_at, number));
    let lies_apart = |part: &&Part| {
        let pieces = regions::connected(&part.runs, mask.width);
        // A brush leaves stray pixels.
        let objects = pieces.iter().filter(|piece| piece.area() > 3).collect_vec();
        objects.len() > 2
            || !objects.iter().filter_map(|piece| Some(cluster_at[piece.iter().next()?.start as usize])).all_equal()
    };
    let apart = mask.parts.iter().filter(lies_apart).count();
    apart > 0 && (mask.parts.len() <= MAX_CLASSES || apart * 4 >= mask.parts.len())
}

/// A number for each pixel, which is 0 where it is black or transparent.
fn labels(bytes: &[u8], info: &png::OutputInfo) -> Result<Vec<i32>> {
    let bits = info.bit_depth as usize;
    let channels = info.color_type.samples();
    let white = (1 << bits) - 1;
    let sample = |row: &[u8], i: usize| match bits {
        16 => i32::from(u16::from_be_bytes([row[2 * i], row[2 * i + 1]])),
        _ => i32::from(row[i * bits / 8] >> (8 - bits - i * bits % 8)) & white,
    };
    let pixels = || bytes.chunks(info.line_size).flat_map(|row| (0..info.width as usize).map(move |x| (row, x)));
    let alpha =
        |(row, x): (&[u8], usize)| if channels.is_multiple_of(2) { sample(row, (x + 1) * channels - 1) } else { white };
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
    // A mask may be black paint on a transparent layer, and then only its alpha shows it.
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
