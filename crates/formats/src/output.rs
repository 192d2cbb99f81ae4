//! The one way to write a user's file: under a temporary name, then renamed, and never over a file of another kind.

use super::file_type::is_video_file;
use super::files::{extension, read_text};
use super::{coco, movie, picture, rle_csv};
use anyhow::{Context, Result, ensure};
use std::fs::{File, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// The number of leading bytes from which a file's kind is told.
pub const HEAD_BYTES: u64 = 4096;

/// What an output holds, which decides what it may replace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputKind {
    Csv,
    Json,
    JsonLines,
    /// A table with borders, as a terminal shows it.
    TextTable,
    Parquet,
    Arrow,
    /// A model's TOML description.
    Card,
    /// An ONNX file.
    Graph,
    Report,
    Picture,
    Movie,
    Coco,
    CocoResults,
    RleCsv,
    /// A CSV file with exactly these headings.
    CsvTable(&'static str),
    /// A simulated video. Its ground truth lies beside it, in a file with this extension and these headings.
    SimulatedVideo(&'static str, &'static str),
    /// A job's summary.
    Summary,
    /// A file whose name is known to be framelake's, whatever has become of it.
    Own,
    /// A copy in a temporary folder of our own.
    Scratch,
}

impl OutputKind {
    /// The kind's name in messages.
    fn noun(self) -> &'static str {
        match self {
            Self::Csv => "a CSV file",
            Self::Json | Self::JsonLines => "a JSON file of results",
            Self::Summary => "a job's summary",
            Self::TextTable => "a printed table",
            Self::Parquet => "a Parquet file",
            Self::Arrow => "an Arrow file",
            Self::Card => "a model's card",
            Self::Graph => "an ONNX graph",
            Self::Report => "a report of framelake's",
            Self::Picture => "an unedited picture of framelake's",
            Self::Movie => "an overlay of framelake's",
            Self::Coco => "an unedited COCO export of framelake's",
            Self::CocoResults => "a list of COCO results",
            Self::RleCsv => "a table of masks of framelake's",
            Self::CsvTable(_) | Self::SimulatedVideo(..) => "simulated by framelake",
            Self::Own | Self::Scratch => "framelake's",
        }
    }

    /// Whether the existing file at `path`, whose first bytes are `head`, is of this kind.
    fn matches_file(self, path: &Path, head: &[u8]) -> Result<bool> {
        let text = String::from_utf8_lossy(head);
        let begins = |opening: &str| head.starts_with(opening.as_bytes());
        Ok(match self {
            Self::Csv | Self::JsonLines if ["gz", "bz2", "xz", "zst"].contains(&&*extension(path)) => {
                ["csv", "json"].contains(&&*extension(&path.with_extension("")))
            }
            Self::Csv => {
                let is_other_text = is_video_file(path) || ["toml", "sql", "py"].contains(&&*extension(path));
                !head.contains(&0) && !is_other_text && !text.starts_with(['<', '{', '[', '%'])
            }
            Self::Json => begins("["),
            Self::Summary => begins("{") && (text.contains("\"status\"") || !text.contains(':')),
            Self::JsonLines => begins("{") && text.lines().next().is_some_and(|line| line.ends_with('}')),
            Self::TextTable => begins("+"),
            Self::Parquet => begins("PAR1"),
            Self::Arrow => begins("ARROW1"),
            Self::Card => read_text(path)?.contains("task"),
            Self::Graph => extension(path) == "onnx",
            Self::Report => text.contains("<title>framelake report</title>"),
            Self::Picture => picture::is_our_own(head),
            Self::Movie => movie::is_our_own(path)?,
            Self::Coco => coco::is_our_own(path)?,
            Self::CocoResults => begins("["),
            Self::RleCsv => begins(rle_csv::HEADINGS),
            Self::CsvTable(headings) => text.lines().next() == Some(headings),
            Self::SimulatedVideo(extension, headings) => {
                let truth = path.with_extension(extension);
                truth.is_file() && Self::CsvTable(headings).matches_file(&truth, &read_head(&truth)?)?
            }
            Self::Own | Self::Scratch => true,
        })
    }

    /// Refuses a path that has something which an output of this kind must not replace.
    pub fn check_replaceable(self, path: &Path) -> Result<()> {
        let present = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            present => present?,
        };
        ensure!(present.is_file(), "it is not an ordinary file");
        ensure!(!present.permissions().readonly(), "it exists, and is read-only");
        ensure!(
            present.len() == 0 || self.matches_file(path, &read_head(path)?)?,
            "it would replace a file that is not {}: choose another name, or delete that file first",
            self.noun()
        );
        Ok(())
    }
}

/// Reads up to [`HEAD_BYTES`] from the start of a file.
fn read_head(path: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// An output that is written atomically: the file appears whole or not at all, and an older one stays until then.
pub struct OutputFile {
    file: NamedTempFile,
    path: PathBuf,
    kind: OutputKind,
}

impl OutputFile {
    /// Checks that `path` may be replaced, and opens a temporary file beside it.
    pub fn create(path: &Path, kind: OutputKind) -> Result<Self> {
        let create = || -> Result<Self> {
            let path = std::path::absolute(path)?;
            kind.check_replaceable(&path)?;
            let folder = path.parent().context("it is not a file's name")?;
            std::fs::create_dir_all(folder)?;
            let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
            Ok(Self { file, path, kind })
        };
        create().with_context(|| format!("cannot write {}", path.display()))
    }

    /// The temporary file to write to.
    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// The temporary path, where the file is until it is finished.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Syncs the file, and renames it to its final path.
    pub fn finish(self) -> Result<()> {
        let finish = || {
            // Some file systems tell of a full disk only here. Pictures come by the thousand, and would wait too long.
            if !matches!(self.kind, OutputKind::Picture | OutputKind::Scratch) {
                self.file.as_file().sync_all()?;
            }
            // Another file may have taken the name while this one was written.
            self.kind.check_replaceable(&self.path)?;
            self.file.persist(&self.path)?;
            anyhow::Ok(())
        };
        finish().with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Writes `bytes` as the content, and finishes the file.
    pub fn finish_with(self, bytes: &[u8]) -> Result<()> {
        self.file().write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))?;
        self.finish()
    }
}
