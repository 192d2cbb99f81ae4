//! A graph on the CPU, as one ONNX Runtime session that all threads share.

use super::Bundle;
use super::device::Device;
use super::pool::Pool;
use crate::profile::timed_run;
use anyhow::{Context, Result, bail, ensure};
use half::f16;
use half::slice::HalfFloatSliceExt;
use itertools::Itertools;
use ort::AsPointer;
use ort::session::Session;
use ort::value::{DynValue, Outlet, Tensor, TensorElementType, TensorRef};
use std::ffi::CString;
use std::ptr::{self, NonNull};

/// A CPU is fastest with one frame on each core, but each run holds a network's activations. Cores
/// beyond this many help those runs instead of starting more.
const MAX_RUNS: usize = 8;

pub struct Network {
    session: Session,
    output: usize,
    names: [CString; 2],
    turns: Pool<()>,
}

impl Network {
    pub fn load(bundle: &Bundle) -> Result<Self> {
        let threads = rayon::current_num_threads();
        let (_folder, path) = bundle.unpack()?;
        let mut builder = Device::Cpu.session_builder(&Default::default(), threads.saturating_sub(MAX_RUNS))?;
        let session = builder.commit_from_file(path).context("ONNX Runtime cannot load the graph")?;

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
        Ok(Self { session, output, names, turns: Pool::new(vec![(); threads.min(MAX_RUNS)]) })
    }

    pub fn input(&self) -> &Outlet {
        &self.session.inputs()[0]
    }

    pub fn output(&self) -> &Outlet {
        &self.session.outputs()[self.output]
    }

    /// Runs the graph on `values`, converted to its input type, and lends `read` the output's shape and values.
    pub fn run<T>(
        &self,
        dims: [usize; 4],
        values: &[f32],
        read: impl FnOnce(&[i64], &[f32]) -> Result<T>,
    ) -> Result<T> {
        let output = match self.input().dtype().tensor_type() {
            Some(TensorElementType::Float32) => self.run_on(TensorRef::from_array_view((dims, values))?.ptr()),
            Some(TensorElementType::Float16) => {
                self.run_on(Tensor::from_array((dims, values.iter().copied().map(f16::from_f32).collect_vec()))?.ptr())
            }
            Some(TensorElementType::Uint8) => {
                self.run_on(Tensor::from_array((dims, values.iter().map(|&v| v as u8).collect_vec()))?.ptr())
            }
            _ => bail!("the graph's input is {}, but must be float32, float16 or uint8", self.input().dtype()),
        }?;
        match output.dtype().tensor_type() {
            Some(TensorElementType::Float32) => {
                let (shape, values) = output.try_extract_tensor::<f32>()?;
                read(shape, values)
            }
            Some(TensorElementType::Float16) => {
                let (shape, values) = output.try_extract_tensor::<f16>()?;
                read(shape, &values.to_f32_vec())
            }
            _ => bail!("the graph's output is {}, but must be float32 or float16", output.dtype()),
        }
    }

    /// `ort` lets only one thread run a session, which would mean a copy of the model for each
    /// core. ONNX Runtime's own `Run` is documented as safe to call from many threads.
    fn run_on(&self, input: *const ort::sys::OrtValue) -> Result<DynValue> {
        let [input_name, output_name] = self.names.each_ref().map(|name| name.as_ptr());
        let (session, mut output) = (self.session.ptr().cast_mut(), ptr::null_mut());
        // SAFETY: the session, the names and the caller's input outlive the call, and each array
        // has the one element stated. On success, `output` is a new value for us to own.
        unsafe {
            let run = || (ort::api().Run)(session, ptr::null(), &input_name, &input, 1, &output_name, 1, &mut output);
            ort::Error::result_from_status(self.turns.with(|()| timed_run(self.turns.size(), run)))?;
            let output = NonNull::new(output).context("the graph gave no output")?;
            Ok(DynValue::from_ptr(output, Some(self.session.allocator())))
        }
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
