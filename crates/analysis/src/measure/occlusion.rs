//! Occlusion handling: finds the regions that hold more than one object, by predicting where each track is while it is
//! not seen, and estimates each track's area without the others.
//!
//! A sighting is one region of one frame's mask. It is clean if it is neither merged nor cut by the border. The plume
//! is the pellet's fragments as they fly together. A track is a list of indices into the sightings. An occluder is the
//! sighting, a merged blob, that hides a track in some frame.

use super::dust;
use super::frames::{Frame, State};
use super::motion::LinearMotion;
use super::roi::Roi;
use super::sighting::{Sighting, most_reliable};
use crate::stats::median;
use crate::track;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A region is merged once other tracks make up this share of it, which adds 1.5% to its diameter.
const MERGED_SHARE: f64 = 0.03;
/// Other tracks account for a region once they make up this share of it.
const ACCOUNTED_SHARE: f64 = 0.7;
/// Areas within this factor of each other could be one object's.
const SAME_AREA_RATIO: f64 = 1.3;
/// How many frames a track is followed beyond each of its ends.
const MAX_EXTRAPOLATED_FRAMES: usize = 40;
/// Beyond its ends, a track is given up after this many frames in a row in which nothing occludes it.
const MAX_UNOCCLUDED_FRAMES: usize = 3;

/// What a track's area was estimated from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeFrom {
    /// The median of the sightings that are neither merged nor cut by the border.
    #[default]
    Clean,
    /// What is left of the track's merged blobs without the other tracks in them.
    Blobs,
    /// The largest part of the object that the border let show.
    Border,
    /// The few sightings of an object that a crowd hides for the rest of the view.
    Glimpse,
}

/// What occlusion handling has found out about one track.
#[derive(Default)]
pub struct Occlusion {
    /// The object's own area, in pixels.
    pub area: f64,
    pub size_from: SizeFrom,
    /// Whether the track only follows other tracks' joint blob, or is a piece of a longer track's object.
    pub is_merged: bool,
    /// Whether the track is a cloud of dust.
    pub is_cloud: bool,
    /// Whether the track only strings together specks of noise.
    pub flickers: bool,
    /// The frames between the track's ends in which it is neither seen nor occluded.
    pub missed: Vec<usize>,
    /// Whether the track begins where nothing could have hidden it before.
    pub starts_mid_view: bool,
    /// Whether the track ends where nothing could have hidden it afterwards.
    pub ends_mid_view: bool,
    /// Whether the track's path runs through plain view before its beginning, and after its end, with nothing seen.
    /// Unlike `starts_mid_view`, these also hold if a larger object occludes it next to that end.
    pub is_born: bool,
    pub vanishes: bool,
    /// The sightings that hide the track before its beginning, from the latest to the earliest.
    pub earlier_occluders: Vec<usize>,
    /// All the sightings that hide the track.
    pub occluders: Vec<usize>,
}

/// Where a track is predicted to be in a frame that has no sighting of it.
enum Prediction {
    OutOfView,
    /// The track is inside the sighting with this index.
    Occluded(usize),
    /// The track is in plain view, so it should have been seen.
    Visible,
}

