//! Recovers the fragments that a crowd hides for nearly all of the view, and that show alone only once or twice where
//! the plume has thinned. So few sightings make no track, but the masks hold more evidence: a real fragment's path is
//! covered by some region in nearly every frame, and a false speck's is not.
//!
//! A sighting is one region of one frame's mask. A track is a list of indices into the sightings.

use super::frames::{Frame, State};
use super::motion::LinearMotion;
use super::roi::Roi;
use super::sighting::{Sighting, most_reliable};
use crate::stats::Sample;
use itertools::{Itertools, iproduct};
use rstar::RTree;
use rstar::primitives::GeomWithData;

/// A smaller region that is seen once could as well be noise.
const MIN_AREA: i64 = 5;
/// A region that holds the object and another has at least this many times its area.
const MIN_OCCLUDER_RATIO: f64 = 1.2;
/// A glimpse's velocity is sought around those of this many of the nearest tracks, within so many standard deviations.
const NEIGHBOURS: usize = 16;
const SEARCH_SDS: f64 = 2.5;
/// The coarse search has at most this many steps to either side, of one pixel a frame or more.
const MAX_COARSE_STEPS: i32 = 16;
/// The coarse search looks this many frames either way, and passes this many velocities on to the fine one.
const COARSE_FRAMES: usize = 4;
const MAX_REFINED: usize = 12;
/// A path is followed for this many frames either way, and must be covered in this many.
const FINE_FRAMES: usize = 20;
const MIN_COVERED_FRAMES: usize = 4;
/// With a greater share of its sightings on no track, a video is noise or too crowded, and nothing is recovered.
const MAX_STRAY_SHARE: f64 = 0.2;

/// A recovered fragment.
pub struct Glimpse {
    /// Its sightings, in order.
    pub members: Vec<usize>,
    /// The velocity of its path in pixels a frame, and the spread of its neighbours' speeds, which is that path's
    /// error.
    pub velocity: [f64; 2],
    pub speed_error: f64,
}

/// One trial of a straight path through a sighting.
struct Path {
    velocity: [f64; 2],
    covered: usize,
    /// The other stray sightings that lie on the path, and have about the same area.
    strays: Vec<usize>,
}

struct Search<'a> {
    frames: &'a [Frame],
    sightings: &'a [Sighting],
    view: &'a Roi,
    /// Whether each sighting is an object that no track accounts for.
    is_stray: Vec<bool>,
}

/// Finds the glimpses among the sightings that are on no track of three or more. `plume` are the tracks of the
/// fragments that are known.
pub fn find(
    frames: &[Frame],
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    plume: &[usize],
    view: &Roi,
) -> Vec<Glimpse> {
    let is_stray = |s: &Sighting| {
        let is_free = s.track_index().is_none_or(|track| tracks[track].len() < 3);
        is_free && s.area >= MIN_AREA && !s.touches_border && s.hidden_area < 0.3 * s.area as f64
    };
    let mut search = Search { frames, sightings, view, is_stray: sightings.iter().map(is_stray).collect() };
    let strays = search.is_stray.iter().positions(|&is_stray| is_stray).collect_vec();
    if plume.len() < NEIGHBOURS || strays.len() as f64 > MAX_STRAY_SHARE * sightings.len() as f64 {
        return vec![];
    }
    let mut known = vec![vec![]; frames.len()];
    for &track in plume {
        let line = LinearMotion::through(&most_reliable(sightings, &tracks[track]));
        for (line, &i) in iproduct!(line, &tracks[track]) {
            known[sightings[i].frame as usize].push(GeomWithData::new(sightings[i].place(), line.velocity));
        }
    }
    let mut glimpses = Vec::new();
    for of_frame in strays.chunk_by(|&a, &b| sightings[a].frame == sightings[b].frame).rev() {
        let tree = RTree::bulk_load(std::mem::take(&mut known[sightings[of_frame[0]].frame as usize]));
        for &stray in of_frame.iter().filter(|_| tree.size() >= NEIGHBOURS) {
            let near = tree.nearest_neighbor_iter(sightings[stray].place()).take(NEIGHBOURS).map(|point| point.data);
            if search.is_stray[stray]
                && let Some(glimpse) = search.explain(stray, &near.collect_vec())
            {
                glimpse.members.iter().for_each(|&i| search.is_stray[i] = false);
                glimpses.push(glimpse);
            }
        }
    }
    glimpses
}

