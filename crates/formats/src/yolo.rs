//! Reads YOLO's text files, of which there is one for each image. A line is an object: its class's number from 0, then
//! its box or its polygon in shares of the image's size, and perhaps a score.

use crate::coco::{Annotation, Dataset, Picture};
use crate::files::{extension, read_text};
use crate::tree::{self, relative_name};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::boxes::Rect;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// The files that name the classes, one for each line.
const LISTS: [&str; 2] = ["classes.txt", "obj.names"];
/// The names are looked for in the labels' folder, and in this many above it, as from `labels/train`.
const FOLDERS_ABOVE: usize = 2;
/// Exports have these text files beside the labels.
const OTHER_STEMS: [&str; 5] = ["train", "val", "valid", "test", "readme"];
/// Rounding may put a coordinate this far outside the image.
const SLACK: f64 = 0.05;

/// Ultralytics' description of a dataset, in a YAML file of any name.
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

/// Whether the file may hold an image's labels. One that is named as a list of images must begin with a number.
pub fn is_label_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let begins_with_number =
        |text: String| text.split_whitespace().next().is_some_and(|word| word.parse::<f64>().is_ok());
    let is_other = OTHER_STEMS.contains(&name.split('.').next().unwrap_or_default());
    extension(path) == "txt" && !LISTS.contains(&&*name) && (!is_other || read_text(path).is_ok_and(begins_with_number))
}

/// Reads the file at `path`, or all below it. A file that cannot be read is added to `failures`.
///
/// The classes have the names that the dataset gives them, or else the `given` ones, or else their numbers from 1.
pub fn read(path: &Path, given: &[String], failures: &mut Vec<anyhow::Error>) -> Result<Dataset> {
    let root = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let files: Vec<PathBuf> = tree::files(path).filter_ok(|file| is_label_file(file)).try_collect()?;
    let mut names = HashMap::new();
    for folder in files.iter().map(|file| file.parent()).unique() {
        let found = class_names(folder.unwrap_or(root))?;
        names.insert(folder, found.unwrap_or_else(|| given.iter().cloned().enumerate().collect()));
    }
    let read = |file: &PathBuf| {
        let text = read_text(file)?;
        let names = &names[&file.parent()];
        let lines = (1..).zip(text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()));
        let objects = lines.map(|(number, line)| object(line, names).with_context(|| format!("object {number}")));
        anyhow::Ok(Picture::new(image_name(root, file), None, objects.try_collect()?))
    };
    let all = files.iter().map(|file| read(file).with_context(|| file.display().to_string()));
    let (pictures, unread): (_, Vec<_>) = all.partition_result();
    failures.extend(unread);
    Ok(Dataset::of_pictures(pictures))
}

/// The name of a label file's image, which Ultralytics keeps in `images` where the labels are in `labels`. It gets an
/// image's extension, so that a dot in its stem is kept.
fn image_name(root: &Path, file: &Path) -> String {
    let name = relative_name(root, &file.with_extension("png"));
    name.split('/').map(|part| if part == "labels" { "images" } else { part }).join("/")
}

/// The names that the nearest list or description gives to the classes' numbers.
fn class_names(folder: &Path) -> Result<Option<BTreeMap<usize, String>>> {
    for folder in std::path::absolute(Path::new(".").join(folder))?.ancestors().take(1 + FOLDERS_ABOVE) {
        let is_description = |file: &PathBuf| {
            let has_names = |text: String| text.lines().any(|line| line.starts_with("names:"));
            ["yaml", "yml"].contains(&&*extension(file)) && read_text(file).is_ok_and(has_names)
        };
        let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let lists = LISTS.into_iter().map(|name| folder.join(name)).filter(|file| file.is_file());
        let files = lists.chain(entries.filter(is_description).sorted()).collect_vec();
        let read = |file: &PathBuf| names_in(file).with_context(|| file.display().to_string());
        let mut found: Vec<_> = files.iter().map(read).try_collect()?;
        let listed = || files.iter().map(|file| file.display()).join(" and ");
        ensure!(found.iter().all_equal(), "{} name the classes differently", listed());
        if let Some(names) = found.pop() {
            return Ok(Some(names));
        }
    }
    Ok(None)
}

fn names_in(file: &Path) -> Result<BTreeMap<usize, String>> {
    let text = read_text(file)?;
    if LISTS.iter().any(|name| file.ends_with(name)) {
        return Ok(text.trim().lines().map(|name| name.trim().into()).enumerate().collect());
    }
    let Description { names, kpt_shape } = serde_yaml_ng::from_str(&text)?;
    ensure!(kpt_shape.is_none(), "its labels are keypoints, which are not read");
    Ok(match names {
        Names::Listed(names) => names.into_iter().enumerate().collect(),
        Names::Numbered(names) => names,
    })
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
