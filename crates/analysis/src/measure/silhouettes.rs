//! Splits a mask into objects' silhouettes. Many models mark only the dark rim of a clear object and specks within it,
//! so an object takes all that its outline encloses.

use super::roi::Roi;
use crate::mask::regions::{self, Region};
use crate::mask::{Mask, Runs};

/// A ring that would cover more than this share of the frame is the rim of a port, and what it encloses is the view.
const MAX_FILLED_SHARE: f64 = 0.25;

/// The regions of a mask, each with its pixels. Holes are filled, and the regions in them are dropped, except in a
/// region that the border cuts. Instances stay as they are, since their maker has said what is one object.
pub fn split(mask: &Mask, view: &Roi) -> Vec<(Region, Runs)> {
    let mut found = regions::split(mask);
    if mask.has_instances() {
        return found;
    }
    let mut holes = Vec::new();
    for (region, runs) in &mut found {
        // A region with one run in each row has no hole.
        if region.touches_border || runs.iter().count() <= region.box_height as usize || view.cuts(runs) {
            continue;
        }
        let own_holes = holes_of(region, runs, mask.width);
        if own_holes.area() > 0
            && f64::from(runs.area() + own_holes.area()) < MAX_FILLED_SHARE * f64::from(mask.pixels())
        {
            *runs = runs.combine(&own_holes, |a, b| a || b);
            *region = Region::of(region.region, runs, mask).expect("a filled region has pixels");
            holes.extend(own_holes.iter());
        }
    }
    let holes: Runs = holes.into_iter().collect();
    found.retain(|(_, runs)| holes.shared_area(runs) < runs.area());
    found
}

/// The pixels that a region encloses. They are sought within its bounding box, so the time grows with its own size.
fn holes_of(region: &Region, runs: &Runs, frame_width: u32) -> Runs {
    let [left, top, width, height] =
        [region.box_x, region.box_y, region.box_width, region.box_height].map(|v| v as u32);
    let in_box: Runs = runs
        .by_row(frame_width)
        .map(|(row, run)| (row - top) * width + run.start - left..(row - top) * width + run.end - left)
        .collect();
    let holes = regions::without_holes(&in_box, width, height).combine(&in_box, |filled, own| filled && !own);
    holes
        .by_row(width)
        .map(|(row, run)| (row + top) * frame_width + left + run.start..(row + top) * frame_width + left + run.end)
        .collect()
}
