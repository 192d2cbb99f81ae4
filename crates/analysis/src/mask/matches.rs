//! Matches the regions of one mask with those of another by IoU, for object-level precision and recall.

use super::parts::Mask;
use super::regions;
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;

/// How many regions of two masks were paired.
pub struct Matches {
    pub pairs: usize,
    /// The number of regions in each mask.
    pub regions: [usize; 2],
}

/// One run of a region's pixels.
struct RegionRun {
    pixels: Range<u32>,
    /// The mask that the region is in: 0 or 1.
    side: usize,
    region: usize,
}

/// Pairs regions greedily, from the highest IoU down to `min_iou`. Each region is in at most one pair, and regions of
/// different classes are no pair.
pub fn count(a: &Mask, b: &Mask, min_iou: f64) -> Result<Matches> {
    a.check_same_size(b)?;
    let sides = [a, b].map(regions::split);
    let runs = sides.iter().enumerate().flat_map(|(side, regions)| {
        regions
            .iter()
            .enumerate()
            .flat_map(move |(region, (_, runs))| runs.iter().map(move |pixels| RegionRun { pixels, side, region }))
    });

    // Instances may overlap, so several runs of one mask can be open at once.
    let mut open = Vec::<RegionRun>::new();
    let mut shared = HashMap::<[usize; 2], u32>::new();
    for run in runs.sorted_by_key(|run| run.pixels.start) {
        open.retain(|other| other.pixels.end > run.pixels.start);
        for other in open.iter().filter(|other| other.side != run.side) {
            let pair = if run.side == 0 { [run.region, other.region] } else { [other.region, run.region] };
            *shared.entry(pair).or_default() += run.pixels.end.min(other.pixels.end) - run.pixels.start;
        }
        open.push(run);
    }

    let with_iou = |([i, j], shared): ([usize; 2], u32)| {
        let union = sides[0][i].0.area + sides[1][j].0.area - i64::from(shared);
        (f64::from(shared) / union as f64, [i, j])
    };
    let candidates = shared.into_iter().map(with_iou).filter(|&(iou, [i, j])| {
        iou >= min_iou && sides[0][i].0.class.zip(sides[1][j].0.class).is_none_or(|(a, b)| a == b)
    });
    let mut taken = sides.each_ref().map(|regions| vec![false; regions.len()]);
    let mut pairs = 0;
    for (_, [i, j]) in candidates.sorted_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1))) {
        if !taken[0][i] && !taken[1][j] {
            taken[0][i] = true;
            taken[1][j] = true;
            pairs += 1;
        }
    }
    Ok(Matches { pairs, regions: sides.map(|regions| regions.len()) })
}
