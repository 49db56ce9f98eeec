//! Writing things out: indented text, and files that appear whole or not at all.

mod draft;
#[cfg(feature = "files")]
mod lock;
mod outline;
pub mod replace;

#[cfg(feature = "files")]
pub use lock::Lock;
pub use outline::Outline;
