//! A model's card with all its ONNX files in memory, and the versions of its graph that each device and plan runs.
//!
//! A card is the TOML file that describes a model's preprocessing and postprocessing. A plan is one way to run a graph
//! on a GPU: a precision and an execution provider.

use super::card::Output;
use super::graph::{Graph, Rewrite, Shapes};
use super::runtime::library::library;
use super::{Card, Plan, Task};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use clap::ValueEnum;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use tempfile::TempDir;

const GRAPH_FILE: &str = "framelake-graph.onnx";

/// Everything that defines a model: the card, the ONNX graph and any further files.
#[derive(Clone)]
pub struct Bundle {
    pub card: Card,
    /// The ONNX file, or that of an ensemble's first member.
    pub graph: Bytes,
    /// External weight files, by the names that the graph calls them. An ensemble's further graphs are here too, as
    /// `/1/` and so on, each with its own files under that prefix.
    pub weights: BTreeMap<String, Bytes>,
}

impl Bundle {
    /// Reads the files that a card names, relative to `card_path`. `embedded` is the name and the bytes of a graph that
    /// is built into the program, which a card may name in place of a file. That graph takes the background, so such a
    /// card needs no key for it. Nor need a card say that its graph ends in argmax.
    pub fn read(mut card: Card, card_path: &Path, embedded: (&str, &Bytes)) -> Result<Self> {
        let is_embedded = |(member, _): &(Card, f64)| member.onnx.as_deref() == Some(Path::new(embedded.0));
        card.background |= card.stack.is_none() && card.member_cards().iter().any(is_embedded);
        let mut members = card.member_cards().into_iter().map(|(card, _)| Self::read_one(card, card_path, embedded));
        let mut bundle = Self { card, ..members.next().context("the card has no graph")?? };
        for (number, member) in (1..).zip(members) {
            let Self { graph, weights, .. } = member?;
            bundle.weights.insert(member_prefix(number), graph);
            bundle.weights.extend(weights.into_iter().map(|(name, bytes)| (member_prefix(number) + &name, bytes)));
        }
        let card = &mut bundle.card;
        let is_plain = card.task == Task::Segment && card.members.is_empty() && !card.instances;
        if is_plain && Graph::parse(&bundle.graph)?.ends_in_argmax(card.output_name.as_deref()) {
            ensure!(
                card.classes.is_empty() || card.exclusive,
                "the graph ends in argmax, so the card needs `output = \"class\"`"
            );
            card.output = Output::Class;
        }
        Ok(bundle)
    }

    /// Writes each graph with its weight files into a numbered folder below `folder`, and returns the graphs' paths.
    pub fn write_graphs(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let write = |(number, (member, _)): (usize, (Self, f64))| member.write_into(&folder.join(number.to_string()));
        (1..).zip(self.members()).map(write).collect()
    }

    /// Reads one member's graph and its external weight files.
    pub(super) fn read_one(card: Card, card_path: &Path, (embedded_name, embedded): (&str, &Bytes)) -> Result<Self> {
        let onnx = card.onnx.as_ref().context("the card has no `onnx` key to name its graph")?;
        if onnx == Path::new(embedded_name) {
            return Ok(Self { card, graph: embedded.clone(), weights: BTreeMap::new() });
        }
        let graph_path = card_path.with_file_name(onnx);
        let read = |path: &Path| {
            std::fs::read(path).map(Bytes::from).with_context(|| format!("cannot read {}", path.display()))
        };
        let graph = read(&graph_path)?;
        let mut weights = BTreeMap::new();
        for name in Graph::parse(&graph).with_context(|| graph_path.display().to_string())?.external_files() {
            weights.insert(name.clone(), read(&graph_path.with_file_name(checked_relative_path(&name)?))?);
        }
        Ok(Self { card, graph, weights })
    }

    /// A bundle for each member of the ensemble, with the member's weight in the mean.
    pub(super) fn members(&self) -> Vec<(Self, f64)> {
        let member = |(number, (card, weight)): (usize, (Card, f64))| {
            let folder = member_prefix(number);
            let own = |(name, bytes): (&String, &Bytes)| {
                let name = name.strip_prefix(&folder).filter(|name| !name.is_empty() && !name.starts_with('/'))?;
                Some((name.into(), bytes.clone()))
            };
            let graph = self.weights.get(&folder).unwrap_or(&self.graph).clone();
            (Self { card, graph, weights: self.weights.iter().filter_map(own).collect() }, weight)
        };
        self.card.member_cards().into_iter().enumerate().map(member).collect()
    }

    /// A copy whose graph has been edited by `change`.
    pub(super) fn rewritten(&self, change: impl FnOnce(&mut Graph) -> Result<()>) -> Result<Self> {
        let mut graph = Graph::parse(&self.graph)?;
        change(&mut graph)?;
        Ok(Self { graph: graph.into_bytes(), ..self.clone() })
    }

