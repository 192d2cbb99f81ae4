//! Intensity normalisation: from a frame's stored counts (raw pixel values) to the numbers that a model was trained on.
//!
//! Every scaling is a function of the count alone once the frame's statistics are known. So it is
//! worked out in double precision for each count the frame holds, and applied as a look-up, or
//! by arithmetic where that gives the same bits.

use super::buffer::Image;
use super::shape::Shape;
use super::simd::vectorised;
use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

/// How counts are normalised.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// The counts from `low` to `high` become 0 to 1.
    Range,
    /// The frame's least and greatest counts become 0 and 1.
    Minmax,
    /// The frame's percentiles `low` and `high` become 0 and 1.
    Percentile,
    /// The frame gets a mean of 0 and a standard deviation of 1.
    Zscore,
}

/// How a scaled value is cut to 256 levels, for a model that was trained on 8-bit images.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantize {
    Round,
    Floor,
}

/// The `[scale]` table of a model's card, the TOML file that describes its preprocessing. Its serialised form is
/// hashed, so a key that is unset is not serialised.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scale {
    pub method: Method,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub high: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quantize: Option<Quantize>,
    /// The top of the scaled range, which is 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<f64>,
    /// `mean` is subtracted last, and the result is divided by `std`. Each has one value, or one for each channel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mean: Vec<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub std: Vec<f64>,
}

/// The scaled value of every count that one frame holds, for one channel of a graph.
pub struct LookupTable {
    /// The count of the first value.
    pub first: u16,
    pub values: Vec<f32>,
    /// A formula that gives the same values to the last bit, and faster, if there is one.
    ramp: Option<LinearRamp>,
}

/// A scaling with one frame's statistics filled in.
pub struct Fitted {
    scale: Scale,
    /// `min` and `max` bound the counts that a table must cover.
    pub min: u16,
    pub max: u16,
    /// A count is normalised as `(count - offset) / width`.
    offset: f64,
    width: f64,
}

/// A clamped linear scaling in single precision, which vectors compute faster than they look a table up.
#[derive(Clone, Copy)]
struct LinearRamp {
    low: u16,
    width: u16,
    to: f32,
}

impl LinearRamp {
    #[inline(always)]
    fn at(&self, count: u16) -> f32 {
        f32::from(count.saturating_sub(self.low).min(self.width)) * self.to / f32::from(self.width)
    }
}

impl LookupTable {
    /// Scales counts of the frame that the table was made for.
    pub fn apply(&self, counts: impl Iterator<Item = u16>, values: &mut [f32]) {
        let pairs = values.iter_mut().zip(counts);
        match self.ramp {
            Some(ramp) => vectorised(
                #[inline(always)]
                move || {
                    for (value, count) in pairs {
                        *value = ramp.at(count);
                    }
                },
            ),
            None => {
                let table = &self.values[..];
                let first = usize::from(self.first);
                pairs.for_each(|(value, count)| *value = table[usize::from(count).wrapping_sub(first)]);
            }
        }
    }
}

impl Scale {
    pub fn new(method: Method, low: Option<f64>, high: Option<f64>) -> Self {
        Self { method, low, high, quantize: None, to: None, mean: vec![], std: vec![] }
    }

