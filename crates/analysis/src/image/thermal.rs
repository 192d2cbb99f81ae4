//! Radiometric calibration: from an infrared camera's counts to temperatures.

use serde::{Deserialize, Serialize};

const ZERO_CELSIUS: f64 = 273.15;

/// A curve on which temperature rises with the count. Its constants must allow for emissivity and the optics.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Calibration {
    /// Degrees for each count, and degrees Celsius at a count of 0.
    Linear([f64; 2]),
    /// R, B, F and O of `kelvin = B / ln(R / (count + O) + F)`.
    Planck([f64; 4]),
}

impl Calibration {
    /// The temperature for a count, or `None` where Planck's curve gives none.
    pub fn celsius(self, count: i64) -> Option<f64> {
        match self {
            Self::Linear([per_count, at_zero]) => Some(at_zero + per_count * count as f64),
            Self::Planck([r, b, f, o]) => {
                let signal = count as f64 + o;
                let kelvin = b / (r / signal + f).ln();
                (signal > 0.0 && kelvin > 0.0 && kelvin.is_finite()).then_some(kelvin - ZERO_CELSIUS)
            }
        }
    }
}
