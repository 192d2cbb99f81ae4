//! A card with all the files of its model.

use super::{Card, graph};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use tempfile::TempDir;

pub struct Bundle {
    pub card: Card,
    pub graph: Bytes,
    /// Separate weight files, by the names that the graph calls them.
    pub weights: BTreeMap<String, Bytes>,
}

impl Bundle {
    pub fn read(card_path: &Path) -> Result<Self> {
        let card = Card::parse(&std::fs::read_to_string(card_path)?)?;
        let graph_path =
            card_path.with_file_name(card.onnx.as_ref().context("the card has no `onnx` key to name its graph")?);
        let read = |path: &Path| {
            std::fs::read(path).map(Bytes::from).with_context(|| format!("cannot read {}", path.display()))
        };
        let graph = read(&graph_path)?;
        let mut weights = BTreeMap::new();
        for name in graph::Model::parse(&graph).with_context(|| graph_path.display().to_string())?.external_files() {
            weights.insert(name.to_string(), read(&graph_path.with_file_name(below(name)?))?);
        }
        Ok(Self { card, graph, weights })
    }

    /// Writes the files into a new temporary folder, and gives the graph's path there.
    pub(super) fn unpack(&self) -> Result<(TempDir, PathBuf)> {
        let folder = tempfile::tempdir()?;
        for (name, bytes) in &self.weights {
            let path = folder.path().join(below(name)?);
            std::fs::create_dir_all(path.parent().unwrap_or(folder.path()))?;
            std::fs::write(path, bytes)?;
        }
        let path = folder.path().join("framelake-graph.onnx");
        std::fs::write(&path, &self.graph)?;
        Ok((folder, path))
    }
}

/// A graph must not be able to pull other files of this machine into the lake, or write them.
fn below(name: &str) -> Result<&Path> {
    let path = Path::new(name);
    let inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    ensure!(inside, "the graph's weight file '{name}' is outside the graph's folder");
    Ok(path)
}
