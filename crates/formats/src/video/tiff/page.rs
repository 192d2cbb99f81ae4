//! Decodes the pixels of a TIFF's current page, upright.
//!
//! The `tiff` crate reads the directories. Its own decoding takes no packed samples, fails on some tiles, and sees only
//! frames that have a directory, so it is used only for JPEG, and for samples of over 16 bits.

use super::codec;
use super::file::TiffFile;
use super::stack::TIFFFILE_PREFIX;
use crate::memory::check_allocation;
use crate::video::packing::Packing;
use crate::video::samples::{Quantisation, SampleKind, SampleType};
use crate::video::still::upright;
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::image::{Image, Shape};
use image::metadata::Orientation;
use itertools::{Itertools, iproduct, izip};
use std::io::Read;
use tiff::decoder::{ChunkType, DecodingResult};
use tiff::tags::{ByteOrder, CompressionMethod, Tag};

// Values of the tag PhotometricInterpretation.
const WHITE_IS_ZERO: u16 = 0;
const BLACK_IS_ZERO: u16 = 1;
const RGB: u16 = 2;
const PALETTE: u16 = 3;
// Values of the tag SampleFormat.
const UNSIGNED: u16 = 1;
const SIGNED: u16 = 2;
const FLOAT: u16 = 3;
/// SGI's ImageDepth tag, which is above 1 for a page that holds a volume.
const IMAGE_DEPTH: Tag = Tag::Unknown(32997);

impl TiffFile {
    /// The value of a tag, which must be the same for all channels, or `default` if the page lacks the tag.
    fn tag_value(&mut self, tag: Tag, default: u16) -> Result<u16> {
        let values = self.decoder.find_tag_unsigned_vec::<u16>(tag)?.unwrap_or(vec![default]);
        values.into_iter().all_equal_value().ok().with_context(|| format!("its channels differ in {tag:?}"))
    }

    /// The page's shape without alpha, and the number of samples in a pixel with alpha.
    fn shape(&mut self) -> Result<(Shape, usize)> {
        let (width, height) = self.decoder.dimensions()?;
        let stored = self.tag_value(Tag::SamplesPerPixel, 1)?;
        let channels = match (self.tag_value(Tag::PhotometricInterpretation, BLACK_IS_ZERO)?, stored) {
            (WHITE_IS_ZERO | BLACK_IS_ZERO, 1) => 1,
            (PALETTE, 1) => self.check_palette().map(|()| 1)?,
            (WHITE_IS_ZERO | BLACK_IS_ZERO, 2) if self.tag_value(Tag::ExtraSamples, 0)? > 0 => 1,
            (RGB, 3 | 4) => 3,
            (kind, _) => bail!(
                "it has {stored} channel(s) in colour space {kind}, but must be grey or RGB, and not YCbCr or CMYK"
            ),
        };
        ensure!(self.tag_value(Tag::FillOrder, 1)? == 1, "its bits are in reverse order, which is not supported");
        ensure!(self.tag_value(IMAGE_DEPTH, 1)? == 1, "its page is a volume: save a page for each slice");
        let bits = self.tag_value(Tag::BitsPerSample, 1)?;
        let format = self.tag_value(Tag::SampleFormat, UNSIGNED)?;
        ensure!(
            matches!((format, bits), (UNSIGNED, ..=16) | (SIGNED, 8 | 16) | (UNSIGNED | SIGNED | FLOAT, 32 | 64)),
            "its samples of {bits} bits cannot be stored: save it with 8, 16 or 32"
        );
        Ok((
            Shape { signed: format == SIGNED, ..Shape::new(width, height, channels, bits.min(16) as u8)? },
            stored.into(),
        ))
    }

    /// Refuses a palette whose indices are not brightness. ImageJ keeps counts and gives them false colours, but other
    /// programs' indices may be in any order.
    fn check_palette(&mut self) -> Result<()> {
        let colours = self.decoder.get_tag_u16_vec(Tag::ColorMap)?;
        let rises = colours.chunks((colours.len() / 3).max(1)).all(<[u16]>::is_sorted);
        ensure!(
            rises || self.description.starts_with("ImageJ"),
            "its values are indices of a palette, and not brightness: save it as grey or RGB"
        );
        Ok(())
    }

