//! One walk over a function, following its branches, loops and variables.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::demand::Demand;
use super::interval::Interval;
use super::prover::{FRUGAL, GENEROUS};
use super::variables::Guesses;
use super::{Condition, Context, Polynomial, Ranges};
use crate::builtin::Effect;
use crate::ir::{Accumulation, Block, For, ForKind, Instruction, Object, Op, Value};
use crate::types::{Formula, Operator, Scalar, Type};

pub struct Flow<'a, 'f> {
    ranges: &'a mut Ranges<'f>,
    guesses: &'a mut Guesses,
    /// What each of the loops around writes, outermost first. A launch counts as a loop.
    loops: Vec<HashSet<Object>>,
    /// The first value of each integer variable, and the present one where it is known.
    initial: HashMap<Object, Polynomial>,
    current: HashMap<Object, Polynomial>,
    /// The results of reductions, which the data may keep far from their bounds.
    reduced: HashSet<Object>,
    /// The operands of folds, which a schedule may give values that the serial loop never would.
    operands: HashSet<Object>,
    /// What each work-item function gives in each dimension of the launch around.
    work_items: HashMap<(&'static str, i128), Polynomial>,
}

/// Finds the first of the values that are computed in the same way from the same things.
#[derive(Default)]
pub struct Numbering {
    first: HashMap<Value, Value>,
    computations: HashMap<(Type, Op, usize), Value>,
    /// Goes up whenever an object may have changed.
    versions: HashMap<Object, usize>,
}

impl Numbering {
    pub fn first(&self, value: Value) -> Value {
        self.first.get(&value).copied().unwrap_or(value)
    }

    fn number(&mut self, result: Value, ty: Type, mut op: Op) {
        op.values_mut().into_iter().for_each(|value| *value = self.first(*value));
        let version = op.access().and_then(|access| self.versions.get(&access.object)).copied();
        let first = match op {
            Op::Copy(original) => original,
            op => *self.computations.entry((ty, op, version.unwrap_or(0))).or_insert(result),
        };
        self.first.insert(result, first);
    }
}

impl<'a, 'f> Flow<'a, 'f> {
    pub fn new(ranges: &'a mut Ranges<'f>, guesses: &'a mut Guesses) -> Self {
        let (loops, initial, current, reduced, work_items) = Default::default();
        let folds = ranges.function.body.walk().filter(|it| it.as_fold().is_some());
        let operands = folds.flat_map(|it| it.op.objects()).copied().collect();
        Self { ranges, guesses, loops, initial, current, reduced, operands, work_items }
    }

    /// Walks a sequence of stages. The host works out in 32 bits the ranges of each `forall` that no
    /// jump can skip, so no step of them wraps, even where the code before it repeats that step.
    pub fn stages(&mut self, block: &Block, mut context: Context) {
        let function = self.ranges.function;
        let mut steps = Vec::new();
        for mut instruction in block.instructions.iter().take_while(|it| !it.escapes()) {
            while let Op::For(repeat) = &instruction.op
                && repeat.kind.is_parallel()
                && let (Some(start), Some(end)) =
                    (function.as_formula(repeat.start), function.as_formula(repeat.end))
            {
                steps.extend([start, end]);
                let [inner] = &repeat.body.instructions[..] else { break };
                instruction = inner;
            }
        }
        let mut seen = HashSet::default();
        while let Some(step) = steps.pop() {
            if let Formula::Apply(_, a, b) = &step
                && seen.insert(step.clone())
            {
                let value = self.ranges.prover.atoms.polynomial(&step);
                let (least, greatest) = Scalar::I32.limits();
                context = self
                    .ranges
                    .prover
                    .assume(context, &Condition::between(least, &value, greatest));
                steps.extend([(**a).clone(), (**b).clone()]);
            }
        }
        self.block(block, context);
    }

    fn block(&mut self, block: &Block, mut context: Context) {
        for instruction in &block.instructions {
            self.ranges.contexts.insert(instruction, context);
            let demand = instruction.result.and_then(|result| self.ranges.demands.get(&result));
            self.ranges.prover.allowance =
                if demand == Some(&Demand::Checked) { GENEROUS } else { FRUGAL };
            if let Some(result) = instruction.result {
                self.place(result, &instruction.op);
            }
            match &instruction.op {
                Op::If { condition, then, otherwise } => {
                    context = self.branch(instruction, *condition, [then, otherwise], context);
                }
                Op::For(repeat) => self.within(&repeat.body, |flow| {
                    let inside = flow.enter(repeat, context);
                    match repeat.kind {
                        ForKind::Stages => flow.stages(&repeat.body, inside),
                        _ => flow.block(&repeat.body, inside),
                    }
                }),
                Op::Loop(body) => self.within(body, |flow| flow.block(body, context)),
                Op::Launch { global, local, body } => self.within(body, |flow| {
                    let inside = flow.launch(global, local.as_deref(), context);
                    flow.block(body, inside);
                }),
                _ => self.plain(instruction, context),
            }
        }
    }

