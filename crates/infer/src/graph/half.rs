//! Convolutions in half precision, with the simple operators between them.
//!
//! All else stays in float32, such as divisions, logarithms and squares, whose range half precision lacks.

use super::Graph;
use super::builder::Builder;
use super::proto::element::{FLOAT, FLOAT16};
use anyhow::{Result, ensure};
use std::collections::{HashMap, HashSet};

const CONVOLUTIONS: [&str; 2] = ["Conv", "ConvTranspose"];
/// These follow a value that is in half precision already. All their inputs have its type.
const JOINS: [&str; 3] = ["Add", "Mul", "Concat"];
/// So do these, with their first input.
const FILTERS: [&str; 10] = [
    "Relu",
    "LeakyRelu",
    "Sigmoid",
    "HardSigmoid",
    "Tanh",
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "ReduceMean",
    "Resize",
];

impl Graph {
    pub fn use_fp16(&mut self) -> Result<()> {
        ensure!(self.input()?.kind.tensor.element != FLOAT16, "the graph is in half precision already: remove `fp16`");
        let mut nodes = Builder::new("fp16");
        let (mut twins, mut made_in_half) = (HashMap::<String, String>::new(), HashSet::<String>::new());
        for mut node in std::mem::take(&mut self.body.nodes) {
            let is_among = |operators: &[&str]| operators.iter().any(|operator| node.is(operator));
            let data = if is_among(&FILTERS) { node.inputs.len().min(1) } else { node.inputs.len() };
            let follows = node.inputs[..data].iter().any(|input| made_in_half.contains(input));
            let is_square = node.is("Mul") && node.inputs.first() == node.inputs.last();
            let is_simple = (is_among(&JOINS) || is_among(&FILTERS)) && !is_square;
            let converts = is_among(&CONVOLUTIONS) || (follows && is_simple);
            if !converts || node.outputs.len() != 1 {
                nodes.nodes.push(node);
                continue;
            }
            for input in node.inputs[..data].iter_mut().filter(|input| !input.is_empty()) {
                *input = twins.entry(input.clone()).or_insert_with(|| nodes.cast(input, FLOAT16)).clone();
            }
            let output = node.outputs[0].clone();
            let twin = nodes.add(node);
            nodes.cast(&twin, FLOAT);
            nodes.call_it(&output);
            twins.insert(output.clone(), twin);
            made_in_half.insert(output);
        }
        ensure!(!made_in_half.is_empty(), "the graph has no convolution for `fp16` to change");
        self.set_nodes(nodes.nodes, "Cast");
        Ok(())
    }
}
