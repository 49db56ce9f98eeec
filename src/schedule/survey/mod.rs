//! Questions about a nest, which normalising, the rules and the passes all ask.

pub mod affine;
pub mod effects;
pub mod ranges;
pub mod reuse;
pub mod rows;
pub mod stencil;
pub mod sums;
pub mod weight;
