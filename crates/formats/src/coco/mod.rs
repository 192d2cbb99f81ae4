//! Reads and writes COCO's JSON: a dataset of images, categories and annotations, or a bare list of results for a
//! dataset.

mod id;
mod read;
mod write;

pub use id::Id;
pub use read::{Annotation, Dataset, Picture};
pub use write::{Segmentation, Writer, is_our_own};
