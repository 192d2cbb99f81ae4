//! The measurements of one shot (one video of a shattered pellet) that the parts of a report draw on.

use crate::display::fragments::ShotFragments;
use crate::tables::analysis::TrackAnalysis;
use framelake_analysis::measure::{Doubt, Quality, Shot};
use itertools::Itertools;
use std::cmp::Reverse;
use std::sync::Arc;

/// One video's results from tracking.
pub struct ShotData {
    /// The analysis that gave the results, with the video and its files.
    pub analysis: TrackAnalysis,
    /// The video's summary, which is its row of the table `shots`.
    pub shot: Shot,
    pub fragments: Arc<ShotFragments>,
    /// For each frame, how badly the tracks explain its mask.
    pub doubts: Vec<Doubt>,
}

/// The positions of the shots in the order in which they get room on the page: bad ones, doubtful ones, good ones, and
/// then those with no verdict.
pub fn worst_first(entries: &[ShotData]) -> impl Iterator<Item = usize> {
    (0..entries.len()).sorted_by_key(|&index| Reverse::<Option<Quality>>(entries[index].shot.quality))
}
