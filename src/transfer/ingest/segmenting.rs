//! Decodes a source video in one pass, hashes its frames, and encodes them as segments: the files of consecutive frames
//! in which the lake stores pixels. A stamp is a frame's time and numbers.

use crate::progress::Progress;
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape, encoding};
use framelake_formats::video::{Frame, Quantisation, Source, Stamp, Timing, check_length};
use framelake_lake::segment::{self, Encoded};
use std::collections::BTreeMap;
use std::sync::Mutex;
use tokio::sync::mpsc::Sender;

/// What one pass learns about a source video.
pub struct SourceSummary {
    pub shape: Shape,
    pub frames: i64,
    /// The content hash, of all frames and their stamps.
    pub content: String,
    pub timing: Timing,
    pub pixel_aspect: Option<f64>,
    pub notes: Vec<String>,
    /// A digest for each frame if the pass only hashed, and none if it uploaded.
    pub digests: Vec<FrameDigest>,
}

/// What one frame adds to a video's content hash.
#[derive(Clone)]
pub struct FrameDigest {
    pub hash: blake3::Hash,
    pub stamp: Stamp,
}

/// Where the segments go as they are ready.
pub struct Upload {
    /// The frames before this one are only hashed.
    pub first_frame: i64,
    pub segments: Sender<Encoded>,
}

/// Adds a frame to a content hash. The name of the frame's file is left out.
fn add_frame(content: &mut blake3::Hasher, hash: &blake3::Hash, stamp: &Stamp) -> Result<()> {
    let numbers = (stamp.tick, stamp.camera_frame, stamp.stamp_s.map(f64::to_bits), stamp.exposure_s.map(f64::to_bits));
    content.update(hash.as_bytes()).update(&serde_json::to_vec(&numbers)?);
    Ok(())
}

/// The content hash of a video that has just these frames.
pub fn content_of(mut frames: impl Iterator<Item = FrameDigest>) -> Result<String> {
    let mut content = blake3::Hasher::new();
    frames.try_for_each(|frame| add_frame(&mut content, &frame.hash, &frame.stamp))?;
    Ok(content.finalize().to_hex().to_string())
}

/// Reads all of `source`, and sends each segment to `upload`. With no upload, the video is only hashed.
pub fn split_into_segments(
    source: &Source,
    quantisation: Quantisation,
    upload: Option<Upload>,
    progress: &Progress,
) -> Result<SourceSummary> {
    let opened = source.open(quantisation)?;
    let mut frames = opened.frames;
    let first = frames.next().context("it holds no frames")??;
    let shape = first.image.shape;
    let mut frames = [Ok(first)].into_iter().chain(frames);
    let mut count = 0;
    let mut content = blake3::Hasher::new();
    let mut times = Vec::new();
    let mut digests = Vec::new();
    let first_uploaded = upload.as_ref().map_or(i64::MAX, |upload| upload.first_frame);
    loop {
        let keep = count >= first_uploaded;
        let capacity = segment::frames_per_segment(shape);
        let capacity = if keep { capacity } else { capacity.min((first_uploaded - count) as usize) };
        let mut stamps = Vec::new();
        let encoded = Mutex::new(BTreeMap::new());
        // Each frame is encoded while the next is read, and while it is still in the CPU's cache.
        rayon::in_place_scope(|scope| {
            for (number, frame) in (count..).zip(frames.by_ref().take(capacity)) {
                let Frame { image, stamp } = frame?;
                let encoded = &encoded;
                let file = stamp.source_file.as_ref().map(|file| format!(" ({file})")).unwrap_or_default();
                ensure!(
                    image.shape == shape,
                    "frame {number}{file} is {}, but the first is {shape}. For unrelated images, use --stills",
                    image.shape
                );
                stamps.push(stamp);
                scope.spawn(move |_| {
                    let outcome = encode(&image, keep);
                    encoded.lock().expect("nothing panics under this lock").insert(number, outcome);
                });
            }
            Ok(())
        })?;
        let encoded = encoded.into_inner().expect("nothing panics under this lock");
        let (hashes, data): (Vec<_>, Vec<_>) = encoded.into_values().collect::<Result<_>>()?;
        for (hash, stamp) in hashes.iter().zip(&stamps) {
            add_frame(&mut content, hash, stamp)?;
            digests.extend(upload.is_none().then(|| FrameDigest { hash: *hash, stamp: stamp.clone() }));
            times.extend(stamp.stamp_s.map(|time| (stamp.tick as f64, time)));
        }
        if let Some(Upload { segments, .. }) = upload.as_ref().filter(|_| keep && !stamps.is_empty()) {
            segments
                .blocking_send(Encoded::new(count, shape, &data, &hashes, &stamps)?)
                .ok()
                .context("the lake stopped taking frames")?;
        }
        count += stamps.len() as i64;
        check_length(count as u64)?;
        progress.advance(stamps.len() as u64);
        if stamps.len() < capacity {
            let timing = opened.rate.timing(&times);
            return Ok(SourceSummary {
                shape,
                frames: count,
                content: content.finalize().to_hex().to_string(),
                timing,
                pixel_aspect: opened.pixel_aspect,
                notes: opened.notes,
                digests,
            });
        }
    }
}

/// A frame's hash, and its stored form if it is to be kept.
fn encode(image: &Image, keep: bool) -> Result<(blake3::Hash, Vec<u8>)> {
    Ok((segment::frame_hash(image), if keep { encoding::encode(image)? } else { vec![] }))
}
