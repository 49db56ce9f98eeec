//! The ranges of loops and reductions.
//!
//! The IR's loops count by one. A range with a `step` counts its turns from zero instead, and its
//! variable is worked out from the count, so no later pass has to know about steps.
//!
//! A step is kept as a direction and a positive size, since the analyses know nothing of a negative
//! divisor. One that is no constant must be positive, and its size is `max(step, 1)`.
//!
//! Whether the host runs a `for` among stages depends on its body, so its range is checked as the
//! device's, with what the host would need kept beside it.

use std::collections::HashSet;
use std::mem;

use super::body::Body;
use super::jump::FrameKind;
use super::{Checked, DefinitionKind, Reported, all};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Access, BinaryOp, Block, Builder, Comparison, For, ForKind, Op, Renaming, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Expression, Range};
use crate::types::{Formula, Operator, Scalar, Type};

/// Who works out a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    Device,
    Host,
    /// The host, if the loop turns out to hold stages.
    Either,
}

/// A range as written.
#[derive(Clone, Copy)]
pub struct Ends {
    pub start: Value,
    pub end: Value,
    pub step: Option<Value>,
}

/// One range of a loop nest.
pub struct Level {
    /// Works out the bounds.
    prelude: Block,
    pub index: Value,
    pub bounds: Checked<Bounds>,
    /// Starts each turn by working out `variable`, if that is not simply the index.
    opening: Block,
    variable: Value,
    runner: Runner,
    /// The same range for the host, if that may run it and can.
    on_host: Option<HostRange>,
}

struct HostRange {
    bounds: Bounds,
    index: Formula,
    variable: Formula,
    may_wrap: bool,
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
    pub fn levels(&mut self, ranges: &'t [Range], runner: Runner) -> Vec<Level> {
        self.refuse_repeated_variables(ranges);
        self.depth += ranges.len();
        ranges.iter().map(|range| self.level(range, runner)).collect()
    }

    pub fn refuse_repeated_variables(&mut self, ranges: &[Range]) {
        for (position, Range { variable: name, .. }) in ranges.iter().enumerate() {
            let earlier = ranges[..position].iter().find(|it| it.variable.text == name.text);
            if let Some(earlier) = earlier.filter(|_| name.text != "_") {
                self.program.duplicate(name, earlier.variable.span);
            }
        }
    }

    fn level(&mut self, range: &'t Range, runner: Runner) -> Level {
        let (name, mut ends) = (&range.variable, Err(Reported));
        let (mut prelude, _) = self.framed(FrameKind::Head, name.span, |body| {
            ends = body.ends(range, |body, part| match runner {
                Runner::Host => body.launch_size(part, "the range of a top-level `forall`"),
                Runner::Device | Runner::Either => body.typed(part, Type::I32),
            });
        });
        let may_move = runner == Runner::Either && prelude.walk().all(|it| it.op.is_pure());
        let on_host = ends.ok().filter(|_| may_move).and_then(|ends| self.host_range(range, ends));
        let (rest, bounds) = self.nested(|body| {
            body.at(range.span());
            ends.map(|ends| match runner {
                Runner::Host => body.launch_bounds(ends, range.is_inclusive),
                Runner::Device | Runner::Either => body.device_bounds(ends, range.is_inclusive),
            })
        });
        prelude.instructions.extend(rest.instructions);

        // A schedule's hints find the loop by this name.
        let index = self.ir.computed(Type::I32, Some(name.text.clone()));
        let (opening, variable) = self
            .nested(|body| bounds.map_or(index, |it| it.variable(body.at(range.span()), index)));
        if let Ok(Bounds { start, end, .. }) = bounds {
            self.learn_range(index, start, end);
        }
        if let Some(host) = &on_host {
            self.recipes
                .variables
                .extend([(index, host.index.clone()), (variable, host.variable.clone())]);
            self.recipes.wrapping.extend(host.may_wrap.then_some(variable));
        }
        self.bind_value(name, Ok(variable), DefinitionKind::LoopVariable);
        Level { prelude, index, bounds, opening, variable, runner, on_host }
    }

    fn host_range(&mut self, range: &Range, ends: Ends) -> Option<HostRange> {
        let mut at_launch = |value| {
            let formula = self.unfold(value).ok()?;
            Some(self.ir.launch(Type::I32, formula))
        };
        let (start, end) = (at_launch(ends.start)?, at_launch(ends.end)?);
        let step = ends.step.map_or(Some(None), |step| at_launch(step).map(Some))?;
        let bounds = self.launch_bounds(Ends { start, end, step }, range.is_inclusive);
        let suffix = if step.is_some() { ".turn" } else { "" };
        let index = Formula::name(self.host_name(&format!("{}{suffix}", range.variable.text)));
        let variable = bounds.steps.map_or(index.clone(), |steps| {
            let [first, size] = [steps.first, steps.size].map(|it| self.known_at_launch(it));
            let direction = if steps.is_downwards { Operator::Sub } else { Operator::Add };
            first.apply(direction, index.clone().apply(Operator::Mul, size))
        });
        let may_wrap =
            [ends.start, ends.end].into_iter().chain(ends.step).any(|it| self.may_wrap(it));
        Some(HostRange { bounds, index, variable, may_wrap })
    }

    fn launch_bounds(&mut self, Ends { start, mut end, step }: Ends, is_inclusive: bool) -> Bounds {
        if is_inclusive {
            let onwards = if self.is_downwards(step) { Operator::Sub } else { Operator::Add };
            let past = self.known_at_launch(end).apply(onwards, 1);
            end = self.ir.launch(Type::I32, past);
        }
        let Some(step) = step else { return Bounds { start, end, steps: None } };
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
        Bounds { start: self.ir.i32(0), end: turns, steps: Some(Steps { size, ..steps }) }
    }

