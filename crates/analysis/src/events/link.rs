//! Joins hot spots into chains, frame by frame.
//!
//! A chain takes the box that best overlaps where it was, or where its motion puts it. A fast spot never
//! overlaps itself, so three lone ones in even steps along a line also start a chain.

use super::{FieldOfView, HotSpot};
use crate::boxes::Rect;
use crate::track::assign::{Choices, assign};
use itertools::Itertools;
use std::f64::consts::PI;

/// A chain ends once it has been missing for more than this many frame periods.
const LONGEST_GAP: i64 = 5;
/// A flight is foreseen less well, and ends sooner.
const LONGEST_GAP_IN_FLIGHT: i64 = 2;
const MIN_IOU: f64 = 0.25;
/// A detector that wavers between classes still draws the same box. With less overlap, it is another event.
const MIN_IOU_OF_OTHER_CLASS: f64 = 0.55;
/// Boxes are widened by this many pixels, and by this share of a predicted step, before they are compared.
const SLACK: f64 = 1.5;
const SLACK_OF_STEP: f64 = 0.3;
/// Costs beside `1 - IoU`. One frame does not tell a UFO from a hot spot, so a class may change.
const OTHER_CLASS: f64 = 0.3;
const EACH_MISSED: f64 = 0.03;
/// A step is at most this share of the frame's diagonal.
const FASTEST: f64 = 0.15;

/// A flight is kept only if lone boxes would line up as well by chance in fewer than this share of such films.
const FALSE_FLIGHTS: f64 = 0.003;

type Chain = Vec<usize>;

/// `spots` are in order of time. So are the chains, by their first.
pub fn chains(spots: &[HotSpot], film: &FieldOfView) -> Vec<Chain> {
    let (mut ended, mut open) = (Vec::new(), Vec::<Chain>::new());
    for now in (0..spots.len()).collect_vec().chunk_by(|&a, &b| spots[a].frame == spots[b].frame) {
        let tick = spots[now[0]].tick;
        ended.extend(open.extract_if(.., |chain| film.missed(spots[chain[chain.len() - 1]].tick, tick) > LONGEST_GAP));
        let choices = |chain: &Chain| {
            let costs =
                now.iter().enumerate().filter_map(|(i, &spot)| Some((i, cost(spots, chain, &spots[spot], film)?)));
            Choices { columns: costs.collect(), miss: 1.5 }
        };
        let taken = assign(&open.iter().map(choices).collect_vec(), now.len());
        for (chain, taken) in open.iter_mut().zip(&taken) {
            chain.extend(taken.map(|i| now[i]));
        }
        open.extend((0..now.len()).filter(|&i| !taken.contains(&Some(i))).map(|i| vec![now[i]]));
        join_flights(spots, &mut open, tick, FASTEST * film.width.hypot(film.height));
    }
    ended.extend(open);
    let lone = ended.iter().map(Vec::len).filter(|&length| length <= 3).sum::<usize>() as f64;
    let frames = spots.iter().map(|spot| spot.frame).dedup().count() as f64;
    let density = lone / frames / (film.width * film.height);
    let parts = |chain: Chain| match is_chance(&chain.iter().map(|&i| &spots[i]).collect_vec(), lone, density) {
        true => chain.into_iter().map(|i| vec![i]).collect(),
        false => vec![chain],
    };
    ended.into_iter().flat_map(parts).sorted_by_key(|chain| chain[0]).collect()
}

/// Whether a flight could be unrelated boxes, of which the film has `lone`, and a frame `density` in each pixel.
fn is_chance(flight: &[&HotSpot], lone: f64, density: f64) -> bool {
    let within = |radius: f64| (density * PI * radius.max(SLACK).powi(2)).min(1.0);
    let off_line = |(a, b, c): (&&HotSpot, &&HotSpot, &&HotSpot)| {
        let [dx, dy] = foreseen_step(a, b, c);
        // Any of the frames up to its own would have done.
        ((c.tick - b.tick) as f64 * within((b.x + dx - c.x).hypot(b.y + dy - c.y))).min(1.0)
    };
    let [first, second, _, ..] = flight else { return false };
    let lines = lone * within(first.distance(second)) * flight.iter().tuple_windows().map(off_line).product::<f64>();
    lines > FALSE_FLIGHTS && flight.iter().tuple_windows().any(|(a, b)| a.distance(b) > a.length())
}

