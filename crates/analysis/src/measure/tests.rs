//! Tests of measuring, on videos of rectangles whose sizes and speeds are known exactly.

use super::occlusion::{Occlusion, SizeFrom};
use super::*;
use crate::mask::Mask;
use crate::testing::{assert_close, seeded};
use itertools::Itertools;
use proptest::prelude::*;
use std::f64::consts::PI;
use std::ops::Range;

const WIDTH: u32 = 400;
const HEIGHT: u32 = 200;
const FPS: f64 = 10_000.0;
const EXPOSURE_S: f64 = 1e-5;

/// A rectangle whose top left corner is at `from` at time 0, and moves by `step` in each frame period.
#[derive(Clone)]
struct Block {
    from: [i64; 2],
    step: [i64; 2],
    size: [i64; 2],
    /// The frame periods in which the block exists.
    life: Range<i64>,
}

fn square(side: i64, from: [i64; 2], step: [i64; 2]) -> Block {
    Block { from, step, size: [side; 2], life: 0..i64::MAX }
}

/// The diameter of a circle with the area of a square.
fn diameter(side: f64) -> f64 {
    2.0 * side / PI.sqrt()
}

fn mask_at(time: i64, blocks: &[Block]) -> Mask {
    let runs = |block: &Block| {
        let span = |axis: usize, limit: u32| {
            let start = block.from[axis] + block.step[axis] * time;
            start.clamp(0, limit.into()) as u32..(start + block.size[axis]).clamp(0, limit.into()) as u32
        };
        let columns = span(0, WIDTH);
        span(1, HEIGHT).map(move |row| row * WIDTH + columns.start..row * WIDTH + columns.end)
    };
    Mask::plain(WIDTH, HEIGHT, blocks.iter().filter(|block| block.life.contains(&time)).flat_map(runs).collect())
}

fn everything() -> Selection {
    Selection {
        view: Roi::whole(WIDTH, HEIGHT),
        window: 0..=i64::MAX,
        excluded: vec![],
        min_diameter: 0.0,
        rejected: vec![],
    }
}

/// Measures a video with one frame at each of `times`, in frame periods. `mask` gives `None` for an unlabelled frame.
fn measure_masks(
    times: impl IntoIterator<Item = i64>,
    selection: &Selection,
    mask: impl Fn(i64) -> Option<Mask>,
) -> Measured {
    let mut frames = Vec::new();
    let mut sightings = Vec::new();
    for (number, time) in (0..).zip(times) {
        let mut frame = Frame::new(number, number, Some(time as f64 / FPS), Some(EXPOSURE_S), selection);
        if let Some(mask) = mask(time) {
            frame.observe("video", &mask, selection, &mut sightings);
        }
        frames.push(frame);
    }
    Measuring::new(frames, sightings, selection).finish("video")
}

fn measure_blocks(frames: i64, blocks: &[Block]) -> Measured {
    measure_masks(0..frames, &everything(), |time| Some(mask_at(time, blocks)))
}

fn scaled(mm_per_px: f64) -> ShotSettings {
    ShotSettings { mm_per_px: Some(mm_per_px), ..ShotSettings::default() }
}

fn statuses(measured: &Measured) -> Vec<Status> {
    measured.tracks.iter().map(|track| track.status).collect()
}

#[test]
fn a_square_has_its_analytic_size_speed_and_direction() {
    let mut measured = measure_blocks(12, &[square(10, [20, 150], [12, -5])]);
    assert_eq!(statuses(&measured), [Status::Fragment]);
    let track = &mut measured.tracks[0];
    track.calibrate(scaled(0.2));
    assert_close(track.diameter_mm, 0.2 * diameter(10.0));
    assert_close(track.sphere_volume_mm3, PI / 6.0 * (0.2 * diameter(10.0)).powi(3));
    assert_close(track.speed_px_frame, 13.0);
    // 13 pixels of 0.2 mm in 0.1 ms.
    assert_close(track.speed_m_s, 26.0);
    assert_close(track.speed_error_m_s, 0.0);
    assert_close(track.angle_deg, (5.0f64 / 12.0).atan().to_degrees());
    assert_close(track.blur_px, 1.3);
    assert_close(track.roundness, 1.0);
    assert_eq!((track.sightings, track.clean_sightings, track.size_from), (12, 12, SizeFrom::Clean));
}

