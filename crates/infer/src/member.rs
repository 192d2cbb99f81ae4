//! One graph, and the steps from a volume to its input: scaling, resizing, cutting, padding and turning.

use super::batch::source_of;
use super::card::Placement;
use super::device::Device;
use super::network::{Network, Values};
use super::turn::Turn;
use super::{Bundle, Card, Signature, Volume};
use anyhow::Result;
use framelake_analysis::image::resize::resize;
use framelake_analysis::profile::{Stage, timed};
use itertools::Itertools;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The grey with which YOLO fills the bars of a letterbox, as a share of white.
const USUAL_FILL: f64 = 114.0 / 255.0;

pub struct Member {
    pub card: Card,
    pub signature: Signature,
    pub weight: f64,
    /// Its place in the ensemble.
    number: usize,
    /// One for each GPU, or one.
    networks: Vec<Network>,
    runs: AtomicUsize,
}

/// A volume at the size at which a member sees it.
pub struct View<'a> {
    member: &'a Member,
    volume: &'a Volume,
    pub placement: Placement,
    /// Each channel's canvas, if it is resized.
    resized: Vec<Vec<f32>>,
}

/// What one run sees, upright: each channel, row by row.
pub struct Tile {
    pub size: [usize; 2],
    planes: Vec<Vec<f32>>,
}

impl Member {
    pub fn load(number: usize, (bundle, weight): (Bundle, f64), signature: Signature, device: Device) -> Result<Self> {
        let networks = (0..device.gpus()?.max(1)).map(|gpu| Network::load_on(&bundle, device, gpu)).try_collect()?;
        Ok(Self { card: bundle.card, signature, weight, number, networks, runs: 0.into() })
    }

    pub fn view<'a>(&'a self, volume: &'a Volume) -> Result<View<'a>> {
        let Some(settings) = self.card.resize else {
            let placement = Placement { canvas: volume.size, size: volume.size, offset: [0; 2] };
            return Ok(View { member: self, volume, placement, resized: vec![] });
        };
        let placement @ Placement { canvas, size, offset: [top, left] } =
            settings.place(&self.signature, volume.size)?;
        let fill = settings.fill.unwrap_or((USUAL_FILL * self.card.scale.to.unwrap_or(1.0)) as f32);
        let plane = |channel: usize| {
            let (mut whole, mut plane) = (Vec::new(), vec![fill; canvas[0] * canvas[1]]);
            volume.read(self.number, channel, 0..volume.size[0] * volume.size[1], &mut whole)?;
            for (y, row) in (top..).zip(resize(&whole, volume.size, size, settings.antialias).chunks_exact(size[1])) {
                plane[y * canvas[1] + left..][..size[1]].copy_from_slice(row);
            }
            anyhow::Ok(plane)
        };
        let resized = timed(Stage::Scaling, || (0..self.signature.channels).map(plane).try_collect())?;
        Ok(View { member: self, volume, placement, resized })
    }

    /// A graph of fixed batch size gets zeros for the other frames.
    pub fn slots(&self) -> usize {
        self.signature.batch.unwrap_or(1)
    }

    pub fn run<T>(&self, tile: &Tile, turn: Turn, read: impl FnOnce(&[Values<'_>]) -> Result<T>) -> Result<T> {
        let (channels, [height, width]) = (self.signature.channels, turn.size(tile.size));
        let mut tensor = Vec::with_capacity(self.slots() * channels * height * width);
        timed(Stage::Scaling, || match (self.signature.channels_last, turn == Turn::default()) {
            (true, _) => {
                turn.sources(tile.size).for_each(|at| tensor.extend(tile.planes.iter().map(|plane| plane[at])))
            }
            (false, true) => tile.planes.iter().for_each(|plane| tensor.extend(plane)),
            (false, false) => {
                tile.planes.iter().for_each(|plane| turn.sources(tile.size).for_each(|at| tensor.push(plane[at])))
            }
        });
        tensor.resize(self.slots() * channels * height * width, 0.0);
        let network = &self.networks[self.runs.fetch_add(1, Ordering::Relaxed) % self.networks.len()];
        network.run_all(self.signature.arrange(self.slots(), channels, height, width), &tensor, read)
    }
}

impl View<'_> {
    /// All of it, padded to a size that the graph takes.
    pub fn whole(&self) -> Result<Tile> {
        self.tile([0; 2], self.member.signature.padded(self.placement.canvas[0], self.placement.canvas[1])?.into())
    }

    /// It starts within the canvas, and may reach into the padding.
    pub fn tile(&self, [top, left]: [usize; 2], size: [usize; 2]) -> Result<Tile> {
        let (pad, [height, width]) = (self.member.card.pad, self.placement.canvas);
        let read =
            |channel: usize, pixels: std::ops::Range<usize>, values: &mut Vec<f32>| match self.resized.get(channel) {
                Some(plane) => {
                    values.extend(&plane[pixels]);
                    Ok(())
                }
                None => self.volume.read(self.member.number, channel, pixels, values),
            };
        let plane = |channel: usize| {
            let (mut values, mut row) = (Vec::with_capacity(size[0] * size[1]), Vec::new());
            for y in top..top + size[0] {
                match source_of(pad, y, height).map(|y| y * width) {
                    None => values.resize(values.len() + size[1], 0.0),
                    Some(start) if left + size[1] <= width => {
                        read(channel, start + left..start + left + size[1], &mut values)?
                    }
                    Some(start) => {
                        row.clear();
                        read(channel, start..start + width, &mut row)?;
                        values.extend((left..left + size[1]).map(|x| source_of(pad, x, width).map_or(0.0, |x| row[x])));
                    }
                }
            }
            anyhow::Ok(values)
        };
        Ok(Tile {
            size,
            planes: timed(Stage::Scaling, || (0..self.member.signature.channels).map(plane).try_collect())?,
        })
    }
}
