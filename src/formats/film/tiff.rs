//! TIFF files of one page or many, and ImageJ stacks.

use super::packing::Packing;
use super::stack::Stack;
use super::{Film, Frame, Stamp};
use crate::image::{Image, MAX_SAMPLES, Shape};
use anyhow::{Context, Result, bail, ensure};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::{ByteOrder, Tag};

struct Tiff(Decoder<BufReader<File>>);

pub fn has_several_frames(path: &Path) -> bool {
    // A file that cannot be opened is reported when it is read. One that breaks after its first
    // page must not pass for a still.
    Tiff::open(path).is_ok_and(|mut tiff| tiff.stack().frames > 1 || tiff.next_page().unwrap_or(true))
}

pub fn read_first(path: &Path) -> Result<Image> {
    Tiff::open(path)?.read_page()
}

pub fn open(path: &Path) -> Result<Film> {
    let mut tiff = Tiff::open(path)?;
    let Stack { frames: stated, interleaved } = tiff.stack();
    ensure!(
        !interleaved,
        "it is a hyperstack, whose pages are not one sequence in time: save each channel or slice alone"
    );
    // Over 4 GB, ImageJ writes one directory, and the other frames straight after the first.
    let contiguous = stated > 1 && !tiff.0.more_images();
    let mut read = move |tick: u64| match tick {
        _ if contiguous => (tick < stated).then(|| tiff.read_raw(tick)).transpose(),
        _ if tick == 0 || tiff.next_page()? => tiff.read_page().map(Some),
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
        let mut limits = Limits::default();
        limits.decoding_buffer_size = 2 * MAX_SAMPLES as usize;
        limits.intermediate_buffer_size = limits.decoding_buffer_size;
        Ok(Self(Decoder::new(BufReader::new(File::open(path)?))?.with_limits(limits)))
    }

    fn stack(&mut self) -> Stack {
        let channels = self.0.find_tag_unsigned(Tag::SamplesPerPixel).ok().flatten().unwrap_or(1);
        Stack::describe(&self.0.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default(), channels)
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

    /// The page's shape without alpha, and the samples of a pixel with it.
    fn shape(&mut self) -> Result<(Shape, usize)> {
        let (width, height) = self.0.dimensions()?;
        let formats = self.0.find_tag_unsigned_vec::<u16>(Tag::SampleFormat)?.unwrap_or_default();
        ensure!(
            formats.iter().all(|&format| format == 1),
            "its samples are signed or floating point, but only unsigned integers are supported"
        );
        let (channels, stored, bits) = match self.0.colortype()? {
            ColorType::Gray(bits @ (8 | 12 | 16)) => (1, 1, bits),
            ColorType::RGB(bits @ (8 | 16)) => (3, 3, bits),
            ColorType::RGBA(bits @ (8 | 16)) => (3, 4, bits),
            other => bail!("its pixel format, {other:?}, is not supported"),
        };
        let planar = self.0.find_tag_unsigned::<u16>(Tag::PlanarConfiguration)? == Some(2);
        ensure!(stored == 1 || !planar, "colour in separate planes is not supported");
        Ok((Shape::new(width, height, channels, bits)?, stored))
    }

    fn read_page(&mut self) -> Result<Image> {
        let (shape, stored) = self.shape()?;
        if shape.bit_depth == 12 {
            return self.read_raw(0);
        }
        let mut samples = match self.0.read_image()? {
            DecodingResult::U8(bytes) => Packing::Byte.unpack(&bytes),
            DecodingResult::U16(samples) => samples,
            _ => bail!("its sample type is not supported"),
        };
        // The decoder inverts a page in which 0 is white, and we keep what is stored.
        if self.0.find_tag_unsigned::<u16>(Tag::PhotometricInterpretation)? == Some(0) {
            samples.iter_mut().for_each(|v| *v ^= u16::MAX >> (16 - shape.bit_depth));
        }
        if stored == 4 {
            samples = samples.chunks_exact(4).flat_map(|pixel| &pixel[..3]).copied().collect();
        }
        Image::new(shape, samples)
    }

    /// Reads uncompressed strips as they lie, `skip` whole frames further on. The `tiff` crate
    /// unpacks no 12-bit samples, and sees only frames that have a directory.
    fn read_raw(&mut self, skip: u64) -> Result<Image> {
        let (shape, stored) = self.shape()?;
        let plain = self.0.find_tag_unsigned::<u16>(Tag::Compression)?.unwrap_or(1) == 1;
        ensure!(plain && stored != 4, "this layout of {shape} frames is supported only without compression");
        let packing = match (shape.bit_depth, self.0.byte_order()) {
            (8, _) => Packing::Byte,
            (12, _) => Packing::Packed12,
            (_, ByteOrder::LittleEndian) => Packing::LittleEndian16,
            (_, ByteOrder::BigEndian) => Packing::BigEndian16,
        };
        let row_bytes = packing.bytes(shape.row_samples());
        let frame_bytes = row_bytes * shape.height as usize;
        let mut bytes = Vec::new();
        for (offset, length) in
            self.0.get_tag_u64_vec(Tag::StripOffsets)?.into_iter().zip(self.0.get_tag_u64_vec(Tag::StripByteCounts)?)
        {
            self.0.goto_offset_u64(offset.saturating_add(skip * frame_bytes as u64))?;
            self.0.inner().take(length.min((frame_bytes - bytes.len()) as u64)).read_to_end(&mut bytes)?;
        }
        ensure!(bytes.len() == frame_bytes, "the file is cut short");
        Image::new(shape, bytes.chunks(row_bytes).flat_map(|row| packing.unpack(row)).collect())
    }
}
