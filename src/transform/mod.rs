//! Rewrites of the IR, from inlining to the argument layout.

pub mod accumulate;
mod arguments;
pub mod edges;
mod expand;
mod guard;
mod images;
mod inline;
pub mod layout;
mod legalise;
mod prove;
mod remaining;
mod simplify;
mod specialize;
pub mod stage;
pub mod strips;
mod swaps;
mod trust;
mod wraps;
mod zero;

pub use accumulate::lower_accumulations;
pub use arguments::declare_arguments;
pub use edges::lower_edges;
pub use expand::expand;
pub use guard::{Faults, guard};
pub use images::check_images;
pub use inline::inline;
pub use layout::flatten;
pub use legalise::legalise;
pub use prove::prove;
pub use remaining::{Obstacle, Remaining, remaining_checks};
pub use simplify::simplify;
pub use specialize::specialize;
pub use swaps::shadow_swapped;
pub use trust::trust_indices;
pub use wraps::check_wraps;
pub use zero::zero_outputs;
