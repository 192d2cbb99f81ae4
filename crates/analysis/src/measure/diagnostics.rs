//! Computes the diagnostics of a shot, on which its verdict rests: what its mask is made of, how well its fragments
//! are followed, and how they look.
//!
//! A sighting is one region of one frame's mask.

use super::appearance::Appearance;
use super::frames::State;
use super::inspection::Inspection;
use super::occlusion::SizeFrom;
use super::shot::{Shot, share};
use super::status::Status;
use super::tracking::Tracking;
use crate::stats::{Sample, median};
use itertools::Itertools;

/// From this diameter on, in pixels, a fragment should be seen in every frame. Smaller ones fade into the noise.
const MIN_CLEAR_DIAMETER: f64 = 4.0;
/// A size is seen reliably if fragments of it are missed in less than this share of the frames.
const MAX_MISSED_SHARE: f64 = 0.1;
/// That share is taken over this many fragments of about one size.
const FRAGMENTS_PER_SIZE: usize = 20;
/// Arrivals within this many frames of the end say whether the plume is still coming. A track takes three.
const LAST_FRAMES: usize = 6;

/// A shot with its counts of frames and its diagnostics, and no figures yet.
pub fn of(video: &str, tracking: &Tracking, inspection: &Inspection) -> Shot {
    let Tracking { frames, tracks, .. } = tracking;
    let count = |state: State| frames.iter().filter(|frame| frame.state == state).count() as i64;
    let clear = tracking.fragments().filter(|&i| tracks[i].diameter_px >= MIN_CLEAR_DIAMETER).collect_vec();
    let sum = |of: &dyn Fn(usize) -> usize| clear.iter().map(|&i| of(i)).sum::<usize>() as f64;
    let seen = sum(&|i| tracking.members[i].len());
    let occluded = sum(&|i| tracking.occlusions[i].occluders.len());
    let missed = sum(&|i| missed_frames(tracking, i));
    let parents = tracks.iter().filter(|track| track.status == Status::Parent).count() as f64;
    let typical = |of: fn(Appearance) -> f64| median(clear.iter().filter_map(|&i| inspection.appearances[i]).map(of));
    Shot {
        video: video.into(),
        complete: count(State::Unlabelled) == 0,
        used_frames: count(State::Used),
        unlabelled_frames: count(State::Unlabelled),
        excluded_frames: count(State::Excluded),
        outside_window_frames: count(State::OutsideWindow),
        corrected_frames: frames.iter().filter(|frame| frame.corrected && frame.state == State::Used).count() as i64,
        smallest_seen_px: smallest_seen(tracking),
        occluded_share: share(occluded, seen + occluded),
        stray_share: stray_share(tracking),
        noise_share: noise_share(tracking),
        missed_share: share(missed, seen + missed),
        break_up_share: share(parents, parents + tracking.fragments().count() as f64),
        late_share: late_share(tracking),
        blur_px: median(tracking.fragments().filter_map(|i| tracks[i].blur_px)),
        contrast: typical(|appearance| appearance.contrast),
        sharpness: typical(|appearance| appearance.sharpness),
        signal_to_noise: typical(|appearance| appearance.signal_to_noise),
        dust_depth: Sample::unweighted(inspection.dust_depths()).quantile(0.75),
        ..area_shares(tracking)
    }
}

/// The status of a sighting's track, if it has one.
fn status_of(tracking: &Tracking, sighting: usize) -> Option<Status> {
    tracking.sightings[sighting].track_index().map(|track| tracking.tracks[track].status)
}

/// The share of a sighting that is still: all of a still track's, and the scenery in what is no object.
fn still_share(tracking: &Tracking, sighting: usize) -> f64 {
    match status_of(tracking, sighting) {
        Some(Status::Still) => 1.0,
        None | Some(Status::Merged | Status::Short | Status::Noise) => tracking.scenery[sighting].min(1.0),
        Some(_) => 0.0,
    }
}

/// The part of a sighting's area that its own object accounts for, if that has been seen clean, or that is dust.
fn explained_area(tracking: &Tracking, sighting: usize) -> f64 {
    let area = tracking.sightings[sighting].area as f64;
    let Some(track) = tracking.sightings[sighting].track_index() else { return 0.0 };
    let occlusion = &tracking.occlusions[track];
    match tracking.tracks[track].status {
        Status::Still | Status::Merged | Status::Short | Status::Noise => 0.0,
        Status::Dust => area,
        _ if occlusion.size_from == SizeFrom::Blobs => 0.0,
        _ => area.min(occlusion.area),
    }
}

