//! From a bound entry point's steps to the dispatches that run it.

use std::collections::BTreeMap;

use super::bind::{evaluate_extent, explain};
use super::survey::parameter_passed;
use super::{Binding, Bound, Elements};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::signature::{Argument, Dispatch, Entry, Scratch, Source, Stage, Step, Variant};
use crate::types::{Formula, Scalar, Symbol, View, Width};

/// Chooses a variant for each stage, and shows `visitor` each dispatch that has work to do.
///
/// Returns the bytes that each [`Operand::Scratch`] needs. A stage loop can make any number of
/// dispatches, so they are not collected; walking again gives the same ones.
pub fn walk(entry: &Entry, binding: &Binding, visitor: &mut impl Visitor) -> Result<Vec<usize>> {
    let mut walk = Walk {
        entry,
        binding,
        stages: entry.stages(),
        variables: BTreeMap::new(),
        scratch: Vec::new(),
    };
    walk.steps(&entry.steps, visitor)?;
    Ok(walk.scratch.iter().map(|slot| slot.bytes).collect())
}

/// The device's part in a [`walk`].
pub trait Visitor {
    /// Checks that the device can run a dispatch. An [`ErrorKind::Unsupported`] passes the stage
    /// on to its next variant.
    fn admit(&mut self, dispatch: &Dispatch) -> Result<()>;

    fn launch(&mut self, launch: Launch<'_>) -> Result<()>;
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// The argument for the parameter at this position.
    Parameter(usize),
    /// One of the temporary buffers.
    Scratch(usize),
    I32(i32),
    I64(i64),
    /// This many bytes of local memory, which only other compilers' kernels take as arguments.
    Local(usize),
    FaultRecord,
}

struct Walk<'a, 'b> {
    entry: &'a Entry,
    binding: &'b Binding,
    stages: Vec<&'a Stage>,
    /// The variables of the stage loops that the walk is in.
    variables: BTreeMap<&'a str, i64>,
    scratch: Vec<Slot<'a>>,
}

/// A scratch tensor as last allocated, and the most bytes that it ever took.
struct Slot<'a> {
    name: &'a str,
    elements: Elements,
    bytes: usize,
}

