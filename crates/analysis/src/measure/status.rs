//! Says why each track is, or is not, a fragment.

use super::Sighting;
use super::merges::{Occlusion, steadiest};
use super::motion::Line;
use crate::stats::Sample;
use crate::track;
use serde::{Deserialize, Serialize};

/// What has less than this share of the plume's speed is no part of it.
const FLOATING: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Fragment,
    Still,
    Dust,
    Merged,
    Short,
}

/// How a track moves, by a straight line through its steadiest sightings.
pub struct Travel {
    /// Pixels a frame.
    pub step: f64,
    distance: f64,
    /// Whether the line is well determined, and the object gets clear of where it was.
    is_plain: bool,
}

impl Travel {
    pub fn of(sightings: &[&Sighting], diameter: f64) -> Self {
        let line = Line::fit(&sightings.iter().map(|s| (s.tick as f64, s.place())).collect::<Vec<_>>());
        let step = line.map_or(0.0, |line| line.speed());
        let distance = step * (sightings[sightings.len() - 1].tick - sightings[0].tick) as f64;
        let is_straight =
            sightings.len() >= 5 && line.and_then(|line| line.error).is_some_and(|error| error < 0.1 * step);
        Self { step, distance, is_plain: is_straight && distance >= (2.0 * diameter).max(10.0) }
    }
}

/// The speed, in pixels a frame, of the faster of the objects that plainly move.
pub fn plume_speed(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Option<f64> {
    let travel = |members: &Vec<usize>| {
        let own = steadiest(sightings, members);
        Travel::of(&own, own[own.len() / 2].equivalent_diameter)
    };
    Sample::unweighted(tracks.iter().map(travel).filter(|travel| travel.is_plain).map(|travel| travel.step))
        .quantile(0.9)
}

impl Status {
    pub(super) fn of(sightings: &[Sighting], members: &[usize], passage: &Occlusion, plume: Option<f64>) -> Self {
        let diameter = track::Sighting::diameter_of(passage.area);
        let Travel { step, distance, .. } = Travel::of(&steadiest(sightings, members), diameter);
        let pace = plume.map(|plume| step / plume);
        // A large blemish's centre drifts as its outline changes, but not at the plume's speed.
        let least = if pace.is_some_and(|pace| pace > 0.5) { 2.0 } else { (diameter / 4.0).max(2.0) };
        match () {
            () if members.len() < 3 => Self::Short,
            () if passage.flickers || distance < least || pace.is_some_and(|pace| pace < FLOATING) => Self::Still,
            // Specks line up in threes by chance, but they neither enter nor leave.
            () if members.len() == 3 && passage.mid_view == [true; 2] => Self::Short,
            () if passage.is_blob => Self::Merged,
            () if passage.is_cloud => Self::Dust,
            () => Self::Fragment,
        }
    }
}
