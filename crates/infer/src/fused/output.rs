//! Builds the ONNX graph that postprocesses on a GPU: it turns a segmenter's scores, from each run of each ensemble
//! member, into a batch of masks. A `String` here is the name of a value in that graph.
//!
//! A mask has a code for each pixel: 0 for background, 1 for foreground, and 2 for an invalid score. An invalid score
//! becomes NaN, which every average passes on, and which is neither above nor below a threshold.
//!
//! A branch is a member's inputs of one size in a batch, and a run is one execution of the member's graph on some of
//! them. A card is the TOML file that describes a model's preprocessing and postprocessing.

use super::resample::{Taps, resample, resizing, reverse, selecting};
use super::{Branch, Fused};
use crate::card::{Output, Placement};
use crate::graph::builder::{Builder, input, integer};
use crate::graph::{Graph, element};
use crate::model::Member;
use crate::postprocess::scores::ScoreLayout;
use crate::preprocess::layout::Layout;
use crate::{Card, Threshold};
use anyhow::{Result, ensure};
use itertools::Itertools;

/// The ONNX element type and the dimensions of a branch's output in one run.
pub type ScoreType = (i32, Vec<usize>);

impl Fused {
    /// The NCHW dimensions of the graph's result.
    pub(super) fn result_dims(&self) -> [usize; 4] {
        let card = &self.model.card;
        let planes =
            if self.thresholds_in_graph() { card.thresholded_channels().len() } else { card.output_channels() };
        [self.slots.count, planes, self.shape.height as usize, self.shape.width as usize]
    }

    /// The postprocessing graph. It has an input for each run of each branch, and gives codes or else probabilities.
    pub(super) fn output_graph(&self, score_types: &[ScoreType]) -> Result<Graph> {
        let mut nodes = Builder::new("output");
        let mut inputs = Vec::new();
        let mut scores = Vec::new();
        for (number, (branch, score_type)) in self.branches.iter().zip(score_types).enumerate() {
            let runs = (0..branch.runs()).map(|run| format!("scores_{number}_{run}")).collect_vec();
            inputs.extend(runs.iter().map(|name| input(name, score_type.0, &score_type.1)));
            scores.push(self.join_runs(&mut nodes, &runs, branch, score_type)?);
        }
        let card = &self.model.card;
        let result = if self.model.is_direct() && self.thresholds_in_graph() {
            let frames = self.blend(&mut nodes, &scores[0], &self.layouts[0]);
            let frames = mark_invalid(&mut nodes, &frames, card);
            let level = nodes.scalar(card.score_threshold());
            codes(&mut nodes, &frames, &level, None)
        } else {
            let mean = self.mean(&mut nodes, &scores);
            if self.thresholds_in_graph() { threshold(&mut nodes, &mean, card) } else { mean }
        };
        // An input cannot be an output too.
        let result = nodes.op("Identity", &[&result]);
        Ok(Graph::new(nodes, inputs, &[result]))
    }

    /// A branch's rows as NCHW floats, with a score for each pixel.
    fn join_runs(
        &self,
        nodes: &mut Builder,
        runs: &[String],
        branch: &Branch,
        score_type: &ScoreType,
    ) -> Result<String> {
        let card = &self.model.members[branch.member].card;
        ensure!(
            [element::FLOAT, element::FLOAT16].contains(&score_type.0),
            "the graph's output must be float32 or float16"
        );
        let ScoreLayout { downscale, classes_last } =
            ScoreLayout::of(card, &score_type.1, branch.rows_per_run, branch.size)?;
        let coarse = branch.size.map(|side| side / downscale);
        let mut rows = nodes.concat(runs, 0);
        if branch.runs() * branch.rows_per_run > branch.rows {
            rows = nodes.slice(&rows, 0, 0..branch.rows);
        }
        rows = nodes.cast(&rows, element::FLOAT);
        rows = match classes_last && card.output_channels() > 1 {
            true => {
                let pixels = nodes.reshape_to(&rows, &[branch.rows, coarse[0], coarse[1], card.output_channels()]);
                nodes.transpose(&pixels, &[0, 3, 1, 2])
            }
            false => nodes.reshape_to(&rows, &[branch.rows, card.output_channels(), coarse[0], coarse[1]]),
        };
        Ok(resample(nodes, &rows, coarse, [0, 1].map(|axis| resizing(coarse[axis], branch.size[axis], false))))
    }

