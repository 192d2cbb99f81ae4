//! The rewrites of a U-Net's decoder, which keep its work at half the resolution.
//!
//! A packed tensor has the four pixels of each 2x2 block as channels, in the order of `DepthToSpace`'s DCR mode:
//! channel `c` of the pixel `(y, x)` in the block is channel `(2 * y + x) * channels + c`.

use super::{Pass, SameConv};
use crate::graph::builder::{integer, integers};
use crate::graph::proto::Node;
use itertools::{Itertools, iproduct};
use std::ops::Range;

/// Packing multiplies a convolution's arithmetic by four, which pays only where it is too narrow for tensor cores.
const MAX_PACKED_CHANNELS: usize = 16;
/// Element-wise operators, which commute with packing.
const ACTIVATIONS: [&str; 2] = ["Relu", "LeakyRelu"];

impl Pass<'_> {
    /// Folds a 2x nearest upsampling into the 3x3 convolution after it. The new convolution runs on the small image,
    /// with a set of filters for each pixel of a block. Concatenated skip connections get a convolution of their own.
    pub(super) fn upsampled_conv(&mut self, node: &Node) -> Option<String> {
        let conv = self.same_conv(node, 3)?;
        let input = node.input(0)?;
        let concat =
            self.sole_producer(input, "Concat").filter(|concat| matches!(concat.integer("axis"), Some(1 | -3)));
        let mut parts = concat.map_or(vec![input.into()], |concat| concat.inputs);
        let widths: Vec<usize> = parts.iter().map(|part| Some(self.shape(part)?[1])).collect::<Option<_>>()?;
        let (position, small) =
            parts.iter().enumerate().find_map(|(i, part)| Some((i, self.before_doubling(part)?)))?;
        let first: usize = widths[..position].iter().sum();
        let upsampled = first..first + widths[position];
        parts.remove(position);

        let weights = conv.packed_weights(upsampled.clone(), false);
        let packed = self.conv(&small, &weights, 4 * conv.filters, Some(&conv.bias.repeat(4)));
        let result = self.depth_to_space(&packed);
        if parts.is_empty() {
            return Some(result);
        }
        let skip_channels = (0..conv.channels).filter(|channel| !upsampled.contains(channel));
        let weights =
            iproduct!(0..conv.filters, skip_channels).flat_map(|(filter, channel)| conv.kernel(filter, channel));
        let skips = self.nodes.concat(&parts, 1);
        let of_skips = self.conv(&skips, &weights.copied().collect_vec(), conv.filters, None);
        Some(self.nodes.op("Add", &[&result, &of_skips]))
    }

    /// Moves an activation or a narrow 3x3 convolution to before the `DepthToSpace` that it follows.
    pub(super) fn space_to_depth(&mut self, node: &Node) -> Option<String> {
        let input = node.input(0)?;
        let unpacking = self.producer(input, "DepthToSpace")?;
        let is_dcr = unpacking.text("mode").is_none_or(|mode| mode == "DCR");
        if !is_dcr || unpacking.integer("blocksize") != Some(2) || self.shape(input)?[1] > MAX_PACKED_CHANNELS {
            return None;
        }
        let packed = if ACTIVATIONS.iter().any(|operator| node.is(operator)) {
            self.nodes.add(Node { inputs: unpacking.inputs, ..node.clone() })
        } else {
            let conv = self.same_conv(node, 3).filter(|conv| conv.filters <= MAX_PACKED_CHANNELS)?;
            let weights = conv.packed_weights(0..conv.channels, true);
            self.conv(&unpacking.inputs[0], &weights, 4 * conv.filters, Some(&conv.bias.repeat(4)))
        };
        Some(self.depth_to_space(&packed))
    }

    /// The input of the 2x nearest upsampling that produces `value`, if there is one.
    fn before_doubling(&self, value: &str) -> Option<String> {
        let resize = self.sole_producer(value, "Resize").or_else(|| self.sole_producer(value, "Upsample"))?;
        let [frames, channels, height, width] = self.shape(resize.input(0)?)?;
        let is_doubled = self.shape(value)? == [frames, channels, 2 * height, 2 * width];
        // Up to operator set 10, the scales are the second input. A scale near 2 gives the same size, but other pixels.
        let scales = resize.input(if resize.inputs.len() == 2 { 1 } else { 2 });
        let scales =
            scales.map(|name| self.constants.get(name)?.floats()).unwrap_or(resize.input(3).map(|_| vec![]))?;
        let has_whole_scales = scales.iter().all(|scale| scale.fract() == 0.0);
        let coordinates = resize.text("coordinate_transformation_mode").unwrap_or("half_pixel".into());
        let rounding = resize.text("nearest_mode").unwrap_or("round_prefer_floor".into());
        let repeats_pixels = matches!(
            (&*coordinates, &*rounding),
            ("asymmetric", "floor" | "round_prefer_floor")
                | ("half_pixel" | "pytorch_half_pixel", "round_prefer_floor" | "round_prefer_ceil")
                | ("tf_half_pixel_for_nn", "floor")
        );
        let is_nearest = resize.text("mode").is_none_or(|mode| mode == "nearest");
        (is_doubled && has_whole_scales && is_nearest && repeats_pixels).then(|| resize.inputs[0].clone())
    }

    /// Adds a 3x3 convolution whose result has the size of its input.
    fn conv(&mut self, input: &str, weights: &[f32], filters: usize, bias: Option<&[f32]>) -> String {
        let weights = self.nodes.constant(weights, &[filters, weights.len() / (9 * filters), 3, 3]);
        let bias = bias.map(|bias| self.nodes.constant(bias, &[filters]));
        let inputs = [input, &weights].into_iter().chain(bias.as_deref()).collect_vec();
        self.nodes.op_with_attributes(
            "Conv",
            &inputs,
            vec![integers("kernel_shape", &[3; 2]), integers("pads", &[1; 4])],
        )
    }

    fn depth_to_space(&mut self, packed: &str) -> String {
        self.nodes.op_with_attributes("DepthToSpace", &[packed], vec![integer("blocksize", 2)])
    }
}

impl SameConv {
    /// The 3x3 weights of one filter for one input channel.
    fn kernel(&self, filter: usize, channel: usize) -> &[f32] {
        &self.weights[(filter * self.channels + channel) * 9..][..9]
    }

    /// The 3x3 weights that give the convolution's packed result from some of its input channels. The input is packed
    /// too, or else is the image before upsampling, whose one pixel stands for all four of a block.
    fn packed_weights(&self, channels: Range<usize>, input_is_packed: bool) -> Vec<f32> {
        let places = if input_is_packed { 4 } else { 1 };
        let mut packed = vec![0.0; 4 * self.filters * places * channels.len() * 9];
        for (y, x, down, across) in iproduct!(0..2, 0..2, 0..3, 0..3) {
            // `row` and `column` count pixels from the corner of the block above and to the left.
            let row = y + down + 1;
            let column = x + across + 1;
            let place = (2 * (row % 2) + column % 2) % places;
            for (filter, (position, channel)) in iproduct!(0..self.filters, channels.clone().enumerate()) {
                let packed_filter = (2 * y + x) * self.filters + filter;
                let packed_channel = place * channels.len() + position;
                let kernel = packed_filter * places * channels.len() + packed_channel;
                packed[9 * kernel + 3 * (row / 2) + column / 2] += self.kernel(filter, channel)[3 * down + across];
            }
        }
        packed
    }
}
