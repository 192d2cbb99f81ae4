//! The temporal median of frames, which is a video's background.

use super::buffer::Image;
use super::simd::vectorised;
use rayon::prelude::*;

/// This many pixels of all frames fit the CPU's first cache together.
const CHUNK: usize = 512;

/// Each pixel's median over `frames`, which have one shape. Of two middle values, the higher is taken.
pub fn median(frames: &[Image]) -> Image {
    let shape = frames[0].shape;
    let mut samples = vec![0; shape.samples()];
    samples.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, medians)| {
        vectorised(
            #[inline(always)]
            || select(frames, chunk * CHUNK, medians),
        )
    });
    Image { shape, samples }
}

/// Finds the medians of the pixels from `start` on by radix selection: a bit is set if no more than half of the values
/// then lie below. Unlike a sort, this has no branch, so it runs on vectors of pixels.
#[inline(always)]
fn select(frames: &[Image], start: usize, medians: &mut [u16]) {
    let half = (frames.len() / 2) as u16;
    for bit in (0..u16::BITS).rev().map(|position| 1 << position) {
        let mut below = [0u16; CHUNK];
        for frame in frames {
            for ((below, &value), &median) in below.iter_mut().zip(&frame.samples[start..]).zip(&*medians) {
                *below = below.wrapping_add(u16::from(value < median | bit));
            }
        }
        for (median, below) in medians.iter_mut().zip(below) {
            *median |= if below <= half { bit } else { 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::Shape;
    use crate::testing::seeded;
    use itertools::Itertools;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn equals_sorting(frames in prop::collection::vec(prop::collection::vec(prop_oneof![0..4u16, any::<u16>()], 6), 1..9)) {
            let shape = Shape::new(3, 2, 1, 16).unwrap();
            let images = frames.iter().map(|samples| Image { shape, samples: samples.clone() }).collect_vec();
            let sorted = (0..6).map(|at| frames.iter().map(|frame| frame[at]).sorted().nth(frames.len() / 2).unwrap());
            prop_assert_eq!(median(&images).samples, sorted.collect_vec());
        }
    }
}
