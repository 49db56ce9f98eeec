//! Rewrites of the IR, from inlining to the argument layout.

mod guard;
mod images;
mod inline;

pub use guard::{Faults, guard};
pub use images::check_images;
pub use inline::inline;
