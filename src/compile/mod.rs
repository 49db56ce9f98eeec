//! The pipeline from source to kernels.

mod options;

pub use options::Options;
