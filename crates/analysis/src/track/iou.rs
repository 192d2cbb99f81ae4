//! An IoU tracker, which links boxes from frame to frame. Its tracks are the thermal events of an infrared video.
//!
//! A track takes the box that best overlaps its last box, or the position that its motion predicts. A fast object never
//! overlaps itself, so three lone boxes in even steps along a line also start a track, which is called a flight.

use super::assign::{CostRow, assign};
use crate::boxes::Rect;
use itertools::Itertools;
use std::f64::consts::PI;

/// A track ends once it has been missing for more than this many frame periods.
const MAX_GAP: i64 = 5;
/// A flight is predicted less well, so it ends after a gap of more than this many frame periods.
const MAX_GAP_IN_FLIGHT: i64 = 2;
/// The gate: the least overlap of a track's box and the next box of the same class.
const MIN_IOU: f64 = 0.25;
/// The gate for a box of another class. A detector that wavers between classes still draws the same box.
const MIN_IOU_OF_OTHER_CLASS: f64 = 0.55;
/// Boxes are widened by this many pixels before they are compared.
const SLACK: f64 = 1.5;
/// A predicted box is also widened by this share of the predicted step.
const SLACK_OF_STEP: f64 = 0.3;
/// The cost, beside `1 - IoU`, of a change of class. One frame does not tell a flying particle from a still hot spot.
const OTHER_CLASS_COST: f64 = 0.3;
/// The cost of each frame period since a track's last box.
const MISSED_FRAME_COST: f64 = 0.03;
/// The cost of leaving a track without a box, which is more than that of any box in its gate.
const MISS_COST: f64 = 1.5;
/// A flight's first steps are at most this share of the frame's diagonal.
const MAX_STEP_SHARE: f64 = 0.15;

/// A flight is kept only if lone boxes would line up as well by chance in fewer than this share of such videos.
const MAX_FALSE_FLIGHTS: f64 = 0.003;

/// The indices of one object's boxes, in order of time.
type Track = Vec<usize>;

/// One detection's box, and when it was seen.
#[derive(Debug, Clone, Copy)]
pub struct TimedBox<'a> {
    pub frame: i64,
    /// The time in frame periods, which also counts the frames that the camera dropped.
    pub tick: i64,
    pub class: &'a str,
    /// `x` and `y` are the box's centre, in pixels.
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl TimedBox<'_> {
    /// The box's longer side.
    pub fn length(&self) -> f64 {
        self.width.max(self.height)
    }

    /// The distance between two boxes' centres.
    pub fn distance(&self, other: &Self) -> f64 {
        (self.x - other.x).hypot(self.y - other.y)
    }
}

/// Where and when a video could show a box: its frames' size in pixels, and the times that are left out.
pub struct FieldOfView {
    pub width: f64,
    pub height: f64,
    /// The ticks of the frames that a user has left out, in order.
    pub excluded: Vec<i64>,
}

impl FieldOfView {
    /// The frame periods between two ticks in which something should have been seen.
    fn missed(&self, from: i64, to: i64) -> i64 {
        let [before, up_to] = [from, to].map(|tick| self.excluded.partition_point(|&excluded| excluded < tick) as i64);
        to - from - 1 - (up_to - before)
    }
}

/// Links `boxes`, which are in order of time, and returns the tracks in the order of their first boxes. Every box is on
/// exactly one track.
pub fn link(boxes: &[TimedBox], view: &FieldOfView) -> Vec<Track> {
    let mut ended = Vec::new();
    let mut open = Vec::<Track>::new();
    for now in (0..boxes.len()).collect_vec().chunk_by(|&a, &b| boxes[a].frame == boxes[b].frame) {
        let tick = boxes[now[0]].tick;
        ended.extend(open.extract_if(.., |track| view.missed(boxes[track[track.len() - 1]].tick, tick) > MAX_GAP));
        let cost_row = |track: &Track| {
            let costs =
                now.iter().enumerate().filter_map(|(column, &i)| Some((column, cost(boxes, track, &boxes[i], view)?)));
            CostRow { columns: costs.collect(), miss: MISS_COST }
        };
        let cost_matrix = open.iter().map(cost_row).collect_vec();
        let taken = assign(&cost_matrix, now.len());
        for (track, taken) in open.iter_mut().zip(&taken) {
            track.extend(taken.map(|i| now[i]));
        }
        open.extend((0..now.len()).filter(|&i| !taken.contains(&Some(i))).map(|i| vec![now[i]]));
        start_flights(boxes, &mut open, tick, MAX_STEP_SHARE * view.width.hypot(view.height));
    }
    ended.extend(open);
    let lone = ended.iter().map(Vec::len).filter(|&length| length <= 3).sum::<usize>() as f64;
    let frames = boxes.iter().map(|current| current.frame).dedup().count() as f64;
    let density = lone / frames / (view.width * view.height);
    let parts = |track: Track| match is_chance(&track.iter().map(|&i| &boxes[i]).collect_vec(), lone, density) {
        true => track.into_iter().map(|i| vec![i]).collect(),
        false => vec![track],
    };
    ended.into_iter().flat_map(parts).sorted_by_key(|track| track[0]).collect()
}

