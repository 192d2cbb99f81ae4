//! A job file: the TOML in which a user lists what to ingest, label, track, check and write. This module parses and
//! validates it.

use super::summary::SUMMARY_FILE;
use crate::engine::Engine;
use crate::transfer::table::Format;
use anyhow::{Context, Result, bail, ensure};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use framelake_formats::video::{Dash, Grouping, Numbers, Quantisation, Unit};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A whole job file, with the steps of each kind in the order written.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The folder or bucket for the tables, the report and the summary.
    pub output: Option<String>,
    #[serde(default)]
    pub ingest: Vec<Ingest>,
    #[serde(default)]
    pub label: Vec<Label>,
    #[serde(default)]
    pub track: Vec<Track>,
    /// Queries that must return no rows.
    #[serde(default)]
    pub check: Vec<Query>,
    /// Queries whose results are written to files.
    #[serde(default)]
    pub table: Vec<Query>,
    pub report: Option<Report>,
}

/// An `[[ingest]]` step: a folder or bucket to take new videos from, with the options of `framelake ingest`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ingest {
    pub from: String,
    pub campaign: Option<String>,
    pub fps: Option<f64>,
    pub mm_per_px: Option<f64>,
    pub sheet: Option<String>,
    #[serde(default)]
    pub stills: bool,
    pub dash: Option<Dash>,
    pub numbers: Option<Numbers>,
    #[serde(default)]
    pub parts: bool,
    #[serde(default)]
    pub duplicates: bool,
    pub step: Option<f64>,
    pub offset: Option<f64>,
    pub unit: Option<Unit>,
    /// How long a file must have stayed unchanged before it is read.
    #[serde(default = "a_minute", deserialize_with = "duration")]
    pub settle: Duration,
    /// Whether the step stands for the command `framelake ingest`, which reads every source, known or not.
    #[serde(skip)]
    pub is_manual: bool,
}

/// A `[[label]]` step: a column to keep up to date from a SQL expression.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Label {
    pub column: String,
    pub expression: String,
    #[serde(rename = "where")]
    pub predicate: Option<String>,
}

/// A `[[track]]` step: a column of masks or boxes whose tracks or events are computed and cached.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Track {
    pub column: String,
}

/// A `[[check]]` or `[[table]]` step. A table's name is that of its file.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub name: String,
    /// The query. Once the job is read, this holds the text of `file` if that was given.
    #[serde(default)]
    pub sql: String,
    file: Option<PathBuf>,
}

/// The `[report]` step: the HTML page to write.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Report {
    pub name: String,
    pub column: String,
    #[serde(rename = "where")]
    pub predicate: Option<String>,
    pub by: Option<String>,
    pub frames: u16,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            name: "report.html".into(),
            column: "mask".into(),
            predicate: None,
            by: None,
            frames: crate::report::DEFAULT_FRAMES,
        }
    }
}

impl Ingest {
    pub fn grouping(&self) -> Grouping {
        Grouping { stills: self.stills, dash: self.dash, numbers: self.numbers, parts: self.parts }
    }

    pub fn quantisation(&self) -> Result<Quantisation> {
        Quantisation::new(self.step, self.offset, self.unit)
    }
}

fn a_minute() -> Duration {
    Duration::from_secs(60)
}

fn duration<'de, D: Deserializer<'de>>(text: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(text)?).map_err(serde::de::Error::custom)
}

/// A parse error, with a hint if a step has single brackets.
fn explain(error: toml::de::Error) -> anyhow::Error {
    let is_single = error.message().contains("expected a sequence");
    let hint = if is_single { ". Every step but [report] has two brackets, as in [[ingest]]" } else { "" };
    anyhow::anyhow!("{}{hint}", error.to_string().trim_end())
}