impl<'a> Walk<'a, '_> {
    fn steps(&mut self, steps: &'a [Step], visitor: &mut impl Visitor) -> Result<()> {
        for step in steps {
            match step {
                Step::Allocate(scratch) => self.allocate(scratch)?,
                Step::Swap { tensors } => self.swap(tensors)?,
                Step::Stage(stage) => self.stage(stage, visitor)?,
                Step::Repeat { variable, start, end, steps } => {
                    let bound =
                        |formula| self.evaluate(formula, Width::I32, "a stage loop's range");
                    let (range, outer) = (bound(start)?..bound(end)?, self.variables.clone());
                    for value in range {
                        self.variables.insert(variable, value);
                        self.steps(steps, visitor)?;
                    }
                    self.variables = outer;
                }
            }
        }
        Ok(())
    }

    fn allocate(&mut self, Scratch { name, element, extents }: &'a Scratch) -> Result<()> {
        let extent = |formula| evaluate_extent(name, formula, &|symbol| self.value_of(symbol));
        let extents = extents.iter().map(extent).collect::<Result<Vec<_>>>()?;
        let view = View::packed(element.scalar, [&extents[..], &[element.lanes.into()]].concat())
            .map_err(|error| error.about(format_args!("scratch `{name}`")))?;
        let elements =
            Elements { strides: view.strides[..extents.len()].into(), extents, offset: 0 };
        let bytes = view.len() * element.scalar.size();
        match self.scratch.iter_mut().find(|slot| slot.name == name) {
            Some(slot) => *slot = Slot { name, elements, bytes: bytes.max(slot.bytes) },
            None => self.scratch.push(Slot { name, elements, bytes }),
        }
        Ok(())
    }

    fn swap(&mut self, [a, b]: &'a [String; 2]) -> Result<()> {
        let (Some(first), Some(second)) = (self.slot(a), self.slot(b)) else {
            bail!(Program, "the signature swaps `{a}` and `{b}`, but does not allocate both");
        };
        (self.scratch[first].name, self.scratch[second].name) = (b, a);
        Ok(())
    }

    fn stage(&mut self, stage: &'a Stage, visitor: &mut impl Visitor) -> Result<()> {
        let here = |error: Error| error.at(&stage.location);
        for size in &stage.sizes {
            self.evaluate(size, Width::I32, "a stage's size").map_err(here)?;
        }
        let mut refusal = error!(Program, "no variant of `{}` fits these arguments", stage.label);
        let position = self.stages.iter().take_while(|&&it| !std::ptr::eq(it, stage)).count();
        for (choice, variant) in stage.variants.iter().enumerate() {
            if !variant.conditions.iter().all(|condition| self.holds(condition)) {
                continue;
            }
            match self.variant([position, choice], variant, visitor) {
                Ok(launches) => return launches.into_iter().try_for_each(|it| visitor.launch(it)),
                Err(error) if error.kind() == ErrorKind::Unsupported => refusal = error,
                Err(error) => return Err(here(error)),
            }
        }
        Err(here(refusal))
    }

    fn variant(
        &mut self,
        [stage, choice]: [usize; 2],
        variant: &'a Variant,
        visitor: &mut impl Visitor,
    ) -> Result<Vec<Launch<'a>>> {
        variant.scratch.iter().try_for_each(|scratch| self.allocate(scratch))?;
        let mut launches = Vec::new();
        for dispatch in &variant.dispatches {
            let size = |formula| self.evaluate(formula, Width::I64, "a launch size");
            let global = dispatch.global.iter().map(|formula| Ok(size(formula)?.max(0) as usize));
            let global = global.collect::<Result<Vec<_>>>()?;
            if global.contains(&0) {
                continue;
            }
            visitor.admit(dispatch)?;
            let operands = dispatch.arguments.iter().map(|it| self.operand(it));
            let operands = operands.collect::<Result<_>>()?;
            launches.push(Launch { stage, variant: choice, dispatch, operands, global });
        }
        Ok(launches)
    }

    fn operand(&self, Argument { ty, source }: &Argument) -> Result<Operand> {
        if let Some(position) = parameter_passed(source, &self.entry.interface) {
            return Ok(Operand::Parameter(position));
        }
        Ok(match source {
            Source::Named { name } => match self.slot(name) {
                Some(slot) => Operand::Scratch(slot),
                None => bail!(Program, "the signature passes `{name}`, which it does not declare"),
            },
            Source::Formula { formula, .. } if ty.starts_with("local ") => Operand::Local(
                self.evaluate(formula, Width::I64, "a size of local memory")? as usize,
            ),
            Source::Formula { formula, scalar: Scalar::I32 } => {
                let value = self.evaluate(formula, Width::I64, "a kernel argument")?;
                let too_wide =
                    |_| error!(Argument, "`{formula}` is {value}, which overflows an i32");
                Operand::I32(value.try_into().map_err(too_wide)?)
            }
            Source::Formula { formula, .. } => {
                Operand::I64(self.evaluate(formula, Width::I64, "a kernel argument")?)
            }
            Source::FaultRecord => Operand::FaultRecord,
        })
    }

    fn holds(&self, condition: &Formula) -> bool {
        condition.evaluate(Width::I64, &|symbol| self.value_of(symbol)).is_ok_and(|it| it != 0)
    }

    fn evaluate(&self, formula: &Formula, width: Width, purpose: &str) -> Result<i64> {
        let value_of = |symbol: &Symbol| self.value_of(symbol);
        formula.evaluate(width, &value_of).map_err(|cause| {
            error!(Argument, "in {purpose}, {cause}{}", explain(formula, &value_of))
        })
    }

    fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        match symbol {
            Symbol::Name(name) => {
                self.variables.get(name.as_str()).or_else(|| self.binding.names.get(name)).copied()
            }
            Symbol::Stride { stride, of } => {
                Some(*self.elements(of)?.strides.iter().nth_back(*stride)? as i64)
            }
            Symbol::Offset { offset_of } => Some(self.elements(offset_of)?.offset as i64),
        }
    }

    fn elements(&self, name: &str) -> Option<&Elements> {
        match self.parameter(name).map(|position| &self.binding.arguments[position]) {
            Some(Bound::Tensor { elements, .. }) => Some(elements),
            Some(_) => None,
            None => Some(&self.scratch[self.slot(name)?].elements),
        }
    }

    fn parameter(&self, name: &str) -> Option<usize> {
        self.entry.interface.parameters.iter().position(|parameter| parameter.name == name)
    }

    fn slot(&self, name: &str) -> Option<usize> {
        self.scratch.iter().position(|slot| slot.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::Location;
    use crate::signature::{EntryKind, Interface};
    use crate::types::Operator;
    use pretty_assertions::assert_eq;

    /// A device that allows work-groups of up to `most` items.
    struct Recorder {
        most: u32,
        launched: Vec<(String, Vec<usize>)>,
    }

    impl Visitor for Recorder {
        fn admit(&mut self, dispatch: &Dispatch) -> Result<()> {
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
            };
            Variant { name: name.into(), conditions, scratch: vec![], dispatches: vec![dispatch] }
        };
        let is_odd = Formula::name("pass").apply(Operator::Rem, 2);
        let variants = vec![variant("wide", 256, vec![is_odd]), variant("narrow", 64, vec![])];
        let location =
            Location { file: "f.qn".into(), line: 3, column: 5, length: 0, text: "".into() };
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
        let entry =
            Entry { interface, steps, faults: vec![], builtins: vec![], extensions: vec![] };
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
