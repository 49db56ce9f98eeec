//! Branches and loops, which become masks where lanes part ways.

use std::mem;

use super::Vectoriser;
use crate::ir::{
    BinaryOp, Block, Builder, Comparison, For, ForKind, Instruction, Object, Op, UnaryOp, Value,
};
use crate::types::Type;

/// The masks of a loop that lanes leave at different times.
#[derive(Clone, Copy)]
pub struct Leavers {
    /// The lanes that have not left the loop.
    live: Object,
    /// Those of them that have not finished this iteration.
    active: Object,
}

fn greatest_lane(builder: &mut Builder, mut vector: Value) -> Value {
    while let half @ 1.. = builder.ty(vector).lanes / 2 {
        let [low, high] = [0, half].map(|first| builder.swizzle(vector, first..first + half));
        vector = builder.binary(BinaryOp::Max, low, high);
    }
    vector
}

impl Vectoriser<'_, '_> {
    pub(super) fn block(&mut self, block: Block) {
        let mut instructions = block.instructions.into_iter();
        while let Some(instruction) = instructions.next() {
            let leavers = self.leavers.filter(|_| instruction.escapes());
            self.instruction(instruction);
            if let Some(leavers) = leavers {
                let active = self.builder.read(leavers.active);
                return self.only_where(active, instructions.collect::<Vec<_>>().into());
            }
        }
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        self.builder.span = instruction.span;
        let diverges = self.variation.diverges(&instruction.op);
        match instruction.op {
            Op::If { condition, then, otherwise } if diverges => {
                let holds = self.component(condition, 0);
                self.only_where(holds, then);
                let fails = self.builder.unary(UnaryOp::Not, holds);
                self.only_where(fails, otherwise);
            }
            Op::For(repeat) if diverges => self.divergent_for(repeat),
            Op::Loop(body) if diverges => {
                let body = self.divergent_body(None, body);
                self.builder.run(Op::Loop(body));
            }
            Op::If { .. } | Op::For(_) | Op::Loop(_) => {
                let outer = self.leavers;
                if !matches!(instruction.op, Op::If { .. }) {
                    self.leavers = None;
                }
                for block in instruction.op.blocks_mut() {
                    *block = self.nested(|this| this.block(mem::take(block)));
                }
                self.leavers = outer;
                self.builder.push(instruction);
            }
            Op::Break | Op::Continue => match self.leavers.zip(self.mask) {
                Some((leavers, leaving)) => {
                    let staying = self.builder.unary(UnaryOp::Not, leaving);
                    self.restrict(leavers.active, staying);
                    if instruction.op == Op::Break {
                        self.restrict(leavers.live, staying);
                    }
                }
                None => self.builder.push(instruction),
            },
            _ => self.straight(instruction),
        }
    }

    pub(super) fn nested(&mut self, build: impl FnOnce(&mut Self)) -> Block {
        let outer = self.builder.open();
        build(self);
        self.builder.close(outer, None)
    }

    /// Runs a block in those of the active lanes where `condition` holds.
    fn only_where(&mut self, condition: Value, block: Block) {
        let outer = self.mask;
        let mask =
            outer.map_or(condition, |mask| self.builder.binary(BinaryOp::And, mask, condition));
        self.mask = Some(mask);
        if self.is_harmless(&block) {
            self.block(block);
        } else {
            let condition = self.builder.builtin("any", Type::BOOL, &[mask]);
            let then = self.nested(|this| this.block(block));
            self.builder.run(Op::If { condition, then, otherwise: Block::default() });
        }
        self.mask = outer;
    }

    /// Whether a block is safe to run with no lane active, and too cheap to be worth skipping.
    fn is_harmless(&self, block: &Block) -> bool {
        block.walk().all(|instruction| match &instruction.op {
            Op::If { .. } | Op::Break | Op::Continue => true,
            Op::Builtin(..) => false,
            Op::Declare { object, .. } => self.builder[*object].is_variable(),
            Op::Load(access) | Op::Store(access, _) => self.builder[access.object].is_variable(),
            op => op.is_speculable(self.builder),
        })
    }

    /// Counts up to the furthest end of any active lane. Each lane leaves at its own.
    fn divergent_for(&mut self, mut repeat: For) {
        let mut bound = None;
        if self.variation.varies(repeat.end) {
            let (ends, starts) = (self.component(repeat.end, 0), self.component(repeat.start, 0));
            let active = self.mask.map_or(ends, |mask| self.builder.select(mask, ends, starts));
            repeat.end = greatest_lane(self.builder, active);
            bound = Some((repeat.index, ends));
        }
        repeat.kind = ForKind::Serial;
        repeat.body = self.divergent_body(bound, repeat.body);
        self.builder.run(Op::For(repeat));
    }

    /// Declares a loop's masks, and gives a body that runs until no lane is live.
    fn divergent_body(&mut self, bound: Option<(Value, Value)>, body: Block) -> Block {
        let everyone = self.builder.integer(Type::BOOL.with_lanes(self.lanes), 1);
        let live = self.builder.variable("live", self.mask.unwrap_or(everyone));
        let outer = (self.mask, self.leavers);
        let body = self.nested(|this| {
            if let Some((index, ends)) = bound {
                let index = this.component(index, 0);
                let goes_on = this.builder.compare(Comparison::Lt, index, ends);
                this.restrict(live, goes_on);
            }
            let mask = this.builder.read(live);
            let any = this.builder.builtin("any", Type::BOOL, &[mask]);
            let none = this.builder.unary(UnaryOp::Not, any);
            this.builder.when(none, |builder| builder.run(Op::Break));
            let active = this.builder.variable("active", mask);
            (this.mask, this.leavers) = (Some(mask), Some(Leavers { live, active }));
            this.block(body);
        });
        (self.mask, self.leavers) = outer;
        body
    }

    fn restrict(&mut self, mask: Object, staying: Value) {
        let before = self.builder.read(mask);
        let after = self.builder.binary(BinaryOp::And, before, staying);
        self.builder.assign(mask, after);
    }
}
