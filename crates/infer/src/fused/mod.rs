//! Preprocessing and postprocessing as ONNX graphs, so that raw counts (pixel values) go to a GPU and masks, boxes or
//! scores come back.
//!
//! An input graph and an output graph run as sessions of their own, around each ensemble member's graph, and the
//! tensors between them stay on the GPU. So they depend neither on a member's opset nor on its execution provider.
//!
//! A row is one input of a member's graph, and a run is one execution of that graph. A slot is one frame's share of a
//! batch's buffers.

mod input;
mod output;
mod program;
mod resample;

use crate::backend::program::{BatchLayout, MAX_ROWS, MemoryLimit, Slot};
use crate::model::Model;
use crate::postprocess::detections::detections;
use crate::postprocess::{Prediction, PredictionKind, blend, mask_of, scores};
use crate::preprocess::layout::Layout;
use crate::preprocess::tta::TtaTransform;
use crate::preprocess::volume::{Volume, frame_size};
use crate::preprocess::window::{RowSource, Window};
use crate::{Task, Threshold};
use anyhow::Result;
use framelake_analysis::image::Shape;
use framelake_analysis::image::scale::table_length;
use framelake_analysis::mask::Runs;
use framelake_analysis::mask::threshold::runs_of_ones;
use framelake_analysis::profile::{Stage, timed};
use itertools::{Itertools, iproduct};
use std::sync::Arc;

/// The most frames in one batch, and the most bytes that they may take on their way to the GPU or back.
const MAX_FRAMES: usize = 128;
const MAX_BATCH_BYTES: usize = 32 << 20;
/// A frame is left to the steps on the host if it makes more floats or more runs than these.
const MAX_FLOATS: usize = 1 << 28;
const MAX_RUNS: usize = 512;

/// The GPU-side steps of one model, for inputs of one shape: their geometry, their batch size and their graphs.
pub struct Fused {
    pub model: Arc<Model>,
    pub shape: Shape,
    pub wanted: PredictionKind,
    /// The geometry for each member.
    layouts: Vec<Layout>,
    branches: Vec<Branch>,
    /// Whether all frames have the same scaling. Otherwise each brings its own tables.
    has_fixed_scaling: bool,
    slots: BatchLayout,
}

/// The rows of a batch that one session of a member's graph sees, ordered by TTA transform, then by frame, then by
/// tile. A member has a second branch if rotations give its tiles a second shape.
struct Branch {
    member: usize,
    /// The size of a transformed tile.
    size: [usize; 2],
    transforms: Vec<TtaTransform>,
    rows: usize,
    /// The graph's batch size. The last run repeats a row to have as many as the others.
    rows_per_run: usize,
}

impl Branch {
    /// The number of times that the member's graph runs for one batch.
    fn runs(&self) -> usize {
        self.rows.div_ceil(self.rows_per_run)
    }
}

impl Fused {
    /// Plans the fused steps. Returns `None` if a frame of this shape is too large, or if `limit` leaves the steps to
    /// the host.
    pub fn new(
        model: &Arc<Model>,
        shape: Shape,
        wanted: PredictionKind,
        limit: MemoryLimit,
    ) -> Result<Option<Arc<Self>>> {
        if !limit.fuses || !model.can_fuse() {
            return Ok(None);
        }
        let shape = Shape { channels: if model.takes_colour() { shape.channels } else { 1 }, ..shape };
        let mut fused = Self {
            model: model.clone(),
            shape,
            wanted,
            layouts: model.layouts(frame_size(shape))?,
            branches: vec![],
            has_fixed_scaling: model.members.iter().all(|member| member.card.scale.is_fixed()),
            slots: BatchLayout::default(),
        };
        fused.slots = fused.bytes_of_frame();
        fused.batch(limit);
        let floats = |(layout, member): (&Layout, &crate::model::Member)| {
            (layout.pixels() + fused.pixels()) * (member.signature.channels + member.card.output_channels())
        };
        let fits = fused.layouts.iter().zip(&model.members).map(floats).sum::<usize>() <= MAX_FLOATS
            && fused.branches.iter().map(Branch::runs).sum::<usize>() <= MAX_RUNS;
        Ok(fits.then(|| fused.into()))
    }

    /// The layout of a batch of one frame.
    fn bytes_of_frame(&self) -> BatchLayout {
        let card = &self.model.card;
        let tables = if self.has_fixed_scaling { 0 } else { self.tables() };
        let result = match card.task {
            Task::Segment if self.thresholds_in_graph() => card.thresholded_channels().len() * self.pixels(),
            Task::Segment => card.output_channels() * self.pixels() * size_of::<f32>(),
            Task::Detect | Task::Classify => 0,
        };
        let samples = self.planes() * self.pixels() * size_of::<u16>();
        BatchLayout { count: 1, samples, tables: tables * table_length(self.shape) * size_of::<f32>(), result }
    }

    /// Sets the batch size and the branches. A batch has as many frames as fill one run of the largest branch, or else
    /// one frame that is spread over several runs.
    fn batch(&mut self, limit: MemoryLimit) {
        let mut branches = Vec::new();
        for (member, layout) in self.model.members.iter().zip(&self.layouts) {
            for size in layout.transforms.iter().map(|transform| transform.size(layout.tile())).unique() {
                let has_size = |transform: &TtaTransform| transform.size(layout.tile()) == size;
                let transforms = layout.transforms.iter().copied().filter(has_size).collect_vec();
                let rows_per_run = member.fixed_batch().unwrap_or((limit.cost / member.cost(size)).clamp(1, MAX_ROWS));
                let rows = layout.tiles() * transforms.len();
                branches.push(Branch { member: member.number, size, transforms, rows, rows_per_run });
            }
        }
        let bytes = (self.slots.samples + self.slots.tables).max(self.slots.result);
        // With a power of two, frames of similar sizes that are resized alike share their sessions.
        let fitting = 1 << (MAX_BATCH_BYTES / bytes).max(1).ilog2();
        let frames = branches.iter().map(|branch| branch.rows_per_run / branch.rows).fold(fitting, usize::min);
        self.slots.count = frames.clamp(1, MAX_FRAMES);
        for branch in &mut branches {
            branch.rows *= self.slots.count;
            if self.model.members[branch.member].fixed_batch().is_none() {
                branch.rows_per_run = branch.rows.div_ceil(branch.runs());
            }
        }
        self.branches = branches;
    }

