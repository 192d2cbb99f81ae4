//! Picks a few frames that have true masks, to try a model on.

use super::Engine;
use super::sample::SampledFrame;
use crate::tables::slice::{self, Slice};
use anyhow::{Result, ensure};
use framelake_analysis::mask::Mask;
use framelake_infer::{Card, Input};
use framelake_lake::cells::mask;
use framelake_lake::pixels::FrameReader;

impl Engine {
    /// Up to `count` frames whose masks in `truth` are not empty, spread over the videos that `predicate` picks.
    pub async fn sample_with_truth(
        &self,
        card: &Card,
        truth: &str,
        predicate: Option<&str>,
        count: usize,
    ) -> Result<Vec<(SampledFrame, Mask)>> {
        let snapshot = &*self.snapshot;
        let videos = self.select_videos(predicate).await?;
        slice::check_masks(snapshot, truth, "--truth")?;
        let column = slice::project(&*slice::schema(&snapshot.manifest)?, [truth])?;
        let mut slices = Slice::list(snapshot, &column, |video| videos.contains(video)).await?;
        slices.retain(|slice| !slice.sidecars.is_empty() || !slice.corrections.is_empty());
        let mut found = Vec::new();
        for slice in spread(slices, 4 * count) {
            let masks = slice.read(&snapshot.store, &column).await?;
            let mut own = Vec::new();
            for (row, frame) in slice.frames().enumerate() {
                let mask = mask::get(masks.column(0), row)?.filter(|mask| mask.area() > 0);
                own.extend(mask.map(|mask| (slice.segment.video.clone(), frame, mask)));
            }
            found.extend(spread(own, count));
        }
        ensure!(!found.is_empty(), "the column '{truth}' has no mask with an object in it");
        let mut reader = FrameReader::new(snapshot);
        let mut sample = Vec::new();
        for (video, frame, mask) in spread(found, count) {
            let (shape, data) = reader.frame(&video, frame).await?;
            let background = self.background_for(card, &video).await?;
            // A copy lets go of the rest of the segment.
            let input = Input::from((shape, data.to_vec().into())).with_background(background);
            sample.push((SampledFrame { video, frame, input }, mask));
        }
        Ok(sample)
    }
}

/// At most `count` of the items, at even steps.
fn spread<T>(items: Vec<T>, count: usize) -> Vec<T> {
    let step = items.len().div_ceil(count).max(1);
    items.into_iter().step_by(step).collect()
}
