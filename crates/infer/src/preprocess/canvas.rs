//! Preprocessing on the host: scales and resizes an input for one graph, and writes windows of it into a batch.

use super::tta::TtaTransform;
use super::volume::{ScaledPlane, Volume};
use super::window::{RowSource, Window, padding_source};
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
        let channels = || volume.scaled(member).map(|plane| channel(plane)?.with_margin(member)).try_collect();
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

impl Channel {
    /// Pads all four sides by the margin for which the member's graph gives no scores.
    fn with_margin(self, member: &Member) -> Result<Self> {
        let margin = member.signature.margin;
        if margin == 0 {
            return Ok(self);
        }
        let pad = member.card.pad;
        let inner = self.size();
        let size = inner.map(|side| side + 2 * margin);
        let source = |at: usize, axis: usize| match (at.checked_sub(margin), pad) {
            (Some(position), _) => padding_source(pad, position, inner[axis]),
            (None, Pad::Reflect) => padding_source(pad, margin - at, inner[axis]),
            (None, Pad::Edge) => Some(0),
            (None, Pad::Zero) => None,
        };
        let columns = (0..size[1]).map(|x| source(x, 1)).collect_vec();
        let mut values = vec![0.0; size[0] * size[1]];
        let mut own = vec![0.0; inner[1]];
        for (y, row) in values.chunks_exact_mut(size[1]).enumerate() {
            let Some(y) = source(y, 0) else { continue };
            self.read(y, 0, &mut own)?;
            row.iter_mut().zip(&columns).for_each(|(value, x)| *value = x.map_or(0.0, |x| own[x]));
        }
        Ok(Self::Resized { size, values })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::seeded;
    use itertools::iproduct;
    use proptest::prelude::*;

    /// Pads a list by one item at a time. A reflection walks back and forth over the original items.
    fn padded<T: Clone>(items: &[T], length: usize, pad: Pad, zero: T) -> Vec<T> {
        let there_and_back = items.iter().chain(items[1..].iter().rev().skip(1));
        match pad {
            Pad::Zero => items.iter().cloned().pad_using(length, |_| zero.clone()).collect(),
            Pad::Edge => items.iter().cloned().pad_using(length, |_| items[items.len() - 1].clone()).collect(),
            Pad::Reflect => there_and_back.cycle().take(length).cloned().collect(),
        }
    }

    /// Pads, crops, flips and transposes an image, one whole step after another.
    fn naive(values: &[f32], width: usize, pad: Pad, window: &Window, transform: TtaTransform) -> Vec<f32> {
        let columns = &window.columns.seen;
        let rows = values.chunks(width).map(|row| padded(row, columns.end, pad, 0.0)[columns.clone()].to_vec());
        let rows = padded(&rows.collect_vec(), window.rows.seen.end, pad, vec![0.0; columns.len()]);
        let mut rows = rows[window.rows.seen.clone()].to_vec();
        if transform.reversed[0] {
            rows.reverse();
        }
        if transform.reversed[1] {
            rows.iter_mut().for_each(|row| row.reverse());
        }
        if transform.swapped {
            iproduct!(0..columns.len(), &rows).map(|(x, row)| row[x]).collect()
        } else {
            rows.concat()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_window_is_padded_and_transformed_in_either_layout(
            size in [1..6usize, 1..6usize],
            corner in [0..6usize, 0..6usize],
            extent in [1..12usize, 1..12usize],
            pad in prop::sample::select(vec![Pad::Edge, Pad::Reflect, Pad::Zero]),
            transform in prop::sample::select(TtaTransform::all(true, true)),
            channels in 1..4usize,
            channels_last: bool,
        ) {
            let plane = |channel: usize| (1..=size[0] * size[1]).map(|at| (100 * channel + at) as f32).collect_vec();
            let resized = (0..channels).map(|channel| Channel::Resized { size, values: plane(channel) });
            let canvas = Canvas { channels: resized.collect(), pad, channels_last };
            let window = Window::tile([corner[0] % size[0], corner[1] % size[1]], extent);
            let mut tensor = vec![f32::NAN; channels * window.pixels()];
            canvas.write(&window, transform, &mut tensor).unwrap();

            let planes = (0..channels).map(|channel| naive(&plane(channel), size[1], pad, &window, transform));
            let planes = planes.collect_vec();
            let interleaved = iproduct!(0..window.pixels(), &planes).map(|(at, plane)| plane[at]).collect();
            prop_assert_eq!(tensor, if channels_last { interleaved } else { planes.concat() });
        }
    }
}
