//! The reference device: an interpreter of the IR as checked, which needs no driver.
//!
//! It is the oracle for everything after the checker, so it uses none of the analyses or
//! transforms. It runs one iteration or work-item at a time, in order, and stops at the first
//! fault. It also stops at what a device would let pass in silence: a data race, a read of local
//! memory that nothing wrote, or a barrier that only part of a group reaches.
//!
//! [`flatten`] turns control flow into jumps, and [`program`] gives every value fixed registers. A
//! work-item is then only its registers and its place in the program, so pausing one at a barrier
//! costs nothing. The checker works out constants with it too.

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
mod record;

use crate::diagnostic::{Sources, Span};
use crate::error::{Error, Result, error};
use crate::ir::{Entry, Function, Object};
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
    let Subject { sources, entry: Entry { function, span, .. }, float } = subject;
    let program = Program::new(function, float, *span);
    let mut fields = record::unpack(function, binding, memory);
    let (mut machine, mut host) = Machine::new(&program, sources, observer)?;
    machine.bind(&mut host, binding, memory, &mut fields);
    machine.resume(&mut host)?;
    record::pack(function, fields, memory);
    Ok(())
}

/// Runs a function that has no parameters for at most `steps`, and gives the bits that it leaves in
/// each of these private objects; or where it stopped, and why.
pub fn evaluate(
    sources: &Sources,
    function: &Function,
    results: &[Object],
    steps: u64,
) -> Result<Vec<Vec<u64>>, (Span, Error)> {
    let program = Program::new(function, FloatMode::Strict, Span::default());
    let mut printed = String::new();
    let (mut machine, mut host) =
        Machine::new(&program, sources, &mut printed).map_err(|it| (Span::default(), it))?;
    machine.patience = steps;
    machine.resume(&mut host).map_err(|error| (program.lines[host.line()].span, error))?;
    let bits = results.iter().map(|&object| {
        let array = &machine.arrays[host.handle(&program.frame, object)];
        let scalars = array.len() * usize::from(array.data.element.lanes);
        (0..scalars).map(|at| array.read(&host.registers, at)).collect()
    });
    Ok(bits.collect())
}

/// A fault in the words that a device's would have. The machine adds the position.
#[cold]
fn fault(fault: &Fault, details: [i32; 2]) -> Error {
    error!(Fault, "{}", fault.describe(details))
}
