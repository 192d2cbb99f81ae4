//! Stores models in the lake, and reads them back for a process that needs them.
//!
//! A model's bundle is its card (the settings file), its ONNX graph and any external weights. A signature is the shape
//! of the input that a graph takes.

pub mod builtin;
mod cache;
mod runtime;

pub use runtime::{DeviceUnavailable, ModelRuntime};

use anyhow::{Context, Result, ensure};
use framelake_infer::{Bundle, Card, Each, Signature, Training, library};
use framelake_lake::entries::{self, Model, Weights};
use framelake_lake::{Draft, FileRef, Snapshot, Store, Writer, hash_of};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use toml::Table;

/// A model that is ready to be stored.
pub struct NewModel<'a> {
    pub name: &'a str,
    pub bundle: Bundle,
    /// The signature of each graph.
    pub signatures: Vec<Signature>,
    pub training: Option<Training>,
}

impl NewModel<'_> {
    /// The model's entry in the lake, given its stored files.
    fn entry(&self, graph: FileRef, weights: Vec<Weights>, training: Option<FileRef>) -> Result<Model> {
        let card = serde_json::to_string(&self.bundle.card)?;
        let signature = serde_json::to_string(&Each::of(self.signatures.clone()))?;
        let weight_hashes: Vec<_> = weights.iter().map(|weights| (&weights.name, &weights.file.hash)).collect();
        let hash = hash_of(&(&card, &signature, &graph.hash, weight_hashes));
        let name = self.name.into();
        let added_at = entries::now();
        Ok(Model { name, version: 1, hash, card, signature, graph, weights, added_at, training })
    }
}

/// Reads a card with its graphs, and probes the input that each graph takes. The keys in `more` replace the card's.
pub fn read_card(card: &Path, more: &Table) -> Result<(Bundle, Vec<Signature>)> {
    let text = std::fs::read_to_string(card).with_context(|| card.display().to_string())?;
    // The text itself is parsed if it can be, so that an error has its line.
    let changed = || anyhow::Ok(text.parse::<Table>()?.into_iter().chain(more.clone()).collect::<Table>().to_string());
    let text = if more.is_empty() { text.clone() } else { changed().with_context(|| card.display().to_string())? };
    read_card_text(&text, card)
}

/// Does the same for the text of a card that would be at `path`.
pub fn read_card_text(text: &str, path: &Path) -> Result<(Bundle, Vec<Signature>)> {
    let file = || path.display().to_string();
    let read = || Bundle::read(Card::parse(text)?, path, (builtin::NAME, &builtin::GRAPH));
    let bundle = read().with_context(file)?;
    // A missing library is no fault of the card's, so its error must not name the file.
    library::library()?;
    let signatures = Signature::probe(&bundle).with_context(file)?;
    Ok((bundle, signatures))
}

/// Reads a model of the lake as `read_card` does a file.
pub async fn read_stored(snapshot: &Snapshot, name: &str, more: &Table) -> Result<(Bundle, Vec<Signature>)> {
    let (mut bundle, signatures) = fetch(&snapshot.store, &current(snapshot, name).await?).await?;
    if more.is_empty() {
        return Ok((bundle, signatures));
    }
    let keys: Table = Table::try_from(&bundle.card)?.into_iter().chain(more.clone()).collect();
    bundle.card = Card::parse(&keys.to_string()).with_context(|| format!("the model '{name}'"))?;
    let signatures = Signature::probe(&bundle)?;
    Ok((bundle, signatures))
}

/// The entry of the model in this binary. No lake holds its files.
pub fn built_in() -> Result<Model> {
    let new = NewModel {
        name: builtin::NAME,
        bundle: builtin::bundle()?,
        signatures: vec![builtin::SIGNATURE],
        training: None,
    };
    let graph = FileRef::new(String::new(), &new.bundle.graph, 0);
    Ok(Model { added_at: String::new(), ..new.entry(graph, vec![], None)? })
}

/// The newest version of the model with this name, which may be the built-in one.
pub async fn current(snapshot: &Snapshot, name: &str) -> Result<Model> {
    if name == builtin::NAME {
        return built_in();
    }
    let found = snapshot.current_models().await?.remove(name);
    found.with_context(|| format!("the lake has no model '{name}': `framelake status` lists its models"))
}

/// Refuses a name that a new model cannot have.
pub fn check_name(name: &str) -> Result<()> {
    ensure!(
        !name.trim().is_empty() && !name.starts_with("builtin/"),
        "a model's name cannot be empty or begin with builtin/"
    );
    Ok(())
}

/// Stores the next version of a model.
pub async fn add(snapshot: Arc<Snapshot>, new: &NewModel<'_>) -> Result<Model> {
    check_name(new.name)?;
    Writer::run(&snapshot, "model", async |writer| store(writer, snapshot.clone(), new).await).await
}

/// Writes the model's files, and commits its entry.
async fn store(writer: &Writer, snapshot: Arc<Snapshot>, new: &NewModel<'_>) -> Result<Model> {
    let graph = writer.put("models", ".onnx", new.bundle.graph.clone(), 0).await?;
    let mut weights = Vec::new();
    for (name, bytes) in &new.bundle.weights {
        let file = writer.put("models", ".data", bytes.clone(), 0).await?;
        weights.push(Weights { name: name.clone(), file });
    }
    let training = match &new.training {
        Some(training) => Some(writer.put("models", ".json", serde_json::to_vec(training)?.into(), 0).await?),
        None => None,
    };
    let name = new.name;
    let mut model = new.entry(graph, weights, training)?;
    let draft = async |latest: &Snapshot| {
        model.version = latest.current_models().await?.get(name).map_or(1, |current| current.version + 1);
        let change = format!("add the model {name}, version {}", model.version);
        Ok(Draft { change, models: vec![model.clone()], ..Draft::default() })
    };
    writer.commit(snapshot, draft).await?;
    Ok(model)
}

/// Reads a model's bundle and signatures from the lake, or from this binary for the built-in one.
pub async fn fetch(store: &Store, model: &Model) -> Result<(Bundle, Vec<Signature>)> {
    if model.name == builtin::NAME {
        ensure!(
            built_in()?.hash == model.hash,
            "this framelake's '{}' is not the client's: run one release on all hosts",
            model.name
        );
        return Ok((builtin::bundle()?, vec![builtin::SIGNATURE]));
    }
    let mut weights = BTreeMap::new();
    for Weights { name, file } in &model.weights {
        weights.insert(name.clone(), store.read(file).await?);
    }
    let card = serde_json::from_str(&model.card)?;
    let graph = store.read(&model.graph).await?;
    let bundle = Bundle { card, graph, weights };
    Ok((bundle, serde_json::from_str::<Each<Signature>>(&model.signature)?.all().to_vec()))
}

/// Reads the record of how a model was trained.
pub async fn training(store: &Store, file: &FileRef) -> Result<Training> {
    serde_json::from_slice(&store.read(file).await?).with_context(|| format!("cannot read {}", file.path))
}
