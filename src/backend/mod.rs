//! Translations of legalised kernels. They decide nothing, and neither knows the other.

mod names;
pub mod opencl;
