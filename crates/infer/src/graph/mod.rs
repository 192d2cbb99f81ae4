//! An editable ONNX graph. This file parses, inspects and writes it, and the submodules rewrite it before it is loaded.

pub mod builder;
mod half;
mod int8;
mod optimise;
mod proto;
mod simplify;

pub use int8::Ranges;
pub use optimise::Rewrite;
pub use proto::element;
pub use simplify::Shapes;

use anyhow::{Context, Result};
use builder::Builder;
use bytes::Bytes;
use itertools::Itertools;
use prost::Message;
use proto::{Attribute, Node, Tensor, Value, parsed};
use std::collections::{BTreeSet, HashMap, HashSet};

/// The opset of the graphs that framelake builds. Every CUDA provider that it loads has kernels for this opset.
const OPSET_VERSION: i64 = 13;
/// The version of the file format that came with that opset.
const IR_VERSION: i64 = 7;

/// A parsed ONNX file.
#[derive(Clone)]
pub struct Graph {
    /// The file's top-level message, with its graph moved to `body`.
    model: proto::Model,
    body: proto::Graph,
}

impl Graph {
    /// A graph that framelake builds itself. `inputs` come from [`builder::input`].
    pub fn new(nodes: Builder, inputs: Vec<Bytes>, outputs: &[String]) -> Self {
        let operator_sets = vec![proto::OperatorSet { domain: String::new(), version: OPSET_VERSION }];
        let outputs = outputs.iter().map(|name| builder::output(name)).collect();
        Self {
            model: proto::Model { ir_version: IR_VERSION, operator_sets, ..Default::default() },
            body: proto::Graph { name: "framelake".into(), nodes: nodes.nodes, inputs, outputs, ..Default::default() },
        }
    }

    pub fn parse(bytes: &Bytes) -> Result<Self> {
        let whole = proto::Model::decode(bytes.clone()).ok();
        let parts = whole.and_then(|mut model| Some(Self { body: model.graph.take()?, model }));
        parts.context("it is not an ONNX model")
    }

    pub fn into_bytes(self) -> Bytes {
        proto::Model { graph: Some(self.body), ..self.model }.encode_to_vec().into()
    }

    /// Visits the graph, and every subgraph within its nodes.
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

    /// Whether the value called `output` comes only from sigmoids or softmaxes, rearranged or averaged.
    pub fn ends_in_probability(&self, output: &str) -> bool {
        let mut constants: HashSet<String> =
            parsed::<Tensor>(&self.body.initializers).map(|tensor| tensor.name).collect();
        let mut probabilities = HashSet::<&str>::new();
        // Nodes are listed after those they read from.
        for node in &self.body.nodes {
            let mut varying =
                node.inputs.iter().filter(|&name| !name.is_empty() && !constants.contains(name)).peekable();
            if varying.peek().is_none() {
                constants.extend(node.outputs.iter().cloned());
                continue;
            }
            let gives_probabilities = match node.operator.as_str() {
                "Sigmoid" | "Softmax" => true,
                "Identity" | "Transpose" | "Reshape" | "Squeeze" | "Unsqueeze" | "Flatten" | "Cast" | "Resize"
                | "Slice" | "Split" | "Gather" | "ReduceMean" | "ReduceMax" => {
                    probabilities.contains(node.inputs[0].as_str())
                }
                "Add" | "Sum" | "Mul" | "Div" | "Mean" | "Max" | "Min" | "Concat" => {
                    varying.all(|name| probabilities.contains(name.as_str()))
                }
                _ => false,
            };
            probabilities.extend(node.outputs.iter().filter(|_| gives_probabilities).map(String::as_str));
        }
        probabilities.contains(output)
    }

    /// Whether the value called `output`, or else the graph's only output, comes from an argmax, at most rearranged.
    pub fn ends_in_argmax(&self, output: Option<&str>) -> bool {
        self.last_operator(output) == Some("ArgMax")
    }

    /// The last operator before `output`, or else before the graph's only output, that does more than rearrange values.
    pub fn last_operator(&self, output: Option<&str>) -> Option<&str> {
        let only = parsed::<Value>(&self.body.outputs).map(|output| output.name).exactly_one().ok();
        let maker = |name: &str| self.body.nodes.iter().find(|node| node.outputs.iter().any(|own| own == name));
        let rearranges = |node: &Node| {
            ["Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Resize"]
                .iter()
                .any(|operator| node.is(operator))
        };
        let last = output.or(only.as_deref()).and_then(maker);
        let chain = std::iter::successors(last, |node| maker(node.input(0)?));
        chain.take(self.body.nodes.len()).find(|node| !rearranges(node)).map(|node| node.operator.as_str())
    }

