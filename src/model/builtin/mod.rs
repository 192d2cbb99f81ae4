//! The model that comes with the binary. `make builtin-model` trains the two files beside this one.

use anyhow::Result;
use bytes::Bytes;
use framelake_infer::{Bundle, Card, Signature};

pub const NAME: &str = "builtin/fragments";
pub static GRAPH: Bytes = Bytes::from_static(include_bytes!("model.onnx"));

/// The shape of the graph's input, as `model add` would probe it. Probing needs ONNX Runtime, which most commands never
/// load.
pub const SIGNATURE: Signature = Signature {
    channels_last: false,
    channels: 2,
    batch: None,
    height: None,
    width: None,
    multiple: 16,
    is_coarse: false,
    margin: 0,
};

/// The model's card (its settings) and ONNX graph.
pub fn bundle() -> Result<Bundle> {
    Ok(Bundle { card: Card::parse(include_str!("model.toml"))?, graph: GRAPH.clone(), weights: Default::default() })
}
