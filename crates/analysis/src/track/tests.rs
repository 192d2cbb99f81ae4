//! Tests of the point tracker, on objects whose true tracks are known.

use super::*;
use crate::testing::seeded;
use proptest::prelude::*;
use rand::{Rng, SeedableRng};

/// The sightings of an object that is at `from` in frame 0, and moves by `step` in each frame.
fn flight(frames: impl IntoIterator<Item = i64>, from: [f64; 2], step: [f64; 2]) -> Vec<Sighting> {
    let at = |frame: i64| Sighting {
        frame,
        x: from[0] + step[0] * frame as f64,
        y: from[1] + step[1] * frame as f64,
        area: 20.0,
    };
    frames.into_iter().map(at).collect()
}

/// Each sighting's track, with 0 for none.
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
    sightings[4].x = 122.8;
    sightings[4].area = 40.0;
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
fn diffusive_objects_stay_on_one_track_each() {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut sightings = Vec::new();
    for object in 0..10 {
        let mut x = f64::from(object) * 200.0;
        let mut y = 0.0;
        for frame in 0..50 {
            x += rng.random_range(-5.0..5.0);
            y += rng.random_range(-5.0..5.0);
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

/// Asserts that the tracks are exactly `objects`, however they are numbered.
fn assert_recovered(objects: &[Vec<Sighting>]) {
    let owners = objects.iter().enumerate().flat_map(|(owner, sightings)| vec![owner; sightings.len()]);
    let pairs = owners.zip(numbers(&objects.concat())).unique().collect_vec();
    assert_eq!(pairs.len(), objects.len(), "an object is on several tracks: {pairs:?}");
    assert!(pairs.iter().all(|&(_, track)| track != 0), "an object is on no track: {pairs:?}");
    assert!(pairs.iter().map(|&(_, track)| track).all_unique(), "objects share a track: {pairs:?}");
}

/// Objects that enter at random times and step about 60 pixels, which is much more than the distance between them.
fn plume(seed: u64, count: usize) -> Vec<Vec<Sighting>> {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let object = |_| {
        let first = rng.random_range(0..10);
        let step = [rng.random_range(50.0..70.0), rng.random_range(-8.0..8.0)];
        let entry = [rng.random_range(0.0..50.0), rng.random_range(100.0..400.0)];
        let area = rng.random_range(10.0..200.0);
        let path = flight(0..14, entry, step);
        path.into_iter().map(|sighting| Sighting { frame: first + sighting.frame, area, ..sighting }).collect()
    };
    (0..count).map(object).collect()
}

#[test]
fn a_crowded_plume_is_recovered_exactly() {
    assert_recovered(&plume(3, 150));
}

#[test]
fn a_plume_survives_frames_that_the_camera_dropped() {
    let mut objects = plume(4, 60);
    objects.iter_mut().for_each(|object| object.retain(|sighting| ![10, 11].contains(&sighting.frame)));
    objects.retain(|object| object.iter().filter(|sighting| sighting.frame < 10).count() >= 3);
    assert_recovered(&objects);
}

#[test]
fn stationary_objects_stay_apart_from_a_plume_that_passes_over_them() {
    let mut objects = plume(5, 40);
    objects.extend((0..5).map(|i| flight(0..24, [150.0 * f64::from(i) + 100.0, 250.0], [0.0, 0.0])));
    assert_recovered(&objects);
}

#[test]
fn a_falling_object_stays_on_one_track() {
    let fall = |sighting: Sighting| Sighting { y: 0.15 * (sighting.frame as f64).powi(2), ..sighting };
    assert_recovered(&[flight(0..30, [0.0, 0.0], [40.0, 0.0]).into_iter().map(fall).collect()]);
}

#[test]
fn a_track_continues_behind_a_large_stationary_occluder() {
    let occluder = flight(0..30, [300.0, 0.0], [0.0, 0.0]).into_iter().map(|s| Sighting { area: 20_000.0, ..s });
    // The occluder's radius is 80 pixels, so it hides the object for 7 frames.
    let hidden = flight((0..30).filter(|frame| !(12..=18).contains(frame)), [0.0, 0.0], [20.0, 0.0]);
    assert_recovered(&[occluder.collect(), hidden]);
}

#[test]
fn a_slow_track_survives_two_missed_frames_but_not_three() {
    assert_eq!(numbers(&flight([0, 1, 2, 5, 6, 7], [0.0, 0.0], [1.0, 0.0])), [1; 6]);
    assert_eq!(numbers(&flight([0, 1, 2, 6, 7, 8], [0.0, 0.0], [1.0, 0.0])), [1, 1, 1, 2, 2, 2]);
}

#[test]
fn positions_may_be_in_metres() {
    let mut objects = plume(6, 30);
    for sighting in objects.iter_mut().flatten() {
        sighting.x *= 1e-4;
        sighting.y *= 1e-4;
    }
    assert_recovered(&objects);
}

#[test]
fn no_sightings_give_no_tracks_and_one_is_on_none() {
    assert_eq!(link(&[]), []);
    assert_eq!(link(&flight([0], [0.0, 0.0], [0.0, 0.0])), [None]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..seeded() })]

    #[test]
    fn a_lone_object_is_one_track_at_any_velocity(vx in -150.0..150.0, vy in -150.0..150.0, frames in 4..20i64) {
        prop_assert_eq!(numbers(&flight(0..frames, [0.0, 0.0], [vx, vy])), vec![1; frames as usize]);
    }

    #[test]
    fn a_sparse_plume_is_recovered_from_any_seed(seed: u64) {
        assert_recovered(&plume(seed, 12));
    }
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
