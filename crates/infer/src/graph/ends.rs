//! Scaling before a graph and thresholding after it, so that only bytes cross the bus to a GPU.
//!
//! The scaling is a look-up in the tables that the CPU path uses, so the graph gets the same bits on
//! any device. TensorRT takes bytes only as inputs and outputs, and converts them only to and from floats.

use super::Graph;
use super::builder::{Builder, value};
use super::proto::element::{FLOAT, INT32, UINT8};
use super::proto::{Value, parsed};
use crate::card::{Output, Pad};
use crate::{Card, Signature};
use anyhow::{Context, Result};
use prost::Message;

/// The frames' two planes, laid out as the graph's own input, but with the frames' channels.
const LOW: &str = "framelake_low";
const HIGH: &str = "framelake_high";
/// Like those, with 1 for a pixel and 0 for padding. Only a card that pads with zeros has it.
const INSIDE: &str = "framelake_inside";
/// 0.0, and then a table for each frame and channel.
pub const TABLES: &str = "framelake_tables";
/// For each frame and channel, what to add to a count to find its entry.
pub const STARTS: &str = "framelake_starts";
/// A byte for each pixel, in one row: 0 for background, 1 for foreground, and more for an impossible score.
pub const MASKS: &str = "framelake_masks";

/// The inputs that have a byte for each sample, in the order above.
pub fn plane_names(pad: Pad) -> impl Iterator<Item = &'static str> {
    [LOW, HIGH].into_iter().chain((pad == Pad::Zero).then_some(INSIDE))
}

impl Graph {
    pub fn add_ends(&mut self, card: &Card, signature: &Signature) -> Result<()> {
        let input = self.input()?;
        let only_output = || parsed::<Value>(&self.body.outputs).next().map(|output| output.name);
        let output = card.output_name.clone().or_else(only_output).context("the graph has no output")?;

        let mut nodes = Builder::new("ends");
        let scaled = scale(&mut nodes, card.pad);
        nodes.cast(&scaled, input.kind.tensor.element);
        nodes.call_it(&input.name);
        nodes.nodes.append(&mut self.body.nodes);
        threshold(&mut nodes, card, &output);
        nodes.call_it(MASKS);
        self.body.nodes = nodes.nodes;

        let Signature { batch, height, width, channels, .. } = *signature;
        let planes = signature.arrange(batch, (channels == 1).then_some(1), height, width);
        let starts = signature.arrange(batch, Some(channels), Some(1), Some(1));
        self.body.inputs.retain(|other| !Value::decode(other.clone()).is_ok_and(|other| other.name == input.name));
        self.body.inputs.extend(plane_names(card.pad).map(|name| value(name, UINT8, &planes)));
        self.body.inputs.extend([value(TABLES, FLOAT, &[None]), value(STARTS, INT32, &starts)]);
        self.body.outputs = vec![value(MASKS, UINT8, &[None])];
        Ok(())
    }
}

fn scale(nodes: &mut Builder, pad: Pad) -> String {
    // The sums are of integers, which no device may round to half precision.
    let whole = |nodes: &mut Builder, bytes: &str| {
        let floats = nodes.cast(bytes, FLOAT);
        nodes.cast(&floats, INT32)
    };
    let (low, high) = (whole(nodes, LOW), whole(nodes, HIGH));
    let high = nodes.by("Mul", &high, 256i32);
    let counts = nodes.op("Add", &[&low, &high]);
    let mut entries = nodes.op("Add", &[&counts, STARTS]);
    if pad == Pad::Zero {
        let inside = whole(nodes, INSIDE);
        entries = nodes.op("Mul", &[&entries, &inside]);
    }
    nodes.op("Gather", &[TABLES, &entries])
}

/// It uses only operators that every operator set has. NaN is neither greater nor less than anything.
fn threshold(nodes: &mut Builder, card: &Card, output: &str) -> String {
    let scores = nodes.cast(output, FLOAT);
    let (combine, low, high) = match card.output {
        Output::Logit => ("Or", -1.0, 1.0),
        _ => ("And", card.valid_scores().start().next_down(), card.valid_scores().end().next_up()),
    };
    let (over, under) = (nodes.by("Greater", &scores, low), nodes.by("Less", &scores, high));
    let valid = nodes.op(combine, &[&over, &under]);
    let (invalid, above) = (nodes.op("Not", &[&valid]), nodes.by("Greater", &scores, card.score_threshold()));
    let (invalid, above) = (nodes.cast(&invalid, FLOAT), nodes.cast(&above, FLOAT));
    let invalid = nodes.by("Mul", &invalid, 2f32);
    let codes = nodes.op("Add", &[&above, &invalid]);
    let row = nodes.reshape(&codes, &[-1]);
    nodes.cast(&row, UINT8)
}
