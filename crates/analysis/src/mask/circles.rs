//! Grows masks from labels that give only a centre and a diameter. `docs/old-labels.md` describes both methods.

use super::parts::Mask;
use super::regions;
use super::runs::Runs;
use crate::image::Image;
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;

/// A fragment's label, in pixels. The centre of the top left pixel is (0, 0).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Circle {
    pub id: Option<i64>,
    pub x: f64,
    pub y: f64,
    pub diameter: f64,
}

/// How a circle is grown into the pixels of its fragment.
#[derive(Clone, Copy)]
pub enum Method {
    /// The field-of-view algorithm, which takes whatever is darker for the fragment.
    Published,
    /// Takes what is as bright as the circle's middle.
    Contrast,
}

/// The published method's patch first reaches this many tenths of the diameter from the centre. In tenths, sums are
/// exact.
const FIRST_TENTHS: u32 = 3;
/// An open side moves out by this many tenths of the diameter.
const STEP_TENTHS: u32 = 2;
/// The patch stops growing once a side would reach further than this many tenths of the diameter.
const MAX_TENTHS: u32 = 10;
/// A side of the patch with this many marked pixels is open: it is still inside the fragment.
const MARKS_ON_AN_OPEN_SIDE: usize = 3;

/// The optics spread an edge, so the surroundings are read this many pixels further out than the fragment can reach.
const MARGIN_PX: f64 = 2.0;
/// A fragment's level must be this many standard deviations of the noise from the background's.
const MIN_CONTRAST: f64 = 3.0;
/// A second background, which could also be a neighbour, must be this many standard deviations from the fragment.
const MIN_SECOND_CONTRAST: f64 = 6.0;

impl Circle {
    /// Each region's centroid, with the diameter that gives its area.
    pub fn of_regions(mask: &Mask) -> Vec<Self> {
        let circle = |region: regions::Region| Self {
            id: Some(region.region.into()),
            x: region.x,
            y: region.y,
            diameter: region.equivalent_diameter,
        };
        regions::measure(mask).into_iter().map(circle).collect()
    }

    fn distance(&self, (x, y): Pixel) -> f64 {
        (f64::from(x) - self.x).hypot(f64::from(y) - self.y)
    }
}

/// Grows each circle in `image`, and returns the union as a plain mask.
pub fn grow(image: &Image, circles: &[Circle], method: Method) -> Result<Mask> {
    let mut marked = Vec::new();
    for circle in circles {
        ensure!(
            [circle.x, circle.y, circle.diameter].iter().all(|number| number.is_finite()) && circle.diameter > 0.0,
            "a circle needs a centre, and a diameter above 0"
        );
        let runs = match method {
            Method::Published => published(image, circle),
            Method::Contrast => by_contrast(image, circle),
        };
        marked.extend(runs.iter());
    }
    Ok(Mask::plain(image.shape.width, image.shape.height, marked.into_iter().collect()))
}

/// A column and a row.
type Pixel = (u32, u32);

/// The rectangle of a frame that is examined around one circle.
struct Patch<'a> {
    image: &'a Image,
    columns: RangeInclusive<u32>,
    rows: RangeInclusive<u32>,
}

impl<'a> Patch<'a> {
    /// The patch that reaches this far from the circle's centre on each side, rounded to pixels within the frame.
    fn around(image: &'a Image, circle: &Circle, [left, right, top, bottom]: [f64; 4]) -> Self {
        let nearest = |at: f64, size: u32| ((at + 0.5) as u32).min(size - 1);
        let width = image.shape.width;
        let height = image.shape.height;
        let columns = nearest(circle.x - left, width)..=nearest(circle.x + right, width);
        Self { image, columns, rows: nearest(circle.y - top, height)..=nearest(circle.y + bottom, height) }
    }

    fn pixels(&self) -> impl Iterator<Item = Pixel> + use<> {
        self.rows.clone().cartesian_product(self.columns.clone()).map(|(y, x)| (x, y))
    }

    /// The pixels of the left, right, top and bottom sides.
    fn sides(&self) -> [Vec<Pixel>; 4] {
        let column = |x: u32| self.rows.clone().map(|y| (x, y)).collect();
        let row = |y: u32| self.columns.clone().map(|x| (x, y)).collect();
        [column(*self.columns.start()), column(*self.columns.end()), row(*self.rows.start()), row(*self.rows.end())]
    }

    /// A pixel's brightness, as the sum of its channels.
    fn value(&self, (x, y): Pixel) -> f64 {
        let channels = usize::from(self.image.shape.channels);
        let first = (y * self.image.shape.width + x) as usize * channels;
        self.image.samples[first..first + channels].iter().map(|&count| f64::from(count)).sum()
    }

