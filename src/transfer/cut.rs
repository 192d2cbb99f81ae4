//! Reads a film once, cuts it into segments, and sums it up.

use anyhow::{Context, Result, ensure};
use framelake_analysis::image::{Image, Shape, planes};
use framelake_formats::film::{Frame, Source, Timing, check_length};
use framelake_lake::segment::{self, Encoded};
use indicatif::ProgressBar;
use std::collections::BTreeMap;
use std::sync::Mutex;
use tokio::sync::mpsc::Sender;

pub struct Summary {
    pub shape: Shape,
    pub frames: i64,
    pub content: String,
    pub timing: Timing,
    pub notes: Vec<String>,
}

/// Sends each segment to `segments` as it is ready. With none, the film is only hashed.
pub fn cut(source: &Source, segments: Option<Sender<Encoded>>, progress: &ProgressBar) -> Result<Summary> {
    let film = source.open()?;
    let mut frames = film.frames;
    let first = frames.next().context("it holds no frames")??;
    let shape = first.image.shape;
    let mut frames = [Ok(first)].into_iter().chain(frames);
    let (mut count, mut content, mut times) = (0, blake3::Hasher::new(), Vec::new());
    loop {
        let (mut stamps, encoded) = (Vec::new(), Mutex::new(BTreeMap::new()));
        // Each frame is encoded while the next is read, and is still in the cache.
        rayon::in_place_scope(|scope| {
            for (number, frame) in (count..).zip(frames.by_ref().take(segment::frames_per_segment(shape))) {
                let (Frame { image, stamp }, encoded, keep) = (frame?, &encoded, segments.is_some());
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
            // A file's name is no part of its content.
            let numbers =
                (stamp.tick, stamp.camera_frame, stamp.stamp_s.map(f64::to_bits), stamp.exposure_s.map(f64::to_bits));
            content.update(hash.as_bytes()).update(&serde_json::to_vec(&numbers)?);
            times.extend(stamp.stamp_s.map(|time| (stamp.tick as f64, time)));
        }
        if let Some(segments) = segments.as_ref().filter(|_| !stamps.is_empty()) {
            segments
                .blocking_send(Encoded::new(count, shape, &data, &hashes, &stamps)?)
                .ok()
                .context("the lake stopped taking frames")?;
        }
        count += stamps.len() as i64;
        check_length(count as u64)?;
        progress.inc(stamps.len() as u64);
        if stamps.len() < segment::frames_per_segment(shape) {
            let timing = Timing::fit(film.clock, film.stated_fps, &times);
            return Ok(Summary {
                shape,
                frames: count,
                content: content.finalize().to_hex().to_string(),
                timing,
                notes: film.notes,
            });
        }
    }
}

/// A frame's hash, and its stored form if it is to be kept.
fn encode(image: &Image, keep: bool) -> Result<(blake3::Hash, Vec<u8>)> {
    let planes = planes::split(image);
    Ok((segment::frame_hash(image.shape, &planes), if keep { planes::compress(&planes)? } else { vec![] }))
}
