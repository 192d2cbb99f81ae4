//! One fragment of a simulated shattered pellet: a convex polygon that flies straight, spins and tumbles, and casts a
//! shadow.

use super::settings::{PlumeAxis, Settings};
use crate::mask::Runs;
use crate::stats::parks;
use itertools::Itertools;
use rand::Rng;
use std::f64::consts::{PI, TAU};

/// The optics spread an edge over this many pixels.
const EDGE_WIDTH: f64 = 1.5;
/// Tumbling changes the projected area by up to this share, either way.
const TUMBLE: f64 = 0.15;

/// A fragment's true size and motion, and the shape with which it is drawn. Times are in frames.
pub struct Fragment {
    pub diameter_mm: f64,
    pub speed_m_s: f64,
    pub angle_deg: f64,
    origin: [f64; 2],
    /// The velocity, in pixels a frame.
    pub velocity: [f64; 2],
    /// The time at which the fragment passes `origin`.
    release: f64,
    /// The outline, in pixels from the centroid.
    corners: Vec<[f64; 2]>,
    /// The furthest that a corner gets from the centroid.
    radius: f64,
    /// `spin` and `tumble_rate` are in radians a frame, and both start at `phase`.
    spin: f64,
    tumble_rate: f64,
    phase: f64,
    opacity: f64,
}

impl Fragment {
    /// Draws a random fragment, with a size from Parks' distribution.
    pub fn new(settings: &Settings, rng: &mut impl Rng) -> Self {
        let diameter_mm = settings.mean_diameter_mm * parks::sample(rng);
        let speed_m_s = settings.speed_m_s * (1.0 + settings.speed_spread * rng.random_range(-1.0..1.0));
        let angle = (settings.angle_deg + settings.spread_deg * rng.random_range(-1.0..1.0)).to_radians();
        let speed = settings.pixels_per_frame(speed_m_s);

        // Fragments leave a tube a tenth as wide as the path is long, early enough to cross the view.
        let PlumeAxis { entrance: [x, y], length: path } = settings.plume_axis();
        let (sin, cos) = settings.angle_deg.to_radians().sin_cos();
        let across = path * rng.random_range(-0.05..0.05);
        let crossing = path / settings.pixels_per_frame(settings.speed_m_s);
        let last_release = (f64::from(settings.frames) - crossing).max(f64::from(settings.frames) / 4.0);

        let corners = outline(PI / 4.0 * (diameter_mm / settings.mm_per_px).powi(2), rng);
        Self {
            diameter_mm,
            speed_m_s,
            angle_deg: angle.sin().atan2(angle.cos()).to_degrees(),
            origin: [x + across * sin, y + across * cos],
            velocity: [speed * angle.cos(), -speed * angle.sin()],
            release: rng.random_range(0.0..last_release) + 0.5,
            radius: corners.iter().map(|[x, y]| x.hypot(*y)).fold(0.0, f64::max) * (1.0 + TUMBLE),
            corners,
            spin: rng.random_range(-0.4..0.4),
            tumble_rate: rng.random_range(0.3..1.0),
            phase: rng.random_range(0.0..TAU),
            opacity: rng.random_range(0.75..0.95),
        }
    }

    pub fn centre(&self, time: f64) -> [f64; 2] {
        [0, 1].map(|axis| self.origin[axis] + self.velocity[axis] * (time - self.release))
    }

    /// Whether the fragment's centre is in the frame at a time.
    pub fn in_view(&self, settings: &Settings, time: f64) -> bool {
        let [x, y] = self.centre(time);
        (0.0..settings.width.into()).contains(&(x + 0.5)) && (0.0..settings.height.into()).contains(&(y + 0.5))
    }