    /// Checks the settings against each other and against the graph's channel count.
    pub fn check(&self, channels: usize) -> Result<()> {
        let mut numbers = [self.low, self.high, self.to].into_iter().flatten();
        ensure!(
            numbers.all(f64::is_finite) && self.mean.iter().chain(&self.std).all(|v| v.is_finite()),
            "the numbers in [scale] must be finite"
        );
        match (self.method, self.low, self.high) {
            (Method::Range, Some(low), Some(high)) => ensure!(low < high, "`low` must be below `high`"),
            (Method::Range, ..) => bail!("the range method needs `low` and `high`, in counts"),
            (Method::Percentile, None, None) => bail!("the percentile method needs `low`, `high` or both"),
            (Method::Percentile, low, high) => {
                let low = low.unwrap_or(0.0);
                let high = high.unwrap_or(100.0);
                ensure!(0.0 <= low && low < high && high <= 100.0, "percentiles need 0 <= `low` < `high` <= 100");
                ensure!(high > 1.0, "`high` = {high} looks like a fraction, but percentiles run from 0 to 100");
            }
            (_, None, None) => {}
            _ => bail!("`low` and `high` apply only to the range and percentile methods"),
        }
        ensure!(
            self.method != Method::Zscore || (self.quantize.is_none() && self.to.is_none()),
            "`quantize` and `to` do not apply to the zscore method, which has no fixed range"
        );
        ensure!(self.to.is_none_or(|to| to > 0.0), "`to` must be positive");
        ensure!(self.std.iter().all(|&std| std > 0.0), "`std` must be positive");
        for (key, values) in [("mean", &self.mean), ("std", &self.std)] {
            ensure!(
                values.len() <= 1 || values.len() == channels,
                "`{key}` has {} values, but the graph takes {channels} channel(s)",
                values.len()
            );
        }
        Ok(())
    }

    /// Takes the statistics that the method needs from one frame.
    pub fn fit(&self, image: &Image) -> Fitted {
        let (min, max) = image.min_max();
        let between = |low: f64, high: f64| (low, high - low);
        let (offset, width) = match self.method {
            Method::Range => self.range(image.shape),
            Method::Minmax => between(min.into(), max.into()),
            Method::Percentile => {
                let below = cumulative_counts(image, max);
                between(percentile(&below, self.low.unwrap_or(0.0)), percentile(&below, self.high.unwrap_or(100.0)))
            }
            Method::Zscore => mean_and_deviation(image),
        };
        Fitted { scale: self.clone(), min, max, offset, width }
    }

    /// Whether the scaling is the same for all frames of a shape, since it takes no statistics from them.
    pub fn is_fixed(&self) -> bool {
        self.method == Method::Range
    }

    /// Whether the graph's channels need a table each.
    pub fn differs_by_channel(&self) -> bool {
        self.mean.len().max(self.std.len()) > 1
    }

    /// A fixed scaling, for every count that frames of this shape can hold.
    pub fn fixed(&self, shape: Shape) -> Fitted {
        let (offset, width) = self.range(shape);
        Fitted { scale: self.clone(), min: 0, max: (table_length(shape) - 1) as u16, offset, width }
    }

    /// The offset and the width of the range method.
    fn range(&self, shape: Shape) -> (f64, f64) {
        let zero = f64::from(shape.zero());
        let low = zero + self.low.unwrap_or(0.0);
        (low, zero + self.high.unwrap_or(1.0) - low)
    }
}

impl Fitted {
    /// Tabulates the scaling for one of the graph's channels.
    pub fn table(&self, channel: usize) -> LookupTable {
        let of_channel = |values: &[f64]| values.get(channel).or(values.first()).copied();
        let mean = of_channel(&self.scale.mean).unwrap_or(0.0);
        let std = of_channel(&self.scale.std).unwrap_or(1.0);
        let counts = self.min..=self.max;
        let values: Vec<f32> = counts.clone().map(|count| ((self.value(count) - mean) / std) as f32).collect();
        let ramp =
            LinearRamp { low: self.offset as u16, width: self.width as u16, to: self.scale.to.unwrap_or(1.0) as f32 };
        let is_ramp = counts.zip(&values).all(|(count, value)| ramp.at(count).to_bits() == value.to_bits());
        LookupTable { first: self.min, values, ramp: is_ramp.then_some(ramp) }
    }

    /// Scales one count, before `mean` and `std` are applied.
    fn value(&self, count: u16) -> f64 {
        let above = f64::from(count) - self.offset;
        let to = self.scale.to.unwrap_or(1.0);
        if self.width == 0.0 {
            // Both cuts fall on one count, so the ramp is a step. A flat frame is all 0.
            return if above > 0.0 { to } else { 0.0 };
        }
        if self.scale.method == Method::Zscore {
            return above / self.width;
        }
        let byte = (above * 255.0 / self.width).clamp(0.0, 255.0);
        match self.scale.quantize {
            None => (above / self.width).clamp(0.0, 1.0) * to,
            Some(Quantize::Round) => byte.round_ties_even() * to / 255.0,
            Some(Quantize::Floor) => byte.floor() * to / 255.0,
        }
    }
}

