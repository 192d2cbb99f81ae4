//! Classifies each track as a fragment, or says why it is not one.
//!
//! A fragment is a piece of a shattered pellet. The plume is the pellet's fragments as they fly together. A sighting is
//! one region of one frame's mask.

use super::motion::Travel;
use super::occlusion::Occlusion;
use super::sighting::{Sighting, most_reliable};
use crate::track;
use serde::{Deserialize, Serialize};

/// An object with less than this share of the plume's speed is no part of the plume.
const MIN_RELATIVE_SPEED: f64 = 0.05;
/// A wisp of dust has less than this share of the plume's speed.
const MAX_WISP_SPEED: f64 = 0.5;

/// What a track is taken to be. Only fragments count towards a video's figures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fragment,
    /// An object that hardly moves, such as a blemish on the window, or specks that flicker in place.
    Still,
    /// A cloud or a wisp of dust.
    Dust,
    /// A blob of other tracks, or a second track of one object.
    Merged,
    /// A track with too few sightings to be believed.
    Short,
    /// Specks of random noise that line up by chance.
    Noise,
    /// The intact pellet.
    Pellet,
    /// An object that breaks up in view. Its pieces count instead.
    Parent,
    /// An object below the user's smallest size.
    Small,
    /// A track that the user has rejected.
    Rejected,
}

impl Status {
    /// Classifies the track whose sightings have the indices `members`. `plume_speed` is in pixels a frame.
    pub(super) fn of(
        sightings: &[Sighting],
        members: &[usize],
        occlusion: &Occlusion,
        plume_speed: Option<f64>,
    ) -> Self {
        let diameter = track::Sighting::diameter_of(occlusion.area);
        let reliable = most_reliable(sightings, members);
        let Travel { speed, distance, .. } = Travel::of(&reliable, diameter);
        let relative_speed = plume_speed.map(|plume_speed| speed / plume_speed);
        // A large blemish's centre drifts as its outline changes, but not at the plume's speed.
        let min_distance = if relative_speed.is_some_and(|relative_speed| relative_speed > 0.5) {
            2.0
        } else {
            (diameter / 4.0).max(2.0)
        };
        match () {
            () if members.len() < 3 => Self::Short,
            () if occlusion.flickers
                || distance < min_distance
                || relative_speed.is_some_and(|relative_speed| relative_speed < MIN_RELATIVE_SPEED) =>
            {
                Self::Still
            }
            // Specks line up in threes by chance, but they neither enter nor leave.
            () if members.len() == 3 && occlusion.starts_mid_view && occlusion.ends_mid_view => Self::Short,
            () if occlusion.is_merged => Self::Merged,
            () if occlusion.is_cloud => Self::Dust,
            // A wisp lags behind the plume and fades in plain view. A slow fragment flies on.
            () if occlusion.vanishes && relative_speed.is_some_and(|share| share < MAX_WISP_SPEED) => Self::Dust,
            () => Self::Fragment,
        }
    }
}
