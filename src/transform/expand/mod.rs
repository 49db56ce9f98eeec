//! Writes out the built-ins that are better off as core operations.
//!
//! Those are the ones that Quern defines by a formula, that cross lanes, or that drivers get wrong.
//! Analyses and the vectoriser then see through them, and every pure built-in that remains works
//! lane by lane and means what it does in OpenCL.

mod conversion;
mod fast;
mod geometric;
mod layers;
mod numeric;

use crate::builtin::{Builtin, Kind};
use crate::ir::{
    BinaryOp, Builder, Comparison, Edge, Function, Index, Lane, Object, Op, Operand, Value,
};
use crate::types::{Constant, FloatMode, Scalar, Type};

pub fn expand(function: &mut Function, float: FloatMode) {
    function.rewrite(|b, instruction| {
        if let (Op::Builtin(builtin, operands), Some(result)) =
            (&instruction.op, instruction.result)
            && let Some(value) = expansion(b, *builtin, operands, b.ty(result), float)
        {
            b.define(result, Op::Copy(value));
        } else {
            b.push(instruction);
        }
    });
    if float == FloatMode::Fast {
        fast::loosen(function);
    }
}

fn expansion(
    b: &mut Builder,
    builtin: Builtin,
    operands: &[Operand],
    ty: Type,
    float: FloatMode,
) -> Option<Value> {
    let name = builtin.name();
    if let [Operand::Object(image)] = operands {
        return image_query(b, name, *image, ty);
    }
    if builtin.kind() == Kind::Image {
        return layers::read(b, builtin, operands, ty);
    }
    let value =
        |operand: &Operand| if let Operand::Value(value) = operand { Some(*value) } else { None };
    let arguments: Vec<_> = operands.iter().map(value).collect::<Option<_>>()?;
    match builtin.kind() {
        Kind::Conversion => Some(match builtin.conversion() {
            Some(how) => conversion::convert(b, arguments[0], ty.scalar, how),
            None => b.bitcast(arguments[0], ty),
        }),
        Kind::Geometric => Some(geometric::expand(b, name, &arguments, float)),
        Kind::Shuffle => arguments.split_last().map(|(&picks, from)| shuffle(b, from, picks)),
        Kind::SubGroup => sub_group_shuffle(b, name, &arguments),
        Kind::WorkItem => work_item(b, name, *arguments.first()?),
        _ => numeric::expand(b, name, &arguments, ty),
    }
}

fn image_query(b: &mut Builder, query: &str, image: Object, ty: Type) -> Option<Value> {
    const CL_SNORM_INT8: i32 = 0x10D0;
    let extents = b[image].extents.clone();
    let innermost_first = |dimension: usize| extents[extents.len() - 1 - dimension];
    Some(match query {
        "get_image_width" => innermost_first(0),
        "get_image_height" => innermost_first(1),
        "get_image_depth" | "get_image_array_size" => extents[0],
        // Through SPIR-V, a driver may count the formats from 0 rather than from `CL_SNORM_INT8`.
        "get_image_channel_data_type" => {
            let format =
                b.compute(ty, Op::Builtin(Builtin::named(query)?, vec![Operand::Object(image)]));
            let (first, code) = (b.i32(CL_SNORM_INT8), by(b, BinaryOp::Add, format, CL_SNORM_INT8));
            let counts_from_zero = b.compare(Comparison::Lt, format, first);
            b.select(counts_from_zero, code, format)
        }
        "get_image_dim" if ty.lanes == 2 => b.concatenate(&[0, 1].map(innermost_first)),
        // LLVM's SPIR-V target mistranslates it on a volume.
        "get_image_dim" => {
            let zero = b.i32(0);
            b.concatenate(&[extents[2], extents[1], extents[0], zero])
        }
        _ => return None,
    })
}

/// Leaves only calls about the three dimensions that exist, each named by a constant.
fn work_item(b: &mut Builder, name: &str, dimension: Value) -> Option<Value> {
    let beyond = b.i32((name.ends_with("_size") || name == "get_num_groups").into());
    match b.as_integer(dimension) {
        _ if name == "get_global_offset" => Some(beyond),
        Some(0..3) => None,
        Some(_) => Some(beyond),
        None => Some((0..3).rev().fold(beyond, |otherwise, known| {
            let number = b.i32(known as i32);
            let is_it = b.compare(Comparison::Eq, dimension, number);
            // A name keeps the call out of the choice, where PoCL 3.1 can fail to link it.
            let answer = b.work_item(name, known);
            let answer = b.named(answer, ["along_x", "along_y", "along_z"][known]);
            b.select(is_it, answer, otherwise)
        })),
    }
}

/// Quern's broadcast already lets each work-item name its own lane, and needs no further extension.
fn sub_group_shuffle(b: &mut Builder, name: &str, arguments: &[Value]) -> Option<Value> {
    let lane = match (name, arguments) {
        ("sub_group_shuffle", &[_, lane]) => lane,
        ("sub_group_shuffle_xor", &[_, mask]) => {
            let own = b.builtin("get_sub_group_local_id", Type::I32, &[]);
            b.binary(BinaryOp::Xor, own, mask)
        }
        _ => return None,
    };
    Some(call(b, "sub_group_broadcast", &[arguments[0], lane]))
}

fn shuffle(b: &mut Builder, from: &[Value], picks: Value) -> Value {
    let source = b.ty(from[0]);
    let lane = |pick: u64| Lane {
        of: from[(pick / u64::from(source.lanes)) as usize % from.len()],
        index: (pick % u64::from(source.lanes)) as u8,
    };
    if let Some(picks) = b.as_constant(picks).copied() {
        return b.lanes(picks.lanes().iter().copied().map(lane));
    }
    let picks = b.convert(picks, Scalar::I32);
    let picked = (0..b.ty(picks).lanes).map(|index| {
        let pick = b.lane(picks, index);
        let lane =
            Index { value: by(b, BinaryOp::And, pick, source.lanes - 1), edge: Edge::Inside };
        let mut extract = |vector| b.compute(source.lane(), Op::Extract { vector, lane });
        let first = extract(from[0]);
        let Some(second) = from.get(1).copied().map(extract) else { return first };
        let (side, zero) = (by(b, BinaryOp::And, pick, source.lanes), b.i32(0));
        let is_first = b.compare(Comparison::Eq, side, zero);
        b.select(is_first, first, second)
    });
    let picked: Vec<_> = picked.collect();
    b.concatenate(&picked)
}

/// Integer arithmetic with a constant on the right.
fn by(b: &mut Builder, op: BinaryOp, a: Value, right: impl Into<i128>) -> Value {
    let right = b.integer(b.ty(a), right);
    b.binary(op, a, right)
}

/// A float constant of the same type as `like`.
pub(super) fn real(b: &mut Builder, like: Value, value: f64) -> Value {
    let ty = b.ty(like);
    b.constant(Constant::float(ty, value))
}

/// Compares floats with a constant.
pub(super) fn test(b: &mut Builder, a: Value, comparison: Comparison, with: f64) -> Value {
    let with = real(b, a, with);
    b.compare(comparison, a, with)
}

/// Calls a built-in whose result has the type of its first argument.
fn call(b: &mut Builder, name: &str, arguments: &[Value]) -> Value {
    b.builtin(name, b.ty(arguments[0]), arguments)
}

/// Combines all the lanes of a value, from the first to the last.
fn across(b: &mut Builder, op: BinaryOp, vector: Value) -> Value {
    (1..b.ty(vector).lanes).fold(b.lane(vector, 0), |so_far, index| {
        let lane = b.lane(vector, index);
        b.binary(op, so_far, lane)
    })
}
