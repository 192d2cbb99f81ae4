//! Reads an AVI of uncompressed 16-bit grey frames with the code `Y16 `, for which ffmpeg has no decoder.

use super::packing::Packing;
use super::reader::{Frame, VideoReader, check_length};
use super::stamp::Stamp;
use super::timing::{Clock, Playback, Rate};
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const CODE: &[u8; 4] = b"Y16 ";

/// One chunk of a RIFF file.
struct Chunk {
    id: [u8; 4],
    /// The offset of its content.
    start: u64,
    length: u64,
}

/// What the headers say of the video stream.
struct VideoStream {
    /// The two digits with which its chunks' ids begin.
    digits: String,
    shape: Shape,
    fps: Option<f64>,
    frames: u64,
}

/// All chunks in the file's order, with each list's own in its place. A file of over 1 GB is several lists `RIFF`.
fn chunks(file: &File) -> impl Iterator<Item = Chunk> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let [id, length] = words(file, at)?;
            let chunk = Chunk { id: id.to_le_bytes(), start: at + 8, length: length.into() };
            let is_list = [b"RIFF", b"LIST"].contains(&&chunk.id);
            at = chunk.start + if is_list { 4 } else { chunk.length.next_multiple_of(2) };
            if !is_list {
                return Some(chunk).filter(|chunk| chunk.id != [0; 4]);
            }
        }
    })
}

fn words<const N: usize>(file: &File, at: u64) -> Option<[u32; N]> {
    let mut bytes = [[0; 4]; N];
    file.read_exact_at(bytes.as_flattened_mut(), at).ok()?;
    Some(bytes.map(u32::from_le_bytes))
}

/// The first video stream, if the file is an AVI and that stream is in this format.
fn video_stream(file: &File) -> Option<VideoStream> {
    let [_, _, form] = words(file, 0)?;
    (form.to_le_bytes() == *b"AVI ").then_some(())?;
    let mut headers = chunks(file).filter(|chunk| [b"strh", b"strf"].contains(&&chunk.id));
    let is_video = |chunk: &Chunk| words(file, chunk.start) == Some([u32::from_le_bytes(*b"vids")]);
    let (position, header) = headers.by_ref().enumerate().find(|(_, chunk)| is_video(chunk))?;
    let [.., scale, rate, _, frames] = words::<9>(file, header.start)?;
    let [_, width, height, _, code] = words(file, headers.next()?.start)?;
    // A format with a code of its own runs from the top, whatever the sign of its height.
    let shape = Shape::new(width, (height as i32).unsigned_abs(), 1, 16).ok()?;
    let fps = Some(f64::from(rate) / f64::from(scale)).filter(|fps| fps.is_normal());
    let digits = format!("{:02}", position / 2);
    (code.to_le_bytes() == *CODE).then_some(VideoStream { digits, shape, fps, frames: frames.into() })
}

/// Opens the file, or gives `None` if it is in another format.
pub fn open(path: &Path) -> Result<Option<VideoReader>> {
    let file = File::open(path)?;
    let Some(VideoStream { digits, shape, fps, frames }) = video_stream(&file) else { return Ok(None) };
    check_length(frames)?;
    let is_frame = |chunk: &Chunk| chunk.id.starts_with(digits.as_bytes()) && chunk.id[2] == b'd';
    let found: Vec<Chunk> = chunks(&file).filter(is_frame).collect();
    ensure!(found.len() as u64 >= frames, "it is cut short: it has {} of its {frames} frames", found.len());
    let read = move |(tick, chunk): (i64, Chunk)| {
        ensure!(
            chunk.length == shape.bytes() as u64,
            "frame {tick} has {} bytes, which is no {shape} frame",
            chunk.length
        );
        let mut bytes = vec![0; shape.bytes()];
        file.read_exact_at(&mut bytes, chunk.start).ok().with_context(|| format!("it is cut short in frame {tick}"))?;
        let stamp = Stamp { tick, stamp_s: fps.map(|fps| tick as f64 / fps), ..Stamp::default() };
        Ok(Frame { image: Image::new(shape, Packing::LittleEndian16.unpack(&bytes))?, stamp })
    };
    let played = |fps| Rate { playback: Playback::IfSlow, ..Rate::new(Clock::Container, Some(fps)) };
    // An empty chunk stands for a dropped frame.
    let kept = found.into_iter().skip_while(|chunk| chunk.length == 0);
    let frames = (0..).zip(kept).filter(|(_, chunk)| chunk.length > 0).map(read);
    Ok(Some(VideoReader::new(fps.map_or(Rate::new(Clock::None, None), played), vec![], frames)))
}
