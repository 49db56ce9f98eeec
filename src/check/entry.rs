//! Entry points: kernels, and maps written out as a `forall`.

use std::collections::BTreeMap;
use std::mem;

use super::body::{Body, Exit};
use super::jump::{Frame, FrameKind};
use super::parameter::{Header, Role};
use super::program::Program;
use super::region::Region;
use super::types::Shape;
use super::{Checked, Reported};
use crate::diagnostic::{Code, Span};
use crate::ir::{
    Access, Edge, Entry, For, ForKind, Function, Object, ObjectData, ObjectKind, Op, Operand, Value,
};
use crate::signature::{EntryKind, Interface, Parameter, ParameterKind, SamplerLimits, map_extent};
use crate::syntax::tree::{self, FunctionKind};
use crate::types::{Direction, Formula, MAX_RANK, Type};

impl<'t> Program<'t> {
    pub fn entry(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
        doc: &str,
    ) -> Option<Entry> {
        let mut function = Function::new(&source.name.text);
        let mut body = Body::new(self, &mut function, Region::Stages);
        let operands = body.entry_parameters(source, header);
        let roles = source.parameters.iter().zip(&header.parameters).zip(&operands);
        let mut parameters: Vec<_> = roles
            .filter_map(|((source, role), operand)| {
                body.describe(source, (*role).ok()?, operand.as_ref()?)
            })
            .collect();
        body.ir.parameters = operands.iter().flatten().cloned().collect();
        let kind = if source.kind == FunctionKind::Map {
            let element = header.result.unwrap_or(Err(Reported));
            body.map(source, header, &operands, element);
            parameters.extend(element.map(|element| Parameter {
                name: "result".to_owned(),
                doc: String::new(),
                direction: Direction::Out,
                kind: ParameterKind::Element { element },
            }));
            let is_coordinate = |role: &&Checked<Role>| matches!(role, Ok(Role::Coordinate(_)));
            EntryKind::Map { coordinates: header.parameters.iter().filter(is_coordinate).count() }
        } else {
            body.stages(&source.body);
            EntryKind::Kernel
        };
        let requirements = mem::take(&mut body.requirements);
        function.body = body.finish(source.body.span);
        let (name, doc) = (source.name.text.clone(), doc.to_owned());
        let interface = Interface { name, doc, kind, parameters, requirements };
        (self.errors == 0).then_some(Entry { interface, function, span: source.name.span })
    }
}

impl<'t> Body<'_, 't> {
    /// Binds all that is passed whole, and gives the operand of each parameter that has one.
    fn entry_parameters(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
    ) -> Vec<Option<Operand>> {
        let mut operands = Vec::new();
        for (parameter, role) in source.parameters.iter().zip(&header.parameters) {
            let name = &parameter.name;
            self.host_names.insert(name.text.clone());
            let operand = match *role {
                Ok(Role::Whole(Shape::Value(Type::I32), _)) => {
                    Some(self.ir.launch(Type::I32, Formula::name(&name.text)).into())
                }
                Ok(Role::Whole(shape, direction)) => {
                    Some(self.add_parameter(name, shape, direction))
                }
                Ok(Role::Element(element)) => Some(Operand::Object(self.map_tensor(
                    &name.text,
                    element,
                    Direction::In,
                    name.span,
                ))),
                Ok(Role::Coordinate(_)) | Err(_) => None,
            };
            operands.push(operand.clone());
            match *role {
                // Its value exists only within the loops, which define it. Until then it has none.
                Ok(Role::Element(ty)) => self.bind_later(parameter, ty),
                Ok(Role::Coordinate(_)) => self.bind_later(parameter, Type::I32),
                _ => self.bind_parameter(parameter, operand.as_ref().ok_or(Reported)),
            }
        }
        let (mut fresh, mut derived) = (BTreeMap::new(), BTreeMap::new());
        self.extents(
            source,
            |body, axis, name| {
                body.host_names.insert(name.text.clone());
                let value = body.ir.launch(Type::I32, Formula::name(&name.text));
                fresh.insert((axis.parameter, axis.axis), value);
                value
            },
            |body, axis| {
                let value = body.extent(&axis.extent.value)?;
                derived.insert((axis.parameter, axis.axis), value);
                Ok(value)
            },
        );
        fresh.append(&mut derived);
        for (position, (parameter, role)) in
            source.parameters.iter().zip(&header.parameters).enumerate()
        {
            if let (Ok(Role::Whole(..)), Some(Operand::Object(object))) =
                (role, &operands[position])
            {
                let rank = parameter.ty.iter().flat_map(|ty| ty.extents.iter().flatten()).count();
                // An extent with an error keeps its place, so that the rank is right for the body.
                let stand_in = self.ir.i32(0);
                let extent = |axis| fresh.get(&(position, axis)).copied().unwrap_or(stand_in);
                self.ir[*object].extents = (0..rank).map(extent).collect();
            }
        }
        operands
    }

    fn bind_later(&mut self, parameter: &'t tree::Parameter, ty: Type) {
        let value = self.ir.computed(ty, Some(parameter.name.text.clone()));
        self.bind_parameter(parameter, Ok(&value.into()));
    }

    /// The extent of a parameter or a scratch tensor.
    pub fn extent(&mut self, extent: &'t tree::Expression) -> Checked<Value> {
        let value = self.launch_size(extent, "an extent")?;
        match self.ir.as_integer(value) {
            Some(negative @ ..0) => {
                let label = format!("this is {negative}");
                Err(self.fail(Code::Size, "an extent cannot be negative", extent.span, label))
            }
            _ => Ok(value),
        }
    }

    fn describe(
        &self,
        source: &tree::Parameter,
        role: Role,
        operand: &Operand,
    ) -> Option<Parameter> {
        let extents = match operand {
            Operand::Object(object) => self.ir[*object].extents.as_slice(),
            _ => &[],
        };
        let extents = extents.iter().filter_map(|&extent| self.ir.as_formula(extent)).collect();
        let layout = source.ty.as_ref()?.layout.as_ref().and_then(|name| name.text.parse().ok());
        let kind = match role {
            Role::Whole(Shape::Value(element), _) => ParameterKind::Value { element },
            Role::Whole(Shape::Tensor { element, .. }, _) => {
                ParameterKind::Tensor { element, extents, layout }
            }
            Role::Whole(Shape::Image(image, element), _) => {
                ParameterKind::Image { image, element, extents }
            }
            Role::Whole(Shape::Sampler, _) => {
                ParameterKind::Sampler { limits: SamplerLimits::default() }
            }
            Role::Element(element) => ParameterKind::Element { element },
            Role::Coordinate(_) => return None,
        };
        let direction =
            if let Role::Whole(_, direction) = role { direction } else { Direction::In };
        Some(Parameter { name: source.name.text.clone(), doc: source.doc.clone(), direction, kind })
    }

    /// The shape that a map's inputs and result share, outermost first.
    fn map_extents(&mut self) -> Vec<Value> {
        let extent = |dimension| self.ir.launch(Type::I32, Formula::name(map_extent(dimension)));
        (0..MAX_RANK).rev().map(extent).collect()
    }

    fn map_tensor(
        &mut self,
        name: &str,
        element: Type,
        direction: Direction,
        span: Span,
    ) -> Object {
        let (kind, extents) = (ObjectKind::Tensor(direction), self.map_extents());
        self.ir.add_object(ObjectData { name: name.to_owned(), kind, element, extents, span })
    }

    fn map(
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