    fn sorted_values(&self, pixels: impl IntoIterator<Item = Pixel>) -> Vec<f64> {
        pixels.into_iter().map(|pixel| self.value(pixel)).sorted_by(f64::total_cmp).collect()
    }

    /// The noise's standard deviation, from the steps between neighbours on the sides. Their median ignores edges.
    fn noise(&self) -> f64 {
        let values = self.sides().concat().into_iter().map(|pixel| self.value(pixel));
        let steps = values.tuple_windows().map(|(a, b)| (a - b).abs()).sorted_by(f64::total_cmp).collect_vec();
        quantile(&steps, 0.5) / 0.954
    }

    /// The patch's marked pixels, as offsets in the whole frame.
    fn runs(&self, is_marked: impl Fn(Pixel) -> bool) -> Runs {
        let offsets = self.pixels().filter(|&pixel| is_marked(pixel)).map(|(x, y)| y * self.image.shape.width + x);
        offsets.map(|at| at..at + 1).collect()
    }
}

/// Grows one circle by [`Method::Published`]. It marks what is no brighter than the patch's mean, and widens each side
/// that the marks reach.
fn published(image: &Image, circle: &Circle) -> Runs {
    let mut tenths = [FIRST_TENTHS; 4];
    loop {
        let patch = Patch::around(image, circle, tenths.map(|tenths| f64::from(tenths) / 10.0 * circle.diameter));
        let mean = patch.pixels().map(|pixel| patch.value(pixel)).sum::<f64>() / patch.pixels().count() as f64;
        let is_marked = |pixel: Pixel| patch.value(pixel) <= mean;
        let is_open = |side: Vec<Pixel>| side.into_iter().filter(|&p| is_marked(p)).count() >= MARKS_ON_AN_OPEN_SIDE;
        let open = patch.sides().map(is_open);
        tenths = std::array::from_fn(|side| tenths[side] + if open[side] { STEP_TENTHS } else { 0 });
        if !open.contains(&true) || tenths.iter().any(|&tenths| tenths > MAX_TENTHS) {
            return patch.runs(is_marked);
        }
    }
}

fn quantile(sorted: &[f64], share: f64) -> f64 {
    sorted[(share * (sorted.len() - 1) as f64).round() as usize]
}

/// Grows one circle by [`Method::Contrast`]. It marks what is nearer to the level of the circle's middle than to the
/// background, and is connected to the middle.
fn by_contrast(image: &Image, circle: &Circle) -> Runs {
    let patch = Patch::around(image, circle, [circle.diameter + MARGIN_PX; 4]);
    let rim = patch.sorted_values(patch.sides().concat());
    let noise = patch.noise();
    let main_background = quantile(&rim, 0.5);
    let nearest = patch.pixels().map(|pixel| circle.distance(pixel)).fold(f64::INFINITY, f64::min);
    let within = |share: f64| move |&pixel: &Pixel| circle.distance(pixel) <= nearest.max(share * circle.diameter);
    let level = |share: f64, rank: f64| quantile(&patch.sorted_values(patch.pixels().filter(within(share))), rank);
    let contrast = |level: f64| (level - main_background).abs();

    // The middle of a ring, or of two fragments that were taken for one, is background.
    let (own, share) = match level(0.3, 0.5) {
        own if contrast(own) > MIN_CONTRAST * noise => (own, 0.3),
        _ => (std::cmp::max_by(level(0.5, 0.1), level(0.5, 0.9), |a, b| contrast(*a).total_cmp(&contrast(*b))), 0.5),
    };
    if contrast(own) <= MIN_CONTRAST * noise {
        return Runs::default();
    }
    // On the edge of a structure there are two backgrounds, one brighter than the fragment and one darker.
    let other = quantile(&rim, if main_background > own { 0.05 } else { 0.95 });
    let has_other = (other - own) * (main_background - own) < 0.0 && (other - own).abs() > MIN_SECOND_CONTRAST * noise;
    let is_marked = |pixel: Pixel| {
        let value = patch.value(pixel);
        let is_nearer_than = |background: f64| (value - own).abs() < (value - background).abs();
        is_nearer_than(main_background) && (!has_other || is_nearer_than(other))
    };
    let marked = patch.runs(is_marked);
    let middle = patch.runs(|pixel| within(share)(&pixel));
    let pieces = regions::connected(&marked, image.shape.width);
    pieces.iter().filter(|piece| piece.combine(&middle, |a, b| a && b).area() > 0).flat_map(Runs::iter).collect()
}
