//! Corrects sizes for the motion blur that is left in any model's masks.
//!
//! Blur lengthens a silhouette along its path, and not across it. Tumbling fragments are as long as they are wide on
//! average, so the mean excess of length over width, among fragments of about one size, is the blur's doing.
//! The smeared shadow is also fainter, which narrows its mask, so only a part of that excess has added to the area.

use super::sighting::Sighting;
use super::status::Status;
use super::tracks::Track;
use crate::stats::Sample;
use itertools::Itertools;

/// A shorter blur, in pixels, is left alone.
const MIN_BLUR: f64 = 2.0;
/// The excess is a mean over this many fragments, which are the nearest in size.
const NEIGHBOURS: usize = 60;
/// With fewer fragments than this, their shapes do not average out.
const MIN_FRAGMENTS: usize = 20;
/// A mask's area grows with this power of its stretching. It is fitted to the built-in model on simulated videos.
const AREA_EXPONENT: f64 = 0.3;
/// No fragment loses more than this share of its length.
const MAX_CORRECTION: f64 = 0.7;

/// A fragment's mean extents along its path and across it, as the axes of an ellipse.
struct Extents {
    track: usize,
    length: f64,
    width: f64,
}

/// Corrects each fragment for the stretching that its size class shows, which is no more than the distance flown during
/// the exposure. Returns for each track the factor on its length that undoes it. `members` are the indices of each
/// track's sightings.
pub fn correct(tracks: &mut [Track], members: &[Vec<usize>], sightings: &[Sighting]) -> Vec<f64> {
    let mut shortenings = vec![1.0; tracks.len()];
    let extents = |(index, track): (usize, &Track)| {
        let heading =
            track.angle_deg.filter(|_| track.status == Status::Fragment && track.blur_px >= Some(MIN_BLUR))?;
        let whole = members[index].iter().map(|&i| &sightings[i]).filter(|s| s.clean);
        let moments = whole.map(|s| s.moments_along(heading)).collect_vec();
        let mean = |axis: usize| moments.iter().map(|moments| moments[axis].sqrt()).sum::<f64>() / moments.len() as f64;
        (!moments.is_empty()).then(|| Extents { track: index, length: mean(0), width: mean(1) })
    };
    let all = tracks.iter().enumerate().filter_map(extents);
    let by_size = all.sorted_by(|a, b| (a.length * a.width).total_cmp(&(b.length * b.width))).collect_vec();
    let excesses = Sample::unweighted(by_size.iter().map(|own| (own.length / own.width).ln()));
    let standard_error = excesses.spread().map(|spread| spread / excesses.total().sqrt());
    // Masks that show no more stretching than chance gives are left alone.
    if by_size.len() < MIN_FRAGMENTS || excesses.mean() <= standard_error.map(|error| 3.0 * error) {
        return shortenings;
    }
    let count = NEIGHBOURS.min(by_size.len());
    for (rank, own) in by_size.iter().enumerate() {
        let similar = &by_size[rank.saturating_sub(count / 2).min(by_size.len() - count)..][..count];
        let excess = similar.iter().map(|other| other.length - other.width).sum::<f64>() / count as f64;
        let track = &mut tracks[own.track];
        let correction = excess.clamp(0.0, track.blur_px.unwrap_or_default()).min(MAX_CORRECTION * own.length);
        shortenings[own.track] = 1.0 - correction / own.length;
        track.scale_area(shortenings[own.track].powf(AREA_EXPONENT));
    }
    shortenings
}
