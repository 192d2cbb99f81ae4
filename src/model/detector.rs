//! From stored frames to boxes in those frames' own pixels, on all cores. A run of the graph takes one frame.

use super::batch::{Batch, Frame, Intake, Item};
use super::device::Device;
use super::heads::{self, Candidate};
use super::network::Network;
use super::resize::{Placement, Resize};
use super::{Bundle, FRAMES_RUN, Signature, cpu};
use crate::boxes::{self, Detection, Rect};
use crate::image::planes::Encoded;
use crate::image::resize::resize;
use crate::profile::{Stage, timed};
use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

const USUAL_MAX_BOXES: usize = 300;
/// The grey with which YOLO fills the bars of a letterbox, as a share of white.
const USUAL_FILL: f64 = 114.0 / 255.0;

pub struct Detector {
    /// If frames are resized, it gives them unpadded, one channel after another.
    intake: Intake,
    signature: Signature,
    /// One for each GPU, or one.
    networks: Vec<Network>,
    runs: AtomicUsize,
}

impl Detector {
    pub fn load(bundle: &Bundle, signature: Signature, device: Device) -> Result<Self> {
        let networks = (0..device.gpus()?.max(1)).map(|gpu| Network::load_on(bundle, device, gpu)).try_collect()?;
        let plain =
            Signature { channels_last: false, batch: None, height: None, width: None, multiple: 1, ..signature };
        let intake = Intake {
            card: bundle.card.clone(),
            signature: if bundle.card.resize.is_some() { plain } else { signature },
        };
        Ok(Self { intake, signature, networks, runs: 0.into() })
    }

    pub fn detect(&self, frames: &[Encoded<'_>]) -> Result<Vec<Vec<Detection>>> {
        frames.par_iter().with_max_len(1).map(|&frame| self.boxes(frame)).collect()
    }

    fn boxes(&self, frame: Encoded<'_>) -> Result<Vec<Detection>> {
        let (card, shape, window) = (&self.intake.card, frame.0, self.intake.whole(frame.0)?);
        let size = [shape.height as usize, shape.width as usize];
        let padded = Placement { input: [window.rows.seen.len(), window.columns.seen.len()], size, offset: [0; 2] };
        let placement = card.resize.map_or(Ok(padded), |settings| settings.place(&self.signature, size))?;
        let items = [Item { frame: Frame::Stored(frame), window }];
        let candidates = cpu::input(&Batch { intake: &self.intake, items: &items }, |tensor| match &card.resize {
            Some(settings) => {
                self.run(&timed(Stage::Scaling, || self.resized(tensor, size, settings, placement)), placement)
            }
            None => self.run(tensor, placement),
        })?;
        FRAMES_RUN.fetch_add(1, Ordering::Relaxed);

        let in_frame = |Candidate { class, score, rect }| {
            let edges = Rect::edges(rect);
            let rect = Rect::between(std::array::from_fn(|i| {
                let axis = 1 - i % 2;
                (edges[i] - placement.offset[axis] as f64) * size[axis] as f64 / placement.size[axis] as f64
            }));
            Detection::new(&card.classes[class], Some(score), rect)
        };
        let clipped = |found: Detection| match card.output.clips() {
            true => Detection::new(&found.class, found.score, found.rect.clipped(shape.width, shape.height)),
            false => found,
        };
        Ok(timed(Stage::Masks, || {
            let (iou, limit) = (card.nms_iou.or(card.output.usual_nms_iou()), card.max_boxes);
            let all = candidates.into_iter().map(in_frame).collect();
            let kept = boxes::best(all, iou, limit.map_or(USUAL_MAX_BOXES, NonZeroUsize::get));
            // One that lies wholly in the padding has nothing left.
            kept.into_iter().map(clipped).filter(|found| found.rect.width > 0.0 && found.rect.height > 0.0).collect()
        }))
    }

    fn slots(&self) -> usize {
        self.signature.batch.unwrap_or(1)
    }

    fn resized(&self, tensor: &[f32], size: [usize; 2], settings: &Resize, placement: Placement) -> Vec<f32> {
        let (Placement { input: [height, width], offset: [top, left], .. }, channels) =
            (placement, self.signature.channels);
        let fill = settings.fill.unwrap_or((USUAL_FILL * self.intake.card.scale.to.unwrap_or(1.0)) as f32);
        let mut input = vec![fill; self.slots() * channels * height * width];
        let (channel_stride, pixel_stride) =
            if self.signature.channels_last { (1, channels) } else { (height * width, 1) };
        for (channel, plane) in tensor.chunks_exact(size[0] * size[1]).enumerate() {
            let plane = resize(plane, size, placement.size, settings.antialias);
            for (y, row) in (top..).zip(plane.chunks_exact(placement.size[1])) {
                let places = input[channel * channel_stride + (y * width + left) * pixel_stride..].iter_mut();
                places.step_by(pixel_stride).zip(row).for_each(|(place, value)| *place = *value);
            }
        }
        input
    }

    fn run(&self, tensor: &[f32], Placement { input, .. }: Placement) -> Result<Vec<Candidate>> {
        let network = &self.networks[self.runs.fetch_add(1, Ordering::Relaxed) % self.networks.len()];
        let dims = self.signature.arrange(self.slots(), self.signature.channels, input[0], input[1]);
        network.run_all(dims, tensor, |outputs| heads::candidates(&self.intake.card, outputs, input))
    }
}
