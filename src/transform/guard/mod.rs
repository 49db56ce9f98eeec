//! Turns what can fault into plain control flow.
//!
//! A check is one comparison and a branch that is never taken. The other arm claims the fault
//! record with a compare-exchange, so the first fault wins, and ends the work-item. Where its group
//! may be waiting at a barrier, it goes on instead, without the access. A skipped load gives zero.

mod arithmetic;
mod faults;
mod termination;
mod watchdog;
mod watches;

pub use faults::Faults;

use std::mem;

use crate::builtin::Effect;
use crate::diagnostic::Span;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, For, ForKind, Instruction, Kernel, Object,
    ObjectData, ObjectKind, Op, UnaryOp, Value,
};
use crate::signature::Fault;
use crate::types::{Scalar, Type};
use watchdog::Watchdog;
use watches::{Watch, watches};

/// Leaves no checks, no [`Edge::Fault`], and only exact divisions and shifts. Gives the fault
/// record, if the kernel now needs one.
pub fn guard(kernel: &mut Kernel, faults: &mut Faults) -> Option<Object> {
    let function = &mut kernel.function;
    let body = mem::take(&mut function.body);
    let is_collective = body.walk().any(is_collective);
    let watches = match faults.are_possible() {
        true => watches(function, &body, is_collective),
        false => body.walk().filter(|it| is_loop(it)).map(|_| Watch::Never).collect(),
    };
    let mut builder = Builder::new(function, Span::default());
    let watchdog = Watchdog::new(&mut builder, watches);
    let mut guard = Guard { faults, record: None, watchdog, is_collective };
    let body = guard.block(&mut builder, body);
    builder.append(body);
    function.body = builder.finish();
    guard.record
}

fn is_loop(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::For(_) | Op::Loop(_))
}

fn is_collective(instruction: &Instruction) -> bool {
    matches!(instruction.op, Op::Builtin(builtin, _) if builtin.effect() == Effect::Collective)
}

struct Guard<'a> {
    faults: &'a mut Faults,
    record: Option<Object>,
    watchdog: Watchdog,
    /// Whether the work-items of a group wait for each other anywhere.
    is_collective: bool,
}

/// An index that must leave room for `length` elements before `extent`.
struct Bound {
    index: Value,
    extent: Value,
    length: u8,
    fault: Fault,
}

