//! Entry points: their parameters, and the interface that a host sees.

use std::collections::BTreeMap;
use std::mem;

use super::body::Body;
use super::parameter::{Header, Role};
use super::program::Program;
use super::region::Region;
use super::types::Shape;
use super::{Checked, Reported};
use crate::ir::{Entry, Function, Operand};
use crate::signature::{EntryKind, Interface, Parameter, ParameterKind, SamplerLimits};
use crate::syntax::tree::{self, FunctionKind};
use crate::types::{Direction, Formula, Type};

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
}
