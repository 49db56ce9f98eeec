//! Launch-time expressions: those that the host can work out before a stage runs.
//!
//! They are checked and lowered like any others. Each integer operation also leaves a recipe for its
//! result, from which a [`Formula`] is made if one turns out to be needed.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::Checked;
use super::body::Body;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{BinaryOp, Block, Comparison, Op, Origin, Value};
use crate::syntax::tree::Expression;
use crate::types::{Formula, Operator, Scalar, Type, Width};

/// The operations in one formula, with every `let` that it uses written out.
const OPERATIONS: usize = 100;

#[derive(Default)]
pub struct Recipes {
    operations: HashMap<Value, (Operator, Value, Value)>,
    /// The variables of loops among stages, as the host would know them if it ran those loops.
    pub variables: HashMap<Value, Formula>,
    /// Those of them whose ranges may wrap.
    pub wrapping: HashSet<Value>,
    pub overflow: Overflow,
}

/// What becomes of arithmetic on constants whose result does not fit.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    Wraps,
    /// In a size.
    IsError,
    /// In a `require`, which the host works out in 64 bits.
    IsKept,
}

/// Why a value has no formula.
pub enum Obstacle {
    Value(Value),
    TooLarge,
}

impl Recipes {
    pub fn of(&self, value: Value) -> Option<(Operator, Value, Value)> {
        self.operations.get(&value).copied()
    }
}

