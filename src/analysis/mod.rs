//! Facts about the IR, and the rules that rest on them. Nothing here changes what code means.

mod barriers;
mod coverage;
mod races;
pub mod range;
mod samplers;
mod solver;
mod uniformity;
pub mod variation;

pub use barriers::barriers;
pub use coverage::overwritten;
pub use races::races;
pub use samplers::samplers;
pub use uniformity::Uniformity;