/// Whether a flight could be unrelated boxes that line up. The video has `lone` boxes on short tracks, and `density` is
/// their number for each pixel of a frame.
fn is_chance(flight: &[&TimedBox], lone: f64, density: f64) -> bool {
    let within = |radius: f64| (density * PI * radius.max(SLACK).powi(2)).min(1.0);
    let off_line = |(a, b, c): (&&TimedBox, &&TimedBox, &&TimedBox)| {
        let [dx, dy] = predicted_step(a, b, c);
        // A box in any of the frames since `b` would have lined up as well.
        ((c.tick - b.tick) as f64 * within((b.x + dx - c.x).hypot(b.y + dy - c.y))).min(1.0)
    };
    let [first, second, _, ..] = flight else { return false };
    let lines = lone * within(first.distance(second)) * flight.iter().tuple_windows().map(off_line).product::<f64>();
    lines > MAX_FALSE_FLIGHTS && flight.iter().tuple_windows().any(|(a, b)| a.distance(b) > a.length())
}

/// The step from `last` to where the motion since `earlier` leads by the time of `current`.
fn predicted_step(earlier: &TimedBox, last: &TimedBox, current: &TimedBox) -> [f64; 2] {
    let steps = (current.tick - last.tick) as f64 / (last.tick - earlier.tick) as f64;
    [steps * (last.x - earlier.x), steps * (last.y - earlier.y)]
}

/// A box, moved by `[dx, dy]` and grown `by` pixels on every side.
fn widened(current: &TimedBox, [dx, dy]: [f64; 2], by: f64) -> Rect {
    Rect::around([current.x + dx, current.y + dy, current.width + 2.0 * by, current.height + 2.0 * by])
}

/// The IoU of `current` with the box that the motion from `earlier` to `last` predicts.
fn predicted_iou(earlier: &TimedBox, last: &TimedBox, current: &TimedBox) -> f64 {
    let shift = predicted_step(earlier, last, current);
    let slack = SLACK + SLACK_OF_STEP * shift[0].hypot(shift[1]);
    widened(last, shift, slack).iou(widened(current, [0.0; 2], slack))
}

/// The cost of adding `current` to `track`, or `None` if it is outside the track's gate.
fn cost(boxes: &[TimedBox], track: &[usize], current: &TimedBox, view: &FieldOfView) -> Option<f64> {
    let earlier = &boxes[track[track.len().saturating_sub(3)]];
    let last = &boxes[track[track.len() - 1]];
    let in_place = widened(last, [0.0; 2], SLACK).iou(widened(current, [0.0; 2], SLACK));
    let periods = current.tick - last.tick;
    let missed = view.missed(last.tick, current.tick);
    let iou = match track.len() {
        1 => in_place,
        // An object that has flown further than its length does not stop.
        3.. if earlier.distance(last) > last.length() + 2.0 * SLACK => {
            (periods <= MAX_GAP_IN_FLIGHT + 1).then(|| predicted_iou(earlier, last, current))?
        }
        // A slower object is given no motion across a gap, where jitter would carry it far.
        _ if periods > 2 => in_place,
        _ => in_place.max(predicted_iou(earlier, last, current)),
    };
    let same_class = current.class == last.class;
    let min_iou = if same_class { MIN_IOU } else { MIN_IOU_OF_OTHER_CLASS };
    let class_cost = if same_class { 0.0 } else { OTHER_CLASS_COST };
    (iou >= min_iou).then_some(1.0 - iou + MISSED_FRAME_COST * missed as f64 + class_cost)
}

