//! Leaves only the accesses that C has: of a whole element, or of a run of scalars.

use std::collections::BTreeSet;

use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Function, Index, Instruction, Lane, Object,
    ObjectKind, Op, Value,
};
use crate::types::{Constant, Type};

pub fn lower(function: &mut Function) {
    function.rewrite(|b, instruction| {
        let value = match (&instruction.op, instruction.result.map(|result| b.ty(result))) {
            (&Op::Declare { object, initial: Some(initial) }, _) if !b[object].is_variable() => {
                b.run(Op::Declare { object, initial: None });
                return fill(b, object, Vec::new(), initial);
            }
            (Op::Store(access, part), _) if is_part_of_variable(b, access, b.ty(*part)) => {
                return assign_lanes(b, access, *part);
            }
            (Op::Load(access), Some(ty)) if is_part_of_variable(b, access, ty) => {
                let whole = b.read(access.object);
                b.swizzle(whole, access.skip..access.skip + ty.lanes)
            }
            (&Op::Extract { vector, lane }, _) => extract(b, vector, lane.value),
            (&Op::Insert { vector, lane, value }, _) => insert(b, vector, lane.value, value),
            _ => return b.push(instruction),
        };
        b.push(Instruction { op: Op::Copy(value), ..instruction });
    });
    unpack(function);
}

fn fill(b: &mut Builder, array: Object, indices: Vec<Value>, value: Value) {
    let Some(&extent) = b[array].extents.get(indices.len()) else {
        return b.store(Access::new(array, indices, Edge::Inside), value);
    };
    let zero = b.i32(0);
    b.repeat("i", (zero, extent), 1, |b, index| {
        fill(b, array, [indices, vec![index]].concat(), value)
    });
}

fn is_part_of_variable(function: &Function, access: &Access, ty: Type) -> bool {
    let data = &function[access.object];
    data.is_variable() && ty != data.element
}

fn assign_lanes(b: &mut Builder, access: &Access, part: Value) {
    let old = b.read(access.object);
    let replaced = access.skip..access.skip + b.ty(part).lanes;
    let lane = |index| match replaced.contains(&index) {
        true => Lane { of: part, index: index - access.skip },
        false => Lane { of: old, index },
    };
    let new = b.lanes((0..b.ty(old).lanes).map(lane));
    b.assign(access.object, new);
}

fn extract(b: &mut Builder, vector: Value, lane: Value) -> Value {
    /// Beyond this, going through memory is quicker than choosing.
    const MOST_CHOSEN: u8 = 4;
    let ty = b.ty(vector);
    if ty.lanes > MOST_CHOSEN {
        let (array, zero) =
            (b.array("lanes", ObjectKind::Private, ty.lane(), &[ty.lanes.into()], None), b.i32(0));
        b.store(Access::new(array, [zero], Edge::Inside), vector);
        return b.load(Access::new(array, [lane], Edge::Inside));
    }
    (0..ty.lanes - 1).rev().fold(b.lane(vector, ty.lanes - 1), |otherwise, index| {
        let number = b.i32(index.into());
        let (is_it, value) = (b.compare(Comparison::Eq, lane, number), b.lane(vector, index));
        b.select(is_it, value, otherwise)
    })
}

fn insert(b: &mut Builder, vector: Value, lane: Value, value: Value) -> Value {
    let ty = b.ty(vector);
    let lane = b.convert(lane, ty.scalar.signed());
    let (lane, value) = (b.splat(lane, ty.lanes), b.splat(value, ty.lanes));
    let numbers = Constant::from_fn(b.ty(lane), |index| index as u64);
    let numbers = b.constant(numbers);
    let is_it = b.compare(Comparison::Eq, numbers, lane);
    b.select(is_it, value, vector)
}

/// Makes an array of scalars of each array of vectors that is not always accessed by the element.
fn unpack(function: &mut Function) {
    let partly_accessed = function.body.walk().filter_map(|instruction| {
        let access = instruction.op.access()?;
        let element = function[access.object].element;
        let moved = instruction.moved().map_or(element.lane(), |value| function.ty(value));
        (element.is_vector() && (moved != element || access.skip > 0)).then_some(access.object)
    });
    let unpacked: BTreeSet<_> = partly_accessed.collect();
    function.rewrite(|b, mut instruction| {
        if let Some(access) = instruction.op.access_mut()
            && (access.skip > 0 || unpacked.contains(&access.object))
        {
            let mut index = access.indices.pop().map_or_else(|| b.i32(0), |last| last.value);
            if unpacked.contains(&access.object) {
                index = b.exact_by(BinaryOp::Mul, index, b[access.object].element.lanes);
            }
            if access.skip > 0 {
                index = b.exact_by(BinaryOp::Add, index, std::mem::take(&mut access.skip));
            }
            access.indices.push(Index { value: index, edge: Edge::Inside });
        }
        b.push(instruction);
    });
    for array in unpacked {
        let last = function.shape(array).last().copied().unwrap_or(1);
        let scalars = last * usize::from(function[array].element.lanes);
        let scalars = function.constant(Constant::integer(Type::I32, scalars as i128));
        let data = &mut function[array];
        data.element = data.element.lane();
        data.extents.pop();
        data.extents.push(scalars);
    }
}
