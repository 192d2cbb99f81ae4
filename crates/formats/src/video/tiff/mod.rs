//! Reads TIFF files as videos: files of one page or many, ImageJ stacks and OME-TIFF.

mod codec;
mod description;
mod file;
mod ome;
mod page;
mod stack;

use super::reader::{Frame, VideoReader, check_length, is_square};
use super::samples::Quantisation;
use super::stamp::Stamp;
use super::ticks::always_increase;
use super::timing::{Clock, Rate};
use anyhow::{Context, Result, bail, ensure};
use file::TiffFile;
use framelake_analysis::image::Image;
use itertools::Itertools;
pub use ome::Series;
use stack::StackLayout;
use std::fs::File;
use std::path::Path;
use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

const SEVERAL_SERIES: &str = "it holds several series, which may be different films: save each in a file of its own. If they are one, give tifffile contiguous=True";
const HYPERSTACK: &str = "it is a hyperstack, whose pages are not one sequence in time: save each channel, slice or series alone. If they are, save it with time as its axis, as in tifffile's metadata={'axes': 'TYX'}";

/// Whether the TIFF is a stack, and not a single image.
pub fn has_several_frames(path: &Path) -> bool {
    // A file that cannot be opened is reported when it is read. A file that breaks after its first page must not pass
    // for a still.
    TiffFile::open(path).is_ok_and(|mut tiff| tiff.stack().frames > 1 || tiff.next_page().unwrap_or(true))
}

/// Reads a TIFF that is a single image.
pub fn read_first(path: &Path, quantisation: Quantisation) -> Result<Image> {
    let mut tiff = TiffFile::open(path)?;
    let (channels, in_planes) = tiff.layout();
    let by_tifffile = tiff.decoder.get_tag_ascii_string(Tag::Software).is_ok_and(|name| name.starts_with("tifffile"));
    let has_no_axes = tiff.stack().axes_are_guessed || by_tifffile && tiff.description.is_empty();
    // Left to guess, tifffile stores an array of 3 or 4 frames as the colours of one.
    ensure!(
        !(has_no_axes && in_planes && channels > 2),
        "it could be a stack of {channels} frames or one frame in colour, since tifffile was not told which: save it with photometric='minisblack' for a stack, or with metadata={{'axes': 'SYX'}} for colour"
    );
    tiff.read_page(0, quantisation)
}

/// Parses the series in the file's OME-XML. A TIFF that is not OME's has none.
fn ome_series(path: &Path, tiff: &mut TiffFile) -> Result<Vec<Series>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let description = description::first(&File::open(path)?)?;
    Ok(ome::series(&description, &name, tiff.layout().0)?.unwrap_or_default())
}

/// The series of an OME-TIFF, each with its name, or its number unless all names are plain and distinct. A file that
/// cannot be read has none, and is reported when it is read.
pub fn named_series(path: &Path) -> Vec<(String, Series)> {
    let series = TiffFile::open(path).and_then(|mut tiff| ome_series(path, &mut tiff)).unwrap_or_default();
    let is_plain = |name: &&String| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || " _-".contains(c));
    let names =
        series.iter().filter_map(|series| series.name.as_ref()).filter(is_plain).unique().cloned().collect_vec();
    let names =
        if names.len() == series.len() { names } else { (0..series.len()).map(|index| index.to_string()).collect() };
    names.into_iter().zip(series).collect()
}

/// The time of each frame in an OME-TIFF of one series, if it states them all.
pub fn times(path: &Path) -> Option<Vec<f64>> {
    named_series(path).into_iter().exactly_one().ok()?.1.times()
}

/// Adds the metadata of the TIFF at `path` to a video that is that one image, or an image sequence that begins with it.
pub fn describe_image(path: &Path, reader: &mut VideoReader) -> Result<()> {
    let mut tiff = TiffFile::open(path)?;
    let series = ome_series(path, &mut tiff)?.pop();
    describe(&mut tiff, series.as_ref(), reader)
}

/// Adds the metadata of a stack to its reader. The file is opened again, since the reader owns the first handle.
fn describe_stack(path: &Path, series: Option<&Series>, mut reader: VideoReader) -> VideoReader {
    // A file that cannot be read fails as a frame.
    let _ = TiffFile::open(path).and_then(|mut tiff| describe(&mut tiff, series, &mut reader));
    reader
}

