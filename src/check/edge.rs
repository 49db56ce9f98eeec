//! Edge modes, which read a tensor at any index.

use super::body::Body;
use super::branch::Arm;
use super::place::Place;
use super::term::Term;
use super::ty::Ty;
use super::view::{Rights, View};
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::edge::{fold_back, is_in_range};
use crate::ir::{BinaryOp, Block, Edge, Index, Value};
use crate::signature::Fault;
use crate::syntax::tree::{Expression, Name};

/// Each name, with what it reads.
pub const EDGE_MODES: [(&str, &str); 6] = [
    ("zero", "Reads zero outside the tensor: `0 0 a b c 0 0`."),
    ("clamp", "Reads the nearest element: `a a a b c c c`."),
    ("wrap", "Repeats the tensor: `b c a b c a b`."),
    ("mirror", "Mirrors the tensor, repeating its edge: `b a a b c c b`."),
    ("reflect", "Mirrors the tensor about its edge: `c b a b c b a`."),
    ("fill", "`x.fill(v)[i]` reads `v` outside the tensor: `v v a b c v v`."),
];

pub enum Mode {
    /// Reads another element instead.
    Fold(Edge),
    Fill(Term),
}

pub fn is_edge_mode(name: &str) -> bool {
    EDGE_MODES.iter().any(|(mode, _)| *mode == name)
}

impl<'t> Body<'_, 't> {
    pub fn mode(
        &mut self,
        name: &Name,
        fill: Option<&'t [Expression]>,
        element: &Ty,
    ) -> Checked<Mode> {
        let message = match (name.text.as_str(), fill) {
            ("zero", None) => return self.zero(element, name.span).map(Mode::Fill),
            ("clamp", None) => return Ok(Mode::Fold(Edge::Clamp)),
            ("wrap", None) => return Ok(Mode::Fold(Edge::Wrap)),
            ("mirror", None) => return Ok(Mode::Fold(Edge::Mirror)),
            ("reflect", None) => return Ok(Mode::Fold(Edge::Reflect)),
            ("fill", Some([value])) => return self.fitted(value, element).map(Mode::Fill),
            ("fill", _) => "`fill` takes one value".to_owned(),
            (known, _) if is_edge_mode(known) => format!("`{known}` takes no arguments"),
            (other, _) => format!("unknown edge mode `{other}`"),
        };
        let error = Diagnostic::new(Code::Indexing, message).label(
            name.span,
            "expected `zero`, `clamp`, `wrap`, `mirror`, `reflect` or `fill(value)`",
        );
        Err(self.report(suggest::nearest(error, &name.text, EDGE_MODES.map(|(mode, _)| mode))))
    }

    /// The IR's modes know only the edges of an object, and one scalar or vector. So those of a
    /// narrower view, or of structs, are written out.
    pub fn beyond_edges(
        &mut self,
        view: &View,
        positions: &[Value],
        mode: &Mode,
        span: Span,
    ) -> Checked<Place> {
        let view = view.clone().with_rights(Rights::Read);
        let is_plain = view.element.as_value().is_some() && view.axes.iter().all(|it| it.is_whole);
        let edge = match mode {
            &Mode::Fold(edge) if is_plain => edge,
            &Mode::Fill(Term::Value(fill)) if is_plain => {
                self.check_origin(&view);
                Edge::Fill(fill)
            }
            &Mode::Fold(edge) => {
                let each = positions.iter().zip(&view.axes);
                let folded = each.map(|(&value, axis)| {
                    fold_back(&mut self.ir, Index { value, edge }, axis.extent)
                });
                let folded: Vec<_> = folded.collect();
                return self.element(&view, &folded, None, span);
            }
            Mode::Fill(fill) => {
                return self.element_or(&view, positions, fill, span).map(Place::Term);
            }
        };
        let mut element = self.element_at(&view, positions);
        view.axes.iter().for_each(|axis| element.origin[axis.dimension].edge = edge);
        Ok(Place::Element(element))
    }

    /// A load that is filled checks none of its indices, though those that chose the view must hold.
    fn check_origin(&mut self, view: &View) {
        let data = self.ir[view.objects[0]].clone();
        for (axis, (index, &extent)) in view.origin.iter().zip(&data.extents).enumerate() {
            if view.axes.iter().all(|moving| moving.dimension != axis) {
                let fault = Fault::Index { of: data.source_name().to_owned(), axis };
                self.check_index(index.value, extent, fault);
            }
        }
    }

    fn element_or(
        &mut self,
        view: &View,
        positions: &[Value],
        fill: &Term,
        span: Span,
    ) -> Checked<Term> {
        let mut is_inside = self.ir.bool(true);
        for (&position, axis) in positions.iter().zip(&view.axes) {
            let holds = is_in_range(&mut self.ir, position, axis.extent);
            is_inside = self.ir.binary(BinaryOp::And, is_inside, holds);
        }
        let (block, element) = self.nested(|body| {
            let element = body.element_at(view, positions);
            body.read(&Place::Element(element), span)
        });
        let inside = Arm { block, term: Some(element?), span };
        let outside = Arm { block: Block::default(), term: Some(fill.clone()), span };
        self.join(is_inside, [inside, outside], "if", span)?.ok_or(Reported)
    }
}
