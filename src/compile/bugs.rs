//! Turns a panic of the compiler into an error at the code that it was working on.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

use crate::diagnostic::{Code, Diagnostic, Span};

thread_local! {
    static IS_CONTAINED: Cell<bool> = const { Cell::new(false) };
    /// Only a hook is told where a panic came from.
    static LAST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Does `work` on the code at `span`. Panics anywhere else go to the process's own hook as before.
pub fn contain<T>(
    span: Span,
    work: impl FnOnce() -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match IS_CONTAINED.get() {
            true => LAST_PANIC.set(Some(describe_panic(panic))),
            false => previous(panic),
        }));
    });
    let was_contained = IS_CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(was_contained);
    outcome.unwrap_or_else(|_| {
        let error = Diagnostic::new(Code::Bug, "this is a bug in Quern")
            .label(span, "the compiler failed here, through no fault of the program");
        Err(LAST_PANIC.take().into_iter().fold(error, Diagnostic::note).hint(
            "please report it, with the program and the flags; `-O0` may get round it meanwhile",
        ))
    })
}

/// Where it was and what it said, with a backtrace if `RUST_BACKTRACE` asks for one.
pub fn describe_panic(panic: &PanicHookInfo) -> String {
    let backtrace = Backtrace::capture();
    match backtrace.status() {
        BacktraceStatus::Captured => format!("{panic}\n{backtrace}"),
        _ => panic.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::{Options, check};
    use crate::diagnostic::Code;
    use crate::ir::{For, ForKind, Op};
    use crate::types::Profile;
    use pretty_assertions::assert_eq;

    #[test]
    fn a_panic_is_an_error_at_its_stage() {
        let source = "kernel k(out a: i32[N], out b: i32[N]) {
            forall i in 0..N { a[i] = i; }
            #[schedule(group = 64)] forall i in 0..N { b[i] = i; }
        }";
        let options = Options { profile: Profile::Gpu, ..Options::default() };
        let Ok(mut checked) = check("k.qn", source.into(), &options) else { panic!("it is valid") };
        // The rules count on the checker to refuse an empty group.
        checked.inlined[0].body.walk_mut(&mut |instruction| {
            if let Op::For(For { kind: ForKind::Parallel { hints, .. }, .. }) = &mut instruction.op
            {
                hints.iter_mut().for_each(|hint| hint.value = 0);
            }
        });
        let error = checked.lower(&options).err().expect("it cannot be lowered");
        assert_eq!(error.code, Code::Bug);
        assert!(error.notes[0].contains("panicked at "), "{:?}", error.notes);
        assert_eq!(checked.sources.locate(error.span().unwrap()).line, 3);
    }
}
