//! Reads NumPy's `.npy` files: a stack with time as its first axis, or a single frame.

use super::reader::{VideoReader, check_length};
use super::samples::{Quantisation, SampleType};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};
use serde::Deserialize;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 1 << 16;

#[derive(Deserialize)]
struct Header {
    descr: String,
    fortran_order: bool,
    shape: Vec<u64>,
}

/// An open file, at the start of its next frame.
struct NpyFile {
    file: File,
    frames: u64,
    shape: Shape,
    sample_type: SampleType,
}

impl Header {
    fn read(file: &mut File) -> Result<Self> {
        let mut start = [0; 8];
        ensure!(file.read_exact(&mut start).is_ok() && start.starts_with(MAGIC), "it is no NumPy file");
        let mut length = [0; 4];
        file.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }])?;
        let text = std::io::read_to_string(file.take(u32::from_le_bytes(length).min(MAX_HEADER_BYTES).into()))?;
        // The header is a Python dictionary, which is YAML once its tuple is a list.
        serde_yaml_ng::from_str(&text.replace('(', "[").replace(')', "]")).ok().context("it is no array of numbers")
    }
}

impl NpyFile {
    fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path)?;
        let Header { descr, fortran_order, shape: dims } = Header::read(&mut file)?;
        let sample_type = SampleType::parse(&descr)?;
        ensure!(
            !fortran_order,
            "it is in Fortran's order: save np.ascontiguousarray of it, with time as the first axis"
        );
        let (frames, height, width, channels) = match dims[..] {
            [height, width] => (1, height, width, 1),
            [height, width, channels @ (1 | 3)] => (1, height, width, channels),
            [frames, height, width] | [frames, 1, height, width @ (4..)] => (frames, height, width, 1),
            [frames, height, width, channels @ (1 | 3)] => (frames, height, width, channels),
            _ => bail!("its shape is {dims:?}, but must be frames, rows and columns, and for RGB then 3"),
        };
        check_length(frames)?;
        let shape = Shape::new(width.try_into()?, height.try_into()?, channels as u8, 16)?;
        let stated = file.stream_position()? + frames * (shape.samples() * sample_type.bytes) as u64;
        let size = file.metadata()?.len();
        ensure!(size >= stated, "the file is cut short");
        ensure!(size == stated, "it has more than one array: save them as one, with np.stack");
        Ok(Self { file, frames, shape, sample_type })
    }

    fn read(&mut self, quantisation: Quantisation) -> Result<Image> {
        let mut bytes = vec![0; self.shape.samples() * self.sample_type.bytes];
        self.file.read_exact(&mut bytes)?;
        quantisation.decode(self.shape, self.sample_type, &bytes)
    }
}

/// Whether the file is a stack. One that cannot be opened is reported when it is read.
pub fn has_several_frames(path: &Path) -> bool {
    NpyFile::open(path).is_ok_and(|npy| npy.frames > 1)
}

pub fn read_first(path: &Path, quantisation: Quantisation) -> Result<Image> {
    let mut npy = NpyFile::open(path)?;
    ensure!(npy.frames > 0, "it holds no frames");
    npy.read(quantisation)
}

pub fn open(path: &Path, quantisation: Quantisation) -> Result<VideoReader> {
    let mut npy = NpyFile::open(path)?;
    let frames = 0..npy.frames;
    let read = move |frame| npy.read(quantisation).with_context(|| format!("frame {frame}"));
    VideoReader::of_images(frames.map(read), None)
}
