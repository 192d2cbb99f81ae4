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

struct Tiff(Decoder<BufReader<File>>);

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
        "it is a hyperstack, whose pages are not one sequence in time: save each channel or slice alone"
    );
    check_length(stated)?;
    // Over 4 GB, ImageJ writes one directory, and the other frames straight after the first.
    let contiguous = stated > 1 && !tiff.0.more_images();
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
        Ok(Self(Decoder::new(BufReader::new(File::open(path)?))?))
    }

    fn stack(&mut self) -> Stack {
        let channels = self.0.find_tag_unsigned(Tag::SamplesPerPixel).ok().flatten().unwrap_or(1);
        let in_planes = matches!(self.0.find_tag_unsigned(Tag::PlanarConfiguration), Ok(Some(2u16)));
        Stack::describe(&self.0.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default(), channels, in_planes)
    }

    /// Moves to the next page that is not a thumbnail, if there is one.
    fn next_page(&mut self) -> Result<bool> {
        while self.0.more_images() {
            self.0.next_image()?;
            if self.0.find_tag_unsigned::<u32>(Tag::NewSubfileType)?.unwrap_or(0) & 1 == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
