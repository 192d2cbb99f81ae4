//! A decoded input: the counts (raw pixel values) of one frame or of a stack, and the means to read them scaled.
//!
//! A stack is several frames that a model takes as one input. A member is one ONNX graph of an ensemble, or a model's
//! only graph.

use super::window::RowSource;
use crate::model::{Member, Model};
use anyhow::{Context, Result};
use framelake_analysis::image::encoding::{self, Decoded, Encoded};
use framelake_analysis::image::scale::{Fitted, LookupTable, Scale};
use framelake_analysis::image::simd::vectorised;
use framelake_analysis::image::{Image, Shape};
use framelake_analysis::profile::{Stage, timed};
use itertools::{Itertools, iproduct};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

/// The side of the squares whose contrasts make up a frame's activity.
const ACTIVITY_BLOCK: usize = 32;

/// One decoded frame, alone or as part of a stack.
pub struct Slice {
    /// The shape after decoding. A colour frame is grey here, unless the model takes colour.
    shape: Shape,
    storage: Storage,
    /// Each ensemble member's scaling, fitted to this frame's statistics. A fixed scaling has `None`.
    scalings: Vec<Option<Fitted>>,
    /// The highest count, computed on first use or before the slice is spilled.
    peak: OnceLock<u16>,
}

/// Where a slice's counts are.
enum Storage {
    InMemory(Decoded),
    /// A temporary file with the counts as they were in memory.
    Spilled(File),
}

/// A decoded input: one slice for a frame, two for a frame and its background, or several for a stack.
#[derive(Clone)]
pub struct Volume {
    pub slices: Vec<Arc<Slice>>,
}

/// The counts (raw pixel values) of one colour channel of a frame, or of one slice of a stack.
pub struct Plane {
    slice: Arc<Slice>,
    colour: usize,
}

/// A plane that is read through a look-up table, as the floats that a graph takes.
pub struct ScaledPlane {
    plane: Plane,
    table: Arc<LookupTable>,
}

/// How counts become the values of a tensor.
trait Conversion<T> {
    fn convert(&self, counts: impl Iterator<Item = u16>, values: &mut [T]);
}

/// The conversion that copies counts as they are, for a GPU to scale.
struct Unscaled;

impl Slice {
    /// Decodes a stored frame for a model.
    pub fn open(model: &Model, (shape, data): Encoded<'_>) -> Result<Self> {
        model.card.check_bit_depth(shape)?;
        Self::new(model, encoding::decode(shape, data)?)
    }

    /// Fits each member's scaling to a frame.
    pub fn new(model: &Model, mut image: Image) -> Result<Self> {
        if image.shape.channels == 3 && !model.takes_colour() {
            image = image.to_grey().context("the frame is in colour, but the graph takes one channel")?;
        }
        let fit = |scale: &Scale| (!scale.is_fixed()).then(|| timed(Stage::Scaling, || scale.fit(&image)));
        let scalings = model.members.iter().map(|member| fit(&member.card.scale)).collect_vec();
        let peak = scalings.iter().flatten().next().map_or_else(OnceLock::new, |fitted| fitted.max.into());
        Ok(Self { shape: image.shape, scalings, peak, storage: Storage::InMemory(image.into()) })
    }

    /// The volume of this frame and its video's background, which is scaled by the frame's statistics.
    pub fn with_background(mut self, background: Arc<Self>) -> Volume {
        for fitted in self.scalings.iter_mut().flatten() {
            fitted.min = 0;
            fitted.max = fitted.max.max(background.peak());
        }
        Volume { slices: vec![self.into(), background] }
    }

    /// Moves the counts to a temporary file, from which each tile reads its own rows.
    pub fn spilled(self) -> Result<Self> {
        let Some(image) = self.image() else { return Ok(self) };
        let spill = || {
            let mut file = tempfile::tempfile()?;
            file.write_all(bytemuck::cast_slice(&image.samples)).map(|()| file)
        };
        let file = spill().context("a large stack needs room for its slices in the temporary folder: set TMPDIR")?;
        Ok(Self { storage: Storage::Spilled(file), peak: self.peak().into(), ..self })
    }

    /// The counts, unless they have been spilled.
    pub fn image(&self) -> Option<&Image> {
        match &self.storage {
            Storage::InMemory(decoded) => Some(decoded),
            Storage::Spilled(_) => None,
        }
    }

    fn peak(&self) -> u16 {
        *self.peak.get_or_init(|| self.image().map_or(0, |image| image.min_max().1))
    }

    /// The size of the counts, in memory or in a file.
    pub fn bytes(&self) -> usize {
        self.shape.samples() * size_of::<u16>()
    }
}

impl Volume {
    pub fn shape(&self) -> Shape {
        self.slices[0].shape
    }

    /// The colour channels of a frame, or the slices of a stack.
    pub fn planes(&self) -> impl Iterator<Item = Plane> + Clone {
        let colours = 0..usize::from(self.shape().channels);
        iproduct!(&self.slices, colours).map(|(slice, colour)| Plane { slice: slice.clone(), colour })
    }

    /// The look-up table of a member's scaling, for one input channel of its graph.
    pub fn table(&self, member: &Member, channel: usize) -> Arc<LookupTable> {
        let slice = &self.slices[if member.card.background { 0 } else { channel % self.slices.len() }];
        match &slice.scalings[member.number] {
            Some(fitted) => fitted.table(channel).into(),
            None => member.fixed_table(slice.shape, channel),
        }
    }

