//! Removes the checks that cannot fail, and marks the arithmetic that cannot wrap.

use foldhash::HashMap;

use crate::analysis::range::{Condition, Context, Polynomial, Purpose, Ranges};
use crate::ir::{BinaryOp, Edge, For, Function, Index, Instruction, Op, Origin, Value};
use crate::types::{Constant, Formula, Type};

/// Proves what it can of one stage, in which the `given` formulas hold.
///
/// With `settle` it may rely on launch conditions, which it returns. A branch whose outcome is known
/// is left with a constant condition, for simplifying to remove. A loop's bound that the host
/// can work out becomes a launch value, so that a schedule can depend on it.
pub fn prove(function: &mut Function, given: &[Formula], settle: bool) -> Vec<Formula> {
    let truths = [0, 1].map(|truth| function.constant(Constant::integer(Type::BOOL, truth)));
    let ranges = Ranges::of_stage(function, given, settle);
    let mut prover = Proof { function, ranges, truths, edges: HashMap::default() };
    let changes: Vec<_> = function.body.walk().map(|it| prover.improve(it)).collect();
    let conditions = prover.ranges.launch_conditions(given);
    let bounds = prover.launch_bounds();
    let bounds = bounds.into_iter().map(|(bound, it)| (bound, function.launch(Type::I32, it)));
    let bounds: HashMap<_, _> = bounds.collect();
    let mut changes = changes.into_iter();
    function.body.walk_mut(
        &mut |instruction| match (changes.next().flatten(), &mut instruction.op) {
            (Some(Change::Op(better)), op) => *op = better,
            (
                Some(Change::Condition(known)),
                Op::If { condition, .. } | Op::Check { condition, .. },
            ) => *condition = known,
            (_, Op::For(For { start, end, .. })) => {
                for bound in [start, end] {
                    *bound = bounds.get(bound).copied().unwrap_or(*bound);
                }
            }
            _ => {}
        },
    );
    function.rewrite(|builder, instruction| match instruction.op {
        Op::Check { condition, .. } if condition == truths[1] => {}
        _ => builder.push(instruction),
    });
    conditions
}

enum Change {
    Op(Op),
    Condition(Value),
}

struct Proof<'f> {
    function: &'f Function,
    ranges: Ranges<'f>,
    /// The constants `false` and `true`.
    truths: [Value; 2],
    /// Whether indices with an edge mode are inside. A stencil asks of each many times, mostly in vain.
    edges: HashMap<(Context, Condition), bool>,
}

impl Proof<'_> {
    fn improve(&mut self, instruction: &Instruction) -> Option<Change> {
        use BinaryOp::{Add, Div, Mul, Rem, Shl, Shr, Sub};
        let context = self.ranges.context(instruction);
        match instruction.op {
            Op::Binary(op @ (Add | Sub | Mul | Div | Rem | Shl | Shr), a, b) => {
                self.ranges.is_exact(instruction.result?).then_some(Change::Op(Op::Exact(op, a, b)))
            }
            // The extent of a view such as `x[..n]` is `max(n, 0)`, which would hide `n` from the rules.
            Op::Binary(BinaryOp::Max, a, b) if self.function.ty(a) == Type::I32 => {
                let is_greater = Condition::Natural(self.ranges.form(a) - self.ranges.form(b));
                self.ranges.prover.holds(context, &is_greater).then_some(Change::Op(Op::Copy(a)))
            }
            Op::Check { condition, .. } => {
                let condition = self.ranges.condition(condition);
                self.ranges
                    .ensure(context, &condition, Purpose::Check)
                    .then_some(Change::Condition(self.truths[1]))
            }
            Op::If { condition, .. } => {
                let condition = self.ranges.condition(condition);
                let outcome = [!condition.clone(), condition]
                    .iter()
                    .position(|it| self.ranges.prover.holds(context, it));
                Some(Change::Condition(self.truths[outcome?]))
            }
            Op::Extract { vector, .. } | Op::Insert { vector, .. } => {
                let mut op = instruction.op.clone();
                if let Op::Extract { lane, .. } | Op::Insert { lane, .. } = &mut op {
                    self.index(
                        instruction,
                        lane,
                        i128::from(self.function.ty(vector).lanes - 1).into(),
                    );
                }
                Some(Change::Op(op))
            }
            _ => {
                let extents = &self.function
                    [instruction.op.access().filter(|it| !it.is_inside())?.object]
                    .extents;
                let mut op = instruction.op.clone();
                let mut length = self.function.elements_touched(instruction);
                for (index, &extent) in op.access_mut()?.indices.iter_mut().zip(extents).rev() {
                    let last = self.ranges.form(extent) - i128::from(length);
                    self.index(instruction, index, last);
                    length = 1;
                }
                Some(Change::Op(op))
            }
        }
    }

    /// The bounds of loops that are computed, though only from what the host knows.
    fn launch_bounds(&mut self) -> Vec<(Value, Formula)> {
        let loops = self.function.body.walk().filter(|it| matches!(it.op, Op::For(_)));
        let bounds = loops.flat_map(|it| it.op.values()).copied();
        let computed = bounds.filter(|&bound| self.function[bound].origin == Origin::Computed);
        computed.filter_map(|bound| Some((bound, self.ranges.formula(bound)?))).collect()
    }

    /// An edge mode is there to be used, so no launch condition is spent on ruling it out.
    fn index(&mut self, instruction: &Instruction, index: &mut Index, last: Polynomial) {
        let context = self.ranges.context(instruction);
        let inside = Condition::between(0, &self.ranges.form(index.value), last);
        let is_inside = match index.edge {
            Edge::Inside => true,
            Edge::Fault => self.ranges.ensure(context, &inside, Purpose::Check),
            _ => {
                let prove =
                    |(_, inside): &(_, _)| self.ranges.prover.plainly_holds(context, inside);
                *self.edges.entry((context, inside)).or_insert_with_key(prove)
            }
        };
        if is_inside {
            index.edge = Edge::Inside;
        }
    }
}
