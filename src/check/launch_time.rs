//! Launch-time expressions: those that the host can work out before a stage runs.
//!
//! They are checked and lowered like any others. Between stages, each integer operation also leaves
//! a recipe for its result, from which a [`Formula`] is made if one turns out to be needed.

use std::collections::HashMap;
use std::mem;

use super::Checked;
use super::body::Body;
use super::region::Region;
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Origin, Value};
use crate::signature::Requirement;
use crate::syntax::tree::Expression;
use crate::types::{Formula, Operator, Scalar, Type, Width};

/// The operations in one formula, with every `let` that it uses written out.
const OPERATIONS: usize = 100;

#[derive(Default)]
pub struct Recipes {
    of: HashMap<Value, (Operator, Value, Value)>,
    /// Whether arithmetic on constants must not overflow.
    is_exact: bool,
}

/// Why a value has no formula.
enum Obstacle {
    Value(Value),
    TooLarge,
}

impl<'t> Body<'_, 't> {
    /// Notes that `result` is `left operator right`, and gives it.
    pub fn record(
        &mut self,
        result: Value,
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
        if let (true, Scalar::I32, Some(a), Some(b)) =
            (self.recipes.is_exact, scalar, self.ir.as_integer(left), self.ir.as_integer(right))
            && let Err(error) =
                Formula::from(a as i64).apply(operator, b as i64).evaluate(Width::I32, &|_| None)
        {
            return Err(self.fail(
                Code::Size,
                error.to_string(),
                self.ir.span,
                "a size is an `i32`, and never wraps",
            ));
        }
        if matches!(self.region, Region::Stages | Region::Serial)
            && self.ir[result].origin == Origin::Computed
        {
            self.recipes.of.entry(result).or_insert((operator, left, right));
        }
        Ok(result)
    }

    /// Notes that `result` is `value` converted, if that keeps the number.
    pub fn record_conversion(&mut self, result: Value, value: Value) -> Checked<Value> {
        let (from, to) = (self.ir.ty(value).scalar, self.ir.ty(result).scalar);
        let keeps = |(least, greatest)| to.limits().0 <= least && greatest <= to.limits().1;
        if result == value || from.is_float() || to.is_float() || !keeps(from.limits()) {
            return Ok(result);
        }
        let zero = self.ir.zero(self.ir.ty(value));
        self.record(result, Operator::Add, value, zero)
    }

    pub fn without_wrapping<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.recipes.is_exact, true);
        let result = check(self);
        self.recipes.is_exact = outer;
        result
    }

    /// An `i32` that the host works out, since it is `what`.
    pub fn launch_size(&mut self, size: &'t Expression, what: &str) -> Checked<Value> {
        let formula = self.without_wrapping(|body| body.formula(size, Type::I32, what))?;
        Ok(self.ir.launch(Type::I32, formula))
    }

    pub fn require(&mut self, condition: &'t Expression) -> Checked<()> {
        let formula = self.formula(condition, Type::BOOL, "a `require`")?;
        let text = itertools::join(self.program.text(condition.span).split_whitespace(), " ");
        let location = self.program.sources.locate(condition.span);
        self.requirements.push(Requirement { condition: formula, text, location });
        Ok(())
    }

    fn formula(&mut self, expression: &'t Expression, ty: Type, what: &str) -> Checked<Formula> {
        let (block, value) = self.nested(|body| body.typed(expression, ty));
        let error = Diagnostic::new(Code::NotLaunchTime, format!("{what} must be known at launch"));
        let is_requirement = ty == Type::BOOL;
        let error = match self.unfold(value?, is_requirement, &mut OPERATIONS.clone()) {
            Ok(formula) => {
                match block.walk().find(|it| !it.op.is_pure() && it.op.blocks().is_empty()) {
                    None => return Ok(formula),
                    Some(effect) => error.label(effect.span, "only a device can do this"),
                }
            }
            Err(Obstacle::TooLarge) => {
                Diagnostic::new(Code::Limit, format!("{what} is too complex"))
                    .label(expression.span, format!("the limit is {OPERATIONS} operations"))
            }
            Err(Obstacle::Value(value)) => {
                let culprit = block.walk().find(|it| it.result == Some(value)).map(|it| it.span);
                self.obstacle(error, value, culprit.unwrap_or(expression.span), is_requirement)
            }
        };
        Err(self.report(error))
    }

    fn obstacle(
        &self,
        error: Diagnostic,
        value: Value,
        span: Span,
        is_requirement: bool,
    ) -> Diagnostic {
        let label = match &self.ir[value].name {
            Some(name) => format!("this depends on `{name}`, which the host cannot use here"),
            None => "the host cannot work this out".to_owned(),
        };
        error.label(span, label).note(if is_requirement {
            "it may use extents, constants and integer parameters; `assert` can test anything"
        } else {
            "it may use `i32` arithmetic, `ceil_div`, `ceil_log2`, `min` and `max` over constants, \
             extents, `i32` parameters and stage-loop variables, but nothing read from a tensor"
        })
    }

    fn unfold(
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
        let Some(&(operator, left, right)) = self.recipes.of.get(&value) else {
            let formula = self.ir.as_formula(value).ok_or(Obstacle::Value(value))?;
            *budget = budget.checked_sub(formula.operations()).ok_or(Obstacle::TooLarge)?;
            return Ok(formula);
        };
        *budget = budget.checked_sub(1).ok_or(Obstacle::TooLarge)?;
        let left = self.unfold(left, any_integer, budget)?;
        Ok(left.apply(operator, self.unfold(right, any_integer, budget)?))
    }
}
