//! The analysis of an infrared video's detections: its hot spots and thermal events, the frames worth annotating, and
//! the distribution shift between campaigns.
//!
//! A hot spot is one detection in one frame, and an event is hot spots linked over time. A campaign is a named group of
//! videos.

mod advice;
mod event;
mod hot_spot;
pub mod shift;

pub use crate::track::iou::FieldOfView;
pub use advice::{Advice, advise, doubt};
pub use event::Event;
pub use hot_spot::{FrameTime, HotSpot};

use crate::track::iou;
use itertools::Itertools;

/// Part of the key of cached results. Raise it whenever this module or `track::iou` gives other results.
pub const REVISION: u32 = 1;
/// The most hot spots in one frame. Linking boxes tries many more combinations than tracking points does.
pub const MAX_HOT_SPOTS: usize = 500;

/// Links one video's hot spots, which are in the order of their frames, into events. Events are numbered from 1 as
/// they start, and each hot spot gets its event's number.
pub fn find(spots: &mut [HotSpot], view: &FieldOfView) -> Vec<Event> {
    let boxes = spots.iter().map(HotSpot::timed_box).collect_vec();
    let tracks = iou::link(&boxes, view);
    for (number, track) in (1..).zip(&tracks) {
        track.iter().for_each(|&i| spots[i].event = number);
    }
    tracks.iter().map(|track| Event::of(&track.iter().map(|&i| &spots[i]).collect_vec())).collect()
}

#[cfg(test)]
mod tests;