    /// Works out which loops can change a value, and whether it repeats an earlier one.
    fn place(&mut self, result: Value, op: &Op) {
        let own = match op {
            Op::Load(access) => Some(self.writer_depth(access.object)),
            Op::Builtin(builtin, _) if builtin.effect() == Effect::WorkItem => None,
            Op::Builtin(builtin, _) if builtin.effect() == Effect::ImageRead => Some(0),
            _ => op.is_pure().then_some(0),
        };
        let operands = op.values().into_iter().map(|&value| self.ranges.depth(value));
        let depth = operands.fold(own.unwrap_or(self.loops.len()), usize::max);
        self.ranges.depths.insert(result, depth);
        if let (Some(_), Some(numbering)) = (own, &mut self.ranges.numbering) {
            numbering.number(result, self.ranges.function.ty(result), op.clone());
        }
    }

    fn writer_depth(&self, object: Object) -> usize {
        self.loops.iter().rposition(|written| written.contains(&object)).map_or(0, |at| at + 1)
    }

    fn plain(&mut self, instruction: &Instruction, context: Context) {
        let function = self.ranges.function;
        let written = instruction.op.written(function);
        self.forget(&written);
        match (&instruction.op, instruction.result) {
            (Op::Declare { object, initial: Some(initial) }, _) => {
                let data = &function[*object];
                if data.is_variable()
                    && data.element.scalar.is_integer()
                    && !data.element.is_vector()
                    && !self.operands.contains(object)
                {
                    self.initial.insert(*object, self.ranges.form(*initial));
                    self.assign(*object, *initial, context);
                }
            }
            (Op::Store(place, value), _) if self.initial.contains_key(&place.object) => {
                self.assign(place.object, *value, context);
            }
            (Op::Accumulate(step), _) => self.accumulate(step, context),
            (Op::Load(place), Some(result)) if self.initial.contains_key(&place.object) => {
                let form = self.read(place.object);
                self.ranges.forms.insert((result, 0), form);
            }
            (op @ Op::Builtin(builtin, _), Some(result))
                if builtin.effect() == Effect::WorkItem =>
            {
                let dimension = op.values().first().and_then(|&&it| function.as_integer(it));
                let known = dimension.and_then(|it| self.work_items.get(&(builtin.name(), it)));
                self.ranges.forms.extend(known.map(|form| ((result, 0), form.clone())));
            }
            (op, result) => {
                written.iter().for_each(|&variable| self.guesses.refute_all(variable));
                if let Some(result) = result {
                    self.ranges.evaluate(result, op, context);
                }
            }
        }
    }

    /// A field that picks among values keeps to any trend that they all keep to.
    fn accumulate(&mut self, step: &Accumulation, context: Context) {
        for (field, (&variable, &value)) in step.variables.iter().zip(&step.values).enumerate() {
            if step.combiner.picks(field) && self.initial.contains_key(&variable) {
                self.assign(variable, value, context);
            } else {
                self.guesses.refute_all(variable);
            }
        }
        self.forget(&step.variables);
        self.reduced.extend(&step.variables);
    }

    fn assign(&mut self, variable: Object, value: Value, context: Context) {
        let form = self.ranges.form(value);
        for trend in self.guesses.standing(variable) {
            if !self.ranges.prover.is_natural(context, &trend.fact(&self.initial[&variable], &form))
            {
                self.guesses.refute(variable, trend);
            }
        }
        self.current.insert(variable, form);
    }

    fn read(&mut self, variable: Object) -> Polynomial {
        if let Some(form) = self.current.get(&variable) {
            return form.clone();
        }
        let (scalar, depth) =
            (self.ranges.function[variable].element.scalar, self.writer_depth(variable));
        let atoms = &mut self.ranges.prover.atoms;
        let atom = atoms.unknown(Interval::of(scalar), depth);
        let trends = self.guesses.rely_on(variable).into_iter();
        atoms[atom].facts =
            trends.map(|it| it.fact(&self.initial[&variable], &atom.into())).collect();
        atoms[atom].is_loose = self.reduced.contains(&variable);
        self.current.insert(variable, atom.into());
        atom.into()
    }

    fn forget<'o>(&mut self, objects: impl IntoIterator<Item = &'o Object>) {
        for object in objects {
            self.current.remove(object);
            if let Some(numbering) = &mut self.ranges.numbering {
                *numbering.versions.entry(*object).or_default() += 1;
            }
        }
    }

