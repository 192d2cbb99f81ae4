//! Drafts a card for a bare ONNX graph, from its inputs and outputs and from what its exporter has noted in it.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. A draft never guesses: where the
//! graph leaves a key open, there is a draft for each usual value, and true masks or the user must choose.

use crate::card::Output;
use crate::graph::{Graph, element};
use crate::runtime::network::Network;
use crate::runtime::session;
use crate::{Bundle, Card, Signature};
use anyhow::{Context, Result, bail};
use bytes::Bytes;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::Path;
use toml::{Table, Value, toml};

/// Any common graph runs on multiples of this.
const COMMON_MULTIPLE: usize = 64;
/// A last axis of up to this length may be the classes of a channels-last output.
const MAX_CLASSES: usize = 256;
/// A graph that ends in one of these gives logits.
const LINEAR_OPERATORS: [&str; 5] = ["Conv", "ConvTranspose", "Gemm", "MatMul", "BatchNormalization"];

/// What a graph says of itself.
pub struct Draft {
    /// The card's keys that are certain, or that the user gave.
    pub keys: Table,
    /// What the graph leaves open about its output.
    pub questions: Vec<Question>,
    pub signature: Signature,
    takes_bytes: bool,
}

/// A question that true masks or the user must answer.
pub struct Question {
    /// The question, with the options by which a user answers it.
    pub text: &'static str,
    /// The keys of each usual answer, the commonest first.
    pub answers: Vec<Table>,
}

/// Loads a graph with a card that selects all its outputs, and asks nothing of them.
fn load(path: &Path, background: bool) -> Result<(Bundle, Network)> {
    let mut card = Card::parse("task = 'detect'\noutput = 'yolov8'\nclasses = ['a']\nscale = { method = 'minmax' }")?;
    card.onnx = path.file_name().map(Into::into);
    card.background = background;
    let bundle = Bundle::read_one(card, path, ("", &Bytes::new()))?;
    let network = Network::load(&bundle, rayon::current_num_threads() - 1)?;
    Ok((bundle, network))
}

/// The shape and the values of each of a graph's outputs, for one input.
pub fn run_graph(path: &Path, dims: [usize; 4], values: &[f32]) -> Result<Vec<(Vec<usize>, Vec<f32>)>> {
    let outputs = load(path, false)?.1.run(dims, values)?;
    Ok(outputs.iter().map(|output| (output.shape.clone(), output.values().to_vec())).collect())
}

impl Draft {
    /// Runs the graph at `path` once, and drafts its card. The `given` keys win over all that are found.
    pub fn of(path: &Path, given: &Table) -> Result<Self> {
        let (bundle, network) = load(path, given.get("background").and_then(Value::as_bool) == Some(true))?;
        let graph = Graph::parse(&bundle.graph)?;
        let mut card = bundle.card;
        card.stack = given.get("stack").cloned().map(Value::try_into).transpose()?;
        let declared = Signature { multiple: COMMON_MULTIPLE, ..Signature::from_input_shape(&network, &card)? };
        let run = |signature: Signature| Ok((signature, signature.run(&card, &network, signature.batch.unwrap_or(1))?));
        let in_grey =
            |error: anyhow::Error| run(Signature { channels: 1, ..declared }).map_err(|_: anyhow::Error| error);
        let (signature, mut outputs) = run(declared).or_else(in_grey).context("the graph does not run")?;
        if let Some(name) = given.get("output_name").and_then(Value::as_str) {
            outputs.retain(|output| output.name == name);
        }
        let mut draft = Self {
            keys: Table::new(),
            questions: vec![],
            signature,
            takes_bytes: network.input_element()? == element::UINT8,
        };
        let name = path.file_name().and_then(|name| name.to_str()).context("its name is not UTF-8")?;
        draft.keys.insert("onnx".into(), name.into());
        draft.read_ultralytics(&graph)?;
        draft.keys.extend(given.clone());
        if !given.contains_key("task") || !given.contains_key("output") {
            draft.read_outputs(&graph, &outputs)?;
            draft.keys.extend(given.clone());
        }
        Ok(draft)
    }

