//! Computes the elements of a private array in the one loop that reads them, so that the array goes.
//!
//! A comprehension within an iteration is such an array, and no lanes could share the loop that fills it.

use std::mem;

use itertools::Itertools;

use crate::ir::{Block, For, Function, Instruction, Object, ObjectKind, Op, Renaming, Value};
use crate::schedule::nest::Nest;
use crate::schedule::survey::effects::written;

/// An array, with the positions in its block of the loop that fills it and the loop that reads it.
struct Passed {
    array: Object,
    filler: usize,
    reader: usize,
}

pub fn forward_arrays(nest: &mut Nest) {
    forward_in(&mut nest.function, &mut nest.body);
}

fn forward_in(function: &mut Function, block: &mut Block) {
    for inner in block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut()) {
        forward_in(function, inner);
    }
    for position in (0..block.instructions.len()).rev() {
        if let Some(passed) = Passed::of(function, &block.instructions, position) {
            passed.forward(function, &mut block.instructions);
            block.instructions.remove(position);
        }
    }
}

impl Passed {
    /// For the array that is declared at `position`, if there is one, and each element is read once.
    fn of(function: &Function, code: &[Instruction], position: usize) -> Option<Self> {
        let Op::Declare { object: array, .. } = code[position].op else { return None };
        if function[array].kind != ObjectKind::Private || function[array].extents.len() != 1 {
            return None;
        }
        let names = |it: &Instruction| it.op.objects().contains(&&array);
        let (_, filler, reader) =
            code.iter().positions(|it| it.walk().any(names)).collect_tuple()?;
        let (filling, reading) = (code[filler].as_for()?, code[reader].as_for()?);
        let own_element = |repeat: &For| {
            let only = repeat.body.walk().filter(|it| names(it)).exactly_one().ok()?;
            let is_whole = function.ty(only.moved()?) == function[array].element;
            let place = only.op.access().filter(|it| is_whole && it.is_inside() && it.skip == 0)?;
            (place.indices[0].value == repeat.index).then(|| only.op.clone())
        };
        let (store, load) = (own_element(filling)?, own_element(reading)?);
        let (last, recipe) = filling.body.instructions.split_last()?;

        let changed = written(function, &code[filler..=reader].to_vec().into());
        let is_movable = |Instruction { op, .. }: &Instruction| {
            let is_stable = matches!(op, Op::Load(it) if !changed.contains(&it.object));
            (op.is_pure() || is_stable) && !op.can_fault(function)
        };
        let is_passed = matches!((&store, &load), (Op::Store(..), Op::Load(_)))
            && last.op == store
            && reading.body.instructions.iter().any(|it| it.op == load)
            && (filling.start, filling.end, filling.step)
                == (reading.start, reading.end, reading.step)
            && recipe.iter().all(is_movable);
        is_passed.then_some(Self { array, filler, reader })
    }

    fn forward(&self, function: &mut Function, code: &mut Vec<Instruction>) {
        let Op::For(mut filling) = code.remove(self.filler).op else {
            unreachable!("it is a loop")
        };
        let Op::For(reading) = &mut code[self.reader - 1].op else { unreachable!("it is a loop") };
        let element = stored(&mut filling.body);
        let mut renaming = Renaming::replacing(filling.index, reading.index);
        let mut recipe = renaming.duplicate(function, &filling.body).instructions;
        for mut instruction in mem::take(&mut reading.body.instructions) {
            if instruction.op.objects().contains(&&self.array) {
                reading.body.instructions.append(&mut recipe);
                instruction.op = Op::Copy(renaming.value(element));
            }
            reading.body.instructions.push(instruction);
        }
    }
}

/// Takes off the store that ends a body, and gives its value.
fn stored(body: &mut Block) -> Value {
    match body.instructions.pop().map(|last| last.op) {
        Some(Op::Store(_, value)) => value,
        _ => unreachable!("the body ends with its store"),
    }
}
