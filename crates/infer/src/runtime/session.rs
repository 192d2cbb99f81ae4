//! Wrappers of ONNX Runtime's sessions: their common options, runs with I/O binding, and their outputs as floats.

use super::library::library;
use anyhow::{Context, Result, anyhow, bail};
use half::f16;
use half::slice::HalfFloatSliceExt;
use ort::AsPointer;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::Session;
use ort::session::builder::{BuilderResult, SessionBuilder};
use ort::value::{DynValue, PrimitiveTensorElementType, Tensor, TensorElementType, TensorValueType, ValueRefMut};
use std::ffi::CString;

/// The options that every session starts from. ONNX Runtime adds `extra_threads` intra-op threads to those that call
/// it.
pub fn cpu_builder(extra_threads: usize) -> Result<SessionBuilder> {
    let builder = Session::builder(&library()?.environment)?;
    let builder = configured(builder.with_log_level(LogLevel::Fatal))?;
    let builder = configured(builder.with_intra_threads(1 + extra_threads))?;
    // An intra-op thread that spins while it waits would take a core from decoding.
    configured(builder.with_intra_op_spinning(false))
}

/// Converts a builder's error, which holds the builder and so cannot cross threads as an `anyhow` error must.
pub fn configured(result: BuilderResult) -> Result<SessionBuilder> {
    result.map_err(|error| anyhow!("{error}"))
}

/// A session that runs with I/O binding, so that its results may stay on its GPU for the next session to read.
pub struct BoundSession {
    session: Session,
    /// CUDA's number for the GPU, or `None` if the CPU emulates one.
    gpu: Option<usize>,
}

/// Where the outputs of a run go.
pub enum Destination<'a> {
    Host,
    Device,
    /// The only output is written into this tensor's memory.
    Buffer(ValueRefMut<'a>),
}

impl BoundSession {
    pub fn new(session: Session, gpu: Option<usize>) -> Self {
        Self { session, gpu }
    }

    /// Runs the session to its end. `inputs` are in the graph's order, and `outputs` are indices of the graph's
    /// outputs.
    pub fn run(
        &mut self,
        inputs: &[&DynValue],
        outputs: &[usize],
        destination: Destination<'_>,
    ) -> Result<Vec<DynValue>> {
        let memory = match (&destination, self.gpu) {
            (Destination::Device, Some(gpu)) => (AllocationDevice::CUDA, gpu as i32),
            _ => (AllocationDevice::CPU, 0),
        };
        let memory = MemoryInfo::new(memory.0, memory.1, AllocatorType::Device, MemoryType::Default)?;
        let names: Vec<String> = outputs.iter().map(|&i| self.session.outputs()[i].name().into()).collect();
        // An input from the host is copied to the GPU as it is bound, so each run needs a binding of its own.
        let mut binding = self.session.create_binding()?;
        names.iter().try_for_each(|name| binding.bind_output_to_device(name, &memory))?;
        // `ort` copies or refuses tensors in borrowed memory, since its bindings may outlive them.
        // SAFETY: this binding ends with this call, so the tensors outlive it. ONNX Runtime copies the names.
        unsafe {
            for (input, value) in self.session.inputs().iter().zip(inputs) {
                let name = CString::new(input.name())?;
                ort::Error::result_from_status((ort::api().BindInput)(binding.ptr_mut(), name.as_ptr(), value.ptr()))?;
            }
            if let Destination::Buffer(value) = &destination {
                let name = CString::new(&*names[0])?;
                ort::Error::result_from_status((ort::api().BindOutput)(binding.ptr_mut(), name.as_ptr(), value.ptr()))?;
            }
        }
        // A run waits for its own stream. `synchronize_outputs` would wait for the other sessions too.
        let mut results = self.session.run_binding(&binding)?;
        if let Destination::Buffer(_) = destination {
            return Ok(vec![]);
        }
        names.iter().map(|name| results.remove(name).context("the graph gave no output")).collect()
    }
}

/// One output of a run, in the host's memory.
pub struct Output {
    pub name: String,
    pub shape: Vec<usize>,
    /// Whether the graph gave whole numbers, which have been converted to floats.
    pub is_integer: bool,
    storage: Storage,
}

/// An output's floats: ONNX Runtime's own tensor, or a copy converted from another type.
enum Storage {
    Given(Tensor<f32>),
    Converted(Vec<f32>),
}

impl Output {
    pub fn new(name: &str, value: DynValue) -> Result<Self> {
        let element = value.dtype().tensor_type();
        let shape = dims_of(&value);
        let storage = match element {
            Some(TensorElementType::Float32) => Storage::Given(value.downcast::<TensorValueType<f32>>()?),
            Some(TensorElementType::Float16) => Storage::Converted(value.try_extract_tensor::<f16>()?.1.to_f32_vec()),
            Some(TensorElementType::Int64) => converted(&value, |number: i64| number as f32)?,
            Some(TensorElementType::Int32) => converted(&value, |number: i32| number as f32)?,
            Some(TensorElementType::Uint8) => converted(&value, |number: u8| number.into())?,
            Some(TensorElementType::Bool) => converted(&value, |is_set: bool| is_set.into())?,
            _ => bail!("the graph's output is {}, but must be float32 or float16", value.dtype()),
        };
        let is_integer = !matches!(element, Some(TensorElementType::Float32 | TensorElementType::Float16));
        Ok(Self { name: name.into(), shape, is_integer, storage })
    }

    pub fn values(&self) -> &[f32] {
        match &self.storage {
            Storage::Given(tensor) => tensor.extract_tensor().1,
            Storage::Converted(values) => values,
        }
    }

    /// One row's share of the values, if the first axis is the batch.
    pub fn row(&self, row: usize) -> &[f32] {
        let length = self.shape.iter().skip(1).product::<usize>();
        self.values().get(row * length..(row + 1) * length).unwrap_or_default()
    }
}

fn converted<T: PrimitiveTensorElementType + Copy>(value: &DynValue, convert: fn(T) -> f32) -> Result<Storage> {
    Ok(Storage::Converted(value.try_extract_tensor::<T>()?.1.iter().copied().map(convert).collect()))
}

/// A tensor's dimensions. Any other value has none.
pub fn dims_of(value: &DynValue) -> Vec<usize> {
    value.dtype().tensor_shape().into_iter().flat_map(|shape| shape.iter()).map(|&size| size as usize).collect()
}

#[cfg(test)]
impl Output {
    /// An output of floats that needs no ONNX Runtime.
    pub fn for_test(name: &str, shape: &[usize], values: &[f32]) -> Self {
        assert_eq!(values.len(), shape.iter().product::<usize>());
        Self { name: name.into(), shape: shape.into(), is_integer: false, storage: Storage::Converted(values.into()) }
    }

    pub fn into_integers(self) -> Self {
        Self { is_integer: true, ..self }
    }
}
