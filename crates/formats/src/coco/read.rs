//! Reads COCO files, with the areas and pixels that pycocotools gives them.

use super::id::Id;
use crate::files::read_text;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::{Detection, Rect};
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::mask::{Mask, Runs, polygon};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// The key under `info` that marks an export of a column of masks, and its value.
pub(super) const MASKS_MARKER: (&str, &str) = ("framelake", "masks");

/// A checked COCO dataset, with each annotation attached to its image.
pub struct Dataset {
    pub pictures: Vec<Picture>,
    /// Each category's name, by its id.
    pub categories: HashMap<Id, String>,
    /// Whether the file is framelake's export of a column of masks.
    pub holds_masks: bool,
}

/// The top-level object of a dataset's JSON file.
#[derive(Deserialize)]
struct File {
    #[serde(default)]
    info: Value,
    images: Vec<Picture>,
    #[serde(alias = "annotation")]
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

/// An entry of COCO's `categories`.
#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

/// An entry of COCO's `images`, with the annotations on that image.
#[derive(Deserialize)]
pub struct Picture {
    pub id: Id,
    #[serde(alias = "filename")]
    pub file_name: String,
    width: Option<f64>,
    height: Option<f64>,
    #[serde(skip)]
    pub annotations: Vec<Annotation>,
    /// Whether the annotations' coordinates are shares of the frame's width and height, as YOLO's are.
    #[serde(skip)]
    is_normalised: bool,
}

/// An entry of COCO's `annotations`, or of a list of results: one object in one image.
#[derive(Clone, Deserialize)]
pub struct Annotation {
    image_id: Id,
    category_id: Id,
    bbox: Option<Vec<f64>>,
    segmentation: Option<SegmentationJson>,
    area: Option<f64>,
    iscrowd: Option<CrowdFlag>,
    score: Option<f64>,
    /// The instance number, which only framelake's export of masks with instances has.
    pub instance: Option<i32>,
    /// CVAT's extra fields, such as `rotation` and `occluded`.
    #[serde(default)]
    attributes: Value,
    /// The name of the annotation's category, filled in after parsing.
    #[serde(skip)]
    pub class: String,
}

/// The forms that an annotation's `segmentation` can take.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a segmentation must be a list of polygons, or have size and counts")]
enum SegmentationJson {
    Polygons(Vec<Vec<f64>>),
    Polygon(Vec<f64>),
    Runs {
        size: [u32; 2],
        counts: Counts,
    },
    /// The pixels of an object that another kind of file has given.
    #[serde(skip)]
    Drawn(Mask),
}

/// The run lengths of COCO's RLE, as a compressed string or as a list.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Counts {
    Compressed(String),
    Plain(Vec<i64>),
}

/// The value of `iscrowd`, which tools write as a boolean or as a number.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "iscrowd must be 0 or 1")]
enum CrowdFlag {
    Bool(bool),
    Number(f64),
}

/// Maps each category's id to its name, which must be unique among the `used` ids.
///
/// Some tools list a parent category that is never used, under the name of a real one.
fn category_names(categories: Vec<Category>, used: &HashSet<&Id>) -> Result<HashMap<Id, String>> {
    let mut ids = HashMap::new();
    for Category { id, name } in categories.into_iter().sorted_by_key(|category| used.contains(&category.id)) {
        let name = name.split_whitespace().join(" ");
        ensure!(!name.is_empty(), "the category {id} has no name");
        ensure!(
            ids.insert(name.clone(), id).is_none_or(|other| !used.contains(&other)),
            "the name of the category '{name}' is given twice"
        );
    }
    Ok(ids.into_iter().map(|(name, id)| (id, name)).collect())
}

impl Dataset {
    /// The images of another kind of label file.
    pub(crate) fn of_pictures(pictures: Vec<Picture>) -> Self {
        Self { pictures, categories: HashMap::new(), holds_masks: false }
    }

