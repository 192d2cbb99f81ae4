//! Frames, masks and tensors as Arrow streams, in the layouts that the Python package writes and reads.
//!
//! A stream that is read ends with a batch of no rows. Without that mark its writer has died, and nothing is stored.

use super::corrections::FrameLabel;
use super::import::FrameMask;
use crate::tables::slice;
use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, AsArray, LargeBinaryArray, ListArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Int64Type, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use framelake_analysis::image::{Image, Shape, encoding};
use framelake_formats::video::{NegativeSample, Quantisation, SampleType, VideoReader};
use framelake_lake::Snapshot;
use framelake_lake::cells::mask;
use framelake_lake::pixels::FrameReader;
use itertools::{Itertools, izip};
use serde::Deserialize;
use serde_json::json;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

/// What the schema of a stream of frames says of them, under the key `frames`.
#[derive(Deserialize)]
struct FrameFormat {
    width: u32,
    height: u32,
    channels: u8,
    /// The samples' type, as NumPy writes it.
    sample_type: String,
    /// The depth of unsigned counts that have fewer bits than their type.
    bit_depth: Option<u8>,
    /// Whether the first batch has each frame's time in `times`, and no frame.
    has_times: bool,
}

/// A stream's batches, up to the one that marks its end.
fn until_end_mark(mut reader: StreamReader<impl Read>) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut has_ended = false;
    std::iter::from_fn(move || {
        let next = (!has_ended).then(|| anyhow::Ok(reader.next().context("the stream has broken off")??))?;
        has_ended = !next.as_ref().is_ok_and(|batch| batch.num_rows() > 0);
        (!has_ended || next.is_err()).then_some(next)
    })
}

/// Reads a video from a stream with one frame in each batch's `samples`. The first frame says whether wide samples
/// become signed counts.
pub fn read_frames(input: impl Read + 'static, mut quantisation: Quantisation) -> Result<VideoReader> {
    let reader = StreamReader::try_new(input, None)?;
    let format: FrameFormat = serde_json::from_str(reader.schema().metadata().get("frames").context("no format")?)?;
    let sample_type = SampleType::parse(&format.sample_type)?;
    let shape = Shape::new(format.width, format.height, format.channels, 16)?;
    let mut batches = until_end_mark(reader);
    let times = format.has_times.then(|| batches.next().context("it has no times")?).transpose()?;
    let times = times.map(|batch| batch["times"].as_primitive::<Float64Type>().values().to_vec());
    let image = move |(number, batch): (usize, Result<RecordBatch>)| {
        let batch = batch?;
        let bytes = batch["samples"].as_binary::<i64>().value(0);
        let mut image = quantisation.decode(shape, sample_type, bytes);
        if number == 0 && image.as_ref().is_err_and(|error| error.is::<NegativeSample>()) {
            quantisation.is_signed = true;
            image = quantisation.decode(shape, sample_type, bytes);
        }
        image.and_then(|image| with_bit_depth(image, format.bit_depth)).with_context(|| format!("frame {number}"))
    };
    VideoReader::of_images(batches.enumerate().map(image), times)
}

fn with_bit_depth(image: Image, bit_depth: Option<u8>) -> Result<Image> {
    let Some(bit_depth) = bit_depth else { return Ok(image) };
    let Shape { width, height, channels, signed, .. } = image.shape;
    let shape = Shape::new(width, height, channels, bit_depth)?;
    let (_, highest) = image.min_max();
    ensure!(!signed, "signed counts take no bit depth");
    ensure!(u32::from(highest) >> bit_depth == 0, "its count {highest} does not fit {bit_depth} bits");
    Image::new(shape, image.samples)
}

/// Reads a stream with the columns `video`, `frame` and `mask`.
pub fn read_masks(input: impl Read) -> Result<Vec<FrameMask>> {
    let mut masks = Vec::new();
    for batch in until_end_mark(StreamReader::try_new(input, None)?) {
        let batch = batch?;
        ensure!(*batch["mask"].data_type() == mask::data_type(), "the stream holds no masks");
        let frames = batch["frame"].as_primitive::<Int64Type>().values();
        for (row, video, &frame) in izip!(0.., batch["video"].as_string::<i32>(), frames) {
            let mask = mask::get(&batch["mask"], row)?.context("a mask is NULL")?;
            masks.push(FrameMask { video: video.unwrap_or_default().into(), frame, mask });
        }
    }
    Ok(masks)
}

