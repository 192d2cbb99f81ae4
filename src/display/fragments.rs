//! The few figures of each fragment that the charts need, so that a whole campaign's fit in memory.

use anyhow::{Context, Result};
use framelake_analysis::measure::{Anchor, Status, Track, sphere};
use framelake_lake::entries::Video;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row of `fragments`, with the frame of its anchor, in which it is seen well.
#[derive(Clone, Copy, Serialize)]
pub struct Fragment {
    pub track: i64,
    pub frame: i64,
    pub diameter_mm: Option<f64>,
    pub diameter_px: f64,
    pub volume_mm3: Option<f64>,
    pub speed_m_s: Option<f64>,
    pub speed_px_frame: Option<f64>,
    /// Whether the size is from sightings that are merged or cut by the border.
    pub size_is_estimated: bool,
}

/// A column of `fragments` whose distribution is drawn.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    DiameterMm,
    DiameterPx,
    SpeedMS,
    SpeedPxFrame,
}

/// One video's fragments, of which a shot that is left out has none.
pub struct ShotFragments {
    pub fragments: Vec<Fragment>,
    pub busiest_frame: i64,
}

impl Fragment {
    pub fn value(&self, quantity: Quantity) -> Option<f64> {
        match quantity {
            Quantity::DiameterMm => self.diameter_mm,
            Quantity::DiameterPx => Some(self.diameter_px),
            Quantity::SpeedMS => self.speed_m_s,
            Quantity::SpeedPxFrame => self.speed_px_frame,
        }
    }

    /// The volume in mm³, or without a scale, that of its sphere in pixels.
    pub fn volume(&self) -> f64 {
        self.volume_mm3.unwrap_or(sphere(self.diameter_px))
    }
}

impl ShotFragments {
    pub fn new(video: &Video, tracks: &[Track]) -> Result<Self> {
        let fragment = |track: &Track| {
            Ok(Fragment {
                track: track.track,
                frame: Anchor::parse_list(&track.anchor)?.first().context("a track has no anchor")?.frame,
                diameter_mm: track.diameter_mm,
                diameter_px: track.diameter_px,
                volume_mm3: track.volume_mm3,
                speed_m_s: track.speed_m_s,
                speed_px_frame: track.speed_px_frame,
                size_is_estimated: track.size_is_estimated(),
            })
        };
        let counted = tracks.iter().filter(|track| track.status == Status::Fragment && !track.left_out);
        Ok(Self {
            fragments: counted.map(fragment).collect::<Result<_>>()?,
            busiest_frame: busiest_frame(video, tracks),
        })
    }
}

/// The first frame with the most fragments in view, or without any, the video's middle one.
pub fn busiest_frame(video: &Video, tracks: &[Track]) -> i64 {
    let fragments = tracks.iter().filter(|track| track.status == Status::Fragment);
    let changes = fragments.flat_map(|track| [(track.first_frame, 1), (track.last_frame + 1, -1)]).sorted_unstable();
    let in_view = changes.scan(0, |count, (frame, change)| {
        *count += change;
        Some((*count, -frame))
    });
    in_view.max().map_or(video.frames / 2, |(_, negated)| -negated)
}
