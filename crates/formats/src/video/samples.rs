//! Turns an array's samples, of any of NumPy's numeric types, into counts. A *wide* sample has over 16 bits or is a
//! float, and is stored only if that loses nothing, or by a step that the user states.

use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};

const ZERO_CELSIUS: f64 = 273.15;

/// The type of an array's samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SampleType {
    pub kind: SampleKind,
    pub bytes: usize,
    pub is_big_endian: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SampleKind {
    Unsigned,
    Signed,
    Float,
}

/// The unit of samples that are temperatures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Celsius,
    Kelvin,
}

/// How wide samples become counts. The default keeps whole numbers as they are, and refuses all others.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Quantisation {
    /// The difference in value between two counts, to which values are rounded.
    pub step: Option<f64>,
    /// The value of the count 0.
    pub offset: f64,
    pub unit: Option<Unit>,
    /// Whether counts are from -32,768, and not from 0.
    pub is_signed: bool,
}

/// The error for a negative count where none was expected. Signed counts may hold the video.
#[derive(Debug, thiserror::Error)]
#[error(
    "it has the negative value {0} after a first frame with none: give its lowest value as --offset, with a --step"
)]
pub struct NegativeSample(f64);

impl SampleType {
    /// Parses NumPy's notation, such as `<u2`.
    pub fn parse(text: &str) -> Result<Self> {
        let (kind, bytes) = match text.get(1..).unwrap_or_default() {
            "b1" => (SampleKind::Unsigned, "1"),
            own @ ("u1" | "u2" | "u4" | "u8") => (SampleKind::Unsigned, &own[1..]),
            own @ ("i1" | "i2" | "i4" | "i8") => (SampleKind::Signed, &own[1..]),
            own @ ("f4" | "f8") => (SampleKind::Float, &own[1..]),
            _ => bail!("its samples have the type {text}, but must be whole numbers, float32 or float64"),
        };
        Ok(Self { kind, bytes: bytes.parse()?, is_big_endian: text.starts_with('>') })
    }

    /// One sample's bits.
    fn bits(self, sample: &[u8]) -> u64 {
        let append = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        if self.is_big_endian { sample.iter().fold(0, append) } else { sample.iter().rev().fold(0, append) }
    }

    fn value(self, sample: &[u8]) -> f64 {
        let bits = self.bits(sample);
        let unused = 64 - 8 * self.bytes;
        match (self.kind, self.bytes) {
            (SampleKind::Unsigned, _) => bits as f64,
            (SampleKind::Signed, _) => ((bits << unused) as i64 >> unused) as f64,
            (SampleKind::Float, 4) => f32::from_bits(bits as u32).into(),
            (SampleKind::Float, _) => f64::from_bits(bits),
        }
    }
}

impl Quantisation {
    /// Checks what a user has stated.
    pub fn new(step: Option<f64>, offset: Option<f64>, unit: Option<Unit>) -> Result<Self> {
        ensure!(step.is_none_or(|step| step.is_normal() && step > 0.0), "the step must be above 0");
        ensure!(offset.is_none_or(f64::is_finite), "the offset must be finite");
        ensure!(step.is_some() || (offset.is_none() && unit.is_none()), "an offset or a unit needs a step");
        Ok(Self { step, offset: offset.unwrap_or(0.0), unit, is_signed: false })
    }

    /// The degrees for each count, and the degrees Celsius at the count 0, if the values are temperatures.
    pub fn celsius(self) -> Option<[f64; 2]> {
        Some([self.step?, if self.unit? == Unit::Kelvin { self.offset - ZERO_CELSIUS } else { self.offset }])
    }

    /// Refuses a step for a video whose samples are counts already.
    pub(super) fn check_unused(self) -> Result<()> {
        ensure!(self.step.is_none(), "its samples are counts of up to 16 bits, which take no --step");
        Ok(())
    }

