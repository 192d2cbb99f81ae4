//! Finds the regions that hold more than one object, by asking where each track is while it is not seen.

use super::motion::Line;
use super::{Frame, Roi, Sighting, State, dust};
use crate::stats::{Sample, median};
use crate::track;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A region is merged once other tracks make up this share of it, which adds 1.5% to its diameter.
const MERGED: f64 = 0.03;
/// Other tracks account for a region once they make up this share of it.
const ACCOUNTED: f64 = 0.7;
/// Areas within this factor of each other could be one object's.
const ALIKE: f64 = 1.3;
/// How many frames a track is followed beyond each of its ends.
const BEYOND: usize = 40;
/// It is given up there after this many frames in a row in which nothing hides it.
const LOST: usize = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SizeFrom {
    #[default]
    Clean,
    /// What is left of its blobs without the other tracks in them.
    Blobs,
    /// The most that the border let it show.
    Border,
}

/// One track's way through the view.
#[derive(Default)]
pub struct Occlusion {
    pub area: f64,
    pub size_from: SizeFrom,
    /// Whether it only follows other tracks' joint blob, or is a piece of a longer track's object.
    pub is_blob: bool,
    pub is_cloud: bool,
    pub flickers: bool,
    /// Frames between its ends in which it is neither seen nor hidden.
    pub missed: Vec<usize>,
    /// Whether it begins, and whether it ends, where nothing could have hidden it.
    pub mid_view: [bool; 2],
    /// The regions that hide it.
    hosts: Vec<usize>,
}

/// Fills in `hidden_area`, `own_area` and `clean`.
pub fn resolve(
    frames: &[Frame],
    sightings: &mut [Sighting],
    tracks: &[Vec<usize>],
    view: Roi,
    plume: Option<f64>,
) -> Vec<Occlusion> {
    sightings.iter_mut().for_each(|sighting| sighting.clean = !sighting.touches_border);
    let mut passages = Vec::new();
    // Each round takes its sizes and paths from the sightings that the last left clean.
    for _ in 0..3 {
        passages = tracks.iter().map(|members| pass(frames, sightings, members, view, plume)).collect_vec();
        set_twins_aside(&mut passages, sightings, tracks);
        // Once its guests leave next to nothing of a track, it seems small, and would have its turn before them.
        let is_spent = |(passage, members): (&Occlusion, &Vec<usize>)| {
            let spent =
                members.iter().map(|&i| &sightings[i]).filter(|s| s.own_area <= (1.0 - ACCOUNTED) * s.area as f64);
            passage.size_from == SizeFrom::Blobs && 2 * spent.count() > members.len()
        };
        let spent = passages.iter().zip(tracks).map(is_spent).collect_vec();
        sightings
            .iter_mut()
            .for_each(|sighting| (sighting.hidden_area, sighting.own_area) = (0.0, sighting.area as f64));
        // A blob is larger than its parts, so they have their turn before it does.
        for i in (0..tracks.len()).sorted_by(|&a, &b| passages[a].area.total_cmp(&passages[b].area)).collect_vec() {
            let whole = tracks[i].iter().map(|&member| &sightings[member]).filter(|sighting| !sighting.touches_border);
            let (shared, own): (Vec<_>, Vec<_>) = whole.partition(|s| s.hidden_area >= ACCOUNTED * s.area as f64);
            passages[i].is_blob |= spent[i] || shared.len() > own.len() && own.len() < 3.max(shared.len() / 4);
            for &host in passages[i].hosts.iter().filter(|_| !passages[i].is_blob && !passages[i].is_cloud) {
                sightings[host].add_guest(passages[i].area);
            }
        }
        for sighting in &mut *sightings {
            sighting.clean = !sighting.touches_border && sighting.hidden_area < MERGED * sighting.area as f64;
        }
    }
    for (passage, members, flickers) in itertools::izip!(&mut passages, tracks, dust::flicker(sightings, tracks)) {
        passage.flickers = flickers;
        (passage.area, passage.size_from) = size(sightings, members);
    }
    passages
}

/// A track of the same size that lies on this one's path, and is not seen beside it, is the same object.
/// Only the longer piece counts.
fn set_twins_aside(passages: &mut [Occlusion], sightings: &[Sighting], tracks: &[Vec<usize>]) {
    let areas = passages.iter().map(|passage| passage.area).collect_vec();
    let holder = |host: usize| sightings[host].track.map(|number| number as usize - 1);
    let coexist = |a: usize, b: usize| {
        let in_frame_of =
            |i: usize| tracks[b].binary_search_by_key(&sightings[i].frame, |&j| sightings[j].frame).is_ok();
        tracks[a].iter().filter(|&&i| in_frame_of(i)).nth(1).is_some()
    };
    for (own, passage) in passages.iter_mut().enumerate() {
        let alike = |area: f64| area < ALIKE * areas[own] && areas[own] < ALIKE * area;
        let is_twin = |host: &mut usize| {
            alike(sightings[*host].area as f64)
                && holder(*host).is_some_and(|other| alike(areas[other]) && !coexist(own, other))
        };
        let twins = passage.hosts.extract_if(.., is_twin).filter_map(holder).counts();
        let is_longer = |other: usize| (tracks[other].len(), own) > (tracks[own].len(), other);
        passage.is_blob = twins.into_iter().any(|(other, met)| met >= 2 && is_longer(other));
    }
}

