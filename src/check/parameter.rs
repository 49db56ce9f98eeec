//! Parameter lists: their types and markers, and the names that they bind.

use std::collections::HashMap;

use super::body::{Body, Meaning};
use super::program::Program;
use super::types::Shape;
use super::{Checked, DefinitionKind, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{ObjectData, ObjectKind, Operand, Origin, Value, ValueData};
use crate::syntax::tree::{Function, FunctionKind, Marker, Name, Parameter};
use crate::types::{Direction, Type};

/// What a function takes and gives.
pub struct Header {
    pub parameters: Vec<Checked<Role>>,
    pub result: Option<Checked<Type>>,
}

#[derive(Clone, Copy)]
pub enum Role {
    /// Passed whole.
    Whole(Shape, Direction),
    /// One element of a map's input.
    Element(Type),
    /// A map's position along one dimension, counted from 0 at the innermost.
    Coordinate(usize),
}

const COORDINATES: [&str; 3] = ["x", "y", "z"];

impl Program<'_> {
    pub fn header(&mut self, function: &Function) -> Header {
        let mut seen = HashMap::new();
        let mut coordinates = 0;
        let parameters = function.parameters.iter().map(|parameter| {
            let name = &parameter.name;
            if let Some(first) = seen.insert(&name.text, name.span) {
                return Err(self.duplicate(name, first));
            }
            self.role(function.kind, parameter, &mut coordinates)
        });
        let parameters = parameters.collect();
        let result = match (function.kind, &function.result) {
            (FunctionKind::Kernel, Some(ty)) => {
                let hint = "write it to an output, such as `out total: f32[]`";
                Some(Err(self.bad_parameter("a kernel has no result", ty.span, hint)))
            }
            (FunctionKind::Map, None) => {
                let hint = "add one after the parameters, as in `-> f32`";
                Some(Err(self.bad_parameter("a map needs a result type", function.name.span, hint)))
            }
            (_, result) => result.as_ref().map(|ty| self.value_type(ty)),
        };
        Header { parameters, result }
    }

    fn role(
        &mut self,
        kind: FunctionKind,
        parameter: &Parameter,
        coordinates: &mut usize,
    ) -> Checked<Role> {
        let Parameter { marker, name, ty, span, .. } = parameter;
        let is_map = kind == FunctionKind::Map;
        let Some(ty) = ty else {
            if is_map && marker.is_none() && COORDINATES.get(*coordinates) == Some(&&*name.text) {
                *coordinates += 1;
                return Ok(Role::Coordinate(*coordinates - 1));
            }
            let hint = if is_map {
                "only the coordinates go without: `x`; `x, y`; or `x, y, z`".to_owned()
            } else {
                format!("write it after the name, as in `{}: f32`", name.text)
            };
            return Err(self.bad_parameter(format!("`{}` needs a type", name.text), *span, hint));
        };
        let shape = self.shape(ty)?;
        let (message, hint) = match (marker, shape) {
            _ if *coordinates > 0 => ("a map's coordinates come last", "move this before them"),
            _ if is_map && name.text == "result" => {
                ("a map's output is called `result`", "give this parameter another name")
            }
            (None, Shape::Value(element)) if is_map => return Ok(Role::Element(element)),
            (None, _) if is_map => {
                ("a map's plain parameter is one element", "mark it `uniform` to pass it whole")
            }
            (None, _) => return Ok(Role::Whole(shape, Direction::In)),
            (Some(Marker::Uniform), _) if is_map => return Ok(Role::Whole(shape, Direction::In)),
            (Some(Marker::Uniform), _) => (
                "only a map has `uniform` parameters",
                "remove `uniform`: this is passed whole anyway",
            ),
            (Some(_), _) if is_map => {
                ("a map writes only its result", "use a `kernel` for other outputs")
            }
            (Some(Marker::Written(Direction::InOut)), Shape::Image(..)) => (
                "an image cannot be both read and written",
                "read one image, and write another marked `out`",
            ),
            (Some(Marker::Written(direction)), Shape::Tensor { .. } | Shape::Image(..)) => {
                return Ok(Role::Whole(shape, *direction));
            }
            (Some(_), _) => (
                "only a tensor or an image can be written",
                "a tensor with no axes holds one value: `out total: f32[]`",
            ),
        };
        Err(self.bad_parameter(message, *span, hint))
    }

    fn bad_parameter(
        &mut self,
        message: impl Into<String>,
        span: Span,
        hint: impl AsRef<str>,
    ) -> Reported {
        self.report(Diagnostic::new(Code::Parameter, message).label(span, "").hint(hint))
    }
}

impl<'t> Body<'_, 't> {
    /// Adds a parameter that is passed whole to the function. An object has no extents yet.
    pub fn add_parameter(&mut self, name: &Name, shape: Shape, direction: Direction) -> Operand {
        let (kind, element) = match shape {
            Shape::Value(ty) => return self.parameter_value(ty, Some(name.text.clone())).into(),
            Shape::Tensor { element, .. } => (ObjectKind::Tensor(direction), element),
            Shape::Image(kind, scalar) => (ObjectKind::Image(kind, direction), scalar.into()),
            Shape::Sampler => (ObjectKind::Sampler(None), Type::I32),
        };
        let (name, span) = (name.text.clone(), name.span);
        Operand::Object(self.ir.add_object(ObjectData {
            name,
            kind,
            element,
            extents: Vec::new(),
            span,
        }))
    }

    pub fn parameter_value(&mut self, ty: Type, name: Option<String>) -> Value {
        self.ir.add_value(ValueData { ty, origin: Origin::Parameter, name })
    }

    pub fn bind_parameter(&mut self, parameter: &'t Parameter, operand: Checked<&Operand>) {
        let meaning = operand.map(|operand| match *operand {
            Operand::Value(value) => Meaning::Value(value),
            Operand::Object(object) => Meaning::Object(object),
            Operand::Element(_) | Operand::Text(_) => {
                unreachable!("parameters are values and objects")
            }
        });
        let (kind, declaration) = match parameter.ty {
            Some(_) => (DefinitionKind::Parameter, self.program.text(parameter.span).to_owned()),
            None => (DefinitionKind::Coordinate, format!("{}: i32", parameter.name.text)),
        };
        self.bind(&parameter.name, meaning, kind, declaration).doc = parameter.doc.clone();
    }
}
