//! A member's probabilities: of each class in each pixel, or of each class for the whole.

use super::Volume;
use super::card::{Card, Cut, Output, Placement, Task};
use super::member::{Member, Tile};
use super::network::{Layout, Values};
use super::turn::Turn;
use anyhow::{Result, bail, ensure};
use framelake_analysis::image::resize::resize;
use framelake_analysis::profile::{Stage, timed};
use itertools::{Itertools, iproduct, izip};
use rayon::prelude::*;

/// A plane for each of the graph's classes, row by row. A classifier's have one value.
pub type Planes = Vec<Vec<f32>>;

/// Adds `weight` times the planes to a sum, which may be empty so far.
pub fn add(sum: &mut Planes, planes: Planes, weight: f32) {
    if sum.is_empty() {
        *sum = planes;
        sum.iter_mut().flatten().for_each(|value| *value *= weight);
    } else {
        sum.iter_mut().flatten().zip(planes.into_iter().flatten()).for_each(|(sum, value)| *sum += weight * value);
    }
}

/// Turns scores into probabilities, in place.
fn activate(card: &Card, planes: &mut Planes) -> Result<()> {
    let valid = card.valid_scores();
    if let Some(score) = planes.iter().flatten().find(|score| !valid.contains(score)) {
        bail!("the model gave the score {score}, which the card's `output` does not allow");
    }
    if card.output == Output::Probability {
        return Ok(());
    }
    if planes.len() == 1 || !(card.exclusive || card.task == Task::Classify) {
        planes.iter_mut().flatten().for_each(|score| *score = 1.0 / (1.0 + (-*score).exp()));
        return Ok(());
    }
    for at in 0..planes[0].len() {
        let highest = planes.iter().map(|plane| plane[at]).fold(f32::MIN, f32::max);
        planes.iter_mut().for_each(|plane| plane[at] = (plane[at].min(f32::MAX) - highest).exp());
        let total: f32 = planes.iter().map(|plane| plane[at]).sum();
        planes.iter_mut().for_each(|plane| plane[at] /= total);
    }
    Ok(())
}

/// A classifier's probabilities for the first frame of a batch. One score stands for the second of two classes.
pub fn of_classes(card: &Card, output: &Values<'_>, frames: usize) -> Result<Planes> {
    let (classes, each) = (card.classes.len(), output.values.len() / frames);
    let is_flat = output.shape.iter().skip(1).filter(|&&size| size != 1).count() <= 1 && !output.is_whole;
    ensure!(
        is_flat && (each == classes || (each, classes) == (1, 2)),
        "the graph's output has the shape {:?} for {frames} frame(s), but must have a float for each of the {classes} classes",
        output.shape
    );
    let mut planes = output.values[..each].iter().map(|&score| vec![score]).collect();
    activate(card, &mut planes)?;
    Ok(if each < classes { vec![vec![1.0 - planes[0][0]], planes.remove(0)] } else { planes })
}

