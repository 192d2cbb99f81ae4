//! The few facts that are read from an ONNX file itself, since ONNX Runtime does not tell them.
//!
//! The messages declare only the fields in use, with their numbers from `onnx.proto`.

use anyhow::{Context, Result};
use prost::Message;
use std::collections::BTreeSet;

#[derive(Message)]
pub struct Model {
    #[prost(message, tag = "7")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Graph {
    #[prost(message, repeated, tag = "1")]
    nodes: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    initializers: Vec<Tensor>,
}

#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = "1")]
    inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    outputs: Vec<String>,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(message, repeated, tag = "5")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(message, tag = "5")]
    tensor: Option<Tensor>,
    #[prost(message, tag = "6")]
    graph: Option<Graph>,
}

#[derive(Message)]
struct Tensor {
    #[prost(message, repeated, tag = "13")]
    external_data: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(string, tag = "2")]
    value: String,
}

impl Model {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).ok().filter(|model| model.graph.is_some()).context("it is not an ONNX model")
    }

    /// The names of the separate weight files. A model is only ever loaded beside the files
    /// listed here, so one that this misses is an error, and never an unhashed input.
    pub fn external_files(&self) -> BTreeSet<&str> {
        let mut files = BTreeSet::new();
        let mut graphs: Vec<&Graph> = self.graph.iter().collect();
        while let Some(graph) = graphs.pop() {
            let attributes = graph.nodes.iter().flat_map(|node| &node.attributes);
            graphs.extend(attributes.clone().flat_map(|attribute| &attribute.graph));
            let tensors = graph.initializers.iter().chain(attributes.flat_map(|attribute| &attribute.tensor));
            files.extend(
                tensors
                    .flat_map(|tensor| &tensor.external_data)
                    .filter(|entry| entry.key == "location")
                    .map(|entry| entry.value.as_str()),
            );
        }
        files
    }

    /// Whether the value called `output` is a sigmoid's, apart from changes of shape or type.
    pub fn ends_in_sigmoid(&self, output: &str) -> bool {
        let mut value = output;
        // Nodes are listed after those they read from.
        for node in self.graph.iter().flat_map(|graph| graph.nodes.iter().rev()) {
            if node.outputs.iter().any(|name| name == value) {
                match (node.operator.as_str(), node.inputs.first()) {
                    ("Identity" | "Transpose" | "Reshape" | "Squeeze" | "Unsqueeze" | "Cast", Some(input)) => {
                        value = input
                    }
                    (operator, _) => return operator == "Sigmoid",
                }
            }
        }
        false
    }
}

/// A whole model of one node, `y = Relu(x)` on a float vector of length 1, for trying a device.
pub const TRIAL: &[u8] = b"\x08\x08\x42\x02\x10\x0d\x3a\x33\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g\
    \x5a\x0f\x0a\x01x\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01\
    \x62\x0f\x0a\x01y\x12\x0a\x0a\x08\x08\x01\x12\x04\x0a\x02\x08\x01";
