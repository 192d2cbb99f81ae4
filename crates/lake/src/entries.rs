//! The rows of the index. Their fields are the columns of its Parquet parts, so they are part of
//! the format: a new one must be optional.

use super::metadata::MetadataEntry;
use super::{Entry, FileRef};
use framelake_formats::video::Timing;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Video {
    pub video: String,
    pub campaign: Option<String>,
    pub frames: i64,
    pub width: i32,
    pub height: i32,
    pub channels: i32,
    pub bit_depth: i32,
    /// Covers every frame's pixels and stamp, however the video is cut into segments.
    pub content: String,
    /// The name of the file or folder it came from.
    pub source: String,
    /// The last few names in the path of the folder that held its source.
    #[serde(default)]
    pub folder: Option<String>,
    pub timing: Timing,
    pub mm_per_px: Option<f64>,
    /// A pixel's width over its height, if the file says that they differ.
    #[serde(default)]
    pub pixel_aspect: Option<f64>,
    /// Sorted by name.
    #[serde(default, rename = "facts")]
    pub metadata: Vec<MetadataEntry>,
    /// The settings whose values are from a job's sheet, each with the hash of that sheet's location.
    #[serde(default)]
    pub from_sheet: Vec<MetadataEntry>,
    /// Where jobs have lately found it: the hash of a folder, a colon, and the hash of its files' names, sizes and times.
    #[serde(default)]
    pub origins: Vec<String>,
}

/// A film that a user removed, which no job may bring back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Removed {
    /// One of its origins, or its content.
    pub origin: String,
    pub video: String,
    pub frames: i64,
}

impl Removed {
    pub fn by(origin: &str, video: &Video) -> Self {
        Self { origin: origin.into(), video: video.video.clone(), frames: video.frames }
    }

    pub fn of(video: Video) -> Vec<Self> {
        video.origins.iter().chain([&video.content]).map(|origin| Self::by(origin, &video)).collect()
    }
}

/// A segment's video and first frame.
pub type Place = (String, i64);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub video: String,
    pub first_frame: i64,
    /// Covers the decoded pixels and the shape.
    pub id: String,
    pub pixels: FileRef,
    pub stamps: FileRef,
}

/// One column's values for one segment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sidecar {
    pub video: String,
    pub first_frame: i64,
    /// The hash of all that went into the values. None for imported ones.
    pub key: Option<String>,
    /// The frames that have a result, which for an expression may be NULL.
    pub labelled: i64,
    /// How many of those are NULL, as where an input was.
    #[serde(default)]
    pub nulls: Option<i64>,
    pub failed: i64,
    pub run_id: String,
    pub file: FileRef,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub version: i64,
    /// Covers the card, the signature, the graph and every weight file.
    pub hash: String,
    /// JSON.
    pub card: String,
    /// JSON.
    pub signature: String,
    pub graph: FileRef,
    pub weights: Vec<Weights>,
    pub added_at: String,
    /// The record of how it was trained, which is no part of its hash.
    #[serde(default)]
    pub training: Option<FileRef>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Weights {
    /// What the graph calls the file.
    pub name: String,
    pub file: FileRef,
}

/// One finished `label`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub run_id: String,
    /// The lake version that it made.
    pub version: i64,
    pub column_name: String,
    pub expression: String,
    pub predicate: Option<String>,
    /// If it used several models or devices, these list them with commas.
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
    /// How GPUs ran the models, and what the checks of that showed.
    #[serde(default)]
    pub plan: Option<String>,
    #[serde(default)]
    pub frames_checked: Option<i64>,
    #[serde(default)]
    pub agreement: Option<f64>,
}

impl Sidecar {
    /// The frames that are not NULL.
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

impl Entry for Removed {
    type Key = String;

    fn key(&self) -> String {
        self.origin.clone()
    }
}

impl Entry for Segment {
    type Key = Place;

    fn key(&self) -> Place {
        (self.video.clone(), self.first_frame)
    }
}

impl Entry for Sidecar {
    type Key = Place;

    fn key(&self) -> Place {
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
