//! Connected-component labelling, and regions' measurements as defined by scikit-image's `regionprops`.

use super::parts::Mask;
use super::runs::Runs;
use serde::{Deserialize, Serialize};
use std::f64::consts::{FRAC_PI_4, PI};
use std::ops::Range;

/// The measurements of one object in a mask, in pixels. `x` and `y` are its centroid: the centre of the top left pixel
/// is (0, 0), and y points down. The axes are those of the ellipse with the same second moments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Region {
    /// The instance's number, or else the region's rank by its first pixel, from 1.
    pub region: i32,
    pub class: Option<i32>,
    pub x: f64,
    pub y: f64,
    pub area: i64,
    pub box_x: i32,
    pub box_y: i32,
    pub box_width: i32,
    pub box_height: i32,
    pub equivalent_diameter: f64,
    pub major_axis: f64,
    pub minor_axis: f64,
    /// Radians from the y axis to the major axis, anticlockwise as displayed.
    pub orientation: f64,
    pub touches_border: bool,
}

/// Measures one region for each instance, and for each 8-connected component of what has no instance number.
pub fn measure(mask: &Mask) -> Vec<Region> {
    split(mask).into_iter().map(|(region, _)| region).collect()
}

/// The regions of [`measure`], each with its pixels.
pub fn split(mask: &Mask) -> Vec<(Region, Runs)> {
    let mut regions = Vec::new();
    for part in &mask.parts {
        let components =
            if part.instance.is_some() { vec![part.runs.clone()] } else { connected(&part.runs, mask.width) };
        for component in components {
            let number = part.instance.unwrap_or(regions.len() as i32 + 1);
            regions.extend(
                Region::of(number, &component, mask).map(|region| (Region { class: part.class, ..region }, component)),
            );
        }
    }
    regions
}

/// Fills a set's holes: the 4-connected components of background that do not reach the frame's edge.
pub fn without_holes(runs: &Runs, width: u32, height: u32) -> Runs {
    let background = Runs::from_iter(std::iter::once(0..width * height)).combine(runs, |all, set| all && !set);
    let at_edge =
        |(row, columns): (u32, Range<u32>)| row == 0 || row == height - 1 || columns.start == 0 || columns.end == width;
    let components = components(&background, width, false);
    components
        .iter()
        .filter(|component| !component.by_row(width).any(at_edge))
        .flat_map(Runs::iter)
        .chain(runs.iter())
        .collect()
}

/// Removes a set's 8-connected components of fewer than `min_area` pixels.
pub fn without_small(runs: Runs, width: u32, min_area: u32) -> Runs {
    if min_area <= 1 {
        return runs;
    }
    let components = connected(&runs, width);
    components.iter().filter(|component| component.area() >= min_area).flat_map(Runs::iter).collect()
}

/// The 8-connected components of a set, in the order of their first pixels.
pub fn connected(runs: &Runs, width: u32) -> Vec<Runs> {
    components(runs, width, true)
}

