//! How far from its prediction a sighting may be, and what a miss of that size costs.

use super::Sighting;
use super::field::Field;

/// The standard deviation, in pixels, of a prediction one frame ahead. The centre of a large or
/// fast object is less certain: it tumbles, is cut by the border, and feels drag.
pub fn deviation(field: &Field, object: &Sighting, speed: f64) -> f64 {
    field.wander.max(1.0).max(0.1 * object.diameter()).hypot(0.01 * speed)
}

/// The negative log-likelihood of a miss by `distance`, but for a constant.
pub fn position_cost(distance: f64, deviation: f64) -> f64 {
    0.5 * (distance / deviation).powi(2) + 2.0 * deviation.ln()
}

/// The cost of a change in area, or None if it is by more than the factor `limit`. The cost is
/// capped, since one merge or cut changes an area a great deal.
pub fn area_cost(a: &Sighting, b: &Sighting, limit: f64) -> Option<f64> {
    // The added pixels allow for the coarse areas of tiny objects.
    let change = ((a.area + 2.0) / (b.area + 2.0)).ln().abs();
    (change <= limit.ln()).then(|| (0.5 * (change / 0.3).powi(2)).min(4.0))
}

/// Learns how much slow objects wander, from those whose nearest neighbours in the frames before
/// and after are unmistakable. It is 0 unless most sightings are like that.
pub fn wander(field: &Field) -> f64 {
    const SAMPLED_FRAMES: usize = 100;
    let frames = field.frames();
    let inner: Vec<i64> = frames.windows(3).filter(|w| w[2] - w[0] == 2).map(|w| w[1]).collect();
    let (mut bends, mut tried) = (Vec::new(), 0);
    for &frame in inner.iter().step_by(inner.len().div_ceil(SAMPLED_FRAMES).max(1)) {
        let [before, now, after] = [-1, 0, 1].map(|offset| field.neighbours(frame + offset));
        for middle in field.free(frame).map(|i| &field[i]) {
            tried += 1;
            let spacing = now.around(middle.place()).nth(1).map_or(f64::INFINITY, |(_, distance)| distance);
            // A step of many diameters is flight, or two different specks, and not wandering.
            let reach = (spacing / 2.0).min(5.0 * middle.diameter().max(2.0));
            let [a, c] = [&before, &after].map(|side| side.around(middle.place()).next().filter(|near| near.1 < reach));
            if let (Some((a, _)), Some((c, _))) = (a, c) {
                bends.push(field[c].distance(beyond(&field[a], middle)));
            }
        }
    }
    if bends.len() * 2 <= tried {
        return 0.0;
    }
    // The median length of a two-dimensional normal error is 1.177 standard deviations.
    let middle = bends.len() / 2;
    *bends.select_nth_unstable_by(middle, f64::total_cmp).1 / 1.177
}

/// Where the step from `a` to `b` leads when it is taken again.
pub fn beyond(a: &Sighting, b: &Sighting) -> [f64; 2] {
    [2.0 * b.x - a.x, 2.0 * b.y - a.y]
}
