//! Graph rewrites of squeeze-and-excitation blocks. Each returns the name of its result, or `None` if the node does not
//! match.

use super::Pass;
use crate::graph::proto::Node;
use itertools::{Itertools, iproduct};

/// fp16 has its full precision only down to `1 / MAX_DIVISOR`.
const MAX_DIVISOR: usize = 1 << 14;
const TO_NHWC: [i64; 4] = [0, 2, 3, 1];
const TO_NCHW: [i64; 4] = [0, 3, 1, 2];

impl Pass<'_> {
    /// Replaces a `ReduceMean` over height and width with `GlobalAveragePool`. CUDA's `ReduceMean` has no NHWC kernel,
    /// and in fp16 it gives NaN on large frames.
    pub(super) fn global_pool(&mut self, node: &Node) -> Option<String> {
        let input = node.input(0).filter(|_| node.is("ReduceMean"))?;
        let [frames, channels, ..] = self.shape(input)?;
        let axes = node.integers("axes").or_else(|| self.constants.get(node.input(1)?)?.integers())?;
        if !axes.iter().map(|axis| axis.rem_euclid(4)).sorted().eq([2, 3]) {
            return None;
        }
        let means = self.nodes.op("GlobalAveragePool", &[input]);
        let keeps_dims = node.integer("keepdims") != Some(0);
        Some(if keeps_dims { means } else { self.nodes.reshape_to(&means, &[frames, channels]) })
    }

    /// Replaces `GlobalAveragePool` with a matrix product, since cuBLAS sums a whole frame faster than cuDNN pools it.
    pub(super) fn pool_as_matmul(&mut self, node: &Node) -> Option<String> {
        let input = node.input(0).filter(|_| node.is("GlobalAveragePool"))?;
        let [frames, channels, height, width] = self.shape(input)?;
        let pixels = Some(height * width).filter(|&pixels| pixels > 1)?;
        // A plain sum would overflow fp16, and a power of two divides it exactly.
        let divisor = pixels.next_power_of_two().min(MAX_DIVISOR) as f32;
        let weights = self.nodes.constant(&vec![1.0 / divisor; pixels], &[1, pixels]);
        let rows = self.pixel_rows(input)?;
        let sums = self.nodes.op("MatMul", &[&weights, &rows]);
        let means = self.nodes.op_with_scalar("Mul", &sums, divisor / pixels as f32);
        Some(self.nodes.reshape_to(&means, &[frames, channels, 1, 1]))
    }

    /// Folds a channel gate into the 1x1 convolution after it. The gate scales each frame's copy of the weights, which
    /// spares a pass over the features.
    pub(super) fn gated_conv(&mut self, node: &Node) -> Option<String> {
        let conv = self.same_conv(node, 1)?;
        let product = self.sole_producer(node.input(0)?, "Mul")?;
        let shape @ [frames, channels, height, width] = self.shape(node.input(0)?)?;
        let (first, second) = product.inputs.iter().collect_tuple()?;
        let fits = |(features, gate): &(&String, &String)| {
            self.shape(features) == Some(shape) && self.shape(gate) == Some([frames, channels, 1, 1])
        };
        let (features, gate) = [(first, second), (second, first)].into_iter().find(fits)?;
        if height * width <= conv.filters {
            return None;
        }
        let transposed = iproduct!(0..channels, 0..conv.filters).map(|(c, filter)| conv.weights[filter * channels + c]);
        let weights = self.nodes.constant(&transposed.collect_vec(), &[channels, conv.filters]);
        let gate = self.nodes.reshape_to(gate, &[frames, channels, 1]);
        let weights = self.nodes.op("Mul", &[&gate, &weights]);
        let rows = self.pixel_rows(features)?;
        let products = self.nodes.op("MatMul", &[&rows, &weights]);
        let bias = self.nodes.constant(&conv.bias, &[conv.filters]);
        let sums = self.nodes.op("Add", &[&products, &bias]);
        let sums = self.nodes.reshape_to(&sums, &[frames, height, width, conv.filters]);
        Some(self.nodes.transpose(&sums, &TO_NCHW))
    }

    /// Reshapes features to `[frames, pixels, channels]`. In NHWC that moves no data, and both rewrites share the
    /// result.
    fn pixel_rows(&mut self, features: &str) -> Option<String> {
        let [frames, channels, height, width] = self.shape(features)?;
        let name = format!("{features}_framelake_rows");
        if self.producers.contains_key(&name) {
            return Some(name);
        }
        let channels_last = self.nodes.transpose(features, &TO_NHWC);
        let rows = self.nodes.reshape_to(&channels_last, &[frames, height * width, channels]);
        // A later node of the graph may have that name already.
        if self.uses.contains_key(&name) {
            return Some(rows);
        }
        self.nodes.rename_last_output(&name);
        Some(name)
    }
}
