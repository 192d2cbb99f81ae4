//! Runs a fine-tuning in Python's `framelake.train`, and relays its events.

use crate::progress::Progress;
use anyhow::{Context, Result, bail, ensure};
use framelake_infer::device::Device;
use framelake_infer::library::python_environments;
use framelake_lake::Snapshot;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::io::Seek;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

pub const DEFAULT_MINUTES: f64 = 3.0;
const MIN_MINUTES: f64 = 0.5;
const MAX_MINUTES: f64 = 24.0 * 60.0;
const MODULE: &str = "framelake.train.finetune";
/// This program fails in a Python that lacks a package. It imports neither PyTorch nor anything else that is slow.
const PROBE: &str = "import sys; from importlib.util import find_spec; \
    sys.exit(not all(map(find_spec, ['torch', 'segmentation_models_pytorch', sys.argv[1]])))";
const HOW_TO_INSTALL: &str = "finetune needs Python with PyTorch and framelake's training package, and found none. \
In a virtual environment that is active, run:
  pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu    # the small CPU build; skip for a GPU
  pip install 'framelake-….whl[train]'    # or in a checkout: pip install -e python
FRAMELAKE_PYTHON may name an interpreter instead";

pub struct FinetuneRequest<'a> {
    /// The new model's name.
    pub name: &'a str,
    /// The column of masks to learn from.
    pub labels: &'a str,
    /// The name of the model to start from.
    pub from: &'a str,
    pub minutes: f64,
    /// Whether to distil all of the column's masks, even if some of its frames are checked, or it was imported.
    pub distils: bool,
    pub trainer: &'a Trainer,
}

// The options that `finetune` and `view` share. A doc comment here would become help text.
#[derive(Clone, clap::Args)]
pub struct Trainer {
    /// Where a fine-tuning's folder goes
    #[arg(long, value_name = "FOLDER", default_value = "runs")]
    pub runs: PathBuf,
    /// The Python that has PyTorch [default: framelake's own, the active environment's, or the PATH's]
    #[arg(long, env = "FRAMELAKE_PYTHON", value_name = "PROGRAM")]
    pub python: Option<PathBuf>,
    /// Fine-tune for this many steps, however long that takes [default: as many as fit the minutes]
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZeroU32>,
}

/// How a fine-tuning ended.
#[derive(Serialize, Deserialize)]
pub struct Finetuned {
    /// The scores and what became of the model, in words.
    pub summary: String,
    /// Whether the new model beats the old on the labels that were held out.
    pub is_better: bool,
    pub is_added: bool,
}

/// One line of the Python process's output.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Info(String),
    Warning(String),
    /// The number of epochs that are done, and of all.
    Progress(u64, u64),
    Finished(Finetuned),
    Error(String),
}

/// What a column is learned from: its checked areas, all that a model gave, or all its labelled frames. A computed
/// column's unchecked masks are left out once any is checked, since they have the errors that its user is correcting.
async fn source(
    snapshot: &Snapshot,
    FinetuneRequest { labels, distils, .. }: &FinetuneRequest<'_>,
) -> Result<&'static str> {
    let is_computed = snapshot.column(labels)?.definition.is_some();
    let mut definitions = snapshot.manifest.lineage(labels).into_values().flat_map(|column| &column.definition);
    Ok(if is_computed && !distils && !snapshot.corrections(labels).await?.is_empty() {
        "checked"
    } else if *distils || definitions.any(|definition| !definition.models.is_empty()) {
        "model"
    } else {
        "labelled"
    })
}

/// Fine-tunes on the lake at `location`, whose newest version is `snapshot`. Dropping the future ends the Python process.
pub async fn run(
    request: &FinetuneRequest<'_>,
    snapshot: &Snapshot,
    location: &str,
    device: Device,
    progress: &Progress,
) -> Result<Finetuned> {
    let FinetuneRequest { name, labels, from, minutes, trainer, .. } = *request;
    ensure!((MIN_MINUTES..=MAX_MINUTES).contains(&minutes), "the minutes must be from {MIN_MINUTES} to {MAX_MINUTES}");
    let device = match device {
        Device::Auto => "auto",
        Device::Cpu => "cpu",
        _ => "cuda",
    };
    let mut stderr = tempfile::tempfile()?;
    let mut child = python_command(&find_python(trainer.python.as_deref()).await?)
        .args(["-m", MODULE, &format!("--labels={labels}"), &format!("--from={from}"), &format!("--lake={location}")])
        .args([format!("--minutes={minutes}"), format!("--device={device}")])
        .arg(format!("--threads={}", rayon::current_num_threads()))
        .arg(format!("--source={}", source(snapshot, request).await?))
        .args(trainer.steps.map(|steps| format!("--steps={steps}")))
        .arg("--runs")
        .arg(std::path::absolute(&trainer.runs)?)
        .args(["--", name])
        .env("FRAMELAKE_PROGRAM", std::env::current_exe()?)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr.try_clone()?)
        .spawn()?;
    // The process ends when its input closes, so it does not outlive this one, even after a kill.
    let _lifeline = child.stdin.take();
    let mut lines = BufReader::new(child.stdout.take().context("no output")?).lines();
    while let Some(line) = lines.next_line().await? {
        match serde_json::from_str(&line).with_context(|| format!("Python's training said: {line}"))? {
            Event::Info(text) => tracing::info!("{text}"),
            Event::Warning(text) => tracing::warn!("{text}"),
            Event::Progress(done, total) => {
                progress.set_total(total);
                progress.set_done(done);
            }
            Event::Finished(outcome) => return Ok(outcome),
            Event::Error(text) => bail!("{text}"),
        }
    }
    let status = child.wait().await?;
    stderr.rewind()?;
    let said = std::io::read_to_string(stderr)?;
    bail!("Python's training ended with {status}:\n{}", said.lines().tail(10).join("\n"))
}

/// A command that imports nothing from the working folder, and that ends when it is dropped.
fn python_command(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.arg("-P").kill_on_drop(true);
    command
}

/// The first interpreter that has the packages: `given` alone, or else one of this program's environments, or the PATH's.
async fn find_python(given: Option<&Path>) -> Result<PathBuf> {
    let found = python_environments().map(|environment| environment.join("bin/python")).chain(["python3".into()]);
    for python in given.map_or_else(|| found.collect(), |python| vec![python.to_owned()]) {
        let probed = python_command(&python).args(["-c", PROBE, MODULE]).output().await;
        if probed.is_ok_and(|output| output.status.success()) {
            return Ok(python);
        }
    }
    bail!(HOW_TO_INSTALL)
}
