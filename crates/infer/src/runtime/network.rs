//! A model's graph on the CPU, as one ONNX Runtime session that all threads share, and the conversion of floats to its
//! input.

use super::session::{Output, cpu_builder, dims_of};
use crate::graph::element;
use crate::{Bundle, Task};
use anyhow::{Context, Result, bail, ensure};
use half::f16;
use itertools::Itertools;
use ort::AsPointer;
use ort::session::Session;
use ort::value::{DynValue, Outlet, Tensor, TensorElementType, TensorRef};
use std::ffi::CString;
use std::ptr::{self, NonNull};

/// The second input of a DETR as Hugging Face exports it. It says which pixels are not padding.
const PIXEL_MASK: &str = "pixel_mask";

/// A CPU session of a model's graph. The GPU paths also ask it about the graph's inputs and outputs.
pub struct Network {
    session: Session,
    /// The indices of the graph's outputs that the model's card (its TOML description) selects.
    pub outputs: Vec<usize>,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
}

impl Network {
    /// Loads the graph. ONNX Runtime adds `extra_threads` intra-op threads to those that call it.
    pub fn load(bundle: &Bundle, extra_threads: usize) -> Result<Self> {
        let (_folder, path) = bundle.unpack()?;
        let session =
            cpu_builder(extra_threads)?.commit_from_file(path).context("ONNX Runtime cannot load the graph")?;

        let inputs = session.inputs();
        let all = session.outputs();
        let detects = bundle.card.task == Task::Detect;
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
        Ok(Self { session, outputs, input_names, output_names })
    }

    /// The graph's image input.
    pub fn input(&self) -> &Outlet {
        &self.session.inputs()[0]
    }

    /// The first output that the card reads.
    pub fn output(&self) -> &Outlet {
        &self.session.outputs()[self.outputs[0]]
    }

    /// The ONNX element type of the image input.
    pub fn input_element(&self) -> Result<i32> {
        Ok(match self.input().dtype().tensor_type() {
            Some(TensorElementType::Float32) => element::FLOAT,
            Some(TensorElementType::Float16) => element::FLOAT16,
            Some(TensorElementType::Uint8) => element::UINT8,
            _ => bail!("the graph's input is {}, but must be float32, float16 or uint8", self.input().dtype()),
        })
    }

    /// The image input's dimensions, in the graph's own rank, for a batch of these NCHW or NHWC dimensions.
    pub fn input_dims(&self, dims: [usize; 4]) -> Vec<usize> {
        match self.input().dtype().tensor_shape().map(|shape| shape.len()) {
            // torchvision's graphs take one frame, with no axis for the batch.
            Some(3) => dims[1..].to_vec(),
            // A 3D network takes the slices as the depth of one channel.
            Some(5) => vec![dims[0], 1, dims[1], dims[2], dims[3]],
            _ => dims.to_vec(),
        }
    }

    /// The dimensions of every input of the graph, for a batch of these dimensions.
    pub fn all_input_dims(&self, dims: [usize; 4]) -> Result<Vec<Vec<usize>>> {
        Ok([self.input_dims(dims)].into_iter().chain(self.pixel_mask(dims)?.as_ref().map(dims_of)).collect())
    }

    /// A DETR's second input for a batch of these dimensions, which is all ones. Other graphs give `None`.
    pub fn pixel_mask(&self, [frames, _, height, width]: [usize; 4]) -> Result<Option<DynValue>> {
        let Some(input) = self.session.inputs().get(1) else { return Ok(None) };
        let declared = input.dtype().tensor_shape().into_iter().flat_map(|shape| shape.iter());
        let dims = declared.zip([frames, height, width]).map(|(&fixed, free)| fixed.try_into().unwrap_or(free));
        let dims = dims.collect_vec();
        let ones = vec![1i64; dims.iter().product()];
        Ok(Some(Tensor::from_array((dims, ones))?.into_dyn()))
    }

    /// Converts `values` to a tensor of the graph's input type, and calls `run` with it.
    pub fn feed<T>(&self, dims: [usize; 4], values: &[f32], run: impl FnOnce(&DynValue) -> Result<T>) -> Result<T> {
        let dims = self.input_dims(dims);
        match self.input_element()? {
            element::FLOAT => run(&TensorRef::from_array_view((dims, values))?.into_dyn()),
            element::FLOAT16 => {
                run(&Tensor::from_array((dims, values.iter().copied().map(f16::from_f32).collect_vec()))?.into_dyn())
            }
            _ => run(&Tensor::from_array((dims, values.iter().map(|&v| (v + 0.5) as u8).collect_vec()))?.into_dyn()),
        }
    }

    /// Pairs the results of a run, on any device, with the names of the graph's outputs.
    pub fn named_outputs(&self, results: Vec<DynValue>) -> Result<Vec<Output>> {
        let names = self.outputs.iter().map(|&i| self.session.outputs()[i].name());
        names.zip(results).map(|(name, value)| Output::new(name, value)).collect()
    }

    /// Runs a batch of floats on the CPU. Many threads may call this at once.
    pub fn run(&self, dims: [usize; 4], values: &[f32]) -> Result<Vec<Output>> {
        let mask = self.pixel_mask(dims)?;
        let run = |frames: &DynValue| self.run_shared(&[frames].into_iter().chain(&mask).collect_vec());
        let results = self.feed(dims, values, run)?;
        self.named_outputs(results)
    }

    /// Runs the session through the C API. `ort` lets only one thread run a session, which would mean a copy of the
    /// model for each core, but ONNX Runtime's own `Run` is documented as safe to call from many threads.
    fn run_shared(&self, inputs: &[&DynValue]) -> Result<Vec<DynValue>> {
        let input_names = self.input_names.iter().map(|name| name.as_ptr()).collect_vec();
        let output_names = self.output_names.iter().map(|name| name.as_ptr()).collect_vec();
        let inputs = inputs.iter().map(|input| input.ptr()).collect_vec();
        let mut outputs = vec![ptr::null_mut(); output_names.len()];
        // SAFETY: the session, the names and the caller's inputs outlive the call, and there are as many
        // values as names. On success, each output is a new value for us to own.
        unsafe {
            ort::Error::result_from_status((ort::api().Run)(
                self.session.ptr().cast_mut(),
                ptr::null(),
                input_names.as_ptr(),
                inputs.as_ptr(),
                inputs.len(),
                output_names.as_ptr(),
                output_names.len(),
                outputs.as_mut_ptr(),
            ))?;
            let own = |output| Some(DynValue::from_ptr(NonNull::new(output)?, Some(self.session.allocator())));
            outputs.into_iter().map(own).collect::<Option<_>>().context("the graph gave no output")
        }
    }
}
