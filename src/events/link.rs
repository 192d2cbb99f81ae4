//! Joins hot spots into chains, frame by frame.
//!
//! A chain takes the box that best overlaps where it was, or where its motion puts it. A fast spot never
//! overlaps itself, so three lone ones in even steps along a line also start a chain.

use super::HotSpot;
use crate::boxes::Rect;
use crate::track::assign::{Choices, assign};
use itertools::Itertools;

/// A chain ends once it has been missing for more than this many frame periods.
const LONGEST_GAP: i64 = 5;
/// A flight is foreseen less well, and ends sooner.
const LONGEST_GAP_IN_FLIGHT: i64 = 2;
const LEAST_IOU: f64 = 0.25;
/// A detector that wavers between classes still draws the same box. With less overlap, it is another event.
const LEAST_IOU_OF_OTHER_CLASS: f64 = 0.55;
/// Boxes are widened by this many pixels, and by this share of a predicted step, before they are compared.
const SLACK: f64 = 1.5;
const SLACK_OF_STEP: f64 = 0.3;
/// Costs beside `1 - IoU`. One frame does not tell a UFO from a hot spot, so a class may change.
const OTHER_CLASS: f64 = 0.3;
const EACH_MISSED: f64 = 0.03;
/// A step is at most this share of the frame's diagonal.
const FASTEST: f64 = 0.15;

type Chain = Vec<usize>;

/// `spots` are in order of time. So are the chains, by their first.
pub fn chains(spots: &[HotSpot], diagonal: f64) -> Vec<Chain> {
    let (mut ended, mut open) = (Vec::new(), Vec::<Chain>::new());
    for now in (0..spots.len()).collect_vec().chunk_by(|&a, &b| spots[a].frame == spots[b].frame) {
        let tick = spots[now[0]].tick;
        ended.extend(open.extract_if(.., |chain| tick - spots[chain[chain.len() - 1]].tick > LONGEST_GAP + 1));
        let choices = |chain: &Chain| {
            let costs = now.iter().enumerate().filter_map(|(i, &spot)| Some((i, cost(spots, chain, &spots[spot])?)));
            Choices { columns: costs.collect(), miss: 1.5 }
        };
        let taken = assign(&open.iter().map(choices).collect_vec(), now.len());
        for (chain, taken) in open.iter_mut().zip(&taken) {
            chain.extend(taken.map(|i| now[i]));
        }
        open.extend((0..now.len()).filter(|&i| !taken.contains(&Some(i))).map(|i| vec![now[i]]));
        join_flights(spots, &mut open, tick, FASTEST * diagonal);
    }
    ended.into_iter().chain(open).sorted_by_key(|chain| chain[0]).collect()
}

fn widened(spot: &HotSpot, [dx, dy]: [f64; 2], by: f64) -> Rect {
    Rect::around([spot.x + dx, spot.y + dy, spot.box_width + 2.0 * by, spot.box_height + 2.0 * by])
}

/// How well `spot` overlaps the place that the motion from `earlier` to `last` leads to. It may lie before both.
fn overlap_ahead(earlier: &HotSpot, last: &HotSpot, spot: &HotSpot) -> f64 {
    let steps = (spot.tick - last.tick) as f64 / (last.tick - earlier.tick) as f64;
    let shift = [steps * (last.x - earlier.x), steps * (last.y - earlier.y)];
    let slack = SLACK + SLACK_OF_STEP * shift[0].hypot(shift[1]);
    widened(last, shift, slack).iou(widened(spot, [0.0; 2], slack))
}

fn cost(spots: &[HotSpot], chain: &[usize], spot: &HotSpot) -> Option<f64> {
    let (earlier, last) = (&spots[chain[chain.len().saturating_sub(3)]], &spots[chain[chain.len() - 1]]);
    let in_place = widened(last, [0.0; 2], SLACK).iou(widened(spot, [0.0; 2], SLACK));
    let missed = spot.tick - last.tick - 1;
    let iou = match chain.len() {
        1 => in_place,
        // What has flown further than its length does not stop.
        3.. if earlier.distance(last) > last.length() + 2.0 * SLACK => {
            (missed <= LONGEST_GAP_IN_FLIGHT).then(|| overlap_ahead(earlier, last, spot))?
        }
        // What has not is given no motion across a gap, where jitter would carry it far.
        _ if missed > 1 => in_place,
        _ => in_place.max(overlap_ahead(earlier, last, spot)),
    };
    let (least, extra) =
        if spot.class == last.class { (LEAST_IOU, 0.0) } else { (LEAST_IOU_OF_OTHER_CLASS, OTHER_CLASS) };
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
