//! Random access to a lake's frames by video and number, from whichever segments hold them.
//!
//! A segment is a chunk of consecutive frames of one video.

use super::cells::image;
use super::entries::{Entry, SegmentKey};
use super::segment;
use super::snapshot::Snapshot;
use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use bytes::Bytes;
use framelake_analysis::image::Shape;

/// How many segments a reader caches. A window that moves on needs the segment that it is in, and those on either side.
const CACHED_SEGMENTS: usize = 3;

/// Reads single frames of a snapshot, and caches the segments that it used last.
pub struct FrameReader<'a> {
    snapshot: &'a Snapshot,
    /// Each cached segment's key and images, with the most recently used last.
    cached: Vec<(SegmentKey, ArrayRef)>,
}

impl<'a> FrameReader<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, cached: vec![] }
    }

    /// The number of frames in a video.
    pub async fn length(&self, video: &str) -> Result<i64> {
        Ok(self.snapshot.video(video).await?.frames)
    }

    /// A frame's shape and compressed data.
    pub async fn frame(&mut self, video: &str, frame: i64) -> Result<(Shape, Bytes)> {
        let read = async {
            let mut before = self.snapshot.segments().await?.range((video.to_string(), 0)..=(video.to_string(), frame));
            let (_, segment) = before.next_back().context("the index lacks it")?;
            let images = match self.cached.iter().position(|(place, _)| *place == segment.key()) {
                Some(i) => self.cached.remove(i).1,
                None => {
                    self.cached.drain(..(self.cached.len() + 1).saturating_sub(CACHED_SEGMENTS));
                    let fetched = self.snapshot.store.fetch(&segment.pixels).await?;
                    segment::images(&fetched)?
                }
            };
            self.cached.push((segment.key(), images.clone()));
            image::encoded_bytes(&images, (frame - segment.first_frame) as usize)?.context("no image")
        };
        read.await.with_context(|| format!("video '{video}', frame {frame}"))
    }
}
