//! Tells fragments, which are compact and keep their size, from clouds of dust and from specks of noise.
//!
//! A sighting is one region of one frame's mask. The plume is the pellet's fragments as they fly together. A speck is a
//! region of only a few pixels.

use super::motion::Travel;
use super::sighting::Sighting;
use crate::stats::median;
use itertools::Itertools;
use rstar::RTree;
use rstar::primitives::GeomWithData;

/// No region less than this many pixels across is taken for a cloud.
const MIN_CLOUD_DIAMETER: f64 = 20.0;
/// A region with this many pieces in a row is ragged. A ring, which is how a clear fragment may show, has under 2.
const MIN_CLOUD_RAGGEDNESS: f64 = 2.5;
/// The largest area of a speck.
const MAX_SPECK_AREA: i64 = 8;
/// Noise in one place is taken to last this many frames either way.
const NOISE_FRAMES: i64 = 15;
/// A cloud has at least this many crowded specks around it.
const MIN_HALO_SPECKS: usize = 20;
/// A speck is crowded if this many of its nearest neighbours are specks within `CROWD_RADIUS` pixels.
const CROWD_NEIGHBOURS: usize = 4;
const CROWD_RADIUS: f64 = 40.0;

/// Whether a track's sightings are a cloud of dust: large, and either ragged or lagging behind the plume while they
/// steadily swell or fade. A fragment that turns edge-on fades too, but keeps up. `plume_speed` is in pixels a frame.
pub fn is_cloud(sightings: &[&Sighting], diameter: f64, plume_speed: Option<f64>) -> bool {
    let speed = Travel::of(sightings, diameter).speed;
    let lags = speed < diameter && plume_speed.is_none_or(|plume_speed| speed < 0.6 * plume_speed);
    let areas = sightings.iter().filter(|s| !s.touches_border).map(|s| s.area as f64).collect_vec();
    let growths = areas.iter().tuple_windows().filter(|(a, b)| b > a).count();
    let steady = areas.len() >= 6 && 5 * growths.min(areas.len() - 1 - growths) < areas.len();
    let changes = steady && (areas[areas.len() - 1] / areas[0]).ln().abs() > 2f64.ln();
    let ragged = median(sightings.iter().map(|s| s.raggedness)).is_some_and(|pieces| pieces >= MIN_CLOUD_RAGGEDNESS);
    diameter >= MIN_CLOUD_DIAMETER && (ragged || (changes && lags))
}

/// For each sighting, whether it is one of the specks that noise makes where a cloud is about as dark as the threshold.
/// Such specks are so many that they would line up into tracks. `sightings` are sorted by frame.
pub fn speckle(sightings: &[Sighting]) -> Vec<bool> {
    let frames = || sightings.chunk_by(|a, b| a.frame == b.frame);
    let is_core = |s: &&Sighting| s.equivalent_diameter >= MIN_CLOUD_DIAMETER && s.raggedness >= MIN_CLOUD_RAGGEDNESS;
    let has_cloud = |all: &&[Sighting]| {
        let Some(core) = all.iter().filter(is_core).max_by_key(|s| s.area) else { return false };
        let is_around = |s: &Sighting| (s.x - core.x).hypot(s.y - core.y) < 0.75 * core.major_axis;
        crowded_specks(all).into_iter().zip(*all).filter(|&(crowded, s)| crowded && is_around(s)).count()
            >= MIN_HALO_SPECKS
    };
    let cloudy = frames().filter(has_cloud).map(|all| all[0].frame).collect_vec();
    let in_frame = |all: &[Sighting]| {
        let next = cloudy.get(cloudy.partition_point(|&frame| frame < all[0].frame - NOISE_FRAMES));
        if next.is_some_and(|&frame| frame <= all[0].frame + NOISE_FRAMES) {
            crowded_specks(all)
        } else {
            vec![false; all.len()]
        }
    };
    frames().flat_map(in_frame).collect()
}

/// For each of one frame's sightings, whether it is a speck in a crowd of specks.
fn crowded_specks(frame: &[Sighting]) -> Vec<bool> {
    let tree = RTree::bulk_load(frame.iter().map(|s| GeomWithData::new(s.place(), s.area <= MAX_SPECK_AREA)).collect());
    let among_specks = |s: &Sighting| {
        let near = tree.nearest_neighbor_iter_with_distance_2(s.place()).take(CROWD_NEIGHBOURS + 2);
        near.filter(|(point, square)| point.data && *square <= CROWD_RADIUS * CROWD_RADIUS).count() > CROWD_NEIGHBOURS
    };
    frame.iter().map(|s| s.area <= MAX_SPECK_AREA && among_specks(s)).collect()
}

/// For each track, whether it only strings together specks that come and go in the same places, as they do along the
/// edge of something dark. A fragment seldom passes just where another has been.
pub fn flicker(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Vec<bool> {
    let pixel = |s: &Sighting| [s.x.round() as i64, s.y.round() as i64];
    let specks = sightings.iter().filter(|s| s.area <= MAX_SPECK_AREA).into_group_map_by(|s| pixel(s));
    let recurs = |s: &Sighting| {
        let [x, y] = pixel(s);
        let mut near = (x - 1..=x + 1).cartesian_product(y - 1..=y + 1).filter_map(|(x, y)| specks.get(&[x, y]));
        near.any(|others| {
            let recent = &others[others.partition_point(|other| other.frame < s.frame - NOISE_FRAMES)..];
            recent.iter().take_while(|other| other.frame <= s.frame + NOISE_FRAMES).any(|other| other.track != s.track)
        })
    };
    let flickers = |members: &Vec<usize>| {
        let own = members.iter().map(|&i| &sightings[i]);
        4 * own.filter(|s| s.area <= MAX_SPECK_AREA && recurs(s)).count() >= 3 * members.len()
    };
    tracks.iter().map(flickers).collect()
}
