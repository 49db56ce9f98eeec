//! What formulas can name at one point of a walk, and the scratch buffers behind those names.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::bind::{evaluate_extent, explain};
use super::{Binding, Bound, Elements};
use crate::error::{Result, bail, error};
use crate::signature::{
    Allocation, Argument, Dispatch, Entry, Interface, Lifetime, Scratch, Step, Variant,
};
use crate::types::{Formula, Symbol, View, Width};

#[derive(Clone)]
pub struct Scope<'a> {
    interface: &'a Interface,
    binding: &'a Binding,
    /// The variables of the stage loops that the walk is in.
    pub variables: BTreeMap<&'a str, i64>,
    /// First the buffers that last for the call, numbered alike whichever branches a walk takes,
    /// and then those that variants share.
    scratch: Vec<Slot<'a>>,
    lasting: usize,
}

/// A scratch tensor as last allocated, and the most bytes that its buffer ever took.
#[derive(Clone, Default)]
struct Slot<'a> {
    name: Option<&'a str>,
    elements: Option<Elements>,
    bytes: usize,
}

impl<'a> Scope<'a> {
    pub fn new(entry: &'a Entry, binding: &'a Binding) -> Self {
        let allocations = entry.all_steps().into_iter().flat_map(|step| match step {
            Step::Allocate(allocation) => vec![allocation],
            Step::Stage(stage) => stage.variants.iter().flat_map(|it| &it.scratch).collect(),
            _ => Vec::new(),
        });
        let names =
            allocations.filter(|it| it.lifetime == Lifetime::Call).map(|it| &*it.tensor.name);
        let scratch =
            names.unique().map(|it| Slot { name: Some(it), ..Slot::default() }).collect_vec();
        let (interface, lasting) = (&entry.interface, scratch.len());
        Self { interface, binding, variables: BTreeMap::new(), scratch, lasting }
    }

    /// Gives the bytes that the tensor takes.
    pub fn allocate(&mut self, allocation: &'a Allocation) -> Result<usize> {
        let Scratch { name, element, extents } = &allocation.tensor;
        let extent = |formula| evaluate_extent(name, formula, &|symbol| self.value_of(symbol));
        let extents = extents.iter().map(extent).collect::<Result<Vec<_>>>()?;
        let view = View::packed(element.scalar, [&extents[..], &[element.lanes.into()]].concat())
            .map_err(|error| error.about(format_args!("scratch `{name}`")))?;
        let elements =
            Elements { strides: view.strides[..extents.len()].into(), extents, offset: 0 };
        let bytes = view.len() * element.scalar.size();
        let holding = |name| self.scratch.iter().position(|slot| slot.name == name);
        let at =
            holding(Some(name.as_str())).or_else(|| holding(None)).unwrap_or(self.scratch.len());
        self.scratch.resize_with(self.scratch.len().max(at + 1), Slot::default);
        let most = bytes.max(self.scratch[at].bytes);
        self.scratch[at] = Slot { name: Some(name), elements: Some(elements), bytes: most };
        Ok(bytes)
    }

    /// Frees the buffers of the tensors whose lifetime is one variant.
    pub(super) fn end_variant(&mut self) {
        self.scratch[self.lasting..].iter_mut().for_each(|slot| slot.name = None);
    }

    pub(super) fn swap(&mut self, [a, b]: &'a [String; 2]) -> Result<()> {
        let (first, second) = (self.slot(a)?, self.slot(b)?);
        (self.scratch[first].name, self.scratch[second].name) =
            (Some(b.as_str()), Some(a.as_str()));
        Ok(())
    }

    /// The number of the buffer that holds a scratch tensor.
    pub(super) fn slot(&self, name: &str) -> Result<usize> {
        match self.scratch.iter().position(|it| it.name == Some(name) && it.elements.is_some()) {
            Some(slot) => Ok(slot),
            None => bail!(Program, "the signature uses `{name}`, which it does not allocate"),
        }
    }

    /// The bytes that each buffer needs.
    pub fn scratch_bytes(&self) -> Vec<usize> {
        self.scratch.iter().map(|slot| slot.bytes).collect()
    }

    /// The first condition that does not hold, as one with no value does not.
    pub fn unmet<'v>(&self, variant: &'v Variant) -> Option<&'v Formula> {
        variant.conditions.iter().find(|condition| {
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
            Ok(total.saturating_add(self.local_size(size)? as u64))
        })
    }

    pub(super) fn local_size(&self, bytes: &Formula) -> Result<usize> {
        Ok(self.evaluate(bytes, Width::I64, "a size of local memory")? as usize)
    }

    pub(super) fn evaluate(&self, formula: &Formula, width: Width, purpose: &str) -> Result<i64> {
        formula
            .evaluate(width, &|symbol| self.value_of(symbol))
            .map_err(|cause| error!(Argument, "in {purpose}, {cause}{}", self.explain(formula)))
    }

    /// As [`explain`].
    pub fn explain(&self, formula: &Formula) -> String {
        explain(formula, &|symbol| self.value_of(symbol))
    }

    pub fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        match symbol {
            Symbol::Name(name) => {
                self.variables.get(name.as_str()).or_else(|| self.binding.names.get(name)).copied()
            }
            Symbol::Stride { stride, of } => {
                Some(*self.elements(of)?.strides.iter().nth_back(*stride)? as i64)
            }
            Symbol::Offset { offset_of } => Some(self.elements(offset_of)?.offset as i64),
            Symbol::Alignment { alignment_of } => {
                let given = self.parameter(alignment_of).map(|at| self.binding.alignments[at]);
                Some(given.unwrap_or(Symbol::FULL_ALIGNMENT) as i64)
            }
        }
    }

    fn elements(&self, name: &str) -> Option<&Elements> {
        match self.parameter(name).map(|position| &self.binding.arguments[position]) {
            Some(Bound::Tensor { elements, .. }) => Some(elements),
            Some(_) => None,
            None => self.scratch[self.slot(name).ok()?].elements.as_ref(),
        }
    }

    fn parameter(&self, name: &str) -> Option<usize> {
        self.interface.parameters.iter().position(|parameter| parameter.name == name)
    }
}
