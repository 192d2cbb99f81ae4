//! `framelake sql`, which runs statements from an argument, a file or stdin, or opens a shell.

use super::output::{self, Format};
use super::shell;
use crate::engine::parameters::{self, Parameters};
use crate::session::{Session, SqlContext};
use anyhow::{Context, Result, bail, ensure};
use framelake_formats::output::OutputFile;
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Sql {
    /// One or more statements. With none, they are read from stdin, or a shell opens
    #[arg(allow_hyphen_values = true)]
    query: Option<String>,
    /// Read the statements from this file
    #[arg(short, long, conflicts_with = "query")]
    file: Option<PathBuf>,
    /// [default: table, or what the extension of --output says]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the last statement's result to this .parquet, .arrow, .csv or .json file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Values for $name in the query, as in {"name": "0441"}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Parameters>(text))]
    parameters: Option<Parameters>,
}

impl Sql {
    pub async fn run(self, session: &Session) -> Result<()> {
        let format = match (self.format, self.output.as_deref().map(Format::of)) {
            (_, Some(Some(format))) if !format.is_text() => format,
            (Some(Format::Parquet), None) => bail!("--format parquet needs --output"),
            (Some(Format::ArrowStream), Some(_)) => {
                bail!("--format arrow-stream goes to a pipe, and takes no --output")
            }
            (Some(Format::Arrow | Format::ArrowStream), None) if std::io::stdout().is_terminal() => {
                bail!("--format arrow needs --output or a pipe")
            }
            (Some(format), _) | (None, Some(Some(format))) => format,
            (None, None) => Format::Table,
            (None, Some(None)) => {
                bail!("--output needs a name that ends in .parquet, .arrow, .csv or .json, or else --format")
            }
        };
        let script = match (self.query, &self.file) {
            (Some(query), _) => query,
            (_, Some(file)) => std::fs::read_to_string(file).with_context(|| file.display().to_string())?,
            _ if std::io::stdin().is_terminal() && self.output.is_none() => {
                return shell::run(&session.sql().await?, format).await;
            }
            _ => std::io::read_to_string(std::io::stdin())?,
        };
        let mut statements = SqlContext::parse(&script)?;
        ensure!(!statements.is_empty(), "there is no statement to run");
        if let Some(values) = &self.parameters {
            statements.iter_mut().try_for_each(|statement| parameters::bind(statement, values))?;
        }
        let context = session.sql().await?;
        // A stream has one schema, so it has the last statement's rows alone.
        let unread = if format == Format::ArrowStream { statements.len() - 1 } else { 0 };
        for statement in statements.drain(..unread) {
            output::write(context.execute(statement).await?, format, std::io::sink()).await?;
        }
        let to_file = self.output.as_deref().and_then(|path| Some((path, statements.pop()?)));
        for statement in statements {
            let format = if to_file.is_some() { Format::Table } else { format };
            output::print(context.execute(statement).await?, format).await?;
        }
        if let Some((path, statement)) = to_file {
            let staged = OutputFile::create(path, format.kind())?;
            output::write(context.execute(statement).await?, format, staged.file()).await?;
            staged.finish()?;
        }
        match session.frames_run() {
            0 => {}
            frames => tracing::info!("models ran on {frames} frames"),
        }
        Ok(())
    }
}
