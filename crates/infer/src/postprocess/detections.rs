//! A detector's postprocessing: maps its boxes to the frame's own pixels, applies NMS, and clips them.

use super::heads::{self, Candidate};
use crate::Card;
use crate::card::Placement;
use crate::preprocess::layout::Layout;
use crate::runtime::session::Output;
use anyhow::Result;
use framelake_analysis::boxes::{self, Detection, Rect};
use std::num::NonZeroUsize;

const DEFAULT_MAX_BOXES: usize = 300;

/// The boxes of one row of a batch.
pub fn detections(card: &Card, layout: &Layout, outputs: &[Output], row: usize) -> Result<Vec<Detection>> {
    let Placement { size, offset, .. } = layout.placement;
    let frame = layout.frame;
    let in_frame = |Candidate { class, score, rect }| {
        let edges = Rect::edges(rect);
        let rect = Rect::between(std::array::from_fn(|i| {
            let axis = 1 - i % 2;
            (edges[i] - offset[axis] as f64) * frame[axis] as f64 / size[axis] as f64
        }));
        Detection::new(&card.classes[class], Some(score), rect)
    };
    let clipped = |found: Detection| match card.output.clips() {
        true => Detection::new(&found.class, found.score, found.rect.clipped(frame[1] as u32, frame[0] as u32)),
        false => found,
    };
    let all = heads::candidates(card, outputs, row, layout.padded)?.into_iter().map(in_frame).collect();
    let iou = card.nms_iou.or(card.output.default_nms_iou());
    let kept = boxes::nms(all, iou, card.max_boxes.map_or(DEFAULT_MAX_BOXES, NonZeroUsize::get));
    // A box that lies wholly in the padding has no area left after clipping.
    Ok(kept.into_iter().map(clipped).filter(|found| found.rect.width > 0.0 && found.rect.height > 0.0).collect())
}
