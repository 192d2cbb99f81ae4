//! Finds a graph's [`Signature`] and checks the card against the graph, by running it on the CPU with synthetic inputs.
//!
//! `model add` probes every graph, so that a wrong card fails there and does not give wrong masks later.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. A signature is the layout and the
//! sizes of input that the graph accepts.

use super::card::Output;
use super::graph::Graph;
use super::postprocess::heads;
use super::postprocess::scores::{self, ScoreLayout};
use super::runtime::network::Network;
use super::runtime::session;
use super::{Bundle, Card, Plan, Signature, Task};
use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, iproduct};
use ort::value::TensorElementType;
use std::ops::Range;

/// The approximate side of a synthetic input: large enough for any common encoder, and small enough to be quick.
const PROBE_SIZE: usize = 256;
/// A graph of free size with unpadded convolutions is tried on these sides. One of them suits any stride of up to 32.
const UNPADDED_SIDES: Range<usize> = 284..316;
const UNEVENLY_CROPPED: &str = "the graph scores only a part of its input, and not a middle with equal margins";

impl Signature {
    /// Loads each graph on the CPU and checks the card against it.
    pub fn probe(bundle: &Bundle) -> Result<Vec<Self>> {
        let probe = |(number, (member, _)): (usize, (Bundle, f64))| match bundle.card.members.is_empty() {
            true => Self::probe_one(&member),
            false => Self::probe_one(&member).with_context(|| format!("member {number}")),
        };
        let signatures: Vec<Self> = (1..).zip(bundle.members()).map(probe).try_collect()?;
        ensure!(
            !bundle.card.background || signatures.iter().any(|signature| signature.channels == 2),
            "`background = true` needs a graph with 2 channels: the frame, and then the background"
        );
        Ok(signatures)
    }

    /// Probes one graph, and refuses a card whose scaling, output, sizes or precision do not suit it.
    fn probe_one(bundle: &Bundle) -> Result<Self> {
        let card = &bundle.card;
        let extra_threads = rayon::current_num_threads() - 1;
        let network = Network::load(bundle, extra_threads)?;
        let graph = Graph::parse(&bundle.graph)?;
        let from_input_shape = Self::from_input_shape(&network, card)?;
        card.scale.check(from_input_shape.channels)?;
        let bytes = card.scale.to == Some(255.0)
            && card.scale.quantize.is_some()
            && card.scale.mean.is_empty()
            && card.scale.std.is_empty();
        ensure!(
            bytes || network.input().dtype().tensor_type() != Some(TensorElementType::Uint8),
            "the graph takes uint8, so [scale] needs `to = 255` and `quantize`, and no `mean` or `std`"
        );
        let (mut signature, alone) = match from_input_shape.find_multiple(card, &network) {
            Ok((signature, _)) if signature.is_coarse && signature.is_cropped(card, &network)? => {
                from_input_shape.find_margin(card, &network).context(UNEVENLY_CROPPED)?
            }
            Ok(found) => found,
            Err(error) => from_input_shape.find_margin(card, &network).ok_or(error)?,
        };
        let are_probabilities = graph.ends_in_probability(network.output().name())
            && alone.iter().all(|score| (-0.01..=1.01).contains(score));
        ensure!(
            card.output != Output::Logit || !are_probabilities,
            "the graph ends in a sigmoid or a softmax, so the card needs `output = \"probability\"`"
        );
        signature.check_sizes(card)?;
        ensure!(
            (!signature.is_coarse && signature.margin == 0) || !card.has_direct_shortcuts(),
            "[int8] and `skip_empty` need a score for each pixel"
        );
        let is_invalid = |score: &&f32| !score.is_nan() && !card.valid_scores().contains(score);
        if let Some(score) = alone.iter().find(is_invalid).filter(|_| card.output != Output::Class) {
            bail!("the graph gave {score}, which is no probability: the card may need `output = \"logit\"`");
        }
        // The signature is hashed, so it cannot change for other cards. Their batching is probed when a GPU loads them.
        if card.is_direct() && signature.batch.is_none() && !signature.takes_batches(card, &network) {
            signature.batch = Some(1);
        }
        card.skip_empty.iter().try_for_each(|skip| skip.check(&graph, &signature))?;
        let frames = signature.batch.unwrap_or(1);
        let in_precision = match card.fp16 {
            Some(true) => {
                ensure!(graph.can_use_fp16(), "the graph has no convolution for `fp16` to change");
                bundle.for_gpu(Plan::Fp16, &network.all_input_dims(signature.probe_dims(frames))?)
            }
            _ if card.int8.is_some() => bundle.for_cpu(),
            _ => return Ok(signature),
        };
        let dry_run = in_precision.and_then(|bundle| {
            let network = Network::load(&bundle, extra_threads)?;
            signature.dry_run(card, &network, frames)
        });
        dry_run.context("the graph does not run in the card's precision")?;
        Ok(signature)
    }

