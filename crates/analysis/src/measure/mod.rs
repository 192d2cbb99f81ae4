//! Measuring: from one video's masks to its tracks, their sizes and speeds, and the shot's summary. `docs/physics.md`
//! has the definitions.
//!
//! Lengths come out as if a pixel were a millimetre, so a result can be cached while the scale changes.
//!
//! A shot is one video of a pellet that shatters into fragments. A sighting is one region of one frame's mask.

mod appearance;
mod blur;
mod breakup;
mod diagnostics;
mod doubt;
mod dust;
mod figures;
mod frames;
mod glimpses;
mod inspection;
mod motion;
mod noise;
mod occlusion;
mod pellet;
mod puffs;
mod roi;
mod scenery;
mod selection;
mod shot;
mod sighting;
mod silhouettes;
mod splits;
mod status;
mod tracking;
mod tracks;
mod verdict;
mod volume;

pub use doubt::Doubt;
pub use figures::{MIN_FITTED, smallest_fitted};
pub use frames::{Frame, State};
pub use occlusion::SizeFrom;
pub use roi::Roi;
pub use selection::{Anchor, Selection, frame_ranges};
pub use shot::{Quality, Shot};
pub use sighting::Sighting;
pub use status::Status;
pub use tracks::{ShotSettings, Track};
pub use volume::sphere;

use crate::image::Image;
use inspection::Inspection;
use tracking::Tracking;

/// Part of the key of cached results. Raise it whenever a result, or a field of one, changes.
pub const REVISION: u32 = 4;

/// All that is measured in one video.
pub struct Measured {
    pub sightings: Vec<Sighting>,
    pub tracks: Vec<Track>,
    /// One entry for each frame.
    pub doubts: Vec<Doubt>,
    pub shot: Shot,
}

/// A video that has been tracked, and waits for the pixels of a few frames.
pub struct Measuring {
    tracking: Tracking,
    inspection: Inspection,
}

impl Measuring {
    /// Tracks one video. `frames` are all of its frames, in order, and `sightings` are what [`Frame::observe`] found in
    /// them.
    pub fn new(frames: Vec<Frame>, sightings: Vec<Sighting>, selection: &Selection) -> Self {
        let tracking = Tracking::new(frames, sightings, selection);
        Self { inspection: Inspection::plan(&tracking), tracking }
    }

    /// The numbers of the frames to give to [`Self::inspect`], in order.
    pub fn wanted_frames(&self) -> Vec<usize> {
        self.inspection.frames()
    }

    pub fn inspect(&mut self, frame: usize, image: &Image) {
        self.inspection.look(&self.tracking, frame, image);
    }

    /// Sums the video up, and gives its verdict.
    pub fn finish(mut self, video: &str) -> Measured {
        puffs::mark(&mut self.tracking, &self.inspection.appearances);
        let mut shot = diagnostics::of(video, &self.tracking, &self.inspection);
        // Under three frames can show no fragment, which is not the same as there being none.
        if shot.complete && shot.used_frames >= 3 {
            shot = figures::add(shot, &self.tracking);
            verdict::give(&mut shot, self.tracking.sightings.len());
        }
        let Tracking { frames, sightings, mut tracks, occlusions, .. } = self.tracking;
        for (track, appearance) in tracks.iter_mut().zip(self.inspection.appearances) {
            track.contrast = appearance.map(|appearance| appearance.contrast);
            track.sharpness = appearance.map(|appearance| appearance.sharpness);
            track.complete = shot.complete;
            track.left_out = shot.left_out;
        }
        let doubts = doubt::doubts(&frames, &sightings, &tracks, &occlusions);
        Measured { sightings, tracks, doubts, shot }
    }
}

#[cfg(test)]
mod tests;