impl Job {
    /// Reads a job file, and refuses all that can be refused without a lake. Its paths are taken as relative to its
    /// folder.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut job: Self = toml::from_str(&std::fs::read_to_string(path)?).map_err(explain)?;
            job.resolve(std::path::absolute(path)?.parent().context("it is not a file")?)?;
            job.check_names().map(|()| job)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Checks the ingest steps' numbers, joins paths to `folder`, and loads the queries.
    fn resolve(&mut self, folder: &Path) -> Result<()> {
        for ingest in &self.ingest {
            ingest.quantisation()?;
            for (name, number) in [("fps", ingest.fps), ("mm_per_px", ingest.mm_per_px)] {
                ensure!(number.is_none_or(|number| number.is_normal() && number > 0.0), "{name} must be above 0");
            }
        }
        let sources = self.ingest.iter_mut().flat_map(|ingest| ingest.sheet.iter_mut().chain([&mut ingest.from]));
        for location in sources.chain(&mut self.output).filter(|location| !location.starts_with("s3://")) {
            ensure!(!location.contains("://"), "{location} is neither a path nor s3://bucket/prefix");
            *location = folder.join(&*location).to_string_lossy().into();
        }
        for query in self.check.iter_mut().chain(&mut self.table) {
            query.load(folder).with_context(|| format!("'{}'", query.name))?;
        }
        Ok(())
    }

    /// Refuses a job with no steps, and names that are invalid, clash, or would overwrite an input.
    fn check_names(&self) -> Result<()> {
        let files = self.table.iter().map(|table| &table.name).chain(self.report.iter().map(|report| &report.name));
        let steps = self.ingest.len() + self.label.len() + self.track.len() + self.check.len() + files.clone().count();
        ensure!(steps > 0, "it has no [[ingest]], [[label]], [[track]], [[check]], [[table]] or [report]");
        for name in files.clone() {
            ensure!(
                self.output.is_some(),
                "'{name}' has nowhere to go: put output = \"FOLDER\" at the top of the file"
            );
            ensure!(
                Path::new(name).file_name().is_some_and(|file| file == name.as_str()),
                "'{name}' must be a plain file name"
            );
            ensure!(!name.eq_ignore_ascii_case(SUMMARY_FILE), "the job's own summary is called {SUMMARY_FILE}");
        }
        for table in &self.table {
            table.format()?;
        }
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let sheets = self.ingest.iter().flat_map(|ingest| &ingest.sheet).map(|sheet| real(sheet.into())).collect_vec();
        for (output, name) in self.output.iter().cartesian_product(files.clone()) {
            let path = real(Path::new(output).join(name));
            ensure!(!sheets.contains(&path), "'{name}' would overwrite the sheet: give it another name or output");
        }
        let max_frames = crate::report::MAX_FRAMES;
        ensure!(
            self.report.iter().all(|report| report.frames <= max_frames),
            "a report has at most {max_frames} frames"
        );
        let checks = self.check.iter().map(|check| &check.name).duplicates();
        if let Some(name) = files.duplicates().chain(checks).next() {
            bail!("two steps are called '{name}'");
        }
        // Two expressions for one column would undo each other on every run.
        for (a, b) in self.label.iter().tuple_combinations().filter(|(a, b): &(&Label, &Label)| a.column == b.column) {
            ensure!(a.expression == b.expression, "the column '{}' has two expressions", a.column);
        }
        Ok(())
    }
}

impl Query {
    /// Reads the query's file, if it has one, and checks that the query parses.
    fn load(&mut self, folder: &Path) -> Result<()> {
        ensure!(self.sql.is_empty() == self.file.is_some(), "it needs either sql or file");
        if let Some(file) = self.file.take().map(|file| folder.join(file)) {
            self.sql = std::fs::read_to_string(&file).with_context(|| file.display().to_string())?;
        }
        self.statement().map(drop)
    }

    pub fn statement(&self) -> Result<Statement> {
        let is_query = |statement: &Statement| matches!(statement, Statement::Statement(inner) if matches!(**inner, ast::Statement::Query(_)));
        Engine::parse(&self.sql)?.into_iter().exactly_one().ok().filter(is_query).context("it must be one SELECT query")
    }

    /// The format of a table's file, from its name.
    pub fn format(&self) -> Result<Format> {
        Format::of(Path::new(&self.name))
            .with_context(|| format!("'{}' must end in .csv, .json, .parquet or .arrow", self.name))
    }
}
