//! A graph that takes floats, as one ONNX Runtime session that all threads share.

use super::device::{Device, DeviceFailure, Placement};
use super::pool::Pool;
use super::{Bundle, Task};
use anyhow::{Context, Result, bail, ensure};
use framelake_analysis::profile::timed_run;
use half::f16;
use half::slice::HalfFloatSliceExt;
use itertools::Itertools;
use ort::AsPointer;
use ort::session::Session;
use ort::value::{DynValue, Outlet, Tensor, TensorElementType, TensorRef};
use std::borrow::Cow;
use std::ffi::CString;
use std::ptr::{self, NonNull};

/// A CPU is fastest with one frame on each core, but each run holds a network's activations. Cores
/// beyond this many help those runs instead of starting more.
const MAX_RUNS: usize = 8;
/// One frame is copied while the other is computed.
const RUNS_ON_A_GPU: usize = 2;
/// The largest factor by which an output may be smaller than the input.
const COARSEST: usize = 32;
/// The second input of a DETR as Hugging Face exports it. It says which pixels are not padding.
const PIXEL_MASK: &str = "pixel_mask";

pub struct Network {
    session: Session,
    device: Device,
    /// The positions of those that are read.
    outputs: Vec<usize>,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
    turns: Pool<()>,
}

/// One output of a run.
pub struct Values<'a> {
    pub name: &'a str,
    pub shape: &'a [i64],
    pub values: Cow<'a, [f32]>,
    /// The graph gave integers.
    pub is_whole: bool,
}

impl Network {
    pub fn load(bundle: &Bundle) -> Result<Self> {
        Self::load_on(bundle, Device::Cpu, 0)
    }

    pub fn load_on(bundle: &Bundle, device: Device, gpu: usize) -> Result<Self> {
        let (threads, (_folder, path)) = (rayon::current_num_threads(), bundle.unpack()?);
        let (runs, helpers) = if device == Device::Cpu {
            (threads.min(MAX_RUNS), threads.saturating_sub(MAX_RUNS))
        } else {
            (RUNS_ON_A_GPU, 0)
        };
        let engines = (device == Device::Tensorrt).then(|| bundle.engine_folder(gpu)).transpose()?;
        let mut builder = device.session_builder(&Placement { gpu, fp16: false, engines }, helpers)?;
        let session = builder.commit_from_file(path).context("ONNX Runtime cannot load the graph")?;

        let (inputs, all, detects) = (session.inputs(), session.outputs(), bundle.card.task == Task::Detect);
        let names = |outlets: &[Outlet]| outlets.iter().map(Outlet::name).join(", ");
        let has_mask = detects && matches!(inputs, [_, second] if second.name() == PIXEL_MASK);
        ensure!(inputs.len() == 1 || has_mask, "the graph must take one input, but takes: {}", names(inputs));
        let outputs = match &bundle.card.output_name {
            Some(name) => all.iter().positions(|output| output.name() == name).collect_vec(),
            None => (0..all.len()).filter(|_| detects || all.len() == 1).collect(),
        };
        ensure!(!outputs.is_empty(), "`output_name` must be one of the graph's outputs: {}", names(all));
        let input_names = inputs.iter().map(|input| CString::new(input.name())).try_collect()?;
        let output_names = outputs.iter().map(|&i| CString::new(all[i].name())).try_collect()?;
        Ok(Self { session, device, outputs, input_names, output_names, turns: Pool::new(vec![(); runs]) })
    }

    pub fn input(&self) -> &Outlet {
        &self.session.inputs()[0]
    }

    pub fn output(&self) -> &Outlet {
        &self.session.outputs()[self.outputs[0]]
    }

    /// Lends `read` the shape and values of the graph's one output.
    pub fn run<T>(
        &self,
        dims: [usize; 4],
        values: &[f32],
        read: impl FnOnce(&[i64], &[f32]) -> Result<T>,
    ) -> Result<T> {
        self.run_all(dims, values, |outputs| {
            ensure!(
                !outputs[0].is_whole,
                "the graph's output is {}, but must be float32 or float16",
                self.output().dtype()
            );
            read(outputs[0].shape, &outputs[0].values)
        })
    }

