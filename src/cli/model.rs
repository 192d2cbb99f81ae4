use super::{Global, console};
use crate::lake::models;
use crate::model::{Bundle, Signature, library};
use anyhow::{Context, Result};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Model {
    /// Check a card against its graph, and copy both into the lake as the model's next version
    Add {
        /// What `segment` will call it
        name: String,
        /// A TOML file that names the ONNX graph and says how to feed it
        card: PathBuf,
    },
}

impl Model {
    pub async fn run(self, global: &Global) -> Result<()> {
        let Self::Add { name, card } = self;
        let file = || card.display().to_string();
        let bundle = Bundle::read(&card).with_context(file)?;
        library::library()?;
        let signature = Signature::probe(&bundle).with_context(file)?;
        let model = models::add(global.snapshot_to_extend().await?, &name, &bundle, signature).await?;
        console::print(format!("added the model {name}, version {} ({:.12}): {signature}", model.version, model.hash))
    }
}
