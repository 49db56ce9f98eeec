//! The one call that a compilation is for, which spares it the code that will not run.

use crate::ir::{Function, ObjectKind};
use crate::schedule;
use crate::signature::{Entry, Need, Variant};
use crate::types::{Formula, Symbol, Width};

/// A call that has no constant tensors, and so keeps no scratch.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// `None` for what changes during the call, as a stage loop's variable does.
    pub value_of: &'a (dyn Fn(&Symbol) -> Option<i64> + Sync),
    pub meets: &'a (dyn Fn(&Need) -> bool + Sync),
}

impl Call<'_> {
    /// Whether each stage was left a variant that can run. Finishing one adds conditions and needs,
    /// so it may not be the choice that it was expected to be.
    #[cfg(feature = "cli")]
    pub fn is_served_by(&self, entry: &Entry) -> bool {
        let can_run = |it: &Variant| !self.fails(conditions(it)) && it.needs.iter().all(self.meets);
        entry.needs.iter().all(self.meets)
            && entry.stages().iter().all(|stage| stage.variants.iter().any(can_run))
    }

    /// Whether the last axis of each tensor that a stage has is packed.
    pub(super) fn has_unit_strides(&self, function: &Function) -> bool {
        let mut objects = function.objects().map(|it| &function[it]);
        objects.all(|data| {
            !matches!(data.kind, ObjectKind::Field(_))
                && data.has_gaps().is_none_or(|it| self.holds(&it) == Some(false))
        })
    }

    pub(super) fn rules_out(&self, variant: &schedule::Variant) -> bool {
        self.fails(conditions_so_far(variant))
    }

    pub(super) fn expects(&self, variant: &schedule::Variant) -> bool {
        self.passes(conditions_so_far(variant))
    }

    /// Whether no later variant is tried, unless the driver fails or refuses this one.
    pub(super) fn takes(&self, variant: &Variant) -> bool {
        self.passes(conditions(variant)) && variant.needs.iter().all(self.meets)
    }

    /// Whether one of the conditions never holds.
    pub(super) fn fails<'f>(&self, conditions: impl IntoIterator<Item = &'f Formula>) -> bool {
        conditions.into_iter().any(|it| self.holds(it) == Some(false))
    }

    /// Whether they all always do.
    pub(super) fn passes<'f>(&self, conditions: impl IntoIterator<Item = &'f Formula>) -> bool {
        conditions.into_iter().all(|it| self.holds(it) == Some(true))
    }

    /// As for a host, a condition that overflows does not hold.
    fn holds(&self, condition: &Formula) -> Option<bool> {
        let is_settled = condition.symbols().into_iter().all(|it| (self.value_of)(it).is_some());
        is_settled.then(|| condition.evaluate(Width::I64, &self.value_of).is_ok_and(|it| it != 0))
    }
}

fn conditions_so_far(variant: &schedule::Variant) -> impl Iterator<Item = &Formula> {
    variant.conditions.iter().chain(variant.unless_kept.iter().map(|(_, condition)| condition))
}

fn conditions(variant: &Variant) -> impl Iterator<Item = &Formula> {
    let kept = variant.scratch.iter().flat_map(|it| &it.kept);
    variant.conditions.iter().chain(kept.flat_map(|it| &it.otherwise))
}