#[test]
fn a_shot_summarises_its_fragments_by_number_and_by_volume() {
    let blocks = [square(4, [10, 20], [10, 0]), square(8, [10, 80], [20, 0]), square(12, [10, 140], [30, 0])];
    let mut shot = measure_blocks(10, &blocks).shot;
    let volume = PI / 6.0 * diameter(0.5).powi(3) * (64.0 + 512.0 + 1728.0);
    shot.calibrate(ShotSettings { pellet_mm3: Some(4.0 * volume), density_kg_m3: Some(200.0), ..scaled(0.5) });
    assert_eq!(shot.fragments, Some(3));
    assert_close(shot.sphere_volume_mm3, volume);
    assert_close(shot.pellet_share, shot.volume_mm3.unwrap() / (4.0 * volume));
    assert_close(shot.mass_mg, 0.2 * shot.volume_mm3.unwrap());
    assert_close(shot.d32_mm, diameter(0.5) * (64.0 + 512.0 + 1728.0) / (16.0 + 64.0 + 144.0));
    assert_close(shot.span, (6.0 - 4.0) / 6.0);
    assert_close(shot.d50_mm, diameter(4.0));
    assert_close(shot.volume_d50_mm, diameter(6.0));
    assert!((shot.largest_share.unwrap() - 0.75).abs() < 0.01);
    assert_close(shot.mean_speed_m_s, 100.0);
    assert_close(shot.speed_spread_m_s, 50.0 * (2.0f64 / 3.0).sqrt());
    let by_volume = (50.0 * 1.0 + 100.0 * 8.0 + 150.0 * 27.0) / 36.0;
    assert!((shot.volume_mean_speed_m_s.unwrap() - by_volume).abs() < 0.5);
}

#[test]
fn without_a_scale_only_the_figures_in_pixels_remain() {
    let mut shot = measure_blocks(10, &[square(8, [10, 80], [20, 0])]).shot;
    shot.calibrate(ShotSettings { pellet_mm3: Some(100.0), ..ShotSettings::default() });
    assert_eq!([shot.d50_mm, shot.volume_mm3, shot.mean_speed_m_s, shot.pellet_share], [None; 4]);
    assert_close(shot.d50_px, diameter(8.0));
    assert_close(shot.mean_speed_px_frame, 20.0);
}

#[test]
fn still_short_and_dusty_tracks_are_not_fragments() {
    let fragment = square(10, [10, 10], [20, 0]);
    let blemish = square(10, [100, 50], [0, 0]);
    let glimpse = Block { life: 4..6, ..square(6, [300, 80], [1, 0]) };
    // A comb of four teeth, which has about four pieces in a row.
    let teeth = (0..4).map(|i| Block { size: [4, 40], ..square(0, [150 + 8 * i, 130], [5, 0]) });
    let spine = Block { size: [28, 2], ..square(0, [150, 170], [5, 0]) };
    let measured = measure_blocks(12, &[fragment, blemish, glimpse, spine].into_iter().chain(teeth).collect_vec());
    assert_eq!(statuses(&measured), [Status::Fragment, Status::Still, Status::Dust, Status::Short]);
    let total = 12.0 * (100.0 + 100.0 + 696.0) + 2.0 * 36.0;
    assert_eq!(measured.shot.fragments, Some(1));
    assert_close(measured.shot.still_share, 1200.0 / total);
    assert_close(measured.shot.dust_share, 12.0 * 696.0 / (total - 1200.0));
    assert_close(measured.shot.short_share, 72.0 / (total - 1200.0));
}

#[test]
fn a_track_of_other_tracks_blob_is_merged() {
    let sightings = measure_blocks(6, &[square(10, [10, 10], [20, 0])]).sightings;
    let occlusion = Occlusion { area: 100.0, is_merged: true, ..Occlusion::default() };
    assert_eq!(Status::of(&sightings, &[0, 1, 2, 3, 4, 5], &occlusion, Some(20.0)), Status::Merged);
}

#[test]
fn an_occlusion_changes_neither_size_nor_speed() {
    // The small square overtakes the large one, and touches it in frames 9 to 15.
    let measured = measure_blocks(26, &[square(10, [11, 95], [10, 0]), square(30, [72, 85], [4, 0])]);
    assert_eq!(statuses(&measured), [Status::Fragment; 2]);
    for (track, (side, speed)) in measured.tracks.iter().zip([(10.0, 10.0), (30.0, 4.0)]) {
        assert_close(track.diameter_px, diameter(side));
        assert_close(track.speed_px_frame, speed);
    }
    let blobs = measured.sightings.iter().filter(|s| !s.clean).map(|s| (s.frame, s.hidden_area));
    assert_eq!(blobs.collect_vec(), (9..=15).map(|frame| (frame, 100.0)).collect_vec());
    assert!(measured.doubts.iter().all(|doubt| doubt.missing == 0));
}