impl Search<'_> {
    /// The best path through a stray sighting, by a coarse and then a fine search around its neighbours' velocities.
    fn explain(&self, stray: usize, neighbours: &[[f64; 2]]) -> Option<Glimpse> {
        let samples = [0, 1].map(|axis| Sample::unweighted(neighbours.iter().map(|velocity| velocity[axis])));
        let mean = samples.each_ref().map(|sample| sample.mean().unwrap_or_default());
        let spread = samples.each_ref().map(|sample| sample.spread().unwrap_or_default().max(0.5));
        let step = spread.map(|spread| (SEARCH_SDS * spread / f64::from(MAX_COARSE_STEPS)).max(1.0));
        let [across, down] = [0, 1].map(|axis| (SEARCH_SDS * spread[axis] / step[axis]).ceil() as i32);
        let score = |path: &Path| {
            let [x, y] = [0, 1].map(|axis| (path.velocity[axis] - mean[axis]) / spread[axis]);
            4.0 * path.strays.len() as f64 - 0.5 * (x * x + y * y)
        };
        let around = |centre: [f64; 2], (x, y): (i32, i32), share: f64| {
            [centre[0] + f64::from(x) * share * step[0], centre[1] + f64::from(y) * share * step[1]]
        };
        let coarse = iproduct!(-across..=across, -down..=down)
            .filter_map(|offset| self.follow(stray, around(mean, offset, 1.0), COARSE_FRAMES, 1))
            .k_largest_by(MAX_REFINED, |a, b| score(a).total_cmp(&score(b)));
        let best = iproduct!(coarse.map(|path| path.velocity), iproduct!(-2..=2, -2..=2))
            .filter_map(|(centre, offset)| self.follow(stray, around(centre, offset, 0.25), FINE_FRAMES, 2))
            .filter(|path| path.covered >= MIN_COVERED_FRAMES)
            .max_by(|a, b| score(a).total_cmp(&score(b)))?;
        let members = best.strays.into_iter().chain([stray]).sorted().collect();
        Some(Glimpse { members, velocity: best.velocity, speed_error: spread[0].hypot(spread[1]) })
    }

    /// Follows a straight path for `reach` frames either way. Returns `None` if it is bare in more than `allowed`
    /// frames.
    fn follow(&self, stray: usize, velocity: [f64; 2], reach: usize, mut allowed: usize) -> Option<Path> {
        let origin = &self.sightings[stray];
        let radius = origin.equivalent_diameter / 2.0;
        let nearby = (1..=reach as i64).flat_map(|gap| [origin.frame - gap, origin.frame + gap]);
        let mut path = Path { velocity, covered: 0, strays: vec![] };
        for frame in nearby.filter_map(|number| self.frames.get(usize::try_from(number).ok()?)) {
            let [x, y] = [0, 1].map(|axis| origin.place()[axis] + velocity[axis] * (frame.tick - origin.tick) as f64);
            if frame.state != State::Used || !self.view.contains([x, y], 0.0) {
                continue;
            }
            let is_itself = |&i: &usize| {
                let found = &self.sightings[i];
                let is_alike = found.area <= 2 * origin.area && origin.area <= 2 * found.area;
                self.is_stray[i] && is_alike && (found.x - x).hypot(found.y - y) < 1.0 + radius / 2.0
            };
            let could_hide = |&i: &usize| self.sightings[i].area as f64 >= MIN_OCCLUDER_RATIO * origin.area as f64;
            let cover = frame.sighting_at([x, y]);
            path.strays.extend(cover.filter(is_itself));
            if cover.is_some_and(|i| is_itself(&i) || could_hide(&i)) {
                path.covered += 1;
            } else {
                allowed = allowed.checked_sub(1)?;
            }
        }
        Some(path)
    }
}
