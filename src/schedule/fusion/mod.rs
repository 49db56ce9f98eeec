//! Fuses neighbouring stages, before any is scheduled.
//!
//! Every step turns stages into others that an author could have written, so the rules need know
//! nothing of fusion. First come those that pay at any size.
//!
//! | In | Step |
//! | --- | --- |
//! | [`inline`] | A cheap producer is computed where it is read, and [`rim`] peels off its edges |
//! | [`merge`] | Loops over the same ranges become one |
//!
//! The others trade parallelism for locality. So the host tests the sizes, and the stages that they
//! replace stay in the signature, for when the test fails.
//!
//! | In | Step |
//! | --- | --- |
//! | [`strips`] | Stencils go down the rows together, through buffers of a few rows |
//! | [`gather`] | Stages share their outer axes, or run in turn in one launch |
//!
//! Two stages that can both fault are never interleaved or exchanged, so the first fault stays first.

mod cost;
mod forward;
mod gather;
mod graft;
mod inline;
mod merge;
mod piece;
mod rim;
mod run;
mod strips;
mod touch;

pub(super) use graft::sharing;

use std::{mem, slice};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::Context;
use crate::ir::source_name;
use crate::signature::{Condition, Interface};
use crate::transform::stage::Part;
use crate::types::Formula;
use run::Run;

/// What fusion needs to know besides the stages.
#[derive(Clone, Copy)]
pub struct Fusion<'a> {
    pub context: Context,
    pub interface: &'a Interface,
    /// Whether a stage, by its key, must be left as it is.
    pub is_pinned: &'a dyn Fn(&str) -> bool,
    /// Leaves out the conditions that only concern speed, and what is only for small sizes.
    pub at_any_size: bool,
}

impl Fusion<'_> {
    /// `given` holds whenever the entry point runs.
    pub fn fuse(self, parts: Vec<Part>, given: &[Formula]) -> Vec<Part> {
        let mut mentions = HashMap::default();
        count_mentions(&parts, &mut mentions);
        let mut parts = self.parts(parts, given, &mentions);
        self.drop_unused(&mut parts);
        parts
    }

    /// Leaves only vestiges of the allocations that nothing after them names.
    fn drop_unused(self, parts: &mut Vec<Part>) {
        let is_doubtful = |extent: &&Formula| {
            let mut parameters = self.interface.parameters.iter();
            extent.as_constant().is_none()
                && !parameters.any(|it| it.kind.extents().contains(extent))
        };
        let (mut mentions, mut kept) = (HashMap::default(), Vec::new());
        for mut part in mem::take(parts).into_iter().rev() {
            part.inner_mut().into_iter().for_each(|(inner, _)| self.drop_unused(inner));
            count_mentions(slice::from_ref(&part), &mut mentions);
            kept.extend(match &part {
                Part::Allocate(scratch) if !mentions.contains_key(&scratch.name) => {
                    let doubtful = scratch.extents.iter().filter(is_doubtful).unique().cloned();
                    Part::vestige(scratch, doubtful.collect())
                }
                _ => Some(part),
            });
        }
        parts.extend(kept.into_iter().rev());
    }

    /// Fuses within each run of stages that no control interrupts.
    fn parts(
        self,
        parts: Vec<Part>,
        given: &[Formula],
        mentions: &HashMap<String, usize>,
    ) -> Vec<Part> {
        let (mut fused, mut run) = (Vec::new(), Vec::new());
        let finish = |run: Vec<_>| {
            let mut own = HashMap::default();
            count_mentions(&run, &mut own);
            let local = own.into_iter().filter(|(name, count)| mentions[name] == *count);
            Run::fuse(run, local.map(|(name, _)| name).collect(), given, self)
        };
        for mut part in parts {
            if let Part::Allocate(_) | Part::Stage(_) = part {
                run.push(part);
                continue;
            }
            fused.extend(finish(mem::take(&mut run)));
            for (inner, known) in part.inner_mut() {
                *inner = self.parts(mem::take(inner), &[given, &known].concat(), mentions);
            }
            fused.push(part);
        }
        fused.extend(finish(run));
        fused
    }
}

/// Counts the stages, swaps and conditions that name each scratch tensor.
fn count_mentions(parts: &[Part], counts: &mut HashMap<String, usize>) {
    for part in parts {
        let names: HashSet<_> = match part {
            Part::Stage(stage) => stage.scratch_names().collect(),
            Part::Swap(pair) => pair.iter().map(String::as_str).collect(),
            Part::If { condition: Condition::Flag { flag, .. }, .. } => {
                HashSet::from_iter([flag.as_str()])
            }
            _ => HashSet::default(),
        };
        names.into_iter().for_each(|name| *counts.entry(name.into()).or_default() += 1);
        part.inner().into_iter().for_each(|inner| count_mentions(inner, counts));
    }
}

/// Names in a sentence, with the verb that suits their number.
fn subject<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    let names = names.into_iter().map(source_name).unique().map(|it| format!("`{it}`"));
    match &names.collect_vec()[..] {
        [others @ .., last] if !others.is_empty() => {
            format!("{} and {last} are", others.join(", "))
        }
        names => format!("{} is", names.concat()),
    }
}
