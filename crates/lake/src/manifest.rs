//! The manifest of one version of the lake: a small JSON file that names the index parts of that version.
//!
//! The index is the Parquet tables that list a version's videos, files and models, and a part is one file of such a
//! table. A segment is a chunk of consecutive frames of one video. A run is one command's work on the lake.

use super::checksum;
use super::metadata::{BUILT_IN, MetadataType};
use super::store::{FileRef, Store};
use anyhow::{Context, Result, ensure};
use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The format that this build reads and writes.
pub(super) const FORMAT: u32 = 2;

/// The content of a manifest file. Each `Vec<FileRef>` lists the parts of one index table, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The oldest format that may read this version.
    pub min_reader: u32,
    /// The oldest format that may write the next.
    pub min_writer: u32,
    /// A random id, which is the same in every version of one lake.
    pub lake_id: String,
    /// The version's number, from 1 with no gaps. 0 stands for a lake that does not exist yet.
    pub version: i64,
    /// The oldest version that garbage collection has kept, or 0 if it has never raised this. A run that started below
    /// it may not commit, since its files may have been deleted.
    pub floor: i64,
    /// The id of the run that committed this version.
    pub run_id: String,
    pub time: chrono::DateTime<chrono::Utc>,
    /// What the commit did, in words.
    #[serde(default)]
    pub change: String,
    pub videos: Vec<FileRef>,
    pub segments: Vec<FileRef>,
    pub models: Vec<FileRef>,
    pub runs: Vec<FileRef>,
    #[serde(default)]
    pub removed: Vec<FileRef>,
    /// The label columns of `frames`, by name.
    pub columns: BTreeMap<String, Column>,
    /// The type of each of the users' own metadata columns of `videos`, by name.
    #[serde(default, rename = "facts")]
    pub metadata: BTreeMap<String, MetadataType>,
}

/// A label column: its type, its definition, and the index tables that list its values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// An Arrow IPC stream with one field and no rows, in base64. Arrow keeps that form stable,
    /// but not the names it prints for types.
    pub arrow_type: String,
    /// How the column is computed, or `None` for an imported column, which is source data.
    pub definition: Option<Definition>,
    /// The parts of the table that lists the column's file of values for each segment.
    pub sidecars: Vec<FileRef>,
    /// The parts of the table that lists users' corrected masks, which show in place of the column's own.
    #[serde(default)]
    pub corrections: Vec<FileRef>,
    /// The last version in which the column had another definition.
    #[serde(default)]
    pub replaced: Option<i64>,
    /// The version that first had the column. Imported columns have no definition to tell them from an earlier
    /// namesake.
    #[serde(default)]
    pub created: Option<i64>,
}

/// The SQL expression that defines a label column, and what it depends on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The expression as the user typed it.
    pub expression: String,
    /// A hash of the canonical text, each function's revision, each model's hash and each input's type.
    pub hash: String,
    /// The hash of each model, by its name.
    pub models: BTreeMap<String, String>,
    /// The columns of `frames` that the expression reads.
    pub inputs: BTreeSet<String>,
}

impl Column {
    /// A column that has no values yet.
    pub fn new(data_type: &DataType, definition: Option<Definition>) -> Result<Self> {
        let schema = Schema::new(vec![Field::new("value", data_type.clone(), true)]);
        let stream = StreamWriter::try_new(Vec::new(), &schema)?.into_inner()?;
        let arrow_type = BASE64_STANDARD.encode(stream);
        Ok(Self { arrow_type, definition, sidecars: vec![], corrections: vec![], replaced: None, created: None })
    }

    pub fn data_type(&self) -> Result<DataType> {
        let stream = BASE64_STANDARD.decode(&self.arrow_type)?;
        Ok(StreamReader::try_new(&stream[..], None)?.schema().field_with_name("value")?.data_type().clone())
    }

    pub fn definition_hash(&self) -> Option<&str> {
        self.definition.as_ref().map(|definition| definition.hash.as_str())
    }
}

impl Manifest {
    pub(super) fn path(version: i64) -> String {
        format!("manifests/{version:012}.json")
    }

    /// Version 0, which the first commit of a new lake builds on.
    pub(super) fn empty() -> Self {
        Self {
            min_reader: FORMAT,
            min_writer: FORMAT,
            lake_id: uuid::Uuid::new_v4().to_string(),
            version: 0,
            floor: 0,
            run_id: String::new(),
            time: chrono::Utc::now(),
            change: String::new(),
            videos: vec![],
            segments: vec![],
            models: vec![],
            runs: vec![],
            removed: vec![],
            columns: BTreeMap::new(),
            metadata: BTreeMap::new(),
        }
    }

