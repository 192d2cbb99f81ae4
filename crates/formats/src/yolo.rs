//! Reads YOLO's text files, of which there is one for each image. A line is an object: its class's number from 0, then
//! its box or its polygon in shares of the image's size, and perhaps a score.

use crate::coco::{Annotation, Dataset, Picture};
use crate::files::{extension, read_text};
use crate::tree::{self, relative_name};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::Rect;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The files that name the classes, one for each line.
const LISTS: [&str; 2] = ["classes.txt", "obj.names"];
/// Ultralytics' descriptions of a dataset, which name them too.
const DESCRIPTIONS: [&str; 2] = ["data.yaml", "dataset.yaml"];
/// The names are looked for in the labels' folder, and in this many above it, as from `labels/train`.
const FOLDERS_ABOVE: usize = 2;
/// Exports have these text files beside the labels.
const OTHER_STEMS: [&str; 6] = ["classes", "train", "val", "valid", "test", "readme"];
/// Rounding may put a coordinate this far outside the image.
const SLACK: f64 = 0.05;

#[derive(Deserialize)]
struct Description {
    names: Names,
    kpt_shape: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    Listed(Vec<String>),
    Numbered(BTreeMap<usize, String>),
}

/// Whether the file may hold an image's labels, going by its name.
pub fn is_label_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    extension(path) == "txt" && !OTHER_STEMS.contains(&name.split('.').next().unwrap_or_default())
}

/// Reads the file at `path`, or all below it. A file that cannot be read is added to `failures`.
///
/// The classes have the names that the dataset gives them, or else the `given` ones, or else their numbers from 1.
pub fn read(path: &Path, given: &[String], failures: &mut Vec<anyhow::Error>) -> Result<Dataset> {
    let root = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let names = class_names(root)?.unwrap_or_else(|| given.iter().cloned().enumerate().collect());
    let files: Vec<PathBuf> = tree::files(path).filter_ok(|file| is_label_file(file)).try_collect()?;
    let read = |file: &PathBuf| {
        let text = read_text(file)?;
        let lines = (1..).zip(text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()));
        let objects = lines.map(|(number, line)| object(line, &names).with_context(|| format!("object {number}")));
        // The name gets an image's extension, so that a dot in its stem is kept.
        anyhow::Ok(Picture::new(relative_name(root, &file.with_extension("png")), None, objects.try_collect()?))
    };
    let all = files.iter().map(|file| read(file).with_context(|| file.display().to_string()));
    let (pictures, unread): (_, Vec<_>) = all.partition_result();
    failures.extend(unread);
    Ok(Dataset::of_pictures(pictures))
}

/// The names that the nearest list or description gives to the classes' numbers.
fn class_names(folder: &Path) -> Result<Option<BTreeMap<usize, String>>> {
    let folder = std::path::absolute(Path::new(".").join(folder))?;
    let files_in = |folder: &Path| LISTS.into_iter().chain(DESCRIPTIONS).map(|name| folder.join(name)).collect_vec();
    let mut files = folder.ancestors().take(1 + FOLDERS_ABOVE).flat_map(files_in);
    let Some(file) = files.find(|file| file.is_file()) else { return Ok(None) };
    let read = || {
        let text = read_text(&file)?;
        if extension(&file) != "yaml" {
            return Ok(text.trim().lines().map(|name| name.trim().into()).enumerate().collect());
        }
        let Description { names, kpt_shape } = serde_yaml_ng::from_str(&text)?;
        ensure!(kpt_shape.is_none(), "its labels are keypoints, which are not read");
        Ok(match names {
            Names::Listed(names) => names.into_iter().enumerate().collect(),
            Names::Numbered(names) => names,
        })
    };
    read().map(Some).with_context(|| file.display().to_string())
}

fn object(line: &str, names: &BTreeMap<usize, String>) -> Result<Annotation> {
    let parse = |word: &str| word.parse().ok().with_context(|| format!("'{word}' is no number"));
    let mut numbers: Vec<f64> = line.split_whitespace().map(parse).try_collect()?;
    let number = numbers.remove(0);
    ensure!(number >= 0.0 && number.fract() == 0.0, "its class {number} is no whole number from 0");
    let class = match names.get(&(number as usize)) {
        Some(name) => name.clone(),
        None if names.is_empty() => (number + 1.0).to_string(),
        None => bail!("its class is {number}, but only {} have names", names.len()),
    };
    ensure!(
        numbers.iter().all(|number| (-SLACK..=1.0 + SLACK).contains(number)),
        "its numbers must be shares of the image's size, from 0 to 1"
    );
    let score = if numbers.len() % 2 == 1 { numbers.pop() } else { None };
    Ok(match numbers[..] {
        [x, y, width, height] => Annotation::of_box(class, score, Rect::around([x, y, width, height])),
        [_, _, _, _, _, _, ..] => {
            Annotation::of_box(class, score, Rect::of_points(numbers.as_chunks().0)).with_polygon(numbers)
        }
        _ => bail!("it is neither a box of 4 numbers nor a polygon of 6 or more"),
    })
}
