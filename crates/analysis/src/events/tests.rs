//! Tests of thermal events, annotation advice and distribution shift, on inputs whose answers are known.

use super::shift::{Group, Shift, appearance, compare};
use super::*;
use crate::boxes::{Detection, Rect};
use crate::image::thermal::Calibration;
use crate::image::{Image, Shape};
use crate::testing::{assert_close, seeded};
use proptest::prelude::*;

const SIDE: u32 = 128;
const FPS: f64 = 50.0;

/// A detection of 4 by 4 pixels with its top left corner at `[x, y]`.
fn detection(class: &str, score: f64, [x, y]: [u32; 2]) -> Detection {
    Detection::new(class, Some(score), Rect { x: x.into(), y: y.into(), width: 4.0, height: 4.0 })
}

/// Measures a detection in a frame of 100 counts, in which the box's first pixel has `peak`. A count is 0.5 °C.
fn hot_spot(frame: i64, found: &Detection, peak: u16) -> HotSpot {
    let shape = Shape::new(SIDE, SIDE, 1, 16).unwrap();
    let mut samples = vec![100; shape.samples()];
    samples[found.rect.y as usize * SIDE as usize + found.rect.x as usize] = peak;
    let time = FrameTime { frame, tick: frame, time_s: Some(frame as f64 / FPS) };
    let calibration = Calibration::Linear([0.5, 0.0]);
    HotSpot::new("video", time, found, &Image::new(shape, samples).unwrap(), Some(calibration)).unwrap()
}

fn events(spots: &mut [HotSpot]) -> Vec<Event> {
    find(spots, &FieldOfView { width: SIDE.into(), height: SIDE.into(), excluded: vec![] })
}

/// The one event of a box that starts at (10, 100), and moves right and up by `step` in each of `frames`.
fn moving_event(frames: u32, step: [u32; 2]) -> Event {
    let spot = |i: u32| hot_spot(i.into(), &detection("UFO", 0.9, [10 + i * step[0], 100 - i * step[1]]), 200);
    events(&mut (0..frames).map(spot).collect_vec()).into_iter().exactly_one().unwrap()
}

#[test]
fn a_hot_spot_has_the_temperatures_inside_its_box() {
    let spot = hot_spot(0, &detection("hot spot", 0.9, [10, 20]), 260);
    assert_eq!((spot.x, spot.y, spot.area), (11.5, 21.5, 16.0));
    assert_eq!((spot.peak, spot.peak_x, spot.peak_y), (Some(260), Some(10), Some(20)));
    assert_eq!((spot.peak_c, spot.mean, spot.mean_c), (Some(130.0), Some(110.0), Some(55.0)));
}

#[test]
fn an_event_has_its_first_peak_and_the_class_with_the_most_score() {
    let rows = [("a", 0.5, 200), ("b", 0.9, 400), ("a", 0.5, 400), ("b", 0.9, 300), ("a", 0.7, 200)];
    let spot = |(frame, (class, score, peak))| hot_spot(frame, &detection(class, score, [10, 20]), peak);
    let event = events(&mut (10..).zip(rows).map(spot).collect_vec()).into_iter().exactly_one().unwrap();
    assert_eq!((event.class.as_str(), event.is_ufo, event.hot_spots), ("b", false, 5));
    assert_eq!((event.first_frame, event.last_frame, event.peak_frame), (10, 14, Some(11)));
    assert_eq!((event.peak_c, event.travel_px, event.angle_deg), (Some(200.0), 0.0, None));
    assert_close(event.score, 0.7);
    assert_close(event.duration_s, 0.08);
}

#[test]
fn events_are_numbered_as_they_start() {
    let rows = [(0, 90), (1, 10), (1, 90), (2, 10), (20, 90)];
    let mut spots = rows.map(|(frame, x)| hot_spot(frame, &detection("hot spot", 0.9, [x, 20]), 200));
    assert_eq!(events(&mut spots).iter().map(|event| event.event).collect_vec(), [1, 2, 3]);
    assert_eq!(spots.map(|spot| spot.event), [1, 2, 1, 2, 3]);
}

