//! Writes COCO files, one frame at a time.

use super::id::Id;
use super::read::{Dataset, MASKS_MARKER};
use anyhow::Result;
use framelake_analysis::boxes::Detection;
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::mask::{Mask, polygon};
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

/// The form of an object's mask. A crowd's is always plain counts, as in COCO's own files.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Segmentation {
    /// Run lengths as a compressed string
    #[default]
    Rle,
    /// Run lengths as a list
    Counts,
    /// Outlines along the pixels' edges
    Polygons,
}

/// Whether the dataset at `path` is an unedited export, which ends as [`Writer::finish`] ends one. A tool that saves
/// the file lays it out anew.
pub fn is_our_own(path: &Path) -> Result<bool> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(64)))?;
    let mut tail = Vec::new();
    file.read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).contains(&format!(",\n\"info\": {{\"{}\":", MASKS_MARKER.0)))
}

/// Streams annotations to a COCO file, and writes the lists of images and categories at the end.
pub struct Writer<W> {
    out: W,
    segmentation: Segmentation,
    /// The `images` entries so far, or `None` for a list of results, whose images and categories are in another file.
    images: Option<Vec<Value>>,
    /// Each category's id, by its name.
    categories: HashMap<String, Id>,
    /// The number of annotations written so far.
    annotations: usize,
    holds_masks: bool,
    /// The classes that the dataset of these results does not have.
    left_out: BTreeSet<String>,
}

impl<W: Write> Writer<W> {
    /// Starts a dataset, or, if `dataset` is given, a list of results that uses its categories.
    pub fn new(mut out: W, segmentation: Segmentation, dataset: Option<&Dataset>) -> Result<Self> {
        write!(out, "{}[", if dataset.is_some() { "" } else { "{\"annotations\": " })?;
        let categories =
            dataset.iter().flat_map(|dataset| &dataset.categories).map(|(id, name)| (name.clone(), id.clone()));
        let images = dataset.is_none().then(Vec::new);
        let categories = categories.collect();
        Ok(Self {
            out,
            segmentation,
            images,
            categories,
            annotations: 0,
            holds_masks: false,
            left_out: BTreeSet::new(),
        })
    }

    /// Lists a frame as an image, under the name that a PNG export gives it, and returns the image's id.
    pub fn image(&mut self, video: &str, frame: i64, width: u32, height: u32) -> Id {
        let images = self.images.get_or_insert_default();
        let id = images.len() as i64 + 1;
        let name = format!("{video}/{frame:06}.png");
        images.push(json!({ "id": id, "file_name": name, "width": width, "height": height }));
        Id::Number(id)
    }

    /// Writes an annotation for each box.
    pub fn boxes(&mut self, image: &Id, boxes: &[Detection]) -> Result<()> {
        boxes.iter().try_for_each(|found| self.annotation(image, found, None))
    }

    /// Writes an annotation for each region or instance of a mask. The class's number is both its category's name and
    /// id.
    pub fn mask(&mut self, image: &Id, mask: &Mask) -> Result<()> {
        self.holds_masks = true;
        for part in &mask.parts {
            if let Some(class) = part.class.filter(|_| self.images.is_some()) {
                self.categories.insert(class.to_string(), Id::Number(class.into()));
            }
            let alone = Mask { parts: vec![part.clone()], width: mask.width, height: mask.height };
            Detection::of_regions(&alone, &part.class.map_or("object".into(), |class| class.to_string()))
                .iter()
                .try_for_each(|found| self.annotation(image, found, part.instance))?;
        }
        Ok(())
    }

    /// Writes one annotation. A result whose class the dataset lacks is recorded in `left_out` instead.
    fn annotation(&mut self, image: &Id, found: &Detection, instance: Option<i32>) -> Result<()> {
        let is_result = self.images.is_none();
        let next = Id::Number(self.categories.len() as i64 + 1);
        if is_result && !self.categories.contains_key(&found.class) {
            self.left_out.insert(found.class.clone());
            return Ok(());
        }
        self.annotations += 1;
        let mut annotation = json!({
            "id": self.annotations,
            "image_id": image,
            "category_id": self.categories.entry(found.class.clone()).or_insert(next),
            "bbox": [found.rect.x, found.rect.y, found.rect.width, found.rect.height],
            "area": found.area,
            "iscrowd": u8::from(found.crowd),
        });
        let form = if found.crowd && !is_result { Segmentation::Counts } else { self.segmentation };
        let optional = [
            ("score", if is_result { Some(found.confidence()) } else { found.score }.map(Value::from)),
            ("segmentation", found.mask.as_ref().map(|mask| form.encode(mask))),
            ("instance", instance.map(Value::from)),
        ];
        optional
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .for_each(|(key, value)| annotation[key] = value);
        Ok(write!(self.out, "{}\n{annotation}", if self.annotations > 1 { "," } else { "" })?)
    }

    /// Ends the file, and returns the classes that were left out.
    pub fn finish(mut self) -> Result<BTreeSet<String>> {
        write!(self.out, "\n]")?;
        if let Some(images) = self.images {
            let categories = self.categories.iter().map(|(name, id)| json!({ "id": id, "name": name }));
            let categories = Value::from_iter(categories.sorted_by_key(|category| category["id"].as_i64()));
            let info = json!({ MASKS_MARKER.0: if self.holds_masks { MASKS_MARKER.1 } else { "boxes" } });
            write!(
                self.out,
                ",\n\"images\": {},\n\"categories\": {categories},\n\"info\": {info}}}",
                Value::from(images)
            )?;
        }
        writeln!(self.out)?;
        self.out.flush()?;
        Ok(self.left_out)
    }
}

impl Segmentation {
    /// Encodes a mask as the value of an annotation's `segmentation`.
    fn encode(self, mask: &Mask) -> Value {
        let runs = mask.foreground();
        let &Mask { width, height, .. } = mask;
        let counts = match self {
            Self::Polygons if runs.area() > 0 => return json!(polygon::outlines(&runs, width)),
            Self::Counts => runs.transposed(width, height).counts(mask.pixels()).collect(),
            _ => Value::from(Dialect::Coco.encode(&runs, width, height)),
        };
        json!({ "size": [height, width], "counts": counts })
    }
}
