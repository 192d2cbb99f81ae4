//! The warnings at the top of a report on shots (videos of shattered pellets), which say where its figures are weak.

use super::shot_data::ShotData;
use framelake_analysis::measure::Quality;
use framelake_analysis::messages::listing;
use itertools::Itertools;

/// One sentence for each kind of trouble, with the shots that have it. `outdated` is the column's own warning, which
/// comes first.
pub fn warnings(entries: &[ShotData], outdated: Option<String>) -> Vec<String> {
    let warning = |applies: fn(&ShotData) -> bool, text: &str| {
        let names = entries.iter().filter(|entry| applies(entry)).map(|entry| &entry.shot.video).collect_vec();
        (!names.is_empty()).then(|| format!("{text}: {}.", listing(names)))
    };
    let all = [
        outdated,
        warning(
            |entry| !entry.shot.complete && entry.shot.problems.is_some(),
            "Too many regions to track, so left out of the figures",
        ),
        warning(
            |entry| !entry.shot.complete && entry.shot.problems.is_none(),
            "Only partly labelled, so left out of the figures",
        ),
        warning(
            |entry| entry.shot.complete && entry.shot.quality.is_none(),
            "Under 3 frames to measure, so no figures",
        ),
        warning(|entry| entry.shot.left_out, "Bad, so left out of the figures (the table has the problems)"),
        warning(|entry| entry.shot.quality == Some(Quality::Bad) && !entry.shot.left_out, "Bad, but accepted"),
        warning(|entry| entry.shot.quality == Some(Quality::Doubtful), "Doubtful (the table has the problems)"),
        warning(|entry| entry.shot.pellet_share > Some(1.0), "The fragments have more volume than the pellet"),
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
