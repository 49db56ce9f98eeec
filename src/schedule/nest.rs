//! A stage taken apart into its parallel axes and its body. Only a `forall` has axes.

use std::mem;

use super::normalise::Pixels;
use super::survey::affine::Affine;
use crate::diagnostic::Span;
use crate::ir::{
    Block, Builder, For, ForKind, Function, Hint, Instruction, Object, ObjectData, ObjectKind, Op,
    Trace, Value,
};
use crate::transform::simplify;
use crate::transform::stage::{Stage, StageKind, Temporary};
use crate::types::{Formula, Operator, Type};

#[derive(Clone)]
pub struct Nest {
    /// Owns the values and objects. Its own body is empty.
    pub function: Function,
    /// What every iteration may use.
    pub prelude: Block,
    /// Outermost first. An axis with one iteration is left out.
    pub axes: Vec<Axis>,
    pub body: Block,
    /// Sums over the axes. An iteration in which one is negative does nothing.
    pub live: Vec<Affine>,
    /// The tensors that the body takes for tensors of vectors.
    pub pixels: Vec<Pixels>,
    pub temporaries: Vec<Temporary>,
    /// What must hold at launch for it to mean what the stage does.
    pub conditions: Vec<Formula>,
    pub hints: Vec<Hint>,
    /// Whether it is only the rim of a stencil, and so a small part of the work.
    pub is_rim: bool,
    pub span: Span,
}

/// A loop whose bounds are known at launch.
#[derive(Clone, Debug)]
pub struct Axis {
    pub index: Value,
    pub start: Formula,
    pub end: Formula,
    /// Whether its end is known not to be below its start.
    is_forwards: bool,
}

impl Nest {
    /// The rules know nothing of folds, so each becomes a serial loop.
    pub fn of(mut stage: Stage, tuning: &[Hint]) -> Self {
        stage.function.body.serialise_folds();
        Self::with_folds(stage, tuning)
    }

    pub fn with_folds(stage: Stage, tuning: &[Hint]) -> Self {
        let is_rim = stage.lineage.is_rim();
        let Stage { mut function, span, kind, temporaries, .. } = stage;
        let mut prelude = mem::take(&mut function.body);
        let is_forall =
            |last: &mut Instruction| kind == StageKind::Forall && matches!(last.op, Op::For(_));
        let forall = prelude.instructions.pop_if(is_forall);
        let has_axes = forall.is_some();
        let mut body = forall.map_or_else(|| mem::take(&mut prelude), |it| vec![it].into());
        let (mut axes, mut hints) = (Vec::new(), Vec::new());
        while let [Instruction { op: Op::For(repeat), .. }] = &mut body.instructions[..]
            && let Some(axis) = Axis::of(&function, repeat).filter(|_| has_axes)
            && let ForKind::Parallel { hints: own, .. } = &mut repeat.kind
        {
            hints.append(own);
            body = if function.trip_count(repeat) == Some(1) {
                repeat.only_turn()
            } else {
                axes.push(axis);
                mem::take(&mut repeat.body)
            };
        }
        hints.extend_from_slice(tuning);
        let (live, pixels, conditions) = Default::default();
        Self {
            function,
            prelude,
            axes,
            body,
            live,
            pixels,
            temporaries,
            conditions,
            hints,
            is_rim,
            span,
        }
    }

    /// Another nest over the same values and objects, which prepares for this one or finishes it.
    pub fn auxiliary(&self, axes: Vec<Axis>, body: Block) -> Self {
        let (function, prelude) = (self.function.clone(), self.prelude.clone());
        let (live, pixels, conditions, hints) = Default::default();
        let (temporaries, is_rim, span) = (self.temporaries.clone(), self.is_rim, self.span);
        Self {
            function,
            prelude,
            axes,
            body,
            live,
            pixels,
            temporaries,
            conditions,
            hints,
            is_rim,
            span,
        }
    }

    /// Replaces the body with what `build` appends, given the old one.
    pub fn rebuild(&mut self, build: impl FnOnce(&mut Builder, Block)) {
        let mut builder = Builder::new(&mut self.function, self.span);
        build(&mut builder, mem::take(&mut self.body));
        self.body = builder.finish();
    }

