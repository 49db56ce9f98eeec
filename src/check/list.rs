//! Lists: `[a, b, c]`, nested for more axes.

use itertools::Itertools;

use super::body::Body;
use super::place::Place;
use super::term::Term;
use super::ty::Ty;
use super::view::{Rights, View};
use super::{Checked, all, counted};
use crate::diagnostic::{Code, Span};
use crate::ir::{Edge, ObjectKind};
use crate::syntax::tree::{Expression, ExpressionKind, Storage};
use crate::types::Type;

impl<'t> Body<'_, 't> {
    /// A list with no declared extents, which takes them from its first rows.
    pub fn list(&mut self, list: &'t Expression, wanted: Option<&Ty>) -> Checked<Term> {
        let (mut extents, mut first) = (Vec::new(), list);
        while let ExpressionKind::Table(rows) = &first.ungrouped().kind {
            extents.push(rows.len() as u32);
            first = rows.first().ok_or_else(|| {
                self.fail(Code::Size, "a list cannot be empty", first.span, "it has no elements")
            })?;
        }
        self.program.check_rank(extents.len(), list.span)?;
        let elements = self.table_elements(list, &extents)?;
        let (element, terms) = self.alike(&elements, wanted)?;

        let sizes = extents.iter().map(|&extent| self.ir.integer(Type::I32, extent)).collect_vec();
        let constants = terms.iter().map(|term| match term {
            Term::Value(value) => self.ir.as_constant(*value),
            _ => None,
        });
        let view = if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            let table =
                ObjectKind::Table(constants.iter().flat_map(|it| it.lanes()).copied().collect());
            self.memory("list", &element, &sizes, list.span, |_| table.clone())
        } else {
            let view = self.array("list", Storage::Var, &element, &sizes, list.span)?;
            self.store_list(&view, &extents, terms, list.span).map(|()| view)?
        };
        Ok(Term::Tensor(view.with_rights(Rights::Frozen)))
    }

    /// Checks elements that must have one type. The first whose type is its own decides.
    fn alike(
        &mut self,
        elements: &[&'t Expression],
        wanted: Option<&Ty>,
    ) -> Checked<(Ty, Vec<Term>)> {
        let (ty, mut leader) = match wanted {
            Some(Ty::Tensor { element, .. }) => (Ty::clone(element), None),
            _ => {
                let at =
                    elements.iter().position_min_by_key(|it| std::cmp::Reverse(self.looseness(it)));
                let at = at.unwrap_or_default();
                let (block, term) = self.nested(|body| body.term(elements[at], wanted));
                let ty = self.type_of(term.as_ref().map_err(|reported| *reported)?);
                (self.program.storable(ty, elements[at].span)?, Some((at, block, term)))
            }
        };
        let terms = all(elements.iter().enumerate().map(|(position, element)| {
            let Some((_, block, term)) = leader.take_if(|(at, ..)| *at == position) else {
                return self.fitted(element, &ty);
            };
            self.ir.append(block);
            term
        }))?;
        Ok((ty, terms))
    }

    /// The expressions within nested brackets, in row-major order.
    pub fn table_elements(
        &mut self,
        table: &'t Expression,
        extents: &[u32],
    ) -> Checked<Vec<&'t Expression>> {
        let Some((&extent, inner)) = extents.split_first() else { return Ok(vec![table]) };
        let found = match &table.ungrouped().kind {
            ExpressionKind::Table(rows) if rows.len() == extent as usize => {
                return Ok(all(rows.iter().map(|row| self.table_elements(row, inner)))?.concat());
            }
            ExpressionKind::Table(rows) => format!("this has {}", rows.len()),
            _ => "this is not in `[` and `]`".to_owned(),
        };
        let wanted = counted(extent as usize, if inner.is_empty() { "element" } else { "row" });
        Err(self.fail(Code::Mismatch, format!("expected a list of {wanted}"), table.span, found))
    }

    /// Stores terms to an array of these extents, in row-major order.
    pub fn store_list(
        &mut self,
        array: &View,
        extents: &[u32],
        terms: Vec<Term>,
        span: Span,
    ) -> Checked<()> {
        let positions = extents.iter().map(|&extent| 0..extent as i32).multi_cartesian_product();
        terms.into_iter().zip(positions).try_for_each(|(term, position)| {
            let position = position.into_iter().map(|index| self.ir.i32(index)).collect_vec();
            let mut element = self.element_at(array, &position);
            element.origin.iter_mut().for_each(|index| index.edge = Edge::Inside);
            self.write(&Place::Element(element), term, span)
        })
    }
}