    /// Takes the classes that Ultralytics notes in its exports, and the preprocessing that it always uses.
    fn read_ultralytics(&mut self, graph: &Graph) -> Result<()> {
        if graph.property("author") != Some("Ultralytics") {
            return Ok(());
        }
        let task = graph.property("task").unwrap_or("detect");
        anyhow::ensure!(["detect", "segment"].contains(&task), "Ultralytics' task '{task}' needs a card of your own");
        // Python writes these dictionaries and lists as YAML does.
        let names: BTreeMap<usize, String> = serde_yaml_ng::from_str(graph.property("names").context("no names")?)?;
        let size: [i64; 2] = serde_yaml_ng::from_str(graph.property("imgsz").context("it notes no imgsz")?)?;
        let classes = names.into_values().collect_vec();
        let size = size.to_vec();
        self.keys.extend(toml! {
            classes = classes
            resize = { method = "letterbox", size = size }
            scale = { method = "range", low = 0, high = 255 }
        });
        Ok(())
    }

    fn classes(&self) -> Option<&Vec<Value>> {
        self.keys.get("classes")?.as_array()
    }

    /// Sets the task and the output from the shapes of the outputs.
    fn read_outputs(&mut self, graph: &Graph, outputs: &[session::Output]) -> Result<()> {
        let shapes = outputs.iter().map(|output| &output.shape[..]).collect_vec();
        let classes = self.classes().map(Vec::len);
        let is_labels = |output: &session::Output| output.is_integer && output.shape.len() == 1;
        let pixels = self.signature.height.unwrap_or(256) * self.signature.width.unwrap_or(256);
        // A flattened output has a multiple of the pixels at up to an eighth of the resolution, and YOLO's anchors never.
        let is_flat = |length: usize| self.signature.fixed_size().is_none() || pixels.is_multiple_of(length.max(1));
        let detector = match (&shapes[..], classes) {
            ([_, _, _], _) if outputs.iter().any(is_labels) => Some(Output::Torchvision),
            ([_, _, _, _], _) if outputs.iter().any(is_labels) => Some(Output::MaskRcnn),
            ([[_, _, _], [_, _, _, _]], _) => Some(Output::Yolov8Seg),
            ([[_, _, logits], [_, _, 4], ..], Some(classes)) if *logits == classes => Some(Output::DetrSigmoid),
            ([[_, _, _], [_, _, 4], ..], _) => Some(Output::Detr),
            ([[_, length, _]], Some(classes)) if *length == classes + 4 => Some(Output::Yolov8),
            ([[_, boxes, 6]], Some(_)) if *boxes <= 1000 && !is_flat(*boxes) => Some(Output::Yolov10),
            ([[_, _, length]], Some(classes)) if *length == classes + 5 => Some(Output::Yolov5),
            ([_], _) => None,
            _ => bail!(
                "its outputs are of no known family: {}. Pick one with --with \"output_name = 'NAME'\", or write a card",
                outputs.iter().map(|output| format!("{} {:?}", output.name, output.shape)).join(", ")
            ),
        };
        let only = &outputs[0];
        let is_classifier =
            only.shape.iter().skip(1).product::<usize>() <= 30_000 && only.shape.iter().skip(2).all(|&size| size == 1);
        let (task, output) = match detector {
            Some(family) => ("detect", family),
            None if only.is_integer || graph.ends_in_argmax(Some(&only.name)) => ("segment", Output::Class),
            None => {
                let output = if graph.ends_in_probability(&only.name) { Output::Probability } else { Output::Logit };
                (if is_classifier { "classify" } else { "segment" }, output)
            }
        };
        anyhow::ensure!(task == "segment" || classes.is_some(), "it does not name its classes: list them in --classes");
        let last = graph.last_operator(Some(&only.name)).unwrap_or_default();
        let looks_like_probabilities = only.values().iter().all(|value| (0.0..=1.0).contains(value));
        let is_open = output == Output::Logit && looks_like_probabilities && !LINEAR_OPERATORS.contains(&last);
        if is_open && !self.keys.contains_key("output") {
            self.questions.push(Question {
                text: "its scores lie from 0 to 1, but come from no sigmoid or softmax: say what they are, with \
                    --with \"output = 'probability'\" or 'logit'",
                answers: vec![toml! { output = "probability" }, toml! { output = "logit" }],
            });
        } else {
            self.keys.insert("output".into(), Value::try_from(output)?);
        }
        self.keys.insert("task".into(), task.into());
        if task == "segment" && !self.keys.contains_key("instances") && !self.keys.contains_key("exclusive") {
            match self.classes().cloned() {
                Some(classes) => self.read_classes(classes, last),
                None if output != Output::Class => self.read_channels(&only.shape),
                None => {}
            }
        }
        Ok(())
    }