#[test]
fn sightings_that_the_border_cuts_do_not_count_towards_the_size() {
    let entering = measure_blocks(10, &[square(20, [-15, 50], [6, 0])]);
    assert_eq!(entering.tracks.iter().map(|track| track.clean_sightings).collect_vec(), [7]);
    assert_close(entering.tracks[0].diameter_px, diameter(20.0));
    assert_close(entering.tracks[0].speed_px_frame, 6.0);

    let grazing = measure_blocks(10, &[square(20, [10, -15], [20, 0])]);
    assert_eq!(grazing.tracks[0].size_from, SizeFrom::Border);
    assert_close(grazing.tracks[0].diameter_px, diameter(10.0));
    assert_close(grazing.shot.estimated_share, 1.0);
}

#[test]
fn a_fragment_that_appears_from_nowhere_starts_mid_view() {
    let late = Block { life: 6..20, ..square(10, [10, 120], [15, 0]) };
    let measured = measure_blocks(16, &[square(10, [10, 20], [20, 0]), late]);
    assert_eq!(measured.tracks.iter().map(|track| track.starts_mid_view).collect_vec(), [false, true]);
}

#[test]
fn only_the_frame_that_lacks_a_fragment_is_doubted() {
    let block = [square(10, [10, 50], [20, 0])];
    let measured =
        measure_masks(0..12, &everything(), |time| Some(mask_at(time, if time == 5 { &[] } else { &block })));
    assert_eq!(measured.doubts.iter().positions(|doubt| doubt.doubt > 0.0).collect_vec(), [5]);
    assert_eq!(measured.doubts[5].missing, 1);
}

#[test]
fn a_halved_frame_rate_does_not_change_the_speed() {
    let block = [square(10, [10, 50], [15, 0])];
    let measured = measure_masks([0, 1, 2, 3, 4, 6, 8, 10, 12], &everything(), |time| Some(mask_at(time, &block)));
    assert_eq!(measured.tracks.iter().map(|track| track.sightings).collect_vec(), [9]);
    assert_close(measured.tracks[0].speed_px_frame, 15.0);
}

#[test]
fn an_unlabelled_frame_withholds_the_shots_figures() {
    let block = [square(10, [10, 50], [20, 0])];
    let shot = measure_masks(0..10, &everything(), |time| (time != 4).then(|| mask_at(time, &block))).shot;
    assert_eq!((shot.complete, shot.unlabelled_frames, shot.fragments, shot.volume_mm3), (false, 1, None, None));
}

#[test]
fn a_selection_leaves_out_pixels_and_frames() {
    let view = Roi::parse("0,0,400,100", WIDTH, HEIGHT).unwrap();
    let selection = Selection { view, window: 2..=11, excluded: vec![5..=6], ..everything() };
    let blocks = [square(10, [10, 50], [20, 0]), square(20, [10, 150], [20, 0])];
    let measured = measure_masks(0..14, &selection, |time| Some(mask_at(time, &blocks)));
    assert_eq!(measured.sightings.iter().map(|s| s.frame).collect_vec(), [2, 3, 4, 7, 8, 9, 10, 11]);
    assert_eq!((0..14).filter(|&frame| selection.uses(frame)).collect_vec(), [2, 3, 4, 7, 8, 9, 10, 11]);
    let shot = measured.shot;
    assert_eq!((shot.used_frames, shot.excluded_frames, shot.outside_window_frames), (8, 2, 4));
    assert_eq!(shot.fragments, Some(1));
    assert_close(shot.outside_roi_share, 0.8);
}

#[test]
fn selections_are_parsed_or_refused() {
    assert_eq!(frame_ranges("3, 10 - 14;20–21").unwrap(), [3..=3, 10..=14, 20..=21]);
    assert_eq!(frame_ranges("14-10").unwrap_err().to_string(), "'14-10' is not a frame or a range such as 10-14");
    assert_eq!(Roi::parse("1, 2, 9, 8", 10, 10).unwrap(), Roi::parse("(1,2) (10,2) (10,10) (1,10)", 10, 10).unwrap());
    let refusal = |text| Roi::parse(text, 10, 10).unwrap_err().to_string();
    assert_eq!(refusal("1,2,3"), "it must be x,y,width,height in whole pixels, or x,y for each of 3 or more corners");
    assert_eq!(refusal("1,2,0,3"), "it is empty");
    assert_eq!(refusal("1,2,10,8"), "as x,y,width,height it reaches beyond the frame of 10x10");
}

