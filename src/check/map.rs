//! Writes a `map` out as a `forall` over six dimensions.

use super::body::Body;
use super::jump::{Exit, Frame, FrameKind};
use super::parameter::{Header, Role};
use super::place::Place;
use super::region::Region;
use super::term::Term;
use super::ty::Ty;
use super::view::{Rights, View};
use super::{Checked, Reported};
use crate::diagnostic::Span;
use crate::ir::{Edge, For, ForKind, Index, Op, Value};
use crate::signature::{Parameter, ParameterKind, map_extent};
use crate::syntax::tree;
use crate::types::{Direction, Formula, MAX_RANK, Type};

impl<'t> Body<'_, 't> {
    /// The shape that a map's inputs and result share, outermost first.
    fn map_extents(&mut self) -> Vec<Value> {
        let extent = |dimension| self.ir.launch(Type::I32, Formula::name(map_extent(dimension)));
        (0..MAX_RANK).rev().map(extent).collect()
    }

    pub fn map_tensor(
        &mut self,
        name: &str,
        element: &Ty,
        direction: Direction,
        span: Span,
    ) -> View {
        let extents = self.map_extents();
        let tensor = self.tensor(name, element, &extents, direction, span);
        // An input may be the very memory that the result is written to.
        View { rights: tensor.rights.max(Rights::Read), ..tensor }
    }

    /// `places` are those of the parameters. Gives the one that it adds for the result.
    pub fn map(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
        places: &[Checked<Place>],
    ) -> Option<Parameter> {
        let (span, ty) = (source.name.span, header.result.clone().unwrap_or(Err(Reported)));
        let index = |dimension| self.ir.computed(Type::I32, Some(format!("i{dimension}")));
        let mut indices: Vec<_> = (0..MAX_RANK).rev().map(index).collect();
        let mut inputs = Vec::new();
        for ((parameter, role), place) in
            source.parameters.iter().zip(&header.parameters).zip(places)
        {
            match (role, place) {
                (Ok(Role::Coordinate(dimension)), &Ok(Place::Term(Term::Value(index)))) => {
                    indices[MAX_RANK - 1 - dimension] = index;
                }
                (Ok(Role::Element(_)), Ok(Place::Term(Term::Tensor(view)))) => {
                    inputs.push((&parameter.name, view))
                }
                _ => {}
            }
        }
        let origin: Vec<_> =
            indices.iter().map(|&value| Index { value, edge: Edge::Inside }).collect();
        let own_element =
            |view: &View| View { origin: origin.clone(), axes: Vec::new(), ..view.clone() };
        let tensor = ty.clone().map(|ty| self.map_tensor("result", &ty, Direction::Out, span));
        let result = tensor.as_ref().map(own_element).map_err(|reported| *reported);
        self.exit = Exit::Map { result: result.clone(), flag: None };
        self.region = Region::Map;
        self.frames.push(Frame::new(FrameKind::Map, span));

        let (loads, ()) = self.nested(|body| {
            for (name, view) in inputs {
                let Ok(term) = body.read(&Place::Element(own_element(view)), name.span) else {
                    continue;
                };
                if let Term::Value(value) = term {
                    body.ir.named(value, &name.text);
                }
                body.meaning(name).into_iter().for_each(|place| *place = Place::Term(term.clone()));
            }
        });
        let (computation, ()) = self.nested(|body| {
            if let (Ok(Some(term)), Ok(result)) = (body.result(&source.body, &ty), result) {
                _ = body.write(&Place::Element(result), term, span);
            }
        });
        let (mut body, ()) = self.nested(|body| {
            body.ir.append(loads);
            if let Exit::Map { flag, .. } = body.exit {
                body.declare_flag(flag);
            }
            body.ir.append(computation);
        });
        let start = self.at(span).i32(0);
        for (index, end) in indices.into_iter().zip(self.map_extents()).rev() {
            let kind = ForKind::PARALLEL;
            body =
                self.ir.block(|ir| ir.run(Op::For(For { kind, index, start, end, step: 1, body })));
        }
        self.ir.append(body);

        let role = Role::Whole(ty.ok()?, Direction::Out);
        let mut parameter =
            self.publish("result", &role, &Place::Term(Term::Tensor(tensor.ok()?)))?;
        if let ParameterKind::Tensor { element, .. } = parameter.kind {
            parameter.kind = ParameterKind::Element { element };
        }
        Some(parameter)
    }
}
