//! The expression for each operation.
//!
//! Every expression has exactly the type of its value, so that C's promotions can change neither a
//! result nor the overload that a call chooses.

use super::body::Writer;
use super::dot::Dot;
use super::lanes::{self, Part};
use super::literal;
use super::masks::is_mask;
use super::syntax::Expr;
use crate::builtin::{Declaration, Effect};
use crate::ir::{
    Access, BinaryOp, Comparison, Fence, Lane, ObjectKind, Op, Operand, UnaryOp, Value,
};
use crate::types::{Constant, Scalar, Type};

impl Writer<'_> {
    pub fn operation(&mut self, op: &Op, result: Value) -> Expr {
        let is_bool = self.function.ty(result) == Type::BOOL;
        let ty = self.c_type(result);
        match *op {
            Op::Copy(a) => self.take_as(a, ty),
            Op::Unary(UnaryOp::Not, a) if is_bool => self.take(a).negated(),
            Op::Unary(UnaryOp::Not, a) => narrowed(self.take_as(a, ty).prefix("~"), ty),
            Op::Unary(UnaryOp::Neg, a) if can_overflow(ty) => {
                Expr::Signed(ty, unsigned(self.take(a), ty).prefix("-").into())
            }
            Op::Unary(UnaryOp::Neg, a) => narrowed(self.take(a).prefix("-"), ty),
            Op::Binary(op, a, b) if is_bool => {
                let operator = match op {
                    BinaryOp::And => "&&",
                    BinaryOp::Or => "||",
                    _ => "!=",
                };
                self.take(a).infix(operator, self.take(b))
            }
            Op::Binary(op @ (BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul), a, b) => {
                self.wrapping(op, a, b, ty)
            }
            Op::Binary(op, a, b) | Op::Exact(op, a, b) => self.arithmetic(op, a, b, ty),
            Op::Compare(comparison, a, b) => self.comparison(comparison, a, b),
            Op::Select { condition, if_true, if_false } => {
                let condition = self.take_as(condition, ty.with_scalar(ty.scalar.signed()));
                narrowed(
                    condition.choose(self.take_as(if_true, ty), self.take_as(if_false, ty)),
                    ty,
                )
            }
            Op::Dot { words: [a, b], signed, is_short, addend } => {
                let operands = if signed[0] { [b, a, addend] } else { [a, b, addend] };
                Expr::Call(
                    Dot::new(ty.lanes, signed, is_short).name(),
                    operands.map(|it| self.take(it)).into(),
                )
            }
            Op::Convert(a) | Op::Bitcast(a) => {
                let from = self.c_type(a);
                match self.take(a) {
                    Expr::Signed(_, bits) if ty == from.with_scalar(from.scalar.unsigned()) => {
                        *bits
                    }
                    a if matches!(op, Op::Convert(_)) => a.convert(ty),
                    a => a.reinterpret(ty),
                }
            }
            Op::Lanes(ref lanes) => self.lanes(lanes, result),
            Op::Load(ref access) if self.is_run(access, ty) && ty.lanes == 3 => {
                Expr::Call("vload3".into(), vec![Expr::word("0"), self.address(access)])
            }
            Op::Load(ref access) => self.place(access, ty),
            Op::Address(ref access) => self.address(access).cast("size_t").cast("uint"),
            Op::Native(ref declaration, ref operands) => self.call(declaration, operands),
            _ => unreachable!("legalising leaves no {op:?}"),
        }
    }

    /// The operands of an infix operator, without the casts and splats that C supplies itself.
    fn operands(&mut self, a: Value, b: Value, ty: Type) -> (Expr, Expr) {
        widened(self.take_loosely(a, ty), self.take_loosely(b, ty))
    }

    fn arithmetic(&mut self, op: BinaryOp, a: Value, b: Value, ty: Type) -> Expr {
        let (a, b) = match op {
            BinaryOp::Min | BinaryOp::Max => {
                return Expr::Call(op.spelling().into(), vec![self.take(a), self.take(b)]);
            }
            // A scalar cannot be shifted by a vector.
            BinaryOp::Shl | BinaryOp::Shr => {
                (self.take_loosely(a, ty), unsplat(self.take_loosely(b, ty)))
            }
            _ => self.operands(a, b, ty),
        };
        narrowed(a.infix(op.spelling(), b), ty)
    }

    /// Signed overflow is undefined in C, so what can overflow is done unsigned.
    fn wrapping(&mut self, op: BinaryOp, a: Value, b: Value, ty: Type) -> Expr {
        if (ty, op) == (Scalar::U16.into(), BinaryOp::Mul) {
            // Both operands would be promoted to `int`, which their product can overflow.
            let (a, b) = self.operands(a, b, ty);
            return narrowed(a.cast("uint").infix("*", b), ty);
        }
        if !can_overflow(ty) {
            return self.arithmetic(op, a, b, ty);
        }
        let (a, b) = (self.take(a), self.take(b));
        let (a, b) = match (a, b) {
            // A scalar follows an unsigned operand by itself.
            (Expr::Signed(_, a), Expr::Signed(_, b)) => (*a, *b),
            (a, Expr::Signed(_, b)) if !ty.is_vector() => (a, *b),
            (a, b) if !ty.is_vector() => (unsigned(a, ty), b),
            (a, b) => widened(unsigned(a, ty), unsigned(b, ty)),
        };
        Expr::Signed(ty, a.infix(op.spelling(), b).into())
    }

    fn comparison(&mut self, comparison: Comparison, a: Value, b: Value) -> Expr {
        let ty = self.c_type(a);
        let (a, b) = self.operands(a, b, ty);
        if ty.scalar.is_float() {
            a.infix(comparison.spelling(), b)
        } else {
            Expr::Ordering(a.into(), comparison, b.into())
        }
    }

    fn lanes(&mut self, lanes: &[Lane], result: Value) -> Expr {
        let ty = self.c_type(result);
        if let Some((name, pair)) = lanes::unzip(self.function, lanes) {
            return Expr::Call(name.into(), pair.map(|it| self.take(it)).into());
        }
        let parts = lanes::parts(self.function, lanes);
        let is_whole = matches!(&parts[..], [only] if only.indices.len() == lanes.len());
        // Clang crashes on a constant vector in a literal that goes on with a lane of another.
        let parts = parts.iter().flat_map(|part| match self.function.as_constant(part.of) {
            Some(constant) if !is_whole && constant.ty().scalar != Scalar::Bool => {
                let lane =
                    |&index: &u8| Constant::splat(ty.lane(), constant.lanes()[usize::from(index)]);
                part.indices.iter().map(|index| literal::constant(&lane(index))).collect()
            }
            _ => vec![self.part(part, ty)],
        });
        let mut parts: Vec<_> = parts.collect();
        if is_whole { parts.remove(0) } else { Expr::Vector(ty, parts) }
    }

    /// Some lanes of a value, fit to be in one whose C type is `whole`.
    fn part(&mut self, Part { of, indices }: &Part, whole: Type) -> Expr {
        let from = self.function.ty(*of);
        let value = match whole {
            Type::BOOL => self.take(*of),
            _ => self.take_as(*of, whole.with_lanes(from.lanes)),
        };
        let part = lanes::swizzle(value, from.lanes, indices);
        match (is_mask(from), whole) {
            (true, Type::BOOL) => {
                Expr::Ordering(part.into(), Comparison::Ne, Expr::word("0").into())
            }
            (false, _) if from == Type::BOOL && whole.is_vector() => {
                narrowed(part.prefix("-"), whole.lane())
            }
            _ => part,
        }
    }

    pub fn call(&mut self, declaration: &Declaration, operands: &[Operand]) -> Expr {
        if declaration.name().ends_with("barrier") {
            // The flags have no fixed values.
            let flags = match operands {
                &[Operand::Value(it)]
                    if self.function.as_integer(it) == Some(Fence::Local as i128) =>
                {
                    "CLK_LOCAL_MEM_FENCE"
                }
                _ => "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE",
            };
            return Expr::Call(declaration.name().into(), vec![Expr::word(flags)]);
        }
        let arguments = operands.iter().enumerate().map(|(position, operand)| match operand {
            Operand::Value(value) => match self.function.as_integer(*value) {
                Some(dimension) if declaration.effect() == Effect::WorkItem => {
                    Expr::Word(dimension.to_string())
                }
                _ => self.take(*value),
            },
            Operand::Object(object) => self.object(*object),
            Operand::Text(text) => literal::string(text),
            Operand::Element(access) => {
                let address = self.address(access);
                match declaration.parameters()[position].value() {
                    Some(pointee) if pointee != self.function[access.object].element => {
                        address.cast(self.pointer_type(access, &pointee.opencl_name()))
                    }
                    _ => address,
                }
            }
        });
        let arguments: Vec<_> = arguments.collect();
        match (declaration.is_multiply_add(), <[Expr; 3]>::try_from(arguments)) {
            (true, Ok(arguments)) => multiply_add(arguments),
            (_, Ok(arguments)) => Expr::Call(declaration.name().into(), arguments.into()),
            (_, Err(arguments)) => Expr::Call(declaration.name().into(), arguments),
        }
    }

    /// Whether moving a value of type `ty` touches several elements.
    pub fn is_run(&self, access: &Access, ty: Type) -> bool {
        ty.lanes > self.function[access.object].element.lanes
    }

    /// Where a value of type `ty` is loaded from or stored to.
    pub fn place(&mut self, access: &Access, ty: Type) -> Expr {
        if self.is_run(access, ty) {
            // On NVIDIA, `vload4` and a loose type both become four loads.
            let vector = if access.is_aligned { ty.opencl_name() } else { self.loose_type(ty) };
            return self.address(access).cast(self.pointer_type(access, &vector)).prefix("*");
        }
        self.element(access)
    }

    pub fn address(&mut self, access: &Access) -> Expr {
        self.element(access).prefix("&")
    }

    fn element(&mut self, access: &Access) -> Expr {
        let array = self.object(access.object);
        let indices = access.indices.iter();
        indices.fold(array, |array, index| Expr::Index(array.into(), self.take(index.value).into()))
    }

    pub fn pointer_type(&self, access: &Access, pointee: &str) -> String {
        let space = match self.function[access.object].kind {
            ObjectKind::Buffer { writable: true } => "global ",
            ObjectKind::Buffer { writable: false } => "global const ",
            ObjectKind::Local | ObjectKind::LocalBuffer { .. } => "local ",
            ObjectKind::Table(_) => "constant ",
            _ => "",
        };
        format!("{space}{pointee} *")
    }
}