/// Joins tracks of one or two boxes into flights of three that end at `tick`, the straightest first.
fn start_flights(boxes: &[TimedBox], open: &mut Vec<Track>, tick: i64, max_step: f64) {
    let young = open.iter().enumerate().filter(|(_, track)| track.len() <= 2);
    let young = young.flat_map(|(owner, track)| track.iter().map(move |&i| (owner, &boxes[i]))).collect_vec();
    let is_step = |from: &TimedBox, to: &TimedBox| {
        let ticks = to.tick - from.tick;
        let sizes = (to.length() + SLACK) / (from.length() + SLACK);
        (1..=2).contains(&ticks) && (0.5..=2.0).contains(&sizes) && from.distance(to) <= max_step * ticks as f64
    };
    let mut flights = Vec::new();
    for &(c, third) in young.iter().filter(|(_, current)| current.tick == tick) {
        for &(b, second) in young.iter().filter(|(_, second)| is_step(second, third)) {
            for &(a, first) in young.iter().filter(|(_, first)| is_step(first, second)) {
                let owners = [a, b, c].into_iter().dedup().collect_vec();
                let fit = predicted_iou(first, second, third);
                if fit >= 0.5 && owners.len() > 1 && owners.iter().map(|&owner| open[owner].len()).sum::<usize>() == 3 {
                    flights.push((fit, owners));
                }
            }
        }
    }
    let mut used = vec![false; open.len()];
    for (_, owners) in flights.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)) {
        if owners.iter().all(|&owner| !used[owner]) {
            owners.iter().for_each(|&owner| used[owner] = true);
            open[owners[0]] = owners.iter().flat_map(|&owner| std::mem::take(&mut open[owner])).collect();
        }
    }
    open.retain(|track| !track.is_empty());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use proptest::prelude::*;

    fn square(tick: i64, x: f64, y: f64) -> TimedBox<'static> {
        TimedBox { frame: tick, tick, class: "hot spot", x, y, width: 10.0, height: 10.0 }
    }

    fn view(excluded: &[i64]) -> FieldOfView {
        FieldOfView { width: 640.0, height: 512.0, excluded: excluded.to_vec() }
    }

    #[test]
    fn a_track_survives_five_missed_frames_and_excluded_ones_do_not_count() {
        let seen_again = |tick| [square(0, 50.0, 50.0), square(tick, 50.0, 50.0)];
        assert_eq!(link(&seen_again(6), &view(&[])), [[0, 1]]);
        assert_eq!(link(&seen_again(7), &view(&[])), [[0], [1]]);
        assert_eq!(link(&seen_again(7), &view(&[3])), [[0, 1]]);
    }

    #[test]
    fn a_change_of_class_needs_more_overlap() {
        // Widened to 13 pixels, boxes that are d apart have the IoU (13 - d) / (13 + d).
        let tracks = |d: f64, class| {
            link(&[square(0, 50.0, 50.0), TimedBox { class, ..square(1, 50.0 + d, 50.0) }], &view(&[])).len()
        };
        assert_eq!([tracks(7.7, "hot spot"), tracks(7.9, "hot spot")], [1, 2]);
        assert_eq!([tracks(3.7, "UFO"), tracks(3.9, "UFO")], [1, 2]);
    }

    #[test]
    fn fast_boxes_that_cross_keep_their_tracks() {
        let pair = |tick: i64| {
            let step = tick as f64;
            [square(tick, 40.0 * step, 100.0 + 20.0 * step), square(tick, 40.0 * step, 280.0 - 20.0 * step)]
        };
        let boxes = (0..8).flat_map(pair).collect_vec();
        assert_eq!(link(&boxes, &view(&[])), [[0, 2, 4, 6, 8, 10, 12, 14], [1, 3, 5, 7, 9, 11, 13, 15]]);
    }

    #[test]
    fn three_boxes_off_a_line_start_no_flight() {
        let boxes = [square(0, 0.0, 50.0), square(1, 40.0, 50.0), square(2, 40.0, 90.0)];
        assert_eq!(link(&boxes, &view(&[])), [[0], [1], [2]]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_box_is_on_one_track_whose_times_rise(
            rows in prop::collection::vec((0..10i64, 0.0..80.0, 0.0..80.0), 0..40),
        ) {
            let boxes = rows.iter().map(|&(tick, x, y)| square(tick, x, y)).sorted_by_key(|b| b.tick).collect_vec();
            let tracks = link(&boxes, &view(&[]));
            prop_assert!(tracks.concat().into_iter().sorted().eq(0..boxes.len()));
            prop_assert!(tracks.iter().all(|track| track.is_sorted_by(|&a, &b| boxes[a].tick < boxes[b].tick)));
        }
    }
}