    /// A frame from the bytes of its samples. Of `shape`, only the size and the channels count.
    pub fn decode(self, shape: Shape, sample_type: SampleType, bytes: &[u8]) -> Result<Image> {
        if sample_type.bytes > 2 {
            return self.quantise(shape, bytes.chunks_exact(sample_type.bytes).map(|sample| sample_type.value(sample)));
        }
        self.check_unused()?;
        let signed = sample_type.kind == SampleKind::Signed;
        let shape = Shape { bit_depth: 8 * sample_type.bytes as u8, signed, ..shape };
        let zero = shape.zero();
        let pairs = bytes.as_chunks().0.iter();
        let samples = match (sample_type.bytes, sample_type.is_big_endian) {
            (1, _) => bytes.iter().map(|&byte| u16::from(byte) ^ zero).collect(),
            (_, false) => pairs.map(|&pair| u16::from_le_bytes(pair) ^ zero).collect(),
            (_, true) => pairs.map(|&pair| u16::from_be_bytes(pair) ^ zero).collect(),
        };
        Image::new(shape, samples)
    }

    /// A frame of 16 bits from the values of its wide samples.
    pub(super) fn quantise(self, shape: Shape, values: impl Iterator<Item = f64>) -> Result<Image> {
        let shape = Shape { bit_depth: 16, signed: self.is_signed, ..shape };
        let mut samples = Vec::with_capacity(shape.samples());
        for value in values {
            let count = self.step.map_or(value, |step| ((value - self.offset) / step).round_ties_even());
            let sample = count + f64::from(shape.zero());
            if f64::from(sample as u16) != sample {
                let pixel = samples.len() / usize::from(shape.channels);
                let place = format!("at x {}, y {}", pixel % shape.width as usize, pixel / shape.width as usize);
                return Err(self.refusal(value, count)).context(place);
            }
            samples.push(sample as u16);
        }
        Image::new(shape, samples)
    }

    /// Says why a value has no count.
    fn refusal(self, value: f64, count: f64) -> anyhow::Error {
        match self.step {
            _ if !value.is_finite() => anyhow::anyhow!("it has the value {value}, which no count stands for"),
            _ if count.fract() != 0.0 => anyhow::anyhow!(
                "it has the value {value}, but only counts are stored: give the step to round to, as in --step 0.01"
            ),
            _ if count < 0.0 && !self.is_signed => NegativeSample(value).into(),
            Some(step) => anyhow::anyhow!(
                "its value {value} is beyond the 65,536 steps of {step} that can be stored: give a larger --step, or its lowest value as --offset"
            ),
            None => {
                anyhow::anyhow!("its value {value} does not fit 16 bits: give the step to round to, as in --step 16")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(quantisation: Quantisation, sample_type: &str, bytes: &[u8]) -> Result<Vec<i64>> {
        let sample_type = SampleType::parse(sample_type)?;
        let shape = Shape::new((bytes.len() / sample_type.bytes) as u32, 1, 1, 8)?;
        let image = quantisation.decode(shape, sample_type, bytes)?;
        Ok(image.samples.iter().map(|&sample| image.shape.value(sample)).collect())
    }

    #[test]
    fn whole_values_are_kept_in_either_byte_order() {
        let signed = Quantisation { is_signed: true, ..Quantisation::default() };
        assert_eq!(counts(signed, ">i4", [-32768, 7].map(i32::to_be_bytes).as_flattened()).unwrap(), [-32768, 7]);
        assert_eq!(counts(signed, "<i2", [-2, 7].map(i16::to_le_bytes).as_flattened()).unwrap(), [-2, 7]);
        let exact = Quantisation::default();
        assert_eq!(counts(exact, "<f8", [65535.0, 0.0].map(f64::to_le_bytes).as_flattened()).unwrap(), [65535, 0]);
    }

    #[test]
    fn a_value_that_would_change_needs_a_step() {
        for value in [0.5f32, 65536.0, -1.0, f32::NAN] {
            assert!(counts(Quantisation::default(), "<f4", &value.to_le_bytes()).is_err(), "{value}");
        }
        let stepped = Quantisation::new(Some(0.01), Some(250.0), Some(Unit::Kelvin)).unwrap();
        assert_eq!(counts(stepped, "<f4", &300.126f32.to_le_bytes()).unwrap(), [5013]);
        assert_eq!(stepped.celsius(), Some([0.01, 250.0 - 273.15]));
    }
}
