//! Takes one video's sightings to its tracks: it links them, resolves occlusions, splits and break-ups, and says what
//! each track is.
//!
//! A sighting is one region of one frame's mask. The plume is the pellet's fragments as they fly together.

use super::frames::{self, Frame};
use super::glimpses::{self, Glimpse};
use super::occlusion::{self, Occlusion, SizeFrom};
use super::selection::{Anchor, Selection};
use super::sighting::Sighting;
use super::status::Status;
use super::tracks::{self, Track};
use super::{blur, breakup, dust, motion, noise, pellet, scenery, splits};
use crate::stats::median;
use crate::track;
use itertools::{Itertools, izip};
use std::collections::HashMap;
use std::mem::take;

/// An anchor names a track whose centroid passes within its radius and this many pixels.
const ANCHOR_TOLERANCE: f64 = 3.0;

/// A video's tracks, with all that was found out on the way. The last three fields have an entry for each track.
pub struct Tracking {
    pub frames: Vec<Frame>,
    pub sightings: Vec<Sighting>,
    /// The share of each sighting that is scenery.
    pub scenery: Vec<f64>,
    pub tracks: Vec<Track>,
    /// The indices of each track's sightings.
    pub members: Vec<Vec<usize>>,
    pub occlusions: Vec<Occlusion>,
}

impl Tracking {
    /// `frames` are all of a video's frames, in order, and `sightings` are what [`Frame::observe`] found in them.
    pub fn new(mut frames: Vec<Frame>, mut sightings: Vec<Sighting>, selection: &Selection) -> Self {
        frames::count_periods(&mut frames);
        sightings.iter_mut().for_each(|sighting| sighting.tick = frames[sighting.frame as usize].tick);
        let mut members = link(&mut sightings);
        let plume_speed = motion::plume_speed(&sightings, &members);
        let mut occlusions = occlusion::resolve(&frames, &mut sightings, &members, &selection.view, plume_speed);
        let parents = breakup::separate(&sightings, &mut members, &occlusions);
        if members.len() > occlusions.len() {
            set_track_numbers(&mut sightings, &members);
            occlusions = occlusion::resolve(&frames, &mut sightings, &members, &selection.view, plume_speed);
        }
        let pieces = splits::join(&mut sightings, &members);
        let scenery = scenery::shares(&frames, &sightings);
        for (occlusion, members, is_piece) in izip!(&mut occlusions, &members, pieces) {
            occlusion.is_merged |= is_piece;
            occlusion.flickers |= scenery::flickers(&sightings, members, &scenery);
            (occlusion.area, occlusion.size_from) = occlusion::estimate_area(&sightings, members);
        }
        // A parent's pieces seem to be hidden in it, but they are its own area.
        for &parent in parents.iter().flatten() {
            let whole = members[parent].iter().map(|&i| &sightings[i]).filter(|s| !s.touches_border);
            occlusions[parent].area = median(whole.map(|s| s.area as f64)).unwrap_or(occlusions[parent].area);
        }
        let describe =
            |(members, occlusion): (&Vec<usize>, _)| Track::new(&frames, &sightings, members, occlusion, plume_speed);
        let tracks = members.iter().zip(&occlusions).map(describe).collect();
        let mut tracking = Self { frames, sightings, scenery, tracks, members, occlusions };
        tracking.classify(&parents);
        tracking.add_glimpses(selection, plume_speed);
        tracking.renumber();
        let shortenings = blur::correct(&mut tracking.tracks, &tracking.members, &tracking.sightings);
        tracking.apply_selection(selection);
        tracks::estimate_volumes(&mut tracking.tracks, &tracking.members, &tracking.sightings, &shortenings);
        tracking
    }

    /// Gives the statuses that depend on other tracks: noise, parents and the pellet.
    fn classify(&mut self, parents: &[Option<usize>]) {
        let chance = noise::chance_tracks(&self.sightings, &self.members, &self.occlusions);
        for (track, is_chance, parent) in izip!(&mut self.tracks, chance, parents) {
            track.parent = parent.map(|parent| parent as i64 + 1);
            if is_chance && track.status == Status::Fragment {
                track.status = Status::Noise;
            }
        }
        for &parent in parents.iter().flatten() {
            self.tracks[parent].status = Status::Parent;
        }
        if let Some(pellet) = pellet::find(&self.tracks) {
            self.tracks[pellet].status = Status::Pellet;
        }
    }