    /// A copy with the graph that the CPU runs: quantised to int8, if the card asks for that.
    pub(super) fn for_cpu(&self) -> Result<Self> {
        match &self.card.int8 {
            Some(ranges) => self.rewritten(|graph| graph.use_int8(ranges)),
            None => Ok(self.clone()),
        }
    }

    /// A copy with the graph that a GPU runs under `plan`, on inputs of these dimensions.
    pub(super) fn for_gpu(&self, plan: Plan, inputs: &[Vec<usize>]) -> Result<Self> {
        let mut graph = Graph::parse(&self.graph)?;
        graph.use_float32();
        if plan.uses_tensorrt() {
            graph.fix_inputs(inputs);
        } else if plan.uses_fp16() && graph.can_use_fp16() {
            let (optimised, _) = self.optimised(inputs, Rewrite::value_variants())?;
            graph = Graph::parse(&optimised)?;
            graph.use_fp16();
        }
        Ok(Self { graph: graph.into_bytes(), ..self.clone() })
    }

    /// Applies `rewrites` to the float32 graph for inputs of these dimensions. Returns the new ONNX file, and how many
    /// nodes each rewrite has replaced.
    pub fn optimised(&self, inputs: &[Vec<usize>], rewrites: &[Rewrite]) -> Result<(Bytes, Vec<usize>)> {
        let fixed = self.rewritten(|graph| {
            graph.use_float32();
            graph.fix_inputs(inputs);
            graph.embed_weights(&self.weights)
        })?;
        let mut graph = fixed.simplified()?;
        graph.embed_weights(&self.weights)?;
        let shapes = Self { graph: graph.clone().into_bytes(), ..fixed }.infer_shapes()?;
        // The words "out of memory" in this message make the runner shrink the batch, as it does when CUDA has no room.
        let fits = shapes.values().all(|dims| dims.iter().product::<usize>() <= i32::MAX as usize);
        ensure!(fits, "a tensor is out of memory that CUDA's kernels can index with 32 bits");
        let replaced = rewrites.iter().map(|&rewrite| graph.apply(rewrite, &shapes)).collect();
        Ok((graph.into_bytes(), replaced))
    }

    /// The graph after ONNX Runtime's basic optimisations. Its input dimensions should be fixed first.
    fn simplified(&self) -> Result<Graph> {
        let (_folder, path) = self.unpack()?;
        Graph::simplified(&path)
    }

    /// The shape of each float32 value of rank 4 in the graph.
    fn infer_shapes(&self) -> Result<Shapes> {
        let probe = self.rewritten(|graph| {
            graph.output_all_values();
            Ok(())
        })?;
        let (_folder, path) = probe.unpack()?;
        Graph::infer_shapes(&path)
    }

    /// The folder for one session's TensorRT engine cache. TensorRT tells graphs apart by their names alone, so in a
    /// shared folder a retrained model would get the old weights.
    pub(super) fn engine_folder(&self, plan: Plan, session: usize) -> Result<PathBuf> {
        let cache = dirs::cache_dir().context("TensorRT's engines need a folder: set XDG_CACHE_HOME")?;
        let folder = cache.join(format!("framelake/tensorrt/{}/{}/{plan}/{session}", library()?.version, self.hash()));
        let advice = || format!("cannot make {} for TensorRT's engines: set XDG_CACHE_HOME", folder.display());
        std::fs::create_dir_all(&folder).with_context(advice)?;
        Ok(folder)
    }

    /// The hash of the graph and the weight files, without the card.
    fn hash(&self) -> blake3::Hash {
        let files = [&self.graph].into_iter().chain(self.weights.values());
        blake3::hash(&files.flat_map(|file| *blake3::hash(file).as_bytes()).collect::<Vec<u8>>())
    }

    /// Writes the files into a new temporary folder, and gives the graph's path there.
    pub(super) fn unpack(&self) -> Result<(TempDir, PathBuf)> {
        let folder = tempfile::tempdir()?;
        let path = self.write_into(folder.path())?;
        Ok((folder, path))
    }

    /// Writes the files of a bundle with one graph into a folder, and gives the graph's path there.
    fn write_into(&self, folder: &Path) -> Result<PathBuf> {
        let files = self.weights.iter().map(|(name, bytes)| (name.as_str(), bytes));
        for (name, bytes) in files.chain([(GRAPH_FILE, &self.graph)]) {
            let path = folder.join(checked_relative_path(name)?);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::fs::write(path, bytes)?;
        }
        Ok(folder.join(GRAPH_FILE))
    }
}

/// The prefix of a member's keys in `Bundle::weights`. An absolute path cannot clash with the first member's weight
/// files, whose paths are relative.
fn member_prefix(member: usize) -> String {
    if member == 0 { String::new() } else { format!("/{member}/") }
}

/// Refuses a weight file's name that leaves the graph's folder. A graph must not be able to pull other files into the
/// lake, or overwrite them.
fn checked_relative_path(name: &str) -> Result<&Path> {
    let path = Path::new(name);
    let inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(inside, "the graph's weight file '{name}' is outside the graph's folder");
    Ok(path)
}