    /// Casts the blurred shadow on `light`, and returns the pixels covered at mid-exposure.
    /// Light from the front is a share of `lamp`, which no structure behind the fragment blocks.
    pub fn draw(&self, settings: &Settings, time: f64, lamp: &[f32], light: &mut [f32]) -> Runs {
        let [cx, cy] = self.centre(time);
        let smear = self.velocity.map(|v| v * settings.exposure_s * settings.fps);
        let smear_length = smear[0].hypot(smear[1]);
        let reach = self.radius + smear_length / 2.0 + EDGE_WIDTH;
        let within = |centre: f64, size: u32| (centre - reach) as u32..((centre + reach + 1.0) as u32).min(size);
        let columns = within(cx, settings.width);
        let rows = within(cy, settings.height);
        let mut covered = Runs::default();
        if columns.is_empty() || rows.is_empty() {
            return covered;
        }
        let edges = self.edges(time);
        let outside =
            |x: f64, y: f64| edges.iter().map(|[nx, ny, offset]| nx * x + ny * y - offset).fold(f64::MIN, f64::max);
        let instants = (smear_length.ceil() as u32).clamp(1, 64);
        for (row, column) in rows.cartesian_product(columns) {
            let x = f64::from(column) - cx;
            let y = f64::from(row) - cy;
            let shade = |instant: u32| {
                let along = (f64::from(instant) + 0.5) / f64::from(instants) - 0.5;
                (0.5 - outside(x - smear[0] * along, y - smear[1] * along) / EDGE_WIDTH).clamp(0.0, 1.0)
            };
            let shadow = (0..instants).map(shade).sum::<f64>() / f64::from(instants);
            let at = row * settings.width + column;
            let scattered = settings.front_light as f32 * lamp[at as usize];
            light[at as usize] += (self.opacity * shadow) as f32 * (scattered - light[at as usize]);
            if outside(x, y) < 0.0 {
                covered.push(at..at + 1);
            }
        }
        // A speck between the centres of pixels still casts a shadow, so it has the nearest.
        if covered.area() == 0 && self.in_view(settings, time) {
            let at = (cy + 0.5) as u32 * settings.width + (cx + 0.5) as u32;
            covered.push(at..at + 1);
        }
        covered
    }

    /// Each edge's outward normal and its distance from the centre.
    fn edges(&self, time: f64) -> Vec<[f64; 3]> {
        let (sin, cos) = (self.phase + self.spin * time).sin_cos();
        let squash = 1.0 + TUMBLE * (self.phase + self.tumble_rate * time).sin();
        let turned = self.corners.iter().map(|&[x, y]| [x * cos - y * squash * sin, x * sin + y * squash * cos]);
        let edge = |([ax, ay], [bx, by]): ([f64; 2], [f64; 2])| {
            let length = (bx - ax).hypot(by - ay);
            [(by - ay) / length, (ax - bx) / length, (ax * by - ay * bx) / length]
        };
        turned.circular_tuple_windows().map(edge).collect()
    }
}

/// Four to seven corners, unevenly spaced on an ellipse, that enclose `area` around their centroid.
fn outline(area: f64, rng: &mut impl Rng) -> Vec<[f64; 2]> {
    let count = rng.random_range(4..=7);
    let aspect = rng.random_range(1.0..2.0);
    let corner = |i: i32| {
        let (sin, cos) = (TAU * (f64::from(i) + rng.random_range(-0.35..0.35)) / f64::from(count)).sin_cos();
        [aspect * cos, sin]
    };
    let corners = (0..count).map(corner).collect_vec();
    let mut twice_area = 0.0;
    let mut moment = [0.0; 2];
    for (a, b) in corners.iter().circular_tuple_windows() {
        let cross = a[0] * b[1] - a[1] * b[0];
        twice_area += cross;
        moment = [0, 1].map(|axis| moment[axis] + (a[axis] + b[axis]) * cross);
    }
    let scale = (2.0 * area / twice_area).sqrt();
    corners.iter().map(|corner| [0, 1].map(|axis| (corner[axis] - moment[axis] / (3.0 * twice_area)) * scale)).collect()
}
