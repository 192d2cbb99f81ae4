//! Reads labelme's JSON files, of which there is one for each image.

use crate::coco::{Annotation, Dataset, Picture};
use crate::files::{extension, read_text};
use crate::mask_png::{self, Values};
use crate::tree::{self, relative_name};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use framelake_analysis::boxes::Rect;
use framelake_analysis::mask::{Mask, Runs, pixel_count, polygon};
use itertools::Itertools;
use serde::Deserialize;
use std::f64::consts::TAU;
use std::path::Path;

/// A circle is drawn as a polygon with this many corners.
const CIRCLE_CORNERS: u32 = 180;
/// Shapes with these labels are no objects, and erase those that were drawn before them.
const ERASERS: [&str; 2] = ["_background_", "__ignore__"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    shapes: Vec<Shape>,
    image_path: String,
    image_width: u32,
    image_height: u32,
}

#[derive(Deserialize)]
struct Shape {
    label: String,
    points: Vec<[f64; 2]>,
    /// The oldest files have only polygons, and do not say so.
    shape_type: Option<String>,
    /// Shapes with one label and one group are the pieces of one object.
    group_id: Option<i64>,
    /// A PNG in base64, whose top left pixel lies at the first point.
    mask: Option<String>,
}

/// Whether the file is labelme's, going by its keys.
pub fn is_label_file(path: &Path) -> bool {
    let has_keys = |text: String| ["\"shapes\"", "\"imagePath\""].iter().all(|key| text.contains(key));
    extension(path) == "json" && read_text(path).is_ok_and(has_keys)
}

/// Reads the file at `path`, or all below it. A file that cannot be read is added to `failures`.
pub fn read(path: &Path, failures: &mut Vec<anyhow::Error>) -> Result<Dataset> {
    let root = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let files: Vec<_> = tree::files(path).filter_ok(|file| extension(file) == "json").try_collect()?;
    let read = |file: &Path| read_file(root, file).with_context(|| file.display().to_string());
    let (pictures, unread): (_, Vec<_>) = files.iter().map(|file| read(file)).partition_result();
    failures.extend(unread);
    Ok(Dataset::of_pictures(pictures))
}

fn read_file(root: &Path, path: &Path) -> Result<Picture> {
    let File { shapes, image_path, image_width: width, image_height: height } =
        serde_json::from_str(&read_text(path)?).context("it is not labelme's JSON")?;
    pixel_count(width, height)?;
    let object_of = |(at, shape): &(usize, &Shape)| (shape.label.clone(), shape.group_id.ok_or(*at));
    let (erasers, drawn): (Vec<_>, Vec<_>) =
        shapes.iter().enumerate().partition(|(_, shape)| ERASERS.contains(&shape.label.as_str()));
    let erased: Vec<_> =
        erasers.iter().map(|&(at, shape)| anyhow::Ok((at, shape.pixels(width, height)?))).try_collect()?;
    let left_of = |&(at, shape): &(usize, &Shape)| {
        let later = erased.iter().filter(|(position, _)| *position > at);
        anyhow::Ok(later.fold(shape.pixels(width, height)?, |own, (_, eraser)| own.combine(eraser, |a, b| a && !b)))
    };
    let objects = drawn.into_iter().into_group_map_by(object_of).into_values().sorted_by_key(|own| own[0].0);
    let annotation = |pieces: Vec<(usize, &Shape)>| {
        let (_, first) = pieces[0];
        let class = first.label.split_whitespace().join(" ");
        ensure!(!class.is_empty(), "a shape has no label");
        let pixels: Vec<Runs> = pieces.iter().map(left_of).try_collect()?;
        let runs: Runs = pixels.iter().flat_map(Runs::iter).collect();
        ensure!(runs.area() > 0, "a shape '{class}' covers no pixel");
        let is_box = pieces.len() == 1 && first.shape_type.as_deref() == Some("rectangle");
        let rect = if is_box { Rect::of_points(&first.points) } else { Rect::of_runs(&runs, width) };
        Ok(Annotation::of_box(class, None, rect).with_mask(Mask::plain(width, height, runs)))
    };
    let image = image_path.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = relative_name(root, &path.with_file_name(image));
    Ok(Picture::new(name, Some([width, height]), objects.map(annotation).try_collect()?))
}

impl Shape {
    fn pixels(&self, width: u32, height: u32) -> Result<Runs> {
        let corners = match (self.shape_type.as_deref().unwrap_or("polygon"), &self.points[..], &self.mask) {
            ("polygon", [_, _, _, ..], _) => self.points.clone(),
            ("rectangle", [_, _, ..], _) => Rect::of_points(&self.points).rotated_corners(0.0).to_vec(),
            ("circle", &[[x, y], [edge_x, edge_y]], _) => {
                let radius = (edge_x - x).hypot(edge_y - y);
                let angles = (0..CIRCLE_CORNERS).map(|corner| TAU * f64::from(corner) / f64::from(CIRCLE_CORNERS));
                angles.map(|angle| [x + radius * angle.cos(), y + radius * angle.sin()]).collect()
            }
            ("mask", &[[left, top], _], Some(text)) => {
                let patch = mask_png::decode(&BASE64_STANDARD.decode(text)?, Values::Instances)?;
                let fits =
                    |start: f64, side: u32, all: u32| start >= 0.0 && start.floor() + f64::from(side) <= all.into();
                ensure!(
                    fits(left, patch.width, width) && fits(top, patch.height, height),
                    "a mask lies outside the image"
                );
                let start = |y: u32| (top as u32 + y) * width + left as u32;
                let pixels = patch.foreground();
                return Ok(pixels
                    .by_row(patch.width)
                    .map(|(y, own)| start(y) + own.start..start(y) + own.end)
                    .collect());
            }
            (kind, points, _) => {
                bail!("the shape '{}' is a {kind} of {} point(s), which has no area", self.label, points.len())
            }
        };
        polygon::fill(corners.as_flattened(), width, height)
    }
}
