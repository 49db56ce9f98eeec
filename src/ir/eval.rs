//! What each operator means, on the bits of one lane. Folding and the reference device share this.

use super::{BinaryOp, Comparison, UnaryOp};
use crate::builtin::maths;
use crate::types::{Constant, Scalar, Type};

pub fn unary(op: UnaryOp, scalar: Scalar, a: u64) -> u64 {
    match op {
        UnaryOp::Neg if scalar.is_float() => a ^ (1 << (scalar.bits() - 1)),
        UnaryOp::Neg => scalar.encode_integer(-i128::from(a)),
        UnaryOp::Not if scalar == Scalar::Bool => a ^ 1,
        UnaryOp::Not => scalar.encode_integer((!a).into()),
    }
}

/// `None` for an integer division by zero.
pub fn binary(op: BinaryOp, scalar: Scalar, a: u64, b: u64) -> Option<u64> {
    if scalar.is_float() {
        // `f64` has over twice the digits of the narrower types, so rounding twice is harmless.
        return Some(scalar.encode_float(float(
            op,
            scalar.decode_float(a),
            scalar.decode_float(b),
        )));
    }
    let (a, b) = (scalar.decode_integer(a), scalar.decode_integer(b));
    let count = b & i128::from(scalar.bits() - 1);
    Some(scalar.encode_integer(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::Div => a.checked_div(b)?,
        BinaryOp::Rem => a.checked_rem(b)?,
        BinaryOp::Shl => a << count,
        BinaryOp::Shr => a >> count,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Min => a.min(b),
        BinaryOp::Max => a.max(b),
    }))
}

fn float(op: BinaryOp, a: f64, b: f64) -> f64 {
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Rem => a % b,
        BinaryOp::Min => maths::min(a, b),
        BinaryOp::Max => maths::max(a, b),
        BinaryOp::Shl | BinaryOp::Shr | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            unreachable!("`{}` does not take floats", op.spelling())
        }
    }
}

pub fn compare(comparison: Comparison, scalar: Scalar, a: u64, b: u64) -> bool {
    let order = if scalar.is_float() {
        scalar.decode_float(a).partial_cmp(&scalar.decode_float(b))
    } else {
        Some(scalar.decode_integer(a).cmp(&scalar.decode_integer(b)))
    };
    order.map_or(comparison == Comparison::Ne, |order| match comparison {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Le => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Ge => order.is_ge(),
    })
}

/// The same bytes, least significant first, as another type.
pub fn bitcast(value: &Constant, to: Type) -> Constant {
    let (from_size, to_size) = (value.ty().scalar.size(), to.scalar.size());
    let byte = |at: usize| {
        value.lanes().get(at / from_size).map_or(0, |lane| (lane >> (at % from_size * 8)) & 0xff)
    };
    Constant::from_fn(to, |lane| (0..to_size).map(|i| byte(lane * to_size + i) << (8 * i)).sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    fn integer(op: BinaryOp, scalar: Scalar, a: i128, b: i128) -> Option<i128> {
        let bits = binary(op, scalar, scalar.encode_integer(a), scalar.encode_integer(b))?;
        Some(scalar.decode_integer(bits))
    }

    #[test]
    fn division_truncates_and_wraps() {
        assert_eq!(integer(BinaryOp::Div, Scalar::I8, -7, 2), Some(-3));
        assert_eq!(integer(BinaryOp::Rem, Scalar::I8, -7, 2), Some(-1));
        assert_eq!(integer(BinaryOp::Div, Scalar::I8, -128, -1), Some(-128));
        assert_eq!(integer(BinaryOp::Rem, Scalar::I8, -128, -1), Some(0));
        assert_eq!(integer(BinaryOp::Div, Scalar::I8, 1, 0), None);
    }

    #[test]
    fn shift_counts_are_taken_modulo_the_width() {
        assert_eq!(integer(BinaryOp::Shl, Scalar::U8, 3, 9), Some(6));
        assert_eq!(integer(BinaryOp::Shr, Scalar::I8, -128, -1), Some(-1));
    }

    #[test]
    fn a_bitcast_is_little_endian() {
        let bytes = Constant::from_fn(Type::new(Scalar::U8, 4), |lane| lane as u64 + 1);
        assert_eq!(bitcast(&bytes, Type::I32).as_integer(), Some(0x0403_0201));
    }
}
