//! Finds scenery: the places that a mask marks again and again, such as scratches, dirt and dark hardware.
//!
//! A sighting is one region of one frame's mask. A track is a list of indices into the sightings.

use super::frames::{Frame, State};
use super::motion::Travel;
use super::sighting::{Sighting, most_reliable};
use crate::mask::Runs;
use itertools::Itertools;

/// A pixel is scenery if the mask has it in this share of the frames, and in this many at least. A plume's densest
/// path seldom reaches that.
const MIN_MARKED_SHARE: f64 = 0.35;
const MIN_MARKED_FRAMES: i32 = 5;

/// For each sighting, the share of its pixels that are scenery.
pub fn shares(frames: &[Frame], sightings: &[Sighting]) -> Vec<f64> {
    let all_runs = || frames.iter().flat_map(|frame| &frame.runs);
    let used = frames.iter().filter(|frame| frame.state == State::Used).count();
    let often = ((MIN_MARKED_SHARE * used as f64).ceil() as i32).max(MIN_MARKED_FRAMES);
    // The count of frames that mark a pixel changes only where a run starts or ends.
    let mut steps = vec![0i32; all_runs().map(|(run, _)| run.end as usize + 1).max().unwrap_or(0)];
    for (run, _) in all_runs() {
        steps[run.start as usize] += 1;
        steps[run.end as usize] -= 1;
    }
    let mut scenery = Runs::default();
    let mut count = 0;
    for (at, step) in (0..).zip(steps) {
        count += step;
        if count >= often {
            scenery.push(at..at + 1);
        }
    }
    let mut shares = vec![0.0; sightings.len()];
    for (run, sighting) in all_runs().filter(|_| scenery != Runs::default()) {
        let shared = scenery.shared_area(&Runs::from_iter([run.clone()]));
        shares[*sighting] += f64::from(shared) / sightings[*sighting].area as f64;
    }
    shares
}

/// Whether a track only strings together parts of the scenery that come and go, as a scratch does when the camera
/// shakes. A slow object also marks its pixels often, but it moves steadily. `shares` are those of [`shares`].
pub fn flickers(sightings: &[Sighting], members: &[usize], shares: &[f64]) -> bool {
    if members.iter().map(|&i| shares[i]).sum::<f64>() < 0.4 * members.len() as f64 {
        return false;
    }
    let reliable = most_reliable(sightings, members);
    let areas = reliable.iter().map(|s| s.area as f64).tuple_windows();
    let jumps = areas.filter(|(a, b)| (a / b).ln().abs() > 0.3).count();
    !Travel::of(&reliable, 0.0).is_straight || 3 * jumps > reliable.len()
}