    /// Reads and checks a dataset file. A bare list of results is refused.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let text = read_text(path)?;
            ensure!(
                !text.trim_start().starts_with('['),
                "it is a list of results, which names images and classes by id alone: pass the file that has those as --dataset"
            );
            let File { info, images, annotations, categories } =
                serde_json::from_str(&text).context("it is not COCO's JSON")?;
            if let Some(id) = images.iter().map(|picture| &picture.id).duplicates().next() {
                bail!("two images have the id {id}");
            }
            if let Some(category) = categories.iter().duplicates_by(|category| &category.id).next() {
                bail!("the id of the category '{}' is given twice", category.name);
            }
            let categories =
                category_names(categories, &annotations.iter().map(|annotation| &annotation.category_id).collect())?;
            Self { pictures: images, categories, holds_masks: info[MASKS_MARKER.0] == MASKS_MARKER.1 }
                .with_annotations(annotations)
        };
        read().with_context(|| path.display().to_string())
    }

    /// Replaces the dataset's annotations with the list of results at `path`. An image with no result was found empty.
    pub fn with_results(self, path: &Path) -> Result<Self> {
        let read = || {
            let text = read_text(path)?;
            ensure!(!text.trim_start().starts_with('{'), "it is a whole dataset, so it needs no --dataset");
            let results: Vec<Annotation> = serde_json::from_str(&text).context("it is not COCO's JSON")?;
            ensure!(results.iter().all(|result| result.score.is_some()), "a result has no score");
            let area = |result: &Annotation| result.bbox.as_ref().and_then(|bbox| Some(bbox.get(2)? * bbox.get(3)?));
            Self { holds_masks: false, ..self }.with_annotations(
                results.into_iter().map(|result| Annotation { area: area(&result), ..result }).collect(),
            )
        };
        read().with_context(|| path.display().to_string())
    }

    /// Attaches each annotation to its image, and gives it its category's name.
    fn with_annotations(mut self, annotations: Vec<Annotation>) -> Result<Self> {
        let numbers = annotations.iter().flat_map(|annotation| annotation.bbox.iter().flatten());
        ensure!(
            !(numbers.clone().all(|&number| number <= 1.0) && numbers.clone().any(|number| number.fract() > 0.0)),
            "its boxes look like shares of the image, but COCO's are in pixels"
        );
        let mut by_image = HashMap::<Id, Vec<Annotation>>::new();
        for annotation in annotations {
            let id = &annotation.category_id;
            let class = self
                .categories
                .get(id)
                .with_context(|| format!("an annotation has the category {id}, which is not listed"))?;
            by_image
                .entry(annotation.image_id.clone())
                .or_default()
                .push(Annotation { class: class.clone(), ..annotation });
        }
        self.pictures
            .iter_mut()
            .for_each(|picture| picture.annotations = by_image.remove(&picture.id).unwrap_or_default());
        match by_image.keys().map(Id::to_string).min() {
            Some(id) => bail!("an annotation is on the image {id}, which is not listed"),
            None => Ok(self),
        }
    }
}

impl Picture {
    /// An image of another kind of label file. With no `size`, its coordinates are shares of its frame's.
    pub(crate) fn new(file_name: String, size: Option<[u32; 2]>, annotations: Vec<Annotation>) -> Self {
        let [width, height] = [0, 1].map(|axis| size.map(|size| size[axis].into()));
        Self { id: Id::Text(file_name.clone()), file_name, width, height, annotations, is_normalised: size.is_none() }
    }

    /// The image's annotations as detections on a frame of this size, which must match any size that the file states.
    pub fn boxes(&self, width: u32, height: u32) -> Result<Vec<Detection>> {
        let stated = [self.width.unwrap_or(width.into()), self.height.unwrap_or(height.into())];
        ensure!(
            stated == [width, height].map(f64::from),
            "it is {}x{}, but its frame is {width}x{height}",
            stated[0],
            stated[1]
        );
        let image_id = if let Id::Number(number) = self.id { Some(number) } else { None };
        let detection = |annotation: &Annotation| match self.is_normalised {
            true => annotation.clone().scaled([width, height]).detection(width, height),
            false => annotation.detection(width, height),
        };
        self.annotations.iter().map(|annotation| Ok(Detection { image_id, ..detection(annotation)? })).collect()
    }
}

impl Annotation {
    /// An object of another kind of label file, with its box.
    pub(crate) fn of_box(class: String, score: Option<f64>, Rect { x, y, width, height }: Rect) -> Self {
        Self {
            image_id: Id::Number(0),
            category_id: Id::Number(0),
            bbox: Some(vec![x, y, width, height]),
            segmentation: None,
            area: None,
            iscrowd: None,
            score,
            instance: None,
            attributes: Value::Null,
            class,
        }
    }

    /// Gives the object the outline `x y x y ...`.
    pub(crate) fn with_polygon(self, corners: Vec<f64>) -> Self {
        Self { segmentation: Some(SegmentationJson::Polygon(corners)), ..self }
    }

