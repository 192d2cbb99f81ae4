use super::{Global, console, status};
use crate::mask::dialect::Dialect;
use crate::transfer::import::{self, Naming, import};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Import {
    /// A new column, or one that was imported before
    column: String,
    /// A folder or file of PNG masks, or a CSV file
    path: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// For rle-csv: rows, kaggle, kaggle-rows or coco, if the file does not say
    #[arg(long)]
    dialect: Option<Dialect>,
    /// For png: what a name such as shot/000012.png means, if it could be either
    #[arg(long, value_enum)]
    names: Option<Naming>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Masks or label images, named as `export` names them or as the frames' source files
    Png,
    /// One row of run-length text for each mask or instance
    RleCsv,
}

impl Import {
    pub async fn run(self, global: &Global) -> Result<()> {
        let format = match (self.format, self.dialect, self.names) {
            (Format::Png, None, naming) => import::Format::Png(naming),
            (Format::RleCsv, dialect, None) => import::Format::RleCsv(dialect),
            _ => bail!("--dialect goes with --format rle-csv, and --names with --format png"),
        };
        let imported = import(global.snapshot().await?, &self.column, &self.path, format).await?;
        imported.failures.iter().for_each(console::report);
        console::print(format!(
            "{}: {} masks imported, {} with instances, {} in place of others",
            self.column, imported.frames, imported.with_instances, imported.replaced
        ))?;
        status::warn_of_dependents(global.snapshot().await?, &self.column).await?;
        ensure!(imported.failures.is_empty(), "{} could not be imported", imported.failures.len());
        Ok(())
    }
}
