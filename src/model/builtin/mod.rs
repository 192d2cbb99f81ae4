//! The model that comes with the binary. `make builtin-model` trains the two files beside this one.

use super::{Bundle, Card, Signature};
use anyhow::Result;
use bytes::Bytes;

pub const NAME: &str = "builtin/fragments";

/// What `model add` finds for these files. Finding it would need ONNX Runtime, which most commands never load.
pub const SIGNATURE: Signature = Signature {
    channels_last: false,
    channels: 1,
    batch: None,
    height: None,
    width: None,
    multiple: 16,
    is_coarse: false,
};

pub fn bundle() -> Result<Bundle> {
    let graph = Bytes::from_static(include_bytes!("model.onnx"));
    Ok(Bundle { card: Card::parse(include_str!("model.toml"))?, graph, weights: Default::default() })
}
