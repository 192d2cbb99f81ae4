//! Static int8 quantisation of an ONNX graph's dense convolutions, from ranges that were calibrated on frames.
//!
//! Depthwise, pointwise and first layers stay in float32: they cost little, and lose most by rounding. The weights are
//! quantised by nodes that ONNX Runtime folds when it loads the graph.

use super::builder::{Builder, integer, output};
use super::proto::element::{FLOAT, INT8, INT32};
use super::proto::{Node, Tensor, parsed};
use super::{Graph, is_standard};
use anyhow::{Result, bail, ensure};
use std::collections::{BTreeMap, HashMap};

/// Each convolution's calibration, by the name of its output: `[input min, input max, result min, result max]`.
pub type Ranges = BTreeMap<String, [f32; 4]>;

const MIN_CHANNELS: i64 = 16;
/// The largest quantised weight. With 7-bit weights, sums of pairs fit the 16 bits that processors without VNNI give
/// them, so all processors agree.
const WEIGHT_LEVELS: f32 = 63.0;
/// The first opset that has `Round`.
const MIN_OPSET: i64 = 11;
/// The name of the calibration graph's output.
const EXTREMES: &str = "framelake_extremes";

/// A convolution that is worth quantising.
struct Layer {
    input: String,
    filters: i64,
    /// The output of the Relu that is the convolution's only reader, if there is one.
    relu_output: Option<String>,
}

/// A quantised activation.
#[derive(Clone)]
struct Quantised {
    /// The names of the tensor, its scale and its zero point.
    names: [String; 3],
    scale: f32,
}

impl Graph {
    /// The convolutions that are worth quantising, by the name of their output.
    fn layers(&self) -> Result<BTreeMap<String, Layer>> {
        let standard = self.model.operator_sets.iter().find(|set| is_standard(&set.domain));
        let is_recent = standard.is_some_and(|set| set.version >= MIN_OPSET);
        ensure!(is_recent, "int8 needs a graph exported with operator set {MIN_OPSET} or later");
        let floats = parsed::<Tensor>(&self.body.initializers).filter(|tensor| tensor.element == FLOAT);
        let weights: HashMap<String, Vec<i64>> = floats.map(|tensor| (tensor.name, tensor.dims)).collect();
        let nodes = &self.body.nodes;
        let uses = self.uses();
        let relus = nodes.iter().filter(|node| node.is("Relu"));
        let relus: HashMap<_, _> = relus.filter_map(|node| node.inputs.first().zip(node.outputs.first())).collect();
        let layer = |node: &Node| {
            let output = node.outputs.first()?;
            let &[filters, channels, height, width] = &weights.get(node.inputs.get(1)?)?[..] else { return None };
            let relu_output = relus.get(output).filter(|_| uses[output] == 1).map(|&name| name.clone());
            let layer = Layer { input: node.inputs[0].clone(), filters, relu_output };
            (channels >= MIN_CHANNELS && height * width > 1).then(|| (output.clone(), layer))
        };
        let layers: BTreeMap<_, _> = nodes.iter().filter(|node| node.is("Conv")).filter_map(layer).collect();
        ensure!(
            !layers.is_empty(),
            "int8 has nothing to change: it takes float32 convolutions wider than 1x1, of {MIN_CHANNELS} or more channels"
        );
        Ok(layers)
    }

    /// Makes the graph's only output the four extremes of each layer, for calibration. Returns the layers' names in
    /// that order.
    pub fn output_layer_ranges(&mut self) -> Result<Vec<String>> {
        let layers = self.layers()?;
        let mut nodes = Builder::new("extremes");
        let mut extremes = Vec::new();
        for (name, layer) in &layers {
            for value in [&layer.input, layer.relu_output.as_ref().unwrap_or(name)] {
                extremes.extend(["ReduceMin", "ReduceMax"].map(|operator| nodes.op(operator, &[value])));
            }
        }
        let extremes: Vec<&str> = extremes.iter().map(String::as_str).collect();
        let joined = nodes.op_with_attributes("Concat", &extremes, vec![integer("axis", 0)]);
        nodes.reshape(&joined, &[-1]);
        nodes.rename_last_output(EXTREMES);
        self.body.nodes.append(&mut nodes.nodes);
        self.body.outputs = vec![output(EXTREMES)];
        Ok(layers.into_keys().collect())
    }

