//! What formulas come to at one point of a walk, and which buffer each scratch tensor is in.

use std::collections::BTreeMap;

use super::bind::{evaluate_extent, explain};
use super::script::{Script, Temporary};
use super::terms::{Term, Values, Variable};
use super::{Binding, Bound, Elements};
use crate::error::{Error, Result, error};
use crate::signature::{Allocation, Argument, Dispatch, Interface, Scratch, Variant};
use crate::types::{Formula, Symbol, View, Width};

/// A binding, with a script's terms worked out for it. Any number of walks can share that work.
pub struct Frame {
    binding: Binding,
    values: Values,
}

pub struct Scope<'a> {
    script: &'a Script,
    frame: &'a mut Frame,
    /// The variables of the stage loops that the walk is in, outermost first.
    pub(super) counters: Vec<&'a Variable>,
    /// The buffer of each scratch tensor.
    pub(super) buffers: Vec<usize>,
}

impl Frame {
    pub fn new(script: &Script, binding: Binding) -> Self {
        let values = script.terms.evaluate(|symbol| binding.value_of(&script.interface, symbol));
        Self { binding, values }
    }
}

/// For walking.
impl<'a> Scope<'a> {
    pub(super) fn new(script: &'a Script, frame: &'a mut Frame) -> Self {
        Self { script, frame, counters: Vec::new(), buffers: (0..script.buffers).collect() }
    }

    /// The number of the buffer that a scratch tensor is in.
    pub fn buffer(&self, tensor: usize) -> usize {
        self.buffers[tensor]
    }

    /// The value of a term that the walk has checked, as it has those of a launch.
    pub fn value(&self, term: Term) -> i64 {
        self.get(term, Width::I64).expect("the walk has evaluated it")
    }

    pub(super) fn get(&self, term: Term, width: Width) -> Option<i64> {
        self.frame.values.get(term, width)
    }

    pub(super) fn assign(&mut self, variable: &Variable, number: i64) {
        self.script.terms.assign(&mut self.frame.values, variable, number);
    }

    pub(super) fn is_constant(&self, parameter: usize) -> bool {
        self.frame.binding.constants[parameter]
    }

    /// A condition with no value does not hold.
    pub(super) fn all_hold(&self, conditions: &[Term]) -> bool {
        conditions.iter().all(|&it| self.get(it, Width::I64).is_some_and(|it| it != 0))
    }

    pub(super) fn demand(&self, term: Term, width: Width, purpose: &str) -> Result<i64> {
        let explained = || self.evaluate(&self.script.terms.formula(term), width, purpose);
        self.get(term, width).map_or_else(explained, Ok)
    }

    pub(super) fn too_wide(&self, term: Term) -> Error {
        let (formula, value) = (self.script.terms.formula(term), self.value(term));
        error!(Argument, "`{formula}` is {value}, which overflows an i32")
    }

    pub(super) fn size(&self, scratch: &Temporary) -> Result<usize> {
        let are_sound = scratch.extents.iter().all(|&it| self.get(it, Width::I32) >= Some(0));
        let bytes = self.get(scratch.bytes, Width::I64).filter(|_| are_sound);
        bytes.and_then(|it| it.try_into().ok()).map_or_else(|| self.bytes(&scratch.allocation), Ok)
    }
}

/// For messages and reports, which look up names.
impl Scope<'_> {
    /// The variables of the stage loops that the walk is in.
    pub fn variables(&self) -> BTreeMap<String, i64> {
        self.counters.iter().map(|it| (it.name.clone(), self.value(it.term))).collect()
    }

    pub fn bytes(&self, allocation: &Allocation) -> Result<usize> {
        let Scratch { name, element, extents } = &allocation.tensor;
        let extent = |formula| evaluate_extent(name, formula, &|symbol| self.value_of(symbol));
        let extents = extents.iter().map(extent).chain([Ok(element.lanes.into())]);
        let view = View::packed(element.scalar, extents.collect::<Result<_>>()?)
            .map_err(|error| error.about(format_args!("scratch `{name}`")))?;
        Ok(view.len() * element.scalar.size())
    }

    /// The first condition that does not hold, if all that can be kept is.
    pub fn unmet<'v>(&self, variant: &'v Variant) -> Option<&'v Formula> {
        let is_constant = |name: &String| {
            position(&self.script.interface, name).is_some_and(|at| self.is_constant(at))
        };
        let kept = variant.scratch.iter().flat_map(|scratch| &scratch.kept);
        let unkept = kept.filter(|kept| !kept.from.iter().all(is_constant));
        variant.conditions.iter().chain(unkept.flat_map(|kept| &kept.otherwise)).find(|condition| {
            !condition.evaluate(Width::I64, &|it| self.value_of(it)).is_ok_and(|it| it != 0)
        })
    }

    /// The work-items of a dispatch, innermost first, unless it has none.
    pub fn global(&self, dispatch: &Dispatch) -> Result<Option<Vec<usize>>> {
        let size = |it| Ok(self.evaluate(it, Width::I64, "a launch size")?.max(0) as usize);
        let global = dispatch.global.iter().map(size).collect::<Result<Vec<_>>>()?;
        Ok(Some(global).filter(|global| !global.contains(&0)))
    }

    /// All the local memory of a dispatch: what its kernel declares, and what it takes as arguments.
    pub fn local_bytes(&self, dispatch: &Dispatch) -> Result<u64> {
        let mut sizes = dispatch.arguments.iter().filter_map(Argument::local_bytes);
        sizes.try_fold(dispatch.local_bytes, |total, size| {
            let size = self.evaluate(size, Width::I64, "a size of local memory")?;
            Ok(total.saturating_add(size as u64))
        })
    }

    /// As [`explain`].
    pub fn explain(&self, formula: &Formula) -> String {
        explain(formula, &|symbol| self.value_of(symbol))
    }

    fn evaluate(&self, formula: &Formula, width: Width, purpose: &str) -> Result<i64> {
        formula
            .evaluate(width, &|symbol| self.value_of(symbol))
            .map_err(|cause| error!(Argument, "in {purpose}, {cause}{}", self.explain(formula)))
    }

    fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        let is_named = |it: &&&Variable| matches!(symbol, Symbol::Name(name) if *name == it.name);
        match self.counters.iter().rfind(is_named) {
            Some(counter) => self.get(counter.term, Width::I64),
            None => self.frame.binding.value_of(&self.script.interface, symbol),
        }
    }
}

impl Binding {
    /// The value of a symbol that the arguments settle.
    pub fn value_of(&self, interface: &Interface, symbol: &Symbol) -> Option<i64> {
        let elements = |name| -> Option<&Elements> {
            let Bound::Tensor { elements, .. } = &self.arguments[position(interface, name)?] else {
                return None;
            };
            Some(elements)
        };
        match symbol {
            Symbol::Name(name) => self.names.get(name).copied(),
            Symbol::Stride { stride, of } => {
                Some(*elements(of)?.strides.iter().nth_back(*stride)? as i64)
            }
            Symbol::Offset { offset_of } => Some(elements(offset_of)?.offset as i64),
            Symbol::Alignment { alignment_of } => {
                let given = position(interface, alignment_of).map(|at| self.alignments[at]);
                Some(given.unwrap_or(Symbol::FULL_ALIGNMENT) as i64)
            }
        }
    }
}

fn position(interface: &Interface, name: &str) -> Option<usize> {
    interface.parameters.iter().position(|parameter| parameter.name == name)
}
