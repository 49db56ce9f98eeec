//! Writes a `map` out as a `forall` over six dimensions.

use super::Checked;
use super::body::{Body, Exit};
use super::jump::{Frame, FrameKind};
use super::parameter::{Header, Role};
use super::region::Region;
use crate::diagnostic::Span;
use crate::ir::{Access, Edge, For, ForKind, Object, ObjectData, ObjectKind, Op, Operand, Value};
use crate::signature::map_extent;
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
        element: Type,
        direction: Direction,
        span: Span,
    ) -> Object {
        let (kind, extents) = (ObjectKind::Tensor(direction), self.map_extents());
        self.ir.add_object(ObjectData { name: name.to_owned(), kind, element, extents, span })
    }

    pub fn map(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
        operands: &[Option<Operand>],
        element: Checked<Type>,
    ) {
        let span = source.name.span;
        let index = |dimension| self.ir.computed(Type::I32, Some(format!("i{dimension}")));
        let mut indices: Vec<_> = (0..MAX_RANK).rev().map(index).collect();
        let mut inputs = Vec::new();
        for ((parameter, role), operand) in
            source.parameters.iter().zip(&header.parameters).zip(operands)
        {
            let Some(value) = self.local_value(&parameter.name) else { continue };
            match (role, operand) {
                (Ok(Role::Coordinate(dimension)), _) => indices[MAX_RANK - 1 - dimension] = value,
                (Ok(Role::Element(_)), Some(Operand::Object(object))) => {
                    inputs.push((value, *object))
                }
                _ => {}
            }
        }
        let own_element = |object| Access::new(object, indices.iter().copied(), Edge::Inside);
        let result = element.map(|element| {
            let result = self.map_tensor("result", element, Direction::Out, span);
            self.ir.parameters.push(Operand::Object(result));
            self.written.insert(result);
            own_element(result)
        });
        self.exit = Exit::Map { result: result.clone(), flag: None };
        self.region = Region::Map;
        self.frames.push(Frame::new(FrameKind::Map, span));
        let (computation, ()) = self.nested(|body| {
            if let (Ok(Some(value)), Ok(result)) = (body.result(&source.body, element), result) {
                body.at(span).store(result, value);
            }
        });
        let (mut body, ()) = self.nested(|body| {
            for (value, object) in inputs {
                body.ir.span = body.ir[object].span;
                body.ir.define(value, Op::Load(own_element(object)));
            }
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
    }
}