    /// Replaces each convolution that `ranges` names, and its Relu, with a `QLinearConv`.
    pub fn use_int8(&mut self, ranges: &Ranges) -> Result<()> {
        let layers = self.layers()?;
        if let Some(name) = ranges.keys().find(|name| !layers.contains_key(*name)) {
            bail!("[int8] names '{name}', which is no such layer of this graph: run `framelake model calibrate` again");
        }
        let mut nodes = Builder::new("int8");
        let mut converted = HashMap::<String, Quantised>::new();
        for node in std::mem::take(&mut self.body.nodes) {
            let Some((name, &[low, high, result_low, result_high])) =
                node.outputs.first().and_then(|name| ranges.get_key_value(name))
            else {
                if !(node.is("Relu") && node.outputs.iter().any(|name| converted.contains_key(name))) {
                    nodes.nodes.push(node);
                }
                continue;
            };
            let Layer { input, filters, relu_output } = &layers[name];
            let given = converted.entry(input.clone()).or_insert_with(|| {
                let (scale, [scale_name, zero]) = quantisation_parameters(&mut nodes, low, high);
                Quantised { names: [nodes.op("QuantizeLinear", &[input, &scale_name, &zero]), scale_name, zero], scale }
            });
            // A range that starts at 0 clips as the Relu would.
            let (scale, result) =
                quantisation_parameters(&mut nodes, if relu_output.is_some() { 0.0 } else { result_low }, result_high);
            let ([weights, weight_scales, weight_zero], bias) =
                quantise_weights(&mut nodes, &node, *filters, given.scale);
            let inputs = [given.names.to_vec(), vec![weights, weight_scales, weight_zero], result.to_vec()].concat();
            let inputs = inputs.into_iter().chain(bias).collect();
            let bytes = nodes.add(Node { operator: "QLinearConv".into(), inputs, ..node });
            let [scale_name, zero] = result;
            let output = relu_output.as_ref().unwrap_or(name);
            nodes.op("DequantizeLinear", &[&bytes, &scale_name, &zero]);
            nodes.rename_last_output(output);
            converted.insert(output.clone(), Quantised { names: [bytes, scale_name, zero], scale });
        }
        self.set_nodes(nodes.nodes);
        Ok(())
    }
}

/// The scale of 256 levels that cover a range and include 0, and the names of constants for that scale and the zero
/// point.
fn quantisation_parameters(nodes: &mut Builder, low: f32, high: f32) -> (f32, [String; 2]) {
    let low = low.min(0.0);
    let high = high.max(0.0);
    let scale = ((high - low) / 255.0).max(1e-12);
    (scale, [nodes.scalar(scale), nodes.scalar((-low / scale).round() as u8)])
}

/// Quantises a convolution's weights per filter. Returns the names of the weights, their scales and their zero point,
/// and that of the int32 bias.
fn quantise_weights(nodes: &mut Builder, conv: &Node, filters: i64, input_scale: f32) -> ([String; 3], Option<String>) {
    let rounded = |nodes: &mut Builder, values: &str, steps: &str, element| {
        let levels = nodes.op("Div", &[values, steps]);
        let levels = nodes.op("Round", &[&levels]);
        nodes.cast(&levels, element)
    };
    let weights = &conv.inputs[1];
    let bias = conv.inputs.get(2).filter(|name| !name.is_empty());
    let sizes = nodes.op("Abs", &[weights]);
    let sizes = nodes.reshape(&sizes, &[1, filters, -1]);
    let peaks = nodes.op("GlobalMaxPool", &[&sizes]);
    let peaks = nodes.reshape(&peaks, &[filters]);
    let scales = nodes.op_with_scalar("Div", &peaks, WEIGHT_LEVELS);
    let mut scales = nodes.op_with_scalar("Max", &scales, 1e-12f32);
    let bias = bias.map(|bias| {
        // A filter with next to no weights must still hold its bias in 32 bits.
        let sizes = nodes.op("Abs", &[bias]);
        let least = nodes.op_with_scalar("Div", &sizes, input_scale * 2f32.powi(30));
        scales = nodes.op("Max", &[&scales, &least]);
        let steps = nodes.op_with_scalar("Mul", &scales, input_scale);
        rounded(nodes, bias, &steps, INT32)
    });
    let steps = nodes.reshape(&scales, &[filters, 1, 1, 1]);
    let weights = rounded(nodes, weights, &steps, INT8);
    let zero = nodes.scalar(0i8);
    ([weights, scales, zero], bias)
}
