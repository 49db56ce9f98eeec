//! Recognises the loops that end whatever they read, so that they need no watching.

use foldhash::HashMap;

use crate::ir::{BinaryOp, Block, Comparison, Function, Object, Op, UnaryOp, Value};

/// Whether a loop runs once, counts towards a limit that it is proved not to pass, or halves a
/// variable until that is no longer positive.
pub fn always_ends(function: &Function, body: &Block) -> bool {
    if body.jumps(&Op::Continue) {
        return false;
    }
    let definitions = body.instructions.iter().filter_map(|it| Some((it.result?, &it.op)));
    let iteration = Iteration { function, body, definitions: definitions.collect() };
    !body.falls_through() || body.instructions.iter().any(|it| iteration.makes_progress(&it.op))
}

/// The instructions that run in every iteration that another follows.
struct Iteration<'f> {
    function: &'f Function,
    body: &'f Block,
    definitions: HashMap<Value, &'f Op>,
}

impl Iteration<'_> {
    fn makes_progress(&self, op: &Op) -> bool {
        let Op::Store(place, value) = op else { return false };
        let Some(update @ (Op::Exact(operator, old, by) | Op::Binary(operator, old, by))) =
            self.definitions.get(value)
        else {
            return false;
        };
        let (variable, is_exact) = (place.object, matches!(update, Op::Exact(..)));
        let Some(by) = self.function.as_integer(*by).filter(|_| self.is_read_of(*old, variable))
        else {
            return false;
        };
        let is_monotonic = match operator {
            BinaryOp::Add | BinaryOp::Sub => is_exact && by != 0,
            BinaryOp::Mul => is_exact && by >= 2 && self.is_positive(variable),
            BinaryOp::Div => by >= 2 && self.is_positive(variable),
            BinaryOp::Shr => (1..8).contains(&by) && self.is_positive(variable),
            _ => false,
        };
        let writes =
            || self.body.walk().filter(|it| it.op.written(self.function).contains(&variable));
        is_monotonic && self.function[variable].is_variable() && writes().count() == 1
    }

    /// Whether the loop goes on only while the variable is above zero.
    fn is_positive(&self, variable: Object) -> bool {
        self.body.instructions.iter().any(|instruction| match &instruction.op {
            Op::If { condition, then, .. } if !then.falls_through() => {
                self.shows_positive(*condition, false, variable)
            }
            Op::If { condition, otherwise, .. } if !otherwise.falls_through() => {
                self.shows_positive(*condition, true, variable)
            }
            _ => false,
        })
    }

    fn shows_positive(&self, condition: Value, holds: bool, variable: Object) -> bool {
        match self.definitions.get(&condition) {
            Some(Op::Unary(UnaryOp::Not, inner)) => self.shows_positive(*inner, !holds, variable),
            Some(Op::Compare(comparison, value, limit)) if self.is_read_of(*value, variable) => {
                let least = match (comparison, holds) {
                    (Comparison::Gt, true) | (Comparison::Le, false) => 0,
                    (Comparison::Ge, true) | (Comparison::Lt, false) => 1,
                    _ => return false,
                };
                self.function.as_integer(*limit).is_some_and(|limit| limit >= least)
            }
            _ => false,
        }
    }

    /// Whether `value` is the whole of a scalar variable.
    fn is_read_of(&self, value: Value, variable: Object) -> bool {
        matches!(self.definitions.get(&value), Some(Op::Load(place)) if place.object == variable)
            && !self.function[variable].element.is_vector()
    }
}
