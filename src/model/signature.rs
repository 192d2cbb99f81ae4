//! What a graph takes: read from its input, then found by running it when the model is added.

use super::card::Output;
use super::graph::Graph;
use super::network::{Network, check_per_pixel};
use super::{Bundle, Card, Task, heads};
use anyhow::{Context, Result, bail, ensure};
use ort::value::TensorElementType;
use serde::{Deserialize, Serialize};

/// Stored with the model and hashed, like the card.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub channels_last: bool,
    pub channels: usize,
    /// None where the graph takes any size.
    pub batch: Option<usize>,
    pub height: Option<usize>,
    pub width: Option<usize>,
    /// A free height or width must be a multiple of this.
    pub multiple: usize,
}

/// Large enough for any usual encoder, and small enough to be quick.
const PROBE_SIZE: usize = 256;

impl Signature {
    /// Loads the model on the CPU and checks the card against it.
    pub fn probe(bundle: &Bundle) -> Result<Self> {
        let (card, network) = (&bundle.card, Network::load(bundle)?);
        let (graph, declared) = (Graph::parse(&bundle.graph)?, Self::declared(&network, card.task)?);
        card.scale.check(declared.channels)?;
        let bytes = card.scale.to == Some(255.0)
            && card.scale.quantize.is_some()
            && card.scale.mean.is_empty()
            && card.scale.std.is_empty();
        ensure!(
            bytes || network.input().dtype().tensor_type() != Some(TensorElementType::Uint8),
            "the graph takes uint8, so [scale] needs `to = 255` and `quantize`, and no `mean` or `std`"
        );
        ensure!(
            card.output != Output::Logit || !graph.ends_in_sigmoid(network.output().name()),
            "the graph ends in a sigmoid, so the card needs `output = \"probability\"`"
        );

        let (mut signature, alone) = declared.find_multiple(card, &network)?;
        if card.task == Task::Detect {
            card.resize.map(|resize| resize.place(&signature, [PROBE_SIZE; 2])).transpose()?;
            return Ok(signature);
        }
        if let Some(score) = alone.iter().find(|score| !score.is_nan() && !card.valid_scores().contains(score)) {
            bail!("the graph gave {score}, which is no probability: the card may need `output = \"logit\"`");
        }
        // A graph that normalises over its whole input would let frames change each other's masks.
        let close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-4 * (1.0 + a.abs());
        if signature.batch.is_none()
            && !signature.trial(card, &network, 2).is_ok_and(|pair| alone.iter().zip(&pair).all(close))
        {
            signature.batch = Some(1);
        }
        card.skip_empty.iter().try_for_each(|skip| skip.check(&graph, &signature))?;
        if card.fp16 || card.int8.is_some() {
            let network = Network::load(&bundle.in_precision()?);
            let trial = network.and_then(|network| signature.trial(card, &network, signature.batch.unwrap_or(1)));
            trial.context("the graph does not run in the card's precision")?;
        }
        Ok(signature)
    }

    fn declared(network: &Network, task: Task) -> Result<Self> {
        let dtype = network.input().dtype();
        let dims: Vec<Option<usize>> = dtype
            .tensor_shape()
            .into_iter()
            .flat_map(|shape| shape.iter())
            .map(|&size| usize::try_from(size).ok())
            .collect();
        let (channels_last, channels, batch, height, width) = match dims[..] {
            [batch, Some(channels @ (1 | 3)), height, width] => (false, channels, batch, height, width),
            [batch, height, width, Some(channels @ (1 | 3))] => (true, channels, batch, height, width),
            [batch, None, None, None] => (false, if task == Task::Detect { 3 } else { 1 }, batch, None, None),
            [channels @ (None | Some(1 | 3)), height, width] if task == Task::Detect => {
                (false, channels.unwrap_or(3), Some(1), height, width)
            }
            _ => bail!("the graph's input is {dtype}, but must be NCHW or NHWC with 1 or 3 channels"),
        };
        Ok(Self { channels_last, channels, batch, height, width, multiple: 1 })
    }

    /// The smallest power of two at whose odd multiples the graph gives what the card says.
    fn find_multiple(self, card: &Card, network: &Network) -> Result<(Self, Vec<f32>)> {
        let attempt = |multiple| {
            let signature = Self { multiple, ..self };
            signature.trial(card, network, self.batch.unwrap_or(1)).map(|scores| (signature, scores))
        };
        match card.pad_multiple {
            Some(multiple) => attempt(multiple),
            None => [1, 2, 4, 8, 16, 32, 64]
                .into_iter()
                .find_map(|multiple| attempt(multiple).ok())
                .map_or_else(|| attempt(128), Ok),
        }
        .with_context(|| {
            let role = if card.task == Task::Detect { "detector" } else { "segmenter" };
            format!("the graph does not run as a {role} (if it needs unusual sizes, set `pad_multiple`)")
        })
    }

    /// Runs the graph on a pattern, whose range and mean differ after the first frame.
    fn trial(&self, card: &Card, network: &Network, frames: usize) -> Result<Vec<f32>> {
        let odd_multiple = |more: usize| ((PROBE_SIZE / self.multiple + more) | 1) * self.multiple;
        let (height, width) = (self.height.unwrap_or(odd_multiple(0)), self.width.unwrap_or(odd_multiple(2)));
        let (size, top) = (self.channels * height * width, card.scale.to.unwrap_or(1.0) as f32);
        let level = |i: usize| (i % size * 37 % 101) as f32 / 100.0;
        let values: Vec<f32> =
            (0..frames * size).map(|i| top * if i < size { 0.1 + 0.8 * level(i) } else { level(i).powi(4) }).collect();
        let dims = self.arrange(frames, self.channels, height, width);
        if card.task == Task::Detect {
            return network
                .run_all(dims, &values, |outputs| heads::candidates(card, outputs, [height, width]).map(|_| vec![]));
        }
        network
            .run(dims, &values, |shape, scores| check_per_pixel(shape, frames, height, width).map(|()| scores.to_vec()))
    }

    /// In the order of the graph's input.
    pub fn arrange<T>(&self, frames: T, channels: T, height: T, width: T) -> [T; 4] {
        if self.channels_last { [frames, height, width, channels] } else { [frames, channels, height, width] }
    }

    /// The height and width to which a frame is padded.
    pub fn padded(&self, height: usize, width: usize) -> Result<(usize, usize)> {
        let fit = |fixed: Option<usize>, size: usize| fixed.unwrap_or(size.next_multiple_of(self.multiple));
        let (to_height, to_width) = (fit(self.height, height), fit(self.width, width));
        ensure!(
            to_height >= height && to_width >= width,
            "the frame is {width}x{height}, but the graph takes at most {to_width}x{to_height}"
        );
        Ok((to_height, to_width))
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let size = |fixed: Option<usize>| fixed.map_or("any".into(), |size| size.to_string());
        let layout = if self.channels_last { "NHWC" } else { "NCHW" };
        write!(f, "{layout}, {} channel(s), {} x {}", self.channels, size(self.width), size(self.height))?;
        if self.multiple > 1 { write!(f, " in multiples of {}", self.multiple) } else { Ok(()) }
    }
}