    pub(crate) fn with_mask(self, mask: Mask) -> Self {
        Self { segmentation: Some(SegmentationJson::Drawn(mask)), ..self }
    }

    pub fn has_outline(&self) -> bool {
        self.segmentation.is_some()
    }

    /// Multiplies each x of the box and of a polygon by the first factor, and each y by the second.
    fn scaled(mut self, factors: [u32; 2]) -> Self {
        let corners =
            if let Some(SegmentationJson::Polygon(corners)) = &mut self.segmentation { Some(corners) } else { None };
        for numbers in self.bbox.iter_mut().chain(corners) {
            numbers.iter_mut().zip(factors.iter().cycle()).for_each(|(number, &factor)| *number *= f64::from(factor));
        }
        self
    }

    /// Whether the annotation is a crowd. CVAT, known by its attributes, marks every mask that was painted with a brush
    /// as a crowd, so its flag is ignored.
    pub fn is_crowd(&self) -> bool {
        matches!(self.iscrowd, Some(CrowdFlag::Bool(true) | CrowdFlag::Number(1.0..)))
            && self.attributes["occluded"].is_null()
    }

    /// Converts the annotation for a frame of this size. A box that CVAT rotated becomes its bounding box and a mask.
    fn detection(&self, width: u32, height: u32) -> Result<Detection> {
        let runs = self.segmentation.as_ref().map(|outline| outline.runs(width, height)).transpose()?.flatten();
        let rect = match (self.bbox.as_deref().unwrap_or_default(), &runs) {
            (&[x, y, width, height], _) if width.min(height) >= 0.0 => Rect { x, y, width, height },
            ([], Some(runs)) => Rect::of_runs(runs, width),
            ([], None) => bail!("an annotation has neither a bbox nor a segmentation"),
            (other, _) => bail!("the bbox {other:?} is not x, y, width and height"),
        };
        let (rect, runs) = match self.attributes["rotation"].as_f64().filter(|degrees| degrees % 180.0 != 0.0) {
            Some(degrees) if runs.is_none() => {
                let corners = rect.rotated_corners(degrees);
                (Rect::of_points(&corners), Some(polygon::fill(corners.as_flattened(), width, height)?))
            }
            _ => (rect, runs),
        };
        let touches = rect.x <= width.into() && rect.y <= height.into() && rect.edges()[2].min(rect.edges()[3]) >= 0.0;
        ensure!(touches || self.score.is_some(), "a bbox lies outside the frame");
        ensure!(rect.edges().iter().all(|edge| edge.abs() < 1e9), "a bbox lies far outside the frame");
        ensure!(self.score.is_none_or(|score| (0.0..=1.0).contains(&score)), "a score is not from 0 to 1");
        // Some labelling tools write an area of 0 for every object.
        let stated = self.area.filter(|&area| area > 0.0);
        Ok(Detection {
            area: stated.or(runs.as_ref().map(|runs| runs.area().into())).unwrap_or(rect.area()),
            crowd: self.is_crowd(),
            mask: runs.map(|runs| Mask::plain(width, height, runs)),
            ..Detection::new(&self.class, self.score, rect)
        })
    }
}

impl SegmentationJson {
    /// Rasterises the segmentation. Returns `None` for a list with no polygon of three corners, which stands for no
    /// segmentation.
    fn runs(&self, width: u32, height: u32) -> Result<Option<Runs>> {
        let polygons = match self {
            Self::Polygons(polygons) => &polygons[..],
            Self::Polygon(polygon) => std::slice::from_ref(polygon),
            Self::Drawn(mask) => return Ok(Some(mask.foreground().into_owned())),
            Self::Runs { size, counts } => {
                ensure!(
                    *size == [height, width],
                    "a mask is {}x{}, but its frame is {width}x{height}",
                    size[1],
                    size[0]
                );
                return Ok(Some(match counts {
                    Counts::Compressed(text) => Dialect::Coco.decode(text, width, height)?,
                    Counts::Plain(counts) => {
                        Runs::from_columns(&Runs::from_counts(counts.iter().copied(), width * height)?, width, height)?
                    }
                }));
            }
        };
        let pieces =
            polygons.iter().filter(|corners| corners.len() >= 6).map(|corners| polygon::fill(corners, width, height));
        let pieces: Vec<Runs> = pieces.try_collect()?;
        Ok((!pieces.is_empty()).then(|| pieces.iter().flat_map(Runs::iter).collect()))
    }
}
