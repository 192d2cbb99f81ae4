//! What stays in the view: the uneven lamp, dark hardware, and the dirt and scratches on the window.

use super::conditions::Conditions;
use super::plane::Plane;
use super::random::Draw;
use super::turbulence::Turbulence;
use rand::Rng;

/// The still parts of a scene, each as a factor on the light.
pub struct Scenery {
    /// The lamp's brightness, which is at most 1.
    pub lamp: Plane,
    /// What the diffuser and the hardware behind the objects let through.
    pub behind: Plane,
    /// What the window and the hardware in front of the objects let through.
    pub in_front: Plane,
    /// What the hardware in front lets through on its own. Where that is little, no object can be seen.
    pub clear_view: Plane,
}

impl Scenery {
    pub fn random(size: [usize; 2], conditions: &Conditions, rng: &mut impl Rng) -> Self {
        let glow = Turbulence::smooth(rng.random(), rng.log_uniform(60.0, 500.0)).render(size, [0.0; 2]);
        let brightest = glow.values.iter().copied().fold(f32::MIN, f32::max);
        let lamp = glow.map(|glow| (conditions.unevenness * (glow - brightest)).exp());

        let mut behind = Plane::filled(size, 1.0);
        let grain = rng.sometimes(0.4, 0.005, 0.15);
        if grain > 0.0 {
            let finest = rng.log_uniform(1.5, 12.0);
            let diffuser =
                Turbulence { seed: rng.random(), finest, octaves: 3, gain: 1.2, stretch: rng.log_uniform(0.3, 3.0) };
            behind = diffuser.render(size, [0.0; 2]).map(|texture| (1.0 + grain * texture).max(0.1));
        }
        let mut clear_view = Plane::filled(size, 1.0);
        for _ in 0..usize::from(conditions.has_structure) * rng.random_range(1..3) {
            let piece = hardware(size, rng);
            if rng.random_bool(0.6) {
                behind = behind.zip(&piece, |a, b| a * b);
            } else {
                clear_view = clear_view.zip(&piece, |a, b| a * b);
            }
        }
        let in_front = window(size, conditions, rng).zip(&clear_view, |a, b| a * b);
        Self { lamp, behind, in_front, clear_view }
    }
}

/// The light that passes one piece of dark hardware: a wall, a corner, a tube, or the rim of a round port.
fn hardware(size: [usize; 2], rng: &mut impl Rng) -> Plane {
    let anchor = size.map(|side| side as f32 * rng.uniform(0.05, 0.95));
    let outwards = [0, 1].map(|axis| (anchor[axis] - size[axis] as f32 / 2.0).signum());
    let is_upright = rng.random_bool(0.5);
    let [cos, sin] = if is_upright { [1.0, 0.0] } else { rng.direction() };
    let kind = rng.random_range(0..5);
    let half_width = rng.log_uniform(2.0, 40.0);
    let port_radius = size[0].max(size[1]) as f32 * rng.uniform(0.5, 2.0);
    let softness = rng.log_uniform(1.0, 14.0);
    let passed = rng.log_uniform(0.01, 0.6);
    let finish = Turbulence::smooth(rng.random(), rng.log_uniform(2.0, 30.0)).render(size, [0.0; 2]);
    let mottle = rng.sometimes(0.5, 0.02, 0.35);
    let cover = Plane::from_fn(size, |x, y| {
        let right = (x - anchor[0]) * outwards[0];
        let down = (y - anchor[1]) * outwards[1];
        let u = right * cos + down * sin;
        let v = down * cos - right * sin;
        let depth = match kind {
            0 => u,
            1 => v,
            2 => u.min(v),
            3 => (half_width - v.abs()).min(u),
            _ => ((u + port_radius).powi(2) + v * v).sqrt() - port_radius,
        };
        let ramp = (0.5 + depth / softness).clamp(0.0, 1.0);
        ramp * ramp * (3.0 - 2.0 * ramp)
    });
    cover.zip(&finish, |cover, finish| 1.0 - cover * (1.0 - passed * (1.0 + mottle * finish).max(0.1)))
}

/// The light that passes the window's spots, smudges and scratches. A scratch may also glint.
fn window(size: [usize; 2], conditions: &Conditions, rng: &mut impl Rng) -> Plane {
    let mut window = Plane::filled(size, 1.0);
    let area = (size[0] * size[1]) as f32 / 1e4;
    let darkest = rng.uniform(0.2, 0.95);
    let softness = rng.log_uniform(1.0, 5.0);
    for _ in 0..(conditions.spots * area + rng.random::<f32>()) as usize {
        let is_smudge = rng.random_bool(0.1);
        let radius = if is_smudge { rng.log_uniform(5.0, 30.0) } else { rng.log_uniform(0.6, 6.0) };
        let mark = Mark {
            half_length: radius * rng.sometimes(0.5, 0.1, 1.0),
            radius,
            softness: if is_smudge { radius * rng.uniform(0.3, 2.0) } else { softness },
            curvature: 0.0,
            strength: darkest * rng.uniform(0.2, 1.0) * if is_smudge { 0.4 } else { 1.0 },
        };
        mark.stamp(&mut window, rng);
    }
    for _ in 0..(conditions.scratches * area + rng.random::<f32>()) as usize {
        let mark = Mark {
            half_length: rng.log_uniform(15.0, 300.0),
            radius: rng.log_uniform(0.4, 3.0),
            softness: softness.min(3.0),
            curvature: rng.normal() * rng.sometimes(0.5, 1e-4, 5e-3),
            strength: darkest * rng.uniform(0.2, 1.0) * if rng.random_bool(0.15) { -0.5 } else { 1.0 },
        };
        mark.stamp(&mut window, rng);
    }
    window
}

/// A mark on the window: all points within `radius` of a curve, with an edge that is `softness` pixels wide.
struct Mark {
    half_length: f32,
    radius: f32,
    softness: f32,
    curvature: f32,
    /// The share of the light that the mark's middle takes.
    strength: f32,
}

impl Mark {
    /// Puts the mark on the window, at a random place and angle.
    fn stamp(&self, window: &mut Plane, rng: &mut impl Rng) {
        let centre = window.size().map(|side| side as f32 * rng.random::<f32>());
        let [cos, sin] = rng.direction();
        let width = self.radius + self.softness;
        let reach = self.half_length + width;
        let [columns, rows] =
            [0, 1].map(|i| (centre[i] - reach) as usize..((centre[i] + reach) as usize + 1).min(window.size()[i]));
        for row in rows {
            for column in columns.clone() {
                let x = column as f32 - centre[0];
                let y = row as f32 - centre[1];
                let along = x * cos + y * sin;
                let across = y * cos - x * sin - self.curvature * along * along;
                if across.abs() < width {
                    let distance = (along.abs() - self.half_length).max(0.0).hypot(across);
                    let cover = (0.5 + (self.radius - distance) / self.softness).clamp(0.0, 1.0);
                    window.values[row * window.width + column] *= 1.0 - self.strength * cover;
                }
            }
        }
    }
}
