//! The conditions among stages that the host can settle without waiting for the device.

use foldhash::HashMap;

use crate::ir::{BinaryOp, Function, Op, Origin, UnaryOp, Value};
use crate::types::{Formula, Operator, Scalar, Type};

/// The operations in one condition. A longer one is left to the device.
const OPERATIONS: usize = 100;

/// How each integer or truth value was computed.
pub struct Definitions(HashMap<Value, Op>);

impl Definitions {
    pub fn of(function: &Function) -> Self {
        let definitions = function.body.walk().filter_map(|instruction| {
            let op = match &instruction.op {
                Op::If { condition, then, otherwise } => Op::Select {
                    condition: *condition,
                    if_true: then.result?,
                    if_false: otherwise.result?,
                },
                op if op.is_pure() => op.clone(),
                _ => return None,
            };
            instruction.result.filter(|&it| fits_formula(function.ty(it))).map(|it| (it, op))
        });
        Self(definitions.collect())
    }

    /// A formula with the value that the device would find, wrapping included.
    pub fn formula(&self, function: &Function, value: Value) -> Option<Formula> {
        Unfolder { function, definitions: &self.0, budget: OPERATIONS }.exact(value)
    }
}

fn fits_formula(ty: Type) -> bool {
    !ty.is_vector() && !ty.scalar.is_float() && ty.scalar != Scalar::U64
}

struct Unfolder<'f> {
    function: &'f Function,
    definitions: &'f HashMap<Value, Op>,
    budget: usize,
}

impl Unfolder<'_> {
    fn exact(&mut self, value: Value) -> Option<Formula> {
        use Operator::{Add, BitAnd, Div, Mul, Shl, Sub};
        let formula = self.modular(value)?;
        let may_wrap = match &formula {
            Formula::Apply(Div, _, divisor) => divisor.as_constant().is_none_or(|it| it == -1),
            _ => matches!(formula, Formula::Apply(Add | Sub | Mul | Shl, ..)),
        };
        if !may_wrap || self.function[value].origin != Origin::Computed {
            return Some(formula);
        }
        let sign = 1_i64 << 31;
        Some(formula.apply(Add, sign).apply(BitAnd, 2 * sign - 1).apply(Sub, sign))
    }

    /// A formula that is right but for a multiple of 2³².
    fn modular(&mut self, value: Value) -> Option<Formula> {
        let data = &self.function[value];
        self.budget = self.budget.checked_sub(1).filter(|_| fits_formula(data.ty))?;
        let op = match data.origin {
            Origin::Computed => self.definitions.get(&value)?,
            Origin::Parameter => return data.name.as_ref().map(Formula::name),
            Origin::Constant(_) | Origin::Launch(_) => return self.function.as_formula(value),
        };
        Some(match (op, data.ty) {
            (&Op::Compare(comparison, a, b), _) => {
                self.exact(a)?.apply(comparison.into(), self.exact(b)?)
            }
            (&Op::Convert(a), ty) if ty.scalar.holds_all(self.function.ty(a).scalar) => {
                self.exact(a)?
            }
            (&Op::Unary(UnaryOp::Not, a), Type::BOOL) => self.exact(a)?.apply(Operator::Eq, 0),
            (&Op::Select { condition, if_true, if_false }, Type::BOOL) => {
                let holds = self.exact(condition)?;
                let fails = self.exact(condition)?.apply(Operator::Eq, 0);
                let then = holds.apply(Operator::And, self.exact(if_true)?);
                then.apply(Operator::Or, fails.apply(Operator::And, self.exact(if_false)?))
            }
            (&Op::Binary(op, a, b), Type::BOOL) => {
                let operator = match op {
                    BinaryOp::And => Operator::And,
                    BinaryOp::Or => Operator::Or,
                    _ => Operator::Ne,
                };
                self.exact(a)?.apply(operator, self.exact(b)?)
            }
            (&Op::Unary(UnaryOp::Neg, a), Type::I32) => {
                Formula::from(0).apply(Operator::Sub, self.modular(a)?)
            }
            (&(Op::Binary(op, a, b) | Op::Exact(op, a, b)), Type::I32) => match op {
                BinaryOp::Add | BinaryOp::Sub => {
                    self.modular(a)?.apply(op.into(), self.modular(b)?)
                }
                _ => self.exact(a)?.apply(op.into(), self.exact(b)?),
            },
            (Op::Builtin(builtin, _), Type::I32) => {
                let operator = Operator::named(builtin.name())?;
                let [&a, &b] = op.values()[..] else { return None };
                self.exact(a)?.apply(operator, self.exact(b)?)
            }
            _ => return None,
        })
    }
}
