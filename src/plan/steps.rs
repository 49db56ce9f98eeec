//! From a bound entry point's steps to the dispatches that run it.

use super::script::{Action, Candidate, Choice, Exit, Loop, Operand, Recipe, Temporary, Work};
use super::{Binding, Frame, Scope, Script};
use crate::error::{Error, ErrorKind, Result, error};
use crate::signature::{Dispatch, Entry, Log, Stage, Variant};
use crate::types::Width;

/// More loops than there can be.
const EVERY_LOOP: u32 = u32::MAX;

/// As [`Script::walk`], for an entry point that is walked once. Returns the bytes that each scratch
/// buffer needs.
pub fn walk(entry: &Entry, binding: &Binding, visitor: &mut impl Visitor) -> Result<Vec<usize>> {
    let script = Script::new(entry)?;
    script.walk(&mut Frame::new(&script, binding.clone()), visitor)
}

impl Script {
    /// Chooses a variant for each stage, and shows `visitor` each dispatch that has work to do.
    /// Returns the bytes that each scratch buffer needs for the tensors that are not kept.
    ///
    /// A rehearsal cannot read a flag, so it takes both arms. From then on it cannot tell which turns
    /// of a loop will run, and starts no second one. A real run checks and provides for those itself.
    pub fn walk(&self, frame: &mut Frame, visitor: &mut impl Visitor) -> Result<Vec<usize>> {
        let mut walk = Walk {
            scope: Scope::new(self, frame),
            visitor,
            bytes: vec![0; self.buffers],
            keeping: vec![Keeping::No; self.buffers],
            exit: None,
            unread: Vec::new(),
            guesses: 0,
        };
        walk.actions(&self.actions)?;
        Ok(walk.bytes)
    }
}

/// The device's part in a [`walk`]. Scratch is named by the number of its buffer.
pub trait Visitor {
    /// Sees a stage, by its position in [`Entry::stages`], before its variant is chosen.
    fn enter(&mut self, _stage: usize, _scope: &Scope<'_>) -> Result<()> {
        Ok(())
    }

    /// Says what can be done for a scratch tensor that is made only from constants.
    fn keep(&mut self, _form: Form<'_>) -> Keeping {
        Keeping::Empty
    }

    /// Gives memory to a tensor: as the last [`Self::keep`] for the buffer said, or else the pool's.
    fn provide(&mut self, _buffer: usize, _bytes: usize, _is_kept: bool) -> Result<()> {
        Ok(())
    }

    /// Hears that all that fills a tensor which was [`Keeping::Empty`] has been launched.
    fn complete(&mut self, _buffer: usize) {}

    /// Checks that the device can run a dispatch, before any of its variant's is launched. An
    /// [`ErrorKind::Unsupported`] or an [`ErrorKind::Driver`] passes the stage on to its next variant.
    fn admit(&mut self, _launch: &Launch<'_>) -> Result<()> {
        Ok(())
    }

    /// An [`ErrorKind::Driver`] means that it was not enqueued. That too passes the stage on, unless
    /// an earlier dispatch of the variant had effects.
    fn launch(&mut self, launch: Launch<'_>) -> Result<()>;

    /// Hears that `next` is about to be tried because the driver failed. An error forbids it.
    fn fall_back(&mut self, failure: &Error, _next: &Variant) -> Result<()> {
        Err(failure.clone())
    }

    /// Hears, in a rehearsal, of an error that a real run has only if the data leads to it.
    fn defer(&mut self, _error: Error) {}

    /// Whether nothing is being run, so that no flag can be read.
    fn is_rehearsing(&self) -> bool {
        true
    }

    /// Whether it must see only launches that do something, so that each flag is read at once.
    fn is_watching(&self) -> bool {
        false
    }

    /// Copies a flag to a position in a log, without waiting.
    fn log(&mut self, _flag: usize, _log: usize, _position: usize) -> Result<()> {
        Ok(())
    }

    /// Waits, and reads the first flags in a buffer. After a fault there are none to be had.
    fn read(&mut self, _buffer: usize, _count: usize) -> Result<Option<Vec<i32>>> {
        Ok(None)
    }
}

/// A dispatch whose formulas all have values.
pub struct Launch<'a> {
    /// Positions in [`Entry::stages`] and in that stage's variants.
    pub stage: usize,
    pub variant: usize,
    pub within: &'a Variant,
    pub dispatch: &'a Dispatch,
    pub work: &'a Work,
    pub scope: &'a Scope<'a>,
    /// Innermost first, padded with ones, and never zero.
    pub global: [usize; 3],
}