    /// Decodes the current page. A `skip` above 0 reads the frame that lies so many whole frames further on, in a stack
    /// with one directory.
    pub(super) fn read_page(&mut self, skip: u64, quantisation: Quantisation) -> Result<Image> {
        let (shape, stored) = self.shape()?;
        let method = CompressionMethod::from_u16_exhaustive(self.tag_value(Tag::Compression, 1)?);
        ensure!(skip == 0 || method == CompressionMethod::None, "a stack with one directory cannot be compressed");
        let orientation = Orientation::from_exif(self.tag_value(Tag::Orientation, 1)? as u8);
        let orientation = orientation.unwrap_or(Orientation::NoTransforms);
        if self.tag_value(Tag::BitsPerSample, 1)? > 16 {
            ensure!(stored == 1 && !self.is_inverted()?, "samples of over 16 bits must be grey, with 0 as black");
            return Ok(upright(self.read_wide(shape, skip, quantisation)?, orientation));
        }
        quantisation.check_unused()?;
        let mut samples = match method {
            CompressionMethod::ModernJPEG => self.read_jpeg()?,
            _ => self.read_chunks(shape, stored, method, skip)?,
        };
        let flipped_bits = shape.zero() ^ if self.is_inverted()? { u16::MAX >> (16 - shape.bit_depth) } else { 0 };
        if flipped_bits != 0 {
            samples.iter_mut().for_each(|v| *v ^= flipped_bits);
        }
        Ok(upright(Image::new(shape, samples)?, orientation))
    }

    /// Decodes a grey page whose samples have 32 or 64 bits.
    fn read_wide(&mut self, shape: Shape, skip: u64, quantisation: Quantisation) -> Result<Image> {
        let bytes = usize::from(self.tag_value(Tag::BitsPerSample, 1)? / 8);
        check_allocation(shape.samples() * bytes)?;
        if skip > 0 {
            let kind = match self.tag_value(Tag::SampleFormat, UNSIGNED)? {
                UNSIGNED => SampleKind::Unsigned,
                SIGNED => SampleKind::Signed,
                _ => SampleKind::Float,
            };
            let is_big_endian = self.decoder.byte_order() == ByteOrder::BigEndian;
            let mut data = vec![0; shape.samples() * bytes];
            let first =
                self.decoder.get_tag_u64_vec(Tag::StripOffsets)?.into_iter().next().context("it has no strip")?;
            self.decoder.goto_offset_u64(first.saturating_add(skip * data.len() as u64))?;
            self.decoder.inner().read_exact(&mut data).ok().context("the file is cut short")?;
            return quantisation.decode(shape, SampleType { kind, bytes, is_big_endian }, &data);
        }
        match self.decoder.read_image()? {
            DecodingResult::U32(values) => quantisation.quantise(shape, values.into_iter().map(f64::from)),
            DecodingResult::I32(values) => quantisation.quantise(shape, values.into_iter().map(f64::from)),
            DecodingResult::F32(values) => quantisation.quantise(shape, values.into_iter().map(f64::from)),
            DecodingResult::F64(values) => quantisation.quantise(shape, values.into_iter()),
            DecodingResult::U64(values) => quantisation.quantise(shape, values.into_iter().map(|value| value as f64)),
            DecodingResult::I64(values) => quantisation.quantise(shape, values.into_iter().map(|value| value as f64)),
            _ => bail!("its samples are not of the size that it states"),
        }
    }

    /// Whether the page's values fall as the light rises. ImageJ marks counts so when they are only shown inverted, and
    /// tifffile any array of booleans.
    pub(super) fn is_inverted(&mut self) -> Result<bool> {
        Ok(self.tag_value(Tag::PhotometricInterpretation, BLACK_IS_ZERO)? == WHITE_IS_ZERO
            && !self.description.starts_with("ImageJ")
            && !(self.description.starts_with(TIFFFILE_PREFIX) && self.tag_value(Tag::BitsPerSample, 1)? == 1))
    }

