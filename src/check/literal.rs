//! Literals, and how they take their type from their context.
//!
//! Every expression is checked with a [`Hint`], which only literals heed. Where several operands
//! must agree, one whose type is its own is checked first, and its type is the hint for the others.
//! Their instructions are kept apart meanwhile, so they still run from left to right.

use super::body::Body;
use super::reduction::reduction_named;
use super::{Checked, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{self, Value};
use crate::syntax::tree::{
    Block, Digits, Expression, ExpressionKind, Name, Number, Operator, Statement, StatementKind,
};
use crate::types::{Constant, Scalar, Type};

pub const NAMED_FLOATS: [(&str, f64); 3] =
    [("inf", f64::INFINITY), ("nan", f64::NAN), ("pi", std::f64::consts::PI)];

/// The type that a literal should take, if it can.
pub type Hint = Option<Scalar>;

/// How far an expression's type is left to its context, from the furthest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Looseness {
    /// Any number type: it is made of integer literals.
    Integer,
    /// Any float type.
    Float,
    Fixed,
}

impl Looseness {
    /// The type that an expression takes, unless it has its own.
    pub fn settle(self, hint: Hint) -> Scalar {
        match (self, hint) {
            (Self::Float, _) => hint.filter(|scalar| scalar.is_float()).unwrap_or(Scalar::F32),
            (_, None | Some(Scalar::Bool)) => Scalar::I32,
            (_, Some(scalar)) => scalar,
        }
    }
}

/// An operand that has been checked, with the instructions that are still to be appended.
pub struct Pending {
    pub block: ir::Block,
    pub value: Checked<Value>,
}

impl<'t> Body<'_, 't> {
    pub fn looseness(&self, expression: &Expression) -> Looseness {
        match &expression.kind {
            ExpressionKind::Number(Number { digits, suffix: None }) => match digits {
                Digits::Integer(_) => Looseness::Integer,
                Digits::Float(_) => Looseness::Float,
            },
            ExpressionKind::Name(name) if self.predeclared(name).is_some() => Looseness::Float,
            ExpressionKind::Group(inner)
            | ExpressionKind::Negate(inner)
            | ExpressionKind::Not(inner) => self.looseness(inner),
            ExpressionKind::Chain(first, links) => match links[0].operator {
                Operator::Shl | Operator::Shr => self.looseness(first),
                operator if super::operator::gives_truth(operator) => Looseness::Fixed,
                _ => self.joint_looseness(
                    [&**first].into_iter().chain(links.iter().map(|it| &it.operand)),
                ),
            },
            ExpressionKind::If(branch) => match self.block_looseness(&branch.then) {
                Looseness::Fixed => Looseness::Fixed,
                then => then.max(self.joint_looseness(&branch.otherwise)),
            },
            ExpressionKind::Block(block) => self.block_looseness(block),
            ExpressionKind::Match(choice) => choice
                .arms
                .iter()
                .map(|arm| self.block_looseness(&arm.body))
                .max()
                .unwrap_or(Looseness::Fixed),
            ExpressionKind::Tuple(parts) => {
                parts.iter().map(|part| self.looseness(part)).min().unwrap_or(Looseness::Fixed)
            }
            ExpressionKind::Table(elements) => self.joint_looseness(elements),
            ExpressionKind::Comprehension(generator) => self.looseness(&generator.element),
            ExpressionKind::Call(call) => self.call_looseness(call),
            ExpressionKind::Reduce(reduction)
                if let Some((_, false)) = reduction_named(&reduction.reducer.text) =>
            {
                self.looseness(&reduction.generator.element)
            }
            _ => Looseness::Fixed,
        }
    }

    pub fn joint_looseness<'e>(&self, all: impl IntoIterator<Item = &'e Expression>) -> Looseness {
        let mut joint = Looseness::Integer;
        for expression in all {
            joint = joint.max(self.looseness(expression));
            if joint == Looseness::Fixed {
                break;
            }
        }
        joint
    }

    pub fn block_looseness(&self, block: &Block) -> Looseness {
        use StatementKind::{Break, Continue, Return};
        match (block.tail(), block.statements.last()) {
            (Some(tail), _) => self.looseness(tail),
            (None, Some(Statement { kind: Break | Continue | Return(_), .. })) => {
                Looseness::Integer
            }
            (None, _) => Looseness::Fixed,
        }
    }

    /// Checks operands that should have one scalar type.
    pub fn agreeing(&mut self, operands: &[&'t Expression], hint: Hint) -> Vec<Pending> {
        let anchor = operands.iter().position(|it| self.looseness(it) == Looseness::Fixed);
        let mut anchored = anchor.map(|position| self.pending(operands[position], hint));
        let hint = match &anchored {
            Some(Pending { value: Ok(value), .. }) => Some(self.ir.ty(*value).scalar),
            // With the type unknown, this keeps a large literal from being a second error.
            Some(Pending { value: Err(_), .. }) => hint.or(Some(Scalar::I64)),
            None => Some(self.joint_looseness(operands.iter().copied()).settle(hint)),
        };
        let check = |(position, operand)| match anchored.take_if(|_| anchor == Some(position)) {
            Some(anchored) => anchored,
            None => self.pending(operand, hint),
        };
        operands.iter().copied().enumerate().map(check).collect()
    }

    pub fn pending(&mut self, operand: &'t Expression, hint: Hint) -> Pending {
        let (block, value) = self.nested(|body| body.value(operand, hint));
        Pending { block, value }
    }

    pub fn take(&mut self, Pending { block, value }: Pending) -> Checked<Value> {
        self.ir.append(block);
        value
    }

    /// The value of `inf`, `nan` or `pi`, unless the author has taken the name.
    pub fn predeclared(&self, name: &Name) -> Option<f64> {
        let &(_, value) = NAMED_FLOATS.iter().find(|(known, _)| *known == name.text)?;
        (!self.is_defined(name)).then_some(value)
    }

    pub fn named_float(&mut self, value: f64, hint: Hint) -> Value {
        self.ir.constant(Constant::float(Looseness::Float.settle(hint).into(), value))
    }

    /// `i32::MAX` and its like, in every lane.
    pub fn limit(&mut self, of: &Name, name: &Name) -> Checked<Value> {
        let ty = self.program.value_type(of)?;
        let limits = limits(ty);
        if let Some(&(_, constant)) = limits.iter().find(|(known, _)| *known == name.text) {
            return Ok(self.ir.constant(constant));
        }
        let names: Vec<_> = limits.iter().map(|(name, _)| *name).collect();
        let error =
            Diagnostic::new(Code::UnknownName, format!("`{ty}` has no constant `{}`", name.text))
                .label(name.span, format!("expected one of {}", names.join(", ")));
        Err(self.report(suggest::nearest(error, &name.text, names)))
    }

    /// A number, together with any `-` before it, so that `-128` fits an `i8`.
    pub fn number(
        &mut self,
        number: &Number,
        negative: bool,
        hint: Hint,
        span: Span,
    ) -> Checked<Value> {
        let sign = if negative { -1 } else { 1 };
        let constant = match &number.digits {
            Digits::Integer(magnitude) => {
                let scalar = number.suffix.unwrap_or(Looseness::Integer.settle(hint));
                integer(i128::from(*magnitude), sign, scalar)
            }
            Digits::Float(digits) => {
                float(digits, sign, number.suffix.unwrap_or(Looseness::Float.settle(hint)))
            }
        };
        constant.map(|constant| self.ir.constant(constant)).map_err(|(scalar, label)| {
            let message = format!("`{}` does not fit `{scalar}`", self.program.text(span));
            let error = Diagnostic::new(Code::LiteralRange, message).label(span, label);
            self.report(match (number.suffix, hint) {
                (None, None) => error.hint("a suffix such as `i64` or `f64` chooses another type"),
                _ => error,
            })
        })
    }
}

