//! Tidies a body that was two: what one part stores, the next need not load.

use std::mem;

use itertools::Itertools;

use super::touch::tensor_name;
use crate::ir::{Access, Block, Function, Instruction, Object, Op, Value};
use crate::schedule::nest::Nest;

/// Replaces loads with what the body has just stored there, and drops stores that it overwrites unread.
pub fn forward_stores(nest: &mut Nest) {
    let function = &nest.function;
    // Each with its position, until something may have read it.
    let mut stored = Vec::<(Access, Value, Option<usize>)>::new();
    let mut kept = Vec::<Option<Instruction>>::new();
    for instruction in mem::take(&mut nest.body.instructions) {
        let store = match &instruction.op {
            Op::Store(access, value)
                if function[access.object].is_global() && access.is_inside() =>
            {
                Some((access.clone(), *value))
            }
            _ => None,
        };
        let is_same = |(a, x): (&Access, Value), (b, y): (&Access, Value)| {
            a == b && function.ty(x) == function.ty(y)
        };
        if let Some((access, value)) = &store
            && let Some((.., Some(unread))) =
                stored.iter().find(|it| is_same((&it.0, it.1), (access, *value)))
        {
            kept[*unread] = None;
        }
        let mut code = Block::from(vec![instruction]);
        let written = tensors(function, &code, |op| op.written(function).to_vec());
        stored.retain(|(it, ..)| !written.contains(&tensor_name(function, it.object)));
        code.walk_mut(&mut |Instruction { result, op, .. }| {
            if let (Some(result), Op::Load(load)) = (*result, &*op)
                && let Some((_, value, _)) =
                    stored.iter().find(|it| is_same((&it.0, it.1), (load, result)))
            {
                *op = Op::Copy(*value);
            }
        });
        let read = tensors(function, &code, |op| op.objects().into_iter().copied().collect());
        for (access, _, unread) in &mut stored {
            unread.take_if(|_| read.contains(&tensor_name(function, access.object)));
        }
        stored.extend(store.map(|(access, value)| (access, value, Some(kept.len()))));
        kept.push(code.instructions.pop());
    }
    nest.body.instructions = kept.into_iter().flatten().collect();
}

fn tensors<'f>(
    function: &'f Function,
    code: &Block,
    objects: impl Fn(&Op) -> Vec<Object>,
) -> Vec<Option<&'f str>> {
    code.walk().flat_map(|it| objects(&it.op)).map(|it| tensor_name(function, it)).collect()
}

/// Drops the stores to tensors that the nest does not read and `is_own` says nothing else does.
/// Gives their names.
pub fn drop_unread(nest: &mut Nest, is_own: impl Fn(&str) -> bool) -> Vec<String> {
    let is_quiet_store = |op: &Op| matches!(op, Op::Store(access, _) if access.is_inside());
    let code = || nest.prelude.walk().chain(nest.body.walk()).map(|it| &it.op);
    let needed =
        code().filter(|op| !is_quiet_store(op)).flat_map(Op::objects).copied().collect_vec();
    let unread = code().flat_map(Op::objects).copied().unique().filter(|object| {
        !needed.contains(object) && tensor_name(&nest.function, *object).is_some_and(&is_own)
    });
    let unread = unread.collect_vec();
    nest.rewrite(|builder, instruction| match &instruction.op {
        Op::Store(access, _) if unread.contains(&access.object) => {}
        _ => builder.push(instruction),
    });
    unread.into_iter().map(|it| nest.function[it].name.clone()).collect()
}