    /// Makes named classes exclusive if the first is the background, and overlapping if each has its own sigmoid.
    fn read_classes(&mut self, classes: Vec<Value>, last_operator: &str) {
        if classes.first().and_then(Value::as_str).is_some_and(crate::card::is_background) {
            self.keys.insert("exclusive".into(), true.into());
        } else if classes.len() > 1 && last_operator != "Sigmoid" {
            let renamed = ["background".into()].into_iter().chain(classes.into_iter().skip(1)).collect_vec();
            let others = ["Softmax", "LogSoftmax", "ArgMax"].contains(&last_operator);
            self.questions.push(Question {
                text: "its first class may be the background. If so, call it 'background'. If not, say whether the \
                    classes share a softmax, with --with \"exclusive = true\" or false",
                answers: vec![toml! { classes = renamed exclusive = true }, toml! { exclusive = others }],
            });
        }
    }

    /// Lists the ways to read several channels that have no names.
    fn read_channels(&mut self, shape: &[usize]) {
        let channels = match *shape {
            [_, first, .., last] if shape.len() > 3 || first.max(last) > MAX_CLASSES * MAX_CLASSES.isqrt() => {
                first.min(last)
            }
            [_, first, last] if first.min(last) < 8 => first.min(last),
            _ => 1,
        };
        if channels > 1 {
            let numbered = |count: usize| (1..=count).map(|number| number.to_string());
            let after_background = ["background".into()].into_iter().chain(numbered(channels - 1)).collect_vec();
            let all = numbered(channels).collect_vec();
            self.questions.push(Question {
                text: "it gives several channels, and does not say what they are: name them, as in \
                    --classes background,drop",
                answers: vec![toml! { classes = after_background exclusive = true }, toml! { classes = all }],
            });
        }
    }

    /// The usual scalings of counts that have one of these depths, the commonest first.
    pub fn scalings(&self, bit_depths: &[u8]) -> Vec<Table> {
        let tops = bit_depths.iter().map(|bits| (1i64 << bits) - 1);
        let ranges = tops.clone().map(|high| toml! { method = "range" low = 0 high = high });
        let methods = ranges.chain([toml! { method = "minmax" }]).collect_vec();
        let with =
            |more: Table| methods.iter().map(move |method| method.clone().into_iter().chain(more.clone()).collect());
        let mut all: Vec<Table> = with(toml! { quantize = "round" to = 255 }).collect();
        if self.takes_bytes {
            return all;
        }
        all.splice(..0, methods.clone());
        all.extend(with(match self.signature.channels {
            3 => toml! { mean = [0.485, 0.456, 0.406] std = [0.229, 0.224, 0.225] },
            _ => toml! { mean = [0.449] std = [0.226] },
        }));
        all.extend(with(toml! { mean = [0.5] std = [0.5] }));
        all.extend([toml! { method = "zscore" }, toml! { method = "percentile" low = 1 high = 99.8 }]);
        all.extend(
            tops.filter(|&high| high > 255).map(|high| toml! { method = "range" low = 0 high = high to = high }),
        );
        all
    }
}
