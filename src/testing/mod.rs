//! What tests the compiler from within. No part of the pipeline uses any of it.

#[cfg(test)]
mod conformance;
// Tests build it too, so that it is kept compiling and linted.
#[cfg(all(any(fuzzing, test), feature = "cli"))]
pub mod fuzzing;
#[cfg(feature = "cli")]
pub mod stress;
