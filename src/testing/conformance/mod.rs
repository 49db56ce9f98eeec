//! Runs every built-in of the table through both back ends, and compares the results with the
//! reference device's. A device is asked only for what its extensions cover.
//!
//! Programs are generated from the table, so a new row is tested without further ado.

mod calls;
mod edges;
mod harness;
mod hosts;
mod images;
mod tolerance;
