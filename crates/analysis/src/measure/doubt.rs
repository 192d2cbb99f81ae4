//! Scores each frame by how far its mask and the tracks disagree, which points a user to the masks worth correcting.
//!
//! A sighting is one region of one frame's mask. A fragment is a track that was classified as a piece of the shattered
//! pellet.

use super::frames::{Frame, State};
use super::occlusion::Occlusion;
use super::sighting::Sighting;
use super::status::Status;
use super::tracks::Track;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// How far one frame's mask and the tracks disagree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Doubt {
    pub state: State,
    /// Whether a user has corrected the frame's mask.
    pub corrected: bool,
    /// The share of the mask that no object accounts for.
    pub unexplained: f64,
    /// The number of fragments that were seen before and after this frame, but not in it.
    pub missing: i64,
    /// The unexplained and the missing area together, as a score from 0 to 1.
    pub doubt: f64,
}

/// Returns one [`Doubt`] for each frame. `occlusions` has one entry for each of `tracks`.
pub(super) fn doubts(
    frames: &[Frame],
    sightings: &[Sighting],
    tracks: &[Track],
    occlusions: &[Occlusion],
) -> Vec<Doubt> {
    let mut areas = vec![0.0; frames.len()];
    let mut unexplained = vec![0.0; frames.len()];
    for sighting in sightings {
        let status = sighting.track_index().map(|track| tracks[track].status);
        areas[sighting.frame as usize] += sighting.area as f64;
        if status.is_none_or(|status| matches!(status, Status::Dust | Status::Merged | Status::Short | Status::Noise)) {
            unexplained[sighting.frame as usize] += (sighting.area as f64 - sighting.hidden_area).max(0.0);
        }
    }
    let mut missing = vec![0; frames.len()];
    let mut missing_area = vec![0.0; frames.len()];
    for (_, occlusion) in tracks.iter().zip(occlusions).filter(|(track, _)| track.status == Status::Fragment) {
        for &frame in &occlusion.missed {
            missing[frame] += 1;
            missing_area[frame] += occlusion.area;
        }
    }
    // Without this, a lone speck in an empty frame would be the most doubtful of all.
    let damping = 1.0 + 0.2 * areas.iter().copied().fold(0.0, f64::max);
    let doubt = |(i, frame): (usize, &Frame)| Doubt {
        state: frame.state,
        corrected: frame.corrected,
        unexplained: unexplained[i] / areas[i].max(1.0),
        missing: missing[i],
        doubt: (unexplained[i] + missing_area[i]) / (areas[i] + missing_area[i] + damping),
    };
    frames.iter().enumerate().map(doubt).collect_vec()
}
