//! The reference device: an interpreter of the IR as checked, which needs no driver.
//!
//! It is the oracle for everything after the checker, so it uses none of the analyses or
//! transforms. It runs one iteration or work-item at a time, in order, and stops at the first
//! fault. It also stops at what a device would let pass in silence: a data race, a read of local
//! memory that nothing wrote, or a barrier that only part of a group reaches.
//!
//! [`flatten`] turns control flow into jumps, and [`program`] gives every value of every function
//! fixed registers, which works because nothing is recursive. A work-item is then only its registers
//! and its place in the program, so pausing one at a barrier costs nothing.

mod array;
mod builtin;
mod collective;
mod flatten;
mod image;
mod launch;
mod machine;
mod memory;
mod operation;
mod program;
mod race;

use crate::diagnostic::Sources;
use crate::error::{Error, Result, error};
use crate::ir::{Entry, Module};
use crate::plan::Binding;
use crate::signature::Fault;
use crate::tensor::Tensor;
use crate::types::FloatMode;
use machine::Machine;
use program::Program;

/// An entry point, with all that running it needs to know.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub sources: &'a Sources,
    pub module: &'a Module,
    pub entry: &'a Entry,
    /// Unless it is strict, an `f32` sum is kept in `f64`, to be near what any order would give.
    pub float: FloatMode,
}

/// Whoever watches a run.
pub trait Observer {
    /// Receives the text of one `printf`.
    fn print(&mut self, text: &str);

    /// Receives an estimate of the share done, from 0 to 1, after every million or so operations.
    fn progress(&mut self, _done: f64) {}
}

/// Collects what is printed.
impl Observer for String {
    fn print(&mut self, text: &str) {
        self.push_str(text);
    }
}

/// Runs an entry point. `memory` has a slot for each parameter: the data of a tensor, the packed
/// RGBA texels of an image, and zeros for an `out`.
pub fn run(
    subject: Subject,
    binding: &Binding,
    memory: &mut [Option<Tensor>],
    observer: &mut dyn Observer,
) -> Result<()> {
    let program = Program::new(subject);
    let (mut machine, mut host) = Machine::new(&program, subject, binding, memory, observer)?;
    machine.resume(&mut host).map(drop)
}

/// A fault in the words that a device's would have. The machine adds the position.
#[cold]
fn fault(fault: &Fault, details: [i32; 2]) -> Error {
    error!(Fault, "{}", fault.describe(details))
}