/// A scratch tensor that could be kept, and whose key has a value.
pub struct Form<'a> {
    pub buffer: usize,
    pub bytes: usize,
    pub recipe: &'a Recipe,
    pub scope: &'a Scope<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    /// It is ordinary scratch.
    No,
    /// It is kept once it has been filled.
    Empty,
    Filled,
}

struct Walk<'a, V> {
    scope: Scope<'a>,
    visitor: &'a mut V,
    /// These two are by buffer. A tensor that can be kept is never swapped.
    bytes: Vec<usize>,
    keeping: Vec<Keeping>,
    /// That of the loop in hand.
    exit: Option<&'a Exit>,
    /// For each flag in its log, where the scratch tensors then were.
    unread: Vec<Vec<usize>>,
    /// How many flags a rehearsal has met.
    guesses: usize,
}

impl<'a, V: Visitor> Walk<'a, V> {
    /// Gives the number of loops that remain to be left, as do those below.
    fn actions(&mut self, actions: &'a [Action]) -> Result<u32> {
        for action in actions {
            let leaving = match action {
                Action::Allocate(scratch) => {
                    self.consider(scratch)?;
                    self.provide(scratch).map(|()| 0)?
                }
                Action::Stage(choice) => {
                    self.stage(choice).map_err(|error| error.at(&choice.stage.location))?;
                    0
                }
                &Action::Swap([a, b]) => {
                    self.scope.buffers.swap(a, b);
                    0
                }
                Action::Loop(turns) => self.turns(turns)?,
                Action::Break(loops) => *loops,
                Action::If(condition, arms) => {
                    let value = self.scope.demand(*condition, Width::I64, "a condition")?;
                    self.actions(&arms[usize::from(value == 0)])?
                }
                Action::IfAll(conditions, arms) => {
                    self.actions(&arms[usize::from(!self.scope.all_hold(conditions))])?
                }
                Action::IfFlag(flag, arms) => self.branch(*flag, arms)?,
                Action::Log { flag, log, stay } => self.log(*flag, *log, stay)?,
            };
            if leaving > 0 {
                return Ok(leaving);
            }
        }
        Ok(0)
    }

    /// What follows a guess, other than the `earlier` ones, may never run. So a size that is wrong
    /// there is no error yet.
    fn perhaps(&mut self, actions: &'a [Action], earlier: usize) -> Result<u32> {
        let depth = self.scope.counters.len();
        match self.actions(actions) {
            Err(error) if self.guesses > earlier && error.kind() == ErrorKind::Argument => {
                self.scope.counters.truncate(depth);
                self.visitor.defer(error);
                Ok(0)
            }
            outcome => outcome,
        }
    }

