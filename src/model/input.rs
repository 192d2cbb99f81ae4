//! Writes a frame into a graph's input: scaled, padded and laid out, in one pass.

use super::card::Pad;
use super::{Card, Signature};
use crate::image::Image;
use crate::image::scale::Table;

/// `tensor` is one frame's share of the input, with rows of `padded_width` pixels.
pub fn fill(
    image: &Image,
    card: &Card,
    signature: &Signature,
    padded_width: usize,
    table: &mut Table,
    tensor: &mut [f32],
) {
    let (width, height) = (image.shape.width as usize, image.shape.height as usize);
    let image_channels = usize::from(image.shape.channels);
    let plane = tensor.len() / signature.channels;
    let (channel_stride, pixel_stride) = if signature.channels_last { (1, signature.channels) } else { (plane, 1) };
    let fitted = card.scale.fit(image);
    for channel in 0..signature.channels {
        fitted.fill(channel, table);
        for y in 0..plane / padded_width {
            let row = &mut tensor[channel * channel_stride + y * padded_width * pixel_stride..];
            let source = source_of(card.pad, y, height)
                .map(|y| &image.samples[y * width * image_channels + channel % image_channels..]);
            let mut done = 0;
            if let (Some(source), 1, 1) = (source, pixel_stride, image_channels) {
                for (value, &count) in row[..width].iter_mut().zip(&source[..width]) {
                    *value = table[usize::from(count)];
                }
                done = width;
            }
            for x in done..padded_width {
                let count = source.zip(source_of(card.pad, x, width)).map(|(source, x)| source[x * image_channels]);
                row[x * pixel_stride] = count.map_or(0.0, |count| table[usize::from(count)]);
            }
        }
    }
}

/// The row or column of the frame that shows at `position`, as in `numpy.pad`.
fn source_of(pad: Pad, position: usize, size: usize) -> Option<usize> {
    match pad {
        _ if position < size => Some(position),
        Pad::Zero => None,
        Pad::Edge => Some(size - 1),
        Pad::Reflect => {
            let period = (2 * size - 2).max(1);
            Some((position % period).min(period - position % period))
        }
    }
}
