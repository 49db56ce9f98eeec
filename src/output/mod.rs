//! Writing things out: indented text, and files that appear whole or not at all.

mod outline;
pub mod replace;

pub use outline::Outline;
