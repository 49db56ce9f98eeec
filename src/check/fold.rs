//! `reduce` and `scan`, which combine values of any type with the author's own function.

use super::body::Body;
use super::comprehension::Generated;
use super::literal::Looseness;
use super::place::Place;
use super::range::Runner;
use super::reduction::Step;
use super::region::Region;
use super::term::Term;
use super::ty::Ty;
use super::view::View;
use super::{Checked, Reported};
use crate::diagnostic::{Code, Span};
use crate::ir::{Block, Fold, ForKind, Op};
use crate::syntax::tree::{Expression, Reduction};

/// Each name, with what it does.
pub const FOLDS: [(&str, &str); 2] = [
    ("reduce", "`reduce(f, identity, e for i in 0..N)` combines the elements in order with `f`."),
    ("scan", "`scan(f, identity, e for i in 0..N)` is the tensor of the running results of `f`."),
];

impl<'t> Body<'_, 't> {
    pub fn fold(
        &mut self,
        reduction: &'t Reduction,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Term> {
        let Reduction { reducer: name, arguments, generator } = reduction;
        let [function, identity] = arguments.as_slice() else {
            let message = format!("`{}` takes a function and its identity first", name.text);
            let label = format!("as in `{}(add, 0, x[i] for i in 0..N)`", name.text);
            return Err(self.fail(Code::Arguments, message, name.span, label));
        };
        let is_scan = name.text == FOLDS[1].0;
        if let Some(second) = generator.ranges.get(1).filter(|_| is_scan) {
            let (span, label) = (second.variable.span, "this is a second");
            return Err(self.fail(Code::Arguments, "`scan` takes one range", span, label));
        }

        // The function decides the type if it has only one, and otherwise whichever has its own.
        let mut ty = self.only_parameter_type(function);
        let leads = ty.is_some() || self.looseness(identity) == Looseness::Fixed;
        let first = leads.then(|| self.term(identity, ty.as_ref()));
        ty = ty.or(first.iter().flatten().map(|term| self.type_of(term)).next());
        let hint = ty.as_ref().or(wanted.map(Ty::element));
        let (prelude, (loops, step)) = self.nested(|body| {
            body.scoped(span, |body| {
                let loops = match is_scan {
                    true => Err(body.turns(&generator.ranges)),
                    false => {
                        Ok(body.serially(|body| body.levels(&generator.ranges, Runner::Device)))
                    }
                };
                (loops, body.serially(|body| body.step_of(generator, hint, span)))
            })
        });
        let mut step = step?;
        let ty = ty.unwrap_or_else(|| self.type_of(&step.element));
        let ty = self.program.storable(ty, generator.element.span)?;
        let first = first.unwrap_or_else(|| self.term(identity, Some(&ty)))?;
        let first = self.fit_expression(first, &ty, identity)?;
        // Where it may run in parallel, the element passes through a variable, which sets `f` apart.
        let may_spread = matches!(self.region, Region::Stages | Region::Forall { .. });
        let next = may_spread.then(|| self.variable("next", first.clone(), span)).transpose()?;
        let so_far = self.variable(&name.text, first, span)?;
        self.ir.append(prelude);
        let (block, element) = self.nested(|body| {
            body.ir.append(step.block);
            body.fit_expression(step.element, &ty, &generator.element)
        });
        step = Step { block, element: element?, ..step };
        let (mut block, joined) =
            self.nested(|it| it.serially(|it| it.combine(function, &so_far, next.as_ref(), step)));
        joined?;
        let fold =
            next.map(|next| Fold { so_far: so_far.objects.to_vec(), next: next.objects.to_vec() });

        let so_far = Place::Element(so_far);
        match loops {
            Ok(levels) => {
                self.at(span);
                let (mut loops, nested) =
                    self.nested(|it| it.nest(levels, block, |_| ForKind::Serial, |_| {}));
                nested?;
                if let Some(Op::For(first)) = loops.instructions.last_mut().map(|it| &mut it.op)
                    && let Some(fold) = fold.filter(|it| self.only_combines(&first.body, it))
                {
                    first.kind = ForKind::Fold(fold);
                }
                self.ir.append(loops);
                self.read(&so_far, span)
            }
            Err(turns) => {
                let (mut axes, (rest, element)) =
                    (turns?, self.nested(|it| it.read(&so_far, span)));
                block.instructions.extend(rest.instructions);
                axes[0].block.instructions.extend(block.instructions);
                axes[0].is_ordered = true;
                axes[0].fold = fold.filter(|it| self.only_combines(&axes[0].block, it));
                let span = self.program.here(span);
                Ok(Term::Generated(Box::new(Generated { axes, element: element?, span })))
            }
        }
    }

    /// Whether a step has no effect but on the operands, so that it may run at any time, or twice.
    fn only_combines(&self, step: &Block, Fold { so_far, next }: &Fold) -> bool {
        let mut outer = step.free_objects();
        outer.retain(|object| !so_far.contains(object) && !next.contains(object));
        !step.walk().any(|it| {
            it.op.prints() || it.op.written(&self.ir).iter().any(|object| outer.contains(object))
        })
    }

    /// Appends one step: `so_far = function(so_far, element)`.
    fn combine(
        &mut self,
        function: &'t Expression,
        so_far: &View,
        next: Option<&View>,
        step: Step,
    ) -> Checked<()> {
        let (ty, span, place) = (&so_far.element, function.span, Place::Element(so_far.clone()));
        let parameters = [ty.clone(), ty.clone()];
        let callee = self.function_argument(function, Some(&parameters))?;
        let wanted =
            Ty::Function { parameters: parameters.into(), result: Some(ty.clone().into()) };
        let callee = self.fit(callee, &wanted, span)?;
        let (then, joined) = self.nested(|body| {
            body.ir.append(step.block);
            let mut element = step.element;
            if let Some(next) = next.cloned().map(Place::Element) {
                body.write(&next, element, span)?;
                element = body.read(&next, span)?;
            }
            let arguments = vec![body.read(&place, span)?, element];
            let joined = body.apply_function(&callee, arguments, span)?.ok_or(Reported)?;
            body.write(&place, joined, span)
        });
        match step.filter {
            Some((test, condition)) => {
                self.ir.append(test);
                self.at(span).run(Op::If { condition, then, otherwise: Block::default() });
            }
            None => _ = self.ir.append(then),
        }
        joined
    }
}
