//! Gives an ensemble what it sees for a frame, which for a stack it reads from the lake itself.

use anyhow::Result;
use framelake_infer::{Ensemble, Volume};
use framelake_lake::pixels::Reader;
use rayon::prelude::*;
use tokio::runtime::Handle;

/// Volumes are gathered up to this size, and then run side by side.
const BYTES_AT_ONCE: usize = 256 << 20;

/// The result for each video and frame. It blocks, so it must not run on one of the runtime's own threads.
pub fn map<T: Send>(
    ensemble: &Ensemble,
    reader: &mut Reader<'_>,
    places: &[Option<(&str, i64)>],
    run: impl Fn(&Volume) -> Result<T> + Sync,
) -> Result<Vec<Option<T>>> {
    let (runtime, mut results, mut ready) = (Handle::current(), Vec::new(), Vec::<Option<Volume>>::new());
    let mut open = |(video, frame): (&str, i64)| {
        let frames = match ensemble.card.stack {
            Some(stack) => stack.frames(frame, runtime.block_on(reader.length(video))?)?,
            None => Some(vec![frame]),
        };
        frames
            .map(|frames| ensemble.open(frames.into_iter().map(|frame| runtime.block_on(reader.image(video, frame)))))
            .transpose()
    };
    for (left, place) in (0..places.len()).rev().zip(places) {
        ready.push(place.map(&mut open).transpose()?.flatten());
        let is_full = ready.iter().flatten().map(Volume::bytes).sum::<usize>() >= BYTES_AT_ONCE;
        if left == 0 || is_full || ready.len() >= 8 * rayon::current_num_threads() {
            let volumes = std::mem::take(&mut ready).into_par_iter().with_max_len(1);
            results.extend(volumes.map(|volume| volume.as_ref().map(&run).transpose()).collect::<Result<Vec<_>>>()?);
        }
    }
    Ok(results)
}
