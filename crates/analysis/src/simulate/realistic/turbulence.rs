//! Random fields with a power-law spectrum, for dust, uneven light and dirt.

use super::plane::Plane;
use itertools::Itertools;

/// An endless random field with a mean of 0 and a variance near 1. It is a sum of octaves of lattice noise.
#[derive(Clone, Copy)]
pub struct Turbulence {
    pub seed: u64,
    /// The size in pixels of the finest eddies. Each further octave's are twice as large.
    pub finest: f32,
    pub octaves: u32,
    /// Each octave's amplitude over that of the next finer one. Kolmogorov's spectrum has 1.26.
    pub gain: f32,
    /// How much wider than high the eddies are.
    pub stretch: f32,
}

impl Turbulence {
    /// A field with eddies of only one size.
    pub fn smooth(seed: u64, scale: f32) -> Self {
        Self { seed, finest: scale, octaves: 1, gain: 1.0, stretch: 1.0 }
    }

    /// Renders the field after it has drifted by `drift` pixels. Finer octaves lag, so the pattern changes as it moves.
    pub fn render(&self, size: [usize; 2], drift: [f32; 2]) -> Plane {
        let amplitudes = (0..self.octaves).map(|octave| self.gain.powi(octave as i32)).collect_vec();
        let norm = amplitudes.iter().map(|amplitude| amplitude * amplitude).sum::<f32>().sqrt();
        let mut field = Plane::filled(size, 0.0);
        for (octave, amplitude) in (0..).zip(amplitudes) {
            let scale = self.finest * 2f32.powi(octave as i32);
            let pace = 1.0 - 0.04 * (self.octaves - 1 - octave) as f32;
            let seed = self.seed.wrapping_add(octave.into());
            let phase = 100.0 * lattice_value(seed, 0, 0);
            let columns = spline_weights(size[0], scale * self.stretch.sqrt(), pace * drift[0] + phase * scale);
            let rows = spline_weights(size[1], scale / self.stretch.sqrt(), pace * drift[1] + phase * scale);
            add_octave(&mut field, seed, &columns, &rows, amplitude / norm);
        }
        field
    }
}

/// For each pixel along an axis, the first of the four lattice points that it depends on, and their cubic B-spline
/// weights. A B-spline hides the lattice's axes, from which a network could otherwise learn to recognise dust.
fn spline_weights(pixels: usize, spacing: f32, shift: f32) -> Vec<(i64, [f32; 4])> {
    let weights = |pixel: usize| {
        let at = (pixel as f32 - shift) / spacing;
        let t = at - at.floor();
        let s = 1.0 - t;
        let inner = |t: f32| 4.0 - 6.0 * t * t + 3.0 * t * t * t;
        (at.floor() as i64, [s * s * s, inner(t), inner(s), t * t * t].map(|weight| weight / 6.0))
    };
    (0..pixels).map(weights).collect()
}

fn add_octave(field: &mut Plane, seed: u64, columns: &[(i64, [f32; 4])], rows: &[(i64, [f32; 4])], amplitude: f32) {
    // Interpolation in both directions leaves this share of the lattice's standard deviation.
    const SMOOTHED: f32 = 0.48;
    let left = columns[0].0;
    let top = rows[0].0;
    let interpolated_row = |row: i64| {
        let points = (left..columns[columns.len() - 1].0 + 4).map(|x| lattice_value(seed, x, row)).collect_vec();
        let at = |(first, weights): &(i64, [f32; 4])| {
            weights.iter().zip(&points[(first - left) as usize..]).map(|(weight, point)| weight * point).sum::<f32>()
        };
        columns.iter().map(at).collect_vec()
    };
    let lattice = (top..rows[rows.len() - 1].0 + 4).map(interpolated_row).collect_vec();
    for (pixels, (first, weights)) in field.values.chunks_exact_mut(columns.len()).zip(rows) {
        for (weight, row) in weights.iter().zip(&lattice[(first - top) as usize..]) {
            let weight = weight * amplitude / SMOOTHED;
            pixels.iter_mut().zip(row).for_each(|(pixel, value)| *pixel += weight * value);
        }
    }
}

/// A uniform number with a variance of 1 for each lattice point, from the finaliser of SplitMix64.
fn lattice_value(seed: u64, x: i64, y: i64) -> f32 {
    let mut hash = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (x as u64).wrapping_add((y as u64) << 32);
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((hash >> 40) as f32 / (1 << 23) as f32 - 1.0) * 3f32.sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_has_unit_variance_and_moves_with_its_drift() {
        let turbulence = Turbulence::smooth(7, 3.0);
        let field = turbulence.render([300, 300], [0.0; 2]);
        let variance = field.values.iter().map(|value| value * value).sum::<f32>() / 90_000.0;
        assert!((variance - 1.0).abs() < 0.1, "{variance}");
        let moved = turbulence.render([300, 300], [5.0, 2.0]);
        assert!((moved.sample(105.0, 52.0) - field.sample(100.0, 50.0)).abs() < 1e-3);
    }
}
