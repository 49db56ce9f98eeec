//! Gives a loop of many small stages a second form, which takes one launch: see [`Persistent`].
//!
//! That form is for the case that the smallest extents lead to, through the same branches and variants.
//! It runs whenever the host would have made just those choices, or taken an abridged twin of one.

use std::mem;

use itertools::Itertools;

use super::conditions::essential;
use super::lower::Planned;
use crate::schedule::{Persistent, Variant};
use crate::signature::{Condition, Scratch, Step};
use crate::transform::stage::{Lineage, Part, Stage, StageKind};
use crate::types::{Formula, Operator};

/// With fewer stages in a turn, a second form would add more to compile than it saves.
const FEWEST_STAGES: usize = 4;
/// With more iterations in a stage, a launch is a small part of its cost.
const MOST_ITERATIONS: i64 = 1 << 16;

/// One way through the body of a loop.
#[derive(Default)]
struct Path<'p> {
    allocations: Vec<&'p Scratch>,
    members: Vec<(&'p Planned, &'p Variant)>,
    /// What must hold for the host to take it.
    conditions: Vec<Formula>,
}

/// The conditions that a stage is small but not empty, unless its author has said how it runs.
pub fn smallness(stage: &Stage) -> Option<Vec<Formula>> {
    let is_fused = stage.lineage.sources().len() > 1;
    if stage.kind == StageKind::Launch || (stage.has_hints() && !is_fused) {
        return None;
    }
    let (mut conditions, mut iterations) = (Vec::new(), Formula::from(1));
    for count in stage.counts() {
        iterations = iterations.apply(Operator::Mul, count.clone());
        conditions.push(count.apply(Operator::Ge, 1));
        conditions.push(iterations.clone().apply(Operator::Le, MOST_ITERATIONS));
    }
    Some(conditions)
}

/// `stages` counts those that have been planned.
pub fn add_persistent_forms(parts: &mut [Part<Planned>], stages: &mut usize) {
    for part in parts {
        part.inner_mut().into_iter().for_each(|(inner, _)| add_persistent_forms(inner, stages));
        if let Some((all, then)) = persistent_form(part, *stages + 1) {
            *stages += 1;
            let otherwise = vec![mem::replace(part, Part::Break(0))];
            *part = Part::If { condition: Condition::All { all }, then, otherwise };
        }
    }
}

fn persistent_form(
    part: &Part<Planned>,
    number: usize,
) -> Option<(Vec<Formula>, Vec<Part<Planned>>)> {
    let Part::Repeat { variable, start, end, parts } = part else { return None };
    let conditions = vec![start.clone().apply(Operator::Lt, end.clone())];
    let mut path = Path { conditions, ..Path::default() };
    path.follow(parts)?;
    let Path { allocations, mut members, conditions } = path;
    members.retain(|(_, it)| it.dispatches.iter().any(|it| !it.kernel.is_idle()));
    let mut formulas = conditions.iter().chain(allocations.iter().flat_map(|it| &it.extents));
    if members.len() < FEWEST_STAGES || formulas.any(|it| it.mentions(variable)) {
        return None;
    }
    let (stages, members): (Vec<_>, Vec<_>) =
        members.into_iter().map(|(a, b)| (a, b.clone())).unzip();
    let span = stages[0].span;
    let variant = Persistent { variable, range: [start, end], members, span }.variant()?;
    let deed = format!("the loop's {} small stages share a launch", stages.len());
    let lineage = Lineage::enclosing(stages.iter().map(|it| &it.lineage), deed);
    let each_turn = stages.iter().map(|it| it.operations.clone());
    let each_turn = each_turn.collect::<Option<Vec<_>>>().map(|all| join(Operator::Add, all, 0));
    let turns = end.clone().apply(Operator::Sub, start.clone());
    let stage = Planned {
        number,
        lineage,
        label: format!("loop over {variable}"),
        span,
        sizes: Vec::new(),
        operations: each_turn
            .filter(|it| !it.mentions(variable))
            .map(|it| it.apply(Operator::Mul, turns)),
        smallness: None,
        variants: vec![variant],
    };
    let then = allocations.into_iter().cloned().map(Part::Allocate).chain([Part::Stage(stage)]);
    (!conditions.contains(&0.into())).then(|| (conditions, then.collect()))
}

impl<'p> Path<'p> {
    fn follow(&mut self, parts: &'p [Part<Planned>]) -> Option<()> {
        for part in parts {
            match part {
                Part::Allocate(scratch) => self.allocations.push(scratch),
                Part::Stage(stage) => self.choose_variant(stage)?,
                Part::If { condition: Condition::Formula(condition), then, otherwise } => {
                    let is_taken = condition.holds_for_ones()?;
                    self.conditions.push(if is_taken {
                        condition.clone()
                    } else {
                        not(condition.clone())
                    });
                    self.follow(if is_taken { then } else { otherwise })?;
                }
                _ => return None,
            }
        }
        Some(())
    }

    fn choose_variant(&mut self, stage: &'p Planned) -> Option<()> {
        self.conditions.extend_from_slice(stage.smallness.as_ref()?);
        for variant in stage.variants.iter().filter(|it| !it.is_abridged) {
            let unless_kept = variant.unless_kept.iter().map(|(_, it)| it);
            let mut preferences = variant.preferences.iter().chain(unless_kept);
            if preferences.all(|it| it.holds_for_ones() != Some(false)) {
                self.members.push((stage, variant));
                return Some(());
            }
            self.conditions.push(not(all(variant.preferences.clone())));
        }
        None
    }
}

/// Has the branch to a persistent form test all that its one variant needs, since no other follows.
pub fn move_conditions(condition: &mut Condition, then: &mut [Step]) {
    if let (Condition::All { all }, Some(Step::Stage(stage))) = (condition, then.last_mut())
        && let [only] = &mut stage.variants[..]
    {
        all.append(&mut only.conditions);
        *all = essential(mem::take(all));
    }
}

fn not(condition: Formula) -> Formula {
    condition.apply(Operator::Eq, 0)
}

fn all(conditions: Vec<Formula>) -> Formula {
    join(Operator::And, essential(conditions), 1)
}

/// As a balanced tree, since readers of JSON limit its depth.
fn join(operator: Operator, terms: Vec<Formula>, identity: i64) -> Formula {
    terms.into_iter().tree_reduce(|a, b| a.apply(operator, b)).unwrap_or(identity.into())
}