/// Twelve small squares that fly side by side, from frame `release` on.
fn plume(release: i64) -> Vec<Block> {
    (0..12).map(|i| square(5, [-10 - (22 + i) * release, 60 + 11 * i], [22 + i, 0])).collect()
}

#[test]
fn a_ring_with_a_speck_in_it_is_one_whole_object() {
    let wall = |size, [x, y]: [i64; 2]| Block { size, ..square(0, [10 + x, 50 + y], [20, 0]) };
    let walls = [wall([30, 3], [0, 0]), wall([30, 3], [0, 27]), wall([3, 30], [0, 0]), wall([3, 30], [27, 0])];
    let measured = measure_blocks(12, &[&walls[..], &[wall([3, 3], [12, 12])]].concat());
    assert_eq!(statuses(&measured), [Status::Fragment]);
    assert_close(measured.tracks[0].diameter_px, diameter(30.0));

    let broken = measure_blocks(12, &[&walls[..3], &[wall([4, 4], [12, 12])]].concat());
    assert_eq!(statuses(&broken), [Status::Fragment, Status::Merged]);
    assert_close(PI / 4.0 * broken.tracks[0].diameter_px.powi(2), 90.0 + 90.0 + 72.0 + 16.0);
}

#[test]
fn a_slow_speck_that_fades_is_dust_and_one_that_flies_on_is_a_fragment() {
    let lasting = square(4, [100, 10], [6, 0]);
    let fading = Block { life: 0..10, ..square(4, [100, 30], [6, 0]) };
    let measured = measure_blocks(24, &[plume(2), vec![lasting, fading]].concat());
    assert_eq!(statuses(&measured)[..2], [Status::Fragment, Status::Dust]);
}

#[test]
fn the_intact_pellet_is_the_large_object_that_comes_first() {
    let with_large_from = |x| measure_blocks(30, &[plume(6), vec![square(40, [x, 5], [30, 0])]].concat());
    let first = with_large_from(-30);
    assert_eq!((first.tracks[0].status, first.shot.fragments), (Status::Pellet, Some(12)));
    assert_eq!(with_large_from(-330).shot.fragments, Some(13));
}

#[test]
fn an_object_that_breaks_up_counts_only_by_its_pieces() {
    let whole = Block { life: 0..12, size: [16, 24], ..square(0, [10, 90], [20, 0]) };
    let upper = Block { life: 12..99, size: [16, 14], ..square(0, [10, 90 + 11], [20, -1]) };
    let lower = Block { life: 12..99, size: [16, 10], ..square(0, [10, 104 - 33], [20, 3]) };
    let measured = measure_blocks(19, &[whole, upper, lower]);
    let found = measured.tracks.iter().map(|track| (track.status, track.parent)).collect_vec();
    assert_eq!(found, [(Status::Parent, None), (Status::Fragment, Some(1)), (Status::Fragment, Some(1))]);
    let areas = measured.tracks.iter().map(|track| (PI / 4.0 * track.diameter_px.powi(2)).round() as i64);
    assert_eq!(areas.sorted().collect_vec(), [160, 224, 384]);
}

#[test]
fn a_fragment_that_shows_only_once_is_found_by_its_hidden_path() {
    let others = (0..20).map(|i| square(4, [-20, 8 + 8 * i + if i < 10 { 0 } else { 28 }], [24 + i % 5, 0]));
    let host = Block { size: [120, 20], ..square(0, [-100, 88], [24, 0]) };
    let with_guest_at = |y| {
        let guest = Block { life: 15..16, ..square(3, [-24, y], [27, 0]) };
        measure_blocks(20, &others.clone().chain([host.clone(), guest]).collect_vec())
    };
    let hidden = with_guest_at(96);
    assert_eq!(hidden.shot.fragments, Some(22));
    assert_eq!(hidden.tracks[21].size_from, SizeFrom::Glimpse);
    assert_close(hidden.tracks[21].diameter_px, diameter(3.0));
    assert_eq!(with_guest_at(0).shot.fragments, Some(21));
}

