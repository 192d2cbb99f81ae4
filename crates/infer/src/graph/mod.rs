//! An ONNX file: the few facts that ONNX Runtime does not tell, and the changes made before it is loaded.

mod builder;
pub mod ends;
mod half;
mod int8;
mod proto;

pub use int8::Ranges;

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use proto::{Attribute, Node, Tensor, Value, parsed};
use std::collections::{BTreeSet, HashMap, HashSet};

pub struct Graph {
    /// Without its graph.
    model: proto::Model,
    body: proto::Graph,
}

impl Graph {
    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let whole = proto::Model::decode(bytes.clone()).ok();
        let parts = whole.and_then(|mut model| Some(Self { body: model.graph.take()?, model }));
        parts.context("it is not an ONNX model")
    }

    pub fn into_bytes(self) -> Bytes {
        proto::Model { graph: Some(self.body), ..self.model }.encode_to_vec().into()
    }

    /// Visits the graph, and those within its nodes.
    fn walk(&self, mut visit: impl FnMut(&proto::Graph)) {
        let inner =
            |graph: &proto::Graph| attributes(graph).filter_map(|attribute| attribute.graph).collect::<Vec<_>>();
        visit(&self.body);
        let mut due = inner(&self.body);
        while let Some(graph) = due.pop() {
            visit(&graph);
            due.extend(inner(&graph));
        }
    }

    /// The names of the separate weight files. A model is only ever loaded beside the files
    /// listed here, so one that this misses is an error, and never an unhashed input.
    pub fn external_files(&self) -> BTreeSet<String> {
        let mut files = BTreeSet::new();
        self.walk(|graph| {
            let tensors = parsed(&graph.initializers).chain(attributes(graph).filter_map(|attribute| attribute.tensor));
            let entries = tensors.flat_map(|tensor| tensor.external_data);
            files.extend(entries.filter(|entry| entry.key == "location").map(|entry| entry.value));
        });
        files
    }

    /// Whether the value called `output` is made of sigmoids or softmaxes alone, moved about or averaged.
    pub fn ends_in_probability(&self, output: &str) -> bool {
        let mut constants: HashSet<String> =
            parsed::<Tensor>(&self.body.initializers).map(|tensor| tensor.name).collect();
        let mut chances = HashSet::<&str>::new();
        // Nodes are listed after those they read from.
        for node in &self.body.nodes {
            let mut varying =
                node.inputs.iter().filter(|&name| !name.is_empty() && !constants.contains(name)).peekable();
            if varying.peek().is_none() {
                constants.extend(node.outputs.iter().cloned());
                continue;
            }
            let gives_chances = match node.operator.as_str() {
                "Sigmoid" | "Softmax" => true,
                "Identity" | "Transpose" | "Reshape" | "Squeeze" | "Unsqueeze" | "Flatten" | "Cast" | "Resize"
                | "Slice" | "Split" | "Gather" | "ReduceMean" | "ReduceMax" => {
                    chances.contains(node.inputs[0].as_str())
                }
                "Add" | "Sum" | "Mul" | "Div" | "Mean" | "Max" | "Min" | "Concat" => {
                    varying.all(|name| chances.contains(name.as_str()))
                }
                _ => false,
            };
            chances.extend(node.outputs.iter().filter(|_| gives_chances).map(String::as_str));
        }
        chances.contains(output)
    }

    /// An operator that normalises by the statistics of a whole image, if there is one.
    pub fn normalises_images(&self) -> Option<&'static str> {
        let is_used = |operator: &&str| self.body.nodes.iter().any(|node| node.is(operator));
        ["InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization"].into_iter().find(is_used)
    }

    /// The input that takes frames. Older files list their weights as inputs too.
    fn input(&self) -> Result<Value> {
        let weights: HashSet<String> = parsed::<Tensor>(&self.body.initializers).map(|tensor| tensor.name).collect();
        parsed::<Value>(&self.body.inputs)
            .find(|input| !weights.contains(&input.name))
            .context("the graph has no input")
    }

    /// How often each value is read, or is an output.
    fn uses(&self) -> HashMap<String, usize> {
        let mut uses = HashMap::new();
        self.walk(|graph| {
            let outputs = parsed::<Value>(&graph.outputs).map(|output| output.name);
            for name in graph.nodes.iter().flat_map(|node| node.inputs.clone()).chain(outputs) {
                *uses.entry(name).or_default() += 1;
            }
        });
        uses
    }

    /// Sets the nodes, but for those of one operator whose result nothing reads. ONNX Runtime would run them.
    fn set_nodes(&mut self, nodes: Vec<Node>, optional: &str) {
        self.body.nodes = nodes;
        let uses = self.uses();
        self.body.nodes.retain(|node| !node.is(optional) || node.outputs.iter().any(|name| uses.contains_key(name)));
    }
}

impl Node {
    fn is(&self, operator: &str) -> bool {
        self.operator == operator && is_standard(&self.domain)
    }
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn attributes(graph: &proto::Graph) -> impl Iterator<Item = Attribute> + '_ {
    graph.nodes.iter().flat_map(|node| parsed(&node.attributes))
}

/// A whole model of one node, `y = Relu(x)` on a float vector of length 1, for trying a device.
pub const TRIAL: &[u8] = b"\x08\x08\x42\x02\x10\x0d\x3a\x33\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g\
    \x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01\
    \x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";