/// A shot with only the shares of the mask's area. All but `still_share` leave out what is still.
fn area_shares(tracking: &Tracking) -> Shot {
    let sightings = &tracking.sightings;
    let moving_area = |is_wanted: &dyn Fn(Option<Status>) -> bool| {
        let wanted = (0..sightings.len()).filter(|&i| is_wanted(status_of(tracking, i)));
        wanted.fold(0.0, |sum, i| sum + sightings[i].area as f64 * (1.0 - still_share(tracking, i)))
    };
    let whole = sightings.iter().map(|sighting| sighting.area).sum::<i64>() as f64;
    let moving = moving_area(&|_| true);
    let share_of = |status: Option<Status>| share(moving_area(&|own| own == status), moving);
    let outside = tracking.frames.iter().fold(0.0, |sum, frame| sum + frame.area_outside_roi);
    Shot {
        outside_roi_share: share(outside, outside + whole),
        untracked_share: share(moving_area(&|status| matches!(status, None | Some(Status::Noise))), moving),
        fragment_share: share_of(Some(Status::Fragment)),
        still_share: share(whole - moving, whole),
        dust_share: share_of(Some(Status::Dust)),
        merged_share: share_of(Some(Status::Merged)),
        short_share: share_of(Some(Status::Short)),
        blob_share: share(moving - (0..sightings.len()).map(|i| explained_area(tracking, i)).sum::<f64>(), moving),
        ..Shot::default()
    }
}

/// The share of the moving regions of a clear size that no object's track accounts for, by their number.
fn stray_share(tracking: &Tracking) -> Option<f64> {
    let is_judged = |&i: &usize| {
        let sighting = &tracking.sightings[i];
        sighting.equivalent_diameter >= MIN_CLEAR_DIAMETER && !sighting.touches_border && still_share(tracking, i) < 0.5
    };
    let is_stray = |&i: &usize| {
        let sighting = &tracking.sightings[i];
        let is_blob = sighting.hidden_area >= 0.5 * sighting.area as f64;
        !is_blob && matches!(status_of(tracking, i), None | Some(Status::Short | Status::Noise))
    };
    let judged = (0..tracking.sightings.len()).filter(is_judged);
    share(judged.clone().filter(is_stray).count() as f64, judged.count() as f64)
}

/// The share of all regions, by their number, that are specks which are neither scenery nor a moving object.
fn noise_share(tracking: &Tracking) -> Option<f64> {
    let is_noise = |&i: &usize| {
        tracking.sightings[i].equivalent_diameter < MIN_CLEAR_DIAMETER
            && tracking.scenery[i] < 0.5
            && matches!(status_of(tracking, i), None | Some(Status::Short | Status::Noise | Status::Still))
    };
    let all = 0..tracking.sightings.len();
    share(all.clone().filter(is_noise).count() as f64, all.len() as f64)
}

/// The frames in which a track's object should have been seen and was not. An end in mid-view counts as one.
fn missed_frames(tracking: &Tracking, track: usize) -> usize {
    let occlusion = &tracking.occlusions[track];
    occlusion.missed.len() + usize::from(occlusion.starts_mid_view) + usize::from(occlusion.ends_mid_view)
}

/// The diameter from which on fragments are seen reliably: few frames lack them, and smaller ones are seen at all.
fn smallest_seen(tracking: &Tracking) -> Option<f64> {
    let diameter = |&track: &usize| tracking.tracks[track].diameter_px;
    let by_size = tracking.fragments().sorted_by(|a, b| diameter(a).total_cmp(&diameter(b))).collect_vec();
    let is_reliable = |tracks: &&[usize]| {
        let seen: usize = tracks.iter().map(|&i| tracking.members[i].len()).sum();
        let missed: usize = tracks.iter().map(|&i| tracking.occlusions[i].missed.len()).sum();
        (missed as f64) < MAX_MISSED_SHARE * (seen + missed) as f64
    };
    let reliable = by_size.chunks(FRAGMENTS_PER_SIZE).find(is_reliable)?;
    let smallest = Sample::unweighted(by_size.iter().map(diameter)).quantile(0.02)?;
    Some(diameter(&reliable[0]).max(smallest))
}

/// The share of the fragments that come into view in the last frames.
fn late_share(tracking: &Tracking) -> Option<f64> {
    let used = tracking.frames.iter().filter(|frame| frame.state == State::Used);
    let late = used.skip(1).tail(LAST_FRAMES).next()?.frame;
    let arrivals =
        tracking.fragments().filter(|&i| tracking.tracks[i].first_frame >= late && tracking.tracks[i].parent.is_none());
    share(arrivals.count() as f64, tracking.fragments().count() as f64)
}
