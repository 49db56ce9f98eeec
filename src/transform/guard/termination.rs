//! Recognises the loops that end whatever they read, and how soon.

use foldhash::HashMap;

use crate::ir::{BinaryOp, Block, Comparison, Function, Object, Op, UnaryOp, Value};

/// How long a loop can run, from the shortest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// It runs once, or halves or doubles a positive variable.
    Brief,
    /// It counts towards a limit that it is proved not to pass, but which may be far off.
    Counted,
    Unknown,
}

pub fn pace(function: &Function, body: &Block) -> Pace {
    if body.jumps(&Op::Continue) {
        return Pace::Unknown;
    }
    if !body.falls_through() {
        return Pace::Brief;
    }
    let definitions = body.instructions.iter().filter_map(|it| Some((it.result?, &it.op)));
    let iteration = Iteration { function, body, definitions: definitions.collect() };
    let paces = body.instructions.iter().filter_map(|it| iteration.progress(&it.op));
    paces.min().unwrap_or(Pace::Unknown)
}

/// The instructions that run in every iteration that another follows.
struct Iteration<'f> {
    function: &'f Function,
    body: &'f Block,
    definitions: HashMap<Value, &'f Op>,
}

impl Iteration<'_> {
    /// The pace that an operation sets, if it moves a variable steadily one way.
    fn progress(&self, op: &Op) -> Option<Pace> {
        let Op::Store(place, value) = op else { return None };
        let update @ (Op::Exact(operator, old, by) | Op::Binary(operator, old, by)) =
            self.definitions.get(value)?
        else {
            return None;
        };
        let (variable, is_exact) = (place.object, matches!(update, Op::Exact(..)));
        let by = self.function.as_integer(*by).filter(|_| self.is_read_of(*old, variable))?;
        let pace = match operator {
            BinaryOp::Add | BinaryOp::Sub if is_exact && by != 0 => Pace::Counted,
            BinaryOp::Mul if is_exact && by >= 2 && self.is_positive(variable) => Pace::Brief,
            BinaryOp::Div if by >= 2 && self.is_positive(variable) => Pace::Brief,
            BinaryOp::Shr if (1..8).contains(&by) && self.is_positive(variable) => Pace::Brief,
            _ => return None,
        };
        let writes = self.body.walk().filter(|it| it.op.written(self.function).contains(&variable));
        (self.function[variable].is_variable() && writes.count() == 1).then_some(pace)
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
