//! Parses what an OME-TIFF's XML says of the file's pages: their series, their order and their times.

use crate::video::reader::check_length;
use anyhow::{Context, Result, bail, ensure};
use roxmltree::{Document, Node};
use std::collections::{BTreeMap, HashMap};

/// One OME `Image` element, such as a position of the stage, as far as it is in this file.
#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    pub name: Option<String>,
    /// The number of each frame's page, by the frame's index in the series. `None` stands for all pages in order.
    pub pages: Option<BTreeMap<u64, u64>>,
    /// Each frame's time, by its index in the series, if the series runs through time.
    pub seconds: HashMap<u64, f64>,
    /// Whether the series runs through more than one of channels, depth and time.
    pub is_interleaved: bool,
    /// Whether the series runs through channels.
    pub has_channels: bool,
    /// A pixel's width over its height, if the XML states both.
    pub pixel_aspect: Option<f64>,
}

impl Series {
    /// The time of each of its frames in this file, if all have one.
    pub fn times(&self) -> Option<Vec<f64>> {
        self.pages.as_ref()?.keys().map(|place| self.seconds.get(place).copied()).collect()
    }
}

/// The child elements with this name, in any namespace.
fn children<'a, 'b>(parent: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    parent.children().filter(move |node| node.tag_name().name() == name)
}

/// An attribute's value, if it is present and parses.
fn number<T: std::str::FromStr>(node: Node, attribute: &str) -> Option<T> {
    node.attribute(attribute)?.trim().parse().ok()
}

/// A plane's index in its series, from its attributes for channel, depth and time. With one axis in use, at most one of
/// the three is above 0.
fn plane_index(node: Node, attributes: [&str; 3]) -> u64 {
    attributes.iter().filter_map(|attribute| number(node, attribute)).max().unwrap_or(0)
}

/// A `Plane` element's time in seconds, if it states one.
fn seconds(plane: Node) -> Result<Option<f64>> {
    let Some(time) = number::<f64>(plane, "DeltaT").filter(|time| time.is_finite()) else { return Ok(None) };
    Ok(Some(match plane.attribute("DeltaTUnit").unwrap_or("s") {
        "h" => time * 3600.0,
        "min" => time * 60.0,
        "s" => time,
        "ms" => time / 1e3,
        "µs" | "μs" | "us" => time / 1e6,
        "ns" => time / 1e9,
        unit => bail!("its times are in the unit '{unit}', which is not supported"),
    }))
}

/// The series that have pages in this file, or `None` if `description` is not OME's. `channels` is the number of
/// samples in one page's pixel.
pub fn series(description: &str, file_name: &str, channels: u64) -> Result<Option<Vec<Series>>> {
    let Ok(document) = Document::parse(description) else { return Ok(None) };
    let root = document.root_element();
    let names_this_file = |uuid: Node| match root.attribute("UUID") {
        Some(own) => uuid.text().map(str::trim) == Some(own),
        None => uuid.attribute("FileName") == Some(file_name),
    };
    // In a file that has been renamed, the only name that there is must be its old one.
    let uuids = || root.descendants().filter(|node| node.tag_name().name() == "UUID");
    let first_name = uuids().next().and_then(|uuid| uuid.attribute("FileName"));
    let is_alone = uuids().all(|uuid| uuid.attribute("FileName") == first_name);
    let is_here = |data: &Node| is_alone || children(*data, "UUID").next().is_none_or(names_this_file);

    let mut all = Vec::new();
    let mut has_images = false;
    for image in children(root, "Image") {
        let Some(pixels) = children(image, "Pixels").next() else { continue };
        has_images = true;
        let blocks: Vec<Node> = children(pixels, "TiffData").filter(is_here).collect();
        if !blocks.is_empty() || children(pixels, "TiffData").next().is_none() {
            all.push(parse_image(image, pixels, &blocks, channels)?);
        }
    }
    ensure!(
        !has_images || !all.is_empty(),
        "it is one of an OME set, whose XML does not have its name: give it its old name"
    );
    Ok(has_images.then_some(all))
}

/// Parses one `Image` element. `blocks` are the `TiffData` elements of its `pixels` that refer to this file.
fn parse_image(image: Node, pixels: Node, blocks: &[Node], channels: u64) -> Result<Series> {
    let size = |attribute: &str| number::<u64>(pixels, attribute).unwrap_or(1);
    let sizes = [size("SizeC") / channels.max(1), size("SizeZ"), size("SizeT")];
    let length = sizes.into_iter().max().unwrap_or(1);
    check_length(length)?;
    let mut pages = BTreeMap::new();
    let mut listed = 0u64;
    for &block in blocks {
        let first = plane_index(block, ["FirstC", "FirstZ", "FirstT"]);
        let page = number::<u64>(block, "IFD");
        let count =
            number(block, "PlaneCount").unwrap_or(if page.is_some() { 1 } else { length.saturating_sub(first) });
        listed = listed.saturating_add(count);
        check_length(listed)?;
        let last = first.checked_add(count).zip(page.unwrap_or(0).checked_add(count)).context("its XML is damaged")?;
        pages.extend((first..last.0).zip(page.unwrap_or(0)..last.1));
    }
    let mut times = HashMap::new();
    for plane in children(pixels, "Plane").filter(|_| sizes[2] > 1) {
        times.extend(seconds(plane)?.map(|time| (plane_index(plane, ["TheC", "TheZ", "TheT"]), time)));
    }
    let same_unit = pixels.attribute("PhysicalSizeXUnit") == pixels.attribute("PhysicalSizeYUnit");
    let sides = number::<f64>(pixels, "PhysicalSizeX").zip(number::<f64>(pixels, "PhysicalSizeY"));
    Ok(Series {
        name: image.attribute("Name").map(String::from),
        pages: Some(pages).filter(|pages| !pages.is_empty()),
        seconds: times,
        is_interleaved: sizes.iter().filter(|&&size| size > 1).count() > 1,
        has_channels: sizes[0] > 1,
        pixel_aspect: sides.filter(|_| same_unit).map(|(width, height)| width / height),
    })
}
