//! The general path of the pipeline, for any model. Preprocessing and postprocessing run on the host, and each ensemble
//! member, tile and TTA transform of a frame is one batch item.

use super::Pipeline;
use crate::Task;
use crate::backend::program::{Item, Slot};
use crate::backend::{Route, Target};
use crate::model::Member;
use crate::postprocess::detections::detections;
use crate::postprocess::scores::{self, Planes};
use crate::postprocess::{Prediction, PredictionKind, blend};
use crate::preprocess::canvas::Canvas;
use crate::preprocess::input::Input;
use crate::preprocess::layout::Layout;
use crate::preprocess::tta::TtaTransform;
use crate::preprocess::volume::Volume;
use crate::preprocess::window::Window;
use anyhow::{Context, Result};
use framelake_analysis::profile::{Stage, timed};
use futures::{StreamExt, stream};
use itertools::{Itertools, iproduct};
use std::sync::Arc;

impl Pipeline {
    /// One input's prediction. `layouts` has the geometry for each member.
    pub(super) async fn stepwise(
        &self,
        target: Target,
        input: &Input,
        layouts: &[Arc<Layout>],
        wanted: PredictionKind,
    ) -> Result<Prediction> {
        // A frame holds two sets of float planes at once: the sum of tiles and the mean of members.
        let floats = 2 * self.card().output_channels() * layouts[0].frame.iter().product::<usize>();
        let _room = self.backend.reserve_frame_memory(input.bytes() + floats * size_of::<f32>()).await?;
        let volume = input.open(&self.model)?;
        if self.card().task == Task::Detect {
            return self.detect(target, volume, layouts[0].clone()).await;
        }
        let mut mean = Planes::new();
        for (member, layout) in self.model.members.iter().zip(layouts) {
            let canvas = self.canvas(member.number, &volume, layout)?;
            let mut planes = self.sum_of_tiles(target, member, canvas, layout).await?;
            if self.card().task == Task::Segment {
                planes = timed(Stage::Masks, || blend::in_frame(&member.card, layout, planes));
            }
            blend::add(&mut mean, planes, member.weight);
        }
        if self.card().task == Task::Classify {
            return Ok(Prediction::Classes(mean.concat()));
        }
        Prediction::from_planes(self.card(), layouts[0].frame, mean, wanted)
    }

    /// The input, scaled and resized for one member.
    pub(super) fn canvas(&self, member: usize, volume: &Volume, layout: &Layout) -> Result<Arc<Canvas>> {
        Canvas::new(&self.model.members[member], volume, layout.placement).map(Arc::new)
    }

    /// A detector's boxes. A detector has one graph, and neither tiles nor transforms.
    async fn detect(&self, target: Target, volume: Volume, layout: Arc<Layout>) -> Result<Prediction> {
        let canvas = self.canvas(0, &volume, &layout)?;
        let route = self.backend.graph_route(&self.model, 0, layout.padded, target)?;
        let window = Window::tile([0; 2], layout.padded);
        let model = self.model.clone();
        let read = move |slot: Slot<'_>| {
            timed(Stage::Masks, || detections(&model.card, &layout, &slot.runs[0].outputs, slot.index))
        };
        let boxes = route.submit_one(item(canvas, window, TtaTransform::default(), read));
        Ok(Prediction::Boxes(boxes.await?))
    }

    /// The weighted sum of one member's tiles, each averaged over the TTA transforms. Results are added in a fixed
    /// order, so the rounding does not depend on the threads.
    async fn sum_of_tiles(
        &self,
        target: Target,
        member: &Member,
        canvas: Arc<Canvas>,
        layout: &Layout,
    ) -> Result<Planes> {
        let size = layout.tile();
        let route = |transform: &TtaTransform| {
            self.backend.graph_route(&self.model, member.number, transform.size(size), target)
        };
        let routes: Vec<Route> = layout.transforms.iter().map(route).try_collect()?;
        let tiles = iproduct!(&layout.tile_spans[0], &layout.tile_spans[1]);
        let results = iproduct!(tiles.clone(), layout.transforms.iter().zip(&routes)).map(
            |((row, column), (&transform, route))| {
                let window = Window::tile([row.0, column.0], size);
                route.submit_one(self.probabilities_of(member.number, canvas.clone(), window, transform))
            },
        );
        let ahead = 2 * routes[0].capacity().max(rayon::current_num_threads());
        let mut results = stream::iter(results).buffered(ahead).boxed();
        let mut sum = Planes::new();
        for tile in tiles {
            let mut mean = Planes::new();
            for _ in &layout.transforms {
                let planes = results.next().await.context("a tile has no result")??;
                timed(Stage::Masks, || blend::add(&mut mean, planes, 1.0 / layout.transforms.len() as f32));
            }
            timed(Stage::Masks, || blend::add_tile(&mut sum, layout, tile, mean));
        }
        Ok(sum)
    }

    /// The batch item that gives a window's probabilities, with the transform undone.
    pub(super) fn probabilities_of(
        &self,
        member: usize,
        canvas: Arc<Canvas>,
        window: Window,
        transform: TtaTransform,
    ) -> (Item, impl Future<Output = Result<Planes>> + use<>) {
        let model = self.model.clone();
        let size = window.size();
        item(canvas, window, transform, move |slot| {
            let Member { card, signature, .. } = &model.members[member];
            let scored = signature.scored(size);
            let run = &slot.runs[0];
            timed(Stage::Masks, || match card.task {
                Task::Classify => scores::of_classes(card, &run.outputs[0], run.rows, slot.index),
                _ => scores::of_pixels(card, &run.outputs[0], (run.rows, slot.index), scored, transform)
                    .map(|planes| blend::with_margin(planes, scored, signature.margin)),
            })
        })
    }
}

/// The batch item that writes a window of the canvas as floats, and the future of what `read` makes of its outputs.
pub(super) fn item<T: Send + 'static>(
    canvas: Arc<Canvas>,
    window: Window,
    transform: TtaTransform,
    read: impl FnOnce(Slot<'_>) -> Result<T> + Send + 'static,
) -> (Item, impl Future<Output = Result<T>>) {
    Item::new(move |samples, _| canvas.write(&window, transform, bytemuck::cast_slice_mut(samples)), read)
}
