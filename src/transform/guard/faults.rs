//! The fault sites of one entry point.

use foldhash::HashMap;

use crate::diagnostic::{Sources, Span};
use crate::ir::{Function, Kernel, Op};
use crate::signature::{Fault, FaultSite};

/// Numbers the places that can fault. Every kernel and variant gives one place the same number.
pub struct Faults {
    sites: Vec<(Fault, Span)>,
    numbers: HashMap<(Fault, Span), i32>,
    are_checked: bool,
    are_possible: bool,
}

impl Faults {
    /// Takes all the kernels of the entry point, since a fault in one could hang another.
    pub fn new<'k>(kernels: impl IntoIterator<Item = &'k Kernel>, unchecked: bool) -> Self {
        let mut functions = kernels.into_iter().map(|kernel| &kernel.function);
        let are_possible =
            !unchecked && functions.any(|it| it.body.walk().any(|inner| can_fault(it, &inner.op)));
        Self {
            sites: Vec::new(),
            numbers: HashMap::default(),
            are_checked: !unchecked,
            are_possible,
        }
    }

    /// The sites in the order of their numbers, for the signature.
    pub fn sites(&self, sources: &Sources) -> Vec<FaultSite> {
        let site = |(fault, span): &(Fault, Span)| FaultSite {
            fault: fault.clone(),
            location: sources.locate(*span),
        };
        self.sites.iter().map(site).collect()
    }

    pub(super) fn are_checked(&self) -> bool {
        self.are_checked
    }

    pub(super) fn are_possible(&self) -> bool {
        self.are_possible
    }

    /// Counted from 1, since a record that holds 0 is unclaimed.
    pub(super) fn number(&mut self, fault: Fault, span: Span) -> i32 {
        *self.numbers.entry((fault, span)).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            self.sites.len() as i32
        })
    }
}

/// By now a built-in faults only through the element that it updates.
pub(super) fn can_fault(function: &Function, op: &Op) -> bool {
    match op {
        Op::Builtin(..) => op.access().is_some_and(|access| !access.is_inside()),
        _ => op.can_fault(function),
    }
}
