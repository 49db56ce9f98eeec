//! The instructions for each operation on values.

use inkwell::types::VectorType;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, IntValue};
use inkwell::{FloatPredicate, IntPredicate};
use itertools::Itertools;

use super::Built;
use super::body::Writer;
use super::types::bits_type;
use crate::ir::{BinaryOp, Comparison, Lane, Op, UnaryOp, Value};
use crate::types::{Constant, Scalar};

impl<'c> Writer<'c, '_> {
    pub fn operation(&self, op: &Op, result: Value) -> Built<BasicValueEnum<'c>> {
        let (builder, ty, name) = (&self.builder, self.function.ty(result), self.name(result));
        match *op {
            Op::Unary(UnaryOp::Neg, a) if ty.scalar.is_float() => Ok(match self.value(a)? {
                BasicValueEnum::VectorValue(a) => builder.build_float_neg(a, name)?.into(),
                a => builder.build_float_neg(a.into_float_value(), name)?.into(),
            }),
            Op::Unary(UnaryOp::Neg, a) => {
                builder.build_binop(Opcode::Sub, self.ty(ty).const_zero(), self.value(a)?, name)
            }
            Op::Unary(UnaryOp::Not, a) => {
                let ones = self.constant(&Constant::integer(ty, -1))?;
                builder.build_binop(Opcode::Xor, self.value(a)?, ones, name)
            }
            Op::Binary(op, a, b) => self.binary(op, a, b, name),
            Op::Exact(op, a, b) => {
                let value = self.binary(op, a, b, name)?;
                if let (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, true, Some(instruction)) =
                    (op, ty.scalar.is_signed(), value.as_instruction_value())
                {
                    instruction.set_no_signed_wrap_flag(true).expect("these three take the flag");
                }
                Ok(value)
            }
            Op::Compare(comparison, a, b) => self.compare(comparison, a, b, name),
            Op::Select { condition, if_true, if_false } => {
                // Before version 1.4, SPIR-V wants a condition for each lane.
                let condition = match self.function.ty(condition).lanes {
                    1 => {
                        self.lanes(&vec![Lane { of: condition, index: 0 }; ty.lanes.into()], "")?
                    }
                    _ => self.value(condition)?,
                };
                self.select(condition, if_true, if_false, name)
            }
            Op::Dot { words, signed, addend, .. } => self.dot(words, signed, addend, name),
            Op::Convert(a) => {
                let opcode = conversion(self.function.ty(a).scalar, ty.scalar);
                builder.build_cast(opcode, self.value(a)?, self.ty(ty), name)
            }
            Op::Bitcast(a) => builder.build_bit_cast(self.value(a)?, self.ty(ty), name),
            Op::Lanes(ref lanes) => self.lanes(lanes, name),
            Op::Load(ref access) => self.load(access, result),
            Op::Address(ref access) => {
                builder.build_cast(Opcode::PtrToInt, self.address(access)?, self.ty(ty), name)
            }
            _ => unreachable!("legalising leaves no {op:?}"),
        }
    }

    pub fn constant(&self, constant: &Constant) -> Built<BasicValueEnum<'c>> {
        let ty = constant.ty();
        let lane = |&bits: &u64| {
            let bits = if ty.scalar == Scalar::Bool { bits & 1 } else { bits };
            let bits = bits_type(self.context, ty.scalar).const_int(bits, false);
            self.builder.build_bit_cast(bits, self.ty(ty.lane()), "")
        };
        let lanes: Vec<_> = constant.lanes().iter().map(lane).collect::<Built<_>>()?;
        Ok(if ty.is_vector() { VectorType::const_vector(&lanes).into() } else { lanes[0] })
    }

    fn binary(&self, op: BinaryOp, a: Value, b: Value, name: &str) -> Built<BasicValueEnum<'c>> {
        let [float, signed, unsigned] = match op {
            BinaryOp::Min | BinaryOp::Max => {
                let order = if op == BinaryOp::Min { Comparison::Lt } else { Comparison::Gt };
                return self.select(self.compare(order, a, b, "")?, a, b, name);
            }
            BinaryOp::Add => [Opcode::FAdd, Opcode::Add, Opcode::Add],
            BinaryOp::Sub => [Opcode::FSub, Opcode::Sub, Opcode::Sub],
            BinaryOp::Mul => [Opcode::FMul, Opcode::Mul, Opcode::Mul],
            BinaryOp::Div => [Opcode::FDiv, Opcode::SDiv, Opcode::UDiv],
            BinaryOp::Rem => [Opcode::FRem, Opcode::SRem, Opcode::URem],
            BinaryOp::Shr => [Opcode::LShr, Opcode::AShr, Opcode::LShr],
            BinaryOp::Shl => [Opcode::Shl; 3],
            BinaryOp::And => [Opcode::And; 3],
            BinaryOp::Or => [Opcode::Or; 3],
            BinaryOp::Xor => [Opcode::Xor; 3],
        };
        let opcode = match self.function.ty(a).scalar {
            scalar if scalar.is_float() => float,
            scalar if scalar.is_signed() => signed,
            _ => unsigned,
        };
        self.builder.build_binop(opcode, self.value(a)?, self.value(b)?, name)
    }

    fn compare(
        &self,
        comparison: Comparison,
        a: Value,
        b: Value,
        name: &str,
    ) -> Built<BasicValueEnum<'c>> {
        use {BasicValueEnum::*, FloatPredicate as F, IntPredicate as I};
        let (float, signed, unsigned) = match comparison {
            Comparison::Eq => (F::OEQ, I::EQ, I::EQ),
            Comparison::Ne => (F::UNE, I::NE, I::NE),
            Comparison::Lt => (F::OLT, I::SLT, I::ULT),
            Comparison::Le => (F::OLE, I::SLE, I::ULE),
            Comparison::Gt => (F::OGT, I::SGT, I::UGT),
            Comparison::Ge => (F::OGE, I::SGE, I::UGE),
        };
        let (builder, scalar) = (&self.builder, self.function.ty(a).scalar);
        let integer = if scalar.is_signed() { signed } else { unsigned };
        Ok(match (self.value(a)?, self.value(b)?) {
            (VectorValue(a), VectorValue(b)) if scalar.is_float() => {
                builder.build_float_compare(float, a, b, name)?.into()
            }
            (VectorValue(a), VectorValue(b)) => {
                builder.build_int_compare(integer, a, b, name)?.into()
            }
            (FloatValue(a), FloatValue(b)) => {
                builder.build_float_compare(float, a, b, name)?.into()
            }
            (a, b) => builder
                .build_int_compare(integer, a.into_int_value(), b.into_int_value(), name)?
                .into(),
        })
    }

    fn select(
        &self,
        condition: BasicValueEnum<'c>,
        if_true: Value,
        if_false: Value,
        name: &str,
    ) -> Built<BasicValueEnum<'c>> {
        let (a, b) = (self.value(if_true)?, self.value(if_false)?);
        match condition {
            BasicValueEnum::VectorValue(mask) => self.builder.build_select(mask, a, b, name),
            _ => self.builder.build_select(condition.into_int_value(), a, b, name),
        }
    }

    /// One shuffle where that can do it, and otherwise lane by lane.
    fn lanes(&self, lanes: &[Lane], name: &str) -> Built<BasicValueEnum<'c>> {
        let (builder, first) = (&self.builder, self.function.ty(lanes[0].of));
        if let [only] = lanes {
            return self.lane(only, name);
        }
        let sources: Vec<_> = lanes.iter().map(|lane| lane.of).unique().collect();
        let blank = self.ty(first.with_lanes(lanes.len() as u8)).into_vector_type().get_undef();
        let (left, right) = match sources[..] {
            [only] if !first.is_vector() => {
                (builder.build_insert_element(blank, self.value(only)?, self.number(0), "")?, blank)
            }
            [left] | [left, _]
                if first.is_vector() && sources.iter().all(|&it| self.function.ty(it) == first) =>
            {
                let right = sources[sources.len() - 1];
                (self.value(left)?.into_vector_value(), self.value(right)?.into_vector_value())
            }
            _ => {
                let vector = lanes.iter().zip(0..).try_fold(blank, |vector, (lane, index)| {
                    builder.build_insert_element(
                        vector,
                        self.lane(lane, "")?,
                        self.number(index),
                        name,
                    )
                });
                return Ok(vector?.into());
            }
        };
        let pick =
            |lane: &Lane| self.number(lane.index + u8::from(lane.of != sources[0]) * first.lanes);
        let picks = VectorType::const_vector(&lanes.iter().map(pick).collect_vec());
        Ok(builder.build_shuffle_vector(left, right, picks, name)?.into())
    }

    fn lane(&self, lane: &Lane, name: &str) -> Built<BasicValueEnum<'c>> {
        match self.value(lane.of)? {
            BasicValueEnum::VectorValue(vector) => {
                self.builder.build_extract_element(vector, self.number(lane.index), name)
            }
            scalar => Ok(scalar),
        }
    }

    pub fn number(&self, lane: u8) -> IntValue<'c> {
        self.context.i32_type().const_int(lane.into(), false)
    }
}

fn conversion(from: Scalar, to: Scalar) -> Opcode {
    match (from.is_float(), to.is_float()) {
        (true, true) if to.size() > from.size() => Opcode::FPExt,
        (true, true) => Opcode::FPTrunc,
        (true, false) if to.is_signed() => Opcode::FPToSI,
        (true, false) => Opcode::FPToUI,
        (false, true) if from.is_signed() => Opcode::SIToFP,
        (false, true) => Opcode::UIToFP,
        _ if to.size() == from.size() => Opcode::BitCast,
        _ if to.size() < from.size() => Opcode::Trunc,
        _ if from.is_signed() => Opcode::SExt,
        _ => Opcode::ZExt,
    }
}
