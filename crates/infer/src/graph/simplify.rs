//! Specialises a graph for one input shape, and has ONNX Runtime bring it into a normal form.
//!
//! ONNX Runtime's basic optimisations fold constants and shapes, merge batch normalisation into convolutions and cancel
//! transposes. After them, the exports of PyTorch and of Keras differ little, so the rewrites need few patterns.

use super::Graph;
use super::builder::{input, output};
use super::proto::{Tensor, parsed};
use crate::runtime::session::{configured, cpu_builder};
use anyhow::{Context, Result};
use bytes::Bytes;
use ort::session::builder::GraphOptimizationLevel;
use ort::value::{Outlet, TensorElementType};
use prost::Message;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;

/// The dimensions of each value that is a float32 tensor of rank 4, by its name.
pub type Shapes = HashMap<String, [usize; 4]>;

/// The first version of the file format in which a weight need not be listed as an input.
const MIN_IR_VERSION: i64 = 4;

impl Graph {
    /// Gives each input these dimensions.
    pub fn fix_inputs(&mut self, dims: &[Vec<usize>]) {
        let inputs = self.inputs().into_iter().zip(dims);
        self.body.inputs = inputs.map(|(own, dims)| input(&own.name, own.element().unwrap_or(0), dims)).collect();
        self.model.ir_version = self.model.ir_version.max(MIN_IR_VERSION);
        self.clear_declared_results();
    }

    /// Copies the weights from their separate files into the graph, where the rewrites can read them.
    pub fn embed_weights(&mut self, files: &BTreeMap<String, Bytes>) -> Result<()> {
        for bytes in &mut self.body.initializers {
            let tensor = Tensor::decode(bytes.clone())?;
            let entry =
                |key: &str| tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
            let Some(name) = entry("location") else { continue };
            let file = files.get(name).with_context(|| format!("the weight file '{name}' is missing"))?;
            let start = entry("offset").map_or(Ok(0), |offset| offset.parse::<usize>())?;
            let length = entry("length").map_or(Ok(file.len().saturating_sub(start)), |length| length.parse())?;
            let values = file.get(start..).and_then(|rest| rest.get(..length));
            let raw_data = file.slice_ref(values.with_context(|| format!("the weight file '{name}' is too short"))?);
            *bytes = Tensor { raw_data, external_data: vec![], ..tensor }.encode_to_vec().into();
        }
        Ok(())
    }

    /// The normal form of the ONNX file at `path`. ONNX Runtime writes it into the same folder.
    pub fn simplified(path: &Path) -> Result<Self> {
        let saved = path.with_file_name("framelake-simplified.onnx");
        let builder = configured(cpu_builder(0)?.with_optimization_level(GraphOptimizationLevel::Level1))?;
        configured(builder.with_optimized_model_path(&saved))?.commit_from_file(path)?;
        Self::parse(&std::fs::read(saved)?.into())
    }

    /// Makes every node's result an output, since ONNX Runtime reports inferred shapes only for outputs.
    pub fn output_all_values(&mut self) {
        let results = self.body.nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty());
        self.body.outputs = results.map(|name| output(name)).collect();
    }

    /// The shapes that ONNX Runtime infers for the inputs and outputs of the ONNX file at `path`.
    pub fn infer_shapes(path: &Path) -> Result<Shapes> {
        let builder = cpu_builder(0)?.with_optimization_level(GraphOptimizationLevel::Disable);
        let session = configured(builder)?.commit_from_file(path)?;
        let shape = |outlet: &Outlet| {
            let dims = outlet.dtype().tensor_shape()?.iter().map(|&size| usize::try_from(size).ok());
            let dims = dims.collect::<Option<Vec<_>>>()?.try_into().ok()?;
            (outlet.dtype().tensor_type() == Some(TensorElementType::Float32)).then(|| (outlet.name().into(), dims))
        };
        Ok(session.inputs().iter().chain(session.outputs()).filter_map(shape).collect())
    }

    /// The weights, and the results of `Constant` nodes, by name.
    pub(super) fn constants(&self) -> HashMap<String, Tensor> {
        let weights = parsed::<Tensor>(&self.body.initializers).map(|tensor| (tensor.name.clone(), tensor));
        let nodes = self.body.nodes.iter().filter(|node| node.is("Constant"));
        let made = nodes.filter_map(|node| Some((node.outputs.first()?.clone(), node.attribute("value")?.tensor?)));
        weights.chain(made).collect()
    }
}