/// Returns each track's [`Occlusion`], and fills in each sighting's `hidden_area`, `own_area` and `clean`.
/// `plume_speed` is in pixels a frame.
pub fn resolve(
    frames: &[Frame],
    sightings: &mut [Sighting],
    tracks: &[Vec<usize>],
    view: &Roi,
    plume_speed: Option<f64>,
) -> Vec<Occlusion> {
    for sighting in &mut *sightings {
        sighting.clean = !sighting.touches_border;
        sighting.own_area = sighting.area as f64;
    }
    let mut occlusions = Vec::new();
    // Each round takes its sizes and paths from the sightings that the last left clean.
    for _ in 0..3 {
        occlusions = tracks.iter().map(|members| trace(frames, sightings, members, view, plume_speed)).collect_vec();
        mark_duplicates(&mut occlusions, sightings, tracks);
        // A blob track that its occluded tracks have used up seems small, and would wrongly be sorted before them.
        let is_spent = |(occlusion, members): (&Occlusion, &Vec<usize>)| {
            let spent = members
                .iter()
                .map(|&i| &sightings[i])
                .filter(|s| s.own_area <= (1.0 - ACCOUNTED_SHARE) * s.area as f64);
            occlusion.size_from == SizeFrom::Blobs && 2 * spent.count() > members.len()
        };
        let spent = occlusions.iter().zip(tracks).map(is_spent).collect_vec();
        for sighting in &mut *sightings {
            sighting.hidden_area = 0.0;
            sighting.own_area = sighting.area as f64;
        }
        // A blob is larger than its parts, so this order subtracts them before the blob is judged.
        for i in (0..tracks.len()).sorted_by(|&a, &b| occlusions[a].area.total_cmp(&occlusions[b].area)).collect_vec() {
            let whole = tracks[i].iter().map(|&member| &sightings[member]).filter(|sighting| !sighting.touches_border);
            let (shared, own): (Vec<_>, Vec<_>) = whole.partition(|s| s.hidden_area >= ACCOUNTED_SHARE * s.area as f64);
            occlusions[i].is_merged |= spent[i] || shared.len() > own.len() && own.len() < 3.max(shared.len() / 4);
            for &occluder in
                occlusions[i].occluders.iter().filter(|_| !occlusions[i].is_merged && !occlusions[i].is_cloud)
            {
                sightings[occluder].add_occluded(occlusions[i].area);
            }
        }
        for sighting in &mut *sightings {
            sighting.clean = !sighting.touches_border && sighting.hidden_area < MERGED_SHARE * sighting.area as f64;
        }
    }
    let flickering = dust::flicker(sightings, tracks);
    for (occlusion, members, flickers) in itertools::izip!(&mut occlusions, tracks, flickering) {
        occlusion.flickers = flickers;
        (occlusion.area, occlusion.size_from) = estimate_area(sightings, members);
    }
    occlusions
}

/// Marks the shorter of two tracks of one object as merged, and takes them off each other's occluders. A track of the
/// same size that lies on another's path, and is not seen beside it, is the same object.
fn mark_duplicates(occlusions: &mut [Occlusion], sightings: &[Sighting], tracks: &[Vec<usize>]) {
    let areas = occlusions.iter().map(|occlusion| occlusion.area).collect_vec();
    let holder = |occluder: usize| sightings[occluder].track_index();
    let coexist = |a: usize, b: usize| {
        let in_frame_of =
            |i: usize| tracks[b].binary_search_by_key(&sightings[i].frame, |&j| sightings[j].frame).is_ok();
        tracks[a].iter().filter(|&&i| in_frame_of(i)).nth(1).is_some()
    };
    for (own, occlusion) in occlusions.iter_mut().enumerate() {
        let alike = |area: f64| area < SAME_AREA_RATIO * areas[own] && areas[own] < SAME_AREA_RATIO * area;
        let is_duplicate = |occluder: &mut usize| {
            alike(sightings[*occluder].area as f64)
                && holder(*occluder).is_some_and(|other| alike(areas[other]) && !coexist(own, other))
        };
        let duplicates = occlusion.occluders.extract_if(.., is_duplicate).filter_map(holder).counts();
        let is_longer = |other: usize| (tracks[other].len(), own) > (tracks[own].len(), other);
        occlusion.is_merged = duplicates.into_iter().any(|(other, met)| met >= 2 && is_longer(other));
    }
}

/// Estimates an object's area from the best kind of sighting that its track has, and returns the area with that kind.
pub fn estimate_area(sightings: &[Sighting], members: &[usize]) -> (f64, SizeFrom) {
    let own = || members.iter().map(|&i| &sightings[i]);
    let left = |s: &Sighting| s.own_area.max((1.0 - ACCOUNTED_SHARE) * s.area as f64);
    // Objects on no track only ever add to a blob, so the estimate is taken from the smallest.
    let from_blobs = || own().filter(|s| !s.touches_border).map(left).reduce(f64::min);
    median(own().filter(|s| s.clean).map(|s| s.area as f64 + s.joined_area))
        .map(|area| (area, SizeFrom::Clean))
        .or_else(|| Some((from_blobs()?, SizeFrom::Blobs)))
        .unwrap_or_else(|| (own().map(left).fold(0.0, f64::max), SizeFrom::Border))
}

