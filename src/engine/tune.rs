//! Runs a segmentation model once on the frames that have a ground-truth mask, to tune its thresholds and areas.

use super::Engine;
use crate::functions::predict;
use crate::progress::Progress;
use crate::tables::slice::{self, Slice};
use anyhow::{Context, Result, ensure};
use framelake_infer::tuning::Tuning;
use framelake_infer::{PredictionKind, Runner};
use framelake_lake::cells::mask;
use framelake_lake::pixels::FrameReader;

impl Engine {
    /// Scores the model against the mask column `truth`. Returns the scores, and the number of frames that they rest
    /// on.
    pub async fn tune(
        &self,
        model: &Runner,
        truth: &str,
        predicate: Option<&str>,
        progress: &Progress,
    ) -> Result<(Tuning, usize)> {
        let snapshot = &*self.snapshot;
        let videos = self.select_videos(predicate).await?;
        slice::check_masks(snapshot, truth, "tune")?;
        let column = slice::project(&*slice::schema(&snapshot.manifest)?, [truth])?;
        let mut slices = Slice::list(snapshot, &column, |video| videos.contains(video)).await?;
        slices.retain(|slice| !slice.sidecars.is_empty() || !slice.corrections.is_empty());
        progress.set_total(slices.iter().map(|slice| slice.segment.frames() as u64).sum());
        let mut tuning = Tuning::new(model.pipeline().card());
        let mut reader = FrameReader::new(snapshot);
        let mut frames = 0;
        for slice in slices {
            let video = slice.segment.video.as_str();
            let masks = slice.read(&snapshot.store, &column).await?;
            let labelled: Vec<_> =
                slice.frames().enumerate().filter(|&(row, _)| masks.column(0).is_valid(row)).collect();
            let background = self.background_for(model.pipeline().card(), video).await?;
            for chunk in labelled.chunks(rayon::current_num_threads()) {
                let mut add = || {
                    let frame_ids: Vec<_> = chunk.iter().map(|&(_, frame)| Some((video, frame))).collect();
                    let predictions = predict::for_frames(
                        model,
                        &mut reader,
                        &frame_ids,
                        &background,
                        PredictionKind::Probabilities,
                    )?;
                    for (&(row, _), found) in chunk.iter().zip(predictions) {
                        let Some(probabilities) = found.and_then(|found| found.into_probabilities()) else { continue };
                        let truth = mask::get(masks.column(0), row)?.context("no mask")?;
                        ensure!(
                            probabilities.size == [truth.height, truth.width].map(|side| side as usize),
                            "its mask is of another size"
                        );
                        tuning.add(&probabilities, &truth)?;
                        frames += 1;
                    }
                    anyhow::Ok(())
                };
                tokio::task::block_in_place(&mut add).with_context(|| format!("video '{video}'"))?;
            }
            progress.advance(slice.segment.frames() as u64);
        }
        ensure!(frames > 0, "none of the frames that the model gives a mask for has one in '{truth}'");
        Ok((tuning, frames))
    }
}
