//! The warnings at the top of a report on shots (videos of shattered pellets), which say where its figures are weak.

use super::shot_data::ShotData;
use framelake_analysis::messages::listing;
use itertools::Itertools;

/// A share of untracked, merged or estimated material above this gets a warning.
const MAX_DOUBTFUL_SHARE: f64 = 0.1;

/// Whether a share is known and exceeds `limit`.
fn above(share: Option<f64>, limit: f64) -> bool {
    share.is_some_and(|share| share > limit)
}

/// One sentence for each kind of trouble, with the shots that have it. `outdated` is the column's own warning, which
/// comes first.
pub fn warnings(entries: &[ShotData], outdated: Option<String>) -> Vec<String> {
    let warning = |applies: fn(&ShotData) -> bool, text: &str| {
        let names = entries.iter().filter(|entry| applies(entry)).map(|entry| &entry.shot.video).collect_vec();
        (!names.is_empty()).then(|| format!("{text}: {}.", listing(names)))
    };
    let all = [
        outdated,
        warning(|entry| entry.shot.problems.is_some(), "Too many regions to track, so left out of the figures"),
        warning(
            |entry| !entry.shot.complete && entry.shot.problems.is_none(),
            "Only partly labelled, so left out of the figures",
        ),
        warning(
            |entry| entry.shot.complete && entry.shot.fragments.is_none(),
            "Under 3 frames to measure, so no figures",
        ),
        warning(|entry| above(entry.shot.untracked_share, MAX_DOUBTFUL_SHARE), "Over 10% of the mask is on no track"),
        warning(
            |entry| above(entry.shot.merged_share, MAX_DOUBTFUL_SHARE),
            "Over 10% of the mask is in merged blobs, so the count is too low",
        ),
        warning(
            |entry| above(entry.shot.estimated_share, MAX_DOUBTFUL_SHARE),
            "Over 10% of the volume is in fragments whose size is only estimated",
        ),
        warning(
            |entry| {
                entry
                    .shot
                    .mid_view_starts
                    .zip(entry.shot.fragments)
                    .is_some_and(|(some, all)| some as f64 > MAX_DOUBTFUL_SHARE * all as f64)
            },
            "Over 10% of the fragments start in mid-view, and may be broken tracks or noise",
        ),
        warning(|entry| above(entry.shot.pellet_share, 1.0), "The fragments have more volume than the pellet"),
        warning(
            |entry| entry.analysis.input.video.mm_per_px.is_none(),
            "No scale, so sizes are in pixels and shots are not pooled",
        ),
        warning(
            |entry| entry.analysis.input.video.timing.fps().is_none(),
            "No frame rate, so speeds are in pixels a frame and shots are not pooled",
        ),
    ];
    all.into_iter().flatten().collect()
}