    /// Whether a frame gets the same outputs in a batch as alone. A graph that normalises over its whole input would
    /// let frames change each other's results, and many detectors take only one.
    pub(crate) fn takes_batches(&self, card: &Card, network: &Network) -> bool {
        let Ok(alone) = self.run(card, network, 1) else { return false };
        let Ok(pair) = self.run(card, network, 2) else { return false };
        let is_close = |(a, b): (&f32, &f32)| a == b || (a - b).abs() <= 1e-4 * (1.0 + a.abs());
        let agrees = |(alone, pair): (&session::Output, &session::Output)| {
            let has_batch_axis =
                matches!((&alone.shape[..], &pair.shape[..]), ([1, one @ ..], [2, two @ ..]) if one == two);
            has_batch_axis && alone.values().iter().zip(pair.values()).all(is_close)
        };
        !card.output.is_torchvision() && alone.iter().zip(&pair).all(agrees)
    }

    /// Whether the graph normalises its input itself, so that a darker copy of a frame gets the same outputs.
    pub(crate) fn ignores_brightness(&self, card: &Card, network: &Network) -> bool {
        let frames = self.batch.unwrap_or(1);
        let test_pattern = self.test_pattern(card, frames);
        let darker = test_pattern.iter().map(|value| value / 16.0).collect_vec();
        let Ok(bright) = network.run(self.probe_dims(frames), &test_pattern) else { return false };
        let Ok(dark) = network.run(self.probe_dims(frames), &darker) else { return false };
        let bright = bright[0].values();
        let dark = dark[0].values();
        let mean = bright.iter().sum::<f32>() / bright.len() as f32;
        let spread: f32 = bright.iter().map(|value| (value - mean).abs()).sum();
        let change: f32 = bright.iter().zip(dark.iter()).map(|(a, b)| (a - b).abs()).sum();
        bright.len() == dark.len() && change < spread / 10.0
    }

    /// Whether a smaller output is a centre crop of the input, and not all of it at a lower resolution. When the input
    /// is shifted, a crop shifts by as many pixels, and a downscaled output by fewer.
    fn is_cropped(&self, card: &Card, network: &Network) -> Result<bool> {
        let size @ [height, width] = self.probe_size();
        let frames = self.batch.unwrap_or(1);
        let top = card.scale.to.unwrap_or(1.0) as f32;
        let scores = |shift: usize| {
            let mut values = Vec::new();
            let planes = if self.channels_last { 1 } else { self.channels };
            for (_, row, column) in iproduct!(0..frames * planes, 0..height, shift..shift + width) {
                // The input is made of 4x4 blocks with pseudo-random levels.
                let block = (row / 4 * 7919 + column / 4) as u32;
                let level = (block.wrapping_mul(block ^ 0x9E37_79B9).wrapping_mul(0x85EB_CA6B) >> 24) as f32 / 255.0;
                values.extend(std::iter::repeat_n(top * level, self.channels / planes));
            }
            network.run(self.dims(frames, size), &values).map(|mut outputs| outputs.remove(0))
        };
        let still = scores(0)?;
        let scored = self.scored(size);
        let ScoreLayout { downscale, classes_last } = ScoreLayout::of_output(card, &still, frames, scored)?;
        let columns = scored[1] / downscale;
        // Pooling commutes only with shifts by a multiple of its stride, so the shift is `downscale` times a power of
        // two.
        let Some(power) = (columns / 2 / downscale).checked_ilog2() else { return Ok(false) };
        let shift = downscale << power;
        let moved = scores(shift)?;
        let classes = if classes_last { ScoreLayout::channels(card) } else { 1 };
        let row = columns * classes;
        let mismatch = |by: usize| -> f32 {
            let rows = still.values().chunks(row).zip(moved.values().chunks(row));
            let pairs =
                rows.flat_map(|(still, moved)| still[by * classes..].iter().zip(moved).take(row - shift * classes));
            pairs.map(|(a, b)| (a - b).abs()).sum()
        };
        Ok(mismatch(shift) < mismatch(shift * columns / width) / 2.0)
    }

