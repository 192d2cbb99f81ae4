//! The point trackers' input: one object's position and area in one frame.
//!
//! The trackers represent a track as a list of indices into a slice of sightings.

/// One detection of an object: its centroid and its area in one frame.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sighting {
    pub frame: i64,
    pub x: f64,
    pub y: f64,
    pub area: f64,
}

impl Sighting {
    pub(super) fn position(&self) -> [f64; 2] {
        [self.x, self.y]
    }

    /// The distance from the centroid to a position.
    pub(super) fn distance(&self, [x, y]: [f64; 2]) -> f64 {
        ((self.x - x).powi(2) + (self.y - y).powi(2)).sqrt()
    }

    /// The diameter of a circle with the sighting's area.
    pub(super) fn diameter(&self) -> f64 {
        Self::diameter_of(self.area)
    }

    /// The mean velocity from this sighting to one in another frame, in pixels a frame.
    pub(super) fn velocity_to(&self, other: &Self) -> [f64; 2] {
        [other.x - self.x, other.y - self.y].map(|step| step / (other.frame - self.frame) as f64)
    }

    /// The diameter of a circle with this area.
    pub fn diameter_of(area: f64) -> f64 {
        (4.0 * area / std::f64::consts::PI).sqrt()
    }

    /// Whether the numbers are small enough for distances and frame gaps to be exact and finite.
    pub(super) fn is_usable(&self) -> bool {
        [self.frame as f64, self.x, self.y, self.area].iter().all(|v| v.abs() < 1e15) && self.area >= 0.0
    }
}

/// For each sighting, the index of the track in `tracks` that holds it.
pub fn owners(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut owners = vec![None; sightings.len()];
    for (number, track) in tracks.iter().enumerate() {
        track.iter().for_each(|&i| owners[i] = Some(number));
    }
    owners
}
