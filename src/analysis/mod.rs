//! Facts about the IR, and the rules that rest on them. Nothing here changes what code means.

mod barriers;
mod samplers;
mod uniformity;

pub use barriers::barriers;
pub use samplers::samplers;
pub use uniformity::Uniformity;
