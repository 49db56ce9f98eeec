//! A top-level `forall`, taken apart into its axes and its body.

use std::mem;

use super::unroll::unroll_short_loops;
use crate::diagnostic::Span;
use crate::ir::{Block, Builder, For, ForKind, Function, Hint, Instruction, Op, Renaming, Value};
use crate::transform::simplify;
use crate::transform::stage::Stage;
use crate::types::{FloatMode, Formula, Operator, Type};

#[derive(Clone)]
pub struct Nest {
    /// Owns the values and objects. Its own body is empty.
    pub function: Function,
    /// What every iteration may use.
    pub prelude: Block,
    /// Outermost first. An axis with one iteration is left out.
    pub axes: Vec<Axis>,
    pub body: Block,
    pub hints: Vec<Hint>,
    pub span: Span,
}

/// A loop whose bounds are known at launch.
#[derive(Clone, Debug)]
pub struct Axis {
    pub index: Value,
    pub start: Formula,
    pub end: Formula,
    /// Whether it runs from zero to an extent, and so cannot be reversed.
    is_extent: bool,
}

impl Nest {
    pub fn of(Stage { mut function, span, .. }: Stage, tuning: &[Hint]) -> Self {
        let mut prelude = mem::take(&mut function.body);
        let forall = prelude.instructions.pop().expect("a forall stage has a forall");
        let (mut body, mut axes, mut hints) = (Block::from(vec![forall]), Vec::new(), Vec::new());
        while let [Instruction { op: Op::For(repeat), .. }] = &mut body.instructions[..]
            && let ForKind::Parallel { hints: own, .. } = &mut repeat.kind
            && let Some((start, end)) =
                function.as_formula(repeat.start).zip(function.as_formula(repeat.end))
        {
            hints.append(own);
            body = if function.trip_count(repeat) == Some(1) {
                Renaming::replacing(repeat.index, repeat.start).renamed(&repeat.body)
            } else {
                axes.push(Axis::new(&function, repeat.index, start, end));
                mem::take(&mut repeat.body)
            };
        }
        hints.extend_from_slice(tuning);
        Self { function, prelude, axes, body, hints, span }
    }

    /// With short inner loops written out.
    pub fn unrolled(mut self, float: FloatMode) -> Self {
        let mut builder = Builder::new(&mut self.function, self.span);
        self.body = unroll_short_loops(&mut builder, mem::take(&mut self.body), float);
        self.simplified()
    }

    pub fn simplified(mut self) -> Self {
        self.function.body = mem::take(&mut self.body);
        simplify(&mut self.function);
        self.body = mem::take(&mut self.function.body);
        self
    }

    /// The loop variable's name in the source.
    pub fn name(&self, axis: usize) -> &str {
        self.function[self.axes[axis].index].name.as_deref().unwrap_or("i")
    }

    pub fn axis_named(&self, name: &str) -> Option<usize> {
        (0..self.axes.len()).rev().find(|&axis| self.name(axis) == name)
    }

    /// The function of a kernel that runs the prelude, then what `build` makes of the axes and body.
    pub fn into_function(self, build: impl FnOnce(&mut Builder, &[Axis], Block)) -> Function {
        let Self { mut function, prelude, axes, body, span, .. } = self;
        let mut builder = Builder::new(&mut function, span);
        builder.append(prelude);
        build(&mut builder, &axes, body);
        function.body = builder.finish();
        function
    }
}

impl Axis {
    pub fn new(function: &Function, index: Value, start: Formula, end: Formula) -> Self {
        let mut extents = function.objects().flat_map(|object| &function[object].extents);
        let is_extent =
            start == 0.into() && extents.any(|&e| function.as_formula(e).as_ref() == Some(&end));
        Self { index, start, end, is_extent }
    }

    /// The number of iterations. The stage's sizes see to it that this fits an `i32`.
    pub fn count(&self) -> Formula {
        let span = self.end.clone().apply(Operator::Sub, self.start.clone());
        if self.is_extent { span } else { span.apply(Operator::Max, 0) }
    }

    pub fn constant_count(&self) -> Option<u32> {
        self.count().as_constant().map(|count| count as u32)
    }

    pub fn bounds(&self, builder: &mut Builder) -> [Value; 2] {
        [&self.start, &self.end].map(|bound| builder.launch(Type::I32, bound.clone()))
    }

    /// A loop over part of this axis.
    pub fn repeat(&self, [start, end]: [Value; 2], body: Block) -> For {
        For { kind: ForKind::Serial, index: self.index, start, end, step: 1, body }
    }
}
