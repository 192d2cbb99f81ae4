//! Steps through the pages of a TIFF, and reads their tags. `page.rs` adds the decoding of their pixels.

use super::description;
use super::stack::{StackLayout, TIFFFILE_PREFIX};
use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;
use tiff::decoder::Decoder;
use tiff::tags::Tag;

/// An open TIFF, positioned at one of its pages.
pub struct TiffFile {
    pub decoder: Decoder<BufReader<File>>,
    /// The ImageDescription of the first page that is no thumbnail.
    pub description: String,
}

impl TiffFile {
    /// Opens a TIFF at its first page that is no thumbnail.
    pub fn open(path: &Path) -> Result<Self> {
        let decoder = Decoder::new(BufReader::new(File::open(path)?)).context("it is no TIFF that can be read")?;
        let mut tiff = Self { decoder, description: String::new() };
        ensure!(!tiff.is_thumbnail()? || tiff.next_page()?, "its pages are only thumbnails: save the full image alone");
        tiff.description = tiff.read_description()?;
        Ok(tiff)
    }

    fn is_thumbnail(&mut self) -> Result<bool> {
        Ok(self.decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 1)
    }

    /// The current page's ImageDescription. It is read as bytes first, since a unit such as µm may be in any encoding.
    fn read_description(&mut self) -> Result<String> {
        let mut tags = self.decoder.image_ifd();
        let length = tags.find_entry(Tag::ImageDescription).map_or(0, |entry| entry.count());
        ensure!(length <= description::MAX_BYTES, "its description states {length} bytes");
        let mut bytes = vec![0; length as usize];
        tags.find_tag_bytes(Tag::ImageDescription, &mut bytes, 0)?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').into())
    }

    /// The number of samples in a pixel of the current page, and whether each has a plane of its own.
    pub fn layout(&mut self) -> (u64, bool) {
        let channels = self.decoder.find_tag_unsigned(Tag::SamplesPerPixel).ok().flatten().unwrap_or(1);
        (channels, matches!(self.decoder.find_tag_unsigned(Tag::PlanarConfiguration), Ok(Some(2u16))))
    }

    /// What the first page's description says of the file's frames.
    pub fn stack(&mut self) -> StackLayout {
        let (channels, in_planes) = self.layout();
        StackLayout::describe(&self.description, channels, in_planes)
    }

    /// Whether tifffile began another stack at this page. Other programs repeat the first page's description.
    pub fn starts_a_series(&mut self) -> Result<bool> {
        let own = self.read_description()?;
        let (channels, in_planes) = self.layout();
        Ok(own != self.description
            && own.starts_with(TIFFFILE_PREFIX)
            && StackLayout::describe(&own, channels, in_planes).frames > 1)
    }

    /// Moves to the next page that is not a thumbnail, and returns whether there was one.
    pub fn next_page(&mut self) -> Result<bool> {
        while self.decoder.more_images() {
            self.decoder.next_image()?;
            if !self.is_thumbnail()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
