//! A device's self-test at start-up: two tiny graphs whose results are known.

use super::gpu::Gpu;
use super::session::{Destination, Output};
use crate::Plan;
use crate::graph::builder::{Builder, input};
use crate::graph::{Graph, element};
use anyhow::{Context, Result, bail};
use itertools::{Itertools, iproduct};
use ort::value::Tensor;

const SIDE: usize = 6;
const KERNEL: [f32; 9] = [1.0, -2.0, 3.0, 4.0, 5.0, -6.0, 7.0, 8.0, 9.0];

/// CUDA's words for a GPU that a library was not compiled for.
const NO_KERNELS: &str = "no kernel image";

/// Fails unless the GPU computes a Relu and a convolution correctly under `plan`.
pub fn run(gpu: &Gpu, plan: Plan) -> Result<()> {
    gpu.bind()?;
    // The numbers are small integers, so every precision gives exact results.
    let image = (0..SIDE * SIDE).map(|i| -((i * 5 % 11) as f32)).collect_vec();

    // A Relu is one of ONNX Runtime's own kernels, which its wheels have only for some GPUs.
    let relu = |nodes: &mut Builder| nodes.op("Relu", &["image"]);
    match check(gpu, plan, relu, &image, &[0.0; SIDE * SIDE]) {
        Err(error) if format!("{error:#}").contains(NO_KERNELS) => {
            bail!("this ONNX Runtime has no kernels for it: install a build of onnxruntime-gpu that has")
        }
        outcome => outcome?,
    }

    // A convolution tests cuDNN, which ONNX Runtime loads only when it first needs it.
    let convolution = |nodes: &mut Builder| {
        let kernel = nodes.constant(&KERNEL, &[1, 1, 3, 3]);
        nodes.op("Conv", &["image", &kernel])
    };
    let sum = |(y, x): (usize, usize)| (0..9).map(|i| KERNEL[i] * image[(y + i / 3) * SIDE + x + i % 3]).sum();
    let expected = iproduct!(0..SIDE - 2, 0..SIDE - 2).map(sum).collect_vec();
    check(gpu, plan, convolution, &image, &expected).context("a trial convolution failed")
}

/// Runs the graph that `node` builds on `image`, and compares its result with `expected`.
fn check(gpu: &Gpu, plan: Plan, node: impl Fn(&mut Builder) -> String, image: &[f32], expected: &[f32]) -> Result<()> {
    let dims = [1, 1, SIDE, SIDE];
    let mut nodes = Builder::new("trial");
    let result = node(&mut nodes);
    let graph = Graph::new(nodes, vec![input("image", element::FLOAT, &dims)], &[result]);
    let image = Tensor::from_array((dims, image.to_vec()))?.into_dyn();
    let result = gpu.load_graph(graph, plan)?.run(&[&image], &[0], Destination::Host)?.remove(0);
    let result = Output::new("", result)?;
    // The tolerance is for convolution algorithms that round, such as Winograd's.
    let wrong = result.values().iter().zip(expected).find(|&(given, right)| !(-0.01..=0.01).contains(&(given - right)));
    wrong.map_or(Ok(()), |(given, right)| bail!("it gave a wrong result, {given} for {right}"))
}
