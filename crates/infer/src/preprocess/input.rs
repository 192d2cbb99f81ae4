//! What a caller gives a pipeline for one result: a stored frame, or a stack of them.

use super::volume::{Slice, Volume};
use crate::model::Model;
use anyhow::Result;
use bytes::Bytes;
use framelake_analysis::image::{Image, Shape, planes};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

/// A stack's slices beyond this many bytes wait in temporary files.
const MAX_IN_MEMORY_BYTES: usize = 512 << 20;

/// A frame as the lake stores it.
pub type Frame = (Shape, Bytes);

#[derive(Clone)]
pub struct Input {
    source: Source,
    observation: Option<Arc<Observation>>,
}

/// What a frame looks like, whatever a model makes of it. It tells which frames are worth checking.
#[derive(Clone, Copy, Default)]
pub struct InputStats {
    /// The highest count.
    pub peak: u16,
    /// See [`Volume::activity`]. It is 0 unless it was asked for.
    pub activity: f64,
}

/// Notes an input's appearance as it is opened, which spares decoding it again for that.
struct Observation {
    measures_activity: bool,
    input_stats: OnceLock<InputStats>,
    /// The GPUs whose fused graphs have had a part of it.
    gpus: Mutex<BTreeSet<usize>>,
}

#[derive(Clone)]
enum Source {
    /// It is decoded only as it is written into a batch, so that it is still in the cache.
    Stored(Frame),
    Opened(Volume),
}

impl From<Frame> for Input {
    fn from(frame: Frame) -> Self {
        Self { source: Source::Stored(frame), observation: None }
    }
}

impl From<Volume> for Input {
    fn from(volume: Volume) -> Self {
        Self { source: Source::Opened(volume), observation: None }
    }
}

impl Input {
    pub fn shape(&self) -> Shape {
        match &self.source {
            Source::Stored((shape, _)) => *shape,
            Source::Opened(volume) => volume.shape(),
        }
    }

    /// None for a stack, and for a frame that is damaged, which fails when it is used.
    pub fn decode(&self) -> Option<Image> {
        let Source::Stored((shape, data)) = &self.source else { return None };
        planes::decode(*shape, data).ok()
    }

    /// The size of its counts once they are decoded.
    pub fn bytes(&self) -> usize {
        match &self.source {
            Source::Stored((shape, _)) => shape.samples() * size_of::<u16>(),
            Source::Opened(volume) => volume.slices.iter().map(|slice| slice.bytes()).sum(),
        }
    }

    pub(crate) fn open(&self, model: &Model) -> Result<Volume> {
        let volume = match &self.source {
            Source::Stored((shape, data)) => Volume { slices: vec![Slice::open(model, (*shape, data))?.into()] },
            Source::Opened(volume) => volume.clone(),
        };
        if let Some(observation) = &self.observation {
            let activity = || if observation.measures_activity { volume.activity() } else { 0.0 };
            observation.input_stats.get_or_init(|| InputStats { peak: volume.peak(), activity: activity() });
        }
        Ok(volume)
    }

    /// A copy that has an appearance once it has been opened.
    pub(crate) fn observed(&self, measures_activity: bool) -> Self {
        let observation = Observation { measures_activity, input_stats: OnceLock::new(), gpus: Mutex::default() };
        Self { source: self.source.clone(), observation: Some(observation.into()) }
    }

    pub(crate) fn ran_on(&self, gpu: usize) {
        if let Some(observation) = &self.observation {
            observation.gpus.lock().expect("nothing panics under this lock").insert(gpu);
        }
    }

    /// The GPUs that it has run on. One whose steps stayed on the host counts for the first.
    pub(crate) fn gpus(&self) -> BTreeSet<usize> {
        let noted = self
            .observation
            .as_ref()
            .map(|observation| observation.gpus.lock().expect("nothing panics under this lock").clone());
        noted.filter(|gpus| !gpus.is_empty()).unwrap_or([0].into())
    }

    pub(crate) fn input_stats(&self) -> InputStats {
        self.observation.as_ref().and_then(|observation| observation.input_stats.get().copied()).unwrap_or_default()
    }
}

/// Makes the stacks of one video. A slice that the last stack had is not decoded again.
pub struct Stacker {
    model: Arc<Model>,
    last: HashMap<i64, Arc<Slice>>,
}

impl Stacker {
    pub(crate) fn new(model: Arc<Model>) -> Self {
        Self { model, last: HashMap::new() }
    }

    /// `read` gives the frame of a number.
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
