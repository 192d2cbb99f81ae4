//! The instance masks of detectors: YOLO's sums of prototypes, and Mask R-CNN's pasted probabilities.

use crate::Card;
use crate::card::{Output, Placement};
use crate::preprocess::layout::Layout;
use crate::runtime::session;
use anyhow::{Context, Result};
use framelake_analysis::boxes::scores::MIN_SCORE;
use framelake_analysis::boxes::{Detection, Rect};
use framelake_analysis::mask::{Mask, Part, Runs};
use itertools::{Itertools, iproduct};

/// torchvision pastes a mask into a box that is larger than the object's by less than this share of each side.
const PASTING_MARGIN: f64 = 0.1;

/// The outputs from which one frame's instance masks come.
pub struct MaskHead<'a> {
    /// The prototypes, or a plane for each box.
    planes: &'a [f32],
    /// The height and width of a plane, which spans the graph's input.
    size: [usize; 2],
    /// For prototypes, the rows that have each one's weight for every box, and the length of those rows.
    weights: Option<(&'a [f32], usize)>,
}

/// A position between two rows or columns of a plane: those two, and the weight of the second.
type Tap = (usize, usize, f32);

impl<'a> MaskHead<'a> {
    /// The number of prototypes among YOLO's outputs.
    pub fn coefficients(outputs: &[session::Output]) -> usize {
        outputs.get(1).filter(|output| output.shape.len() == 4).map_or(0, |output| output.shape[1])
    }

    /// The masks among the outputs for one row of a batch, if there are any that the card reads.
    pub fn of(card: &Card, outputs: &'a [session::Output], row: usize) -> Option<Self> {
        let masks = outputs.iter().find(|output| output.shape.len() == 4)?;
        let size = [masks.shape[2], masks.shape[3]];
        let own = 4 + card.classes.len();
        match (card.output, &outputs[0].shape[..]) {
            (Output::MaskRcnn, _) if masks.shape[1] == 1 => Some(Self { planes: masks.values(), size, weights: None }),
            (Output::Yolov8 | Output::Yolov8Seg, &[_, length, boxes]) if length == own + masks.shape[1] => {
                let weights = Some((outputs[0].row(row).get(own * boxes..)?, boxes));
                Some(Self { planes: masks.row(row), size, weights })
            }
            _ => None,
        }
    }

    /// How far a pixel of the planes is inside the mask of the box `index`. It is outside unless this is above 0.
    fn depth(&self, index: usize, pixel: usize) -> f32 {
        let pixels = self.size[0] * self.size[1];
        let Some((weights, boxes)) = self.weights else {
            return self.planes.get(index * pixels + pixel).map_or(-1.0, |probability| probability - 0.5);
        };
        let prototypes = self.planes[pixel..].iter().step_by(pixels);
        weights[index..].iter().step_by(boxes).zip(prototypes).map(|(weight, value)| weight * value).sum()
    }

    /// The mask of the box `index`, which is `rect` in the frame. The planes are sampled bilinearly.
    pub fn mask(&self, index: usize, rect: Rect, layout: &Layout) -> Mask {
        let Placement { size, offset, .. } = layout.placement;
        let [height, width] = layout.frame.map(|side| side as u32);
        let edges = rect.edges();
        let taps = |axis: usize| {
            let [low, high] = [edges[1 - axis], edges[3 - axis]];
            let margin = if self.weights.is_some() { 0.0 } else { 2.0 + PASTING_MARGIN * (high - low) };
            let within = |edge: f64| edge.ceil().clamp(0.0, layout.frame[axis] as f64) as u32;
            let tap = |at: u32| {
                let in_input =
                    (f64::from(at) + 0.5) * size[axis] as f64 / layout.frame[axis] as f64 + offset[axis] as f64;
                let last = self.size[axis] - 1;
                let place =
                    (in_input * self.size[axis] as f64 / layout.padded[axis] as f64 - 0.5).clamp(0.0, last as f64);
                (at, (place as usize, last.min(place as usize + 1), place.fract() as f32))
            };
            (within(low - margin)..within(high + margin)).map(tap).collect::<Vec<(u32, Tap)>>()
        };
        let [rows, columns] = [0, 1].map(taps);
        let reach = |taps: &[(u32, Tap)]| taps.first().zip(taps.last()).map_or(0..0, |(a, b)| a.1.0..b.1.1 + 1);
        let down = reach(&rows);
        let across = reach(&columns);
        let patch = iproduct!(down.clone(), across.clone()).map(|(y, x)| self.depth(index, y * self.size[1] + x));
        let patch = patch.collect_vec();
        let at = |y: usize, x: usize| patch[(y - down.start) * across.len() + x - across.start];
        let mut runs = Runs::default();
        for (&(y, (top, bottom, lower)), &(x, (left, right, further))) in iproduct!(&rows, &columns) {
            let in_row = |row: usize| (1.0 - further) * at(row, left) + further * at(row, right);
            if (1.0 - lower) * in_row(top) + lower * in_row(bottom) > 0.0 {
                runs.push(y * width + x..y * width + x + 1);
            }
        }
        Mask::plain(width, height, runs)
    }
}

/// A detector's objects as one mask, with the best as instance 1. They have classes if the card has several. A card that
/// keeps every box for its average precision has the threshold of its framework here.
pub fn instance_mask(card: &Card, found: &[Detection], width: u32, height: u32) -> Result<Mask> {
    let threshold = card.output.default_instance_score().filter(|_| card.threshold() == MIN_SCORE).unwrap_or(0.0);
    let classes = &card.classes[card.backgrounds()..];
    let part = |(instance, found): (i32, &Detection)| {
        let class = classes.iter().position(|name| *name == found.class).filter(|_| classes.len() > 1);
        let runs = found.mask.as_ref().context("the model gave no mask")?.foreground().into_owned();
        anyhow::Ok(Part { class: class.map(|at| at as i32 + 1), instance: Some(instance), runs })
    };
    let parts: Vec<Part> =
        (1..).zip(found.iter().filter(|found| found.confidence() > threshold)).map(part).try_collect()?;
    Ok(Mask::of_parts(width, height, parts.into_iter()))
}
