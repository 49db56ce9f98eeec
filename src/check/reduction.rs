//! Reductions: `sum(x[i] for i in 0..N)` and its kin.

use super::body::Body;
use super::fold::FOLDS;
use super::jump::FrameKind;
use super::range::Runner;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{
    Accumulation, Block, Builder, Combiner, Comparison, ForKind, Identity, Op, Tuple, Value,
};
use crate::syntax::tree::{Generator, Name, Reduction};
use crate::types::Scalar;

/// One step of a reduction: its element, and the test of any `where`.
pub struct Step {
    pub filter: Option<(Block, Value)>,
    pub block: Block,
    pub element: Term,
}

/// Each name with how it combines floats, and how it combines anything else.
pub const REDUCTIONS: [(&str, [&Combiner; 2]); 8] = [
    ("sum", [Combiner::SUM; 2]),
    ("product", [Combiner::PRODUCT; 2]),
    ("min", [Combiner::FLOAT_MIN, Combiner::MIN]),
    ("max", [Combiner::FLOAT_MAX, Combiner::MAX]),
    ("any", [Combiner::ANY; 2]),
    ("all", [Combiner::ALL; 2]),
    ("argmin", [Combiner::ARGMIN; 2]),
    ("argmax", [Combiner::ARGMAX; 2]),
];

/// How the reduction of this name combines, and whether it gives a position, not a value.
pub fn reduction_named(name: &str) -> Option<([&'static Combiner; 2], bool)> {
    let &(_, combiners) = REDUCTIONS.iter().find(|(known, _)| *known == name)?;
    Some((combiners, [Combiner::ARGMIN, Combiner::ARGMAX].contains(&combiners[0])))
}

impl<'t> Body<'_, 't> {
    pub fn reduce(
        &mut self,
        reduction: &'t Reduction,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Term> {
        if FOLDS.iter().any(|(name, _)| *name == reduction.reducer.text) {
            return self.fold(reduction, wanted, span);
        }
        self.serially(|body| body.accumulate(reduction, wanted, span)).map(Term::Value)
    }

    /// Checks the element and the filter of a generator whose variables are bound.
    pub fn step_of(
        &mut self,
        generator: &'t Generator,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Step> {
        let mut step = Err(Reported);
        self.framed(FrameKind::Reduction, span, |body| {
            let filter = generator.filter.as_ref().map(|it| body.nested(|body| body.condition(it)));
            let check = |body: &mut Self| body.term(&generator.element, wanted);
            let (block, element) =
                if filter.is_some() { body.guarded(check) } else { body.nested(check) };
            let filter = filter.map(|(block, holds)| Ok((block, holds?))).transpose();
            step = filter.and_then(|filter| Ok(Step { filter, block, element: element? }));
        });
        step
    }

    fn accumulate(
        &mut self,
        reduction: &'t Reduction,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Value> {
        let Reduction { reducer: name, arguments, generator } = reduction;
        let Generator { element, ranges, .. } = generator;
        let known = self.reducer(name);
        let wanted =
            wanted.filter(|_| matches!(known, Ok((_, false)))).and_then(Ty::scalar).map(Ty::from);
        let (levels, step) = self.scoped(span, |body| {
            (body.levels(ranges, Runner::Device), body.step_of(generator, wanted.as_ref(), span))
        });
        let (([on_floats, on_others], gives_position), step) = (known?, step?);
        if let Some(extra) = arguments.first() {
            let message = format!("`{}` takes only its elements", name.text);
            return Err(self.fail(Code::Arguments, message, extra.span, "remove this"));
        }
        let value = self.as_value(step.element, element)?;
        let ty = self.ir.ty(value);
        let combiner = if ty.scalar.is_float() { on_floats } else { on_others };
        let takes_truth = [Combiner::ANY, Combiner::ALL].contains(&combiner);
        if takes_truth != (ty.scalar == Scalar::Bool) {
            let hint =
                if takes_truth { "compare it with something" } else { "convert it with `as i32`" };
            let error =
                Diagnostic::new(Code::Operand, format!("`{}` cannot reduce `{ty}`", name.text));
            return Err(
                self.report(error.label(element.span, format!("this is `{ty}`")).hint(hint))
            );
        }
        if let (true, Some(second)) = (gives_position, ranges.get(1)) {
            let message = format!("`{}` takes one range", name.text);
            return Err(self.fail(
                Code::Arguments,
                message,
                second.variable.span,
                "this is a second",
            ));
        }

        let wide = if ty.scalar.is_short_float() { ty.with_scalar(Scalar::F32) } else { ty };
        let position_ty = ty.with_scalar(Scalar::I32);
        let fields = match gives_position {
            true => &[("best", wide), (&name.text, position_ty)][..],
            false => &[(name.text.as_str(), wide)],
        };
        let ir = self.at(span);
        let declare = |(&(name, ty), identity): (&(&str, _), Identity)| {
            let empty = ir.constant(identity.constant(ty));
            ir.variable(name, empty)
        };
        let variables: Tuple<_> = fields.iter().zip(combiner.identity()).map(declare).collect();
        let answer = variables[fields.len() - 1];
        let index = levels[0].index;
        let step = self.ir.block(|ir| {
            let empty = |ir: &mut Builder, field: usize| {
                let identity = combiner.identity().nth(field).expect("the result has this field");
                ir.constant(identity.constant(fields[field].1))
            };
            let holds = step.filter.map(|(test, holds)| ir.append(test).unwrap_or(holds));
            let element = |ir: &mut Builder| {
                ir.append(step.block);
                ir.convert(value, wide.scalar)
            };
            // An element that is filtered out is not computed, and counts as the identity.
            let value = match holds {
                Some(holds) => ir.choose(holds, element, |ir| empty(ir, 0)),
                None => element(ir),
            };
            let position = gives_position.then(|| {
                let (position, none) = (ir.splat(index, ty.lanes), empty(ir, 1));
                holds.map_or(position, |holds| ir.select(holds, position, none))
            });
            let values = [value].into_iter().chain(position).collect();
            ir.run(Op::Accumulate(Accumulation { combiner, variables, values }));
        });
        let bounds = levels[0].bounds?;
        self.nest(levels, step, |_| ForKind::Reduction, |_| {})?;

        let result = self.ir.read(answer);
        if !gives_position {
            return Ok(self.ir.convert(result, ty.scalar));
        }
        // No position is as great as the identity. This test of that also bounds the result.
        let end = self.ir.splat(bounds.end, ty.lanes);
        let is_empty = self.ir.compare(Comparison::Ge, result, end);
        let none = self.ir.integer(position_ty, -1);
        let best = bounds.variable(&mut self.ir, result);
        Ok(self.ir.select(is_empty, none, best))
    }

    fn reducer(&mut self, name: &Name) -> Checked<([&'static Combiner; 2], bool)> {
        reduction_named(&name.text).ok_or_else(|| {
            let names = [&REDUCTIONS.map(|it| it.0)[..], &FOLDS.map(|it| it.0)].concat();
            let error =
                Diagnostic::new(Code::UnknownName, format!("unknown reduction `{}`", name.text))
                    .label(name.span, format!("expected one of {}", names.join(", ")));
            self.report(suggest::nearest(error, &name.text, names))
        })
    }
}
