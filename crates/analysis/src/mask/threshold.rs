//! Thresholds a model's scores, or a frame's own values, straight into run-length encoded sets of pixels.

use super::parts::Mask;
use super::runs::Runs;
use crate::image::Image;
use crate::image::simd::vectorised;
use anyhow::{Result, anyhow, ensure};
use std::ops::RangeInclusive;

/// The number of values that are compared at once, one for each bit of a word.
const BLOCK: usize = u64::BITS as usize;

/// The pixels whose score is above `threshold`. Each item of `rows` is the row-major offset of a row's first pixel in
/// the frame, and that row's scores.
///
/// A score outside `valid`, or NaN, is an error: it would otherwise pass for background.
pub fn runs_above<'a>(
    rows: impl Iterator<Item = (u32, &'a [f32])>,
    threshold: f32,
    valid: RangeInclusive<f32>,
) -> Result<Runs> {
    let (lowest, highest) = valid.into_inner();
    let runs = scan(rows, move |v| (v <= threshold) & (v >= lowest), move |v| (v > threshold) & (v <= highest));
    runs.map_err(|score| anyhow!("the model gave the score {score}, which the card's `output` does not allow"))
}

/// Refuses scores of which any is outside `valid`, or is NaN.
pub fn check_scores(scores: &[f32], valid: RangeInclusive<f32>) -> Result<()> {
    runs_above([(0, scores)].into_iter(), *valid.end(), valid).map(drop)
}

/// Run-length encodes a mask that an ONNX graph has already thresholded to one byte, or code, for each pixel: 0 for
/// background and 1 for foreground. Each item of `rows` is the row-major offset of a row's first pixel in the frame,
/// and that row's codes. A higher code is an error: it marks a score that was NaN, or outside the range that the
/// model's card (its TOML description) allows.
pub fn runs_of_ones<'a>(rows: impl Iterator<Item = (u32, &'a [u8])>) -> Result<Runs> {
    let runs = scan(rows, |code| code == 0, |code| code == 1);
    runs.map_err(|_| anyhow!("the model gave the score NaN, or another which the card's `output` does not allow"))
}

/// Collects the foreground of `rows` with vector instructions. The error is the first value that is neither background
/// nor foreground.
fn scan<'a, T: Copy + 'a>(
    rows: impl Iterator<Item = (u32, &'a [T])>,
    is_background: impl Fn(T) -> bool + Copy,
    is_foreground: impl Fn(T) -> bool + Copy,
) -> Result<Runs, T> {
    vectorised(
        #[inline(always)]
        move || {
            let mut runs = Runs::default();
            for (offset, row) in rows {
                let (blocks, rest) = row.as_chunks::<BLOCK>();
                for (i, block) in blocks.iter().enumerate() {
                    scan_block(&mut runs, offset + (i * BLOCK) as u32, block, is_background, is_foreground)?;
                }
                scan_block(&mut runs, offset + (blocks.len() * BLOCK) as u32, rest, is_background, is_foreground)?;
            }
            Ok(runs)
        },
    )
}

/// Adds the foreground of up to [`BLOCK`] values to `runs`. The folds have no branch, so they compile to vector
/// compares. Nearly every block is background, and needs only the first fold.
#[inline(always)]
fn scan_block<T: Copy>(
    runs: &mut Runs,
    offset: u32,
    block: &[T],
    is_background: impl Fn(T) -> bool,
    is_foreground: impl Fn(T) -> bool,
) -> Result<(), T> {
    if block.iter().fold(true, |all, &v| all & is_background(v)) {
        return Ok(());
    }
    let is_valid = |v: T| is_background(v) | is_foreground(v);
    if !block.iter().fold(true, |all, &v| all & is_valid(v)) {
        return block.iter().try_for_each(|&v| if is_valid(v) { Ok(()) } else { Err(v) });
    }
    let bits = block.iter().enumerate().fold(0, |bits, (i, &v)| bits | u64::from(is_foreground(v)) << i);
    push_bits(runs, offset, bits);
    Ok(())
}

/// Thresholds a frame with no model. The mask has the pixels whose mean over the channels is above a limit, or below it
/// if `above` is false. With a `background` image, the limit is `level` times that pixel's mean in the background.
/// Without one, the limit is `level` itself, as an absolute pixel value.
pub fn at_level(image: &Image, above: bool, level: f64, background: Option<&Image>) -> Result<Mask> {
    let shape = image.shape;
    ensure!(level.is_finite(), "the level is {level}");
    ensure!(
        background.is_none_or(|background| background.shape == shape),
        "the background is not {shape}, as the image is"
    );
    ensure!(
        !shape.signed || background.is_none_or(|background| background.samples.iter().all(|&v| v >= shape.zero())),
        "the background has negative values, so a multiple of it means nothing: give a level without it"
    );
    let channels = usize::from(shape.channels);
    let sum = |image: &Image, at: usize| {
        image.samples[at * channels..][..channels].iter().map(|&v| shape.value(v) as f64).sum::<f64>()
    };
    let mut runs = Runs::default();
    for at in 0..shape.samples() / channels {
        let value = sum(image, at);
        let limit = level * background.map_or(channels as f64, |background| sum(background, at));
        if if above { value > limit } else { value < limit } {
            runs.push(at as u32..at as u32 + 1);
        }
    }
    Ok(Mask::plain(shape.width, shape.height, runs))
}

/// Adds the pixel `offset + i` to `runs` for each bit `i` that is set.
fn push_bits(runs: &mut Runs, mut offset: u32, mut bits: u64) {
    while bits != 0 {
        let gap = bits.trailing_zeros();
        let length = (bits >> gap).trailing_ones();
        runs.push(offset + gap..offset + gap + length);
        offset += gap + length;
        bits = bits.unbounded_shr(gap + length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::simd::with_each_width;
    use crate::mask::runs::tests::runs_of;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn equals_comparing_each_pixel(stretches in prop::collection::vec((0..3u8, 1..200usize), 0..12), width in 1..300usize) {
            let scores: Vec<f32> = stretches.iter().flat_map(|&(level, n)| vec![f32::from(level) / 2.0; n]).collect();
            let expected: Vec<bool> = scores.iter().map(|&v| v > 0.5).collect();
            let codes: Vec<u8> = expected.iter().map(|&above| above.into()).collect();
            let offsets = || (0..).step_by(width);
            let both = || [runs_above(offsets().zip(scores.chunks(width)), 0.5, 0.0..=1.0), runs_of_ones(offsets().zip(codes.chunks(width)))];
            for runs in with_each_width(both).into_iter().flat_map(|(_, both)| both) {
                prop_assert_eq!(runs.unwrap(), runs_of(&expected));
            }
        }
    }

    #[test]
    fn an_impossible_score_is_an_error() {
        for (score, at) in itertools::iproduct!([f32::NAN, -0.5, 1.5], [0, 63, 69]) {
            let mut row = [0.0; 70];
            row[at] = score;
            let fails = || runs_above([(0, &row[..])].into_iter(), 0.5, 0.0..=1.0).is_err();
            assert!(with_each_width(fails).iter().all(|&(_, fails)| fails));
        }
    }
}
