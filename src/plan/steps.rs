//! From a bound entry point's steps to the dispatches that run it.

use super::survey::parameter_passed;
use super::{Binding, Scope};
use crate::error::{Error, ErrorKind, Result, error};
use crate::signature::{Condition, Dispatch, Entry, Source, Stage, Step, Variant};
use crate::types::{Formula, Scalar, Width};

/// Chooses a variant for each stage, and shows `visitor` each dispatch that has work to do.
///
/// Returns the bytes that each [`Operand::Scratch`] needs. A stage loop can make any number of
/// dispatches, so they are not collected; walking again gives the same ones.
///
/// A rehearsal cannot read a flag, so it takes both arms. From then on it cannot tell which turns
/// of a loop will run, and starts no second one. A real run checks and provides for those itself.
pub fn walk(entry: &Entry, binding: &Binding, visitor: &mut impl Visitor) -> Result<Vec<usize>> {
    let scope = Scope::new(entry, binding);
    let mut walk = Walk { entry, stages: entry.stages(), scope, is_guessing: false };
    walk.steps(&entry.steps, visitor)?;
    Ok(walk.scope.scratch_bytes())
}

/// The device's part in a [`walk`].
pub trait Visitor {
    /// Sees a stage, by its position in [`Entry::stages`], before its variant is chosen.
    fn enter(&mut self, _stage: usize, _scope: &Scope<'_>) -> Result<()> {
        Ok(())
    }

    /// Checks that the device can run a dispatch. An [`ErrorKind::Unsupported`] or an
    /// [`ErrorKind::Driver`] passes the stage on to its next variant.
    fn admit(&mut self, _variant: &Variant, _dispatch: &Dispatch) -> Result<()> {
        Ok(())
    }

    /// As [`Self::admit`], for all the local memory that a dispatch takes at these sizes.
    fn admit_local_memory(&mut self, _bytes: u64) -> Result<()> {
        Ok(())
    }

    /// An [`ErrorKind::Driver`] means that it was not enqueued. That too passes the stage on, unless
    /// an earlier dispatch of the variant had effects.
    fn launch(&mut self, launch: Launch<'_>) -> Result<()>;

    /// Hears that `next` is about to be tried because the driver failed. An error forbids it.
    fn fall_back(&mut self, failure: &Error, _next: &Variant) -> Result<()> {
        Err(failure.clone())
    }

    /// Comes before a variant's launches, once its scratch tensors are in the scope.
    fn provide(&mut self, _scope: &Scope<'_>) -> Result<()> {
        Ok(())
    }

    /// Whether nothing is being run, so that no flag can be read.
    fn is_rehearsing(&self) -> bool {
        true
    }

    /// Waits, and reads the flag in a scratch buffer. After a fault there is none to be had.
    fn read(&mut self, _scratch: usize) -> Result<Option<bool>> {
        Ok(None)
    }
}

/// A dispatch with its formulas evaluated.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch<'a> {
    /// Positions in [`Entry::stages`] and in that stage's variants.
    pub stage: usize,
    pub variant: usize,
    pub dispatch: &'a Dispatch,
    pub operands: Vec<Operand>,
    /// Innermost first, and never zero.
    pub global: Vec<usize>,
}

/// The value of one physical argument.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The argument for the parameter at this position.
    Parameter(usize),
    /// One of the temporary buffers.
    Scratch(usize),
    I32(i32),
    I64(i64),
    /// This many bytes of local memory.
    Local(usize),
    FaultRecord,
    /// A buffer of these values.
    Packed(Vec<Self>),
    /// A buffer whose contents are in the dispatch, and never change.
    Table,
}

struct Walk<'a> {
    entry: &'a Entry,
    stages: Vec<&'a Stage>,
    scope: Scope<'a>,
    /// Whether this is a rehearsal that has met a flag.
    is_guessing: bool,
}

impl<'a> Walk<'a> {
    /// Gives the number of loops that remain to be left, as do the three below.
    fn steps(&mut self, steps: &'a [Step], visitor: &mut impl Visitor) -> Result<u32> {
        for step in steps {
            let leaving = match step {
                Step::Allocate(scratch) => self.scope.allocate(scratch).map(|_| 0)?,
                Step::Swap { tensors } => self.scope.swap(tensors).map(|()| 0)?,
                Step::Stage(stage) => self.stage(stage, visitor).map(|()| 0)?,
                Step::Repeat { variable, start, end, steps } => {
                    self.repeat(variable, [start, end], steps, visitor)?
                }
                Step::Loop { steps } => self.until_broken(steps, visitor)?,
                Step::Break { loops } => *loops,
                Step::If { condition, then, otherwise } => {
                    self.branch(condition, [then, otherwise], visitor)?
                }
            };
            if leaving > 0 {
                return Ok(leaving);
            }
        }
        Ok(0)
    }

    fn repeat(
        &mut self,
        variable: &'a str,
        [start, end]: [&Formula; 2],
        steps: &'a [Step],
        visitor: &mut impl Visitor,
    ) -> Result<u32> {
        let bound = |formula| self.scope.evaluate(formula, Width::I32, "a stage loop's range");
        let (range, outer) = (bound(start)?..bound(end)?, self.scope.variables.clone());
        let mut leaving = 0;
        for value in range {
            self.scope.variables.insert(variable, value);
            leaving = self.steps(steps, visitor)?;
            if leaving > 0 || self.is_guessing {
                break;
            }
        }
        self.scope.variables = outer;
        Ok(leaving.saturating_sub(1))
    }

