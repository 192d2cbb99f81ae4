//! Object detection's results: bounding boxes, non-maximum suppression, and COCO's scores.

mod detection;
mod rect;
pub mod scores;

pub use detection::{DEFAULT_MIN_SCORE, Detection, nms, to_mask};
pub use rect::Rect;