/// Gives the reader what the first page and its OME series say of the pixels' shape, with notes on how they are read.
fn describe(tiff: &mut TiffFile, series: Option<&Series>, reader: &mut VideoReader) -> Result<()> {
    let mut per_unit = |tag: Tag| match tiff.decoder.find_tag(tag) {
        Ok(Some(Value::Rational(above, below))) => f64::from(above) / f64::from(below),
        _ => f64::NAN,
    };
    let stated = series.and_then(|series| series.pixel_aspect);
    let aspect = stated.unwrap_or_else(|| per_unit(Tag::YResolution) / per_unit(Tag::XResolution));
    reader.pixel_aspect = Some(aspect).filter(|&aspect| aspect.is_normal() && !is_square(aspect));
    if tiff.is_inverted()? {
        reader.notes.push("0 is white in it, so its values are inverted".into());
    }
    if tiff.stack().has_channels || series.is_some_and(|series| series.has_channels) {
        reader.notes.push("its frames are channels, and not moments in time".into());
    }
    Ok(())
}

/// Opens a stack (a TIFF of several frames) that is one video. Its pages are in the order that its OME-XML gives, or
/// else in the file's.
pub fn open(path: &Path, quantisation: Quantisation) -> Result<VideoReader> {
    let mut tiff = TiffFile::open(path)?;
    let series = ome_series(path, &mut tiff)?.pop();
    let reader = match &series {
        Some(series) if series.pages.is_some() || series.is_interleaved => read_series(path, series, quantisation)?,
        _ => read_in_page_order(tiff, quantisation)?,
    };
    Ok(describe_stack(path, series.as_ref(), reader))
}

/// Opens one of the series that [`named_series`] found.
pub fn open_series(path: &Path, series: &Series, quantisation: Quantisation) -> Result<VideoReader> {
    let reader = read_series(path, series, quantisation)?;
    Ok(describe_stack(path, Some(series), reader))
}

/// Reads the pages that an OME series lists, with its times if every frame has one and they increase.
fn read_series(path: &Path, series: &Series, quantisation: Quantisation) -> Result<VideoReader> {
    let mut tiff = TiffFile::open(path)?;
    ensure!(!series.is_interleaved, HYPERSTACK);
    let pages = series.pages.clone().context(SEVERAL_SERIES)?;
    let times = series.times().filter(|times| times.len() > 1 && always_increase(times));
    let first = pages.keys().next().copied().unwrap_or(0);
    let by_place = || pages.keys().map(|place| (place - first) as i64).collect();
    let ticks: Vec<i64> = times.as_ref().map_or_else(by_place, |times| Clock::Camera.ticks(times));
    let rate = Rate::new(if times.is_some() { Clock::Camera } else { Clock::None }, None);
    let frames = pages.into_values().enumerate().map(move |(i, page)| {
        let lacking = || format!("frame {i}: the file lacks page {page}, which its XML names, so it may be cut short");
        tiff.decoder.seek_to_image(page as usize).with_context(lacking)?;
        let image = tiff.read_page(0, quantisation).with_context(|| format!("frame {i}"))?;
        let stamp = Stamp { tick: ticks[i], stamp_s: times.as_ref().map(|times| times[i]), ..Stamp::default() };
        Ok(Frame { image, stamp })
    });
    Ok(VideoReader::new(rate, vec![], frames))
}

/// Reads a stack whose frames are its pages, in the file's order.
fn read_in_page_order(mut tiff: TiffFile, quantisation: Quantisation) -> Result<VideoReader> {
    let StackLayout { frames: stated, interleaved, .. } = tiff.stack();
    ensure!(!interleaved, HYPERSTACK);
    check_length(stated)?;
    // Over 4 GB, ImageJ writes one directory, and the other frames straight after the first.
    let contiguous = stated > 1 && !tiff.decoder.more_images();
    ensure!(contiguous || stated <= 1 || !tiff.description.contains(r#""truncated": true"#), SEVERAL_SERIES);
    let mut read = move |tick: u64| match tick {
        _ if contiguous => (tick < stated).then(|| tiff.read_page(tick, quantisation)).transpose(),
        0 => tiff.read_page(0, quantisation).map(Some),
        _ if tiff.next_page()? => {
            ensure!(!(stated > 1 && tick == stated || tiff.starts_a_series()?), SEVERAL_SERIES);
            tiff.read_page(0, quantisation).map(Some)
        }
        _ if tick < stated => bail!("the file ends here, but states {stated} frames"),
        _ => Ok(None),
    };
    Ok(VideoReader::untimed((0..).map_while(move |tick| {
        let image = read(tick).with_context(|| format!("frame {tick}")).transpose()?;
        Some(image.map(|image| Frame { image, stamp: Stamp { tick: tick as i64, ..Stamp::default() } }))
    })))
}