/// From `last` to where the motion since `earlier` leads by the time of `spot`.
fn foreseen_step(earlier: &HotSpot, last: &HotSpot, spot: &HotSpot) -> [f64; 2] {
    let steps = (spot.tick - last.tick) as f64 / (last.tick - earlier.tick) as f64;
    [steps * (last.x - earlier.x), steps * (last.y - earlier.y)]
}

fn widened(spot: &HotSpot, [dx, dy]: [f64; 2], by: f64) -> Rect {
    Rect::around([spot.x + dx, spot.y + dy, spot.box_width + 2.0 * by, spot.box_height + 2.0 * by])
}

/// How well `spot` overlaps the place that the motion from `earlier` to `last` leads to.
fn overlap_ahead(earlier: &HotSpot, last: &HotSpot, spot: &HotSpot) -> f64 {
    let shift = foreseen_step(earlier, last, spot);
    let slack = SLACK + SLACK_OF_STEP * shift[0].hypot(shift[1]);
    widened(last, shift, slack).iou(widened(spot, [0.0; 2], slack))
}

fn cost(spots: &[HotSpot], chain: &[usize], spot: &HotSpot, film: &FieldOfView) -> Option<f64> {
    let (earlier, last) = (&spots[chain[chain.len().saturating_sub(3)]], &spots[chain[chain.len() - 1]]);
    let in_place = widened(last, [0.0; 2], SLACK).iou(widened(spot, [0.0; 2], SLACK));
    let (periods, missed) = (spot.tick - last.tick, film.missed(last.tick, spot.tick));
    let iou = match chain.len() {
        1 => in_place,
        // What has flown further than its length does not stop.
        3.. if earlier.distance(last) > last.length() + 2.0 * SLACK => {
            (periods <= LONGEST_GAP_IN_FLIGHT + 1).then(|| overlap_ahead(earlier, last, spot))?
        }
        // What has not is given no motion across a gap, where jitter would carry it far.
        _ if periods > 2 => in_place,
        _ => in_place.max(overlap_ahead(earlier, last, spot)),
    };
    let (least, extra) = if spot.class == last.class { (MIN_IOU, 0.0) } else { (MIN_IOU_OF_OTHER_CLASS, OTHER_CLASS) };
    (iou >= least).then_some(1.0 - iou + EACH_MISSED * missed as f64 + extra)
}

/// Joins chains of one or two spots into flights of three that end at `tick`, the straightest first.
fn join_flights(spots: &[HotSpot], open: &mut Vec<Chain>, tick: i64, fastest: f64) {
    let young = open.iter().enumerate().filter(|(_, chain)| chain.len() <= 2);
    let young = young.flat_map(|(owner, chain)| chain.iter().map(move |&i| (owner, &spots[i]))).collect_vec();
    let is_step = |from: &HotSpot, to: &HotSpot| {
        let (ticks, sizes) = (to.tick - from.tick, (to.length() + SLACK) / (from.length() + SLACK));
        (1..=2).contains(&ticks) && (0.5..=2.0).contains(&sizes) && from.distance(to) <= fastest * ticks as f64
    };
    let mut flights = Vec::new();
    for &(c, third) in young.iter().filter(|(_, spot)| spot.tick == tick) {
        for &(b, second) in young.iter().filter(|(_, second)| is_step(second, third)) {
            for &(a, first) in young.iter().filter(|(_, first)| is_step(first, second)) {
                let (owners, fit) = ([a, b, c].into_iter().dedup().collect_vec(), overlap_ahead(first, second, third));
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
    open.retain(|chain| !chain.is_empty());
}
