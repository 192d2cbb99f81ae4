//! The layout and sizes of input that a graph accepts. `probe.rs` finds them when a model is added.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// What one ONNX graph takes as input. The serialised form is stored with the model and hashed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// Whether the input is NHWC, and not NCHW.
    pub channels_last: bool,
    pub channels: usize,
    /// The fixed batch size. This field, the height and the width are `None` where the graph takes any size.
    pub batch: Option<usize>,
    pub height: Option<usize>,
    pub width: Option<usize>,
    /// A free height or width must be a multiple of this.
    pub multiple: usize,
    /// Whether a segmenter's output has a lower resolution than its input.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_coarse: bool,
    /// The pixels at each edge of the input for which a segmenter with unpadded convolutions gives no score. Such a
    /// graph always has a height and a width here, which are those of its tiles.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub margin: usize,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Signature {
    /// The height and the width of the graph's input, if the graph fixes both.
    pub(crate) fn fixed_size(&self) -> Option<[usize; 2]> {
        self.height.zip(self.width).map(Into::into)
    }

    /// The part of an input of this size that gets scores.
    pub(crate) fn scored(&self, size: [usize; 2]) -> [usize; 2] {
        size.map(|side| side - 2 * self.margin)
    }

    /// The dimensions of a batch, in the order of the graph's input.
    pub fn dims(&self, frames: usize, [height, width]: [usize; 2]) -> [usize; 4] {
        if self.channels_last { [frames, height, width, self.channels] } else { [frames, self.channels, height, width] }
    }

    /// The height and width to which a frame is padded.
    pub fn padded(&self, height: usize, width: usize) -> Result<(usize, usize)> {
        let fit = |fixed: Option<usize>, size: usize| fixed.unwrap_or(size.next_multiple_of(self.multiple));
        let to_height = fit(self.height, height);
        let to_width = fit(self.width, width);
        ensure!(
            to_height >= height && to_width >= width,
            "the frame is {width}x{height}, but the graph takes at most {to_width}x{to_height}: give the card `tiles` or `resize`"
        );
        Ok((to_height, to_width))
    }
}

impl std::fmt::Display for Signature {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let size = |fixed: Option<usize>| fixed.map_or("any".into(), |size| size.to_string());
        let layout = if self.channels_last { "NHWC" } else { "NCHW" };
        write!(f, "{layout}, {} channel(s), {} x {}", self.channels, size(self.width), size(self.height))?;
        if self.margin > 0 {
            return write!(f, " as tiles, with an unscored margin of {}", self.margin);
        }
        if self.multiple > 1 { write!(f, " in multiples of {}", self.multiple) } else { Ok(()) }
    }
}

#[cfg(test)]
impl Signature {
    /// An NCHW graph with one channel, which takes any size that is a multiple of `multiple`.
    pub(crate) const fn for_test(multiple: usize) -> Self {
        Self {
            channels_last: false,
            channels: 1,
            batch: None,
            height: None,
            width: None,
            multiple,
            is_coarse: false,
            margin: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_keeps_its_names_and_omits_is_coarse_when_false() {
        let fields = r#""channels_last":false,"channels":1,"batch":null,"height":null,"width":null,"multiple":8"#;
        let stored = |is_coarse| serde_json::to_string(&Signature { is_coarse, ..Signature::for_test(8) }).unwrap();
        assert_eq!(stored(false), format!("{{{fields}}}"));
        assert_eq!(stored(true), format!(r#"{{{fields},"is_coarse":true}}"#));
    }
}