    /// Gives the context after the `if`, which knows the condition if only one arm gets there.
    fn branch(
        &mut self,
        whole: &Instruction,
        condition: Value,
        arms: [&Block; 2],
        context: Context,
    ) -> Context {
        let function = self.ranges.function;
        let condition = self.ranges.condition(condition);
        let written = whole.walk().flat_map(|inner| inner.op.written(function));
        let variables = written.unique().filter(|it| self.initial.contains_key(it)).collect_vec();
        let before = variables.iter().map(|&variable| self.read(variable)).collect_vec();
        let [then, otherwise] =
            [(arms[0], condition.clone()), (arms[1], !condition.clone())].map(|(arm, holds)| {
                self.current.extend(variables.iter().copied().zip(before.iter().cloned()));
                let inside = self.ranges.prover.branch(context, &holds);
                self.block(arm, inside);
                (inside, variables.iter().map(|&variable| self.read(variable)).collect_vec())
            });
        let (taken, after) = match arms.map(Block::falls_through) {
            [true, true] => (condition, context),
            [true, false] => (Condition::constant(true), then.0),
            [false, _] => (Condition::constant(false), otherwise.0),
        };
        for (variable, a, b) in itertools::izip!(variables, then.1, otherwise.1) {
            self.current.insert(variable, self.ranges.prover.atoms.choice(&taken, a, b));
        }
        let [a, b] = arms.map(|arm| arm.result);
        if let (Some(result), Some(a), Some(b)) = (whole.result, a.or(b), b.or(a)) {
            self.ranges.choose(result, &taken, a, b);
        }
        after
    }

    /// Walks the body of a loop, before and after which nothing is known of what it writes.
    fn within(&mut self, body: &Block, walk: impl FnOnce(&mut Self)) {
        let function = self.ranges.function;
        let written: HashSet<_> =
            body.walk().flat_map(|inner| inner.op.written(function)).collect();
        self.forget(&written);
        self.loops.push(written);
        walk(self);
        let written = self.loops.pop().expect("it was pushed above");
        self.forget(&written);
    }

    fn enter(&mut self, repeat: &For, context: Context) -> Context {
        let (start, last) = (self.ranges.form(repeat.start), self.ranges.form(repeat.end) - 1);
        let mut known = Condition::Natural(&last - &start);
        if repeat.kind == ForKind::Stages {
            let index = self.ranges.form(repeat.index);
            known =
                known.and(Condition::Natural(&index - start)).and(Condition::Natural(last - index));
        } else {
            let index = self.index(start, last, repeat.body.jumps(&Op::Break));
            self.ranges.forms.insert((repeat.index, 0), index);
            self.ranges.depths.insert(repeat.index, self.loops.len());
        }
        let known = known.and(self.ranges.fits(repeat.end));
        self.ranges.prover.assume(context, &known)
    }

    /// A new atom that the innermost loop takes from `first` to `last`, unless it ends early.
    fn index(&mut self, first: Polynomial, last: Polynomial, may_end_early: bool) -> Polynomial {
        let atoms = &mut self.ranges.prover.atoms;
        let (least, greatest) = Scalar::I32.limits();
        let least = atoms.interval(&first).least.max(least);
        let greatest = atoms.interval(&last).greatest.min(greatest - 1).max(least);
        let atom = atoms.unknown(Interval::new(least, greatest), self.loops.len());
        atoms[atom].facts = vec![-first + atom, last - atom];
        atoms[atom].is_loose = may_end_early;
        atom.into()
    }

    fn launch(&mut self, global: &[Value], local: Option<&[u32]>, mut context: Context) -> Context {
        self.work_items.clear();
        for (dimension, &size) in global.iter().enumerate() {
            let mut size = self.ranges.form(size);
            context = self.ranges.prover.assume(context, &Condition::Natural(&size - 1));
            let mut counts = Vec::new();
            if let Some(local) = local {
                let local = i128::from(local[dimension]).into();
                let groups = self.ranges.prover.atoms.apply(Operator::CeilDiv, &size, &local);
                size = &groups * &local;
                counts = vec![
                    ("get_local_size", "get_local_id", local),
                    ("get_num_groups", "get_group_id", groups),
                ];
            }
            // The host refuses a launch whose rounded size does not fit.
            context = self
                .ranges
                .prover
                .assume(context, &Condition::Natural(-&size + i128::from(i32::MAX)));
            counts.push(("get_global_size", "get_global_id", size));
            for (count_name, id_name, count) in counts {
                let id = self.index(0.into(), &count - 1, false);
                self.work_items.insert((id_name, dimension as i128), id);
                self.work_items.insert((count_name, dimension as i128), count);
            }
        }
        context
    }
}
