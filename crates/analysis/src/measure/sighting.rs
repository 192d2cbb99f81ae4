//! A sighting: one connected region of one frame's mask, with its shape and what the tracks say about it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of the `sightings` table: a region within the view, in a frame that is used. Lengths are in pixels, and the
/// shape's fields are those of [`crate::mask::regions::Region`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub video: String,
    pub frame: i64,
    /// The time in frame periods, which also counts the frames that the camera dropped.
    pub tick: i64,
    pub time_s: Option<f64>,
    pub region: i32,
    pub x: f64,
    pub y: f64,
    pub area: i64,
    pub equivalent_diameter: f64,
    pub major_axis: f64,
    pub minor_axis: f64,
    pub orientation: f64,
    /// The mean number of pieces in a row of the region's pixels, which is 1 for a convex shape.
    pub raggedness: f64,
    pub touches_border: bool,
    pub track: Option<i64>,
    /// The total area of the other tracks that this region occludes.
    pub hidden_area: f64,
    /// The region's area without what the occluded tracks are expected to add to it.
    pub own_area: f64,
    /// The total area of other regions of this frame that are pieces of the same object.
    pub joined_area: f64,
    /// Whether the region is one whole object: not merged, and not cut by the border.
    pub clean: bool,
}

impl Sighting {
    /// The region's centroid.
    pub fn place(&self) -> [f64; 2] {
        [self.x, self.y]
    }

    /// The region's area over that of the ellipse with its moments: 1 for an ellipse, 0.95 for a rectangle and 0.83 for
    /// a triangle. Each pixel counts as a square, so that a speck too has an ellipse.
    pub(super) fn ellipse_fill(&self) -> f64 {
        let [major, minor] = self.axes();
        self.area as f64 / (std::f64::consts::FRAC_PI_4 * major * minor)
    }

    /// The axes of the region's ellipse, with each pixel taken as a square and not as a point.
    fn axes(&self) -> [f64; 2] {
        [self.major_axis, self.minor_axis].map(|axis| (axis * axis + 16.0 / 12.0).sqrt())
    }

    /// The squares of the ellipse's extents along a direction of travel and across it, and their covariance.
    pub(super) fn moments_along(&self, angle_deg: f64) -> [f64; 3] {
        let [major, minor] = self.axes().map(|axis| axis * axis);
        // The orientation counts from the y axis, which points down, and the direction from the x axis.
        let (sin, cos) = (self.orientation - std::f64::consts::FRAC_PI_2 - angle_deg.to_radians()).sin_cos();
        [major * cos * cos + minor * sin * sin, major * sin * sin + minor * cos * cos, (major - minor) * sin * cos]
    }

    /// The index of the sighting's track.
    pub(super) fn track_index(&self) -> Option<usize> {
        self.track.map(|number| number as usize - 1)
    }

    /// Accounts for an object of `area` that is hidden in this region. Of a disc of radius r that touches one of radius
    /// R at random, the share (R / (R + r))² overlaps it, and adds nothing to the region.
    pub(super) fn add_occluded(&mut self, area: f64) {
        let occluded = area.sqrt();
        let occluder = (self.area as f64 - area).max(0.0).sqrt();
        self.hidden_area += area;
        self.own_area = (self.own_area - area * (1.0 - (occluder / (occluder + occluded)).powi(2))).max(0.0);
    }
}

/// The sightings among a track's `members` whose centroids can be trusted most: the clean ones, or else those that the
/// border does not cut, or else all, whichever set is the first with enough of them to fit a line.
pub(super) fn most_reliable<'a>(sightings: &'a [Sighting], members: &[usize]) -> Vec<&'a Sighting> {
    let keeping =
        |keep: fn(&Sighting) -> bool| members.iter().map(|&i| &sightings[i]).filter(|s| keep(s)).collect_vec();
    Some(keeping(|s| s.clean))
        .filter(|clean| clean.len() >= 3)
        .or_else(|| Some(keeping(|s| !s.touches_border)).filter(|whole| whole.len() >= 2))
        .unwrap_or_else(|| keeping(|_| true))
}
