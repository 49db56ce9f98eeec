//! Integers that are some bits of a byte, widened and perhaps offset, such as `(b >> 4) as i32 - 8`.

use crate::ir::{BinaryOp, Builder, Function, Instruction, Op, Value};
use crate::schedule::survey::affine::Definitions;
use crate::types::Scalar;

/// How many operations deep a value is taken apart.
const DEEPEST: usize = 8;

/// Modulo 2³², the number in some of a byte's bits, plus an offset.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub byte: Value,
    pub shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The lowest bit. It is negative only between a shift left and the shift back.
    pub shift: i32,
    pub bits: i32,
    pub is_signed: bool,
    pub offset: Offset,
}

/// `constant - zero_point`
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offset {
    pub constant: i32,
    pub zero_point: Option<Value>,
}

pub fn defines_byte(function: &Function, instruction: &Instruction) -> bool {
    instruction.result.is_some_and(|it| matches!(function.ty(it).scalar, Scalar::I8 | Scalar::U8))
}

impl Field {
    pub fn of(function: &Function, definitions: &Definitions, value: Value) -> Option<Self> {
        Self::within(function, definitions, value, DEEPEST).filter(|it| it.shape.shift >= 0)
    }

    /// The two factors of a product of fields.
    pub fn factors(
        function: &Function,
        definitions: &Definitions,
        term: Value,
    ) -> Option<[Self; 2]> {
        match *definitions.get(term)? {
            Op::Binary(BinaryOp::Mul, a, b) | Op::Exact(BinaryOp::Mul, a, b) => {
                Some([Self::of(function, definitions, a)?, Self::of(function, definitions, b)?])
            }
            // A product that cannot overflow may have been taken in a narrower type.
            Op::Convert(narrow) => {
                let scalar = function.ty(narrow).scalar;
                let is_product = matches!(scalar, Scalar::I16 | Scalar::U16)
                    && !matches!(definitions.get(narrow)?, Op::Convert(_));
                let [a, b] = is_product.then(|| Self::factors(function, definitions, narrow))??;
                let ((least, greatest), ends) = (scalar.limits(), b.shape.range()?);
                let mut corners =
                    a.shape.range()?.into_iter().flat_map(|it| ends.map(|end| it * end));
                corners.all(|it| (least..=greatest).contains(&it)).then_some([a, b])
            }
            _ => None,
        }
    }

    fn within(
        function: &Function,
        definitions: &Definitions,
        value: Value,
        depth: usize,
    ) -> Option<Self> {
        let ty = function.ty(value);
        let scalar = ty.scalar;
        if ty.is_vector() || !scalar.is_integer() || scalar.size() > 4 || depth == 0 {
            return None;
        }
        let operand = |it| Self::within(function, definitions, it, depth - 1);
        let derived = || match *definitions.get(value)? {
            Op::Convert(a) | Op::Bitcast(a) => {
                let mut field = operand(a)?;
                if scalar.size() == 1 && field.shape.is_whole_byte() {
                    field.shape.is_signed = scalar.is_signed();
                }
                Some(field)
            }
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => {
                let Self { byte, shape } = operand(a)?;
                let shape = match function.as_integer(b) {
                    Some(constant) => shape.apply(scalar, operator, constant.try_into().ok()?)?,
                    None if operator == BinaryOp::Sub && shape.offset.zero_point.is_none() => {
                        Shape { offset: Offset { zero_point: Some(b), ..shape.offset }, ..shape }
                    }
                    None => return None,
                };
                Some(Self { byte, shape })
            }
            _ => None,
        };
        let whole = || {
            let (is_signed, offset) = (scalar.is_signed(), Offset::default());
            let shape = Shape { shift: 0, bits: 8, is_signed, offset };
            (scalar.size() == 1).then_some(Self { byte: value, shape })
        };
        derived().filter(|it| scalar.size() == 4 || it.shape.fits(scalar)).or_else(whole)
    }
}

impl Shape {
    /// After an operation in the type `scalar`, with a constant on its right.
    fn apply(self, scalar: Scalar, operator: BinaryOp, constant: i16) -> Option<Self> {
        let (by, is_bare) = (i32::from(constant), self.offset == Offset::default());
        let offset = |by| Offset { constant: self.offset.constant + by, ..self.offset };
        Some(match operator {
            BinaryOp::Add => Self { offset: offset(by), ..self },
            BinaryOp::Sub => Self { offset: offset(-by), ..self },
            BinaryOp::And if is_bare && by > 0 && (by + 1).count_ones() == 1 => {
                let bits = by.count_ones() as i32;
                let is_within = bits <= self.bits || !self.is_signed;
                is_within.then(|| Self { bits: bits.min(self.bits), is_signed: false, ..self })?
            }
            BinaryOp::Shr if is_bare && self.fits(scalar) && (0..self.bits).contains(&by) => {
                Self { shift: self.shift + by, bits: self.bits - by, ..self }
            }
            BinaryOp::Shl if scalar.size() == 1 && self.is_whole_byte() && (0..8).contains(&by) => {
                Self { shift: self.shift - by, ..self }
            }
            _ => return None,
        })
    }

    fn is_whole_byte(self) -> bool {
        self.bits == 8 && self.offset == Offset::default()
    }

    /// The least and the greatest value.
    fn range(self) -> Option<[i128; 2]> {
        let least =
            i128::from(self.offset.constant - if self.is_signed { self.top_bit() } else { 0 });
        self.offset.zero_point.is_none().then_some([least, least + i128::from(self.mask())])
    }

    /// Whether the type holds every value without wrapping.
    pub fn fits(self, scalar: Scalar) -> bool {
        let (least, greatest) = scalar.limits();
        self.range().is_some_and(|[from, to]| least <= from && to <= greatest)
    }

    pub fn mask(self) -> i32 {
        (1 << self.bits) - 1
    }

    pub fn top_bit(self) -> i32 {
        1 << (self.bits - 1)
    }
}

impl Offset {
    /// As an `i32`.
    pub fn emit(self, builder: &mut Builder) -> Value {
        let constant = builder.i32(self.constant);
        self.zero_point.map_or(constant, |zero_point| {
            let zero_point = builder.convert(zero_point, Scalar::I32);
            builder.binary(BinaryOp::Sub, constant, zero_point)
        })
    }
}
