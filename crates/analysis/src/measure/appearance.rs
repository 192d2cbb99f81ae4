//! Measures how objects look in a frame's pixels: their contrast, the sharpness of their edges, and the dust around
//! them.
//!
//! A sighting is one region of one frame's mask. Counts are raw pixel values.

use super::frames::Frame;
use super::sighting::Sighting;
use crate::image::Image;
use crate::stats::median;
use itertools::Itertools;
use std::f64::consts::TAU;

/// An edge's profile is the mean over this many rays from the centroid, from this many pixels inside to as many
/// outside.
const RAYS: u8 = 12;
const REACH: usize = 8;
/// The light is sampled on a grid with this spacing, in pixels.
const GRID: usize = 16;

/// How one sighting looks.
#[derive(Clone, Copy)]
pub struct Appearance {
    /// The largest difference between the object and its surroundings, as a share of the brighter.
    pub contrast: f64,
    /// The steepest change across the edge in one pixel, as a share of that difference.
    pub sharpness: f64,
    /// That difference over the standard deviation of the noise.
    pub signal_to_noise: f64,
}

/// The brightness of a pixel, or `None` beyond the frame.
fn brightness(image: &Image, [x, y]: [f64; 2]) -> Option<f64> {
    let shape = image.shape;
    let is_inside = |at: f64, side: u32| (0.0..f64::from(side)).contains(&(at + 0.5));
    (is_inside(x, shape.width) && is_inside(y, shape.height)).then(|| {
        let at = ((y + 0.5) as usize * shape.width as usize + (x + 0.5) as usize) * usize::from(shape.channels);
        f64::from(image.samples[at + usize::from(shape.channels / 2)].saturating_sub(shape.zero()))
    })
}

impl Appearance {
    /// Measures the sighting with this index. Returns `None` if the border or other objects are on all sides of it.
    pub fn of(image: &Image, frame: &Frame, index: usize, sighting: &Sighting) -> Option<Self> {
        let mut profile = [0.0; 2 * REACH];
        let mut rays = 0.0;
        let mut noise = 0.0;
        for ray in 0..RAYS {
            let (sin, cos) = (TAU * f64::from(ray) / f64::from(RAYS)).sin_cos();
            let point = |distance: f64| [sighting.x + distance * cos, sighting.y + distance * sin];
            let holder = |distance: f64| brightness(image, point(distance)).map(|_| frame.sighting_at(point(distance)));
            let Some(edge) = (1..).map(f64::from).find(|&distance| holder(distance) != Some(Some(index))) else {
                continue;
            };
            if [3.0, REACH as f64 - 1.0].iter().any(|beyond| holder(edge + beyond) != Some(None)) {
                continue;
            }
            let levels: [f64; 2 * REACH] = std::array::from_fn(|i| {
                brightness(image, point((edge + i as f64 - REACH as f64).max(0.0))).unwrap_or_default()
            });
            profile.iter_mut().zip(levels).for_each(|(sum, level)| *sum += level);
            // The second difference of white noise has a mean size of 1.95 standard deviations.
            noise += (levels[2 * REACH - 1] - 2.0 * levels[2 * REACH - 3] + levels[2 * REACH - 5]).abs() / 1.95;
            rays += 1.0;
        }
        let outside = profile[2 * REACH - 1];
        let inside =
            profile[..REACH].iter().copied().max_by(|a, b| (a - outside).abs().total_cmp(&(b - outside).abs()))?;
        let step = (inside - outside).abs();
        let steepest = profile.iter().tuple_windows().map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        (step > 0.0).then(|| Self {
            contrast: step / inside.max(outside),
            sharpness: (steepest / step).min(1.0),
            // Rounding to counts is itself a noise of 0.29.
            signal_to_noise: step / noise.max(0.29 * rays),
        })
    }
}

/// The light in one frame, on a coarse grid. A point that the mask covers has none.
pub struct LightMap {
    columns: usize,
    levels: Vec<Option<f64>>,
}

impl LightMap {
    pub fn of(image: &Image, frame: &Frame) -> Self {
        let centres = |side: u32| (0..side as usize).step_by(GRID).map(|at| at as f64);
        let level = |(y, x): (f64, f64)| {
            let square = [[x, y], [x + 1.0, y], [x, y + 1.0], [x + 1.0, y + 1.0]];
            let sum: Option<f64> = square.into_iter().map(|pixel| brightness(image, pixel)).sum();
            sum.filter(|_| frame.sighting_at([x, y]).is_none())
        };
        let levels = centres(image.shape.height).cartesian_product(centres(image.shape.width)).map(level).collect();
        Self { columns: centres(image.shape.width).count(), levels }
    }

    /// The optical depth of dust at some places in each of `maps`. It compares the light there with that of the
    /// clearest frame at the same place, after allowing for a lamp that flickers.
    pub fn dust_depths(maps: &[(Self, Vec<[f64; 2]>)]) -> Vec<f64> {
        let Some((first, _)) = maps.first() else { return vec![] };
        let lamp = |(map, _): &(Self, _)| {
            let ratios =
                map.levels.iter().zip(&first.levels).filter_map(|(own, first)| Some(own.as_ref()? / first.as_ref()?));
            median(ratios.filter(|ratio| ratio.is_normal())).unwrap_or(1.0)
        };
        let lamps = maps.iter().map(lamp).collect_vec();
        let level = |number: usize, at: usize| Some((*maps[number].0.levels.get(at)?)? / lamps[number]);
        let depth = |number: usize, &[x, y]: &[f64; 2]| {
            let [column, row] = [x, y].map(|at| (at / GRID as f64).round() as usize);
            let at = row * first.columns + column.min(first.columns - 1);
            let clearest = (0..maps.len()).filter_map(|other| level(other, at)).fold(0.0, f64::max);
            Some(((clearest + 1.0) / (level(number, at)? + 1.0)).ln())
        };
        let of_frame = |(number, (_, places)): (usize, &(Self, Vec<[f64; 2]>))| {
            places.iter().filter_map(|place| depth(number, place)).collect_vec()
        };
        maps.iter().enumerate().flat_map(of_frame).collect()
    }
}