impl Member {
    /// At the volume's own size.
    pub fn chances(&self, volume: &Volume) -> Result<Planes> {
        let view = self.view(volume)?;
        let canvas = view.placement.canvas;
        let Some(tiles) = self.card.tiles else {
            let whole = view.whole()?;
            if self.card.task == Task::Classify {
                ensure!(whole.size == canvas, "the frame is not a size that the graph takes: give the card a `resize`");
                return self.of_tile(&whole);
            }
            return Ok(self.in_frame(self.of_tile(&whole)?, whole.size, view.placement, volume.size));
        };
        let fixed = [self.signature.height, self.signature.width];
        let padded: [usize; 2] = std::array::from_fn(|axis| {
            canvas[axis].next_multiple_of(self.signature.multiple).max(fixed[axis].unwrap_or(0))
        });
        let [rows, columns] = [0, 1].map(|axis| tiles.cut(axis, padded[axis]));
        let mut sum = vec![vec![0.0; padded[0] * padded[1]]; self.card.classes.len().max(1)];
        // They are added in order, so that the rounding does not depend on the threads.
        for some in iproduct!(&rows, &columns).collect_vec().chunks(2 * rayon::current_num_threads()) {
            let run = |((top, down), (left, across)): &(&Cut, &Cut)| {
                self.of_tile(&view.tile([*top, *left], [down.len(), across.len()])?)
            };
            for (((top, down), (left, across)), planes) in
                some.iter().zip(some.par_iter().map(run).collect::<Result<Vec<_>>>()?)
            {
                for (sum, plane) in sum.iter_mut().zip(planes) {
                    for (y, row, down) in izip!(*top.., plane.chunks_exact(across.len()), down) {
                        izip!(&mut sum[y * padded[1] + left..], row, across)
                            .for_each(|(sum, value, across)| *sum += down * across * value);
                    }
                }
            }
        }
        let [down, across] = [(&rows, padded[0]), (&columns, padded[1])].map(|(spans, length)| {
            let mut totals = vec![0.0; length];
            spans.iter().for_each(|(start, weights)| {
                totals[*start..].iter_mut().zip(weights).for_each(|(total, weight)| *total += weight)
            });
            totals
        });
        for (row, down) in sum.iter_mut().flat_map(|plane| plane.chunks_exact_mut(padded[1]).zip(&down)) {
            row.iter_mut().zip(&across).for_each(|(sum, across)| *sum /= down * across);
        }
        Ok(self.in_frame(sum, padded, view.placement, volume.size))
    }

    /// The mean over the card's turns, each turned back.
    fn of_tile(&self, tile: &Tile) -> Result<Planes> {
        let (turns, mut mean) = (Turn::all(self.card.flips, self.card.rotations), Planes::new());
        for &turn in &turns {
            let read = |outputs: &[Values<'_>]| match self.card.task {
                Task::Classify => of_classes(&self.card, &outputs[0], self.slots()),
                _ => timed(Stage::Masks, || self.of_pixels(&outputs[0], tile.size, turn)),
            };
            add(&mut mean, self.run(tile, turn, read)?, 1.0 / turns.len() as f32);
        }
        Ok(mean)
    }

    /// A coarse output is enlarged before it becomes probabilities, as in a network that does so itself.
    fn of_pixels(&self, output: &Values<'_>, size: [usize; 2], turn: Turn) -> Result<Planes> {
        let (seen, classes) = (turn.size(size), self.card.classes.len().max(1));
        let Layout { shrink, classes_last } = Layout::of(output, self.slots(), classes, seen)?;
        let coarse = seen.map(|side| side / shrink);
        let plane = |class: usize| {
            let (start, step) = if classes_last { (class, classes) } else { (class * coarse[0] * coarse[1], 1) };
            let scores = output.values[start..].iter().step_by(step).take(coarse[0] * coarse[1]).copied().collect_vec();
            let scores = if shrink > 1 { resize(&scores, coarse, seen, false) } else { scores };
            if turn == Turn::default() {
                return scores;
            }
            let mut upright = vec![0.0; scores.len()];
            turn.sources(size).zip(scores).for_each(|(at, score)| upright[at] = score);
            upright
        };
        let mut planes = (0..classes).map(plane).collect();
        activate(&self.card, &mut planes).map(|()| planes)
    }

    /// Cuts off the padding and the bars, and undoes the resizing.
    fn in_frame(&self, planes: Planes, padded: [usize; 2], placement: Placement, frame: [usize; 2]) -> Planes {
        let Placement { size, offset: [top, left], .. } = placement;
        let restore = |mut plane: Vec<f32>| {
            for y in 0..size[0] {
                let start = (top + y) * padded[1] + left;
                plane.copy_within(start..start + size[1], y * size[1]);
            }
            plane.truncate(size[0] * size[1]);
            if size == frame {
                plane
            } else {
                resize(&plane, size, frame, self.card.resize.is_some_and(|settings| settings.antialias))
            }
        };
        timed(Stage::Masks, || planes.into_iter().map(restore).collect())
    }
}