    fn turns(&mut self, Loop { counter, exit, body }: &'a Loop) -> Result<u32> {
        let bound = |term| self.scope.demand(term, Width::I32, "a stage loop's range");
        let range = match counter {
            &Some((_, [start, end])) => bound(start)?..bound(end)?,
            None if self.visitor.is_rehearsing() => 0..1,
            None => 0..i64::MAX,
        };
        let (depth, mut leaving) = (self.scope.counters.len(), 0);
        self.scope.counters.extend(counter.as_ref().map(|(variable, _)| variable));
        self.exit = exit.as_ref().or(self.exit);
        exit.iter().for_each(|exit| self.scope.assign(&exit.length, 0));
        for (done, value) in (1..).zip(range.clone()) {
            counter.iter().for_each(|(variable, _)| self.scope.assign(variable, value));
            let mut outcome = self.perhaps(body, self.guesses);
            // Each wait covers as many turns as went before it, so few are enqueued in vain.
            let is_due = || 2 * self.unread.len() > done || self.unread.len() >= Log::CAPACITY;
            if let Some(exit) = exit
                && (!matches!(outcome, Ok(0)) || value + 1 == range.end || is_due())
                && let loops @ 1.. = self.catch_up(exit)?
            {
                // Whatever came after the exit did not happen, an error included.
                outcome = Ok(loops);
            }
            leaving = outcome?;
            if leaving > 0 || self.guesses > 0 {
                break;
            }
        }
        self.scope.counters.truncate(depth);
        Ok(leaving.saturating_sub(1))
    }

    fn branch(&mut self, flag: usize, arms: &'a [Vec<Action>; 2]) -> Result<u32> {
        if self.visitor.is_rehearsing() {
            self.guesses += 1;
            return Ok(self.perhaps(&arms[0], 0)?.min(self.perhaps(&arms[1], 0)?));
        }
        let flags = self.visitor.read(self.scope.buffer(flag), 1)?;
        flags.map_or(Ok(EVERY_LOOP), |flags| self.actions(&arms[usize::from(flags[0] == 0)]))
    }

    fn log(&mut self, flag: usize, log: usize, stay: &'a [Action]) -> Result<u32> {
        if self.visitor.is_rehearsing() {
            self.guesses += 1;
            return self.actions(stay).map(|loops| loops.min(1));
        }
        self.visitor.log(self.scope.buffer(flag), log, self.unread.len())?;
        self.unread.push(self.scope.buffers.clone());
        let exit = self.exit.expect("a log is a step of its loop");
        self.scope.assign(&exit.length, self.unread.len() as i64);
        match if self.visitor.is_watching() { self.catch_up(exit)? } else { 0 } {
            0 => self.actions(stay),
            loops => Ok(loops),
        }
    }

    /// Reads the log. If the exit was taken, no launch since has done anything, and so only the
    /// swaps need undoing.
    fn catch_up(&mut self, exit: &Exit) -> Result<u32> {
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() {
            return Ok(0);
        }
        self.scope.assign(&exit.length, 0);
        let Some(flags) = self.visitor.read(exit.log, unread.len())? else { return Ok(EVERY_LOOP) };
        let taken = unread.into_iter().zip(flags).find(|(_, flag)| (*flag != 0) == exit.when);
        Ok(taken.map_or(0, |(buffers, _)| {
            self.scope.buffers = buffers;
            exit.loops
        }))
    }

    /// Finds out whether a tensor is kept. If not, gives whether its variant can do without that.
    fn consider(&mut self, scratch: &Temporary) -> Result<bool> {
        let (scope, buffer) = (&self.scope, scratch.tensor);
        self.keeping[buffer] = Keeping::No;
        let Some(recipe) = &scratch.recipe else { return Ok(true) };
        if recipe.from.iter().all(|&parameter| scope.is_constant(parameter))
            && recipe.key.iter().all(|&term| scope.get(term, Width::I64).is_some())
        {
            let bytes = scope.size(scratch)?;
            self.keeping[buffer] = self.visitor.keep(Form { buffer, bytes, recipe, scope });
        }
        Ok(self.keeping[buffer] != Keeping::No || scope.all_hold(&recipe.otherwise))
    }

