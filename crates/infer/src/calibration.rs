//! Finds the ranges that int8 needs, by running the plain graph on frames.

use super::batch::{Batch, Frame, Intake, Item};
use super::graph::Ranges;
use super::network::Network;
use super::{Bundle, Card, Signature, cpu};
use anyhow::{Result, ensure};
use framelake_analysis::image::planes::Encoded;
use rayon::prelude::*;

pub fn calibrate(bundle: &Bundle, signature: Signature, frames: &[Encoded<'_>]) -> Result<Ranges> {
    let mut layers = Vec::new();
    let probe = bundle.rewritten(|graph| graph.give_extremes().map(|names| layers = names))?;
    let probe = Bundle { card: Card { output_name: None, ..probe.card }, ..probe };
    let (network, intake) = (Network::load(&probe)?, Intake { card: probe.card, signature });
    let extremes = |&frame: &Encoded<'_>| {
        // The blank slots of a fixed batch would enter the ranges.
        let item = Item { frame: Frame::Stored(frame), window: intake.whole(frame.0)? };
        let items = vec![item; signature.batch.unwrap_or(1)];
        cpu::output(&network, &Batch { intake: &intake, items: &items }, |_, extremes| Ok(extremes.to_vec()))
    };
    let mut ranges = vec![[0f32; 4]; layers.len()];
    for extremes in frames.par_iter().map(extremes).collect::<Result<Vec<_>>>()? {
        ensure!(extremes.iter().all(|value| value.is_finite()), "a layer gave a value that is NaN or infinite");
        for (range, found) in ranges.iter_mut().zip(extremes.as_chunks::<4>().0) {
            *range = std::array::from_fn(|i| if i % 2 == 0 { range[i].min(found[i]) } else { range[i].max(found[i]) });
        }
    }
    Ok(layers.into_iter().zip(ranges).collect())
}
