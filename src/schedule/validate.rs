//! What the passes may assume of a schedule. A failure is a bug in a rule.

use itertools::Itertools;

use super::decisions::{Binding, Schedule, Staging, Tail};
use super::nest::Nest;

impl Schedule {
    pub fn validate(&self, nest: &Nest) -> Result<(), &'static str> {
        let tiled = self.axes.iter().flat_map(|tiling| self.members(tiling.of)).sorted();
        let tilings = || self.axes.iter().chain(&self.inner);
        let (is_local, in_scratch): (Vec<_>, Vec<_>) =
            self.staged.iter().partition(|it| matches!(it, Staging::Local { .. }));
        let cooperates = !is_local.is_empty() || self.inner.iter().any(|it| it.is_shared());
        let suits_binding = match self.binding {
            Binding::Flat => tilings().all(|it| it.block() == 1.into()) && self.staged.is_empty(),
            Binding::Blocks(_) => tilings().all(|it| !it.is_shared()) && is_local.is_empty(),
            Binding::Groups(groups) => {
                in_scratch.is_empty() && (groups.tail == Tail::Clamp || !cooperates)
            }
        };
        let rules = [
            (tiled.eq(nest.axes.iter().map(|it| it.index).sorted()), "each axis has one tiling"),
            (self.inner.iter().all(|it| nest.inner(it.of).is_some()), "inner tilings are of loops"),
            (self.fused.iter().flatten().all_unique(), "a loop is fused once"),
            (tilings().all(|it| it.cells() > 0 && it.granule > 0), "no tile is empty"),
            (self.multiplication.is_none() || !is_local.is_empty(), "factors are staged"),
            (suits_binding, "the levels are those that the binding has"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule))
    }
}