    /// The signature of a segmenter that scores only the middle of its input, as a U-Net with unpadded convolutions
    /// does, and its scores. A graph of free size gets a size with the least margin, at which no pooling drops a row.
    fn find_margin(self, card: &Card, network: &Network) -> Option<(Self, Vec<f32>)> {
        let frames = self.batch.unwrap_or(1);
        let attempt = |[height, width]: [usize; 2]| {
            let fixed = Self { height: Some(height), width: Some(width), ..self };
            let output = fixed.run(card, network, frames).ok()?.remove(0);
            let fits = |own: &Self| {
                let layout = ScoreLayout::of_output(card, &output, frames, own.scored([height, width]));
                layout.is_ok_and(|layout| layout.downscale == 1)
            };
            let signature = (1..height.min(width).div_ceil(2)).map(|margin| Self { margin, ..fixed }).find(fits)?;
            Some((signature, output.values().to_vec()))
        };
        (card.task == Task::Segment).then_some(())?;
        let found = match self.fixed_size().or(card.tiles.map(|tiles| tiles.size)) {
            Some(size) => attempt(size)?,
            None => {
                let tried = UNPADDED_SIDES.filter_map(|side| Some((attempt([side; 2])?.0.margin, side)));
                // A larger tile spends less of its time on the margin.
                attempt([tried.min()?.1 + PROBE_SIZE; 2])?
            }
        };
        found.0.is_cropped(card, network).ok()?.then_some(found)
    }

    /// Refuses a card whose `resize`, `tiles` or `rotations` give sizes that the graph does not take.
    fn check_sizes(&self, card: &Card) -> Result<()> {
        let canvas = card
            .resize
            .map(|resize| resize.place(self.fixed_size(), [PROBE_SIZE; 2]))
            .transpose()?
            .map(|placement| placement.canvas);
        let fixed = [self.height, self.width];
        ensure!(!card.rotations || fixed[0] == fixed[1], "`rotations` needs a graph that takes any size, or a square");
        match card.tiles {
            None if self.margin > 0 => {}
            Some(tiles) => ensure!(
                tiles
                    .size
                    .iter()
                    .zip(fixed)
                    .all(|(&side, fixed)| fixed.map_or(side % self.multiple == 0, |fixed| side == fixed)),
                "the tiles are {}x{}, but the graph takes {self}",
                tiles.size[1],
                tiles.size[0]
            ),
            None => {
                let padded = canvas.map(|[height, width]| self.padded(height, width)).transpose();
                // Padding would count towards a classifier's result.
                ensure!(
                    padded.context("after `resize`")?.map(<[usize; 2]>::from) == canvas || card.task != Task::Classify,
                    "the `size` of `resize` is not one that the graph takes: {self}"
                );
            }
        }
        Ok(())
    }

    /// The signature as far as the graph's declared input shape tells it. `multiple` and `is_coarse` need a run.
    pub(crate) fn from_input_shape(network: &Network, card: &Card) -> Result<Self> {
        let dtype = network.input().dtype();
        let task = card.task;
        let depth = card.stack.map(|stack| stack.depth());
        let dims: Vec<Option<usize>> = dtype
            .tensor_shape()
            .into_iter()
            .flat_map(|shape| shape.iter())
            .map(|&size| usize::try_from(size).ok())
            .collect();
        let (channels_last, channels, batch, height, width) = match dims[..] {
            _ if let Some(depth) = depth => match dims[..] {
                [batch, own, height, width] | [batch, Some(1) | None, own, height, width]
                    if own.is_none_or(|own| own == depth)
                        && (dims.len() == 5 || own.is_some() || width != Some(depth)) =>
                {
                    (false, depth, batch, height, width)
                }
                [batch, height, width, Some(own)] if own == depth => (true, depth, batch, height, width),
                _ => bail!(
                    "the graph's input is {dtype}, but for a stack of {depth} frames must be [N, {depth}, H, W], [N, H, W, {depth}] or [N, 1, {depth}, H, W]"
                ),
            },
            [batch, Some(2), height, width] if card.background => (false, 2, batch, height, width),
            [batch, height, width, Some(2)] if card.background => (true, 2, batch, height, width),
            [batch, None, None, None] if card.background => (false, 2, batch, None, None),
            [batch, Some(channels @ (1 | 3)), height, width] => (false, channels, batch, height, width),
            [batch, height, width, Some(channels @ (1 | 3))] => (true, channels, batch, height, width),
            [batch, None, None, None] => (false, if task == Task::Segment { 1 } else { 3 }, batch, None, None),
            [channels @ (None | Some(1 | 3)), height, width] if task == Task::Detect => {
                (false, channels.unwrap_or(3), Some(1), height, width)
            }
            _ => bail!(
                "the graph's input is {dtype}, but must be NCHW or NHWC with 1 or 3 channels, unless the card has a `stack`, or `background = true` for 2"
            ),
        };
        Ok(Self { channels_last, channels, batch, height, width, multiple: 1, is_coarse: false, margin: 0 })
    }