/// The length of a table for every count that the stored type can hold, since a camera may exceed its own bit depth.
pub fn table_length(shape: Shape) -> usize {
    1 << (8 * shape.bytes_per_sample())
}

/// The cumulative histogram: entry `c` is the number of samples that are at most `c`.
fn cumulative_counts(image: &Image, max: u16) -> Vec<u32> {
    let mut counts = vec![0u32; usize::from(max) + 1];
    for &sample in &image.samples {
        counts[usize::from(sample)] += 1;
    }
    for i in 1..counts.len() {
        counts[i] += counts[i - 1];
    }
    counts
}

/// A percentile from a cumulative histogram. It interpolates between the two nearest ranks, as NumPy does by default.
fn percentile(cumulative: &[u32], percent: f64) -> f64 {
    let rank = f64::from(cumulative[cumulative.len() - 1] - 1) * (percent / 100.0);
    let at = |rank: f64| cumulative.partition_point(|&n| f64::from(n) <= rank) as f64;
    let below = at(rank.floor());
    let above = at(rank.ceil());
    below + (above - below) * rank.fract()
}

fn mean_and_deviation(image: &Image) -> (f64, f64) {
    let n = image.samples.len() as u128;
    let sum = u128::from(image.sum());
    let squares: u64 = image.samples.iter().map(|&v| u64::from(v) * u64::from(v)).sum();
    let spread = n * u128::from(squares) - sum * sum;
    (sum as f64 / n as f64, (spread as f64).sqrt() / n as f64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::image::simd::with_each_width;
    use crate::testing::seeded;
    use proptest::prelude::*;

    fn scaled(scale: &Scale, samples: &[u16]) -> Vec<f32> {
        let image = Image::new(Shape::new(samples.len() as u32, 1, 1, 12).unwrap(), samples.to_vec()).unwrap();
        let table = scale.fit(&image).table(0);
        samples.iter().map(|&v| table.values[usize::from(v - table.first)]).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_line_gives_the_table_at_every_width(samples in prop::collection::vec(0..4096u16, 40..200), kind in 0..3usize) {
            let scale = [
                Scale::new(Method::Range, Some(64.0), Some(3000.0)),
                Scale { to: Some(255.0), ..Scale::new(Method::Range, Some(0.0), Some(4095.0)) },
                Scale::new(Method::Minmax, None, None),
            ][kind].clone();
            let image = Image::new(Shape::new(samples.len() as u32, 1, 1, 12).unwrap(), samples.clone()).unwrap();
            let table = scale.fit(&image).table(0);
            prop_assert!(table.ramp.is_some());
            let apply = || {
                let mut values = vec![f32::NAN; samples.len()];
                table.apply(samples.iter().copied(), &mut values);
                values
            };
            for (_, values) in with_each_width(apply) {
                prop_assert_eq!(values, scaled(&scale, &samples));
            }
        }
    }

    #[test]
    fn a_flat_frame_becomes_zeros() {
        for method in [Method::Minmax, Method::Percentile, Method::Zscore] {
            assert_eq!(scaled(&Scale::new(method, None, None), &[7, 7, 7]), [0.0; 3]);
        }
    }

    #[test]
    fn an_upper_cut_alone_starts_at_the_minimum() {
        let scale = Scale::new(Method::Percentile, None, Some(50.0));
        assert_eq!(scaled(&scale, &[100, 200, 400, 900]), [0.0, 0.5, 1.0, 1.0]);
    }

    #[test]
    fn flooring_the_range_to_4080_is_a_shift_by_four_bits() {
        let range = Scale::new(Method::Range, Some(0.0), Some(4080.0));
        let scale = Scale { quantize: Some(Quantize::Floor), to: Some(255.0), ..range };
        let counts: Vec<u16> = (0..4096).collect();
        let shifted: Vec<f32> = counts.iter().map(|v| f32::from(v >> 4)).collect();
        assert_eq!(scaled(&scale, &counts), shifted);
    }
}