#[test]
fn blur_that_stretches_all_fragments_is_taken_off() {
    // Each flies 30 pixels in a frame, and so 3 in an exposure.
    let with_length = |length| {
        let blocks =
            (0..24).map(|i| Block { size: [length, 6], ..square(0, [-20 - 7 * i * i % 61, 4 + 8 * i], [30, 0]) });
        measure_blocks(20, &blocks.collect_vec()).shot.d50_px.unwrap()
    };
    assert_close(with_length(6), diameter(6.0));
    // Of the stretching by 8 / 6, the power 0.3 is taken to have added to the area.
    assert_close(with_length(8), diameter((8.0 * 6.0 * 0.75f64.powf(0.3)).sqrt()));
    let by_no_more_than_the_blur = 1.0 - 3.0 / (18.0 * 4.0 / 12f64.sqrt());
    assert_close(with_length(18), diameter((18.0 * 6.0 * by_no_more_than_the_blur.powf(0.3)).sqrt()));
}

#[test]
fn a_user_rejects_a_track_by_its_anchor_and_sets_a_smallest_size() {
    let blocks = [square(4, [10, 20], [10, 0]), square(8, [10, 80], [20, 0]), square(12, [10, 140], [30, 0])];
    let anchor = &measure_blocks(10, &blocks).tracks[2].anchor;
    let rejected = Anchor::parse_list(anchor).unwrap();
    let missing_in = rejected[0].frame;
    let selection = Selection { rejected, min_diameter: 5.0, ..everything() };
    let shown = |time| Some(mask_at(time, if time == missing_in { &blocks[..2] } else { &blocks }));
    assert_eq!(statuses(&measure_masks(0..10, &selection, shown)), [Status::Small, Status::Fragment, Status::Rejected]);
}

#[test]
fn a_polygon_cuts_masks_as_a_border_does() {
    let view = Roi::parse("0,0 400,0 0,200", WIDTH, HEIGHT).unwrap();
    assert!(
        view.contains([100.0, 100.0], 40.0)
            && !view.contains([100.0, 100.0], 50.0)
            && !view.contains([300.0, 60.0], 0.0)
    );
    let block = [square(20, [10, 90], [15, 0])];
    let measured = measure_masks(0..20, &Selection { view, ..everything() }, |time| Some(mask_at(time, &block)));
    assert!(measured.sightings.iter().all(|s| s.touches_border == (s.frame >= 10)), "{:?}", measured.sightings);
    assert_close(measured.tracks[0].diameter_px, diameter(20.0));
}

#[test]
fn a_video_that_ends_while_fragments_arrive_is_doubted() {
    let blocks = [plume(0), plume(20)].concat();
    assert_eq!(measure_blocks(40, &blocks).shot.quality, Some(Quality::Good));
    let cut = measure_blocks(25, &blocks).shot;
    assert_eq!(cut.quality, Some(Quality::Doubtful));
    assert!(cut.problems.unwrap().starts_with("end: 50% of the fragments"));
}

#[test]
fn a_fit_has_the_textbook_slope_and_standard_error() {
    // The residuals in x are -1/3, 2/3 and -1/3. Both axes together have 2 degrees of freedom, and Σ(t - t̄)² is 2.
    let fit = motion::LinearMotion::fit(&[(0.0, [0.0, 5.0]), (1.0, [3.0, 4.0]), (2.0, [4.0, 3.0])]).unwrap();
    assert_close(fit.velocity[0], 2.0);
    assert_close(fit.velocity[1], -1.0);
    assert_close(fit.error, (1.0f64 / 6.0).sqrt());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn any_rectangle_has_its_area_and_its_step(size in [2..20i64, 2..20], step in [4..40i64, -10..10]) {
        let measured = measure_blocks(8, &[Block { size, ..square(0, [5, 90], step) }]);
        prop_assert_eq!(statuses(&measured), [Status::Fragment]);
        assert_close(PI / 4.0 * measured.tracks[0].diameter_px.powi(2), (size[0] * size[1]) as f64);
        assert_close(measured.tracks[0].speed_px_frame, (step[0] as f64).hypot(step[1] as f64));
    }

    #[test]
    fn the_shares_of_the_moving_mask_add_up_to_one(
        rows in prop::collection::vec((2..30i64, [0..300i64, 0..170], [-20..20i64, -8..8]), 1..10),
    ) {
        let blocks = rows.into_iter().map(|(side, from, step)| square(side, from, step)).collect_vec();
        let shot = measure_blocks(10, &blocks).shot;
        let shares = [shot.fragment_share, shot.dust_share, shot.merged_share, shot.short_share, shot.untracked_share];
        let total = shares.into_iter().sum::<Option<f64>>();
        prop_assert!(total.map_or(shot.still_share == Some(1.0), |total| (total - 1.0).abs() < 1e-9), "{shot:?}");
    }
}
