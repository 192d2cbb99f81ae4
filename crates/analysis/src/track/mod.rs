//! Links sightings into tracks. `docs/tracking.md` has the method and its limits.

pub mod assign;
mod chains;
mod flight;
mod stepwise;
mod wanderers;

use itertools::Itertools;

/// Raise it whenever the tracks change.
pub const REVISION: u32 = 2;
/// With this many objects in flight, what they leave is mostly blobs and specks, which line up by chance.
const PLUME: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sighting {
    pub frame: i64,
    pub x: f64,
    pub y: f64,
    pub area: f64,
}

impl Sighting {
    fn place(&self) -> [f64; 2] {
        [self.x, self.y]
    }

    fn distance(&self, [x, y]: [f64; 2]) -> f64 {
        ((self.x - x).powi(2) + (self.y - y).powi(2)).sqrt()
    }

    fn diameter(&self) -> f64 {
        Self::diameter_of(self.area)
    }

    /// That of a circle.
    pub fn diameter_of(area: f64) -> f64 {
        (4.0 * area / std::f64::consts::PI).sqrt()
    }

    /// Whether the numbers are small enough for distances and frame gaps to be exact and finite.
    fn is_usable(&self) -> bool {
        [self.frame as f64, self.x, self.y, self.area].iter().all(|v| v.abs() < 1e15) && self.area >= 0.0
    }
}

/// The track of each sighting, numbered from 1 by first appearance. The order of the input does
/// not matter.
pub fn link(sightings: &[Sighting]) -> Vec<Option<i64>> {
    let key = |&i: &usize| (sightings[i].frame, sightings[i].x, sightings[i].y, sightings[i].area);
    let order = (0..sightings.len())
        .filter(|&i| sightings[i].is_usable())
        .sorted_by(|a, b| key(a).partial_cmp(&key(b)).expect("usable sightings are finite"))
        .collect_vec();
    let tracks = tracks(&in_pixels(in_steps(order.iter().map(|&i| sightings[i]).collect())));
    let mut numbers = vec![None; sightings.len()];
    for (number, track) in (1..).zip(tracks.iter().sorted_by_key(|track| track[0])) {
        for &member in track {
            numbers[order[member]] = Some(number);
        }
    }
    numbers
}

/// Objects in flight first, and then whatever else can be followed from frame to frame.
fn tracks(sightings: &[Sighting]) -> Vec<Vec<usize>> {
    let (resting, moving): (Vec<_>, Vec<_>) =
        chains::find(sightings).into_iter().partition(|chain| chains::rests(sightings, chain));
    let flights = wanderers::drop_from(sightings, among_others(sightings, &resting, flight::find), &moving);
    let mut rest = among_others(sightings, &flights, stepwise::find);
    if flights.len() >= PLUME {
        rest.retain(|track| track.len() >= 5 || (track.len() >= 3 && chains::rests(sightings, track)));
    }
    [flights, rest].concat()
}

/// The tracks that `find` makes of the sightings that are on none of `tracks`.
fn among_others(
    sightings: &[Sighting],
    tracks: &[Vec<usize>],
    find: fn(&[Sighting]) -> Vec<Vec<usize>>,
) -> Vec<Vec<usize>> {
    let others = owners(sightings, tracks).iter().positions(Option::is_none).collect_vec();
    let found = find(&others.iter().map(|&i| sightings[i]).collect_vec());
    found.into_iter().map(|track| track.into_iter().map(|i| others[i]).sorted_unstable().collect()).collect()
}

fn owners(sightings: &[Sighting], tracks: &[Vec<usize>]) -> Vec<Option<usize>> {
    let mut owners = vec![None; sightings.len()];
    for (number, track) in tracks.iter().enumerate() {
        track.iter().for_each(|&i| owners[i] = Some(number));
    }
    owners
}

/// Magnifies places that are too close together to be pixels, such as metres or shares of the view.
fn in_pixels(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let extent = |axis: usize| {
        sightings.iter().map(|s| s.place()[axis]).minmax().into_option().map_or(0.0, |(low, high)| high - low)
    };
    let busiest = sightings.chunk_by(|a, b| a.frame == b.frame).map(<[_]>::len).max().unwrap_or(0);
    let length = extent(0).max(extent(1));
    if busiest >= 2 && length > 1e-9 && length * length < 4.0 * busiest as f64 {
        let scale = 1000.0 / length;
        // Areas may still be counts of pixels.
        let area_scale = if sightings.iter().all(|s| s.area < length * length) { scale * scale } else { 1.0 };
        for s in &mut sightings {
            (s.x, s.y, s.area) = (s.x * scale, s.y * scale, s.area * area_scale);
        }
    }
    sightings
}

