//! One ONNX Runtime session that all threads share.

use super::Bundle;
use super::device::Device;
use anyhow::{Context, Result, bail, ensure};
use half::f16;
use half::slice::HalfFloatSliceExt;
use itertools::Itertools;
use ort::AsPointer;
use ort::session::Session;
use ort::value::{DynValue, Outlet, Tensor, TensorElementType, TensorRef};
use std::borrow::Cow;
use std::ffi::CString;
use std::ptr::{self, NonNull};
use std::sync::{Condvar, Mutex};

/// A CPU is fastest with one frame on each core, but each run holds a network's activations. Cores
/// beyond this many help those runs instead of starting more.
const MAX_CPU_RUNS: usize = 8;

pub struct Network {
    session: Session,
    output: usize,
    names: [CString; 2],
    free_turns: Mutex<usize>,
    turn_freed: Condvar,
}

/// One run's output. It borrows the network, whose allocator holds it.
pub struct Scores<'a> {
    value: DynValue,
    _turn: Turn<'a>,
}

struct Turn<'a>(&'a Network);

impl Network {
    pub fn load(bundle: &Bundle, device: Device) -> Result<Self> {
        let threads = rayon::current_num_threads();
        let (turns, helpers) = if device == Device::Cpu {
            (threads.min(MAX_CPU_RUNS), threads.saturating_sub(MAX_CPU_RUNS))
        } else {
            (1, 0)
        };
        let (_folder, path) = bundle.unpack()?;
        let session =
            device.session_builder(helpers)?.commit_from_file(path).context("ONNX Runtime cannot load the graph")?;

        let names = |outlets: &[Outlet]| outlets.iter().map(Outlet::name).join(", ");
        ensure!(session.inputs().len() == 1, "the graph must take one input, but takes: {}", names(session.inputs()));
        let output = match &bundle.card.output_name {
            Some(name) => session.outputs().iter().position(|output| output.name() == name),
            None => (session.outputs().len() == 1).then_some(0),
        };
        let output = output.with_context(|| {
            format!("`output_name` must be one of the graph's outputs: {}", names(session.outputs()))
        })?;
        let names = [CString::new(session.inputs()[0].name())?, CString::new(session.outputs()[output].name())?];
        Ok(Self { session, output, names, free_turns: Mutex::new(turns), turn_freed: Condvar::new() })
    }

    pub fn input(&self) -> &Outlet {
        &self.session.inputs()[0]
    }

    pub fn output(&self) -> &Outlet {
        &self.session.outputs()[self.output]
    }

    /// Runs the graph on `values`, converted to its input type.
    pub fn run(&self, dims: [usize; 4], values: &[f32]) -> Result<Scores<'_>> {
        match self.input().dtype().tensor_type() {
            Some(TensorElementType::Float32) => self.run_on(TensorRef::from_array_view((dims, values))?.ptr()),
            Some(TensorElementType::Float16) => {
                self.run_on(Tensor::from_array((dims, values.iter().copied().map(f16::from_f32).collect_vec()))?.ptr())
            }
            Some(TensorElementType::Uint8) => {
                self.run_on(Tensor::from_array((dims, values.iter().map(|&v| v as u8).collect_vec()))?.ptr())
            }
            _ => bail!("the graph's input is {}, but must be float32, float16 or uint8", self.input().dtype()),
        }
    }

    /// `ort` lets only one thread run a session, which would mean a copy of the model for each
    /// core. ONNX Runtime's own `Run` is documented as safe to call from many threads.
    fn run_on(&self, input: *const ort::sys::OrtValue) -> Result<Scores<'_>> {
        let turn = Turn::wait(self);
        let [input_name, output_name] = self.names.each_ref().map(|name| name.as_ptr());
        let mut output = ptr::null_mut();
        // SAFETY: the session, the names and the caller's input outlive the call, and each array
        // has the one element stated. On success, `output` is a new value for us to own.
        let value = unsafe {
            let status = (ort::api().Run)(
                self.session.ptr().cast_mut(),
                ptr::null(),
                &input_name,
                &input,
                1,
                &output_name,
                1,
                &mut output,
            );
            ort::Error::result_from_status(status)?;
            DynValue::from_ptr(
                NonNull::new(output).context("the graph gave no output")?,
                Some(self.session.allocator()),
            )
        };
        Ok(Scores { value, _turn: turn })
    }
}

impl Scores<'_> {
    /// The scores of `frames` frames, one for each pixel.
    pub fn per_pixel(&self, frames: usize, height: usize, width: usize) -> Result<Cow<'_, [f32]>> {
        let (shape, scores) = match self.value.dtype().tensor_type() {
            Some(TensorElementType::Float32) => {
                self.value.try_extract_tensor::<f32>().map(|(shape, v)| (shape, v.into()))?
            }
            Some(TensorElementType::Float16) => {
                self.value.try_extract_tensor::<f16>().map(|(shape, v)| (shape, v.to_f32_vec().into()))?
            }
            _ => bail!("the graph's output is {}, but must be float32 or float16", self.value.dtype()),
        };
        let [n, h, w] = [frames, height, width].map(|size| size as i64);
        ensure!(
            [&[n, 1, h, w][..], &[n, h, w, 1], &[n, h, w]].contains(&&shape[..]),
            "the graph's output has the shape {shape} for {frames} frame(s) of {width}x{height}, but must have one score for each pixel"
        );
        Ok(scores)
    }
}

impl<'a> Turn<'a> {
    fn wait(network: &'a Network) -> Self {
        let free = network.free_turns.lock().and_then(|free| network.turn_freed.wait_while(free, |free| *free == 0));
        *free.expect("nothing panics under this lock") -= 1;
        Self(network)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.free_turns.lock().expect("nothing panics under this lock") += 1;
        self.0.turn_freed.notify_one();
    }
}
