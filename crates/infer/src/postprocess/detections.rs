//! A detector's postprocessing: maps its boxes to the frame's own pixels, applies NMS, and clips them.

use super::heads::{self, Candidate};
use super::instances::MaskHead;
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
    let in_frame = |Candidate { class, score, rect, index }| {
        let edges = Rect::edges(rect);
        let rect = Rect::between(std::array::from_fn(|i| {
            let axis = 1 - i % 2;
            (edges[i] - offset[axis] as f64) * frame[axis] as f64 / size[axis] as f64
        }));
        (Detection::new(&card.classes[class], Some(score), rect), index)
    };
    let masks = MaskHead::of(card, outputs, row);
    let finished = |(found, index): (Detection, usize)| {
        let rect = if card.output.clips() { found.rect.clipped(frame[1] as u32, frame[0] as u32) } else { found.rect };
        let mask = masks.as_ref().map(|masks| masks.mask(index, rect, layout));
        let area = mask.as_ref().map_or(rect.area(), |mask| mask.area().into());
        Detection { rect, area, mask, ..found }
    };
    let all = heads::candidates(card, outputs, row, layout.padded)?.into_iter().map(in_frame).collect();
    let iou = card.nms_iou.or(card.output.default_nms_iou());
    let kept = boxes::nms(all, iou, card.max_boxes.map_or(DEFAULT_MAX_BOXES, NonZeroUsize::get));
    // A box that lies wholly in the padding has no area left after clipping.
    Ok(kept.into_iter().map(finished).filter(|found| found.rect.width > 0.0 && found.rect.height > 0.0).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Signature;

    /// The classes and edges from YOLOv10 rows. The frame is 200 wide and 100 high, and is halved into a letterbox
    /// with bars of 25 rows.
    fn detect(keys: &str, rows: &[[f32; 6]]) -> Vec<(String, [f64; 4])> {
        let keys = format!("classes = ['a', 'b']\nresize = {{ method = 'letterbox', size = [100, 100] }}\n{keys}");
        let card = Card::for_test("detect", "yolov10", &keys).unwrap();
        let signature = Signature::for_test(1);
        let layout = Layout::new(&card, &signature, [100, 200]).unwrap();
        let output = Output::for_test("", &[1, rows.len(), 6], rows.as_flattened());
        let found = detections(&card, &layout, &[output], 0).unwrap();
        found.into_iter().map(|found| (found.class, found.rect.edges())).collect()
    }

    #[test]
    fn boxes_are_mapped_to_the_frame_and_clipped() {
        let inside = [10.0, 30.0, 20.0, 50.0, 0.5, 0.0];
        let overhanging = [90.0, 20.0, 110.0, 30.0, 0.9, 1.0];
        let in_a_bar = [10.0, 0.0, 20.0, 20.0, 0.7, 0.0];
        let expected = [("b".into(), [180.0, 0.0, 200.0, 10.0]), ("a".into(), [20.0, 10.0, 40.0, 50.0])];
        assert_eq!(detect("", &[inside, overhanging, in_a_bar]), expected);
    }

    #[test]
    fn nms_suppresses_within_a_class_and_max_boxes_keeps_the_best() {
        // The first two boxes have an IoU of 0.6.
        let rows =
            [[0.0, 30.0, 20.0, 50.0, 0.8, 0.0], [5.0, 30.0, 25.0, 50.0, 0.9, 0.0], [6.0, 30.0, 25.0, 50.0, 0.7, 1.0]];
        let left_edges = |keys: &str| detect(keys, &rows).iter().map(|(_, edges)| edges[0]).collect::<Vec<_>>();
        assert_eq!(left_edges(""), [10.0, 0.0, 12.0]);
        assert_eq!(left_edges("nms_iou = 0.65"), [10.0, 0.0, 12.0]);
        assert_eq!(left_edges("nms_iou = 0.55"), [10.0, 12.0]);
        assert_eq!(left_edges("max_boxes = 2"), [10.0, 0.0]);
    }
}
