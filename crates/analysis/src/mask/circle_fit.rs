//! Checks whether circle labels (each a centre and a diameter) lie on objects in their frames, which they do not when
//! they were measured at another scale.

use super::circles::Circle;
use crate::image::Image;

/// The fewest circles that are checked. Fewer fit some scale by chance.
const MIN_CIRCLES: usize = 10;
/// The number of samples in the ring around a circle, which stands for its surroundings.
const RING_POINTS: usize = 8;
/// A centre stands out if it is this many of the ring's median deviations from the ring's median.
const MIN_CONTRAST: f64 = 5.0;
/// The factors tried run from 1 / MAX_FACTOR to MAX_FACTOR, in steps that move a far circle by about a pixel.
const MAX_FACTOR: f64 = 4.0;
const STEP: f64 = 1.001;

fn median(mut values: [f64; RING_POINTS]) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[RING_POINTS / 2 - 1] + values[RING_POINTS / 2]) / 2.0
}

/// Whether the centre stands out from its surroundings, once the circle is enlarged about the bottom left corner.
fn stands_out(image: &Image, circle: &Circle, factor: f64) -> bool {
    let width = f64::from(image.shape.width);
    let height = f64::from(image.shape.height);
    let x = (circle.x + 0.5) * factor;
    let y = height - (height - circle.y - 0.5) * factor;
    let at = |x: f64, y: f64| {
        let pixel = y.clamp(0.0, height - 1.0) as usize * width as usize + x.clamp(0.0, width - 1.0) as usize;
        f64::from(image.samples[pixel * usize::from(image.shape.channels)])
    };
    let radius = circle.diameter * factor + 2.0;
    let ring: [f64; RING_POINTS] = std::array::from_fn(|point| {
        let (sine, cosine) = (point as f64 * std::f64::consts::TAU / RING_POINTS as f64).sin_cos();
        at(x + radius * cosine, y + radius * sine)
    });
    let level = median(ring);
    let deviation = median(ring.map(|value| (value - level).abs())).max(1.0);
    (0.0..width).contains(&x) && (0.0..height).contains(&y) && (at(x, y) - level).abs() > MIN_CONTRAST * deviation
}

/// Returns the scale factor at which most circles lie on an object, if few of them do at their given scale. Otherwise
/// returns `None`.
pub fn better_factor(circles: &[(&Image, Circle)]) -> Option<f64> {
    let share = |factor: f64| {
        circles.iter().filter(|(image, circle)| stands_out(image, circle, factor)).count() as f64 / circles.len() as f64
    };
    let given = share(1.0);
    if circles.len() < MIN_CIRCLES || given >= 0.5 {
        return None;
    }
    let steps = (MAX_FACTOR.ln() / STEP.ln()) as i32;
    let shares: Vec<(f64, f64)> =
        (-steps..=steps).map(|step| STEP.powi(step)).map(|factor| (factor, share(factor))).collect();
    let best = shares.iter().map(|&(_, share)| share).fold(0.0, f64::max);
    let fitting: Vec<f64> = shares.into_iter().filter(|&(_, share)| share == best).map(|(factor, _)| factor).collect();
    (best >= 0.6 && best >= given + 0.35).then(|| fitting[fitting.len() / 2])
}
