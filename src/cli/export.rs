//! `framelake export`, which writes a column of masks, boxes or images to files for other programs.

use super::console;
use crate::session::{ExportRequest, Session};
use crate::transfer::export;
use anyhow::{Result, bail};
use framelake_analysis::mask::dialect::Dialect;
use framelake_formats::coco::Segmentation;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Export {
    /// A column of masks or boxes, or image
    column: String,
    /// A folder for png and overlay, and a file for rle-csv and coco. An overlay may also be a .mp4, .mov, .mkv, .webm or .avi
    out: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// For rle-csv: rows, kaggle, kaggle-rows or coco [default: rows]
    #[arg(long)]
    dialect: Option<Dialect>,
    /// For png: write 16-bit images of instance numbers
    #[arg(long)]
    instances: bool,
    /// For png: write 8-bit images of class numbers
    #[arg(long, conflicts_with = "instances")]
    classes: bool,
    /// For coco: the form of masks [default: rle]
    #[arg(long, value_enum)]
    segmentation: Option<Segmentation>,
    /// For coco: write a list of results, with the images and ids of this dataset
    #[arg(long, value_name = "FILE", conflicts_with_all = ["predicate", "frames"])]
    dataset: Option<PathBuf>,
    /// For png and overlay: write <OUT>/<video>__<frame>.png, for labelling tools that drop folders
    #[arg(long)]
    flat: bool,
    /// Export only the frames in this CSV file, which has the columns video and frame
    #[arg(long, value_name = "FILE")]
    frames: Option<PathBuf>,
    /// Export only the videos for which this condition on the `videos` table holds
    #[arg(long = "where", value_name = "PREDICATE")]
    predicate: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// <OUT>/<video>/<frame>.png: masks as 0 and 255, and images with their stored values
    Png,
    /// The frames stretched for the eye, with masks in green or by class, or with the boxes that score 0.5 or more
    Overlay,
    /// One row of run-length text for each mask or instance
    RleCsv,
    /// Each box, or each region of a mask, as an annotation
    Coco,
}

impl Export {
    pub async fn run(self, session: &Session) -> Result<()> {
        let is_for_coco = self.segmentation.is_some() || self.dataset.is_some();
        let format = match (self.format, self.dialect, self.instances || self.classes, is_for_coco) {
            (Format::Png, None, false, false) => export::Format::Png,
            (Format::Png, None, true, false) if self.classes => export::Format::ClassPng,
            (Format::Png, None, true, false) => export::Format::LabelPng,
            (Format::Overlay, None, false, false) => export::Format::Overlay,
            (Format::RleCsv, dialect, false, false) => export::Format::RleCsv(dialect.unwrap_or(Dialect::Rows)),
            (Format::Coco, None, false, _) => export::Format::Coco(self.segmentation.unwrap_or_default(), self.dataset),
            _ => bail!(
                "--dialect goes with --format rle-csv, --instances and --classes with png, and --segmentation and --dataset with coco"
            ),
        };
        let request = ExportRequest {
            column: &self.column,
            predicate: self.predicate.as_deref(),
            frames: self.frames.as_deref(),
            out: &self.out,
            flat: self.flat,
            format,
        };
        let exported = session.export(request).await?;
        if exported.unlabelled > 0 {
            tracing::warn!("{} frames have no value in '{}', and are left out", exported.unlabelled, self.column);
        }
        console::print(format!("wrote {} frames to {}", exported.frames, self.out.display()))
    }
}
