//! Runs all the dispatches of a loop of stages in one kernel, whose work-items stay until it ends.
//!
//! A CPU's driver takes longer to wake its threads for a small dispatch than they take to run it. Here
//! the work-items of the dispatches are tasks, numbered in order. Whoever is running takes a share of a
//! dispatch's tasks once all earlier ones are done. So it waits only for tasks that are under way, and
//! nothing relies on how many work-items the driver runs at once.
//!
//! OpenCL orders no memory between groups, so this is only for hardware whose atomics do.

use super::fusion::sharing;
use super::{Context, Dispatch, Role, Variant, fits};
use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::BinaryOp::{Add, Div, Max, Min, Sub};
use crate::ir::Comparison::{Eq, Ge};
use crate::ir::{
    Access, Builder, Edge, ForKind, Function, Instruction, Kernel, Object, ObjectData, ObjectKind,
    Op, Value,
};
use crate::transform::simplify;
use crate::transform::stage::scratch_of;
use crate::types::{Formula, Operator, Type};

/// The name of the variant.
pub const PERSISTENT: &str = "persistent";
/// More would only contend for the counters.
const WORKERS: i64 = 16;

/// A loop of stages, each with the one variant that it is to run.
pub struct Persistent<'a> {
    pub variable: &'a str,
    pub range: [&'a Formula; 2],
    pub members: Vec<Variant>,
    pub span: Span,
}

#[derive(Clone, Copy)]
enum Counter {
    Workers,
    Taken,
    Done,
}

impl Context {
    pub fn allows_persistence(self) -> bool {
        self.hardware().atomics_order_memory
    }
}

impl Persistent<'_> {
    /// `None` if some member cannot run as tasks, or changes with the turn in more than its code.
    pub fn variant(mut self) -> Option<Variant> {
        self.members.iter_mut().enumerate().for_each(|(number, it)| set_scratch_apart(it, number));
        let dispatches = || self.members.iter().flat_map(|it| &it.dispatches);
        if !self.members.iter().all(|it| self.may_join(it)) {
            return None;
        }
        let mut function = Function::new(&dispatches().next()?.kernel.function.name);
        let extents = vec![Builder::new(&mut function, self.span).i32(Counter::Done as i32 + 1)];
        let (name, kind, span) = ("tasks#counted".into(), ObjectKind::Scratch, self.span);
        let counters =
            function.add_object(ObjectData { name, kind, element: Type::I32, extents, span });
        let scratch = scratch_of(&function, counters);
        let clear = self.dispatch(Some(Role::Clear), function.clone(), 1, |builder| {
            builder.fill_with_zeros(counters, &ForKind::Serial);
        });
        let mut work = self.dispatch(None, function, WORKERS, |it| self.work(it, counters));
        work.kernel.register_bits = dispatches().filter_map(|it| it.kernel.register_bits).max();
        work.kernel.is_persistent = true;

        let [start, end] = self.range.map(Formula::clone);
        let counts = dispatches().map(|it| it.global[0].clone());
        let each_turn = counts.reduce(|a, b| a.apply(Operator::Add, b))?;
        let tasks = end.apply(Operator::Sub, start).apply(Operator::Mul, each_turn);
        let mut whole = Variant {
            name: PERSISTENT.into(),
            account: vec![format!(
                "one launch runs every turn's {} dispatches",
                dispatches().count()
            )],
            dispatches: vec![clear, work],
            scratch: vec![scratch],
            ..Variant::default()
        };
        for Variant { scratch, conditions, streams, assumptions, .. } in self.members {
            whole.scratch.extend(scratch);
            whole.conditions.extend(conditions);
            whole.streams.extend(streams);
            whole.assumptions.unit_strides |= assumptions.unit_strides;
        }
        whole.conditions.push(fits(tasks));
        Some(whole)
    }

    fn may_join(&self, member: &Variant) -> bool {
        let is_fixed = |formula: &Formula| !formula.mentions(self.variable);
        let is_task = |Dispatch { role, kernel, global }: &Dispatch| {
            let function = &kernel.function;
            let mut formulas = function.body.uses().filter_map(|it| function.as_formula(it));
            let objects = function.body.free_objects().into_iter();
            let mut extents = objects.flat_map(|it| &function[it].extents);
            let is_plain = |it: &Instruction| match &it.op {
                Op::Builtin(call, _) if call.effect() == Effect::WorkItem => is_own_number(&it.op),
                op => !matches!(op, Op::Return(_)),
            };
            // What these make, a host might keep between calls.
            !matches!(role, Some(Role::Pack | Role::Pad))
                && kernel.group.as_deref() == Some(&[1])
                && global.iter().all(is_fixed)
                && formulas.all(|it| is_fixed(&it) || it == Formula::name(self.variable))
                && extents.all(|&it| function.as_formula(it).is_some_and(|it| is_fixed(&it)))
                && function.body.walk().all(is_plain)
        };
        member.conditions.iter().all(is_fixed) && member.dispatches.iter().all(is_task)
    }

    fn dispatch(
        &self,
        role: Option<Role>,
        mut function: Function,
        items: i64,
        build: impl FnOnce(&mut Builder),
    ) -> Dispatch {
        let mut builder = Builder::new(&mut function, self.span);
        build(&mut builder);
        function.body = builder.finish();
        simplify(&mut function);
        Dispatch { role, kernel: Kernel::new(function, Some(vec![1])), global: vec![items.into()] }
    }

    fn work(&self, builder: &mut Builder, counters: Object) {
        let [zero, one] = [0, 1].map(|it| builder.i32(it));
        Counter::Workers.update(builder, counters, "atomic_add", &[one]);
        let passed = builder.variable("passed", zero);
        let [start, end] = self.range.map(|it| builder.launch(Type::I32, it.clone()));
        builder.repeat(self.variable, (start, end), 1, |builder, turn| {
            for dispatch in self.members.iter().flat_map(|it| &it.dispatches) {
                let count = builder.launch(Type::I32, dispatch.global[0].clone());
                let first = builder.read(passed);
                take_shares(builder, counters, first, count, |builder, task| {
                    self.run_task(builder, &dispatch.kernel.function, turn, task);
                });
                let last = builder.exact(Add, first, count);
                builder.assign(passed, last);
            }
        });
    }

    fn run_task(&self, builder: &mut Builder, code: &Function, turn: Value, task: Value) {
        let (mut renaming, variable) = (sharing(code, builder), Formula::name(self.variable));
        let turns = code.values().filter(|&it| code.as_formula(it).as_ref() == Some(&variable));
        for old in turns {
            renaming.values.insert(old, builder.convert(turn, code.ty(old).scalar));
        }
        let mut body = renaming.import(code, &code.body, builder);
        body.walk_mut(&mut |instruction| {
            if is_own_number(&instruction.op) {
                instruction.op = Op::Copy(task);
            }
        });
        builder.append(body);
    }
}

