//! The fast path for a direct card (one graph, one class, a fixed threshold), whose raw scores are thresholded with no
//! sigmoid. It runs on whole frames, or on the tiles that `skip_empty` leaves.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. With `skip_empty`, the model runs
//! only on the tiles that have contrast or that the mask reaches.

use super::Pipeline;
use super::stepwise::item;
use crate::Card;
use crate::backend::program::{Item, Slot};
use crate::backend::{ExecutionMode, Target};
use crate::card::{Pad, Skip};
use crate::fused::Fused;
use crate::postprocess::scores::ScoreLayout;
use crate::postprocess::{Prediction, PredictionKind, Probabilities, mask_of};
use crate::preprocess::canvas::Canvas;
use crate::preprocess::input::Input;
use crate::preprocess::layout::Layout;
use crate::preprocess::tta::TtaTransform;
use crate::preprocess::volume::Volume;
use crate::preprocess::window::Window;
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::Shape;
use framelake_analysis::mask::Runs;
use framelake_analysis::mask::threshold::runs_above;
use framelake_analysis::profile::{Stage, timed};
use std::sync::Arc;

/// A frame that is held decoded while its tiles are run.
struct Opened<'a> {
    input: &'a Input,
    volume: Volume,
    canvas: Arc<Canvas>,
    layout: &'a Layout,
}

impl Pipeline {
    /// The masks of whole frames. One thread takes a frame from its stored bytes to its mask, while it is in that
    /// core's cache.
    pub(super) async fn direct(
        &self,
        target: Target,
        inputs: &[Input],
        layout: &Layout,
    ) -> Result<Vec<Result<Prediction>>> {
        let whole = Window::whole(layout.frame, layout.padded);
        let frame = layout.frame;
        let placement = layout.placement;
        let item = |input: &Input| {
            let input = input.clone();
            let model = self.model.clone();
            let window = whole.clone();
            let write = move |samples: &mut [u8], _: &mut [u8]| {
                let canvas = Canvas::new(&model.members[0], &input.open(&model)?, placement)?;
                canvas.write(&window, TtaTransform::default(), bytemuck::cast_slice_mut(samples))
            };
            let model = self.model.clone();
            let window = whole.clone();
            Item::new(write, move |slot| {
                let runs = threshold(&model.card, &slot, &window, frame[1])?;
                Ok(Prediction::Mask(mask_of(&model.card, frame, vec![runs])))
            })
        };
        let results =
            self.backend.graph_route(&self.model, 0, layout.padded, target)?.submit(inputs.iter().map(item).collect());
        Ok(results.await)
    }

    /// One frame's prediction under `skip_empty`. Skipped tiles are background, with a probability of 0.
    pub(super) async fn skip_empty_tiles(
        &self,
        target: Target,
        input: &Input,
        skip: Skip,
        layout: &Layout,
        wanted: PredictionKind,
    ) -> Result<Prediction> {
        let _room = self.backend.reserve_frame_memory(input.bytes()).await?;
        let volume = input.open(&self.model)?;
        let image = volume.slices[0].image().context("a single frame is in memory")?;
        let whole = Window::whole(layout.frame, layout.padded);
        let mut search = timed(Stage::Scaling, || skip.search(image, whole));
        let canvas = self.canvas(0, &volume, layout)?;
        let opened = Opened { input, volume, canvas, layout };
        let mut plane = (wanted == PredictionKind::Probabilities).then(|| vec![0.0; layout.frame[0] * layout.frame[1]]);
        while let windows = search.windows()
            && !windows.is_empty()
        {
            search.record(match &mut plane {
                Some(plane) => self.paste_probabilities(target, &opened, windows, plane).await?,
                None => self.masks_of_windows(target, &opened, windows).await?,
            });
        }
        Ok(match plane {
            Some(plane) => Prediction::Probabilities(Probabilities::new(self.card(), layout.frame, vec![plane])),
            None => Prediction::Mask(mask_of(self.card(), layout.frame, vec![search.into_runs()])),
        })
    }

