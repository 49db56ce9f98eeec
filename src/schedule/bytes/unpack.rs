//! Turns the fields of bytes into wider numbers straight from their words, and shortens the float
//! sums that they feed.

use foldhash::HashMap;
use itertools::Itertools;

use super::field::{Field, Shape};
use super::loops::sum_step;
use super::rewrite_level;
use super::words::Words;
use crate::ir::{BinaryOp, Block, Builder, Combiner, Function, Instruction, Op, Value};
use crate::schedule::survey::affine::Definitions;
use crate::types::{Constant, Scalar, Type};

/// The bits of an `f32`'s fraction.
const FRACTION: i32 = 23;
/// With fewer steps in a block than this, a sum is left as it is.
const MANY_STEPS: usize = 8;

pub fn convert_fields(
    builder: &mut Builder,
    block: &mut Block,
    definitions: &Definitions,
    words: &Words,
) {
    rewrite_level(builder, block, |builder, _, instruction| {
        let found = instruction.result.and_then(|result| {
            let field = match builder.ty(result) {
                Type::F32 => float_field(builder, definitions, result)?,
                Type::I32 if matches!(instruction.op, Op::Convert(_)) => {
                    Field::of(builder, definitions, result)?
                }
                _ => return None,
            };
            let (word, place) = words.place(field.byte)?;
            Some((
                result,
                word,
                Shape { shift: field.shape.shift + 8 * i32::from(place), ..field.shape },
            ))
        });
        let Some((result, word, shape)) = found else { return builder.push(instruction) };
        let convert = if builder.ty(result) == Type::F32 { as_float } else { as_integer };
        let value = convert(builder, word, shape);
        builder.define(result, Op::Copy(value));
    });
}

/// The field that a float is a conversion of, perhaps with a small whole number then added.
fn float_field(function: &Function, definitions: &Definitions, value: Value) -> Option<Field> {
    let converted = |value| {
        let &Op::Convert(integer) = definitions.get(value)? else { return None };
        Field::of(function, definitions, integer)
            .filter(|it| it.shape.fits(function.ty(integer).scalar))
    };
    let &Op::Binary(operator @ (BinaryOp::Add | BinaryOp::Sub), a, b) = definitions.get(value)?
    else {
        return converted(value);
    };
    let number = Scalar::F32.decode_float(function.as_constant(b)?.lanes()[0]);
    let whole = Some(i32::from(number as i16)).filter(|&it| f64::from(it) == number)?;
    let mut field = converted(a)?;
    field.shape.offset.constant += if operator == BinaryOp::Add { whole } else { -whole };
    Some(field)
}

fn as_integer(builder: &mut Builder, word: Value, shape: Shape) -> Value {
    let high = builder.exact_by(BinaryOp::Shl, word, 32 - shape.shift - shape.bits);
    let high = builder.reinterpret(high, if shape.is_signed { Scalar::I32 } else { Scalar::U32 });
    let field = builder.exact_by(BinaryOp::Shr, high, 32 - shape.bits);
    let (field, offset) = (builder.reinterpret(field, Scalar::I32), shape.offset.emit(builder));
    builder.binary(BinaryOp::Add, field, offset)
}

/// Leaves the field where it is in its half of the word, under the exponent that makes its lowest bit
/// worth 1. One exact subtraction then does for the shift, the conversion and the offset.
fn as_float(builder: &mut Builder, word: Value, shape: Shape) -> Value {
    let (shift, flip) = (shape.shift % 16, if shape.is_signed { shape.top_bit() } else { 0 });
    let power = 1 << (FRACTION - shift);
    let half = builder.exact_by(BinaryOp::Shr, word, shape.shift - shift);
    let constants =
        [(shape.mask() << shift) as u32, (power as f32).to_bits() | (flip << shift) as u32];
    let [mask, exponent] = constants.map(|it| builder.integer(Scalar::U32.into(), it));
    let field = builder.binary(BinaryOp::And, half, mask);
    let bits = builder.binary(BinaryOp::Xor, field, exponent);
    let excess = Constant::float(Type::F32, (power + flip - shape.offset.constant).into());
    let (biased, excess) = (builder.reinterpret(bits, Scalar::F32), builder.constant(excess));
    builder.binary(BinaryOp::Sub, biased, excess)
}

/// Deals the many terms of each sum of `f32` out among some subtotals, and makes one step of those.
pub fn add_up_in_chains(builder: &mut Builder, block: &mut Block, chains: usize) {
    let float_sum = |instruction: &Instruction| match &instruction.op {
        Op::Accumulate(step) if step.combiner == Combiner::SUM => {
            (builder.ty(step.values[0]) == Type::F32).then(|| (step.variables[0], step.values[0]))
        }
        _ => None,
    };
    let steps = block.instructions.iter().map(float_sum).collect_vec();
    let mut remaining = steps.iter().flatten().map(|&(sum, _)| sum).counts();
    remaining.retain(|_, count| *count >= MANY_STEPS && !block.escapes());
    let mut subtotals = HashMap::<_, Vec<Value>>::default();
    rewrite_level(builder, block, |builder, position, instruction| {
        let step =
            steps[position].and_then(|(sum, term)| Some((sum, term, remaining.get_mut(&sum)?)));
        let Some((sum, term, count)) = step else { return builder.push(instruction) };
        let own = subtotals.entry(sum).or_default();
        let oldest = (own.len() == chains).then(|| own.remove(0));
        own.push(oldest.map_or(term, |before| builder.binary(BinaryOp::Add, before, term)));
        *count -= 1;
        if *count == 0 {
            let total = own.drain(..).tree_reduce(|a, b| builder.binary(BinaryOp::Add, a, b));
            builder.run(sum_step(sum, total.expect("a term was just added")));
        }
    });
}
