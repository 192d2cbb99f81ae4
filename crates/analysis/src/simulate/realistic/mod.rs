//! Simulates shadowgraphs with what makes real ones hard: clear, tumbling shards, drops, defocus, motion blur, dust,
//! dirt, shake and sensor noise. It makes whole videos, and the crops from which the built-in model learns.

mod body;
mod conditions;
mod crop;
mod dust;
mod plane;
mod random;
mod scenery;
mod sensor;
mod solid;
mod stage;
mod turbulence;
pub(super) mod video;

pub use crop::Crop;
