//! The sigmoid and the softmax over planes of scores, in vector instructions.
//!
//! The C library's `expf` takes one number at a time, and would cost more than all other steps around a graph.

use framelake_analysis::image::simd::vectorised;
use std::f32::consts::LOG2_E;

/// Adding this rounds a small number to a whole one, which then stands in the sum's lowest bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
/// The two parts of ln 2. The first has so few bits that its product with an exponent is exact.
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// The coefficients of the exponential's Taylor series, from the highest power to the second.
const TAYLOR: [f32; 6] = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5];

/// Replaces each logit with its probability.
pub fn sigmoid(logits: &mut [f32]) {
    vectorised(
        #[inline(always)]
        || {
            for logit in logits {
                *logit = 1.0 / (1.0 + exp(-*logit));
            }
        },
    )
}

/// Replaces the logits at each position of the planes with probabilities that add up to 1.
pub fn softmax(planes: &mut [Vec<f32>]) {
    vectorised(
        #[inline(always)]
        || {
            // An infinite logit less itself would be NaN, so logits are clamped to the finite numbers.
            let mut highest = vec![f32::MIN; planes[0].len()];
            for plane in &*planes {
                for (highest, logit) in highest.iter_mut().zip(plane) {
                    *highest = highest.max(logit.min(f32::MAX));
                }
            }
            let mut totals = vec![0.0; highest.len()];
            for plane in &mut *planes {
                for ((value, highest), total) in plane.iter_mut().zip(&highest).zip(&mut totals) {
                    *value = exp(value.clamp(f32::MIN, f32::MAX) - highest);
                    *total += *value;
                }
            }
            for plane in planes {
                for (value, total) in plane.iter_mut().zip(&totals) {
                    *value /= total;
                }
            }
        },
    )
}

/// The exponential to within 2 units in the last place, with no branch. Every processor gives the same bits.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // The result is 0 below these bounds, and infinite above them.
    let x = x.clamp(-104.0, 89.0);
    let rounded = x * LOG2_E + ROUNDER;
    let whole = rounded - ROUNDER;
    let rest = x - whole * LN_2_PARTS[0] - whole * LN_2_PARTS[1];
    let mut series = 0.0;
    for coefficient in TAYLOR {
        series = series * rest + coefficient;
    }
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed();
    // Each half of the exponent is that of a normal number, even where the result is not.
    let half = exponent >> 1;
    (series * rest * rest + rest + 1.0) * power_of_two(half) * power_of_two(exponent.wrapping_sub(half))
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(exponent.wrapping_add(127).cast_unsigned() << 23)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelake_analysis::image::simd::with_each_width;
    use itertools::Itertools;

    #[test]
    fn the_exponential_is_within_two_units_of_the_c_librarys() {
        let steps = (-1_100_000..1_000_000).map(|step| step as f32 * 1e-4);
        for x in steps.chain([0.0, 1e-30, f32::MIN, f32::MAX, f32::INFINITY, f32::NEG_INFINITY]) {
            assert!(exp(x).to_bits().abs_diff(x.exp().to_bits()) <= 2, "{x}");
        }
        assert_eq!(exp(0.0), 1.0);
    }

    #[test]
    fn every_vector_width_gives_the_same_probabilities() {
        let logits = (-500..500).map(|step| step as f32 * 0.21).collect_vec();
        let activate = || {
            let mut planes = vec![logits.clone(), vec![0.0; logits.len()]];
            let mut alone = logits.clone();
            softmax(&mut planes);
            sigmoid(&mut alone);
            assert!(alone.iter().zip(&planes[0]).all(|(a, b)| (a - b).abs() < 2e-7));
            (planes, alone)
        };
        assert!(with_each_width(activate).into_iter().map(|(_, result)| result).all_equal());
    }
}
