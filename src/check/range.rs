//! The ranges of loops and reductions.
//!
//! The IR's loops count by one. A range with a `step` counts its turns from zero instead, and its
//! variable is worked out from the count, so no later pass has to know about steps.
//!
//! A step is kept as a direction and a positive size, since the analyses know nothing of a negative
//! divisor. One that is no constant must be positive, and its size is `max(step, 1)`.

use std::collections::HashSet;
use std::mem;

use super::body::Body;
use super::jump::FrameKind;
use super::{Checked, DefinitionKind, Reported, all};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{BinaryOp, Block, Builder, Comparison, For, ForKind, Op, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Expression, Range};
use crate::types::{Formula, Operator, Scalar, Type};

/// One range of a loop nest.
pub struct Level {
    /// Works out the bounds.
    prelude: Block,
    pub index: Value,
    pub bounds: Checked<Bounds>,
    /// Starts each turn by working out `variable`, if that is not simply the index.
    opening: Block,
    variable: Value,
}

/// What a loop's index runs through.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub start: Value,
    pub end: Value,
    steps: Option<Steps>,
}

/// A range with a `step`, whose variable is `first ± index * size`.
#[derive(Clone, Copy)]
struct Steps {
    first: Value,
    size: Value,
    is_downwards: bool,
}

impl Bounds {
    /// The value of the range's variable at an index, or at each lane of one.
    pub fn variable(&self, ir: &mut Builder, index: Value) -> Value {
        let Some(Steps { first, size, is_downwards }) = self.steps else { return index };
        let [first, size] = [first, size].map(|value| ir.splat(value, ir.ty(index).lanes));
        let distance = ir.binary(BinaryOp::Mul, index, size);
        ir.binary(if is_downwards { BinaryOp::Sub } else { BinaryOp::Add }, first, distance)
    }
}

impl Steps {
    fn new(ir: &mut Builder, first: Value, step: Value) -> Self {
        match ir.as_integer(step) {
            // No range is long enough to tell the least step from the next.
            Some(step @ ..0) => {
                Self { first, size: ir.i32((step as i32).saturating_neg()), is_downwards: true }
            }
            _ => Self { first, size: step, is_downwards: false },
        }
    }

    /// The range's two ends, the lower first unless it is empty.
    fn ends(self, end: Value) -> [Value; 2] {
        if self.is_downwards { [end, self.first] } else { [self.first, end] }
    }
}

