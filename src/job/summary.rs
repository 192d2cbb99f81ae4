//! What a run of a job did, or would do. It is printed, and stored as JSON, from which the next run sees which results
//! still stand.

use framelake_analysis::messages::listing;
use framelake_formats::video::SkippedFiles;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub const SUMMARY_FILE: &str = "summary.json";

/// How a run ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Ok,
    /// The job ran to its end, but a file, a frame, a check or a query failed.
    Failed,
    /// The job could not go on.
    Stopped,
}

/// The record of one run.
#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub status: Status,
    /// Why the job stopped, if it did.
    pub error: Option<String>,
    pub dry_run: bool,
    pub started_at: String,
    pub seconds: f64,
    pub lake_id: String,
    /// The version that the results are of.
    pub lake_version: i64,
    /// The id of the commit that made that version. A lake that comes back from a backup uses version numbers again.
    pub lake_run_id: String,
    pub ingest: Vec<IngestSummary>,
    pub labels: Vec<LabelSummary>,
    /// The columns that the job has left outdated, each with the reason.
    pub outdated: BTreeMap<String, String>,
    pub steps: Vec<Step>,
}

/// What one `[[ingest]]` step did.
#[derive(Default, Serialize, Deserialize)]
pub struct IngestSummary {
    /// The folder or bucket that was listed.
    pub from: String,
    /// How many of the lake's videos are from that location, or of the same campaign.
    pub videos: usize,
    /// The videos that were added. In a dry run, the files that would be read.
    pub new: Vec<String>,
    /// Files that may still be being copied.
    pub waiting: Vec<String>,
    pub failed: Vec<String>,
    #[serde(flatten)]
    pub skipped: SkippedFiles<String>,
    /// The videos whose files are still there, but which a user has removed from the lake.
    pub removed: BTreeSet<String>,
    /// What the user should know about how videos were read.
    pub notes: Vec<String>,
    /// How many videos the sheet (a spreadsheet of their metadata) changed.
    pub changed_by_sheet: usize,
    /// The videos that have no row in the sheet.
    pub not_in_sheet: Vec<String>,
}

/// What one `[[label]]` step did.
#[derive(Default, Serialize, Deserialize)]
pub struct LabelSummary {
    pub column: String,
    /// Why the column needed labelling, or None if it was up to date.
    pub due_because: Option<String>,
    /// Whether the step's condition holds for no video.
    #[serde(default)]
    pub matches_nothing: bool,
    pub frames_due: i64,
    pub frames_computed: i64,
    pub frames_failed: i64,
    pub first_error: Option<String>,
}

/// The kinds of step that only read the lake.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    Track,
    Check,
    Table,
    Report,
}

/// The record of a step that only reads the lake.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    pub name: String,
    /// Why the step had to run, or None if the last run's result stands.
    pub due_because: Option<String>,
    /// A hash of the step's definition and of framelake's version, which tells whether either has changed.
    pub key: String,
    #[serde(flatten)]
    pub outcome: StepOutcome,
}

/// The result of a step that only reads the lake.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StepOutcome {
    /// The videos tracked or reported, the rows of a table, or the rows that fail a check.
    pub count: Option<usize>,
    /// The first rows that fail a check.
    pub examples: Vec<serde_json::Value>,
    /// Warnings that the labels behind the result are outdated or incomplete.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// The hash of the file that the step wrote.
    pub hash: Option<String>,
    pub error: Option<String>,
}

impl Step {
    fn has_failed(&self) -> bool {
        self.outcome.error.is_some()
            || (self.kind == StepKind::Check && self.outcome.count.is_some_and(|rows| rows > 0))
    }
}

impl Summary {
    /// What failed, in a few words each.
    pub fn failures(&self) -> Vec<String> {
        let files: usize = self.ingest.iter().map(|ingested| ingested.failed.len()).sum();
        let labels = self.labels.iter().filter(|label| label.frames_failed > 0);
        (files > 0)
            .then(|| format!("{files} file(s)"))
            .into_iter()
            .chain(labels.map(|label| format!("{} frame(s) of '{}'", label.frames_failed, label.column)))
            .chain(
                self.steps.iter().filter(|step| step.has_failed()).map(|step| format!("{} '{}'", step.kind, step.name)),
            )
            .collect()
    }

