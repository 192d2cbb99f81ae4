//! Tells shards, which are compact and keep their size, from clouds of dust and from noise.

use super::Sighting;
use crate::stats::median;
use itertools::Itertools;
use rstar::RTree;

/// No region less than this many pixels across is taken for a cloud.
const SMALLEST: f64 = 20.0;
/// A ring, which is how a clear shard may show, has a raggedness below 2.
const RAGGED: f64 = 2.5;
/// The largest area of a speck.
const SPECK: i64 = 8;
/// Noise in one place is taken to last this many frames either way.
const LINGERS: i64 = 15;
/// A speck is speckle if this many of its nearest neighbours lie within `NEAR` pixels, and nearly all are specks.
const NEIGHBOURS: usize = 4;
const NEAR: f64 = 40.0;

/// Whether a track is ragged, or creeps along while it steadily swells or fades.
pub fn is_cloud(sightings: &[&Sighting], diameter: f64, step: f64) -> bool {
    let areas = sightings.iter().filter(|s| !s.touches_border).map(|s| s.area as f64).collect_vec();
    let growths = areas.iter().tuple_windows().filter(|(a, b)| b > a).count();
    let steady = areas.len() >= 6 && 5 * growths.min(areas.len() - 1 - growths) < areas.len();
    let changes = steady && (areas[areas.len() - 1] / areas[0]).ln().abs() > 2f64.ln();
    let ragged = median(sightings.iter().map(|s| s.raggedness)).is_some_and(|pieces| pieces >= RAGGED);
    diameter >= SMALLEST && (ragged || (changes && step < diameter))
}

/// Which sightings are the specks that noise makes where a cloud is about as dark as the threshold.
/// They are so many that they would line up into tracks.
pub fn speckle(sightings: &[Sighting]) -> Vec<bool> {
    let is_core = |s: &&Sighting| s.equivalent_diameter >= SMALLEST && s.raggedness >= RAGGED;
    let cores = sightings.iter().filter(is_core).map(|s| s.frame).dedup().collect_vec();
    let in_frame = |all: &[Sighting]| {
        let next = cores.partition_point(|&frame| frame < all[0].frame - LINGERS);
        if cores.get(next).is_none_or(|&frame| frame > all[0].frame + LINGERS) {
            return vec![false; all.len()];
        }
        let point = |s: &Sighting| rstar::primitives::GeomWithData::new(s.place(), s.area <= SPECK);
        let tree = RTree::bulk_load(all.iter().map(point).collect());
        let among_specks = |s: &Sighting| {
            let near = tree.nearest_neighbor_iter_with_distance_2(s.place()).take(NEIGHBOURS + 2);
            near.filter(|(point, square)| point.data && *square <= NEAR * NEAR).count() > NEIGHBOURS
        };
        all.iter().map(|s| s.area <= SPECK && among_specks(s)).collect()
    };
    sightings.chunk_by(|a, b| a.frame == b.frame).flat_map(in_frame).collect()
}

/// Which tracks only string together specks that come and go in the same places, as they do along
/// the edge of something dark. A fragment seldom passes just where another has been.
pub fn flicker(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Vec<bool> {
    let pixel = |s: &Sighting| [s.x.round() as i64, s.y.round() as i64];
    let specks = sightings.iter().filter(|s| s.area <= SPECK).into_group_map_by(|s| pixel(s));
    let recurs = |s: &Sighting| {
        let [x, y] = pixel(s);
        let mut near = (x - 1..=x + 1).cartesian_product(y - 1..=y + 1).filter_map(|(x, y)| specks.get(&[x, y]));
        near.any(|others| {
            let recent = &others[others.partition_point(|other| other.frame < s.frame - LINGERS)..];
            recent.iter().take_while(|other| other.frame <= s.frame + LINGERS).any(|other| other.track != s.track)
        })
    };
    let flickers = |members: &Vec<usize>| {
        let own = members.iter().map(|&i| &sightings[i]);
        4 * own.filter(|s| s.area <= SPECK && recurs(s)).count() >= 3 * members.len()
    };
    tracks.iter().map(flickers).collect()
}