    /// As [`Function::rewrite`], for the body.
    pub fn rewrite(&mut self, mut replace: impl FnMut(&mut Builder, Instruction)) {
        let body = mem::take(&mut self.body);
        self.body = Builder::new(&mut self.function, self.span).rewrite(body, &mut replace);
    }

    pub fn simplify(&mut self) {
        self.function.body = mem::take(&mut self.body);
        simplify(&mut self.function);
        self.body = mem::take(&mut self.function.body);
    }

    /// Runs a pass over the nest.
    pub fn run<T>(&mut self, trace: Trace, name: &str, pass: impl FnOnce(&mut Self) -> T) -> T {
        let outcome = pass(self);
        trace.after(name, || self.as_function());
        outcome
    }

    /// The nest as a stage would have it.
    pub fn as_function(&self) -> Function {
        self.clone().into_function(|builder, axes, mut body| {
            for axis in axes.iter().rev() {
                let bounds = axis.bounds(builder);
                let repeat = For { kind: ForKind::PARALLEL, ..axis.repeat(bounds, body) };
                body = builder.block(|builder| builder.run(Op::For(repeat)));
            }
            builder.append(body);
        })
    }

    /// A loop variable's name in the source.
    pub fn name(&self, index: Value) -> &str {
        self.function[index].name.as_deref().unwrap_or("i")
    }

    pub fn axis(&self, index: Value) -> Option<&Axis> {
        self.axes.iter().find(|axis| axis.index == index)
    }

    pub fn inner(&self, index: Value) -> Option<&For> {
        self.loops().find(|repeat| repeat.index == index)
    }

    /// The counted loops of the body, at any depth.
    pub fn loops(&self) -> impl Iterator<Item = &For> {
        self.body.walk().filter_map(Instruction::as_for)
    }

    /// The outermost counted loops of the body.
    pub fn passes(&self) -> impl Iterator<Item = &For> {
        self.body.instructions.iter().filter_map(Instruction::as_for)
    }

    pub fn is_temporary(&self, object: Object) -> bool {
        self.temporaries.iter().any(|it| it.tensor == object)
    }

    /// The bounds of an axis or of an inner loop, if they are known at launch.
    pub fn range(&self, index: Value) -> Option<Axis> {
        self.axis(index).cloned().or_else(|| Axis::of(&self.function, self.inner(index)?))
    }

    pub fn add_scratch(&mut self, name: String, element: Type, extents: Vec<Formula>) -> Object {
        let extents = extents.into_iter().map(|it| self.function.launch(Type::I32, it)).collect();
        let (kind, span) = (ObjectKind::Scratch, self.span);
        self.function.add_object(ObjectData { name, kind, element, extents, span })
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
        let is_forwards =
            start == 0.into() && extents.any(|&e| function.as_formula(e).as_ref() == Some(&end));
        Self { index, start, end, is_forwards }
    }

    /// From zero to a `count` that is not negative.
    pub fn counting(index: Value, count: Formula) -> Self {
        Self { index, start: 0.into(), end: count, is_forwards: true }
    }

    pub fn of(function: &Function, repeat: &For) -> Option<Self> {
        let (start, end) = (function.as_formula(repeat.start)?, function.as_formula(repeat.end)?);
        Some(Self::new(function, repeat.index, start, end))
    }

    /// The number of iterations. For an axis of a nest, this fits an `i32`.
    pub fn count(&self) -> Formula {
        let span = self.end.clone().apply(Operator::Sub, self.start.clone());
        if self.is_forwards { span } else { span.apply(Operator::Max, 0) }
    }

    pub fn constant_count(&self) -> Option<u32> {
        self.count().as_constant().map(|count| count as u32)
    }

    pub fn bounds(&self, function: &mut Function) -> [Value; 2] {
        [&self.start, &self.end].map(|bound| function.launch(Type::I32, bound.clone()))
    }

    /// A loop over part of this axis.
    pub fn repeat(&self, [start, end]: [Value; 2], body: Block) -> For {
        For { kind: ForKind::Serial, index: self.index, start, end, step: 1, body }
    }
}
