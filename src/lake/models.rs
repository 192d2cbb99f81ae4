//! Models in the lake: copied in whole, and read back for a process that needs them.

use super::entries::{self, Model, Weights};
use super::{Draft, Snapshot, Store, Writer, hash_of};
use crate::model::{Bundle, Signature};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stores `bundle` as the next version of `name`.
pub async fn add(snapshot: Arc<Snapshot>, name: &str, bundle: &Bundle, signature: Signature) -> Result<Model> {
    ensure!(
        !name.trim().is_empty() && !name.starts_with("builtin/"),
        "a model's name cannot be empty or begin with builtin/"
    );
    Writer::run(&snapshot, "model", async |writer| store(writer, snapshot.clone(), name, bundle, signature).await).await
}

async fn store(
    writer: &Writer,
    snapshot: Arc<Snapshot>,
    name: &str,
    bundle: &Bundle,
    signature: Signature,
) -> Result<Model> {
    let graph = writer.put("models", ".onnx", bundle.graph.clone(), 0).await?;
    let mut weights = Vec::new();
    for (name, bytes) in &bundle.weights {
        weights.push(Weights { name: name.clone(), file: writer.put("models", ".data", bytes.clone(), 0).await? });
    }
    let (card, signature) = (serde_json::to_string(&bundle.card)?, serde_json::to_string(&signature)?);
    let weight_hashes: Vec<_> = weights.iter().map(|weights| (&weights.name, &weights.file.hash)).collect();
    let hash = hash_of(&(&card, &signature, &graph.hash, weight_hashes));
    let mut model =
        Model { name: name.into(), version: 0, hash, card, signature, graph, weights, added_at: entries::now() };
    let draft = async |latest: &Snapshot| {
        model.version = latest.current_models().await?.get(name).map_or(1, |current| current.version + 1);
        let change = format!("add the model {name}, version {}", model.version);
        Ok(Draft { change, models: vec![model.clone()], ..Draft::default() })
    };
    writer.commit(snapshot, draft).await?;
    Ok(model)
}

pub async fn fetch(store: &Store, model: &Model) -> Result<(Bundle, Signature)> {
    let mut weights = BTreeMap::new();
    for Weights { name, file } in &model.weights {
        weights.insert(name.clone(), store.read(file).await?);
    }
    let bundle = Bundle { card: serde_json::from_str(&model.card)?, graph: store.read(&model.graph).await?, weights };
    Ok((bundle, serde_json::from_str(&model.signature)?))
}