    fn known_at_launch(&self, size: Value) -> Formula {
        self.ir.as_formula(size).expect("the host's ranges are made of launch values")
    }

    fn device_bounds(&mut self, Ends { start, end, step }: Ends, is_inclusive: bool) -> Bounds {
        let end = self.exclusive_end(end, is_inclusive, step);
        let Some(step) = step else { return Bounds { start, end, steps: None } };
        let steps = Steps::new(&mut self.ir, start, step);
        let (length, size) = (length(&mut self.ir, steps.ends(end)), self.positive(steps.size));
        let turns = self.ir.ceil_div(length, size);
        Bounds { start: self.ir.i32(0), end: turns, steps: Some(Steps { size, ..steps }) }
    }

    /// The start, the end and any step, each as `check` gives it.
    pub fn ends(
        &mut self,
        range: &'t Range,
        mut check: impl FnMut(&mut Self, &'t Expression) -> Checked<Value>,
    ) -> Checked<Ends> {
        let (start, end) = (check(self, &range.start), check(self, &range.end));
        let step = range.step.as_ref().map(|step| self.step(step, check));
        Ok(Ends { start: start?, end: end?, step: step.transpose()? })
    }

    pub fn step(
        &mut self,
        step: &'t Expression,
        check: impl FnOnce(&mut Self, &'t Expression) -> Checked<Value>,
    ) -> Checked<Value> {
        let value = check(self, step)?;
        match self.ir.as_integer(value) {
            None if self.is_draft => _ = self.program.variable_steps.insert(step.span),
            // It is the call that makes this a constant, which changes nothing of its meaning.
            Some(..=0) if self.program.variable_steps.contains(&step.span) => {
                let (constant, zero) = (Box::new(self.known_at_launch(value)), Box::new(0.into()));
                return Ok(self
                    .ir
                    .launch(Type::I32, Formula::Apply(Operator::Min, constant, zero)));
            }
            Some(0) => {
                let label = "the loop would never end";
                return Err(self.fail(Code::Size, "a step cannot be zero", step.span, label));
            }
            _ => {}
        }
        Ok(value)
    }

    pub fn is_downwards(&self, step: Option<Value>) -> bool {
        step.and_then(|step| self.ir.as_integer(step)).is_some_and(|step| step < 0)
    }

    /// What a range stops before.
    pub fn exclusive_end(&mut self, end: Value, is_inclusive: bool, step: Option<Value>) -> Value {
        if !is_inclusive {
            return end;
        }
        let (test, last, onwards) = match self.is_downwards(step) {
            true => (Operator::Gt, i32::MIN, Operator::Sub),
            false => (Operator::Lt, i32::MAX, Operator::Add),
        };
        let [last, one] = [last, 1].map(|it| self.ir.i32(it));
        let condition = self.arithmetic(test, end, last);
        self.check(condition, Fault::InclusiveEnd, [end, last]);
        self.arithmetic(onwards, end, one)
    }

    /// The size of a step that is not a negative constant.
    pub fn positive(&mut self, step: Value) -> Value {
        if self.ir.as_constant(step).is_some() {
            return step;
        }
        let one = self.ir.i32(1);
        let condition = self.ir.compare(Comparison::Ge, step, one);
        self.check(condition, Fault::Step, [step, one]);
        self.arithmetic(Operator::Max, step, one)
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
            let bounds = level.bounds?;
            (body, ()) = self.nested(|this| {
                this.repeat(level, bounds, kind(depth), body);
                if depth > 0 {
                    after(this);
                }
            });
        }
        self.ir.append(body);
        Ok(())
    }

    fn repeat(
        &mut self,
        level: Level,
        Bounds { start, end, .. }: Bounds,
        kind: ForKind,
        mut body: Block,
    ) {
        let Level { prelude, index, opening, variable, runner, on_host, .. } = level;
        let holds_stages = runner == Runner::Either && self.ir.has_stages(&body);
        let must_wrap = |host: &HostRange| {
            host.may_wrap && self.is_ordinary_loop(&body, &host.index.to_string())
        };
        match on_host {
            Some(host) if holds_stages && !must_wrap(&host) => {
                let mut renaming =
                    Renaming::replacing(variable, self.ir.launch(Type::I32, host.variable));
                let (counter, Bounds { start, end, .. }) =
                    (self.ir.launch(Type::I32, host.index), host.bounds);
                renaming.values.entry(index).or_insert(counter);
                let (kind, body) = (ForKind::Stages, renaming.renamed(&body));
                return self.ir.run(Op::For(For {
                    kind,
                    index: counter,
                    start,
                    end,
                    step: 1,
                    body,
                }));
            }
            Some(host) => _ = self.host_names.remove(&host.index.to_string()),
            None => {}
        }
        body.instructions.splice(..0, opening.instructions);
        self.ir.append(prelude);
        if !holds_stages {
            return self.ir.run(Op::For(For { kind, index, start, end, step: 1, body }));
        }
        // Only the device knows this range, so it counts, and the host asks whether to go on.
        let next = self.ir.variable("turn", start);
        let body = self.ir.block(|ir| {
            ir.define(index, Op::Load(Access::variable(next)));
            let is_over = ir.compare(Comparison::Ge, index, end);
            ir.when(is_over, |ir| ir.run(Op::Break));
            let one = ir.i32(1);
            let following = ir.binary(BinaryOp::Add, index, one);
            ir.assign(next, following);
            ir.append(body);
        });
        self.ir.run(Op::Loop(body));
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
