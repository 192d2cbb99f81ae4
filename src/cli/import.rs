//! `framelake import`, which reads label files into a column, and the options for such files that `correct` shares with
//! it.

use super::parsers::positive;
use super::{console, events, status};
use crate::session::Session;
use crate::transfer::import::{self, Conventions, ImportTarget, Imported, Naming, ObjectFormat, ObjectOptions};
use anyhow::{Result, bail, ensure};
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::messages::listing;
use framelake_formats::classes::Classes;
use framelake_formats::{extension, labelme, tree, yolo};
use serde_json::json;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Import {
    /// A new column, or one that was imported before
    column: String,
    /// A folder or file of PNG masks, of circles, or from labelme or YOLO; a CSV file of masks; or a COCO file
    path: PathBuf,
    #[command(flatten)]
    files: Files,
}

// The options that say how label files are read. A doc comment here would become help text.
#[derive(clap::Args)]
pub struct Files {
    /// [default: as the files' extensions and contents say]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// For rle-csv: rows, kaggle, kaggle-rows or coco, if the file does not say
    #[arg(long)]
    dialect: Option<Dialect>,
    /// For png, coco, labelme and yolo: what a name such as shot/000012.png means, if it could be either
    #[arg(long, value_enum)]
    names: Option<Naming>,
    /// For circles: the scale that they were measured with [default: each video's own]
    #[arg(long, value_parser = positive)]
    mm_per_px: Option<f64>,
    /// For circles: the table's number for a video's first frame [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    first_frame: Option<i64>,
    /// For coco: the dataset whose ids a list of results uses
    #[arg(long, value_name = "FILE")]
    dataset: Option<PathBuf>,
    /// For coco, labelme and yolo: an image with no annotation was not looked at, and is not known to be empty
    #[arg(long, conflicts_with = "dataset")]
    skip_empty: bool,
    /// For coco, labelme and yolo: store masks with an instance for each object, and not boxes
    #[arg(long)]
    masks: bool,
    /// Store masks with classes, numbered in the order of these names. Alone, it takes the files' own numbers, such as a PNG's values
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1)]
    classes: Option<Vec<String>>,
    /// For png: each value is one object, even if it lies in several places
    #[arg(long, conflicts_with = "classes")]
    instances: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Masks or label images, named as `export` names them or as the frames' source files
    Png,
    /// One row of run-length text for each mask or instance
    RleCsv,
    /// One row for each fragment, with its centre and diameter in mm, and y from the bottom edge
    Circles,
    /// Boxes with their classes, scores and masks
    Coco,
    /// labelme's JSON file for each image
    Labelme,
    /// YOLO's text file for each image, with boxes or polygons
    Yolo,
}

impl Format {
    /// The format of a file or a folder. PNG files that have YOLO's labels of their names are images, and no masks.
    fn of(path: &Path) -> Self {
        let files: Vec<PathBuf> = tree::files(path).flatten().collect();
        let stems = |is_wanted: fn(&Path) -> bool| -> HashSet<_> {
            files.iter().filter(|file| is_wanted(file)).map(|file| file.file_stem()).collect()
        };
        let pictures = stems(|file| extension(file) == "png");
        let texts = stems(yolo::is_label_file);
        match extension(path).as_str() {
            "csv" | "xlsx" => Self::RleCsv,
            _ if files.iter().any(|file| labelme::is_label_file(file)) => Self::Labelme,
            "json" => Self::Coco,
            _ if !texts.is_disjoint(&pictures) || (pictures.is_empty() && !texts.is_empty()) => Self::Yolo,
            _ => Self::Png,
        }
    }
}

impl Import {
    pub async fn run(self, session: &Session) -> Result<()> {
        self.files.import(session, &self.column, &self.path, ImportTarget::Column).await
    }
}

impl Files {
    /// Checks that the options suit the format, imports the files, and prints the counts.
    pub async fn import(self, session: &Session, column: &str, path: &Path, target: ImportTarget<'_>) -> Result<()> {
        let format = self.format.unwrap_or_else(|| Format::of(path));
        ensure!(!self.instances || matches!(format, Format::Png), "--instances goes with --format png");
        let conventions = Conventions { mm_per_px: self.mm_per_px, first_frame: self.first_frame.unwrap_or(0) };
        let has_conventions = self.mm_per_px.is_some() || self.first_frame.is_some();
        let is_for_coco = self.dataset.is_some() || self.skip_empty || self.masks;
        let objects = |format| {
            let dataset = self.dataset.clone();
            let Self { names: naming, skip_empty, masks: as_masks, .. } = self;
            import::Format::Objects(ObjectOptions { format, naming, dataset, skip_empty, as_masks })
        };
        let format = match (format, self.dialect, self.names, has_conventions, is_for_coco) {
            (Format::Png, None, naming, false, false) => import::Format::Png(naming, self.instances),
            (Format::RleCsv, dialect, None, false, false) => import::Format::RleCsv(dialect),
            (Format::Circles, None, None, _, false) if self.classes.is_none() => import::Format::Circles(conventions),
            (Format::Coco, None, _, false, _) => objects(ObjectFormat::Coco),
            (Format::Labelme, None, _, false, _) if self.dataset.is_none() => objects(ObjectFormat::Labelme),
            (Format::Yolo, None, _, false, _) if self.dataset.is_none() => objects(ObjectFormat::Yolo),
            _ => bail!(
                "--dialect goes with --format rle-csv, --mm-per-px and --first-frame with circles, --dataset with coco, \
                --skip-empty and --masks with coco, labelme or yolo, and --names with those or png. Circles have no --classes"
            ),
        };
        let classes = self.classes.as_deref().map(Classes::new).transpose()?;
        report(session, column, session.import_files(column, path, format, classes, target).await?).await
    }
}

/// Prints an import's counts and failures.
pub async fn report(session: &Session, column: &str, imported: Imported) -> Result<()> {
    let Imported { type_name, frames, with_instances, videos, replaced, failures } = imported;
    events::result(json!({ "frames": frames }));
    failures.iter().for_each(console::report);
    if !videos.is_empty() {
        tracing::info!("the labels are of {}", listing(&videos));
    }
    let what = match type_name.as_str() {
        "circles" => format!("circles imported for {frames} frames"),
        "boxes" => format!("boxes imported for {frames} frames, {} of them as empty", frames - with_instances),
        _ => format!("{frames} masks imported, {with_instances} with instances"),
    };
    console::print(format!("{column}: {what}, {replaced} in place of others"))?;
    status::warn_of_dependents(session, &[column]).await?;
    ensure!(failures.is_empty(), "{} could not be imported", failures.len());
    Ok(())
}