    /// Each input channel of a member's graph. A grey frame is repeated for all channels.
    pub fn scaled(&self, member: &Member) -> impl Iterator<Item = ScaledPlane> {
        let seen = self.planes().take(if member.ignores_background() { 1 } else { usize::MAX });
        let planes = seen.cycle().take(member.signature.channels).enumerate();
        planes.map(move |(channel, plane)| ScaledPlane { plane, table: self.table(member, channel) })
    }

    /// The highest count in any slice.
    pub fn peak(&self) -> u16 {
        self.slices.iter().map(|slice| slice.peak()).max().unwrap_or(0)
    }

    /// The sum of the squared contrasts of the middle slice's blocks. It grows with each object, and is 0 for a flat
    /// frame.
    pub fn activity(&self) -> f64 {
        let Some(image) = self.slices[..self.slices.len().div_ceil(2)].iter().rev().find_map(|slice| slice.image())
        else {
            return f64::MAX;
        };
        let blocks = |length: u32| {
            let length = length as usize;
            // Blocks overlap by a pixel, so that an edge between two counts too.
            (0..length).step_by(ACTIVITY_BLOCK).map(move |start| start..length.min(start + ACTIVITY_BLOCK + 1))
        };
        let blocks = iproduct!(blocks(image.shape.height), blocks(image.shape.width));
        blocks.map(|(rows, columns)| f64::from(image.contrast(rows, columns)).powi(2)).sum()
    }
}

impl Plane {
    /// Fills `values` with the converted counts of row `y`, from column `x` on.
    fn convert<T>(&self, y: usize, x: usize, conversion: &impl Conversion<T>, values: &mut [T]) -> Result<()> {
        let shape = self.slice.shape;
        let colours = usize::from(shape.channels);
        let start = y * shape.row_samples() + x * colours;
        let samples = start..start + values.len() * colours;
        let mut spilled;
        let counts = match &self.slice.storage {
            Storage::InMemory(decoded) => &decoded.samples[samples],
            Storage::Spilled(file) => {
                spilled = vec![0u16; samples.len()];
                file.read_exact_at(bytemuck::cast_slice_mut(&mut spilled), (start * size_of::<u16>()) as u64)?;
                &spilled
            }
        };
        match colours {
            1 => conversion.convert(counts.iter().copied(), values),
            _ => conversion.convert(counts.iter().copied().skip(self.colour).step_by(colours), values),
        }
        Ok(())
    }
}

impl RowSource<u16> for Plane {
    fn size(&self) -> [usize; 2] {
        frame_size(self.slice.shape)
    }

    fn read(&self, y: usize, x: usize, values: &mut [u16]) -> Result<()> {
        self.convert(y, x, &Unscaled, values)
    }
}

impl RowSource<f32> for ScaledPlane {
    fn size(&self) -> [usize; 2] {
        self.plane.size()
    }

    fn read(&self, y: usize, x: usize, values: &mut [f32]) -> Result<()> {
        self.plane.convert(y, x, &*self.table, values)
    }
}

impl Conversion<f32> for LookupTable {
    fn convert(&self, counts: impl Iterator<Item = u16>, values: &mut [f32]) {
        self.apply(counts, values);
    }
}

impl Conversion<u16> for Unscaled {
    fn convert(&self, counts: impl Iterator<Item = u16>, values: &mut [u16]) {
        vectorised(
            #[inline(always)]
            move || {
                for (value, count) in values.iter_mut().zip(counts) {
                    *value = count;
                }
            },
        )
    }
}

/// A frame's height and width.
pub fn frame_size(shape: Shape) -> [usize; 2] {
    [shape.height as usize, shape.width as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slice(shape: Shape, samples: Vec<u16>) -> Slice {
        let storage = Storage::InMemory(Image::new(shape, samples).unwrap().into());
        Slice { shape, storage, scalings: vec![], peak: OnceLock::new() }
    }

    /// The last two pixels of the second row of each plane, in frames that are three pixels wide.
    fn corners(volume: &Volume) -> Vec<[u16; 2]> {
        let read = |plane: Plane| {
            let mut values = [0; 2];
            plane.read(1, 1, &mut values).unwrap();
            values
        };
        volume.planes().map(read).collect()
    }

    #[test]
    fn a_stack_reads_the_same_from_memory_and_from_a_file() {
        let shape = Shape::new(3, 2, 1, 16).unwrap();
        let first = slice(shape, vec![1, 2, 3, 4, 500, 600]);
        let second = slice(shape, vec![9000, 8, 7, 6, 257, 4]).spilled().unwrap();
        let volume = Volume { slices: vec![first.into(), second.into()] };
        assert_eq!(corners(&volume), [[500, 600], [257, 4]]);
        assert_eq!(volume.peak(), 9000);
    }

    #[test]
    fn a_colour_frame_has_a_plane_for_each_colour() {
        let frame = slice(Shape::new(3, 2, 3, 16).unwrap(), (1000..1018).collect());
        assert_eq!(corners(&Volume { slices: vec![frame.into()] }), [[1012, 1015], [1013, 1016], [1014, 1017]]);
    }
}
