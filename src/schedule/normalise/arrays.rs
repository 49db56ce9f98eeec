//! Makes temporaries of an iteration's private arrays, so that lanes and work-items can share the
//! loops that fill them.

use foldhash::HashSet;
use itertools::Itertools;

use super::loops::classify;
use crate::analysis::overwritten;
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{Edge, For, ForKind, Index, Instruction, Object, ObjectKind, Op};
use crate::schedule::expansion::Expansion;
use crate::schedule::nest::Nest;
use crate::schedule::survey::effects::written;
use crate::transform::stage::for_each_place;

/// The most elements that are better left private, where a reduction gives each and where none does.
const MOST_REDUCED: usize = 16;
const MOST_PLAIN: usize = 256;

/// `None` unless a `for` reads along rows. Also says whether such a loop has now become a `forall`.
pub fn expand_arrays(nest: &Nest) -> Option<(Nest, bool)> {
    let mut serial = nest.passes().filter(|it| it.kind == ForKind::Serial).collect_vec();
    serial.retain(|it| reads_along_rows(nest, it));
    serial.first().filter(|_| !nest.axes.is_empty() && nest.hints.is_empty())?;
    let arrays = plain_arrays(nest);
    serial.retain(|repeat| {
        let most = if repeat.body.has_loop() { MOST_REDUCED } else { MOST_PLAIN };
        let written = written(&nest.function, &repeat.body);
        let mut filled = arrays.iter().filter(|it| written.contains(it));
        filled.any(|&it| nest.function.shape(it).into_iter().product::<usize>() > most)
    });
    let mut expanded = nest.clone();
    expand(&mut expanded, &arrays);
    classify(&mut expanded);
    let is_freed = |it: &&For| expanded.inner(it.index).is_some_and(|it| it.kind.is_parallel());
    let gains = serial.iter().any(is_freed);
    Some((expanded, gains))
}

/// Whether a loop, or one within it, goes through a tensor in order, and no axis of the nest does.
fn reads_along_rows(nest: &Nest, repeat: &For) -> bool {
    let runs_along = |index| {
        let variation = Variation::along(&nest.function, &nest.body, index);
        repeat.body.walk().any(|it| match &it.op {
            Op::Load(access) if nest.function[access.object].is_global() => {
                matches!(variation.pattern(access), Pattern::Run(_))
            }
            _ => false,
        })
    };
    let inner = repeat.body.walk().filter_map(Instruction::as_for).map(|it| it.index);
    inner.chain([repeat.index]).any(runs_along) && !nest.axes.iter().any(|it| runs_along(it.index))
}

/// Those that last the whole iteration, and of which it only moves whole elements that are in range.
fn plain_arrays(nest: &Nest) -> Vec<Object> {
    let function = &nest.function;
    let declared = nest.body.instructions.iter().filter_map(|it| match it.op {
        Op::Declare { object, .. } if function[object].kind == ObjectKind::Private => Some(object),
        _ => None,
    });
    let is_plain = |&array: &Object| {
        let mut uses = nest.body.walk().filter(|it| it.op.objects().contains(&&array)).skip(1);
        uses.all(|it| {
            it.moved().is_some_and(|value| function.ty(value) == function[array].element)
                && it.op.access().is_some_and(|it| it.is_inside() && it.skip == 0)
        })
    };
    declared.filter(|&it| !function[it].is_variable()).filter(is_plain).collect()
}

fn expand(nest: &mut Nest, arrays: &[Object]) {
    let mut expansion = Expansion::new(&nest.axes);
    for &array in arrays {
        expansion.adopt(&mut nest.function, array);
        for_each_place(&mut nest.body, array, |place| {
            place
                .indices
                .splice(..0, expansion.outer().map(|value| Index { value, edge: Edge::Inside }));
        });
    }
    let fresh = match arrays {
        [] => HashSet::default(),
        _ => overwritten(&nest.as_function(), &[], arrays),
    };
    let outer = expansion.outer().collect_vec();
    nest.rewrite(|builder, instruction| match instruction.op {
        Op::Declare { object, initial }
            if let Some(temporary) =
                expansion.temporaries.iter().find(|it| it.tensor == object) =>
        {
            if let Some(initial) = initial.filter(|_| !fresh.contains(&object)) {
                temporary.fill(builder, &outer, initial);
            }
        }
        _ => builder.push(instruction),
    });
    nest.temporaries.extend(expansion.temporaries);
}