    /// Decodes a JPEG-compressed page to its stored values.
    fn read_jpeg(&mut self) -> Result<Vec<u16>> {
        let DecodingResult::U8(bytes) = self.decoder.read_image()? else { bail!("its JPEG has more than 8 bits") };
        // The decoder inverts a page in which 0 is white.
        let inverted = self.tag_value(Tag::PhotometricInterpretation, BLACK_IS_ZERO)? == WHITE_IS_ZERO;
        Ok(bytes.into_iter().map(|v| if inverted { !v } else { v }.into()).collect())
    }

    /// Decodes the page chunk by chunk. A chunk is a strip or a tile, with all channels or with one. `stored` is the
    /// number of samples in a pixel with alpha.
    fn read_chunks(&mut self, shape: Shape, stored: usize, method: CompressionMethod, skip: u64) -> Result<Vec<u16>> {
        let packing = match (shape.bit_depth, self.decoder.byte_order()) {
            (8, _) => Packing::Byte,
            (12, _) => Packing::Packed12,
            (16, ByteOrder::LittleEndian) => Packing::LittleEndian16,
            (16, ByteOrder::BigEndian) => Packing::BigEndian16,
            (bits, _) => Packing::Bits(bits),
        };
        let (offsets, lengths) = match self.decoder.get_chunk_type() {
            ChunkType::Strip => (Tag::StripOffsets, Tag::StripByteCounts),
            ChunkType::Tile => (Tag::TileOffsets, Tag::TileByteCounts),
        };
        let offsets = self.decoder.get_tag_u64_vec(offsets)?;
        let lengths = self.decoder.get_tag_u64_vec(lengths)?;
        let (across, down) = self.decoder.chunk_dimensions();
        let chunk = Shape::new(across, down.min(shape.height), 1, 1).context("its tiles")?;
        let [width, height, across, down] = [shape.width, shape.height, chunk.width, chunk.height].map(|v| v as usize);
        let planes = if self.tag_value(Tag::PlanarConfiguration, 1)? == 2 { stored } else { 1 };
        let count = planes * height.div_ceil(down) * width.div_ceil(across);
        ensure!(
            offsets.len().min(lengths.len()) >= count,
            "it lists fewer than the {count} strips or tiles of {shape}"
        );

        let channels = usize::from(shape.channels);
        let each = stored / planes;
        let predictor = self.tag_value(Tag::Predictor, 1)?;
        // Readers disagree on whether the predictor applies without a compression that it helps.
        let is_helped = !matches!(method, CompressionMethod::None | CompressionMethod::PackBits);
        ensure!(
            predictor == 1 || (predictor == 2 && is_helped),
            "its predictor, {predictor}, is not supported with {method:?}"
        );
        let row_bytes = packing.bytes(across * each);
        let mut samples = Vec::new();
        let places = iproduct!(0..planes.min(channels), (0..height).step_by(down), (0..width).step_by(across));
        for ((plane, top, left), offset, length) in izip!(places, offsets, lengths) {
            let rows = down.min(height - top);
            let mut data = Vec::new();
            let length = if method == CompressionMethod::None { length.min((rows * row_bytes) as u64) } else { length };
            self.decoder.goto_offset_u64(offset.saturating_add(skip * (planes * height * row_bytes) as u64))?;
            self.decoder.inner().take(length).read_to_end(&mut data)?;
            let bytes = codec::decompress(method, data, rows * row_bytes)?;
            ensure!(bytes.len() == rows * row_bytes, "the file is cut short, or its header states too large a frame");
            samples.resize(samples.len().max((top + rows) * width * channels), 0);
            for (y, row) in (top..).zip(bytes.chunks(row_bytes)) {
                let mut row = packing.unpack(row);
                if predictor == 2 {
                    let highest = u16::MAX >> (16 - shape.bit_depth);
                    (each..row.len()).for_each(|i| row[i] = row[i].wrapping_add(row[i - each]) & highest);
                }
                let target = &mut samples[(y * width + left) * channels..][..across.min(width - left) * channels];
                if each == channels {
                    target.copy_from_slice(&row[..target.len()]);
                    continue;
                }
                for (pixel, own) in target.chunks_mut(channels).zip(row.chunks(each)) {
                    pixel[plane..].iter_mut().zip(own).for_each(|(sample, &value)| *sample = value);
                }
            }
        }
        Ok(samples)
    }
}
