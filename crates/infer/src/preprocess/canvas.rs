//! Preprocessing on the host: scales and resizes an input for one graph, and writes windows of it into a batch.

use super::tta::TtaTransform;
use super::volume::{ScaledPlane, Volume};
use super::window::{RowSource, Window};
use crate::card::{Pad, Placement};
use crate::model::Member;
use anyhow::Result;
use framelake_analysis::image::resize::resize;
use framelake_analysis::profile::{Stage, timed};
use itertools::Itertools;

/// An input as one ensemble member sees it: scaled, resized and letterboxed, but not yet padded or tiled.
pub struct Canvas {
    channels: Vec<Channel>,
    pad: Pad,
    channels_last: bool,
}

/// One input channel of a canvas.
enum Channel {
    /// A channel that is not resized, whose counts are scaled as they are read.
    Scaled(ScaledPlane),
    /// A channel that has been scaled and resized in full.
    Resized { size: [usize; 2], values: Vec<f32> },
}

impl Canvas {
    pub fn new(member: &Member, volume: &Volume, placement: Placement) -> Result<Self> {
        let channel = |plane: ScaledPlane| {
            let Some(settings) = member.card.resize else { return Ok(Channel::Scaled(plane)) };
            let frame = plane.size();
            let mut whole = vec![0.0; frame[0] * frame[1]];
            whole.chunks_exact_mut(frame[1]).enumerate().try_for_each(|(y, row)| plane.read(y, 0, row))?;
            let Placement { canvas, size, offset: [top, left] } = placement;
            let mut values = vec![member.card.fill(); canvas[0] * canvas[1]];
            let resized = resize(&whole, frame, size, settings.antialias);
            for (y, row) in (top..).zip(resized.chunks_exact(size[1])) {
                values[y * canvas[1] + left..][..size[1]].copy_from_slice(row);
            }
            anyhow::Ok(Channel::Resized { size: canvas, values })
        };
        let channels = || volume.scaled(member).map(channel).try_collect();
        let channels = timed(Stage::Scaling, channels)?;
        Ok(Self { channels, pad: member.card.pad, channels_last: member.signature.channels_last })
    }

    /// Writes a window, padded and transformed, into one row of a batch, in the layout of the graph's input.
    pub fn write(&self, window: &Window, transform: TtaTransform, tensor: &mut [f32]) -> Result<()> {
        let size = window.size();
        let channel_stride = if self.channels_last { 1 } else { window.pixels() };
        let pixel_stride = if self.channels_last { self.channels.len() } else { 1 };
        let read = |channel: &Channel, y: usize, row: &mut [f32]| {
            channel.read_padded(self.pad, y, window.columns.seen.start, row)?;
            if transform.reversed[1] {
                row.reverse();
            }
            anyhow::Ok(())
        };
        timed(Stage::Scaling, || {
            let mut row = Vec::new();
            for (number, channel) in self.channels.iter().enumerate() {
                for (i, y) in window.rows.seen.clone().enumerate() {
                    let (start, step) = transform.locate_row(i, size);
                    let target = &mut tensor[number * channel_stride + start * pixel_stride..];
                    if step * pixel_stride == 1 {
                        read(channel, y, &mut target[..size[1]])?;
                        continue;
                    }
                    row.resize(size[1], 0.0);
                    read(channel, y, &mut row)?;
                    target
                        .iter_mut()
                        .step_by(step * pixel_stride)
                        .zip(&row)
                        .for_each(|(value, &source)| *value = source);
                }
            }
            Ok(())
        })
    }
}

impl RowSource<f32> for Channel {
    fn size(&self) -> [usize; 2] {
        match self {
            Self::Scaled(plane) => plane.size(),
            Self::Resized { size, .. } => *size,
        }
    }

    fn read(&self, y: usize, x: usize, row: &mut [f32]) -> Result<()> {
        match self {
            Self::Scaled(plane) => plane.read(y, x, row)?,
            Self::Resized { size, values } => row.copy_from_slice(&values[y * size[1] + x..][..row.len()]),
        }
        Ok(())
    }
}