/// Renumbers sorted sightings whose frames go up by tens, or by about 33, to go up by ones.
fn in_steps(mut sightings: Vec<Sighting>) -> Vec<Sighting> {
    let steps =
        sightings.iter().map(|sighting| sighting.frame).dedup().tuple_windows().map(|(a, b)| b - a).collect_vec();
    // Two frames alone say nothing of the usual step.
    let unit = steps.iter().copied().min().filter(|_| steps.len() >= 2).unwrap_or(1);
    let mut frame = 0;
    for (same, step) in sightings.chunk_by_mut(|a, b| a.frame == b.frame).zip([0].into_iter().chain(steps)) {
        frame += (step + unit / 2) / unit;
        same.iter_mut().for_each(|sighting| sighting.frame = frame);
    }
    sightings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;
    use rand::{Rng, SeedableRng};

    fn flight(frames: impl IntoIterator<Item = i64>, from: [f64; 2], step: [f64; 2]) -> Vec<Sighting> {
        let at = |frame: i64| Sighting {
            frame,
            x: from[0] + step[0] * frame as f64,
            y: from[1] + step[1] * frame as f64,
            area: 20.0,
        };
        frames.into_iter().map(at).collect()
    }

    fn numbers(sightings: &[Sighting]) -> Vec<i64> {
        link(sightings).into_iter().map(|track| track.unwrap_or(0)).collect()
    }

    #[test]
    fn crossing_fast_objects_keep_their_tracks() {
        let sightings = [flight(0..9, [0.0, 0.0], [75.0, 10.0]), flight(0..9, [5.0, 80.0], [75.0, -10.0])].concat();
        assert_eq!(numbers(&sightings), [[1; 9], [2; 9]].concat());
    }

    #[test]
    fn gaps_count_frame_numbers_and_not_rows() {
        assert_eq!(numbers(&flight([0, 1, 2, 5, 6], [0.0, 0.0], [30.0, 0.0])), [1; 5]);
        assert_eq!(numbers(&flight([0, 1, 2, 6, 7, 8], [0.0, 0.0], [0.0, 0.0])), [1, 1, 1, 2, 2, 2]);
    }

    #[test]
    fn frames_may_be_numbered_in_steps() {
        assert_eq!(numbers(&flight([0, 33, 67, 100, 167], [0.0, 0.0], [0.5, 0.0])), [1; 5]);
        assert_eq!(numbers(&flight([0, 100], [0.0, 0.0], [0.0, 0.0])), [0; 2]);
    }

    #[test]
    fn a_sighting_before_an_early_gap_is_recovered() {
        assert_eq!(numbers(&flight([0, 2, 3, 4], [0.0, 0.0], [30.0, 5.0])), [1; 4]);
    }

    #[test]
    fn a_blob_does_not_steer_a_track() {
        let mut sightings = flight(0..8, [0.0, 0.0], [30.0, 0.0]);
        (sightings[4].x, sightings[4].area) = (122.8, 40.0);
        // Where the line through the blob's centre leads.
        sightings.push(Sighting { frame: 5, x: 154.2, y: 0.0, area: 20.0 });
        assert_eq!(numbers(&sightings), [1, 1, 1, 1, 1, 1, 1, 1, 0]);
    }

    #[test]
    fn a_resting_lattice_is_not_read_as_motion() {
        let sites = (0..100).map(|i| flight(0..4, [f64::from(i / 10) * 6.0, f64::from(i % 10) * 6.0], [0.0, 0.0]));
        assert_eq!(numbers(&sites.concat()), (1..=100).flat_map(|n| [n; 4]).collect_vec());
    }

    #[test]
    fn wandering_objects_stay_on_one_track_each() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut sightings = Vec::new();
        for object in 0..10 {
            let (mut x, mut y) = (f64::from(object) * 200.0, 0.0);
            for frame in 0..50 {
                (x, y) = (x + rng.random_range(-5.0..5.0), y + rng.random_range(-5.0..5.0));
                sightings.push(Sighting { frame, x, y, area: 12.0 });
            }
        }
        assert_eq!(numbers(&sightings), (1..=10).flat_map(|n| [n; 50]).collect_vec());
    }

    #[test]
    fn scattered_specks_are_rarely_linked() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(2);
        let speck = |i: i64| Sighting {
            frame: i / 20,
            x: rng.random_range(0.0..1280.0),
            y: rng.random_range(0.0..608.0),
            area: 4.0,
        };
        let linked = link(&(0..4000).map(speck).collect_vec()).iter().flatten().count();
        assert!(linked < 200, "{linked} of 4000 specks are on tracks");
    }

    #[test]
    fn a_row_that_is_not_a_number_is_on_no_track() {
        let mut sightings = flight(0..5, [0.0, 0.0], [3.0, 0.0]);
        sightings[4].x = f64::NAN;
        assert_eq!(numbers(&sightings), [1, 1, 1, 1, 0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn row_order_is_irrelevant_and_a_track_is_in_one_place_at_a_time(
            rows in prop::collection::vec((0..8i64, 0.0..40.0, 0.0..40.0, 1.0..30.0), 0..60),
        ) {
            let sightings = rows.iter().map(|&(frame, x, y, area)| Sighting { frame, x, y, area }).collect_vec();
            let tracks = link(&sightings);
            let reversed = link(&sightings.iter().rev().copied().collect_vec());
            prop_assert!(tracks.iter().eq(reversed.iter().rev()));
            prop_assert!(tracks.iter().zip(&sightings).filter_map(|(track, s)| Some(((*track)?, s.frame))).all_unique());
        }
    }
}