fn size(sightings: &[Sighting], members: &[usize]) -> (f64, SizeFrom) {
    let own = || members.iter().map(|&i| &sightings[i]);
    let left = |s: &Sighting| s.own_area.max((1.0 - ACCOUNTED) * s.area as f64);
    // Objects on no track only ever add to a blob, so the estimate is taken from the smaller ones.
    let from_blobs = || Sample::unweighted(own().filter(|s| !s.touches_border).map(left)).quantile(0.25);
    median(own().filter(|s| s.clean).map(|s| s.area as f64))
        .map(|area| (area, SizeFrom::Clean))
        .or_else(|| Some((from_blobs()?, SizeFrom::Blobs)))
        .unwrap_or_else(|| (own().map(left).fold(0.0, f64::max), SizeFrom::Border))
}

/// The sightings whose centres can be trusted most, if there are enough for a line with an error.
pub fn steadiest<'a>(sightings: &'a [Sighting], members: &[usize]) -> Vec<&'a Sighting> {
    let keeping =
        |keep: fn(&Sighting) -> bool| members.iter().map(|&i| &sightings[i]).filter(|s| keep(s)).collect_vec();
    Some(keeping(|s| s.clean))
        .filter(|clean| clean.len() >= 3)
        .or_else(|| Some(keeping(|s| !s.touches_border)).filter(|whole| whole.len() >= 2))
        .unwrap_or_else(|| keeping(|_| true))
}

fn pass(frames: &[Frame], sightings: &[Sighting], members: &[usize], view: Roi, plume: Option<f64>) -> Occlusion {
    let (area, size_from) = size(sightings, members);
    let mut passage = Occlusion { area, size_from, ..Occlusion::default() };
    if members.len() < 3 {
        return passage;
    }
    let steadiest = steadiest(sightings, members);
    let points = steadiest.iter().map(|s| (s.tick as f64, s.place())).collect_vec();
    let radius = track::Sighting::diameter_of(area) / 2.0;
    passage.is_cloud = dust::is_cloud(&steadiest, 2.0 * radius, plume);
    // None if it is out of sight, or else the region that hides it, if any.
    let look = |frame: &Frame| {
        let next = points.partition_point(|point| point.0 < frame.tick as f64);
        let from = next.saturating_sub(3).min(points.len().saturating_sub(6));
        let [x, y] = Line::fit(&points[from..points.len().min(from + 6)])?.at(frame.tick as f64);
        let reach = (0.5 * radius).max(1.0);
        let places = [[x, y], [x - reach, y], [x + reach, y], [x, y - reach], [x, y + reach]];
        let mut regions =
            places.into_iter().filter(|&place| view.holds(place, 0.0)).filter_map(|place| frame.at(place));
        let host = regions.find(|&host| ALIKE * sightings[host].area as f64 >= area);
        (host.is_some() || view.holds([x, y], radius)).then_some(host)
    };
    let frame_of = |member: usize| sightings[member].frame as usize;
    let used = |frame: &&Frame| frame.state == State::Used;
    for (&a, &b) in members.iter().tuple_windows() {
        for frame in frames[frame_of(a) + 1..frame_of(b)].iter().filter(used) {
            match look(frame) {
                Some(Some(host)) => passage.hosts.push(host),
                Some(None) => passage.missed.push(frame.frame as usize),
                None => {}
            }
        }
    }
    let before = frames[..frame_of(members[0])].iter().rev().take(BEYOND).filter(used).collect_vec();
    let after = frames[frame_of(members[members.len() - 1]) + 1..].iter().take(BEYOND).filter(used).collect_vec();
    for (end, beyond) in [before, after].into_iter().enumerate() {
        let (mut unhidden, hosts) = (0, passage.hosts.len());
        for host in beyond.into_iter().map_while(look) {
            passage.hosts.extend(host);
            unhidden = if host.is_some() { 0 } else { unhidden + 1 };
            if unhidden == LOST {
                passage.mid_view[end] =
                    passage.hosts[hosts..].iter().all(|&host| (sightings[host].area as f64) < 1.5 * area);
                break;
            }
        }
    }
    passage
}
