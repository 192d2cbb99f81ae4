//! Small lakes for tests, made through a session.

use framelake::session::{IngestRequest, Session, Settings};
use framelake::transfer::import::FrameMask;
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::mask::Mask;
use framelake_formats::picture;
use framelake_infer::device::Device;
use std::path::Path;

pub const WIDTH: u32 = 64;
pub const HEIGHT: u32 = 48;

/// Settings for the lake in `folder`, on the CPU.
pub fn settings(folder: &Path) -> Settings {
    Settings { device: Device::Cpu, ..Settings::new(folder.join("lake").to_str().unwrap()) }
}

/// Ingests a 16-bit video in which every pixel of frame `n` has the value `first_count + n`.
pub async fn add_video(session: &Session, folder: &Path, name: &str, frames: u16, first_count: u16) {
    let sequence = folder.join(name);
    std::fs::create_dir(&sequence).unwrap();
    let shape = Shape::new(WIDTH, HEIGHT, 1, 16).unwrap();
    for frame in 0..frames {
        let image = Image { shape, samples: vec![first_count + frame; shape.samples()] };
        std::fs::write(sequence.join(format!("{frame:04}.png")), picture::encode(&image).unwrap()).unwrap();
    }
    session.ingest(&[sequence], &IngestRequest::default(), |outcome| drop(outcome.unwrap())).await.unwrap();
}

/// A mask for one frame, of squares given by their left edge, top edge and side.
pub fn squares(video: &str, frame: i64, squares: &[[u32; 3]]) -> FrameMask {
    let rows =
        squares.iter().flat_map(|&[x, y, side]| (y..y + side).map(move |row| row * WIDTH + x..row * WIDTH + x + side));
    FrameMask { video: video.into(), frame, mask: Mask::plain(WIDTH, HEIGHT, rows.collect()) }
}