    /// The weighted mean of the members' probabilities, in the frame's own pixels.
    fn mean(&self, nodes: &mut Builder, scores: &[String]) -> String {
        let mut members = Vec::new();
        for (member, layout) in self.model.members.iter().zip(&self.layouts) {
            let mut restored = Vec::new();
            for (branch, scores) in
                self.branches.iter().zip(scores).filter(|(branch, _)| branch.member == member.number)
            {
                let probabilities = activate(nodes, scores, &member.card);
                restored.extend(undo_transforms(nodes, &probabilities, branch, layout));
            }
            let tiles = sum(nodes, restored);
            let placed = self.blend(nodes, &tiles, layout);
            members.push(restore(nodes, &placed, member, layout));
        }
        sum(nodes, members)
    }

    /// Blends each frame's tiles into one image, without the padding and the letterbox's bars.
    fn blend(&self, nodes: &mut Builder, tiles: &str, layout: &Layout) -> String {
        let Placement { size, offset, .. } = layout.placement;
        let tile = layout.tile();
        if layout.tiles() == 1 {
            let inside = |axis: usize| selecting((offset[axis]..offset[axis] + size[axis]).map(Some));
            return resample(nodes, tiles, tile, [0, 1].map(inside));
        }
        let [down, across] = [0, 1].map(|axis| layout.tile_spans[axis].len());
        let grid = [down * tile[0], across * tile[1]];
        let planes = self.model.card.output_channels();
        let tiles = nodes.reshape_to(tiles, &[self.slots.count, down, across, planes, tile[0], tile[1]]);
        let side_by_side = nodes.transpose(&tiles, &[0, 3, 1, 4, 2, 5]);
        let side_by_side = nodes.reshape_to(&side_by_side, &[self.slots.count, planes, grid[0], grid[1]]);
        let taps = |axis: usize| {
            let totals = layout.total_weights(axis);
            let mut taps: Taps = vec![vec![]; totals.len()];
            let pixels = layout.tile_spans[axis].iter().flat_map(|(start, weights)| (*start..).zip(weights));
            for (source, (position, &weight)) in pixels.enumerate().filter(|(_, (_, weight))| **weight > 0.0) {
                taps[position].push((source, weight / totals[position]));
            }
            taps[offset[axis]..][..size[axis]].to_vec()
        };
        resample(nodes, &side_by_side, grid, [0, 1].map(taps))
    }
}

/// Makes NaN of each score that the card's `output` does not allow.
fn mark_invalid(nodes: &mut Builder, scores: &str, card: &Card) -> String {
    if card.output == Output::Logit {
        return scores.into();
    }
    let not_too_low = nodes.op_with_scalar("Greater", scores, card.valid_scores().start().next_down());
    let not_too_high = nodes.op_with_scalar("Less", scores, card.valid_scores().end().next_up());
    let is_valid = nodes.op("And", &[&not_too_low, &not_too_high]);
    let nan = nodes.scalar(f32::NAN);
    nodes.op("Where", &[&is_valid, scores, &nan])
}

/// Applies the sigmoid or the softmax that the card's `output` calls for.
fn activate(nodes: &mut Builder, scores: &str, card: &Card) -> String {
    match card.output {
        Output::Logit if card.exclusive => nodes.op_with_attributes("Softmax", &[scores], vec![integer("axis", 1)]),
        Output::Logit => nodes.op("Sigmoid", &[scores]),
        _ => mark_invalid(nodes, scores, card),
    }
}

