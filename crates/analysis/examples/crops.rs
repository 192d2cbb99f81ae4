//! Writes the built-in model's training crops to stdout, for `framelake.train.builtin`.
//!
//! Usage: crops SIDE FIRST_SEED COUNT. Each crop is its image and its background as native u16, and then its mask and
//! its loss weights as bytes.

use anyhow::Result;
use clap::Parser;
use framelake_analysis::simulate::realistic::Crop;
use std::io::{Write, stdout};

#[derive(Parser)]
struct Arguments {
    side: usize,
    first_seed: u64,
    count: u64,
}

fn main() -> Result<()> {
    let Arguments { side, first_seed, count } = Arguments::parse();
    for seed in first_seed..first_seed + count {
        let crop = Crop::random(seed, side);
        let counts = crop.image.iter().chain(&crop.background).flat_map(|count| count.to_ne_bytes());
        stdout().write_all(&counts.chain(crop.mask).chain(crop.weights).collect::<Vec<_>>())?;
    }
    Ok(stdout().flush()?)
}
