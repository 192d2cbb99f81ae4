//! The rows of the index: the tables that list a lake's videos, files and models. Their fields are the columns of its
//! Parquet parts, so they are part of the format: a new one must be optional.
//!
//! A segment is a chunk of consecutive frames of one video. A sidecar is the file with one column's values for one
//! segment. A job is a file of steps that `framelake run` executes.

use super::store::FileRef;
use framelake_formats::video::Timing;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A row of one of the index's tables.
pub trait Entry: Serialize + DeserializeOwned + Send + Sync + 'static {
    type Key: Ord + Send + Sync;

    /// The key by which a later row replaces this one.
    fn key(&self) -> Self::Key;

    /// Fills in what the framelake that stored the row did not record.
    fn migrate(&mut self) {}
}

/// A row of the `videos` table: one ingested video, with its timing, scale and metadata.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Video {
    /// The video's name, which is the table's key.
    pub video: String,
    pub campaign: Option<String>,
    pub frames: i64,
    pub width: i32,
    pub height: i32,
    pub channels: i32,
    pub bit_depth: i32,
    /// A hash of every frame's pixels and stamp, however the video is cut into segments.
    pub content: String,
    /// The name of the file or folder that the video came from.
    pub source: String,
    /// The last few names in the path of the folder that held the source.
    #[serde(default)]
    pub folder: Option<String>,
    pub timing: Timing,
    pub mm_per_px: Option<f64>,
    /// A pixel's width over its height, if the file says that they differ.
    #[serde(default)]
    pub pixel_aspect: Option<f64>,
    /// The user's metadata, sorted by name.
    #[serde(default, rename = "facts")]
    pub metadata: Vec<MetadataEntry>,
    /// The settings whose values are from a job's sheet (a user's table of metadata), each with the hash of that
    /// sheet's location.
    #[serde(default)]
    pub from_sheet: Vec<MetadataEntry>,
    /// Where jobs have lately found the video: the hash of a folder, a colon, and the hash of its files' names, sizes
    /// and times.
    #[serde(default)]
    pub origins: Vec<String>,
}

/// One named value of a video's metadata, stored as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MetadataEntry {
    pub name: String,
    pub value: String,
}

/// A tombstone for a video that a user removed, which no job may bring back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tombstone {
    /// One of the video's `origins`, or its `content` hash.
    pub origin: String,
    pub video: String,
    pub frames: i64,
}

impl Tombstone {
    /// The tombstone for `video` under one origin.
    pub fn for_origin(origin: &str, video: &Video) -> Self {
        Self { origin: origin.into(), video: video.video.clone(), frames: video.frames }
    }

    /// The tombstones for all of a video's origins, and for its content.
    pub fn all_for(video: Video) -> Vec<Self> {
        video.origins.iter().chain([&video.content]).map(|origin| Self::for_origin(origin, &video)).collect()
    }
}

/// The key of a segment, and of its sidecars: the video's name and the first frame.
pub type SegmentKey = (String, i64);

/// A row of the `segments` table: consecutive frames of one video, with the files that hold them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub video: String,
    pub first_frame: i64,
    /// A hash of the decoded pixels and the shape.
    pub id: String,
    pub pixels: FileRef,
    pub stamps: FileRef,
}

/// One column's values for one segment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sidecar {
    pub video: String,
    pub first_frame: i64,
    /// The hash of all that went into the values, or `None` for imported ones.
    pub key: Option<String>,
    /// The number of frames that have a result, which for an expression may be NULL.
    pub labelled: i64,
    /// How many of the labelled frames are NULL, for example because an input was NULL.
    #[serde(default)]
    pub nulls: Option<i64>,
    /// The number of frames for which the expression gave an error.
    pub failed: i64,
    pub run_id: String,
    pub file: FileRef,
}

/// A row of the `models` table: one version of an ONNX model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub version: i64,
    /// A hash of the card, the signature, the graph and every weight file.
    pub hash: String,
    /// The model's card, which describes its preprocessing and postprocessing, as JSON.
    pub card: String,
    /// The graph's inputs and outputs, as JSON.
    pub signature: String,
    pub graph: FileRef,
    pub weights: Vec<Weights>,
    pub added_at: String,
    /// The record of how the model was trained, which is no part of its hash.
    #[serde(default)]
    pub training: Option<FileRef>,
}

/// One of a model's external weight files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weights {
    /// What the graph calls the file.
    pub name: String,
    pub file: FileRef,
}

/// A row of the `runs` table: one finished `label` command.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub run_id: String,
    /// The lake version that the run committed.
    pub version: i64,
    pub column_name: String,
    pub expression: String,
    pub predicate: Option<String>,
    /// The model's name. If the run used several models or devices, this field and the next two list them with commas.
    pub model: Option<String>,
    pub model_hash: Option<String>,
    pub device: Option<String>,
    pub framelake_version: String,
    pub datafusion_version: String,
    pub onnxruntime_version: Option<String>,
    pub frames_computed: i64,
    pub frames_reused: i64,
    pub frames_failed: i64,
    pub executors: i64,
    pub started_at: String,
    pub seconds: f64,
    /// The precision and provider with which GPUs ran the models, such as `fp16`. The next two fields say how many
    /// frames were checked against a reference, and how closely they agreed.
    #[serde(default)]
    pub plan: Option<String>,
    #[serde(default)]
    pub frames_checked: Option<i64>,
    #[serde(default)]
    pub agreement: Option<f64>,
}

impl Sidecar {
    /// The number of frames whose value is not NULL.
    pub fn filled(&self) -> i64 {
        self.labelled - self.nulls.unwrap_or(0)
    }
}

impl Segment {
    pub fn frames(&self) -> i64 {
        self.pixels.rows
    }
}

impl Entry for Video {
    type Key = String;

    fn key(&self) -> String {
        self.video.clone()
    }

    fn migrate(&mut self) {
        self.timing.migrate(self.source.as_ref());
    }
}

impl Entry for Tombstone {
    type Key = String;

    fn key(&self) -> String {
        self.origin.clone()
    }
}

impl Entry for Segment {
    type Key = SegmentKey;

    fn key(&self) -> SegmentKey {
        (self.video.clone(), self.first_frame)
    }
}

impl Entry for Sidecar {
    type Key = SegmentKey;

    fn key(&self) -> SegmentKey {
        (self.video.clone(), self.first_frame)
    }
}

impl Entry for Model {
    type Key = (String, i64);

    fn key(&self) -> Self::Key {
        (self.name.clone(), self.version)
    }
}

impl Entry for Run {
    type Key = i64;

    fn key(&self) -> i64 {
        self.version
    }
}

/// The present time as the index writes it.
pub fn now() -> String {
    chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true)
}
