use super::{Global, console};
use crate::lake::models;
use crate::model::{Bundle, Signature, Training, library};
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
        /// The training.json of its run, for the table trainings. framelake-train passes this
        #[arg(long, value_name = "FILE")]
        training: Option<PathBuf>,
    },
}

impl Model {
    pub async fn run(self, global: &Global) -> Result<()> {
        let Self::Add { name, card, training } = self;
        let file = || card.display().to_string();
        let bundle = Bundle::read(&card).with_context(file)?;
        let training = training.map(|path| Training::read(&path).with_context(|| path.display().to_string()));
        let training = training.transpose()?;
        library::library()?;
        let signature = Signature::probe(&bundle).with_context(file)?;
        let new = models::New { name: &name, bundle, signature, training };
        let model = models::add(global.snapshot_to_extend().await?, &new).await?;
        console::print(format!("added the model {name}, version {} ({:.12}): {signature}", model.version, model.hash))
    }
}