    /// The memory limit that halves the largest run, or failing that, leaves the steps to the host.
    fn retry_limit(&self) -> MemoryLimit {
        let halved = |branch: &Branch| {
            let member = &self.model.members[branch.member];
            let can_shrink = branch.rows_per_run > 1 && member.fixed_batch().is_none();
            can_shrink.then(|| branch.rows_per_run / 2 * member.cost(branch.size))
        };
        let cost = self.branches.iter().filter_map(halved).max();
        MemoryLimit { cost: cost.unwrap_or(usize::MAX), fuses: cost.is_some() }
    }

    fn pixels(&self) -> usize {
        frame_size(self.shape).iter().product()
    }

    /// The number of colour channels or slices in an input. The background is a second slice.
    fn planes(&self) -> usize {
        let card = &self.model.card;
        card.stack.map_or(if card.background { 2 } else { self.shape.channels.into() }, |stack| stack.depth())
    }

    /// The number of scaling tables for an input: one for each channel of each member.
    fn tables(&self) -> usize {
        self.model.members.iter().map(|member| member.signature.channels).sum()
    }

    /// Whether the output graph applies the thresholds. A percentile needs a frame's probabilities in order, which the
    /// host finds faster.
    fn thresholds_in_graph(&self) -> bool {
        let card = &self.model.card;
        self.wanted == PredictionKind::Mask
            && (0..card.object_classes())
                .all(|object_class| matches!(card.threshold_of(object_class), Threshold::Fixed(_)))
    }

    /// Writes a window's counts and scaling tables into a slot. The window has the size that these steps were made for.
    pub fn write(&self, volume: &Volume, window: &Window, samples: &mut [u8], tables: &mut [u8]) -> Result<()> {
        timed(Stage::Scaling, || {
            let rows = bytemuck::cast_slice_mut::<u8, u16>(samples).chunks_exact_mut(window.size()[1]);
            for (row, (plane, y)) in rows.zip(iproduct!(&volume.planes().collect_vec(), window.rows.seen.clone())) {
                plane.read_padded(self.model.card.pad, y, window.columns.seen.start, row)?;
            }
            if tables.is_empty() {
                return Ok(());
            }
            let members = self.model.members.iter();
            let channels =
                members.flat_map(|member| (0..member.signature.channels).map(move |channel| (member, channel)));
            let entries = bytemuck::cast_slice_mut::<u8, f32>(tables).chunks_exact_mut(table_length(self.shape));
            for (entries, (member, channel)) in entries.zip(channels) {
                let table = volume.table(member, channel);
                entries[table.first.into()..][..table.values.len()].copy_from_slice(&table.values);
            }
            Ok(())
        })
    }

    /// The run-length encoded pixels of each class but the background, in a slot's window. The output graph must have
    /// applied the thresholds.
    pub fn read_runs(&self, slot: &Slot<'_>, window: &Window, frame_width: usize) -> Result<Vec<Runs>> {
        let object_classes = slot.result.chunks_exact(self.pixels());
        timed(Stage::Masks, || object_classes.map(|codes| runs_of_ones(window.kept(codes, frame_width))).collect())
    }

    /// The prediction for a slot that had a whole frame.
    pub fn read(&self, slot: &Slot<'_>) -> Result<Prediction> {
        let card = &self.model.card;
        let size = frame_size(self.shape);
        match card.task {
            Task::Segment if self.thresholds_in_graph() => {
                let object_classes = self.read_runs(slot, &Window::whole(size, size), size[1])?;
                Ok(Prediction::Mask(timed(Stage::Masks, || mask_of(card, size, object_classes))))
            }
            Task::Segment => {
                let planes = bytemuck::cast_slice::<u8, f32>(slot.result).chunks_exact(self.pixels());
                Prediction::from_planes(card, size, planes.map(Vec::from).collect(), self.wanted)
            }
            Task::Detect => {
                let run = &slot.runs[slot.index / self.branches[0].rows_per_run];
                let boxes = || detections(card, &self.layouts[0], &run.outputs, slot.index % run.rows);
                timed(Stage::Masks, boxes).map(Prediction::Boxes)
            }
            Task::Classify => self.read_classes(slot).map(Prediction::Classes),
        }
    }

    /// A classifier's probabilities for a slot. The scores are so few that the host averages them.
    fn read_classes(&self, slot: &Slot<'_>) -> Result<Vec<f32>> {
        let mut mean = Vec::new();
        let mut first_run = 0;
        for branch in &self.branches {
            let member = &self.model.members[branch.member];
            let weight = member.weight / self.layouts[branch.member].transforms.len() as f32;
            for row in (slot.index..branch.rows).step_by(self.slots.count) {
                let run = &slot.runs[first_run + row / branch.rows_per_run];
                let probabilities = scores::of_classes(&member.card, &run.outputs[0], run.rows, row % run.rows)?;
                blend::add(&mut mean, probabilities, weight);
            }
            first_run += branch.runs();
        }
        Ok(mean.concat())
    }
}
