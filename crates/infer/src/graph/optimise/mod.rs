//! Exact graph rewrites that make a convolutional network faster on a GPU in fp16 and NHWC.
//!
//! Each rewrite matches one small pattern in the normal form that `simplify.rs` gives, and leaves all else alone.

mod pooling;
mod upsampling;

use super::Graph;
use super::builder::Builder;
use super::proto::{Node, Tensor};
use super::simplify::Shapes;
use std::collections::HashMap;

/// The rewrites, in the order in which they are applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Rewrite {
    /// ReduceMean over height and width becomes GlobalAveragePool
    GlobalPool,
    /// Nearest upsampling is folded into the 3x3 convolution after it
    UpsampledConv,
    /// Narrow layers after a DepthToSpace run before it, at half the size with four times the channels
    SpaceToDepth,
    /// GlobalAveragePool becomes a matrix product
    PoolAsMatmul,
    /// A squeeze-and-excitation gate is folded into the 1x1 convolution after it
    GatedConv,
}

/// The state of one rewrite's pass over a graph.
struct Pass<'a> {
    shapes: &'a Shapes,
    constants: HashMap<String, Tensor>,
    /// The number of readers of each value.
    uses: HashMap<String, usize>,
    /// The new graph so far.
    nodes: Builder,
    /// For each value, the index in `nodes` of the node that produces it.
    producers: HashMap<String, usize>,
}

/// A dense convolution with a square kernel and a stride of 1, whose result has the size of its input.
struct SameConv {
    filters: usize,
    channels: usize,
    weights: Vec<f32>,
    bias: Vec<f32>,
}

impl Rewrite {
    /// The label in the names of the nodes that this rewrite adds.
    fn purpose(self) -> &'static str {
        match self {
            Self::GlobalPool => "global_pool",
            Self::UpsampledConv => "upsampled_conv",
            Self::SpaceToDepth => "space_to_depth",
            Self::PoolAsMatmul => "pool_as_matmul",
            Self::GatedConv => "gated_conv",
        }
    }

    /// If `node` is the last of the rewrite's pattern, adds the nodes that replace it, and returns the name of their
    /// result.
    fn replace(self, pass: &mut Pass<'_>, node: &Node) -> Option<String> {
        match self {
            Self::GlobalPool => pass.global_pool(node),
            Self::UpsampledConv => pass.upsampled_conv(node),
            Self::SpaceToDepth => pass.space_to_depth(node),
            Self::PoolAsMatmul => pass.pool_as_matmul(node),
            Self::GatedConv => pass.gated_conv(node),
        }
    }
}

impl Graph {
    /// Applies a rewrite, and returns the number of nodes replaced. Values keep their names, so `shapes` stays true.
    pub fn apply(&mut self, rewrite: Rewrite, shapes: &Shapes) -> usize {
        let mut pass = Pass {
            shapes,
            constants: self.constants(),
            uses: self.uses(),
            nodes: Builder::new(rewrite.purpose()),
            producers: HashMap::new(),
        };
        let mut replaced = 0;
        for node in std::mem::take(&mut self.body.nodes) {
            let before = pass.nodes.nodes.len();
            if node.outputs.len() == 1 && rewrite.replace(&mut pass, &node).is_some() {
                pass.nodes.rename_last_output(&node.outputs[0]);
                replaced += 1;
            } else {
                pass.nodes.nodes.push(node);
            }
            for (position, added) in pass.nodes.nodes.iter().enumerate().skip(before) {
                pass.producers.extend(added.outputs.iter().map(|name| (name.clone(), position)));
            }
        }
        self.set_nodes(pass.nodes.nodes);
        replaced
    }
}

impl Pass<'_> {
    fn shape(&self, value: &str) -> Option<[usize; 4]> {
        self.shapes.get(value).copied()
    }

    /// The node that produces a value, if it is this operator.
    fn producer(&self, value: &str, operator: &str) -> Option<Node> {
        Some(&self.nodes.nodes[*self.producers.get(value)?]).filter(|node| node.is(operator)).cloned()
    }

    /// The node that produces a value, if it is this operator and the value is read only once. Folding any other value
    /// into its reader would save nothing.
    fn sole_producer(&self, value: &str, operator: &str) -> Option<Node> {
        self.producer(value, operator).filter(|_| self.uses.get(value) == Some(&1))
    }

    /// The weights of `node`, if it is a [`SameConv`] with this kernel size.
    fn same_conv(&self, node: &Node, kernel: i64) -> Option<SameConv> {
        let all_are = |name: &str, wanted: i64, default: i64| {
            node.integers(name).unwrap_or(vec![default]).iter().all(|&value| value == wanted)
        };
        let is_padded = match node.text("auto_pad").as_deref() {
            Some("SAME_UPPER" | "SAME_LOWER") => true,
            Some("VALID") => kernel == 1,
            _ => all_are("pads", kernel / 2, 0),
        };
        let is_dense =
            all_are("strides", 1, 1) && all_are("dilations", 1, 1) && node.integer("group").unwrap_or(1) == 1;
        let weights = self.constants.get(node.input(1)?).filter(|_| node.is("Conv") && is_padded && is_dense)?;
        let [filters, channels] = match weights.dims[..] {
            [filters, channels, height, width] if [height, width] == [kernel; 2] => [filters, channels],
            _ => return None,
        };
        let bias = match node.input(2) {
            Some(bias) => self.constants.get(bias)?.floats()?,
            None => vec![0.0; filters as usize],
        };
        Some(SameConv { filters: filters as usize, channels: channels as usize, weights: weights.floats()?, bias })
    }
}