    /// Sets `multiple` to the card's `pad_multiple`, or to the smallest power of two at whose odd multiples the graph
    /// runs. Also returns a segmenter's scores from that run.
    fn find_multiple(self, card: &Card, network: &Network) -> Result<(Self, Vec<f32>)> {
        let attempt = |multiple| {
            let signature = Self { multiple, ..self };
            signature
                .dry_run(card, network, self.batch.unwrap_or(1))
                .map(|(is_coarse, scores)| (Self { is_coarse, ..signature }, scores))
        };
        match card.pad_multiple {
            Some(multiple) => attempt(multiple),
            None => [1, 2, 4, 8, 16, 32, 64]
                .into_iter()
                .find_map(|multiple| attempt(multiple).ok())
                .map_or_else(|| attempt(128), Ok),
        }
        .with_context(|| {
            let role = card.task.noun();
            format!("the graph does not run as a {role} (if it needs unusual sizes, set `pad_multiple`)")
        })
    }

    /// The height and width of a synthetic input. Free sides are odd multiples of `multiple`, and differ from each
    /// other.
    fn probe_size(&self) -> [usize; 2] {
        let odd_multiple = |more: usize| ((PROBE_SIZE / self.multiple + more) | 1) * self.multiple;
        [self.height.unwrap_or(odd_multiple(0)), self.width.unwrap_or(odd_multiple(2))]
    }

    /// The dimensions of a batch of synthetic inputs.
    fn probe_dims(&self, frames: usize) -> [usize; 4] {
        self.dims(frames, self.probe_size())
    }

    /// A batch of synthetic inputs. The first frame's range and mean differ from the others', which exposes a graph
    /// that normalises across its batch.
    fn test_pattern(&self, card: &Card, frames: usize) -> Vec<f32> {
        let size: usize = self.probe_dims(1).iter().product();
        let top = card.scale.to.unwrap_or(1.0) as f32;
        let level = |i: usize| (i % size * 37 % 101) as f32 / 100.0;
        (0..frames * size).map(|i| top * if i < size { 0.1 + 0.8 * level(i) } else { level(i).powi(4) }).collect()
    }

    /// Runs the graph on the test pattern.
    pub(crate) fn run(&self, card: &Card, network: &Network, frames: usize) -> Result<Vec<session::Output>> {
        network.run(self.probe_dims(frames), &self.test_pattern(card, frames))
    }

    /// Runs the test pattern, and decodes the outputs as the card says. Returns whether they have a lower resolution
    /// than the input, and a segmenter's scores.
    fn dry_run(&self, card: &Card, network: &Network, frames: usize) -> Result<(bool, Vec<f32>)> {
        let outputs = self.run(card, network, frames)?;
        match card.task {
            Task::Detect => heads::candidates(card, &outputs, 0, self.probe_size()).map(|_| (false, vec![])),
            Task::Classify => scores::of_classes(card, &outputs[0], frames, 0).map(|_| (false, vec![])),
            Task::Segment => {
                let layout = ScoreLayout::of_output(card, &outputs[0], frames, self.scored(self.probe_size()))?;
                Ok((layout.downscale > 1, outputs[0].values().to_vec()))
            }
        }
    }
}
