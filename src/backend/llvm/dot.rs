//! Dot products of bytes. SPIR-V 1.0 has no instruction for them, and no way to ask the device.

use inkwell::types::VectorType;
use inkwell::values::{BasicValueEnum, InstructionOpcode as Opcode};
use itertools::Itertools;

use super::Built;
use super::body::Writer;
use crate::ir::Value;
use crate::types::{Constant, Scalar, Type};

impl<'c> Writer<'c, '_> {
    pub fn dot(
        &self,
        words: [Value; 2],
        signed: [bool; 2],
        addend: Value,
        name: &str,
    ) -> Built<BasicValueEnum<'c>> {
        let (ty, words) =
            (self.function.ty(addend), [self.value(words[0])?, self.value(words[1])?]);
        let products = self.products(ty, words, signed)?;
        self.builder.build_binop(Opcode::Add, self.value(addend)?, products, name)
    }

    /// Signed vectors go by pairs of 16-bit lanes, in which drivers recognise their own instructions.
    /// PoCL misses them if either side is unsigned, and then keeps every shuffle.
    fn products(
        &self,
        ty: Type,
        words: [BasicValueEnum<'c>; 2],
        signed: [bool; 2],
    ) -> Built<BasicValueEnum<'c>> {
        let builder = &self.builder;
        let is_paired = ty.lanes >= 4 && signed == [true; 2];
        if is_paired && ty.lanes == Type::MAX_LANES {
            let half = ty.lanes / 2;
            let [low, high] = [0, half].map(|first| {
                let [a, b] = words.map(|word| self.pick([word; 2], first..first + half));
                self.products(ty.with_lanes(half), [a?, b?], signed)
            });
            return self.pick([low?, high?], 0..ty.lanes);
        }
        let holder = if is_paired { Type::new(Scalar::I16, 2 * ty.lanes) } else { ty };
        let top = holder.scalar.bits() - 8;
        let count = |bits: u32| self.constant(&Constant::integer(holder, bits.into()));
        let terms = (0..=top).step_by(8).map(|left| {
            let [a, b] = [0, 1].map(|side| {
                let bits = builder.build_bit_cast(words[side], self.ty(holder), "")?;
                let high = builder.build_binop(Opcode::Shl, bits, count(left)?, "")?;
                let right = if signed[side] { Opcode::AShr } else { Opcode::LShr };
                let byte = builder.build_binop(right, high, count(top)?, "")?;
                let wide = self.ty(holder.with_scalar(Scalar::I32));
                if is_paired { builder.build_cast(Opcode::SExt, byte, wide, "") } else { Ok(byte) }
            });
            let product = builder.build_binop(Opcode::Mul, a?, b?, "")?;
            if !is_paired {
                return Ok(product);
            }
            let [even, odd] =
                [0, 1].map(|first| self.pick([product; 2], (first..holder.lanes).step_by(2)));
            builder.build_binop(Opcode::Add, even?, odd?, "")
        });
        let sum = terms.reduce(|sum, term| builder.build_binop(Opcode::Add, sum?, term?, ""));
        sum.expect("a word has bytes")
    }

    fn pick(
        &self,
        vectors: [BasicValueEnum<'c>; 2],
        lanes: impl Iterator<Item = u8>,
    ) -> Built<BasicValueEnum<'c>> {
        let [left, right] = vectors.map(BasicValueEnum::into_vector_value);
        let picks = VectorType::const_vector(&lanes.map(|lane| self.number(lane)).collect_vec());
        Ok(self.builder.build_shuffle_vector(left, right, picks, "")?.into())
    }
}