    fn until_broken(&mut self, steps: &'a [Step], visitor: &mut impl Visitor) -> Result<u32> {
        loop {
            let leaving = self.steps(steps, visitor)?;
            if leaving > 0 || visitor.is_rehearsing() {
                return Ok(leaving.saturating_sub(1));
            }
        }
    }

    fn branch(
        &mut self,
        condition: &Condition,
        [then, otherwise]: [&'a [Step]; 2],
        visitor: &mut impl Visitor,
    ) -> Result<u32> {
        let holds = match condition {
            Condition::Formula(it) => {
                Some(self.scope.evaluate(it, Width::I64, "a condition")? != 0)
            }
            Condition::Flag { flag } => {
                let scratch = self.scope.slot(flag)?;
                if visitor.is_rehearsing() {
                    self.is_guessing = true;
                    return Ok(self.steps(then, visitor)?.min(self.steps(otherwise, visitor)?));
                }
                visitor.read(scratch)?
            }
        };
        holds
            .map_or(Ok(u32::MAX), |holds| self.steps(if holds { then } else { otherwise }, visitor))
    }

    fn stage(&mut self, stage: &'a Stage, visitor: &mut impl Visitor) -> Result<()> {
        let here = |error: Error| error.at(&stage.location);
        for size in &stage.sizes {
            self.scope.evaluate(size, Width::I32, "a stage's size").map_err(here)?;
        }
        let position = self.stages.iter().take_while(|&&it| !std::ptr::eq(it, stage)).count();
        visitor.enter(position, &self.scope).map_err(here)?;
        // A driver's failure says more than the refusals of the variants after it.
        let (mut failure, mut refusal, mut is_news) = (None, None, false);
        for (choice, variant) in stage.variants.iter().enumerate() {
            if self.scope.unmet(variant).is_some() {
                continue;
            }
            if let Some(failure) = failure.as_ref().filter(|_| std::mem::take(&mut is_news)) {
                visitor.fall_back(failure, variant).map_err(here)?;
            }
            let planned = self.variant([position, choice], variant, visitor);
            self.scope.end_variant();
            let mut is_committed = false;
            let outcome = planned.and_then(|launches| {
                visitor.provide(&self.scope)?;
                launches.into_iter().try_for_each(|launch| {
                    let has_effects = launch.dispatch.has_effects;
                    visitor.launch(launch).map(|()| is_committed |= has_effects)
                })
            });
            let Err(error) = outcome else { return Ok(()) };
            match error.kind() {
                ErrorKind::Unsupported if !is_committed => refusal = Some(error),
                ErrorKind::Driver if !is_committed => (failure, is_news) = (Some(error), true),
                _ => return Err(here(error)),
            }
        }
        Err(here(failure.or(refusal).unwrap_or_else(|| self.misfit(stage))))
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

    fn variant(
        &mut self,
        [stage, choice]: [usize; 2],
        variant: &'a Variant,
        visitor: &mut impl Visitor,
    ) -> Result<Vec<Launch<'a>>> {
        variant.scratch.iter().try_for_each(|scratch| self.scope.allocate(scratch).map(drop))?;
        let mut launches = Vec::new();
        for dispatch in &variant.dispatches {
            let Some(global) = self.scope.global(dispatch)? else { continue };
            visitor.admit(variant, dispatch)?;
            visitor.admit_local_memory(self.scope.local_bytes(dispatch)?)?;
            let operands = dispatch.arguments.iter().map(|it| match it.local_bytes() {
                Some(bytes) => self.scope.local_size(bytes).map(Operand::Local),
                None => self.operand(&it.source),
            });
            let operands = operands.collect::<Result<_>>()?;
            launches.push(Launch { stage, variant: choice, dispatch, operands, global });
        }
        Ok(launches)
    }

    fn operand(&self, source: &Source) -> Result<Operand> {
        if let Some(position) = parameter_passed(source, &self.entry.interface) {
            return Ok(Operand::Parameter(position));
        }
        Ok(match source {
            Source::Named { name } => Operand::Scratch(self.scope.slot(name)?),
            Source::Formula { formula, scalar: Scalar::I32 } => {
                let value = self.scope.evaluate(formula, Width::I64, "a kernel argument")?;
                let too_wide =
                    |_| error!(Argument, "`{formula}` is {value}, which overflows an i32");
                Operand::I32(value.try_into().map_err(too_wide)?)
            }
            Source::Formula { formula, .. } => {
                Operand::I64(self.scope.evaluate(formula, Width::I64, "a kernel argument")?)
            }
            Source::Texels { name, .. } => {
                return Err(error!(Unsupported, "`{name}` cannot be read as an image"));
            }
            Source::FaultRecord => Operand::FaultRecord,
            Source::Packed { values } => Operand::Packed(
                values.iter().map(|value| self.operand(value)).collect::<Result<_>>()?,
            ),
            Source::Table { .. } => Operand::Table,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Location;
    use crate::error::bail;
    use crate::signature::{EntryKind, Interface};
    use crate::types::Operator;
    use pretty_assertions::assert_eq;

    /// A device that allows work-groups of up to `most` items.
    struct Recorder {
        most: u32,
        launched: Vec<(String, Vec<usize>)>,
    }

    impl Visitor for Recorder {
        fn admit(&mut self, _: &Variant, dispatch: &Dispatch) -> Result<()> {
            match dispatch.local.as_deref() {
                Some(&[size]) if size > self.most => bail!(Unsupported, "{size} is too many"),
                _ => Ok(()),
            }
        }

        fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
            self.launched.push((launch.dispatch.function.clone(), launch.global));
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
