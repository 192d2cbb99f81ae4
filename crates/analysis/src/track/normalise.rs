//! Brings sightings (detections, each a centroid and an area) to the units that the point trackers' thresholds assume:
//! pixels, and frames that count by ones.

use super::sighting::Sighting;
use itertools::Itertools;

/// Magnifies positions that are too close together to be pixels, such as metres or shares of the view. `sightings` are
/// sorted by frame.
pub fn scale_to_pixels(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let extent = |axis: usize| {
        sightings.iter().map(|s| s.position()[axis]).minmax().into_option().map_or(0.0, |(low, high)| high - low)
    };
    let busiest = sightings.chunk_by(|a, b| a.frame == b.frame).map(<[_]>::len).max().unwrap_or(0);
    let length = extent(0).max(extent(1));
    if busiest >= 2 && length > 1e-9 && length * length < 4.0 * busiest as f64 {
        let scale = 1000.0 / length;
        // Areas may still be counts of pixels.
        let area_scale = if sightings.iter().all(|s| s.area < length * length) { scale * scale } else { 1.0 };
        for s in &mut sightings {
            s.x *= scale;
            s.y *= scale;
            s.area *= area_scale;
        }
    }
    sightings
}

/// Renumbers sorted sightings whose frames go up by tens, or by about 33, to go up by ones.
pub fn renumber_frames(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let steps =
        sightings.iter().map(|sighting| sighting.frame).dedup().tuple_windows().map(|(a, b)| b - a).collect_vec();
    // Two frames alone say nothing of the usual step.
    let unit = steps.iter().copied().min().filter(|_| steps.len() >= 2).unwrap_or(1);
    let mut frame = 0;
    for (same, step) in sightings.chunk_by_mut(|a, b| a.frame == b.frame).zip([0].into_iter().chain(steps)) {
        frame += (step + unit / 2) / unit;
        same.iter_mut().for_each(|sighting| sighting.frame = frame);
    }
    sightings
}