/// The tiles that each TTA transform of a branch has given, with the transform undone.
fn undo_transforms(nodes: &mut Builder, rows: &str, branch: &Branch, layout: &Layout) -> Vec<String> {
    let each = branch.rows / branch.transforms.len();
    let mut restored = Vec::new();
    for (number, transform) in branch.transforms.iter().enumerate() {
        let mut own =
            if each == branch.rows { rows.into() } else { nodes.slice(rows, 0, number * each..(number + 1) * each) };
        if transform.swapped {
            own = nodes.transpose(&own, &[0, 1, 3, 2]);
        }
        restored.push(reverse(nodes, &own, layout.tile(), transform.reversed));
    }
    restored
}

/// Undoes a member's resizing, and makes its sum over the transforms its share of the mean.
fn restore(nodes: &mut Builder, placed: &str, member: &Member, layout: &Layout) -> String {
    let size = layout.placement.size;
    let taps = |axis: usize| resizing(size[axis], layout.frame[axis], member.card.antialiases());
    let frames = resample(nodes, placed, size, [0, 1].map(taps));
    let weight = member.weight / layout.transforms.len() as f32;
    if weight == 1.0 { frames } else { nodes.op_with_scalar("Mul", &frames, weight) }
}

fn sum(nodes: &mut Builder, terms: Vec<String>) -> String {
    terms.into_iter().reduce(|sum, term| nodes.op("Add", &[&sum, &term])).expect("there is a member, and a transform")
}

/// The codes for each object class, from the probabilities of all classes.
fn threshold(nodes: &mut Builder, probabilities: &str, card: &Card) -> String {
    let object_classes = card.backgrounds()..card.output_channels();
    let level = |(_, threshold)| match threshold {
        Threshold::Fixed(level) => level as f32,
        Threshold::Percentile { .. } => f32::NAN,
    };
    let levels = card.thresholded_channels().into_iter().map(level).collect_vec();
    let levels = nodes.constant(&levels, &[levels.len(), 1, 1]);
    let wins = card.exclusive.then(|| {
        let winner = argmax(nodes, probabilities, card.output_channels());
        let classes = nodes
            .constant(&object_classes.clone().map(|class| class as i32).collect_vec(), &[object_classes.len(), 1, 1]);
        nodes.op("Equal", &[&winner, &classes])
    });
    if card.min_score.is_some() {
        let cores = nodes.slice(probabilities, 1, 1..2);
        let with_cores_again = nodes.concat(&[probabilities.into(), cores], 1);
        return codes(nodes, &with_cores_again, &levels, None);
    }
    let of_object_classes =
        if object_classes.start == 0 { probabilities.into() } else { nodes.slice(probabilities, 1, object_classes) };
    codes(nodes, &of_object_classes, &levels, wins.as_deref())
}

/// The first of the likeliest classes in each pixel. Providers do not all break the ties of `ArgMax` that way.
fn argmax(nodes: &mut Builder, probabilities: &str, classes: usize) -> String {
    let mut best = nodes.slice(probabilities, 1, 0..1);
    let mut winner = nodes.scalar(0i32);
    for class in 1..classes {
        let own = nodes.slice(probabilities, 1, class..class + 1);
        let is_better = nodes.op("Greater", &[&own, &best]);
        let number = nodes.scalar(class as i32);
        best = nodes.op("Where", &[&is_better, &own, &best]);
        winner = nodes.op("Where", &[&is_better, &number, &winner]);
    }
    winner
}

/// The code of each pixel, from its score and its threshold. With `wins`, a pixel is foreground only where that is
/// true.
fn codes(nodes: &mut Builder, scores: &str, levels: &str, wins: Option<&str>) -> String {
    let [background, foreground, impossible] = [0u8, 1, 2].map(|code| nodes.scalar(code));
    let if_above = wins.map(|wins| nodes.op("Where", &[wins, &foreground, &background])).unwrap_or(foreground);
    let is_above = nodes.op("Greater", &[scores, levels]);
    let is_below = nodes.op("LessOrEqual", &[scores, levels]);
    let otherwise = nodes.op("Where", &[&is_below, &background, &impossible]);
    nodes.op("Where", &[&is_above, &if_above, &otherwise])
}
