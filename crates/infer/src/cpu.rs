//! Runs a batch on the CPU: from the stored planes straight to floats, and from scores to runs.

use super::batch::{Batch, Conversion};
use super::network::{Network, check_per_pixel};
use anyhow::Result;
use framelake_analysis::image::planes::Planes;
use framelake_analysis::image::scale::{Line, Table};
use framelake_analysis::mask::Runs;
use framelake_analysis::mask::threshold::runs_above;
use framelake_analysis::profile::{Stage, timed};
use std::cell::RefCell;

thread_local! {
    static TENSOR: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) };
}

struct Scaled<'a> {
    planes: Planes<'a>,
    table: &'a Table,
    line: Option<Line>,
}

impl Conversion<f32> for Scaled<'_> {
    fn one(&self, sample: usize) -> f32 {
        self.table[usize::from(self.planes.count(sample))]
    }

    fn many(&self, first: usize, values: &mut [f32]) {
        let counts = self.planes.counts_of(first..first + values.len());
        match self.line {
            Some(line) => line.apply(counts, values),
            None => values.iter_mut().zip(counts).for_each(|(value, count)| *value = self.table[usize::from(count)]),
        }
    }
}

/// Lends `read` the graph's output for a batch.
pub fn output<T>(network: &Network, batch: &Batch<'_>, read: impl FnOnce(&[i64], &[f32]) -> Result<T>) -> Result<T> {
    let channels = batch.intake.signature.channels;
    let size = channels * batch.window().pixels();
    TENSOR.with_borrow_mut(|tensor| {
        // It never shrinks, or it would be zeroed again each time that it grows.
        tensor.resize(tensor.len().max(batch.slots() * size), 0.0);
        let tensor = &mut tensor[..batch.slots() * size];
        tensor[batch.items.len() * size..].fill(0.0);
        for (item, share) in batch.items.iter().zip(tensor.chunks_exact_mut(size)) {
            batch.intake.open(item.frame, |opened| {
                timed(Stage::Scaling, || {
                    for (channel, table) in opened.tables.iter().enumerate() {
                        let scaled = Scaled { planes: opened.planes, table, line: opened.lines[channel] };
                        batch.write(opened.planes.shape, &item.window, channel, &scaled, share);
                    }
                });
                Ok(())
            })?;
        }
        network.run(batch.dims(channels), tensor, read)
    })
}

pub fn run(network: &Network, batch: &Batch<'_>) -> Result<Vec<Runs>> {
    let (card, window) = (&batch.intake.card, batch.window());
    output(network, batch, |shape, scores| {
        check_per_pixel(shape, batch.slots(), window.rows.seen.len(), window.columns.seen.len())?;
        let shares = batch.items.iter().zip(scores.chunks_exact(window.pixels()));
        let runs =
            shares.map(|(item, share)| runs_above(item.kept(share), card.score_threshold(), card.valid_scores()));
        timed(Stage::Masks, || runs.collect())
    })
}
