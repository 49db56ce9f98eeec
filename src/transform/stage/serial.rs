//! A second form, for one work-item, of a loop whose only stages are reductions.
//!
//! Their lengths are known only at launch. If they prove short, a launch for each would cost a thousand
//! times its work, and a loop may have any number of turns.

use itertools::Itertools;

use crate::ir::{Block, For, ForKind, Function, Instruction, Op, Renaming, SMALL_REDUCTION};
use crate::types::{Formula, Operator, Type};

/// The condition that its reductions are short, and a copy of the loop that needs no host.
pub fn serial_form(function: &mut Function, whole: &Instruction) -> Option<(Formula, Block)> {
    let is_host_loop = matches!(whole.op, Op::Loop(_) | Op::For(For { kind: ForKind::Stages, .. }));
    if !is_host_loop || whole.escapes() || whole.walk().any(|it| function.is_explicit_stage(it)) {
        return None;
    }
    let loops = whole.walk().filter_map(Instruction::as_for);
    let counters: Vec<_> =
        loops.filter(|it| it.kind == ForKind::Stages).map(|it| it.index).collect();
    let names: Vec<_> = counters.iter().filter_map(|&it| function.as_formula(it)).collect();
    let varies = |formula: &Formula| names.iter().any(|it| formula.mentions(&it.to_string()));
    // The host works out any formula of a counter, so only the counter itself can become a variable.
    let mut others = whole.walk().flat_map(Instruction::uses).filter(|it| !counters.contains(it));
    if others.any(|it| function.as_formula(it).is_some_and(|it| varies(&it))) {
        return None;
    }
    let original = Block::from(vec![whole.clone()]);
    let steps = longest_reduction(function, &original).filter(|it| !varies(it))?;
    let is_short = steps.apply(Operator::Lt, i64::from(SMALL_REDUCTION));
    is_short.as_constant().is_none().then_some(())?;

    let mut renaming = Renaming::default();
    for counter in counters {
        let variable = function.computed(Type::I32, function[counter].name.clone());
        renaming.values.insert(counter, variable);
    }
    let mut copy = renaming.duplicate(function, &original);
    copy.serialise_folds();
    copy.walk_mut(&mut |instruction| {
        if let Op::For(For { kind: kind @ ForKind::Stages, .. }) = &mut instruction.op {
            *kind = ForKind::Serial;
        }
    });
    Some((is_short, copy))
}

/// The steps in it, counted no further than matters, or `None` if data has a say.
fn longest_reduction(function: &Function, block: &Block) -> Option<Formula> {
    let mut lengths = Vec::new();
    for instruction in &block.instructions {
        for inner in instruction.op.blocks() {
            let within = longest_reduction(function, inner)?;
            lengths.push(match instruction.as_for() {
                Some(For { kind: ForKind::Reduction | ForKind::Fold(_), start, end, .. }) => {
                    let count = function.as_formula(*end)?;
                    let count = count.apply(Operator::Sub, function.as_formula(*start)?);
                    let count = count.apply(Operator::Max, 0);
                    let limit = i64::from(SMALL_REDUCTION);
                    count.apply(Operator::Mul, within).apply(Operator::Min, limit)
                }
                _ => within,
            });
        }
    }
    lengths.retain(|it| *it != 1.into());
    let longest = lengths.into_iter().unique().tree_reduce(|a, b| a.apply(Operator::Max, b));
    Some(longest.unwrap_or(1.into()))
}
