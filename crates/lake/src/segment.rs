//! Writes and reads segments. A segment is consecutive frames of one video, written once as a Parquet file of pixels
//! and another of stamps, which are the frames' times and numbers.

use super::cells::image;
use super::entries::Segment;
use super::store::{Fetched, Store};
use super::writer::Writer;
use super::{hashing, parquet_file, rows};
use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use framelake_analysis::image::{Image, Shape, planes};
use framelake_formats::video::Stamp;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::basic::Compression;

/// The most decoded bytes in a segment, which is the unit of work and of memory.
pub const MAX_BYTES: usize = 32 << 20;
const MAX_FRAMES: usize = 1024;

/// How many frames of this shape fill a segment.
pub fn frames_per_segment(shape: Shape) -> usize {
    (MAX_BYTES / shape.bytes()).clamp(1, MAX_FRAMES)
}

/// The hash of one frame's shape and uncompressed pixels, which are laid out as byte planes.
pub fn frame_hash(image: &Image) -> blake3::Hash {
    let shape = image.shape;
    let bits = u32::from(shape.bit_depth) | u32::from(shape.signed) << 8;
    let numbers = [shape.width, shape.height, shape.channels.into(), bits];
    blake3::Hasher::new().update(&numbers.map(u32::to_le_bytes).concat()).update(&planes::split(image)).finalize()
}

/// A segment's two files, ready to be stored.
pub struct Encoded {
    first_frame: i64,
    frames: usize,
    id: String,
    pixels: Bytes,
    pixels_hash: String,
    stamps: Bytes,
}

impl Encoded {
    /// Encodes a segment from each frame's stored bytes, its [`frame_hash`] and its stamp.
    pub fn new(
        first_frame: i64,
        shape: Shape,
        frames: &[Vec<u8>],
        hashes: &[blake3::Hash],
        stamps: &[Stamp],
    ) -> Result<Self> {
        let images = RecordBatch::try_from_iter_with_nullable([("image", image::to_array(shape, frames), true)])?;
        // Frames are compressed already. Small pages let other readers take a few at a time.
        let properties = parquet_file::properties().set_compression(Compression::UNCOMPRESSED).set_write_batch_size(1);
        let pixels = parquet_file::write(&images, properties)?;
        Ok(Self {
            first_frame,
            frames: frames.len(),
            id: hashing::hash(&hashes.iter().flat_map(|hash| *hash.as_bytes()).collect::<Vec<u8>>()),
            pixels_hash: hashing::fast_hash(&pixels),
            pixels,
            stamps: parquet_file::write(&rows::to_batch(stamps)?, parquet_file::properties())?,
        })
    }

    /// Stores both files in the writer's folder, and returns the segment's row for the index.
    pub async fn store(self, writer: &Writer, video: &str) -> Result<Segment> {
        let (pixels, stamps) = futures::try_join!(
            writer.put_hashed("segments", ".parquet", self.pixels, self.frames, self.pixels_hash),
            writer.put("stamps", ".parquet", self.stamps, self.frames)
        )?;
        Ok(Segment { video: video.into(), first_frame: self.first_frame, id: self.id, pixels, stamps })
    }
}

/// Checks and decodes a segment's file to cells of [`image::borrowed_type`], with no copy of its bytes.
pub fn images(pixels: &Fetched) -> Result<ArrayRef> {
    let schema = Schema::new(vec![Field::new("image", image::borrowed_type(), true)]);
    let options = ArrowReaderOptions::new().with_schema(schema.into());
    Ok(parquet_file::parse_with(pixels.checked()?, &pixels.file, options)?.column(0).clone())
}

/// Reads the stamp of each of a segment's frames.
pub async fn read_stamps(store: &Store, segment: &Segment) -> Result<Vec<Stamp>> {
    let batch = parquet_file::read(store, &segment.stamps).await?;
    rows::from_batch(&batch)
}