    /// Runs windows of one size, and gives their masks. On a GPU, each window is run as a small frame of its own, with
    /// the scaling of the whole frame.
    async fn masks_of_windows(&self, target: Target, opened: &Opened<'_>, windows: Vec<Window>) -> Result<Vec<Runs>> {
        let size = windows[0].size();
        let frame_width = opened.layout.frame[1];
        let shape = Shape { height: size[0] as u32, width: size[1] as u32, ..opened.volume.shape() };
        // The fused graphs take counts, and no count scales to the zeros of `pad = "zero"`.
        let has_counts = self.card().pad != Pad::Zero || opened.layout.padded == opened.layout.frame;
        let Some(fused) = Fused::new(&self.model, shape, PredictionKind::Mask, target.limit)?.filter(|_| has_counts)
        else {
            let item = |window: Window| {
                let model = self.model.clone();
                let kept = window.clone();
                let read = move |slot: Slot<'_>| threshold(&model.card, &slot, &kept, frame_width);
                item(opened.canvas.clone(), window, TtaTransform::default(), read)
            };
            let route = self.backend.graph_route(&self.model, 0, size, target)?;
            // With one batch under way at a time, a frame stays in the cache of one core.
            let at_once = if target.mode == ExecutionMode::Cpu { route.capacity() } else { windows.len() };
            let mut masks = Vec::new();
            for some in windows.chunks(at_once) {
                let items = some.iter().cloned().map(item).collect();
                masks.extend(route.submit(items).await);
            }
            return masks.into_iter().collect();
        };
        let item = |window: Window| {
            let write = {
                let fused = fused.clone();
                let volume = opened.volume.clone();
                let window = window.clone();
                move |samples: &mut [u8], tables: &mut [u8]| fused.write(&volume, &window, samples, tables)
            };
            let fused = fused.clone();
            let input = opened.input.clone();
            Item::new(write, move |slot| {
                input.ran_on(slot.gpu);
                Ok(fused.read_runs(&slot, &window, frame_width)?.remove(0))
            })
        };
        let results = self.backend.fused_route(&fused, target)?.submit(windows.into_iter().map(item).collect());
        results.await.into_iter().collect()
    }

    /// Writes the windows' probabilities into the frame's plane, and gives their masks.
    async fn paste_probabilities(
        &self,
        target: Target,
        opened: &Opened<'_>,
        windows: Vec<Window>,
        plane: &mut [f32],
    ) -> Result<Vec<Runs>> {
        let item =
            |window: &Window| self.probabilities_of(0, opened.canvas.clone(), window.clone(), TtaTransform::default());
        let results = self
            .backend
            .graph_route(&self.model, 0, windows[0].size(), target)?
            .submit(windows.iter().map(item).collect());
        let mut masks = Vec::new();
        for (window, planes) in windows.iter().zip(results.await) {
            let planes = planes?;
            let rows = || window.kept(&planes[0], opened.layout.frame[1]);
            rows().for_each(|(offset, row)| plane[offset as usize..][..row.len()].copy_from_slice(row));
            masks.push(runs_above(rows(), self.card().threshold() as f32, f32::MIN..=f32::MAX)?);
        }
        Ok(masks)
    }
}

/// The kept pixels of a window whose scores are above the threshold, in the frame's own pixels.
fn threshold(card: &Card, slot: &Slot<'_>, window: &Window, frame_width: usize) -> Result<Runs> {
    let run = &slot.runs[0];
    let layout = ScoreLayout::of_output(card, &run.outputs[0], run.rows, window.size())?;
    ensure!(layout.downscale == 1, "the graph's output is smaller than this frame, but was not on the trial pattern");
    let rows = window.kept(run.outputs[0].row(slot.index), frame_width);
    timed(Stage::Masks, || runs_above(rows, card.score_threshold(), card.valid_scores()))
}
