//! Pairs the regions of one mask with those of another.

use super::{Mask, regions};
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;

pub struct Matches {
    pub pairs: usize,
    /// The number of regions in each mask.
    pub regions: [usize; 2],
}

/// Each region is in at most one pair. The pairs with the highest IoU are taken first, down to `least_iou`. Regions of
/// different classes are no pair.
pub fn count(a: &Mask, b: &Mask, least_iou: f64) -> Result<Matches> {
    a.check_same_size(b)?;
    let sides = [a, b].map(regions::split);
    let runs = sides.iter().enumerate().flat_map(|(side, regions)| {
        regions.iter().enumerate().flat_map(move |(i, (_, runs))| runs.iter().map(move |run| (run, side, i)))
    });

    // Instances may overlap, so several runs of one mask can be open at once.
    let (mut open, mut shared) = (Vec::<(Range<u32>, usize, usize)>::new(), HashMap::<[usize; 2], u32>::new());
    for (run, side, i) in runs.sorted_by_key(|(run, ..)| run.start) {
        open.retain(|(other, ..)| other.end > run.start);
        for (other, _, j) in open.iter().filter(|(_, other_side, _)| *other_side != side) {
            *shared.entry(if side == 0 { [i, *j] } else { [*j, i] }).or_default() += run.end.min(other.end) - run.start;
        }
        open.push((run, side, i));
    }

    let with_iou = |([i, j], shared): ([usize; 2], u32)| {
        let union = sides[0][i].0.area + sides[1][j].0.area - i64::from(shared);
        (f64::from(shared) / union as f64, [i, j])
    };
    let candidates = shared.into_iter().map(with_iou).filter(|&(iou, [i, j])| {
        iou >= least_iou && sides[0][i].0.class.zip(sides[1][j].0.class).is_none_or(|(a, b)| a == b)
    });
    let (mut taken, mut pairs) = (sides.each_ref().map(|regions| vec![false; regions.len()]), 0);
    for (_, [i, j]) in candidates.sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))) {
        if !taken[0][i] && !taken[1][j] {
            (taken[0][i], taken[1][j], pairs) = (true, true, pairs + 1);
        }
    }
    Ok(Matches { pairs, regions: sides.map(|regions| regions.len()) })
}
