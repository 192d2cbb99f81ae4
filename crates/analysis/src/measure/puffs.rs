//! Tells compact puffs of dust, which a mask cannot tell from fragments, by their pixels. A large fragment has the full
//! contrast of its material however it is focused, and a puff is fainter, softer and slower.

use super::appearance::Appearance;
use super::status::Status;
use super::tracking::Tracking;
use crate::stats::median;
use itertools::Itertools;

/// Blur and defocus can make a fragment with a smaller diameter, in pixels, as faint as a puff.
const MIN_DIAMETER: f64 = 10.0;
/// A puff has less than these shares of the fragments' median contrast, sharpness and speed.
const MAX_SHARES: [f64; 3] = [0.6, 0.8, 0.8];

/// Gives the status `dust` to the puffs among the fragments. `appearances` has an entry for each track.
pub fn mark(tracking: &mut Tracking, appearances: &[Option<Appearance>]) {
    let traits = |track: usize| {
        let Appearance { contrast, sharpness, .. } = appearances[track]?;
        Some((track, [contrast, sharpness, tracking.tracks[track].speed_px_frame?]))
    };
    let all = tracking.fragments().filter_map(traits).collect_vec();
    let limits = [0, 1, 2].map(|i| MAX_SHARES[i] * median(all.iter().map(|(_, values)| values[i])).unwrap_or_default());
    for (track, values) in all {
        let track = &mut tracking.tracks[track];
        if track.diameter_px >= MIN_DIAMETER && values.iter().zip(limits).all(|(&value, limit)| value < limit) {
            track.status = Status::Dust;
        }
    }
}
