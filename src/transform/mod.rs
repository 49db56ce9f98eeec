//! Rewrites of the IR, from inlining to the argument layout.

mod expand;
mod guard;
mod images;
mod inline;
mod legalise;
mod prove;
mod wraps;
mod zero;

pub use expand::expand;
pub use guard::{Faults, guard};
pub use images::check_images;
pub use inline::inline;
pub use legalise::legalise;
pub use prove::prove;
pub use wraps::check_wraps;
pub use zero::zero_outputs;
