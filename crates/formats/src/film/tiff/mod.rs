//! TIFF files of one page or many, and ImageJ stacks.

mod codec;
mod page;
mod stack;

use super::{Film, Frame, Stamp, check_length};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::Image;
use stack::Stack;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use tiff::decoder::Decoder;
use tiff::tags::Tag;

/// OME's has some hundred bytes for each frame.
const LONGEST_DESCRIPTION: u64 = 256 << 20;

/// How tifffile begins a description.
const SHAPED: &str = r#"{"shape""#;
const SEVERAL_SERIES: &str = "it holds several series, which may be different films: save each in a file of its own. If they are one, give tifffile contiguous=True";

struct Tiff {
    decoder: Decoder<BufReader<File>>,
    /// Of the first page.
    description: String,
}

pub fn has_several_frames(path: &Path) -> bool {
    // A file that cannot be opened is reported when it is read. One that breaks after its first
    // page must not pass for a still.
    Tiff::open(path).is_ok_and(|mut tiff| tiff.stack().frames > 1 || tiff.next_page().unwrap_or(true))
}

pub fn read_first(path: &Path) -> Result<Image> {
    Tiff::open(path)?.read_page(0)
}

/// What the user should know of how its first page is read.
pub fn notes(path: &Path) -> Result<Vec<String>> {
    let mut tiff = Tiff::open(path)?;
    let (stack, (channels, in_planes)) = (tiff.stack(), tiff.layout());
    let notes = [
        (tiff.is_negative()?, "0 is white in it, so its values are inverted"),
        (stack.has_channels, "its frames are channels, and not moments in time"),
        (
            stack.axes_are_guessed && stack.frames <= 1 && in_planes && channels > 2,
            "it is one RGB frame, by its own tags. If it was meant as a stack, give tifffile photometric='minisblack'",
        ),
    ];
    Ok(notes.into_iter().filter(|note| note.0).map(|note| note.1.into()).collect())
}

pub fn open(path: &Path) -> Result<Film> {
    let mut tiff = Tiff::open(path)?;
    let Stack { frames: stated, interleaved, .. } = tiff.stack();
    ensure!(
        !interleaved,
        "it is a hyperstack, whose pages are not one sequence in time: save each channel, slice or series alone. If they are, save it with time as its axis, as in tifffile's metadata={{'axes': 'TYX'}}"
    );
    check_length(stated)?;
    // Over 4 GB, ImageJ writes one directory, and the other frames straight after the first.
    let contiguous = stated > 1 && !tiff.decoder.more_images();
    ensure!(contiguous || stated <= 1 || !tiff.description.contains(r#""truncated": true"#), SEVERAL_SERIES);
    let mut read = move |tick: u64| match tick {
        _ if contiguous => (tick < stated).then(|| tiff.read_page(tick)).transpose(),
        0 => tiff.read_page(0).map(Some),
        _ if tiff.next_page()? => {
            ensure!(!(stated > 1 && tick == stated || tiff.starts_a_series()?), SEVERAL_SERIES);
            tiff.read_page(0).map(Some)
        }
        _ if tick < stated => bail!("the file ends here, but states {stated} frames"),
        _ => Ok(None),
    };
    Ok(Film::untimed((0..).map_while(move |tick| {
        let image = read(tick).with_context(|| format!("frame {tick}")).transpose()?;
        Some(image.map(|image| Frame { image, stamp: Stamp { tick: tick as i64, ..Stamp::default() } }))
    })))
}

impl Tiff {
    fn open(path: &Path) -> Result<Self> {
        let decoder = Decoder::new(BufReader::new(File::open(path)?)).context("it is no TIFF that can be read")?;
        let mut tiff = Self { decoder, description: String::new() };
        ensure!(!tiff.is_thumbnail()? || tiff.next_page()?, "its pages are only thumbnails: save the full image alone");
        tiff.description = tiff.read_description()?;
        Ok(tiff)
    }

    fn is_thumbnail(&mut self) -> Result<bool> {
        Ok(self.decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 1)
    }

    /// As bytes first, since a unit such as µm may be in any encoding.
    fn read_description(&mut self) -> Result<String> {
        let mut tags = self.decoder.image_ifd();
        let length = tags.find_entry(Tag::ImageDescription).map_or(0, |entry| entry.count());
        ensure!(length <= LONGEST_DESCRIPTION, "its description states {length} bytes");
        let mut bytes = vec![0; length as usize];
        tags.find_tag_bytes(Tag::ImageDescription, &mut bytes, 0)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
    }

    /// The samples in a pixel, and whether each has a plane of its own.
    fn layout(&mut self) -> (u64, bool) {
        let channels = self.decoder.find_tag_unsigned(Tag::SamplesPerPixel).ok().flatten().unwrap_or(1);
        (channels, matches!(self.decoder.find_tag_unsigned(Tag::PlanarConfiguration), Ok(Some(2u16))))
    }

    fn stack(&mut self) -> Stack {
        let (channels, in_planes) = self.layout();
        Stack::describe(&self.description, channels, in_planes)
    }

    /// Whether tifffile began another stack at this page. Other programs repeat the first page's description.
    fn starts_a_series(&mut self) -> Result<bool> {
        let (own, (channels, in_planes)) = (self.read_description()?, self.layout());
        Ok(own != self.description && own.starts_with(SHAPED) && Stack::describe(&own, channels, in_planes).frames > 1)
    }

    /// Moves to the next page that is not a thumbnail, if there is one.
    fn next_page(&mut self) -> Result<bool> {
        while self.decoder.more_images() {
            self.decoder.next_image()?;
            if !self.is_thumbnail()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
