//! The measurements of one shot (one video of a shattered pellet) that the parts of a report draw on.

use crate::tables::analysis::TrackAnalysis;
use framelake_analysis::measure::{Doubt, Shot, Track};

/// One video's results from tracking.
pub struct ShotData {
    /// The analysis that gave the results, with the video and its files.
    pub analysis: TrackAnalysis,
    /// The video's summary, which is its row of the table `shots`.
    pub shot: Shot,
    /// The tracks that count as fragments.
    pub fragments: Vec<Track>,
    /// For each frame, how badly the tracks explain its mask.
    pub doubts: Vec<Doubt>,
}
