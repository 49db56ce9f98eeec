//! Makes image accesses safe at any coordinates, since they have no indices to carry checks.

use itertools::iproduct;

use crate::builtin::Effect;
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, Function, Instruction, Object, ObjectData, ObjectKind,
    Op, Operand, UnaryOp, Value,
};
use crate::signature::Fault;
use crate::types::{Addressing, Constant, Filter, Formula, Sampler, Type};

/// Puts each write and unsampled read of an image under a check of its coordinates, and a branch
/// that skips it. Both can then be proved away like any others. A sampled read has its coordinates
/// clamped instead.
pub fn check_images(function: &mut Function) {
    function.rewrite(|builder, mut instruction| {
        if let Op::Builtin(builtin, operands) = &mut instruction.op
            && let [Operand::Object(image), Operand::Object(sampler), Operand::Value(at)] =
                &mut operands[..]
            && builtin.effect() == Effect::ImageRead
            && builder.ty(*at).scalar.is_float()
        {
            *at = within_reach(builder, *image, *sampler, *at);
        }
        let Some((image, coordinate)) = instruction.op.texel() else {
            return builder.push(instruction);
        };
        let condition = check(builder, image, coordinate);
        let (result, span) = (instruction.result, instruction.span);
        let (then, zero) = builder.as_arm(instruction);
        let otherwise = Block { instructions: Vec::new(), result: zero };
        builder.push(Instruction { result, op: Op::If { condition, then, otherwise }, span });
    });
}

/// Gives whether the coordinate, whose lanes are the axes innermost first, is in the image.
fn check(builder: &mut Builder, image: Object, coordinate: Value) -> Value {
    let data = builder[image].clone();
    let zero = builder.i32(0);
    let axes = data.extents.iter().enumerate().map(|(axis, &extent)| {
        let index = builder.lane(coordinate, (data.extents.len() - 1 - axis) as u8);
        let from_start = builder.compare(Comparison::Ge, index, zero);
        let before_end = builder.compare(Comparison::Lt, index, extent);
        let condition = builder.binary(BinaryOp::And, from_start, before_end);
        let fault = Fault::Index { of: data.source_name().to_owned(), axis };
        builder.run(Op::Check { condition, fault, details: Some([index, extent]) });
        condition
    });
    let axes: Vec<_> = axes.collect();
    let all = axes.into_iter().reduce(|a, b| builder.binary(BinaryOp::And, a, b));
    all.expect("an image has an axis")
}

/// Coordinates that read the same texels, and that a driver can turn into `int`s. NaN becomes the
/// least.
fn within_reach(builder: &mut Builder, image: Object, sampler: Object, at: Value) -> Value {
    let (ty, data) = (builder.ty(at), &builder[image]);
    let layer = matches!(data.kind, ObjectKind::Image(kind, _) if kind.is_array())
        .then(|| data.extents.len() - 1);
    let far = f64::from(Sampler::FARTHEST);
    // What will be multiplied by an extent is beyond the edge at 2 already.
    let scaled = |lane| ty.scalar.encode_float(if Some(lane) == layer { far } else { 2.0 });
    let [near, far] =
        [Constant::from_fn(ty, scaled), Constant::float(ty, far)].map(|it| builder.constant(it));
    let is_scaled = is_scaled(builder, sampler);
    let greatest = builder.select(is_scaled, near, far);
    let least = builder.unary(UnaryOp::Neg, greatest);
    let above = builder.binary(BinaryOp::Max, at, least);
    builder.binary(BinaryOp::Min, above, greatest)
}

/// Whether a sampler scales coordinates without first folding them. The host passes a parameter's
/// mode beside it.
fn is_scaled(builder: &mut Builder, sampler: Object) -> Value {
    let mode = match &builder[sampler] {
        ObjectData { kind: ObjectKind::Sampler(Some(how)), .. } => {
            i64::from(how.opencl_bits()).into()
        }
        parameter => Formula::name(&parameter.name),
    };
    let mode = builder.launch(Type::I32, mode);
    let ways =
        iproduct!([Addressing::Clamp, Addressing::ClampToEdge], [Filter::Nearest, Filter::Linear]);
    ways.fold(builder.bool(false), |so_far, (addressing, filter)| {
        let bits = Sampler { normalized: true, addressing, filter }.opencl_bits();
        let bits = builder.integer(Type::I32, bits);
        let is_it = builder.compare(Comparison::Eq, mode, bits);
        builder.binary(BinaryOp::Or, so_far, is_it)
    })
}
