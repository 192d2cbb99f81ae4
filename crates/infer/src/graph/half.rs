//! Converts an ONNX graph to mixed precision, or back to float32. Convolutions run in fp16, as do the simple operators
//! between them.
//!
//! All else stays in float32. Divisions, logarithms, squares and `ReduceMean`'s sums need its range, and what follows
//! the last convolution, such as a detector's coordinates, needs its precision.

use super::builder::{Builder, integer};
use super::proto::element::{FLOAT, FLOAT16};
use super::proto::{Node, Tensor, parsed};
use super::{Graph, attributes};
use std::collections::{HashMap, HashSet};

const CONVOLUTIONS: [&str; 2] = ["Conv", "ConvTranspose"];
/// Operators that may run in fp16, and all of whose inputs have the type of their result.
const MULTI_INPUT_OPS: [&str; 5] = ["Add", "Mul", "Concat", "MatMul", "Clip"];
/// Operators that may run in fp16, and of which only the first input has the type of their results.
const SINGLE_INPUT_OPS: [&str; 19] = [
    "Relu",
    "LeakyRelu",
    "Sigmoid",
    "HardSigmoid",
    "HardSwish",
    "Tanh",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "Resize",
    "DepthToSpace",
    "SpaceToDepth",
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Identity",
    "Slice",
    "Split",
];
const QUANTISERS: [&str; 3] = ["QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"];

impl Node {
    fn is_among(&self, operators: &[&str]) -> bool {
        operators.iter().any(|operator| self.is(operator))
    }

    /// The number of leading inputs that change type when the node runs in fp16. It is 0 if the node must stay in
    /// float32.
    fn fp16_inputs(&self) -> usize {
        let is_square = self.is("Mul") && self.inputs.first() == self.inputs.last();
        let gives_indices = self.is("MaxPool") && self.outputs.len() > 1;
        if self.is_among(&CONVOLUTIONS) || (self.is_among(&MULTI_INPUT_OPS) && !is_square) {
            self.inputs.len()
        } else {
            usize::from(self.is_among(&SINGLE_INPUT_OPS) && !gives_indices).min(self.inputs.len())
        }
    }

    fn makes_fp16_constant(&self) -> bool {
        self.attribute("value").and_then(|value| value.tensor).is_some_and(|tensor| tensor.element == FLOAT16)
    }

    fn casts_to_fp16(&self) -> bool {
        self.is("Cast") && self.integer("to") == Some(FLOAT16.into())
    }
}

impl Graph {
    /// Whether a GPU can run the graph's convolutions in fp16. A quantised graph cannot be converted, and nor can one
    /// that was exported in fp16 and has subgraphs.
    pub fn can_use_fp16(&self) -> bool {
        let has_convolution = self.body.nodes.iter().any(|node| node.is_among(&CONVOLUTIONS));
        has_convolution && !self.is_quantised() && !(self.has_fp16() && self.has_subgraphs())
    }

    /// Whether the graph was exported in fp16 or quantised. Two devices then round its values differently.
    pub fn is_low_precision(&self) -> bool {
        self.has_fp16() || self.is_quantised()
    }

    fn is_quantised(&self) -> bool {
        self.body.nodes.iter().any(|node| node.is_among(&QUANTISERS))
    }

    fn has_fp16(&self) -> bool {
        !self.fp16_sources().is_empty()
            || self.body.nodes.iter().any(|node| node.casts_to_fp16() || node.makes_fp16_constant())
    }

    fn has_subgraphs(&self) -> bool {
        attributes(&self.body).any(|attribute| attribute.graph.is_some())
    }

    /// The names of the graph's inputs and weights that are in fp16.
    fn fp16_sources(&self) -> Vec<String> {
        let inputs = self.inputs().into_iter().filter(|input| input.element() == Some(FLOAT16));
        let weights = parsed::<Tensor>(&self.body.initializers).filter(|tensor| tensor.element == FLOAT16);
        inputs.map(|input| input.name).chain(weights.map(|tensor| tensor.name)).collect()
    }

    /// Makes a graph that was exported in fp16 compute in float32, as a CPU does with it. Its input keeps its type.
    pub fn use_float32(&mut self) {
        if !self.has_fp16() || self.has_subgraphs() {
            return;
        }
        let mut nodes = Builder::new("float32");
        let mut converted = HashMap::new();
        for name in self.fp16_sources() {
            converted.insert(name.clone(), nodes.cast(&name, FLOAT));
        }
        for mut node in std::mem::take(&mut self.body.nodes) {
            for input in &mut node.inputs {
                *input = converted.get(input).unwrap_or(input).clone();
            }
            if node.casts_to_fp16() {
                node.attributes = vec![integer("to", FLOAT.into())];
            }
            let constant = node.outputs.first().filter(|_| node.makes_fp16_constant()).cloned();
            nodes.nodes.push(node);
            converted.extend(constant.map(|name| (name.clone(), nodes.cast(&name, FLOAT))));
        }
        self.clear_declared_results();
        self.set_nodes(nodes.nodes);
    }

    /// The names of the tensors that feed a convolution, directly or through operators that may run in fp16 too.
    fn tensors_feeding_convolutions(&self) -> HashSet<String> {
        let mut values = HashSet::new();
        for node in self.body.nodes.iter().rev() {
            if node.is_among(&CONVOLUTIONS) || node.outputs.iter().any(|output| values.contains(output)) {
                values.extend(node.inputs[..node.fp16_inputs()].iter().cloned());
            }
        }
        values
    }

    /// Moves the convolutions, and the simple operators between them, to fp16. Each result is also cast back under its
    /// old name, and the casts that nothing reads are removed.
    pub fn use_fp16(&mut self) {
        let tensors_feeding_convolutions = self.tensors_feeding_convolutions();
        let mut nodes = Builder::new("fp16");
        let mut converted = HashMap::<String, String>::new();
        let mut made_in_fp16 = HashSet::<String>::new();
        for mut node in std::mem::take(&mut self.body.nodes) {
            let data = node.fp16_inputs();
            let follows = node.inputs[..data].iter().any(|input| made_in_fp16.contains(input));
            let precedes = node.outputs.iter().any(|output| tensors_feeding_convolutions.contains(output));
            if !(node.is_among(&CONVOLUTIONS) || (follows && precedes)) {
                nodes.nodes.push(node);
                continue;
            }
            for input in node.inputs[..data].iter_mut().filter(|input| !input.is_empty()) {
                *input = converted.entry(input.clone()).or_insert_with(|| nodes.cast(input, FLOAT16)).clone();
            }
            let outputs = node.outputs.clone();
            node.outputs.iter_mut().for_each(|output| output.push_str("_framelake_fp16"));
            nodes.nodes.push(node.clone());
            for (output, fp16_name) in outputs.into_iter().zip(node.outputs) {
                nodes.cast(&fp16_name, FLOAT);
                nodes.rename_last_output(&output);
                converted.insert(output.clone(), fp16_name);
                made_in_fp16.insert(output);
            }
        }
        self.set_nodes(nodes.nodes);
    }
}
