//! Reads and writes the files that other programs use: camera files, label images, tables of labels, and sheets (users'
//! tables of metadata).

pub mod circle_csv;
pub mod classes;
pub mod coco;
pub mod dates;
mod file_type;
mod files;
pub mod frame_list;
pub mod labelme;
pub mod mask_png;
mod memory;
pub mod movie;
pub mod output;
pub mod overlay;
pub mod picture;
pub mod preview;
pub mod rle_csv;
pub mod sheet;
pub mod spreadsheet;
mod subprocess;
mod table;
pub mod tree;
pub mod video;
pub mod yolo;

pub use files::{extension, read_text};
