//! From a model's scores, or a frame's own values, to runs in one pass.

use super::{Mask, Runs};
use crate::image::Image;
use anyhow::{Result, bail, ensure};
use std::ops::RangeInclusive;

const BLOCK: usize = u32::BITS as usize;

/// The pixels whose score is above `threshold`, in rows of equal length.
///
/// A score outside `valid`, or NaN, is an error: it would otherwise pass for background.
pub fn runs_above<'a>(
    rows: impl Iterator<Item = &'a [f32]>,
    threshold: f32,
    valid: RangeInclusive<f32>,
) -> Result<Runs> {
    let lowest = *valid.start();
    let mut runs = Runs::default();
    let mut offset = 0;
    for row in rows {
        for block in row.chunks(BLOCK) {
            // These folds have no branch, so they compile to vector compares. Nearly every block
            // is background and needs only the first.
            let background = block.iter().fold(true, |all, &v| all & (v <= threshold) & (v >= lowest));
            if !background {
                if let Some(score) = block.iter().find(|score| !valid.contains(score)) {
                    bail!("the model gave the score {score}, which the card's `output` does not allow");
                }
                let bits = block.iter().enumerate().fold(0u64, |bits, (i, &v)| bits | u64::from(v > threshold) << i);
                push_bits(&mut runs, offset, bits);
            }
            offset += block.len() as u32;
        }
    }
    Ok(runs)
}

/// The pixels whose mean over the channels is above, or else below, `level` times the background's.
pub fn beyond(image: &Image, above: bool, level: f64, background: Option<&Image>) -> Result<Mask> {
    let shape = image.shape;
    ensure!(level.is_finite(), "the level is {level}");
    ensure!(
        background.is_none_or(|background| background.shape == shape),
        "the background is not {shape}, as the image is"
    );
    let channels = usize::from(shape.channels);
    let sum = |image: &Image, at: usize| {
        image.samples[at * channels..][..channels].iter().map(|&v| f64::from(v)).sum::<f64>()
    };
    let mut runs = Runs::default();
    for at in 0..shape.samples() / channels {
        let (value, limit) =
            (sum(image, at), level * background.map_or(channels as f64, |background| sum(background, at)));
        if if above { value > limit } else { value < limit } {
            runs.push(at as u32..at as u32 + 1);
        }
    }
    Ok(Mask::plain(shape.width, shape.height, runs))
}

fn push_bits(runs: &mut Runs, mut offset: u32, mut bits: u64) {
    while bits != 0 {
        let gap = bits.trailing_zeros();
        let length = (bits >> gap).trailing_ones();
        runs.push(offset + gap..offset + gap + length);
        offset += gap + length;
        bits >>= gap + length;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask::runs::tests::runs_of;
    use crate::testing::seeded;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn equals_comparing_each_pixel(stretches in prop::collection::vec((0..3u8, 1..80usize), 0..12), width in 1..100usize) {
            let scores: Vec<f32> = stretches.iter().flat_map(|&(level, n)| vec![f32::from(level) / 2.0; n]).collect();
            let expected: Vec<bool> = scores.iter().map(|&v| v > 0.5).collect();
            prop_assert_eq!(runs_above(scores.chunks(width), 0.5, 0.0..=1.0).unwrap(), runs_of(&expected));
        }
    }

    #[test]
    fn an_impossible_score_is_an_error() {
        for score in [f32::NAN, -0.5, 1.5] {
            assert!(runs_above([0.0, score].chunks(2), 0.5, 0.0..=1.0).is_err());
        }
    }
}