#[test]
fn a_ufo_has_its_analytic_speed_and_direction() {
    let event = moving_event(6, [12, 9]);
    assert!(event.is_ufo);
    assert_close(event.travel_px, 75.0);
    assert_close(event.speed_px_frame, 15.0);
    assert_close(event.speed_px_s, 750.0);
    assert_close(event.angle_deg, 0.75f64.atan().to_degrees());
}

#[test]
fn a_ufo_must_travel_more_than_twice_its_length() {
    assert!(!moving_event(9, [1, 0]).is_ufo);
    assert!(moving_event(10, [1, 0]).is_ufo);
}

#[test]
fn doubt_is_greatest_at_even_odds_and_ignores_the_tail() {
    let of = |scores: &[f64]| doubt(&scores.iter().map(|&score| detection("a", score, [0, 0])).collect_vec());
    assert_eq!([of(&[]), of(&[0.5]), of(&[0.25, 0.75]), of(&[1.0, 0.05])], [0.0, 1.0, 1.5, 0.0]);
}

#[test]
fn advice_takes_the_most_doubtful_frame_and_then_a_distant_one() {
    let doubt = |frame| match frame {
        30 => 3.0,
        31 => 2.9,
        80 => 1.0,
        _ => 0.0,
    };
    let advice = advise("video", &(0..=100).map(|frame| (frame, doubt(frame))).collect_vec(), &[]);
    assert_eq!(advice[..2].iter().map(|pick| (pick.rank, pick.frame)).collect_vec(), [(1, 30), (2, 80)]);
}

/// A campaign whose videos have these levels, and agree in every other statistic.
fn campaign(name: &str, levels: &[f64]) -> Group {
    let videos = levels.iter().map(|&level| appearance(&[[level, 5.0, 5.0, 5.0, 0.5]], &[], &[])).collect();
    Group { campaign: Some(name.into()), videos }
}

fn moved(shifts: &[Shift]) -> Vec<&str> {
    shifts.iter().filter(|shift| shift.moved).map(|shift| shift.statistic.as_str()).collect()
}

#[test]
fn a_shift_has_the_p_value_of_scipys_t_distribution() {
    let shifts = compare(&campaign("new", &[159.0, 319.0]), &[campaign("old", &[9.0, 19.0, 39.0, 14.0])]);
    assert_eq!(shifts[0].statistic, "level");
    assert_close(shifts[0].value, (160.0f64 * 320.0).sqrt() - 1.0);
    assert_close(shifts[0].distance, 4.277686863466175);
    // 2 * scipy.stats.t.sf(distance / sqrt(1/2 + 1/4), 3), which is too likely for an alarm.
    assert_close(shifts[0].p_value, 0.01591467237443026);
    assert!(!shifts[0].moved);
}

#[test]
fn a_campaign_is_compared_with_the_reference_that_it_is_most_like() {
    let references = [campaign("cold", &[99.0, 100.0, 101.0, 102.0]), campaign("hot", &[990.0, 1000.0, 1010.0])];
    let new = campaign("new", &[995.0, 1005.0]);
    assert_eq!(moved(&compare(&new, &references[..1])), ["level"]);
    let shifts = compare(&new, &references);
    assert_eq!(shifts[0].reference_campaign.as_deref(), Some("hot"));
    assert!(moved(&shifts).is_empty());
}

#[test]
fn a_reference_of_two_videos_gives_no_comparison() {
    assert!(compare(&campaign("new", &[5.0]), &[campaign("old", &[100.0, 101.0])]).is_empty());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn advice_names_twenty_different_frames_or_all(doubts in prop::collection::vec(0.0..5.0, 0..60)) {
        let advice = advise("video", &(0..).zip(doubts.iter().copied()).collect_vec(), &[]);
        prop_assert_eq!(advice.len(), doubts.len().min(20));
        prop_assert!(advice.iter().map(|pick| pick.frame).all_unique());
    }

    #[test]
    fn a_campaign_has_not_moved_from_itself(levels in prop::collection::vec(0.0..5000.0, 3..12)) {
        let shifts = compare(&campaign("new", &levels), &[campaign("old", &levels)]);
        prop_assert_eq!(shifts.iter().map(|shift| (shift.distance, shift.moved)).collect_vec(), [(0.0, false); 5]);
    }
}
