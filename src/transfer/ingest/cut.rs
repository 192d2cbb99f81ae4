//! Reads a film once, cuts it into segments, and sums it up.

use crate::progress::Progress;
use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape, planes};
use framelake_formats::video::{Frame, Source, Stamp, Timing, check_length};
use framelake_lake::segment::{self, Encoded};
use std::collections::BTreeMap;
use std::sync::Mutex;
use tokio::sync::mpsc::Sender;

pub struct Summary {
    pub shape: Shape,
    pub frames: i64,
    pub content: String,
    pub timing: Timing,
    pub pixel_aspect: Option<f64>,
    pub notes: Vec<String>,
    /// One for each frame, if the film was only hashed.
    pub digests: Vec<Digest>,
}

/// What one frame adds to a video's content.
#[derive(Clone)]
pub struct Digest {
    pub hash: blake3::Hash,
    pub stamp: Stamp,
}

/// Where the segments go as they are ready.
pub struct Upload {
    /// The frames before this one are only hashed.
    pub first_frame: i64,
    pub segments: Sender<Encoded>,
}

/// A file's name is no part of its content.
fn add_frame(content: &mut blake3::Hasher, hash: &blake3::Hash, stamp: &Stamp) -> Result<()> {
    let numbers = (stamp.tick, stamp.camera_frame, stamp.stamp_s.map(f64::to_bits), stamp.exposure_s.map(f64::to_bits));
    content.update(hash.as_bytes()).update(&serde_json::to_vec(&numbers)?);
    Ok(())
}

pub fn content_of(mut frames: impl Iterator<Item = Digest>) -> Result<String> {
    let mut content = blake3::Hasher::new();
    frames.try_for_each(|frame| add_frame(&mut content, &frame.hash, &frame.stamp))?;
    Ok(content.finalize().to_hex().to_string())
}

/// With no upload, the film is only hashed.
pub fn cut(source: &Source, upload: Option<Upload>, progress: &Progress) -> Result<Summary> {
    let film = source.open()?;
    let mut frames = film.frames;
    let first = frames.next().context("it holds no frames")??;
    let shape = first.image.shape;
    let mut frames = [Ok(first)].into_iter().chain(frames);
    let (mut count, mut content, mut times) = (0, blake3::Hasher::new(), Vec::new());
    let mut digests = Vec::new();
    let first_uploaded = upload.as_ref().map_or(i64::MAX, |upload| upload.first_frame);
    loop {
        let keep = count >= first_uploaded;
        let room = segment::frames_per_segment(shape);
        let room = if keep { room } else { room.min((first_uploaded - count) as usize) };
        let (mut stamps, encoded) = (Vec::new(), Mutex::new(BTreeMap::new()));
        // Each frame is encoded while the next is read, and is still in the cache.
        rayon::in_place_scope(|scope| {
            for (number, frame) in (count..).zip(frames.by_ref().take(room)) {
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
            digests.extend(upload.is_none().then(|| Digest { hash: *hash, stamp: stamp.clone() }));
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
        if stamps.len() < room {
            let timing = film.rate.timing(&times);
            return Ok(Summary {
                shape,
                frames: count,
                content: content.finalize().to_hex().to_string(),
                timing,
                pixel_aspect: film.pixel_aspect,
                notes: film.notes,
                digests,
            });
        }
    }
}

/// A frame's hash, and its stored form if it is to be kept.
fn encode(image: &Image, keep: bool) -> Result<(blake3::Hash, Vec<u8>)> {
    let planes = planes::split(image);
    Ok((segment::frame_hash(image.shape, &planes), if keep { planes::compress(&planes)? } else { vec![] }))
}