    /// The name and type of each metadata column of `videos`: the built-in ones, then the users' own.
    pub fn metadata_columns(&self) -> impl Iterator<Item = (&str, MetadataType)> {
        BUILT_IN.into_iter().chain(self.metadata.iter().map(|(name, kind)| (name.as_str(), *kind)))
    }

    /// The column `name`, and all that it is computed from, however indirectly.
    pub fn lineage<'a>(&'a self, name: &'a str) -> BTreeMap<&'a str, &'a Column> {
        let mut pending = vec![name];
        let mut found = BTreeMap::new();
        while let Some(name) = pending.pop() {
            if let Some(column) = self.columns.get(name)
                && found.insert(name, column).is_none()
            {
                pending.extend(column.definition.iter().flat_map(|definition| &definition.inputs).map(String::as_str));
            }
        }
        found
    }

    /// The oldest version whose files `gc` has kept.
    pub fn oldest_kept(&self) -> i64 {
        self.floor.max(1)
    }

    /// Refuses a version that does not exist yet, or whose files may be gone.
    pub fn check_kept(&self, version: i64) -> Result<()> {
        let oldest = self.oldest_kept();
        let newest = self.version;
        ensure!((1..=newest).contains(&version), "there is no version {version}: the lake is at version {newest}");
        ensure!(version >= oldest, "version {version} was collected by `framelake gc`: the oldest kept is {oldest}");
        Ok(())
    }

    /// The manifest's file: JSON with an embedded checksum.
    pub(super) fn to_bytes(&self) -> Result<bytes::Bytes> {
        #[derive(Serialize)]
        struct WithChecksum<'a> {
            hash: &'a str,
            #[serde(flatten)]
            manifest: &'a Manifest,
        }
        let text = serde_json::to_string_pretty(&WithChecksum { hash: checksum::PLACEHOLDER, manifest: self })?;
        let at = text.find(checksum::PLACEHOLDER).context("the manifest has no place for its hash")?;
        Ok(checksum::embed(text.into(), at).into())
    }

    /// Parses and checks the manifest file of `version`. `store` only names the lake in errors.
    pub(super) fn parse(bytes: &[u8], version: i64, store: &Store) -> Result<Self> {
        /// The fields that are checked before the rest is parsed, which a later format may have changed.
        #[derive(Deserialize)]
        struct Gate {
            min_reader: u32,
            hash: Option<String>,
        }
        let parse = || -> Result<Self> {
            let Gate { min_reader, hash } = serde_json::from_slice(bytes)?;
            ensure!(
                min_reader <= FORMAT,
                "it is in format {min_reader}, and this framelake reads up to {FORMAT}: upgrade framelake"
            );
            if let Some(hash) = hash {
                let at = str::from_utf8(bytes)?.find(&hash);
                ensure!(
                    at.is_some_and(|at| checksum::is_valid(bytes, at)),
                    "it is damaged: it does not match its hash"
                );
            }
            let manifest: Self = serde_json::from_slice(bytes)?;
            ensure!(manifest.version == version, "it calls itself version {}", manifest.version);
            Ok(manifest)
        };
        parse().with_context(|| format!("cannot read {} in the lake {}", Self::path(version), store.location()))
    }

    /// Refuses to commit on top of a version that needs a newer format.
    pub(super) fn check_writable(&self) -> Result<()> {
        ensure!(
            self.min_writer <= FORMAT,
            "writing to this lake needs format {}, and this framelake has {FORMAT}: upgrade framelake",
            self.min_writer
        );
        Ok(())
    }

    /// Reads the manifest of `version`, if it exists.
    pub async fn read(store: &Store, version: i64) -> Result<Option<Self>> {
        store.get(&Self::path(version)).await?.map(|bytes| Self::parse(&bytes, version, store)).transpose()
    }

    /// The manifests of these versions, in the order given. Each must exist.
    pub fn each(store: &Store, versions: impl Iterator<Item = i64>) -> impl Stream<Item = Result<Self>> {
        futures::stream::iter(versions).map(move |version| Self::existing(store, version)).buffered(16)
    }

    /// Reads the manifest of a version that must exist.
    pub(super) async fn existing(store: &Store, version: i64) -> Result<Self> {
        Self::read(store, version).await?.with_context(|| format!("{} is missing from the lake", Self::path(version)))
    }
}
