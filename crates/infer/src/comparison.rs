//! Measures the time that a card's shortcuts (`fp16`, `[int8]`, `skip_empty`) save, and how they change its masks,
//! against the same card without them.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. Its shortcuts trade exactness for
//! speed.

use super::{Bundle, Card, DeviceContext, Input, Pipeline, Prediction, Runner, Signature, Workload};
use anyhow::Result;
use framelake_analysis::mask::{Mask, matches};
use std::time::Instant;

/// Two regions count as the same object from this IoU on.
pub const SAME_OBJECT_IOU: f64 = 0.5;
/// The two models alternate for this many rounds, so that a change in the machine's load falls on both.
const ROUNDS: usize = 4;

/// One model's running time, and the foreground pixels and regions of all its masks.
#[derive(Default)]
pub struct ModelTotals {
    pub seconds: f64,
    pub area: u64,
    pub regions: usize,
    masks: Vec<Mask>,
}

/// The results of a card without its shortcuts (`plain`) and with them (`changed`).
pub struct Comparison {
    pub plain: ModelTotals,
    pub changed: ModelTotals,
    /// The pixels that are foreground for both models.
    pub shared_area: u64,
    /// The pairs of regions that match by [`SAME_OBJECT_IOU`].
    pub shared_regions: usize,
    /// The IoU of the two masks of each frame.
    pub ious: Vec<f64>,
}

/// Runs a segmenter on `frames` with and without its shortcuts, after a warm-up.
pub fn compare(
    device: &DeviceContext,
    bundle: &Bundle,
    signatures: &[Signature],
    frames: &[Input],
) -> Result<Comparison> {
    let load = |card: Card| {
        let pipeline = Pipeline::load(device, &Bundle { card, ..bundle.clone() }, signatures)?;
        anyhow::Ok(Runner::new(pipeline, Workload::default(), None))
    };
    // Only what the card asks for is measured, and not the fp16 that a GPU may choose.
    let changed = Card { fp16: bundle.card.fp16.or(Some(false)), ..bundle.card.clone() };
    let models = [load(bundle.card.plain())?, load(changed)?];
    let threads = rayon::current_num_threads();
    // A GPU is slow the first time that each of its lanes meets each size of frame.
    let is_on_cpu = device.gpus_in_use() == 0;
    let warm_up = if is_on_cpu { &frames[..threads.min(frames.len())] } else { frames };
    let frames_per_round =
        if is_on_cpu { frames.len().div_ceil(ROUNDS).next_multiple_of(threads) } else { frames.len() };
    models.iter().try_for_each(|model| model.run_unchecked(warm_up).map(drop))?;
    let mut sides = [ModelTotals::default(), ModelTotals::default()];
    for frames in frames.chunks(frames_per_round) {
        for (model, side) in models.iter().zip(&mut sides) {
            let started = Instant::now();
            let predictions = model.run_unchecked(frames)?;
            side.seconds += started.elapsed().as_secs_f64();
            side.masks.extend(predictions.into_iter().filter_map(Prediction::into_mask));
        }
    }

    let [mut plain, mut changed] = sides;
    let mut shared_area = 0;
    let mut shared_regions = 0;
    let mut ious = Vec::new();
    for (before, after) in plain.masks.iter().zip(&changed.masks) {
        let matches = matches::count(before, after, SAME_OBJECT_IOU)?;
        plain.area += u64::from(before.area());
        changed.area += u64::from(after.area());
        plain.regions += matches.regions[0];
        changed.regions += matches.regions[1];
        shared_area += u64::from(before.combine(after, |a, b| a && b)?.area());
        shared_regions += matches.pairs;
        ious.push(before.iou(after)?);
    }
    Ok(Comparison { plain, changed, shared_area, shared_regions, ious })
}
