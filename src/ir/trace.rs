//! What happens between passes.

use std::borrow::Borrow;

use super::Function;

/// Verifies the IR after each pass in debug builds, and prints it there on request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trace {
    pub prints: bool,
}

impl Trace {
    /// Runs a pass over a function.
    pub fn run<T>(
        self,
        name: &str,
        function: &mut Function,
        pass: impl FnOnce(&mut Function) -> T,
    ) -> T {
        let outcome = pass(function);
        self.after(name, || &*function);
        outcome
    }

    /// `result` gives what a pass has left, and is called only if that is wanted.
    pub fn after<F: Borrow<Function>>(self, pass: &str, result: impl FnOnce() -> F) {
        if !self.prints && !cfg!(debug_assertions) {
            return;
        }
        let function = result();
        let function = function.borrow();
        if self.prints {
            eprintln!("// After {pass}\n{function}");
        }
        if let Err(malformed) = function.verify() {
            panic!("after {pass}: {malformed}\n{function}");
        }
    }
}
