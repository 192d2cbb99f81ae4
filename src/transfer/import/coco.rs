//! Imports boxes, or masks, from a COCO file. labelme's and YOLO's files are first read as one.

use super::label::Label;
use crate::transfer::matching::{FrameId, FrameIndex, Naming};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::{Mask, Part, Runs};
use framelake_formats::classes::Classes;
use framelake_formats::coco::{Dataset, Picture};
use framelake_formats::{labelme, yolo};
use framelake_lake::entries::Video;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The kinds of file that list objects with their classes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ObjectFormat {
    Coco,
    Labelme,
    Yolo,
}

/// The user's options for an import of such files.
pub struct Options {
    pub format: ObjectFormat,
    /// What a name such as `shot/000012.png` means, if the user has said.
    pub naming: Option<Naming>,
    /// The file whose ids a list of results uses.
    pub dataset: Option<PathBuf>,
    /// Whether an image with no annotation counts as not looked at, rather than as empty.
    pub skip_empty: bool,
    /// Whether to store a mask for each frame instead of boxes.
    pub as_masks: bool,
}

/// One frame's annotations, to be stored as boxes.
pub struct Boxes {
    file: Arc<Path>,
    /// The COCO images that match the frame. More than one is an error.
    pictures: Vec<Picture>,
    /// Whether framelake exported the file from masks. Objects with no instance number were then the regions of a plain
    /// mask.
    is_export_of_masks: bool,
}

/// One frame's annotations, to be stored as a mask, with the class numbering if there is one.
pub struct AsMask(pub Boxes, pub Option<Classes>);

/// Reads a dataset, or a list of results together with its dataset.
pub fn read(
    path: &Path,
    options: &Options,
    classes: Option<&Classes>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<Dataset> {
    let mut dataset = match (options.format, &options.dataset) {
        (ObjectFormat::Coco, Some(dataset)) => Dataset::read(dataset)?.with_results(path)?,
        (ObjectFormat::Coco, None) => Dataset::read(path)?,
        (ObjectFormat::Labelme, _) => labelme::read(path, failures)?,
        (ObjectFormat::Yolo, _) => yolo::read(path, classes.map(Classes::names).unwrap_or_default(), failures)?,
    };
    dataset.pictures.retain(|picture| !options.skip_empty || !picture.annotations.is_empty());
    ensure!(!dataset.pictures.is_empty() || !failures.is_empty(), "{}: it has no image to import", path.display());
    let crowds = dataset.pictures.iter().flat_map(|picture| &picture.annotations).filter(|one| one.is_crowd()).count();
    if crowds > 0 {
        tracing::warn!(
            "{crowds} annotation(s) have iscrowd set, so they are no objects to score, to train on or to follow"
        );
    }
    Ok(dataset)
}

/// Matches the dataset's images to frames. An image that matches none is added to `failures`.
pub fn find(
    path: &Path,
    dataset: Dataset,
    frames: &FrameIndex<'_>,
    naming: Option<Naming>,
    failures: &mut Vec<anyhow::Error>,
) -> Result<BTreeMap<FrameId, Boxes>> {
    let file = Arc::<Path>::from(path);
    let mut found = BTreeMap::new();
    let matches =
        frames.of_files(&dataset.pictures.iter().map(|picture| picture.file_name.as_str()).collect_vec(), naming);
    for (picture, frame) in dataset.pictures.into_iter().zip(matches.with_context(|| path.display().to_string())?) {
        let empty = || Boxes { file: file.clone(), pictures: vec![], is_export_of_masks: dataset.holds_masks };
        match frame {
            Ok(frame) => found.entry(frame).or_insert_with(empty).pictures.push(picture),
            Err(error) => failures.push(error.context(path.display().to_string())),
        }
    }
    Ok(found)
}

impl Boxes {
    /// The file and the image, for error messages.
    fn description(&self) -> String {
        format!("{}: the image '{}'", self.file.display(), self.pictures[0].file_name)
    }
}

impl Label for Boxes {
    type Cell = Vec<Detection>;

    fn decode(&self, video: &Video) -> Result<Self::Cell> {
        if let Some(other) = self.pictures.get(1) {
            bail!("{}: it is the same frame as '{}'", self.description(), other.file_name);
        }
        self.pictures[0].boxes(video.width as u32, video.height as u32).with_context(|| self.description())
    }
}

impl Label for AsMask {
    type Cell = Mask;

    fn decode(&self, video: &Video) -> Result<Mask> {
        let Self(source, classes) = self;
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for (number, (found, annotation)) in (1..)
            .zip(source.decode(video)?.iter().zip(&source.pictures[0].annotations).filter(|(found, _)| !found.crowd))
        {
            let mask = found
                .mask
                .as_ref()
                .with_context(|| format!("{}: an annotation has no segmentation", source.description()))?;
            let instance = if source.is_export_of_masks { annotation.instance } else { Some(number) };
            let class = match classes {
                Some(classes) => Some(classes.number(&found.class).with_context(|| source.description())?),
                None => Classes::default().number(&found.class).ok().filter(|_| source.is_export_of_masks),
            };
            parts.entry((class, instance)).or_default().extend(mask.foreground().iter());
        }
        let parts =
            parts.into_iter().map(|((class, instance), runs)| Part { class, instance, runs: Runs::from_iter(runs) });
        Ok(Mask::of_parts(video.width as u32, video.height as u32, parts))
    }
}
