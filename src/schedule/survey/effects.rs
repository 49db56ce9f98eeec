//! What code does that other iterations could see.

use foldhash::HashSet;
use itertools::Itertools;

use crate::ir::{Access, Block, Function, Instruction, Object, ObjectKind, Op, Operand, Value};
use crate::schedule::nest::Nest;

/// Whether an instruction, or one within it, prints or writes anything but private memory.
pub fn has_outward_effect(function: &Function, instruction: &Instruction) -> bool {
    instruction.walk().any(|Instruction { op, .. }| {
        op.prints()
            || op.written(function).into_iter().any(|it| function[it].kind != ObjectKind::Private)
    })
}

pub fn written(function: &Function, body: &Block) -> HashSet<Object> {
    body.walk().flat_map(|instruction| instruction.op.written(function)).collect()
}

/// The tensors and images that a body writes.
pub fn written_outside(function: &Function, body: &Block) -> HashSet<Object> {
    let mut all = written(function, body);
    all.retain(|&object| function[object].kind != ObjectKind::Private);
    all
}

/// Those that a nest writes, and that outlast it.
pub fn lasting(nest: &Nest) -> HashSet<Object> {
    let mut all = written_outside(&nest.function, &nest.body);
    all.retain(|&object| !nest.is_temporary(object));
    all
}

/// Whether running an iteration twice is the same as running it once.
pub fn is_repeatable(function: &Function, body: &Block) -> bool {
    let outer = body.free_objects();
    let written = body.walk().flat_map(|instruction| instruction.op.written(function));
    let written = written.filter(|object| outer.contains(object)).collect_vec();
    body.walk().all(|instruction| match &instruction.op {
        Op::Store(..) => true,
        op if op.prints() => false,
        op => !op.objects().iter().any(|object| written.contains(object)),
    })
}

/// Whether an instruction, or one within it, stores to any of these objects.
pub fn stores_to(instruction: &Instruction, objects: &HashSet<Object>) -> bool {
    instruction.walk().any(|it| matches!(&it.op, Op::Store(to, _) if objects.contains(&to.object)))
}

/// Whether a body writes a private object that is declared outside it.
pub fn sets_outer_variable(function: &Function, body: &Block) -> bool {
    let written = written(function, body);
    let mut outer = body.free_objects().into_iter();
    outer.any(|object| function[object].kind == ObjectKind::Private && written.contains(&object))
}

/// Whether an instruction, or one within it, names any of these objects.
pub fn touches(instruction: &Instruction, objects: &HashSet<Object>) -> bool {
    instruction.walk().flat_map(|inner| inner.op.objects()).any(|object| objects.contains(object))
}

/// The element that an operation adds to atomically, and the amount unless it is one.
pub fn addition(op: &Op) -> Option<(&Access, Option<Value>)> {
    let Op::Builtin(builtin, operands) = op else { return None };
    match (builtin.name(), &operands[..]) {
        ("atomic_add", [Operand::Element(access), Operand::Value(amount)]) => {
            Some((access, Some(*amount)))
        }
        ("atomic_inc", [Operand::Element(access)]) => Some((access, None)),
        _ => None,
    }
}

/// The tensors that a body writes and never reads.
pub fn results(function: &Function, body: &Block) -> Vec<Object> {
    let others = body.walk().filter(|instruction| !matches!(instruction.op, Op::Store(..)));
    let read: HashSet<_> = others.flat_map(|instruction| instruction.op.objects()).collect();
    let mut results = body.free_objects();
    results.retain(|object| function[*object].is_global() && !read.contains(object));
    results
}
