//! Builds the ONNX graph that preprocesses on a GPU: it scales, resizes, pads, tiles and transforms a batch of raw
//! counts into the inputs of each ensemble member. A `String` here is the name of a value in that graph.
//!
//! Scaling is a look-up in the tables that the host uses, so a member gets the same bits on any device.
//!
//! A branch is a member's inputs of one size in a batch, and a run is one execution of the member's graph on some of
//! them. Counts are raw pixel values.

use super::resample::{Taps, resample, resizing, reverse, selecting};
use super::{Branch, Fused};
use crate::card::Placement;
use crate::graph::builder::{Builder, input};
use crate::graph::{Graph, element};
use crate::model::Member;
use crate::preprocess::layout::Layout;
use crate::preprocess::window::padding_source;
use anyhow::Result;
use framelake_analysis::image::scale::table_length;
use itertools::{Itertools, iproduct};

const COUNTS: &str = "counts";
const TABLES: &str = "tables";

impl Fused {
    /// The NCHW dimensions of a batch of counts.
    pub(super) fn counts_dims(&self) -> [usize; 4] {
        [self.slots.count, self.planes(), self.shape.height as usize, self.shape.width as usize]
    }

    /// The preprocessing graph, which has an output for each run of each branch.
    pub(super) fn input_graph(&self) -> Result<Graph> {
        let mut nodes = Builder::new("input");
        let mut inputs = vec![input(COUNTS, element::UINT16, &self.counts_dims())];
        if !self.has_fixed_scaling {
            inputs.push(input(TABLES, element::FLOAT, &[self.slots.count * self.slots.tables / size_of::<f32>()]));
        }
        let counts = nodes.cast(COUNTS, element::INT32);
        let mut outputs = Vec::new();
        for (member, layout) in self.model.members.iter().zip(&self.layouts) {
            let seen = if member.ignores_background() { nodes.slice(&counts, 1, 0..1) } else { counts.clone() };
            let scaled = self.scale(&mut nodes, &seen, member);
            let canvas = resize_onto_canvas(&mut nodes, &scaled, member, layout);
            let tiles = self.pad_and_tile(&mut nodes, &canvas, member, layout);
            for branch in self.branches.iter().filter(|branch| branch.member == member.number) {
                let rows = transform(&mut nodes, &tiles, branch, layout);
                for run in 0..branch.runs() {
                    outputs.push(feed(&mut nodes, &rows, branch, run, member)?);
                }
            }
        }
        Ok(Graph::new(nodes, inputs, &outputs))
    }

    /// Looks the counts up in a member's scaling tables.
    fn scale(&self, nodes: &mut Builder, counts: &str, member: &Member) -> String {
        let channels = member.signature.channels;
        // `table_indices` says which table each frame and channel uses.
        let (tables, table_indices) = if self.has_fixed_scaling {
            let table = |channel: usize| member.fixed_table(self.shape, channel).values.clone();
            let values = (0..channels).flat_map(table).collect_vec();
            (nodes.constant(&values, &[values.len()]), (0..channels).collect_vec())
        } else {
            let before: usize = self.model.members[..member.number].iter().map(|other| other.signature.channels).sum();
            let table_indices = iproduct!(0..self.slots.count, before..before + channels);
            (TABLES.into(), table_indices.map(|(frame, table)| frame * self.tables() + table).collect())
        };
        if table_indices == [0] {
            return nodes.op("Gather", &[&tables, counts]);
        }
        // The sum also repeats a grey frame for each channel.
        let starts = table_indices.iter().map(|index| (index * table_length(self.shape)) as i32).collect_vec();
        let starts = nodes.constant(&starts, &[starts.len() / channels, channels, 1, 1]);
        let entries = nodes.op("Add", &[counts, &starts]);
        nodes.op("Gather", &[&tables, &entries])
    }

    /// Pads the canvases, and makes each tile a row of the batch.
    fn pad_and_tile(&self, nodes: &mut Builder, canvas: &str, member: &Member, layout: &Layout) -> String {
        let size = layout.placement.canvas;
        let taps = |axis: usize| {
            let positions = layout.tile_spans[axis].iter().flat_map(|(start, weights)| *start..start + weights.len());
            selecting(positions.map(|position| padding_source(member.card.pad, position, size[axis])))
        };
        let grid = resample(nodes, canvas, size, [0, 1].map(taps));
        if layout.tiles() == 1 {
            return grid;
        }
        let [height, width] = layout.tile();
        let channels = member.signature.channels;
        let dims = [self.slots.count, channels, layout.tile_spans[0].len(), height, layout.tile_spans[1].len(), width];
        let grid = nodes.reshape_to(&grid, &dims);
        let tiles = nodes.transpose(&grid, &[0, 2, 4, 1, 3, 5]);
        nodes.reshape_to(&tiles, &[self.slots.count * layout.tiles(), channels, height, width])
    }
}

/// Resizes the frames, and adds the bars of a letterbox.
fn resize_onto_canvas(nodes: &mut Builder, frames: &str, member: &Member, layout: &Layout) -> String {
    let Placement { canvas, size, offset } = layout.placement;
    let taps = |axis: usize| {
        let mut taps: Taps = vec![vec![]; offset[axis]];
        taps.extend(resizing(layout.frame[axis], size[axis], member.card.antialiases()));
        taps.resize(canvas[axis], vec![]);
        taps
    };
    let resized = resample(nodes, frames, layout.frame, [0, 1].map(taps));
    if size == canvas {
        return resized;
    }
    let is_inside = |axis: usize, at: usize| (offset[axis]..offset[axis] + size[axis]).contains(&at);
    let bar = |(y, x): (usize, usize)| if is_inside(0, y) && is_inside(1, x) { 0.0 } else { member.card.fill() };
    let bars = nodes.constant(&iproduct!(0..canvas[0], 0..canvas[1]).map(bar).collect_vec(), &canvas);
    nodes.op("Add", &[&resized, &bars])
}

/// All rows of a branch: the tiles under each of its TTA transforms.
fn transform(nodes: &mut Builder, tiles: &str, branch: &Branch, layout: &Layout) -> String {
    let mut transformed = Vec::new();
    for transform in &branch.transforms {
        let reversed = reverse(nodes, tiles, layout.tile(), transform.reversed);
        transformed.push(if transform.swapped { nodes.transpose(&reversed, &[0, 1, 3, 2]) } else { reversed });
    }
    nodes.concat(&transformed, 0)
}

/// The rows of one run, in the layout and the type of the member's input.
fn feed(nodes: &mut Builder, rows: &str, branch: &Branch, run: usize, member: &Member) -> Result<String> {
    let mut value = rows.to_string();
    if branch.rows != branch.rows_per_run {
        let first = run * branch.rows_per_run;
        value = nodes.gather(&value, 0, (first..first + branch.rows_per_run).map(|row| row.min(branch.rows - 1)));
    }
    if member.signature.channels_last {
        value = nodes.transpose(&value, &[0, 2, 3, 1]);
    }
    let dims = member.signature.dims(branch.rows_per_run, branch.size);
    let input_dims = member.network.input_dims(dims);
    if input_dims != dims {
        value = nodes.reshape_to(&value, &input_dims);
    }
    Ok(match member.network.input_element()? {
        element::FLOAT => value,
        element::UINT8 => {
            let rounded = nodes.op_with_scalar("Add", &value, 0.5f32);
            nodes.cast(&rounded, element::UINT8)
        }
        other => nodes.cast(&value, other),
    })
}