    fn write_ingest(&self, f: &mut fmt::Formatter<'_>, ingested: &IngestSummary) -> fmt::Result {
        let IngestSummary { from, new, waiting, failed, skipped, changed_by_sheet, not_in_sheet, .. } = ingested;
        let (verb, change) = if self.dry_run { ("to read", "would change") } else { ("added", "changed") };
        writeln!(f, "ingest {from}: {} {verb}, {} waiting, {} failed", new.len(), waiting.len(), failed.len())?;
        let lists = [
            ("new", new),
            ("still being copied", waiting),
            (<SkippedFiles>::UNSUPPORTED_REASON, &skipped.unsupported),
            (<SkippedFiles>::PREVIEW_REASON, &skipped.previews),
            ("no row in the sheet", not_in_sheet),
        ];
        for (heading, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
            writeln!(f, "  {heading}: {}", listing(names))?;
        }
        if !ingested.removed.is_empty() {
            writeln!(f, "  left out, since they were removed: {}", listing(&ingested.removed))?;
        }
        if !ingested.notes.is_empty() {
            writeln!(f, "  notes: {}", listing(&ingested.notes))?;
        }
        if *changed_by_sheet > 0 {
            writeln!(f, "  the sheet {change} {changed_by_sheet} video(s)")?;
        }
        failed.iter().try_for_each(|error| writeln!(f, "  FAILED: {error}"))
    }

    fn write_label(&self, f: &mut fmt::Formatter<'_>, label: &LabelSummary) -> fmt::Result {
        let LabelSummary { column, frames_due, frames_computed, frames_failed, .. } = label;
        match &label.due_because {
            None if label.matches_nothing => writeln!(f, "label {column}: no video matches its condition")?,
            None => writeln!(f, "label {column}: up to date")?,
            Some(reason) if self.dry_run && *frames_due == 0 => writeln!(f, "label {column}: due, since {reason}")?,
            Some(reason) if self.dry_run => writeln!(f, "label {column}: {frames_due} frames due, since {reason}")?,
            Some(reason) => writeln!(f, "label {column}: {frames_computed} frames computed, since {reason}")?,
        }
        label
            .first_error
            .iter()
            .try_for_each(|error| writeln!(f, "  FAILED: {frames_failed} frames. The first: {error}"))
    }

    fn write_step(&self, f: &mut fmt::Formatter<'_>, step: &Step) -> fmt::Result {
        let Step { kind, name, due_because, outcome, .. } = step;
        let result = match (&outcome.error, outcome.count, kind) {
            (Some(error), ..) => format!("FAILED: {error}"),
            (_, None, _) => format!("due, since {}", due_because.as_deref().unwrap_or_default()),
            (_, Some(0), StepKind::Check) => "passed".into(),
            (_, Some(rows), StepKind::Check) => format!("FAILED, with {rows} row(s)"),
            (_, Some(rows), StepKind::Table) => format!("{rows} row(s)"),
            (_, Some(videos), StepKind::Track | StepKind::Report) => format!("{videos} video(s)"),
        };
        writeln!(f, "{kind} {name}: {result}{}", if due_because.is_none() { ", as last time" } else { "" })?;
        outcome.warnings.iter().try_for_each(|warning| writeln!(f, "  warning: {warning}"))?;
        outcome.examples.iter().try_for_each(|row| writeln!(f, "  {row}"))
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ingest.iter().try_for_each(|ingested| self.write_ingest(f, ingested))?;
        self.labels.iter().try_for_each(|label| self.write_label(f, label))?;
        self.outdated.iter().try_for_each(|(name, why)| writeln!(f, "the column {name} is outdated: {why}"))?;
        self.steps.iter().try_for_each(|step| self.write_step(f, step))?;
        let ending = match self.status {
            Status::Stopped => "stopped",
            _ if self.dry_run => "a dry run, which changed nothing",
            Status::Ok => "ok",
            Status::Failed => "finished with failures",
        };
        write!(f, "{ending}: version {} of the lake, {:.1} s", self.lake_version, self.seconds)
    }
}
