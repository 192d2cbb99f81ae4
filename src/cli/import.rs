use super::{Global, console, status};
use crate::formats::extension;
use crate::mask::dialect::Dialect;
use crate::transfer::import::{self, Naming, Target, import};
use anyhow::{Result, bail, ensure};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Import {
    /// A new column, or one that was imported before
    column: String,
    /// A folder or file of PNG masks, or a CSV file
    path: PathBuf,
    #[command(flatten)]
    files: Files,
}

#[derive(clap::Args)]
pub struct Files {
    /// [default: rle-csv for a .csv file, and otherwise png]
    #[arg(long, value_enum)]
    format: Option<Format>,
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
        self.files.import(global, &self.column, &self.path, Target::Column).await
    }
}

impl Files {
    pub async fn import(self, global: &Global, column: &str, path: &Path, target: Target) -> Result<()> {
        let format = self.format.unwrap_or(if extension(path) == "csv" { Format::RleCsv } else { Format::Png });
        let format = match (format, self.dialect, self.names) {
            (Format::Png, None, naming) => import::Format::Png(naming),
            (Format::RleCsv, dialect, None) => import::Format::RleCsv(dialect),
            _ => bail!("--dialect goes with --format rle-csv, and --names with --format png"),
        };
        let imported = import(global.snapshot().await?, column, path, format, target).await?;
        imported.failures.iter().for_each(console::report);
        console::print(format!(
            "{}: {} masks imported, {} with instances, {} in place of others",
            column, imported.frames, imported.with_instances, imported.replaced
        ))?;
        status::warn_of_dependents(global.snapshot().await?, column).await?;
        ensure!(imported.failures.is_empty(), "{} could not be imported", imported.failures.len());
        Ok(())
    }
}