/// The constants of a type, by Rust's names.
pub fn limits(ty: Type) -> Vec<(&'static str, Constant)> {
    let scalar = ty.scalar;
    if !scalar.is_float() {
        let ((least, greatest), bits) =
            (scalar.limits(), Constant::integer(Type::I32, scalar.bits().into()));
        return vec![
            ("MIN", Constant::integer(ty, least)),
            ("MAX", Constant::integer(ty, greatest)),
            ("BITS", bits),
        ];
    }
    let (infinity, one) = (scalar.encode_float(f64::INFINITY), scalar.encode_float(1.0));
    let greatest = scalar.decode_float(infinity - 1);
    let limits = [
        ("MIN", -greatest),
        ("MAX", greatest),
        ("EPSILON", scalar.decode_float(one + 1) - 1.0),
        ("MIN_POSITIVE", scalar.decode_float(1 << infinity.trailing_zeros())),
        ("INFINITY", f64::INFINITY),
        ("NEG_INFINITY", f64::NEG_INFINITY),
        ("NAN", f64::NAN),
    ];
    limits.map(|(name, value)| (name, Constant::float(ty, value))).into()
}

/// The type that a literal does not fit, and why.
type Misfit = (Scalar, String);

fn integer(magnitude: i128, sign: i8, scalar: Scalar) -> Result<Constant, Misfit> {
    let (ty, value) = (Type::from(scalar), magnitude * i128::from(sign));
    if scalar.is_float() {
        let constant = Constant::float(ty, magnitude as f64 * f64::from(sign));
        let nearest = scalar.decode_float(constant.lanes()[0]);
        let why = format!("it would round to {nearest}; add `.0` if that is meant");
        return if nearest as i128 == value { Ok(constant) } else { Err((scalar, why)) };
    }
    let (least, greatest) = scalar.limits();
    if (least..=greatest).contains(&value) {
        Ok(Constant::integer(ty, value))
    } else {
        Err((scalar, format!("`{scalar}` runs from {least} to {greatest}")))
    }
}

fn float(digits: &str, sign: i8, scalar: Scalar) -> Result<Constant, Misfit> {
    let magnitude = match scalar {
        Scalar::F32 => digits.parse::<f32>().map(f64::from),
        _ => digits.parse(),
    };
    let magnitude = magnitude.expect("the parser checked the digits");
    let constant = Constant::float(scalar.into(), magnitude * f64::from(sign));
    if scalar.decode_float(constant.lanes()[0]).is_finite() {
        Ok(constant)
    } else {
        Err((scalar, "it rounds to infinity; write `inf` if that is meant".to_owned()))
    }
}