/// Runs shares of the `count` tasks from `first`, until all have been taken.
fn take_shares(
    builder: &mut Builder,
    counters: Object,
    first: Value,
    count: Value,
    run: impl FnOnce(&mut Builder, Value),
) {
    let (end, [zero, one]) = (builder.exact(Add, first, count), [0, 1].map(|it| builder.i32(it)));
    let look =
        |builder: &mut Builder, it: Counter| it.update(builder, counters, "atomic_add", &[zero]);
    let body = builder.block(|builder| {
        let from = look(builder, Counter::Taken);
        let is_over = builder.compare(Ge, from, end);
        builder.when(is_over, |builder| builder.run(Op::Break));
        let done = look(builder, Counter::Done);
        let is_ready = builder.compare(Ge, done, first);
        builder.when(is_ready, |builder| {
            let workers = look(builder, Counter::Workers);
            let workers = builder.binary(Max, workers, one);
            let last = builder.exact(Sub, count, one);
            let below = builder.exact(Div, last, workers);
            let (even, left) = (builder.exact(Add, below, one), builder.exact(Sub, end, from));
            let share = builder.binary(Min, even, left);
            let to = builder.exact(Add, from, share);
            let found = Counter::Taken.update(builder, counters, "atomic_cmpxchg", &[from, to]);
            let is_own = builder.compare(Eq, found, from);
            builder.when(is_own, |builder| {
                let [from, to] = [from, to].map(|it| builder.exact(Sub, it, first));
                builder.repeat("task", (from, to), 1, run);
                Counter::Done.update(builder, counters, "atomic_add", &[share]);
            });
        });
    });
    builder.run(Op::Loop(body));
}

impl Counter {
    /// Gives what it held.
    fn update(self, builder: &mut Builder, all: Object, atomic: &str, values: &[Value]) -> Value {
        let place = Access::new(all, [builder.i32(self as i32)], Edge::Inside);
        builder.atomic(atomic, place, values)
    }
}

/// A dispatch with one dimension asks for nothing else.
fn is_own_number(op: &Op) -> bool {
    matches!(op, Op::Builtin(call, _) if call.name() == "get_global_id")
}

/// The scratch tensors of different stages' variants may have the same names.
fn set_scratch_apart(member: &mut Variant, number: usize) {
    for scratch in &mut member.scratch {
        let name = format!("{}#{number}", scratch.name);
        for Dispatch { kernel: Kernel { function, .. }, .. } in &mut member.dispatches {
            for object in function.objects() {
                if function[object].kind == ObjectKind::Scratch
                    && function[object].name == scratch.name
                {
                    function[object].name.clone_from(&name);
                }
            }
        }
        scratch.name = name;
    }
}