    fn provide(&mut self, scratch: &Temporary) -> Result<()> {
        let (buffer, bytes) = (self.scope.buffer(scratch.tensor), self.scope.size(scratch)?);
        let is_kept = self.keeping[scratch.tensor] != Keeping::No;
        self.visitor.provide(buffer, bytes, is_kept)?;
        if !is_kept {
            self.bytes[buffer] = self.bytes[buffer].max(bytes);
        }
        Ok(())
    }

    fn stage(&mut self, choice: &Choice) -> Result<()> {
        let Choice { stage, position, sizes, candidates, completes } = choice;
        for &size in sizes {
            self.scope.demand(size, Width::I32, "a stage's size")?;
        }
        self.visitor.enter(*position, &self.scope)?;
        // A driver's failure says more than the refusals of the variants after it.
        let (mut failure, mut refusal, mut is_news) = (None, None, false);
        for (number, candidate) in candidates.iter().enumerate() {
            if !self.suits(candidate)? {
                continue;
            }
            if let Some(failure) = failure.as_ref().filter(|_| std::mem::take(&mut is_news)) {
                self.visitor.fall_back(failure, &stage.variants[number])?;
            }
            let mut is_committed = false;
            let Err(error) = self.variant(choice, number, &mut is_committed) else {
                let own = candidate.scratch.iter().map(|scratch| &scratch.tensor);
                let filled = own.chain(completes).filter(|&&it| self.keeping[it] == Keeping::Empty);
                filled.for_each(|&buffer| self.visitor.complete(buffer));
                return Ok(());
            };
            match error.kind() {
                ErrorKind::Unsupported if !is_committed => refusal = Some(error),
                ErrorKind::Driver if !is_committed => (failure, is_news) = (Some(error), true),
                _ => return Err(error),
            }
        }
        Err(failure.or(refusal).unwrap_or_else(|| self.misfit(stage)))
    }

    fn suits(&mut self, Candidate { conditions, scratch, .. }: &Candidate) -> Result<bool> {
        let hold = self.scope.all_hold(conditions);
        scratch.iter().try_fold(hold, |suits, scratch| Ok(suits && self.consider(scratch)?))
    }

    /// Only a stage that has been cut down to a demanded variant can end with a condition.
    fn misfit(&self, Stage { label, variants, .. }: &Stage) -> Error {
        match variants.last().and_then(|last| Some((&last.name, self.scope.unmet(last)?))) {
            Some((name, condition)) => error!(
                Argument,
                "the variant `{name}` needs `{condition}`, which does not hold{}",
                self.scope.explain(condition)
            ),
            None => error!(Program, "the signature has no variant of `{label}`"),
        }
    }

    fn variant(&mut self, choice: &Choice, variant: usize, is_committed: &mut bool) -> Result<()> {
        let (within, candidate) = (&choice.stage.variants[variant], &choice.candidates[variant]);
        candidate.scratch.iter().try_for_each(|scratch| self.provide(scratch))?;
        let (scope, stage) = (&self.scope, choice.position);
        for are_admitted in [false, true] {
            for (dispatch, work) in within.dispatches.iter().zip(&candidate.work) {
                let is_done = work.fills.is_some_and(|it| self.keeping[it] == Keeping::Filled);
                let Some(global) = grid(scope, work)?.filter(|_| !is_done) else { continue };
                let launch = Launch { stage, variant, within, dispatch, work, scope, global };
                if are_admitted {
                    self.visitor.launch(launch)?;
                    *is_committed |= dispatch.has_effects;
                } else {
                    check(scope, &work.operands)?;
                    self.visitor.admit(&launch)?;
                }
            }
        }
        Ok(())
    }
}

/// The work-items of a dispatch, unless it has none.
fn grid(scope: &Scope<'_>, work: &Work) -> Result<Option<[usize; 3]>> {
    let mut global = [1; 3];
    for (size, &term) in global.iter_mut().zip(&work.global) {
        *size = scope.demand(term, Width::I64, "a launch size")?.max(0) as usize;
    }
    Ok(Some(global).filter(|global| !global.contains(&0)))
}

