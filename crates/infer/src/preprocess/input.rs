//! What a caller gives a pipeline for one result: a stored frame, or a stack of them.
//!
//! A stack is several frames that a model takes as one input, and a slice is one of them. Counts are raw pixel values.

use super::volume::{Slice, Volume};
use crate::model::Model;
use anyhow::{Result, ensure};
use bytes::Bytes;
use framelake_analysis::image::{Image, Shape, encoding};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

/// A stack's slices beyond this many bytes wait in temporary files.
const MAX_IN_MEMORY_BYTES: usize = 512 << 20;

/// A frame as the lake stores it.
pub type Frame = (Shape, Bytes);

/// The input for one prediction. Clones share its pixels.
#[derive(Clone)]
pub struct Input {
    source: Source,
    background: Background,
    /// Present on the copies that [`Self::observed`] makes.
    observation: Option<Arc<Observation>>,
}

/// A video's background, for a model that takes it. Inputs that share one decode it once. The default is none, for
/// which the model gets counts of 0.
#[derive(Clone, Default)]
pub struct Background(Option<Arc<(Frame, OnceLock<Arc<Slice>>)>>);

impl From<Option<Frame>> for Background {
    fn from(frame: Option<Frame>) -> Self {
        Self(frame.map(|frame| Arc::new((frame, OnceLock::new()))))
    }
}

impl Background {
    /// Decodes the background of frames of this shape.
    fn open(&self, model: &Model, shape: Shape) -> Result<Arc<Slice>> {
        let Some(((own_shape, data), opened)) = self.0.as_deref() else {
            let black = Image { shape, samples: vec![shape.zero(); shape.samples()] };
            return Ok(Slice::new(model, black)?.into());
        };
        ensure!(*own_shape == shape, "the background has another size or bit depth than the frame");
        if let Some(slice) = opened.get() {
            return Ok(slice.clone());
        }
        let slice = Slice::open(model, (shape, data))?;
        Ok(opened.get_or_init(|| slice.into()).clone())
    }
}

/// Statistics of an input's counts, by which the runner picks the frames that are worth validating.
#[derive(Clone, Copy, Default)]
pub struct InputStats {
    /// The highest count.
    pub peak: u16,
    /// A measure of local contrast from [`Volume::activity`], or 0 if that was not asked for.
    pub activity: f64,
}

/// What is recorded about an input while it goes through the pipeline, which spares decoding it a second time.
struct Observation {
    measures_activity: bool,
    input_stats: OnceLock<InputStats>,
    /// The GPUs whose fused graphs have run any part of the input.
    gpus: Mutex<BTreeSet<usize>>,
}

/// An input's pixels, compressed or decoded.
#[derive(Clone)]
enum Source {
    /// A compressed frame. It is decoded only as it is written into a batch, while it is still in the CPU's cache.
    Stored(Frame),
    Opened(Volume),
}

impl From<Frame> for Input {
    fn from(frame: Frame) -> Self {
        Self { source: Source::Stored(frame), background: Background::default(), observation: None }
    }
}

impl From<Volume> for Input {
    fn from(volume: Volume) -> Self {
        Self { source: Source::Opened(volume), background: Background::default(), observation: None }
    }
}

impl Input {
    pub fn with_background(self, background: Background) -> Self {
        Self { background, ..self }
    }

    pub fn shape(&self) -> Shape {
        match &self.source {
            Source::Stored((shape, _)) => *shape,
            Source::Opened(volume) => volume.shape(),
        }
    }

    /// The decoded frame. A stack gives `None`, and so does a damaged frame, which fails when it is used.
    pub fn decode(&self) -> Option<Image> {
        let Source::Stored((shape, data)) = &self.source else { return None };
        encoding::decode(*shape, data).ok()
    }

    /// The size of the input's counts once they are decoded.
    pub fn bytes(&self) -> usize {
        match &self.source {
            Source::Stored((shape, _)) => shape.samples() * size_of::<u16>(),
            Source::Opened(volume) => volume.slices.iter().map(|slice| slice.bytes()).sum(),
        }
    }

    /// Decodes the input for a model, and records its statistics if it is observed.
    pub(crate) fn open(&self, model: &Model) -> Result<Volume> {
        let volume = match &self.source {
            Source::Stored((shape, data)) if model.card.background => {
                Slice::open(model, (*shape, data))?.with_background(self.background.open(model, *shape)?)
            }
            Source::Stored((shape, data)) => Volume { slices: vec![Slice::open(model, (*shape, data))?.into()] },
            Source::Opened(volume) => volume.clone(),
        };
        if let Some(observation) = &self.observation {
            let activity = || if observation.measures_activity { volume.activity() } else { 0.0 };
            observation.input_stats.get_or_init(|| InputStats { peak: volume.peak(), activity: activity() });
        }
        Ok(volume)
    }

    /// A copy that records its statistics when it is opened, and the GPUs that it runs on.
    pub(crate) fn observed(&self, measures_activity: bool) -> Self {
        let observation = Observation { measures_activity, input_stats: OnceLock::new(), gpus: Mutex::default() };
        Self { observation: Some(observation.into()), ..self.clone() }
    }

    /// Records that a GPU has run part of an observed input.
    pub(crate) fn ran_on(&self, gpu: usize) {
        if let Some(observation) = &self.observation {
            observation.gpus.lock().expect("nothing panics under this lock").insert(gpu);
        }
    }

    /// The GPUs that the input has run on. An input whose steps stayed on the host counts for GPU 0.
    pub(crate) fn gpus(&self) -> BTreeSet<usize> {
        let noted = self
            .observation
            .as_ref()
            .map(|observation| observation.gpus.lock().expect("nothing panics under this lock").clone());
        noted.filter(|gpus| !gpus.is_empty()).unwrap_or([0].into())
    }

    /// The statistics that `open` has recorded, or zeros.
    pub(crate) fn input_stats(&self) -> InputStats {
        self.observation.as_ref().and_then(|observation| observation.input_stats.get().copied()).unwrap_or_default()
    }
}

/// Builds the multi-frame inputs of one video. A frame that the previous stack had is not decoded again.
pub struct Stacker {
    model: Arc<Model>,
    /// The previous stack's slices, by frame number.
    last: HashMap<i64, Arc<Slice>>,
}

impl Stacker {
    pub(crate) fn new(model: Arc<Model>) -> Self {
        Self { model, last: HashMap::new() }
    }

    /// The stack of the frames with these numbers. `read` fetches one frame from the lake.
    pub fn stack(&mut self, numbers: &[i64], mut read: impl FnMut(i64) -> Result<Frame>) -> Result<Input> {
        let last = std::mem::take(&mut self.last);
        let mut slices = Vec::new();
        for &number in numbers {
            let slice = match last.get(&number).or(self.last.get(&number)) {
                Some(slice) => slice.clone(),
                None => {
                    let (shape, data) = read(number)?;
                    let slice = Slice::open(&self.model, (shape, &data))?;
                    Arc::new(if (slices.len() + 1) * slice.bytes() <= MAX_IN_MEMORY_BYTES {
                        slice
                    } else {
                        slice.spilled()?
                    })
                }
            };
            if numbers.len() * slice.bytes() <= MAX_IN_MEMORY_BYTES {
                self.last.insert(number, slice.clone());
            }
            slices.push(slice);
        }
        Ok(Volume { slices }.into())
    }
}