impl Guard<'_> {
    fn block(&mut self, builder: &mut Builder, block: Block) -> Block {
        let outer = builder.open();
        for instruction in block.instructions {
            builder.span = instruction.span;
            self.instruction(builder, instruction);
        }
        builder.close(outer, block.result)
    }

    fn instruction(&mut self, builder: &mut Builder, mut instruction: Instruction) {
        match &mut instruction.op {
            Op::If { then, otherwise, .. } => {
                *then = self.block(builder, mem::take(then));
                *otherwise = self.block(builder, mem::take(otherwise));
            }
            Op::For(repeat) => {
                let kind = match repeat.kind {
                    ForKind::Short | ForKind::Unrolled => repeat.kind.clone(),
                    _ => ForKind::Serial,
                };
                let body = mem::take(&mut repeat.body);
                return self.counted_loop(builder, For { kind, body, ..*repeat });
            }
            Op::Loop(body) => return self.endless_loop(builder, mem::take(body)),
            Op::Check { .. } if !self.faults.are_checked() => return,
            Op::Check { condition, fault, details } => {
                let failed = builder.unary(UnaryOp::Not, *condition);
                return builder.when(failed, |builder| {
                    let site = self.site(builder, fault.clone());
                    self.claim(builder, site, *details);
                });
            }
            &mut Op::Binary(op, a, b) if builder.ty(a).scalar.is_integer() => {
                instruction.op = self.arithmetic(builder, op, a, b);
            }
            _ => {
                let bounds = take_bounds(builder, &mut instruction);
                if self.faults.are_checked() && !bounds.is_empty() {
                    return self.access(builder, instruction, bounds);
                }
            }
        }
        builder.push(instruction);
    }

    /// Runs the instruction only within its bounds. All the axes share one branch.
    fn access(&mut self, builder: &mut Builder, access: Instruction, bounds: Vec<Bound>) {
        let outside: Vec<_> = bounds.iter().map(|bound| bound.is_broken(builder)).collect();
        let any = outside.iter().copied().reduce(|a, b| builder.binary(BinaryOp::Or, a, b));
        let condition = any.expect("there is a bound");
        let mut then = builder.block(|builder| {
            let mut first = None::<[Value; 3]>;
            for (bound, &is_broken) in bounds.into_iter().zip(&outside).rev() {
                let index = bound.first_outside(builder);
                let own = [self.site(builder, bound.fault), index, bound.extent];
                first = Some(first.map_or(own, |inner| {
                    [0, 1, 2].map(|word| builder.select(is_broken, own[word], inner[word]))
                }));
            }
            let [site, index, extent] = first.expect("there is a bound");
            self.claim(builder, site, Some([index, extent]));
        });
        if !self.is_collective {
            builder.run(Op::If { condition, then, otherwise: Block::default() });
            return builder.push(access);
        }
        let (result, span) = (access.result, access.span);
        let otherwise;
        (otherwise, then.result) = builder.as_arm(access);
        builder.push(Instruction { result, op: Op::If { condition, then, otherwise }, span });
    }

    fn site(&mut self, builder: &mut Builder, fault: Fault) -> Value {
        let number = self.faults.number(fault, builder.span);
        builder.i32(number)
    }

    /// Records a fault, unless another came first. Nothing may follow this in its block.
    fn claim(&mut self, builder: &mut Builder, site: Value, details: Option<[Value; 2]>) {
        let none = builder.i32(0);
        let earlier = self.atomic(builder, "atomic_cmpxchg", &[none, site]);
        if let Some(details) = details {
            let is_first = builder.compare(Comparison::Eq, earlier, none);
            builder.when(is_first, |builder| {
                for (word, detail) in (1..).zip(details) {
                    let place = self.word(builder, word);
                    builder.store(place, detail);
                }
            });
        }
        match self.is_collective {
            true => self.watchdog.alert(builder),
            false => builder.run(Op::Return(None)),
        }
    }

    /// Updates the first word of the record, and gives what it held.
    fn atomic(&mut self, builder: &mut Builder, name: &str, values: &[Value]) -> Value {
        let place = self.word(builder, 0);
        builder.atomic(name, place, values)
    }

    fn word(&mut self, builder: &mut Builder, word: i32) -> Access {
        let record = *self.record.get_or_insert_with(|| {
            builder.add_object(ObjectData {
                name: "fault".into(),
                kind: ObjectKind::Buffer { writable: true },
                element: Type::I32,
                extents: Vec::new(),
                span: Span::default(),
            })
        });
        Access::new(record, [builder.i32(word)], Edge::Inside)
    }
}

/// Marks every index of an instruction as inside, and gives the bounds that it has yet to meet.
fn take_bounds(builder: &mut Builder, instruction: &mut Instruction) -> Vec<Bound> {
    let length = builder.elements_touched(instruction);
    if let Op::Extract { vector, lane } | Op::Insert { vector, lane, .. } = &mut instruction.op {
        let extent = builder.integer(Type::I32, builder.ty(*vector).lanes);
        let is_checked = mem::replace(&mut lane.edge, Edge::Inside) == Edge::Fault;
        let bound = Bound { index: lane.value, extent, length, fault: Fault::Lane };
        return is_checked.then_some(bound).into_iter().collect();
    }
    let Some(access) = instruction.op.access_mut() else { return Vec::new() };
    let (data, rank) = (&builder[access.object], access.indices.len());
    let checked = access.indices.iter_mut().enumerate().filter(|(_, it)| it.edge == Edge::Fault);
    let bounds = checked.map(|(axis, index)| {
        index.edge = Edge::Inside;
        Bound {
            index: index.value,
            extent: data.extents[axis],
            length: if axis + 1 == rank { length } else { 1 },
            fault: Fault::Index { of: data.source_name().to_owned(), axis },
        }
    });
    bounds.collect()
}

impl Bound {
    /// Without its sign a negative index is beyond any extent, so one comparison does.
    fn is_broken(&self, builder: &mut Builder) -> Value {
        let mut limit = self.extent;
        if self.length > 1 {
            let (room, zero) =
                (builder.exact_by(BinaryOp::Sub, limit, self.length - 1), builder.i32(0));
            limit = builder.binary(BinaryOp::Max, room, zero);
        }
        let [index, limit] = [self.index, limit].map(|value| builder.convert(value, Scalar::U32));
        builder.compare(Comparison::Ge, index, limit)
    }

    /// Of a run that breaks the bound, the first index that does.
    fn first_outside(&self, builder: &mut Builder) -> Value {
        if self.length == 1 {
            return self.index;
        }
        let zero = builder.i32(0);
        let is_negative = builder.compare(Comparison::Lt, self.index, zero);
        let beyond = builder.binary(BinaryOp::Max, self.index, self.extent);
        builder.select(is_negative, self.index, beyond)
    }
}