    /// Runs the graph on `values`, converted to its input type.
    pub fn run_all<T>(
        &self,
        dims: [usize; 4],
        values: &[f32],
        read: impl FnOnce(&[Values<'_>]) -> Result<T>,
    ) -> Result<T> {
        let mask = self.session.inputs().get(1).map(|input| all_ones(input, dims)).transpose()?;
        let run = |frames| self.run_on(&[frames].into_iter().chain(mask.as_ref().map(AsPointer::ptr)).collect_vec());
        let dims = match self.input().dtype().tensor_shape().map(|shape| shape.len()) {
            // torchvision's graphs take one frame, with no axis for the batch.
            Some(3) => dims[1..].to_vec(),
            // A 3D network takes the slices as the depth of one channel.
            Some(5) => vec![dims[0], 1, dims[1], dims[2], dims[3]],
            _ => dims.to_vec(),
        };
        let outputs = match self.input().dtype().tensor_type() {
            Some(TensorElementType::Float32) => run(TensorRef::from_array_view((dims, values))?.ptr()),
            Some(TensorElementType::Float16) => {
                run(Tensor::from_array((dims, values.iter().copied().map(f16::from_f32).collect_vec()))?.ptr())
            }
            Some(TensorElementType::Uint8) => {
                run(Tensor::from_array((dims, values.iter().map(|&v| (v + 0.5) as u8).collect_vec()))?.ptr())
            }
            _ => bail!("the graph's input is {}, but must be float32, float16 or uint8", self.input().dtype()),
        };
        let outputs =
            if self.device == Device::Cpu { outputs? } else { outputs.context(DeviceFailure(self.device))? };
        let named =
            outputs.iter().zip(&self.outputs).map(|(output, &i)| Values::of(self.session.outputs()[i].name(), output));
        read(&named.collect::<Result<Vec<_>>>()?)
    }

    /// `ort` lets only one thread run a session, which would mean a copy of the model for each
    /// core. ONNX Runtime's own `Run` is documented as safe to call from many threads.
    fn run_on(&self, inputs: &[*const ort::sys::OrtValue]) -> Result<Vec<DynValue>> {
        let [takes, gives] =
            [&self.input_names, &self.output_names].map(|names| names.iter().map(|name| name.as_ptr()).collect_vec());
        let (session, mut outputs) = (self.session.ptr().cast_mut(), vec![ptr::null_mut(); gives.len()]);
        // SAFETY: the session, the names and the caller's inputs outlive the call, and there are as many
        // values as names. On success, each output is a new value for us to own.
        unsafe {
            let (given, filled) = (inputs.as_ptr(), outputs.as_mut_ptr());
            let run = || {
                (ort::api().Run)(
                    session,
                    ptr::null(),
                    takes.as_ptr(),
                    given,
                    inputs.len(),
                    gives.as_ptr(),
                    gives.len(),
                    filled,
                )
            };
            ort::Error::result_from_status(self.turns.with(|()| timed_run(self.turns.size(), run)))?;
            let own = |output| Some(DynValue::from_ptr(NonNull::new(output)?, Some(self.session.allocator())));
            outputs.into_iter().map(own).collect::<Option<_>>().context("the graph gave no output")
        }
    }
}

fn all_ones(input: &Outlet, [frames, _, height, width]: [usize; 4]) -> Result<Tensor<i64>> {
    let declared = input.dtype().tensor_shape().into_iter().flat_map(|shape| shape.iter());
    let dims =
        declared.zip([frames, height, width]).map(|(&fixed, free)| fixed.try_into().unwrap_or(free)).collect_vec();
    let ones = vec![1; dims.iter().product()];
    Ok(Tensor::from_array((dims, ones))?)
}

impl<'a> Values<'a> {
    fn of(name: &'a str, output: &'a DynValue) -> Result<Self> {
        let element = output.dtype().tensor_type();
        let (shape, values) = match element {
            Some(TensorElementType::Float32) => {
                output.try_extract_tensor().map(|(shape, values)| (shape, Cow::Borrowed(values)))
            }
            Some(TensorElementType::Float16) => {
                output.try_extract_tensor::<f16>().map(|(shape, values)| (shape, values.to_f32_vec().into()))
            }
            Some(TensorElementType::Int64) => output
                .try_extract_tensor::<i64>()
                .map(|(shape, values)| (shape, values.iter().map(|&v| v as f32).collect())),
            _ => bail!("the graph's output is {}, but must be float32 or float16", output.dtype()),
        }?;
        Ok(Self { name, shape, values, is_whole: element == Some(TensorElementType::Int64) })
    }
}

/// Checks that an output's shape has one score for each pixel.
pub fn check_per_pixel(shape: &[i64], frames: usize, height: usize, width: usize) -> Result<()> {
    let [n, h, w] = [frames, height, width].map(|size| size as i64);
    ensure!(
        [&[n, 1, h, w][..], &[n, h, w, 1], &[n, h, w]].contains(&shape),
        "the graph's output has the shape {shape:?} for {frames} frame(s) of {width}x{height}, but must have one score for each pixel"
    );
    Ok(())
}

/// How a segmenter's output is laid out.
pub struct Layout {
    /// It has a score for each square of this many pixels each way.
    pub shrink: usize,
    pub classes_last: bool,
}

impl Layout {
    /// Only a whole factor is taken for a coarse output. One that is a few pixels short has lost its edges instead.
    pub fn of(output: &Values<'_>, frames: usize, classes: usize, [height, width]: [usize; 2]) -> Result<Self> {
        ensure!(!output.is_whole, "the graph's output is whole numbers, but must be float32 or float16");
        let layout = |shrink: usize| {
            let [n, c, h, w] = [frames, classes, height / shrink, width / shrink].map(|size| size as i64);
            let classes_last = match *output.shape {
                ref shape if *shape == [n, c, h, w] || *shape == [n, c, 1, h, w] || (*shape == [n, h, w] && c == 1) => {
                    false
                }
                ref shape if *shape == [n, h, w, c] => true,
                _ => return None,
            };
            Some(Self { shrink, classes_last })
        };
        (1..=COARSEST).filter(|shrink| height % shrink == 0 && width % shrink == 0).find_map(layout).with_context(|| {
            format!(
                "the graph's output has the shape {:?} for {frames} frame(s) of {width}x{height}, but must have one score for each pixel, \
                or for each square of up to {COARSEST} pixels, and for each of the card's {classes} class(es)",
                output.shape
            )
        })
    }
}