/// Finds connected components by union-find over the rows' runs. They are 8-connected if `corners_touch`, else
/// 4-connected.
fn components(runs: &Runs, width: u32, corners_touch: bool) -> Vec<Runs> {
    let overlap = u32::from(!corners_touch);
    let rows: Vec<(u32, Range<u32>)> = runs.by_row(width).collect();
    let mut parents: Vec<usize> = (0..rows.len()).collect();
    let mut above = 0;
    for (i, (y, columns)) in rows.iter().enumerate() {
        while (rows[above].0 + 1, rows[above].1.end) < (*y, columns.start + overlap) {
            above += 1;
        }
        let touching =
            rows[above..i].iter().take_while(|(row, other)| row + 1 == *y && other.start + overlap <= columns.end);
        for j in above..above + touching.count() {
            let a = root(&mut parents, i);
            let b = root(&mut parents, j);
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut components: Vec<Runs> = Vec::new();
    let mut component_of = vec![0; rows.len()];
    for (i, (y, columns)) in rows.into_iter().enumerate() {
        let first = root(&mut parents, i);
        if first == i {
            component_of[i] = components.len();
            components.push(Runs::default());
        }
        components[component_of[first]].push(y * width + columns.start..y * width + columns.end);
    }
    components
}

/// Finds the root of `i` in a union-find forest, with path halving.
fn root(parents: &mut [usize], mut i: usize) -> usize {
    while parents[i] != i {
        parents[i] = parents[parents[i]];
        i = parents[i];
    }
    i
}

impl Region {
    /// Measures the pixels `runs` of a mask. Returns `None` if there are none.
    pub(crate) fn of(number: i32, runs: &Runs, mask: &Mask) -> Option<Self> {
        // Integer sums keep the moments exact, so a symmetric shape has no stray orientation.
        let [mut n, mut sx, mut sy, mut sxx, mut syy, mut sxy] = [0i128; 6];
        let mut left = u32::MAX;
        let mut top = u32::MAX;
        let mut right = 0;
        let mut bottom = 0;
        let sum_below = |x: i128| x * (x - 1) / 2;
        let squares_below = |x: i128| x * (x - 1) * (2 * x - 1) / 6;
        for (row, columns) in runs.by_row(mask.width) {
            left = left.min(columns.start);
            right = right.max(columns.end);
            top = top.min(row);
            bottom = row + 1;
            let y = i128::from(row);
            let start = i128::from(columns.start);
            let end = i128::from(columns.end);
            let length = end - start;
            let x = sum_below(end) - sum_below(start);
            n += length;
            sx += x;
            sy += y * length;
            sxx += squares_below(end) - squares_below(start);
            syy += y * y * length;
            sxy += x * y;
        }
        if n == 0 {
            return None;
        }
        let central = |sab: i128, sa: i128, sb: i128| (n * sab - sa * sb) as f64 / (n * n) as f64;
        let xx = central(sxx, sx, sx);
        let yy = central(syy, sy, sy);
        let xy = central(sxy, sx, sy);
        let middle = (xx + yy) / 2.0;
        let spread = ((xx - yy) / 2.0).hypot(xy);
        Some(Self {
            region: number,
            class: None,
            x: sx as f64 / n as f64,
            y: sy as f64 / n as f64,
            area: n as i64,
            box_x: left as i32,
            box_y: top as i32,
            box_width: (right - left) as i32,
            box_height: (bottom - top) as i32,
            equivalent_diameter: (4.0 * n as f64 / PI).sqrt(),
            major_axis: 4.0 * (middle + spread).sqrt(),
            minor_axis: 4.0 * (middle - spread).max(0.0).sqrt(),
            orientation: match (xx == yy, xy > 0.0) {
                (true, true) => FRAC_PI_4,
                (true, false) => -FRAC_PI_4,
                (false, _) => 0.5 * (2.0 * xy).atan2(yy - xx),
            },
            touches_border: left == 0 || top == 0 || right == mask.width || bottom == mask.height,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mask::runs::tests::{dense_masks, runs_of};
    use crate::testing::seeded;
    use proptest::prelude::*;

    fn flood_fill(width: u32, mut dense: Vec<bool>) -> Vec<Runs> {
        let mut components = Vec::new();
        while let Some(seed) = dense.iter().position(|&set| set) {
            let mut component = vec![seed as u32];
            dense[seed] = false;
            let touch = |a: u32, b: u32| (a % width).abs_diff(b % width) <= 1 && (a / width).abs_diff(b / width) <= 1;
            while let Some(next) = (0..dense.len()).find(|&i| dense[i] && component.iter().any(|&p| touch(p, i as u32)))
            {
                dense[next] = false;
                component.push(next as u32);
            }
            components.push(component.into_iter().map(|i| i..i + 1).collect());
        }
        components
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn pieces_equal_a_flood_fill((width, _, dense) in dense_masks()) {
            prop_assert_eq!(connected(&runs_of(&dense), width), flood_fill(width, dense));
        }
    }
}
