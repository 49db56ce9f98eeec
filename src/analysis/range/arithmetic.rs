//! What each operation makes of the forms of its operands.

use super::demand::Demand;
use super::{Condition, Context, Meaning, Polynomial, Purpose, Ranges};
use crate::ir::{BinaryOp, Comparison, Op, Operand, UnaryOp, Value};
use crate::types::{Operator, Type};

/// A condition of more comparisons than this is left unread.
const MAX_COMPARISONS: usize = 32;

/// A value of more terms than this is left unknown. Reasoning about it takes longer polynomials.
const MAX_FORM: usize = 16;

/// One lane of the result of an operation.
#[derive(Clone, Copy)]
struct Target {
    value: Value,
    lane: u8,
    context: Context,
}

impl Ranges<'_> {
    /// Records what is known of the result of an operation without blocks. The rest is unknown.
    pub(super) fn evaluate(&mut self, value: Value, op: &Op, context: Context) {
        let ty = self.function.ty(value);
        if let Op::Select { condition, if_true, if_false } = *op
            && self.function.ty(condition) == Type::BOOL
        {
            let condition = self.condition(condition);
            self.choose(value, &condition, if_true, if_false);
        } else if ty == Type::BOOL {
            let condition = self.logic(op);
            self.set_condition(value, condition);
        } else if ty.scalar.is_integer() {
            self.exact.insert(value);
            for lane in 0..ty.lanes {
                let form = self.integer(Target { value, lane, context }, op);
                if let Some(form) = form.filter(|it| !it.is_lost() && it.terms().len() <= MAX_FORM)
                {
                    self.forms.insert((value, lane), form);
                }
            }
        }
    }

    /// Records that `value` is `a` where a condition holds, and otherwise `b`.
    pub(super) fn choose(&mut self, value: Value, condition: &Condition, a: Value, b: Value) {
        let ty = self.function.ty(value);
        if ty == Type::BOOL {
            let either = condition.clone().choose(self.condition(a), self.condition(b));
            self.set_condition(value, Some(either));
        } else if ty.scalar.is_integer() {
            for lane in 0..ty.lanes {
                let (a, b) = (self.lane(a, lane), self.lane(b, lane));
                self.forms.insert((value, lane), self.prover.atoms.choice(condition, a, b));
            }
        }
    }

    fn set_condition(&mut self, value: Value, condition: Option<Condition>) {
        let is_readable = |condition: &Condition| {
            let polynomials = condition.polynomials();
            polynomials.len() <= MAX_COMPARISONS && !polynomials.iter().any(|it| it.is_lost())
        };
        self.conditions.extend(condition.filter(is_readable).map(|condition| (value, condition)));
    }

    fn logic(&mut self, op: &Op) -> Option<Condition> {
        Some(match *op {
            Op::Copy(a) => self.condition(a),
            Op::Unary(UnaryOp::Not, a) => !self.condition(a),
            Op::Binary(BinaryOp::And, a, b) => self.condition(a).and(self.condition(b)),
            Op::Binary(BinaryOp::Or, a, b) => self.condition(a).or(self.condition(b)),
            Op::Compare(comparison, a, b) if self.function.ty(a).scalar.is_integer() => {
                Condition::compare(&self.form(a), comparison, &self.form(b))
            }
            _ => return None,
        })
    }

    fn integer(&mut self, target: Target, op: &Op) -> Option<Polynomial> {
        let (function, lane) = (self.function, target.lane);
        let ty = function.ty(target.value);
        match *op {
            Op::Copy(a) => Some(self.lane(a, lane)),
            Op::Lanes(ref lanes) => {
                Some(self.lane(lanes[usize::from(lane)].of, lanes[usize::from(lane)].index))
            }
            Op::Unary(UnaryOp::Neg, a) => {
                let negated = -self.lane(a, lane);
                self.wrap(target, negated)
            }
            Op::Unary(UnaryOp::Not, a) => {
                let (least, greatest) = ty.scalar.limits();
                Some(-self.lane(a, lane) + (least + greatest))
            }
            Op::Binary(operator, a, b) | Op::Exact(operator, a, b) => {
                let (a, b) = (self.lane(a, lane), self.lane(b, lane));
                self.binary(target, operator, &a, &b)
            }
            Op::Convert(a) if function.ty(a) == Type::BOOL => {
                let condition = self.condition(a);
                Some(self.prover.atoms.choice(&condition, 1.into(), 0.into()))
            }
            Op::Convert(a) | Op::Bitcast(a)
                if !function.ty(a).scalar.is_float() && function.ty(a).lanes == ty.lanes =>
            {
                let same = self.lane(a, lane);
                self.wrap(target, same)
            }
            Op::Builtin(builtin, ref operands) => self.builtin(target, builtin.name(), operands),
            _ => None,
        }
    }

    fn binary(
        &mut self,
        target: Target,
        op: BinaryOp,
        a: &Polynomial,
        b: &Polynomial,
    ) -> Option<Polynomial> {
        let operator = match op {
            BinaryOp::Add if let Some(quotient) = self.rounded_up(target, a, b) => {
                return Some(quotient);
            }
            BinaryOp::Add => return self.wrap(target, a + b),
            BinaryOp::Sub => return self.wrap(target, a - b),
            BinaryOp::Mul => return self.wrap(target, a * b),
            BinaryOp::Shl | BinaryOp::Shr => return self.shift(target, op, a, b),
            BinaryOp::Div | BinaryOp::Rem if !self.divides(target, a, b) => {
                self.inexact(target);
                // What follows a fault matters only to a stage, whose accesses must stay in range.
                self.numbering.as_ref()?;
                let operator = if op == BinaryOp::Div { Operator::Div } else { Operator::Rem };
                let result = self.prover.atoms.apply(operator, a, b);
                return self.wrap(target, result);
            }
            BinaryOp::Div => Operator::Div,
            BinaryOp::Rem => Operator::Rem,
            BinaryOp::And => Operator::BitAnd,
            BinaryOp::Or => Operator::BitOr,
            BinaryOp::Xor => Operator::BitXor,
            BinaryOp::Min => Operator::Min,
            BinaryOp::Max => Operator::Max,
        };
        Some(self.prover.atoms.apply(operator, a, b))
    }

    /// Sees `a / b + (a % b > 0)` as one quotient, whose bounds are tighter than its parts give.
    fn rounded_up(
        &mut self,
        target: Target,
        quotient: &Polynomial,
        carry: &Polynomial,
    ) -> Option<Polynomial> {
        let atoms = &mut self.prover.atoms;
        let (quotient, carry) = (quotient.as_atom()?, carry.as_atom()?);
        let Meaning::Apply(Operator::Div, a, b) = atoms[quotient].meaning.clone() else {
            return None;
        };
        let falls_short = Condition::Natural(atoms.apply(Operator::Rem, &a, &b) - 1);
        let is_carry = atoms[carry].meaning == Meaning::Choice(falls_short, 1.into(), 0.into());
        (is_carry && self.prover.is_natural(target.context, &(&b - 1)))
            .then(|| self.prover.atoms.apply(Operator::CeilDiv, &a, &b))
    }

    /// An atom's count is taken modulo 32, so for other widths it has to be small.
    fn shift(
        &mut self,
        target: Target,
        op: BinaryOp,
        a: &Polynomial,
        count: &Polynomial,
    ) -> Option<Polynomial> {
        let bits = i128::from(self.function.ty(target.value).scalar.bits());
        let mut is_below = |limit: i128| {
            self.prover.holds(target.context, &Condition::between(0, count, limit - 1))
        };
        let (is_in_range, is_small) = (is_below(bits), bits == 32 || is_below(bits.min(32)));
        if !is_in_range {
            self.inexact(target);
        }
        match op {
            BinaryOp::Shr if is_small => Some(self.prover.atoms.apply(Operator::Shr, a, count)),
            BinaryOp::Shr => {
                let divisor = 1 << count.as_constant().filter(|_| is_in_range)?;
                let is_natural = self.prover.is_natural(target.context, a);
                is_natural.then(|| self.prover.atoms.apply(Operator::Div, a, &divisor.into()))
            }
            _ if is_small => {
                let product = self.prover.atoms.apply(Operator::Shl, a, count);
                self.wrap(target, product)
            }
            _ => self.inexact(target),
        }
    }

    /// Whether a division can neither fault nor overflow.
    fn divides(&mut self, target: Target, dividend: &Polynomial, divisor: &Polynomial) -> bool {
        let Target { value, context, .. } = target;
        let positive = Condition::Natural(divisor - 1);
        let is_index = self.demands.get(&value) == Some(&Demand::Checked);
        if self.prover.holds(context, &positive)
            || (is_index && self.ensure(context, &positive, Purpose::Check))
        {
            return true;
        }
        let differs = |from: i128| Condition::compare(divisor, Comparison::Ne, &from.into());
        let (least, _) = self.function.ty(value).scalar.limits();
        let nonzero = if self.prover.is_natural(context, divisor) { positive } else { differs(0) };
        self.ensure(context, &nonzero, Purpose::Check)
            && (least == 0
                || self.prover.is_natural(context, &(dividend - least - 1))
                || self.ensure(context, &differs(-1), Purpose::Fit(Demand::Unchecked)))
    }

    fn builtin(&mut self, target: Target, name: &str, operands: &[Operand]) -> Option<Polynomial> {
        if let [Operand::Object(image)] = *operands {
            let extents = &self.function[image].extents;
            let axis = match name {
                "get_image_width" => extents.len() - 1,
                "get_image_height" => extents.len() - 2,
                "get_image_depth" | "get_image_array_size" => 0,
                _ => return None,
            };
            return Some(self.form(extents[axis]));
        }
        let ty = self.function.ty(target.value);
        let arguments = operands.iter().map(|operand| match *operand {
            Operand::Value(value) if self.function.ty(value) == ty => {
                Some(self.lane(value, target.lane))
            }
            _ => None,
        });
        match (name, &arguments.collect::<Option<Vec<_>>>()?[..]) {
            ("min", [a, b]) => Some(self.prover.atoms.apply(Operator::Min, a, b)),
            ("max", [a, b]) => Some(self.prover.atoms.apply(Operator::Max, a, b)),
            ("clamp", [value, low, high]) => {
                let raised = self.prover.atoms.apply(Operator::Max, value, low);
                Some(self.prover.atoms.apply(Operator::Min, &raised, high))
            }
            ("abs", [value]) => {
                let size = self.prover.atoms.apply(Operator::Max, value, &-value);
                self.is_in_type(target, &size).then_some(size)
            }
            ("ceil_log2", [a]) => Some(self.prover.atoms.apply(Operator::CeilLog2, a, &0.into())),
            ("ceil_div", [a, b]) if self.prover.is_natural(target.context, &(b - 1)) => {
                Some(self.prover.atoms.apply(Operator::CeilDiv, a, b))
            }
            _ => None,
        }
    }

    /// The form of an operation whose result would be `ideal` if nothing wrapped.
    fn wrap(&mut self, target: Target, ideal: Polynomial) -> Option<Polynomial> {
        if self.is_in_type(target, &ideal) {
            return Some(ideal);
        }
        self.inexact(target);
        if ideal.is_lost() || !self.demands.contains_key(&target.value) {
            return None;
        }
        let atom = self.prover.atoms.wrapped(&ideal, self.function.ty(target.value).scalar);
        self.wraps.entry(atom).or_default().push((target.value, ideal));
        Some(atom.into())
    }

    fn is_in_type(&mut self, Target { value, context, .. }: Target, form: &Polynomial) -> bool {
        let (least, greatest) = self.function.ty(value).scalar.limits();
        let fits = Condition::between(least, form, greatest);
        match self.demands.get(&value) {
            Some(&demand) => self.ensure(context, &fits, Purpose::Fit(demand)),
            None => self.prover.holds(context, &fits),
        }
    }

    fn inexact(&mut self, target: Target) -> Option<Polynomial> {
        self.exact.remove(&target.value);
        None
    }
}