impl<'t> Body<'_, 't> {
    /// Notes that `result` is `left operator right`, and gives it.
    pub fn record(
        &mut self,
        mut result: Value,
        operator: Operator,
        left: Value,
        right: Value,
    ) -> Checked<Value> {
        let Type { scalar, lanes } = self.ir.ty(left);
        let is_shift = matches!(operator, Operator::Shl | Operator::Shr);
        // A formula takes a shift's count modulo 32.
        if lanes > 1 || scalar.is_float() || (is_shift && scalar.bits() != 32) {
            return Ok(result);
        }
        let constants = [left, right].map(|it| i64::try_from(self.ir.as_integer(it)?).ok());
        if let [Some(a), Some(b)] = constants {
            let exact = Formula::from(a).apply(operator, b);
            match (self.recipes.overflow, exact.evaluate(Width::I32, &|_| None)) {
                (Overflow::IsError, Err(error)) if scalar == Scalar::I32 => {
                    let (span, label) = (self.ir.span, "a size is an `i32`, and never wraps");
                    return Err(self.fail(Code::Size, error.to_string(), span, label));
                }
                (Overflow::IsKept, _)
                    if operator.evaluate(a.into(), b.into()) != self.ir.as_integer(result) =>
                {
                    result = self.unfolded(result);
                }
                _ => {}
            }
        }
        Ok(self.remember(result, operator, left, right))
    }

    fn remember(&mut self, result: Value, operator: Operator, left: Value, right: Value) -> Value {
        if self.ir[result].origin == Origin::Computed && result != left {
            self.recipes.operations.entry(result).or_insert((operator, left, right));
        }
        result
    }

    /// A copy of a value that nothing here takes for a constant.
    pub fn unfolded(&mut self, value: Value) -> Value {
        let ty = self.ir.ty(value);
        self.ir.compute(ty, Op::Copy(value))
    }

    /// Notes that `result` is `value` converted, if that keeps the number.
    pub fn record_conversion(&mut self, result: Value, value: Value) {
        let (from, to) = (self.ir.ty(value), self.ir.ty(result));
        if to.scalar.holds_all(from.scalar) && !from.is_vector() {
            let zero = self.ir.zero(from);
            self.remember(result, Operator::Add, value, zero);
        }
    }

    /// An operation on scalar integers or truth values that the author did not write.
    pub fn arithmetic(&mut self, operator: Operator, left: Value, right: Value) -> Value {
        use Operator::{Add, And, CeilDiv, Div, Mul, Or, Sub};
        let result = match (self.ir.as_integer(left), operator, self.ir.as_integer(right)) {
            (_, Add | Sub | Or, Some(0)) | (_, Mul | Div | CeilDiv | And, Some(1)) => return left,
            (Some(0), Add | Or, _) | (Some(1), Mul | And, _) => return right,
            (Some(0), Mul, _) => return left,
            (_, CeilDiv, _) => self.ir.ceil_div(left, right),
            (_, And, _) => self.ir.binary(BinaryOp::And, left, right),
            (_, Or, _) => self.ir.binary(BinaryOp::Or, left, right),
            _ => match (BinaryOp::of(operator), Comparison::of(operator)) {
                (Some(op), _) => self.ir.binary(op, left, right),
                (_, Some(comparison)) => self.ir.compare(comparison, left, right),
                _ => unreachable!("only the author writes {operator:?}"),
            },
        };
        self.remember(result, operator, left, right)
    }

    pub fn with_overflow<T>(
        &mut self,
        overflow: Overflow,
        check: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = mem::replace(&mut self.recipes.overflow, overflow);
        let result = check(self);
        self.recipes.overflow = outer;
        result
    }

    /// An `i32` that the host works out, since it is `what`.
    pub fn launch_size(&mut self, size: &'t Expression, what: &str) -> Checked<Value> {
        let (block, value) = self.nested(|body| {
            body.with_overflow(Overflow::IsError, |body| body.typed(size, Type::I32))
        });
        if self.is_draft {
            return value;
        }
        let formula = self.formula(&block, value?, size.span, what)?;
        if block.walk().any(|instruction| matches!(instruction.op, Op::Check { .. })) {
            self.ir.append(block);
        }
        Ok(self.ir.launch(Type::I32, formula))
    }

    /// As [`Self::launch_size`], for a value that has been computed.
    pub fn launch_value(&mut self, value: Value, span: Span, what: &str) -> Checked<Value> {
        let formula = self.formula(&Block::default(), value, span, what)?;
        Ok(self.ir.launch(Type::I32, formula))
    }

    /// The formula for the result of a block, which must have no effect but to check extents.
    pub fn formula(
        &mut self,
        block: &Block,
        value: Value,
        span: Span,
        what: &str,
    ) -> Checked<Formula> {
        let error = Diagnostic::new(Code::NotLaunchTime, format!("{what} must be known at launch"));
        let error = match self.unfold(value) {
            Ok(formula) => {
                let is_harmless = |op: &Op| {
                    op.is_pure()
                        || !op.blocks().is_empty()
                        || matches!(op, Op::Check { details: Some(_), .. })
                };
                match block.walk().find(|instruction| !is_harmless(&instruction.op)) {
                    None => return Ok(formula),
                    Some(effect) => error.label(effect.span, "only a device can do this"),
                }
            }
            Err(Obstacle::TooLarge) => {
                Diagnostic::new(Code::Limit, format!("{what} is too complex"))
                    .label(span, format!("the limit is {OPERATIONS} operations"))
            }
            Err(Obstacle::Value(obstacle)) => {
                let culprit = block.walk().find(|it| it.result == Some(obstacle)).map(|it| it.span);
                let label = match &self.ir[obstacle].name {
                    Some(name) => {
                        format!("this depends on `{name}`, which the host cannot use here")
                    }
                    None => "the host cannot work this out".to_owned(),
                };
                error.label(culprit.unwrap_or(span), label).note(match self.ir.ty(value) {
                    Type::BOOL => {
                        "it may use extents, constants and integer parameters; `assert` can test anything"
                    }
                    _ => {
                        "it may use `i32` arithmetic, `ceil_div`, `ceil_log2`, `min` and `max` over \
                         constants, extents, `i32` parameters and stage-loop variables, but nothing \
                         read from a tensor"
                    }
                })
            }
        };
        Err(self.report(error))
    }

    /// A size is made of `i32`s alone, and a condition of any integers.
    pub fn unfold(&self, value: Value) -> Result<Formula, Obstacle> {
        self.unfold_within(value, self.ir.ty(value) == Type::BOOL, &mut OPERATIONS.clone())
    }

    fn unfold_within(
        &self,
        value: Value,
        any_integer: bool,
        budget: &mut usize,
    ) -> Result<Formula, Obstacle> {
        let data = &self.ir[value];
        if data.ty != Type::I32
            && (!any_integer || data.ty.is_vector() || data.ty.scalar.is_float())
        {
            return Err(Obstacle::Value(value));
        }
        if let (Origin::Parameter, Some(name)) = (&data.origin, &data.name) {
            return Ok(Formula::name(name));
        }
        let known =
            self.recipes.variables.get(&value).cloned().or_else(|| self.ir.as_formula(value));
        if let Some(formula) = known {
            *budget = budget.checked_sub(formula.operations()).ok_or(Obstacle::TooLarge)?;
            return Ok(formula);
        }
        let (operator, left, right) = self.recipes.of(value).ok_or(Obstacle::Value(value))?;
        *budget = budget.checked_sub(1).ok_or(Obstacle::TooLarge)?;
        let left = self.unfold_within(left, any_integer, budget)?;
        Ok(left.apply(operator, self.unfold_within(right, any_integer, budget)?))
    }
}