/// Follows one track through its gaps and beyond its ends, and records what occludes it there.
fn trace(
    frames: &[Frame],
    sightings: &[Sighting],
    members: &[usize],
    view: &Roi,
    plume_speed: Option<f64>,
) -> Occlusion {
    let (area, size_from) = estimate_area(sightings, members);
    let mut occlusion = Occlusion { area, size_from, ..Occlusion::default() };
    if members.len() < 3 {
        return occlusion;
    }
    let reliable = most_reliable(sightings, members);
    let points = reliable.iter().map(|s| (s.tick as f64, s.place())).collect_vec();
    let radius = track::Sighting::diameter_of(area) / 2.0;
    occlusion.is_cloud = dust::is_cloud(&reliable, 2.0 * radius, plume_speed);
    let predict = |frame: &Frame| {
        let next = points.partition_point(|point| point.0 < frame.tick as f64);
        let from = next.saturating_sub(3).min(points.len().saturating_sub(6));
        let Some(motion) = LinearMotion::fit(&points[from..points.len().min(from + 6)]) else {
            return Prediction::OutOfView;
        };
        let [x, y] = motion.at(frame.tick as f64);
        let reach = (0.5 * radius).max(1.0);
        let places = [[x, y], [x - reach, y], [x + reach, y], [x, y - reach], [x, y + reach]];
        let mut regions =
            places.into_iter().filter(|&place| view.contains(place, 0.0)).filter_map(|place| frame.sighting_at(place));
        match regions.find(|&region| SAME_AREA_RATIO * sightings[region].area as f64 >= area) {
            Some(occluder) => Prediction::Occluded(occluder),
            None if view.contains([x, y], radius) => Prediction::Visible,
            None => Prediction::OutOfView,
        }
    };
    let frame_of = |member: usize| sightings[member].frame as usize;
    let used = |frame: &&Frame| frame.state == State::Used;
    for (&a, &b) in members.iter().tuple_windows() {
        for frame in frames[frame_of(a) + 1..frame_of(b)].iter().filter(used) {
            match predict(frame) {
                Prediction::Occluded(occluder) => occlusion.occluders.push(occluder),
                Prediction::Visible => occlusion.missed.push(frame.frame as usize),
                Prediction::OutOfView => {}
            }
        }
    }
    let before = frames[..frame_of(members[0])].iter().rev().take(MAX_EXTRAPOLATED_FRAMES).filter(used).collect_vec();
    let after = frames[frame_of(members[members.len() - 1]) + 1..]
        .iter()
        .take(MAX_EXTRAPOLATED_FRAMES)
        .filter(used)
        .collect_vec();
    // Returns the occluders beyond one end, and whether the path then runs on through plain view.
    let extrapolate = |beyond: Vec<&Frame>| {
        let mut occluders = Vec::new();
        let mut unoccluded = 0;
        for frame in beyond {
            match predict(frame) {
                Prediction::Occluded(occluder) => {
                    occluders.push(occluder);
                    unoccluded = 0;
                }
                Prediction::Visible => unoccluded += 1,
                Prediction::OutOfView => break,
            }
            if unoccluded == MAX_UNOCCLUDED_FRAMES {
                return (occluders, true);
            }
        }
        (occluders, false)
    };
    let are_no_larger = |occluders: &[usize]| occluders.iter().all(|&i| (sightings[i].area as f64) < 1.5 * area);
    let (earlier_occluders, is_born) = extrapolate(before);
    let (later_occluders, vanishes) = extrapolate(after);
    occlusion.starts_mid_view = is_born && are_no_larger(&earlier_occluders);
    occlusion.ends_mid_view = vanishes && are_no_larger(&later_occluders);
    occlusion.occluders.extend(earlier_occluders.iter().chain(&later_occluders));
    Occlusion { is_born, vanishes, earlier_occluders, ..occlusion }
}
