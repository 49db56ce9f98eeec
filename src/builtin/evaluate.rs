//! What the pure built-ins compute. Folding and the reference device share this.

use std::cmp::Ordering;

use crate::types::{Constant, Scalar, Type};

/// How a built-in is evaluated. Floats are worked on as `f64`, and the result is rounded once.
/// Where a function gets a [`Scalar`], it is the type of the first argument.
#[derive(Clone, Copy)]
pub(super) enum Evaluator {
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    Real(fn(Scalar, [f64; 3]) -> f64),
    Test(fn(Scalar, f64, f64) -> bool),
    /// The result wraps to its type.
    Integer(fn(Scalar, [i128; 3]) -> i128),
    /// One meaning on floats, and one on integers.
    Numeric(fn([f64; 3]) -> f64, fn([i128; 3]) -> i128),
    /// `None` is a zero divisor.
    Quotient(fn(i128, i128) -> Option<i128>),
    Bits(fn(Scalar, [u64; 3]) -> u64),
    Convert(Conversion),
    /// Not lane by lane: it gets whole arguments, and the type of the result.
    Whole(fn(&[Constant], Type) -> Constant),
}

/// What the name of a `convert_*` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    /// Whether an integer is clamped rather than wrapped. A float always is, as by `as`.
    pub saturate: bool,
    /// Where the name has none: towards zero to an integer, and to nearest even to a float.
    pub rounding: Rounding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    NearestEven,
    TowardsZero,
    Up,
    Down,
}

impl Evaluator {
    pub fn is_lanewise(self) -> bool {
        !matches!(self, Self::Whole(_))
    }

    pub fn apply(self, arguments: &[Constant], result: Type) -> Option<Constant> {
        if let Self::Whole(whole) = self {
            return Some(whole(arguments, result));
        }
        let mut lanes = [0; Type::MAX_LANES as usize];
        for (index, lane) in lanes.iter_mut().enumerate().take(result.lanes.into()) {
            let operand = |argument: &Constant| (argument.ty().scalar, argument.lanes()[index]);
            let operands = [0, 1, 2].map(|at| arguments.get(at).map_or((Scalar::U8, 0), operand));
            *lane = self.lane(operands, result.scalar)?;
        }
        Some(Constant::from_fn(result, |index| lanes[index]))
    }

    fn lane(self, operands: [(Scalar, u64); 3], to: Scalar) -> Option<u64> {
        let (from, first) = operands[0];
        let reals = || operands.map(|(scalar, bits)| real(scalar, bits));
        let integers = || operands.map(|(scalar, bits)| scalar.decode_integer(bits));
        let round = |value: f64| Scalar::F64.convert(value.to_bits(), to);
        Some(match self {
            Self::Unary(f) => round(f(real(from, first))),
            Self::Binary(f) => round(f(reals()[0], reals()[1])),
            Self::Real(f) => round(f(from, reals())),
            Self::Test(f) => f(from, reals()[0], reals()[1]).into(),
            Self::Integer(f) => to.encode_integer(f(from, integers())),
            Self::Numeric(f, _) if from.is_float() => round(f(reals())),
            Self::Numeric(_, f) => to.encode_integer(f(integers())),
            Self::Quotient(f) => to.encode_integer(f(integers()[0], integers()[1])?),
            Self::Bits(f) => f(from, operands.map(|(_, bits)| bits)),
            Self::Convert(conversion) => conversion.apply(from, first, to),
            Self::Whole(_) => return None,
        })
    }
}

fn real(scalar: Scalar, bits: u64) -> f64 {
    f64::from_bits(scalar.convert(bits, Scalar::F64))
}

impl Conversion {
    fn apply(self, from: Scalar, bits: u64, to: Scalar) -> u64 {
        if to.is_float() {
            self.to_float(from, bits, to)
        } else if from.is_float() {
            let round = match self.rounding {
                Rounding::NearestEven => f64::round_ties_even,
                Rounding::TowardsZero => f64::trunc,
                Rounding::Up => f64::ceil,
                Rounding::Down => f64::floor,
            };
            Scalar::F64.convert(round(from.decode_float(bits)).to_bits(), to)
        } else if self.saturate {
            to.encode_integer(saturate(to, from.decode_integer(bits)))
        } else {
            from.convert(bits, to)
        }
    }

    /// Rounds to nearest, then steps back if that went the wrong way.
    fn to_float(self, from: Scalar, bits: u64, to: Scalar) -> u64 {
        let nearest = from.convert(bits, to);
        let value = to.decode_float(nearest);
        let error = match from.is_float() {
            true => value.partial_cmp(&from.decode_float(bits)).unwrap_or(Ordering::Equal),
            false => (value as i128).cmp(&from.decode_integer(bits)),
        };
        let outwards = if value.is_sign_negative() { Ordering::Less } else { Ordering::Greater };
        let is_wrong = match self.rounding {
            Rounding::NearestEven => false,
            Rounding::TowardsZero => error == outwards,
            Rounding::Up => error.is_lt(),
            Rounding::Down => error.is_gt(),
        };
        match (is_wrong, error == outwards) {
            (false, _) => nearest,
            (true, true) => nearest - 1,
            (true, false) => nearest + 1,
        }
    }
}

/// The nearest value that an integer type holds.
pub(super) fn saturate(scalar: Scalar, value: i128) -> i128 {
    value.clamp(scalar.limits().0, scalar.limits().1)
}
