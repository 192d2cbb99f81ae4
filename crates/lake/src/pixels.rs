//! Frames by their numbers, from whichever segments hold them.

use super::cells::image;
use super::entries::Place;
use super::{Entry, Snapshot, segment};
use anyhow::{Context, Result};
use arrow::array::ArrayRef;
use bytes::Bytes;
use framelake_analysis::image::Shape;

/// A window that moves on needs the segment that it is in, and those on either side.
const KEPT_SEGMENTS: usize = 3;

pub struct Reader<'a> {
    snapshot: &'a Snapshot,
    /// The newest last.
    kept: Vec<(Place, ArrayRef)>,
}

impl<'a> Reader<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, kept: vec![] }
    }

    pub async fn length(&self, video: &str) -> Result<i64> {
        Ok(self.snapshot.video(video).await?.frames)
    }

    /// A frame's shape and compressed data.
    pub async fn frame(&mut self, video: &str, frame: i64) -> Result<(Shape, Bytes)> {
        let read = async {
            let mut before = self.snapshot.segments().await?.range((video.to_string(), 0)..=(video.to_string(), frame));
            let (_, segment) = before.next_back().context("the index lacks it")?;
            let images = match self.kept.iter().position(|(place, _)| *place == segment.key()) {
                Some(i) => self.kept.remove(i).1,
                None => {
                    self.kept.drain(..(self.kept.len() + 1).saturating_sub(KEPT_SEGMENTS));
                    segment::images(&self.snapshot.store.fetch(&segment.pixels).await?)?
                }
            };
            self.kept.push((segment.key(), images.clone()));
            image::shared(&images, (frame - segment.first_frame) as usize)?.context("no image")
        };
        read.await.with_context(|| format!("video '{video}', frame {frame}"))
    }
}