    /// Adds the fragments that are seen too seldom to be tracked. A short track gives its sightings up to them.
    fn add_glimpses(&mut self, selection: &Selection, plume_speed: Option<f64>) {
        let plume = self.fragments().collect_vec();
        let found = glimpses::find(&self.frames, &self.sightings, &self.members, &plume, &selection.view);
        for Glimpse { members, velocity, speed_error } in found {
            for short in members.iter().filter_map(|&i| self.sightings[i].track_index()) {
                self.members[short].clear();
            }
            let (area, _) = occlusion::estimate_area(&self.sightings, &members);
            let occlusion = Occlusion { area, size_from: SizeFrom::Glimpse, ..Occlusion::default() };
            let mut track = Track::new(&self.frames, &self.sightings, &members, &occlusion, plume_speed);
            track.status = Status::Fragment;
            if members.len() == 1 {
                track.assume_velocity(&self.frames, velocity, speed_error);
            }
            self.tracks.push(track);
            self.members.push(members);
            self.occlusions.push(occlusion);
        }
    }

    /// Drops the tracks that have lost their sightings, and numbers the others by their first appearance.
    fn renumber(&mut self) {
        let all = izip!(0.., take(&mut self.tracks), take(&mut self.members), take(&mut self.occlusions));
        let kept =
            all.filter(|(_, _, members, _)| !members.is_empty()).sorted_by_key(|(_, track, ..)| track.first_frame);
        let old_indices: Vec<i64>;
        (old_indices, self.tracks, self.members, self.occlusions) = kept.multiunzip();
        let new_numbers: HashMap<i64, i64> = old_indices.into_iter().map(|index| index + 1).zip(1..).collect();
        for (number, track) in (1..).zip(&mut self.tracks) {
            track.track = number;
            track.parent = track.parent.map(|parent| new_numbers[&parent]);
        }
        set_track_numbers(&mut self.sightings, &self.members);
    }

    /// Takes out the fragments that the user finds too small, or has rejected.
    fn apply_selection(&mut self, selection: &Selection) {
        for track in &mut self.tracks {
            if track.status == Status::Fragment && track.diameter_px < selection.min_diameter {
                track.status = Status::Small;
            }
        }
        for &anchor in &selection.rejected {
            if let Some(track) = self.track_at(anchor) {
                self.tracks[track].status = Status::Rejected;
            }
        }
    }

    /// The index of the track that passes nearest to an anchor. A track that has no sighting in that frame is
    /// interpolated, since a new mask may lack it there.
    fn track_at(&self, anchor: Anchor) -> Option<usize> {
        let tick = self.frames.get(anchor.frame as usize)?.tick;
        let distance = |(index, members): (usize, &Vec<usize>)| {
            let next = members.partition_point(|&i| self.sightings[i].tick < tick);
            let after = &self.sightings[*members.get(next)?];
            let before = if after.tick == tick { after } else { &self.sightings[members[next.checked_sub(1)?]] };
            let along = (tick - before.tick) as f64 / (after.tick - before.tick).max(1) as f64;
            let x = before.x + along * (after.x - before.x);
            let y = before.y + along * (after.y - before.y);
            let distance = (x - f64::from(anchor.x)).hypot(y - f64::from(anchor.y));
            (distance <= self.tracks[index].diameter_px / 2.0 + ANCHOR_TOLERANCE).then_some((distance, index))
        };
        let nearest = self.members.iter().enumerate().filter_map(distance).min_by(|a, b| a.0.total_cmp(&b.0));
        nearest.map(|(_, index)| index)
    }

    /// The indices of the tracks that are fragments.
    pub fn fragments(&self) -> impl Iterator<Item = usize> + Clone + '_ {
        (0..self.tracks.len()).filter(|&i| self.tracks[i].status == Status::Fragment)
    }
}

/// Tracks all sightings but the speckle around dust, and sets their `track`. Returns the indices of each track's
/// sightings.
fn link(sightings: &mut [Sighting]) -> Vec<Vec<usize>> {
    let tracked = dust::speckle(sightings).into_iter().positions(|speckle| !speckle).collect_vec();
    let point = |s: &Sighting| track::Sighting { frame: s.tick, x: s.x, y: s.y, area: s.area as f64 };
    let points = tracked.iter().map(|&i| point(&sightings[i])).collect_vec();
    let numbers = track::link(&points);
    let mut members: Vec<Vec<usize>> = Vec::new();
    for (i, number) in tracked.into_iter().zip(numbers) {
        sightings[i].track = number;
        if let Some(number) = number {
            members.resize(members.len().max(number as usize), vec![]);
            members[number as usize - 1].push(i);
        }
    }
    members
}

/// Sets each sighting's `track` by the position of its track in `members`.
fn set_track_numbers(sightings: &mut [Sighting], members: &[Vec<usize>]) {
    sightings.iter_mut().for_each(|sighting| sighting.track = None);
    for (number, members) in (1..).zip(members) {
        members.iter().for_each(|&i| sightings[i].track = Some(number));
    }
}
