//! Moves films, labels and sheets between files and the lake.

pub mod annotate;
mod cut;
pub mod export;
pub mod import;
pub mod ingest;
mod matching;
pub mod settings;
pub mod simulated;
pub mod table;

use anyhow::{Context, Result};
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// An output file that appears whole or not at all, and spares an older one until then.
pub struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    pub fn create(path: &Path) -> Result<Self> {
        let create = || -> Result<Self> {
            let path = std::path::absolute(path)?;
            anyhow::ensure!(!path.exists() || path.is_file(), "it is not an ordinary file");
            let folder = path.parent().context("it is not a file's name")?;
            std::fs::create_dir_all(folder)?;
            Ok(Self {
                file: tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?,
                path,
            })
        };
        create().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    /// Where it is until it is finished.
    pub fn path(&self) -> &Path {
        self.file.path()
    }

    pub fn finish(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
