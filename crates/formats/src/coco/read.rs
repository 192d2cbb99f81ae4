//! Reads COCO files, with the areas and pixels that pycocotools gives them.

use super::{Id, MASKS};
use crate::read_text;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::{Detection, Rect};
use framelake_analysis::mask::dialect::Dialect;
use framelake_analysis::mask::{Mask, Runs, polygon};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::path::Path;

pub struct Dataset {
    pub pictures: Vec<Picture>,
    pub categories: HashMap<Id, String>,
    /// It is an export of a column of masks.
    pub holds_masks: bool,
}

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    info: Value,
    images: Vec<Picture>,
    #[serde(alias = "annotation")]
    annotations: Vec<Annotation>,
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

#[derive(Deserialize)]
pub struct Picture {
    pub id: Id,
    #[serde(alias = "filename")]
    pub file_name: String,
    width: Option<f64>,
    height: Option<f64>,
    #[serde(skip)]
    pub annotations: Vec<Annotation>,
}

#[derive(Deserialize)]
pub struct Annotation {
    image_id: Id,
    category_id: Id,
    bbox: Option<Vec<f64>>,
    segmentation: Option<Outline>,
    area: Option<f64>,
    iscrowd: Option<Flag>,
    score: Option<f64>,
    /// Only in an export of masks that had instances.
    pub instance: Option<i32>,
    #[serde(default)]
    attributes: Value,
    #[serde(skip)]
    pub class: String,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a segmentation must be a list of polygons, or have size and counts")]
enum Outline {
    Polygons(Vec<Vec<f64>>),
    Polygon(Vec<f64>),
    Runs { size: [u32; 2], counts: Counts },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Counts {
    Compressed(String),
    Plain(Vec<i64>),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "iscrowd must be 0 or 1")]
enum Flag {
    Bool(bool),
    Number(f64),
}

/// Some tools list a parent category that is never used, under the name of a real one.
fn by_id(categories: Vec<Category>, used: &HashSet<&Id>) -> Result<HashMap<Id, String>> {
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
                by_id(categories, &annotations.iter().map(|annotation| &annotation.category_id).collect())?;
            Self { pictures: images, categories, holds_masks: info[MASKS.0] == MASKS.1 }.with(annotations)
        };
        read().with_context(|| path.display().to_string())
    }

    /// With the results in a file in place of its own annotations. An image that has none was found empty.
    pub fn with_results(self, path: &Path) -> Result<Self> {
        let read = || {
            let text = read_text(path)?;
            ensure!(!text.trim_start().starts_with('{'), "it is a whole dataset, so it needs no --dataset");
            let results: Vec<Annotation> = serde_json::from_str(&text).context("it is not COCO's JSON")?;
            ensure!(results.iter().all(|result| result.score.is_some()), "a result has no score");
            let area = |result: &Annotation| result.bbox.as_ref().and_then(|bbox| Some(bbox.get(2)? * bbox.get(3)?));
            Self { holds_masks: false, ..self }
                .with(results.into_iter().map(|result| Annotation { area: area(&result), ..result }).collect())
        };
        read().with_context(|| path.display().to_string())
    }

    fn with(mut self, annotations: Vec<Annotation>) -> Result<Self> {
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
    /// For a frame of this size.
    pub fn boxes(&self, width: u32, height: u32) -> Result<Vec<Detection>> {
        let stated = [self.width.unwrap_or(width.into()), self.height.unwrap_or(height.into())];
        ensure!(
            stated == [width, height].map(f64::from),
            "it is {}x{}, but its frame is {width}x{height}",
            stated[0],
            stated[1]
        );
        let image_id = if let Id::Number(number) = self.id { Some(number) } else { None };
        self.annotations
            .iter()
            .map(|annotation| Ok(Detection { image_id, ..annotation.detection(width, height)? }))
            .collect()
    }
}

impl Annotation {
    /// CVAT, known by its attributes, calls every mask that was painted with a brush a crowd.
    pub fn is_crowd(&self) -> bool {
        matches!(self.iscrowd, Some(Flag::Bool(true) | Flag::Number(1.0..))) && self.attributes["occluded"].is_null()
    }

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
                let corners = rect.corners_turned(degrees);
                let edge = |axis: usize, pick: fn(f64, f64) -> f64| {
                    corners.iter().map(|corner| corner[axis]).fold(corners[0][axis], pick)
                };
                let edges = [edge(0, f64::min), edge(1, f64::min), edge(0, f64::max), edge(1, f64::max)];
                (Rect::between(edges), Some(polygon::fill(corners.as_flattened(), width, height)?))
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

impl Outline {
    /// None for a list with no polygon of three corners, which stands for no segmentation.
    fn runs(&self, width: u32, height: u32) -> Result<Option<Runs>> {
        let polygons = match self {
            Self::Polygons(polygons) => &polygons[..],
            Self::Polygon(polygon) => std::slice::from_ref(polygon),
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
