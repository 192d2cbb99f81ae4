//! JPEG previews of frames, which are to look at and not to measure.

use ::image::ExtendedColorType;
use ::image::codecs::jpeg::JpegEncoder;
use anyhow::Result;
use framelake_analysis::image::{Image, Shape, display_levels};
use framelake_analysis::mask::Mask;

/// A thumbnail's longer side has at most this many pixels.
const THUMBNAIL_PIXELS: u32 = 256;
const MASK_COLOUR: [u8; 3] = [0, 230, 150];

/// The frame's samples from 0 to 255, between its display levels.
fn levelled(image: &Image) -> Vec<u8> {
    let [black, white] = display_levels(image).map(f32::from);
    let gain = 255.0 / (white - black).max(1.0);
    image.samples.iter().map(|&sample| ((f32::from(sample) - black) * gain + 0.5) as u8).collect()
}

fn encode(samples: &[u8], shape: Shape, quality: u8) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let colour = if shape.channels == 1 { ExtendedColorType::L8 } else { ExtendedColorType::Rgb8 };
    JpegEncoder::new_with_quality(&mut file, quality).encode(samples, shape.width, shape.height, colour)?;
    Ok(file)
}

/// The whole frame.
pub fn jpeg(image: &Image) -> Result<Vec<u8>> {
    encode(&levelled(image), image.shape, 75)
}

/// A small copy of the frame, binned by a whole factor, with the mask's pixels in green.
pub fn thumbnail(image: &Image, mask: Option<&Mask>) -> Result<Vec<u8>> {
    let Shape { width, height, channels, .. } = image.shape;
    let factor = width.max(height).div_ceil(THUMBNAIL_PIXELS);
    let small = Shape::new(width.div_ceil(factor), height.div_ceil(factor), 3, 8)?;
    let mut is_masked = vec![false; (width * height) as usize];
    if let Some(mask) = mask.filter(|mask| (mask.width, mask.height) == (width, height)) {
        mask.foreground().paint(&mut is_masked, true);
    }
    // Each bin has the sums of red, green and blue, and its number of pixels.
    let mut bins = vec![[0u64; 4]; (small.width * small.height) as usize];
    let samples = levelled(image);
    let rows = samples.chunks_exact(image.shape.row_samples()).zip(is_masked.chunks_exact(width as usize));
    for (y, (row, masked_row)) in (0..).zip(rows) {
        let spans = row.chunks((factor * u32::from(channels)) as usize).zip(masked_row.chunks(factor as usize));
        for (bin, (span, masked_span)) in bins[(y / factor * small.width) as usize..].iter_mut().zip(spans) {
            for (pixel, &masked) in span.chunks_exact(channels.into()).zip(masked_span) {
                let colour =
                    if masked { MASK_COLOUR } else { [pixel[0], pixel[pixel.len() / 2], pixel[pixel.len() - 1]] };
                bin.iter_mut().zip(colour).for_each(|(sum, value)| *sum += u64::from(value));
                bin[3] += 1;
            }
        }
    }
    let means = bins.iter().flat_map(|&[red, green, blue, pixels]| [red, green, blue].map(|sum| (sum / pixels) as u8));
    encode(&means.collect::<Vec<_>>(), small, 55)
}
