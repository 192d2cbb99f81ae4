//! Finds the videos among a user's files, and reads their frames one at a time, with the camera's own numbers and
//! times.
//!
//! [`search`] gives a [`Source`] for each video, and [`Source::open`] picks the reader for its format.

mod candidates;
pub mod cine;
pub mod cine_writer;
mod ffmpeg;
mod librir;
mod norpix;
mod npy;
mod numbering;
mod packing;
pub mod pcr;
mod photron;
mod reader;
mod recording;
mod samples;
mod search;
mod sequence;
mod skipped;
mod source;
mod stamp;
mod still;
mod ticks;
mod tiff;
mod timing;
mod y16;

pub use crate::file_type::{image_stem, is_tiff, is_video_file, may_be_stack};
pub use candidates::{Candidate, Candidates, candidates, parts_of};
pub use numbering::Dash;
pub use reader::{Frame, VideoReader, check_length};
pub use recording::take_recordings;
pub use samples::{NegativeSample, Quantisation, SampleType, Unit};
pub use search::{Grouping, SearchResult, search, search_files};
pub use sequence::Numbers;
pub use skipped::SkippedFiles;
pub use source::{Source, is_stack};
pub use stamp::Stamp;
pub use timing::{Clock, Rate, Timing};