/// Gives single frames of one video: a mask as its cell, and an image as its decoded samples.
pub struct FrameServer<'a> {
    snapshot: &'a Snapshot,
    video: &'a str,
    /// The column of masks, unless images are served.
    masks: Option<&'a str>,
    pixels: FrameReader<'a>,
    schema: SchemaRef,
    /// The labels of the segment that was read last, and the number of its first frame.
    labels: (i64, Vec<FrameLabel>),
}

impl<'a> FrameServer<'a> {
    pub async fn open(snapshot: &'a Snapshot, video: &'a str, column: &'a str) -> Result<Self> {
        let mut pixels = FrameReader::new(snapshot);
        let frames = pixels.length(video).await?;
        let masks = Some(column).filter(|&column| column != "image");
        masks.map(|column| slice::check_masks(snapshot, column, "a video of masks")).transpose()?;
        let (shape, _) = pixels.frame(video, 0).await?;
        let described = json!({
            "version": snapshot.manifest.version,
            "frames": frames,
            "height": shape.height,
            "width": shape.width,
            "channels": shape.channels,
            "sample_type": format!("{}{}", if shape.signed { 'i' } else { 'u' }, shape.bytes_per_sample()),
        });
        let cell = Field::new("cell", if masks.is_some() { mask::data_type() } else { DataType::LargeBinary }, true);
        let schema = Schema::new_with_metadata(vec![cell], [("video".to_owned(), described.to_string())].into());
        Ok(Self { snapshot, video, masks, pixels, schema: Arc::new(schema), labels: (0, vec![]) })
    }

    /// The schema's metadata describes the video, under the key `video`.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// A batch of one row.
    pub async fn cell(&mut self, frame: i64) -> Result<RecordBatch> {
        let cell = match self.masks {
            Some(column) => {
                if !(self.labels.0..self.labels.0 + self.labels.1.len() as i64).contains(&frame) {
                    self.labels = FrameLabel::read_around(self.snapshot, column, self.video, frame).await?;
                }
                self.labels.1[(frame - self.labels.0) as usize].shown()?
            }
            None => {
                let (shape, data) = self.pixels.frame(self.video, frame).await?;
                samples(encoding::decode(shape, &data)?)
            }
        };
        Ok(RecordBatch::try_new(self.schema(), vec![cell])?)
    }
}

/// A frame's samples in their stored type, as one binary value.
fn samples(Image { shape, mut samples }: Image) -> ArrayRef {
    if shape.signed {
        samples.iter_mut().for_each(|sample| *sample ^= shape.zero());
    }
    let bytes = match shape.bytes_per_sample() {
        1 => samples.into_iter().map(|sample| sample as u8).collect(),
        _ => Buffer::from_vec(samples),
    };
    Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes, None))
}

/// Runs a graph on a tensor, and writes its outputs. Each tensor is a row with its `shape` and its float `values`.
pub fn infer(graph: &Path, input: impl Read, output: impl Write) -> Result<()> {
    let given = StreamReader::try_new(input, None)?.next().context("there is no tensor")??;
    let list = |name: &str| given[name].as_list::<i32>().value(0);
    let dims = list("shape").as_primitive::<Int64Type>().values().iter().map(|&size| size as usize).collect_vec();
    let dims = dims.try_into().ok().context("the tensor must have 4 axes")?;
    let outputs =
        framelake_infer::draft::run_graph(graph, dims, list("values").as_primitive::<Float32Type>().values())?;
    let shapes = outputs.iter().map(|(shape, _)| Some(shape.iter().map(|&size| Some(size as i64))));
    let values = outputs.iter().map(|(_, values)| Some(values.iter().copied().map(Some)));
    let batch = RecordBatch::try_from_iter([
        ("shape", Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(shapes)) as ArrayRef),
        ("values", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(values))),
    ])?;
    let mut writer = StreamWriter::try_new(output, &batch.schema())?;
    writer.write(&batch)?;
    writer.finish()?;
    Ok(writer.flush()?)
}