/// One expression, which `FP_CONTRACT` fuses wherever the device can. PoCL never fuses a call of
/// `mad`, and a call of `fma` is very slow on a device that lacks the instruction.
fn multiply_add([a, b, c]: [Expr; 3]) -> Expr {
    let product = |a, b| {
        let (a, b) = widened(a, b);
        a.infix("*", b)
    };
    match (a, unsplat(c)) {
        (a, Expr::Prefix("-", c)) => product(a, b).infix("-", *c),
        (Expr::Prefix("-", a), c) => c.infix("-", product(*a, b)),
        (a, c) => product(a, b).infix("+", c),
    }
}

/// Whether C's arithmetic on this type can overflow. Narrow scalars are promoted first.
fn can_overflow(ty: Type) -> bool {
    ty.scalar.is_signed() && (ty.is_vector() || ty.scalar.size() >= 4)
}

/// Undoes the promotion of a narrow integer to `int`.
pub(super) fn narrowed(value: Expr, ty: Type) -> Expr {
    let is_promoted = ty.scalar.is_integer() && !ty.is_vector() && ty.scalar.size() < 4;
    if is_promoted { value.cast(ty.opencl_name()) } else { value }
}

/// The bits of a value of the signed type `ty`, unsigned.
fn unsigned(value: Expr, ty: Type) -> Expr {
    let ty = ty.with_scalar(ty.scalar.unsigned());
    match value {
        Expr::Signed(_, bits) => *bits,
        // A signed scalar ranks below its unsigned twin, so it widens to a vector of those.
        Expr::Vector(_, parts) if parts.len() == 1 => Expr::Vector(ty, parts),
        _ if ty.is_vector() => value.reinterpret(ty),
        _ => value.convert(ty),
    }
}

/// Leaves it to C to splat one of two operands.
fn widened(a: Expr, b: Expr) -> (Expr, Expr) {
    match &b {
        Expr::Vector(_, parts) if parts.len() == 1 => (a, unsplat(b)),
        _ => (unsplat(a), b),
    }
}

fn unsplat(value: Expr) -> Expr {
    match value {
        Expr::Vector(_, mut parts) if parts.len() == 1 => parts.remove(0),
        _ => value,
    }
}
