//! TIFF files of one page or many, and ImageJ stacks.

mod codec;
mod page;
mod stack;

use super::{Film, Frame, Stamp, check_length};
use crate::image::Image;
use anyhow::{Context, Result, bail, ensure};
use stack::Stack;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use tiff::decoder::Decoder;
use tiff::tags::Tag;

/// OME's has some hundred bytes for each frame.
const LONGEST_DESCRIPTION: u64 = 256 << 20;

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

pub fn open(path: &Path) -> Result<Film> {
    let mut tiff = Tiff::open(path)?;
    let Stack { frames: stated, interleaved } = tiff.stack();
    ensure!(
        !interleaved,
        "it is a hyperstack, whose pages are not one sequence in time: save each channel, slice or series alone. If they are, save it with time as its axis, as in tifffile's metadata={{'axes': 'TYX'}}"
    );
    check_length(stated)?;
    // Over 4 GB, ImageJ writes one directory, and the other frames straight after the first.
    let contiguous = stated > 1 && !tiff.decoder.more_images();
    let mut read = move |tick: u64| match tick {
        _ if contiguous => (tick < stated).then(|| tiff.read_page(tick)).transpose(),
        _ if tick == 0 || tiff.next_page()? => tiff.read_page(0).map(Some),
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
        let mut tiff = Self { decoder: Decoder::new(BufReader::new(File::open(path)?))?, description: String::new() };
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

    fn stack(&mut self) -> Stack {
        let channels = self.decoder.find_tag_unsigned(Tag::SamplesPerPixel).ok().flatten().unwrap_or(1);
        let in_planes = matches!(self.decoder.find_tag_unsigned(Tag::PlanarConfiguration), Ok(Some(2u16)));
        Stack::describe(&self.description, channels, in_planes)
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