/// Sees that each has a value that fits its type.
fn check(scope: &Scope<'_>, operands: &[Operand]) -> Result<()> {
    let argument = |term| scope.demand(term, Width::I64, "a kernel argument");
    operands.iter().try_for_each(|operand| match *operand {
        Operand::I32(term) if i32::try_from(argument(term)?).is_err() => Err(scope.too_wide(term)),
        Operand::I64(term) => argument(term).map(drop),
        Operand::Local(term) => scope.demand(term, Width::I64, "a size of local memory").map(drop),
        Operand::Packed(ref values) => check(scope, values),
        _ => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Location;
    use crate::error::bail;
    use crate::signature::{EntryKind, Interface, Step};
    use crate::types::{Formula, Operator};
    use pretty_assertions::assert_eq;

    /// A device that allows work-groups of up to `most` items.
    struct Recorder {
        most: u32,
        launched: Vec<(String, Vec<usize>)>,
    }

    impl Visitor for Recorder {
        fn admit(&mut self, launch: &Launch<'_>) -> Result<()> {
            match launch.dispatch.local.as_deref() {
                Some(&[size]) if size > self.most => bail!(Unsupported, "{size} is too many"),
                _ => Ok(()),
            }
        }

        fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
            self.launched.push((launch.dispatch.function.clone(), launch.global[..1].into()));
            Ok(())
        }
    }

    /// Runs `pass` work-items for each `pass` in `0..4`, where `wide` needs an odd one.
    fn launches(most: u32) -> Result<Vec<(String, Vec<usize>)>> {
        let variant = |name: &str, group, conditions| {
            let (global, local) = (vec![Formula::name("pass")], Some(vec![group]));
            let dispatch = Dispatch {
                function: name.into(),
                arguments: vec![],
                global,
                local,
                local_bytes: 0,
                has_effects: true,
                fills: None,
            };
            Variant {
                name: name.into(),
                conditions,
                needs: vec![],
                options: vec![],
                scratch: vec![],
                dispatches: vec![dispatch],
            }
        };
        let is_odd = Formula::name("pass").apply(Operator::Rem, 2);
        let variants = vec![variant("wide", 256, vec![is_odd]), variant("narrow", 64, vec![])];
        let location = Location { file: "f.qn".into(), line: 3, column: 5, ..Location::default() };
        let steps = vec![Step::Stage(Stage {
            operations: None,
            label: "".into(),
            location,
            sizes: vec![],
            variants,
        })];
        let steps =
            vec![Step::Repeat { variable: "pass".into(), start: 0.into(), end: 4.into(), steps }];
        let (name, doc, kind) = ("f".into(), "".into(), EntryKind::Kernel);
        let interface = Interface { name, doc, kind, parameters: vec![], requirements: vec![] };
        let entry = Entry {
            interface,
            needs: vec![],
            steps,
            faults: vec![],
            builtins: vec![],
            extensions: vec![],
        };
        let mut recorder = Recorder { most, launched: Vec::new() };
        walk(&entry, &crate::plan::bind(&entry.interface, &[])?, &mut recorder)?;
        Ok(recorder.launched)
    }

    fn passes(names: [&str; 3]) -> Result<Vec<(String, Vec<usize>)>> {
        Ok(names.into_iter().zip(1..).map(|(name, size)| (name.into(), vec![size])).collect())
    }

    #[test]
    fn each_pass_takes_the_first_variant_that_holds_and_an_empty_one_is_left_out() {
        assert_eq!(launches(256), passes(["wide", "narrow", "wide"]));
    }

    #[test]
    fn a_variant_that_the_device_cannot_run_gives_way_to_the_next() {
        assert_eq!(launches(64), passes(["narrow"; 3]));
        assert_eq!(launches(32).unwrap_err().to_string(), "f.qn:3:5: 64 is too many");
    }
}