    /// The value of one of the properties that an exporter has left in the file.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.model.properties.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
    }

    /// An operator that normalises by the statistics of a whole image, if there is one.
    pub fn normalises_images(&self) -> Option<&'static str> {
        let is_used = |operator: &&str| self.body.nodes.iter().any(|node| node.is(operator));
        ["InstanceNormalization", "GroupNormalization", "MeanVarianceNormalization"].into_iter().find(is_used)
    }

    /// The inputs that a caller gives. Older files list their weights as inputs too.
    fn inputs(&self) -> Vec<Value> {
        let weights: HashSet<String> = parsed::<Tensor>(&self.body.initializers).map(|tensor| tensor.name).collect();
        parsed::<Value>(&self.body.inputs).filter(|input| !weights.contains(&input.name)).collect()
    }

    /// Forgets the types and shapes that the file declares for its results, which a change has made wrong.
    fn clear_declared_results(&mut self) {
        self.body.value_info.clear();
        self.body.outputs = parsed::<Value>(&self.body.outputs).map(|output| builder::output(&output.name)).collect();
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

    /// Sets the nodes, and removes dead code: nodes and weights that no output needs. ONNX Runtime would run them.
    fn set_nodes(&mut self, nodes: Vec<Node>) {
        self.body.nodes = nodes;
        let mut uses = self.uses();
        let is_read = |uses: &HashMap<String, usize>, name: &String| uses.get(name).is_some_and(|&count| count > 0);
        let mut live = Vec::new();
        for node in std::mem::take(&mut self.body.nodes).into_iter().rev() {
            if node.outputs.iter().any(|name| is_read(&uses, name)) {
                live.push(node);
                continue;
            }
            for name in node.inputs {
                uses.entry(name).and_modify(|count| *count -= 1);
            }
        }
        live.reverse();
        self.body.nodes = live;
        // A weight that is listed as an input must stay, or a caller would have to give it.
        let listed: HashSet<String> = parsed::<Value>(&self.body.inputs).map(|input| input.name).collect();
        let is_needed = |tensor: Tensor| is_read(&uses, &tensor.name) || listed.contains(&tensor.name);
        self.body.initializers.retain(|bytes| Tensor::decode(bytes.clone()).is_ok_and(is_needed));
    }
}

impl Node {
    /// Whether the node is this operator of the standard ONNX domain.
    fn is(&self, operator: &str) -> bool {
        self.operator == operator && is_standard(&self.domain)
    }
}

/// Whether an operator's domain is ONNX's own.
fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The attributes of all nodes of a graph.
fn attributes(graph: &proto::Graph) -> impl Iterator<Item = Attribute> + '_ {
    graph.nodes.iter().flat_map(|node| parsed(&node.attributes))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A graph with the input `x`, and the name of its output.
    fn graph(build: impl FnOnce(&mut Builder) -> String) -> (Graph, String) {
        let mut nodes = Builder::new("test");
        let output = build(&mut nodes);
        (Graph::new(nodes, vec![builder::input("x", element::FLOAT, &[1])], std::slice::from_ref(&output)), output)
    }

    #[test]
    fn unknown_fields_of_weights_and_attributes_survive_a_rewrite() {
        // The varint 7, in a field numbered 1000.
        let unknown = [0xC0, 0x3E, 7];
        let weight = Tensor { name: "w".into(), ..Tensor::default() }.encode_to_vec();
        let weight = Bytes::from([&weight[..], &unknown].concat());
        let attribute = Bytes::from([&builder::integer("axis", 1)[..], &unknown].concat());
        let (mut original, _) = graph(|nodes| nodes.op_with_attributes("Concat", &["x", "w"], vec![attribute.clone()]));
        original.body.initializers.push(weight.clone());

        let mut rewritten = Graph::parse(&original.into_bytes()).unwrap();
        rewritten.use_fp16();
        let written = Graph::parse(&rewritten.into_bytes()).unwrap();
        assert_eq!(written.body.initializers, [weight]);
        assert_eq!(written.body.nodes[0].attributes, [attribute]);
    }

    #[test]
    fn a_sigmoid_counts_as_the_end_only_if_no_other_value_joins_it() {
        let ends_in_probability = |operator: &str, other: Option<&str>| {
            let (graph, output) = graph(|nodes| {
                let sigmoid = nodes.op("Sigmoid", &["x"]);
                let half = nodes.scalar(0.5f32);
                nodes.op(operator, &[&sigmoid, other.unwrap_or(&half)])
            });
            graph.ends_in_probability(&output)
        };
        assert!(ends_in_probability("Mul", None));
        assert!(!ends_in_probability("Mul", Some("x")));
        assert!(!ends_in_probability("Conv", None));
    }
}
