//! Draws random frames from all over the lake, to try a model on. Frames are stored in segments (files of consecutive
//! frames), which are read whole.

use super::Engine;
use crate::tables::background;
use anyhow::{Context, Result, ensure};
use framelake_infer::{Background, Card, Input};
use framelake_lake::cells::image;
use framelake_lake::segment;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rand::SeedableRng;

/// A drawn frame, with its pixels as a model's input.
pub struct SampledFrame {
    pub video: String,
    pub frame: i64,
    pub input: Input,
}

impl Engine {
    /// A video's background, if the card's model takes one.
    pub(super) async fn background_for(&self, card: &Card, video: &str) -> Result<Background> {
        if !card.background {
            return Ok(Background::default());
        }
        let segments = self.snapshot.segments().await?.values().filter(|segment| segment.video == video).collect_vec();
        Ok(background::Background::of(&segments).frame(&self.snapshot.store).await?.into())
    }

    /// Up to `count` frames of the videos that `predicate` picks, in order, as inputs for the card's model. A seed
    /// always draws the same ones.
    pub async fn sample(
        &self,
        card: &Card,
        predicate: Option<&str>,
        count: usize,
        seed: u64,
    ) -> Result<Vec<SampledFrame>> {
        let videos = self.select_videos(predicate).await?;
        let segments = self.snapshot.segments().await?.values().filter(|segment| videos.contains(&segment.video));
        let total = segments.clone().map(|segment| segment.frames() as usize).sum();
        ensure!(total > 0, "the lake has no frames to try the model on");
        let drawn =
            rand::seq::index::sample(&mut rand_chacha::ChaCha8Rng::seed_from_u64(seed), total, count.min(total));
        let mut drawn = drawn.into_iter().sorted().peekable();
        let mut end = 0;
        let mut reads = Vec::new();
        for segment in segments {
            let start = end;
            end += segment.frames() as usize;
            let rows = drawn.peeking_take_while(|&at| at < end).map(|at| at - start).collect_vec();
            reads.extend((!rows.is_empty()).then_some(async move {
                let images = segment::images(&self.snapshot.store.fetch(&segment.pixels).await?)?;
                let background = self.background_for(card, &segment.video).await?;
                let copy = |row: usize| {
                    let (shape, data) = image::encoded(&images, row)?.context("no image")?;
                    let video = segment.video.clone();
                    let frame = segment.first_frame + row as i64;
                    // A copy lets go of the rest of the segment.
                    let input = Input::from((shape, data.to_vec().into())).with_background(background.clone());
                    Ok(SampledFrame { video, frame, input })
                };
                rows.into_iter().map(copy).collect::<Result<Vec<_>>>()
            }));
        }
        futures::stream::iter(reads).buffered(4).try_concat().await
    }
}
