//! Joins two inner loops that go through neighbouring axes of memory in order, as the columns and
//! the channels of a convolution's window do. Three channels alone would be too short a loop.
//!
//! The inner index then runs on past its extent, into the rows that the outer one would have reached.

use foldhash::HashSet;

use crate::analysis::variation::{Class, Variation};
use crate::ir::{Access, For, Function, Instruction, ObjectKind, Op, Renaming};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{fits, product};
use crate::transform::layout::Assumptions;
use crate::types::{Formula, Operator, Symbol, Type};

pub fn collapse(nest: &mut Nest, assumptions: Assumptions) {
    let mut all = Vec::new();
    nest.rewrite(|builder, mut instruction| {
        if let Op::For(outer) = &mut instruction.op
            && let Some((length, conditions)) = joined(builder, outer)
            // A variant that takes any strides is not worth losing for this.
            && (conditions.is_empty() || assumptions.unit_strides)
            && let Some(Instruction { op: Op::For(inner), .. }) = outer.body.instructions.pop()
        {
            all.extend(conditions);
            all.push(fits(length.clone()));
            let body = Renaming::replacing(outer.index, outer.start).renamed(&inner.body);
            *outer = For { end: builder.launch(Type::I32, length), body, ..inner };
        }
        builder.push(instruction);
    });
    nest.conditions.append(&mut all);
}

/// The length of the one loop that can stand for `outer` and the loop in it, and the launch
/// conditions under which it can.
fn joined(function: &Function, outer: &For) -> Option<(Formula, Vec<Formula>)> {
    let [Instruction { op: Op::For(inner), .. }] = &outer.body.instructions[..] else {
        return None;
    };
    let rows = Axis::of(function, outer)?;
    let row = Axis::of(function, inner).filter(|row| row.start == 0.into())?;
    let along_rows = Variation::along(function, &inner.body, rows.index);
    let mut positions = HashSet::from_iter([rows.index, row.index]);
    let mut conditions = Vec::new();
    for instruction in &inner.body.instructions {
        let moves = instruction.uses().any(|value| positions.contains(&value));
        match &instruction.op {
            op if op.is_jump() || !op.blocks().is_empty() => return None,
            _ if !moves => {}
            Op::Exact(..) if !instruction.uses().any(|value| value == row.index) => {
                positions.extend(instruction.result)
            }
            Op::Load(access) => {
                let axis = access.indices.iter().position(|it| positions.contains(&it.value))?;
                let [across, along, ref rest @ ..] = access.indices[axis..] else { return None };
                let is_in_order = access.is_inside()
                    && along_rows.class(across.value) == Class::Linear(1)
                    && along.value == row.index
                    && rest.iter().all(|index| !positions.contains(&index.value));
                conditions
                    .extend(has_no_gaps(function, access, axis, &row.end).filter(|_| is_in_order)?);
            }
            _ => return None,
        }
    }
    Some((product([rows.count(), row.count()]), conditions))
}

/// What must hold for a step along `axis` to be `length` steps along the next.
fn has_no_gaps(
    function: &Function,
    access: &Access,
    axis: usize,
    length: &Formula,
) -> Option<Vec<Formula>> {
    let data = &function[access.object];
    let stride = |axis| {
        Formula::from(Symbol::Stride {
            stride: data.extents.len() - 1 - axis,
            of: data.name.clone(),
        })
    };
    match data.kind {
        ObjectKind::Scratch => {
            (function.as_formula(data.extents[axis + 1])? == *length).then(Vec::new)
        }
        ObjectKind::Tensor(_) => Some(vec![
            stride(axis).apply(Operator::Eq, product([length.clone(), stride(axis + 1)])),
        ]),
        _ => None,
    }
}