impl<'t> Body<'_, 't> {
    /// Checks ranges and binds their variables, in the caller's scope.
    pub fn levels(&mut self, ranges: &'t [Range], at_launch: bool) -> Vec<Level> {
        let levels = ranges.iter().enumerate().map(|(position, range)| {
            let name = &range.variable;
            let earlier = ranges[..position].iter().find(|it| it.variable.text == name.text);
            if let Some(earlier) = earlier.filter(|_| name.text != "_") {
                self.program.duplicate(name, earlier.variable.span);
            }
            let mut bounds = Err(Reported);
            let (prelude, _) = self.framed(FrameKind::Head, name.span, |body| {
                bounds = match at_launch {
                    true => body.launch_bounds(range, "the range of a top-level `forall`"),
                    false => body.device_bounds(range),
                };
            });
            // A schedule's hints find the loop by this name.
            let index = self.ir.computed(Type::I32, Some(name.text.clone()));
            let (opening, variable) = self.nested(|body| {
                bounds.map_or(index, |bounds| bounds.variable(body.at(range.span()), index))
            });
            self.bind_value(name, Ok(variable), DefinitionKind::LoopVariable);
            Level { prelude, index, bounds, opening, variable }
        });
        levels.collect()
    }

    /// Checks a stage loop's range and binds its variable. Gives the loop's index and bounds.
    pub fn stage_range(&mut self, range: &'t Range) -> (Value, Checked<Bounds>) {
        let (name, bounds) = (&range.variable, self.launch_bounds(range, "a stage loop's range"));
        let suffix = if range.step.is_some() { ".turn" } else { "" };
        let count = Formula::name(self.host_name(&format!("{}{suffix}", name.text)));
        let index = self.ir.launch(Type::I32, count.clone());
        let variable = bounds.ok().and_then(|bounds| bounds.steps).map_or(index, |steps| {
            let [first, size] = [steps.first, steps.size].map(|it| self.known_at_launch(it));
            let direction = if steps.is_downwards { Operator::Sub } else { Operator::Add };
            self.ir.launch(Type::I32, first.apply(direction, count.apply(Operator::Mul, size)))
        });
        self.bind_value(name, Ok(variable), DefinitionKind::LoopVariable);
        (index, bounds)
    }

    fn launch_bounds(&mut self, range: &'t Range, what: &str) -> Checked<Bounds> {
        let (start, end, step) = self.parts(range, |body, part| body.launch_size(part, what))?;
        let Some(step) = step else { return Ok(Bounds { start, end, steps: None }) };
        let steps = Steps::new(&mut self.ir, start, step);
        let [from, to] = steps.ends(end).map(|value| self.known_at_launch(value));
        let by = self.known_at_launch(steps.size);
        // The host refuses a zero divisor, and thus a step that is not positive.
        let [divisor, size] = [0, 1].map(|least| match by {
            Formula::Constant(_) => by.clone(),
            _ => by.clone().apply(Operator::Max, least),
        });
        let turns = to.apply(Operator::Sub, from).apply(Operator::CeilDiv, divisor);
        let [turns, size] = [turns, size].map(|formula| self.ir.launch(Type::I32, formula));
        Ok(Bounds { start: self.ir.i32(0), end: turns, steps: Some(Steps { size, ..steps }) })
    }

    fn known_at_launch(&self, size: Value) -> Formula {
        self.ir.as_formula(size).expect("`launch_size` gave it")
    }

    fn device_bounds(&mut self, range: &'t Range) -> Checked<Bounds> {
        let (start, end, step) = self.parts(range, |body, part| body.typed(part, Type::I32))?;
        let Some(step) = step else { return Ok(Bounds { start, end, steps: None }) };
        let ir = self.at(range.span());
        let steps = Steps::new(ir, start, step);
        let (length, size) = (length(ir, steps.ends(end)), positive(ir, steps.size));
        let turns = ir.ceil_div(length, size);
        Ok(Bounds { start: ir.i32(0), end: turns, steps: Some(Steps { size, ..steps }) })
    }

    /// The start, the end and any step, each as `check` gives it.
    fn parts(
        &mut self,
        range: &'t Range,
        mut check: impl FnMut(&mut Self, &'t Expression) -> Checked<Value>,
    ) -> Checked<(Value, Value, Option<Value>)> {
        let (start, end) = (check(self, &range.start), check(self, &range.end));
        let step = range.step.as_ref().map(|step| {
            let value = check(self, step)?;
            if self.ir.as_integer(value) == Some(0) {
                let label = "the loop would never end";
                return Err(self.fail(Code::Size, "a step cannot be zero", step.span, label));
            }
            Ok(value)
        });
        Ok((start?, end?, step.transpose()?))
    }

    /// Lets the loops of a `forall` nest directly: appends all their bounds now, and gives the body
    /// with all their variables at its start.
    pub fn make_rectangular(
        &mut self,
        levels: &mut [Level],
        ranges: &[Range],
        body: Block,
    ) -> Checked<Block> {
        let variables: HashSet<_> = levels.iter().map(|level| level.variable).collect();
        all(levels.iter().zip(ranges).map(|(level, range)| {
            let Bounds { start, end, .. } = level.bounds?;
            if !level.prelude.uses().chain([start, end]).any(|used| variables.contains(&used)) {
                return Ok(());
            }
            let message = "the ranges of one `forall` cannot use its variables";
            Err(self.report(
                Diagnostic::new(Code::Misplaced, message)
                    .label(range.span(), "this depends on an earlier range")
                    .hint("put this range in an inner `forall`"),
            ))
        }))?;
        levels.iter_mut().for_each(|level| _ = self.ir.append(mem::take(&mut level.prelude)));
        Ok(self.ir.block(|ir| {
            levels.iter_mut().for_each(|level| _ = ir.append(mem::take(&mut level.opening)));
            ir.append(body);
        }))
    }

    /// Appends loops around `body`. `after` follows each loop that is within another.
    pub fn nest(
        &mut self,
        levels: Vec<Level>,
        mut body: Block,
        kind: impl Fn(usize) -> ForKind,
        after: impl Fn(&mut Self),
    ) -> Checked<()> {
        for (depth, level) in levels.into_iter().enumerate().rev() {
            let Level { prelude, index, bounds, opening, .. } = level;
            let Bounds { start, end, .. } = bounds?;
            body.instructions.splice(..0, opening.instructions);
            (body, ()) = self.nested(|this| {
                this.ir.append(prelude);
                this.ir.run(Op::For(For { kind: kind(depth), index, start, end, step: 1, body }));
                if depth > 0 {
                    after(this);
                }
            });
        }
        self.ir.append(body);
        Ok(())
    }
}

/// `end - start`, which must fit an `i32` with either sign.
fn length(ir: &mut Builder, [start, end]: [Value; 2]) -> Value {
    let [from, to] = [start, end].map(|value| ir.convert(value, Scalar::I64));
    let exact = ir.binary(BinaryOp::Sub, to, from);
    for (comparison, limit) in [(Comparison::Ge, -i32::MAX), (Comparison::Le, i32::MAX)] {
        let limit = ir.integer(Type::I64, limit);
        let condition = ir.compare(comparison, exact, limit);
        if ir.as_integer(condition) != Some(1) {
            ir.run(Op::Check { condition, fault: Fault::LongRange, details: None });
        }
    }
    ir.binary(BinaryOp::Sub, end, start)
}

fn positive(ir: &mut Builder, step: Value) -> Value {
    if ir.as_constant(step).is_some() {
        return step;
    }
    let one = ir.i32(1);
    let condition = ir.compare(Comparison::Ge, step, one);
    ir.run(Op::Check { condition, fault: Fault::Step, details: Some([step, one]) });
    ir.builtin("max", Type::I32, &[step, one])
}
