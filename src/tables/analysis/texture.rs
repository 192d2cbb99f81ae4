//! The analysis of how a video's images look, by which videos with masks are compared. It reads one segment, which is a
//! file of consecutive frames, and none of the masks.

use super::cache::CacheFile;
use super::video_analysis::{ResultRow, VideoAnalysis, VideoColumn};
use crate::tables::background::spread;
use anyhow::{Context, Result};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use framelake_analysis::events::shift::{self, Appearance};
use framelake_analysis::image::texture;
use framelake_lake::cells::{image, mask};
use framelake_lake::entries::Segment;
use framelake_lake::{Store, hash_of, segment};
use serde::{Deserialize, Serialize};

/// The revision is part of the cache key. Raise it whenever the computation changes.
const REVISION: u32 = 1;
const SAMPLED_FRAMES: usize = 3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TextureAnalysis {
    input: VideoColumn,
}

impl TextureAnalysis {
    fn middle_segment(&self) -> &Segment {
        &self.input.slices[self.input.slices.len() / 2].segment
    }
}

#[async_trait]
impl VideoAnalysis for TextureAnalysis {
    type Parameters = ();
    type Results = Vec<Appearance>;
    const CELL_TYPE: fn() -> DataType = mask::data_type;
    const PURPOSE: &str = "comparing videos";

    fn new(input: VideoColumn, (): ()) -> Self {
        Self { input }
    }

    fn input(&self) -> &VideoColumn {
        &self.input
    }

    fn key(&self) -> Result<String> {
        Ok(hash_of(&("texture", REVISION, &self.middle_segment().id)))
    }

    async fn compute(&self, store: &Store) -> Result<Vec<Appearance>> {
        let pixels = store.fetch(&self.middle_segment().pixels).await?;
        let measure = move || {
            let images = segment::images(&pixels)?;
            let mut textures = Vec::new();
            for row in spread(images.len(), SAMPLED_FRAMES) {
                textures.extend(texture::measure(&image::get(&images, row)?.context("no image")?));
            }
            Ok(shift::of_images(&textures))
        };
        tokio::task::spawn_blocking(measure).await?
    }

    fn encode(results: &Vec<Appearance>) -> Result<Vec<CacheFile>> {
        Ok(vec![<Appearance as ResultRow<Self>>::to_file(results)?])
    }
}

impl ResultRow<TextureAnalysis> for Appearance {
    const TABLE: &str = "texture";

    fn take(results: Vec<Self>) -> Vec<Self> {
        results
    }
}
