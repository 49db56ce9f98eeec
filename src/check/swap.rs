//! `swap(a, b)`: of two places anywhere, or of two whole tensors between stages, which copies nothing.

use super::body::Body;
use super::call::wrong_count;
use super::place::Place;
use super::region::Region;
use super::term::Term;
use super::view::View;
use super::{Checked, all};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Op;
use crate::syntax::tree::Expression;

/// Its name and what it does. It takes places rather than values, so it is no row among the built-ins.
pub const SWAP: (&str, &str) =
    ("swap", "Exchanges two variables, elements, lanes, views or tensors.");

impl<'t> Body<'_, 't> {
    pub fn swap(&mut self, arguments: &'t [Expression], span: Span) -> Checked<()> {
        let [first, second] = arguments else {
            return Err(self.report(wrong_count(SWAP.0, 2, arguments.len(), span)));
        };
        let arguments = [first, second];
        let places = all(arguments.map(|argument| self.writable_place(argument)))?;
        let types = [0, 1].map(|at| self.type_at(&places[at]));
        match &places[..] {
            _ if types[0] != types[1] => {
                Err(self.report(unlike(arguments, types.map(|it| it.to_string()), span)))
            }
            [Place::Term(Term::Tensor(a)), Place::Term(Term::Tensor(b))] => {
                self.swap_tensors([a, b], arguments, span)
            }
            [Place::Term(_), _] => {
                let message = "`swap` takes two tensors, or two variables or elements";
                Err(self.fail(Code::Arguments, message, first.span, "this is an image"))
            }
            _ => {
                let terms = all([0, 1].map(|at| self.read(&places[at], arguments[at].span)))?;
                let mut each = places.iter().zip(arguments).zip(terms.into_iter().rev());
                each.try_for_each(|((place, argument), term)| {
                    self.write(place, term, argument.span)
                })
            }
        }
    }

    fn swap_tensors(
        &mut self,
        [a, b]: [&View; 2],
        arguments: [&'t Expression; 2],
        span: Span,
    ) -> Checked<()> {
        let [first, second] = [a, b].map(|view| &self.ir[view.objects[0]]);
        let are_whole = a.is_whole() && b.is_whole() && first.is_global() && second.is_global();
        let are_alike = first.extents == second.extents;
        // A kernel's own `swap` of whole tensors is promised to copy nothing.
        if are_whole && !self.is_in_helper() {
            if !are_alike {
                let types = [a, b].map(|view| {
                    let extents = view.extents().into_iter().filter_map(|it| self.unfold(it).ok());
                    format!("{}[{}]", view.element, itertools::join(extents, ", "))
                });
                let error = unlike(arguments, types, span);
                return Err(self.report(error.note("their extents must be written alike")));
            }
            self.among_stages("a `swap` of whole tensors", span)?;
        }
        if are_whole && are_alike && self.region == Region::Stages {
            let pairs = a.objects.iter().zip(&b.objects).filter(|(a, b)| a != b);
            pairs.for_each(|(&a, &b)| self.at(span).run(Op::Swap([a, b])));
            return Ok(());
        }
        self.check_shape(&a.name, &a.extents(), &b.extents(), span)?;
        let source = self.elements_of(b, span)?;
        let (indices, is_parallel) = (source.indices(), self.is_parallel(&source, a));
        self.for_each(source, a, is_parallel, |body, place, other| {
            let (own, other_place) = (body.read(place, span)?, body.element_at(b, &indices));
            body.write(place, other, span)?;
            body.write(&Place::Element(other_place), own, span)
        })
    }
}

fn unlike(arguments: [&Expression; 2], [a, b]: [String; 2], span: Span) -> Diagnostic {
    Diagnostic::new(Code::Mismatch, format!("cannot swap `{a}` and `{b}`"))
        .label(span, "")
        .label(arguments[0].span, format!("this is `{a}`"))
        .label(arguments[1].span, format!("this is `{b}`"))
}
