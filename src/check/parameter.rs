//! Parameter lists: their types and markers, and the names that they bind.

use std::collections::HashMap;

use super::body::Body;
use super::place::Place;
use super::program::Program;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, DefinitionKind, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::syntax::tree::{Function, FunctionKind, Marker, Name, Parameter, TypeName};
use crate::types::Direction;

/// What a function takes and gives.
pub struct Header {
    pub parameters: Vec<Checked<Role>>,
    pub result: Option<Checked<Ty>>,
}

#[derive(Clone)]
pub enum Role {
    /// Passed whole.
    Whole(Ty, Direction),
    /// One element of a map's input.
    Element(Ty),
    /// A map's position along one dimension, counted from 0 at the innermost.
    Coordinate(usize),
}

impl Role {
    pub fn ty(&self) -> Ty {
        match self {
            Self::Whole(ty, _) | Self::Element(ty) => ty.clone(),
            Self::Coordinate(_) => Ty::I32,
        }
    }

    pub fn direction(&self) -> Direction {
        if let Self::Whole(_, direction) = self { *direction } else { Direction::In }
    }
}

const COORDINATES: [&str; 3] = ["x", "y", "z"];

impl<'t> Program<'t> {
    pub fn header(&mut self, function: &'t Function) -> Header {
        let mut seen = HashMap::new();
        for generic in &function.generics {
            if let Some(first) = seen.insert(&generic.name.text, generic.name.span) {
                self.duplicate(&generic.name, first);
            }
        }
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
            (FunctionKind::Map, Some(written)) => {
                Some(self.storable_type(written).and_then(|ty| self.bindable(ty, written)))
            }
            (_, result) => result.as_ref().map(|ty| self.result_type(ty)),
        };
        Header { parameters, result }
    }

    fn role(
        &mut self,
        kind: FunctionKind,
        parameter: &'t Parameter,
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
        let (written, ty) = (ty, self.ty(ty)?);
        let is_helper = kind == FunctionKind::Helper;
        let ty = match ty {
            Ty::Record(_) if is_helper => self.storable(ty, written.span)?,
            _ if is_helper => ty,
            _ => self.bindable(ty, written)?,
        };
        let (message, hint) = match (marker, &ty) {
            _ if *coordinates > 0 => ("a map's coordinates come last", "move this before them"),
            _ if is_map && name.text == "result" => {
                ("a map's output is called `result`", "give this parameter another name")
            }
            (None, _) if is_map && ty.is_storable() => return Ok(Role::Element(ty)),
            (None, _) if is_map => {
                ("a map's plain parameter is one element", "mark it `uniform` to pass it whole")
            }
            (None, _) => return Ok(Role::Whole(ty, Direction::In)),
            (Some(Marker::Uniform), _) if is_map => return Ok(Role::Whole(ty, Direction::In)),
            (Some(Marker::Uniform), _) => (
                "only a map has `uniform` parameters",
                "remove `uniform`: this is passed whole anyway",
            ),
            (Some(_), _) if is_map => {
                ("a map writes only its result", "use a `kernel` for other outputs")
            }
            (Some(Marker::Written(Direction::InOut)), Ty::Image(..)) => (
                "an image cannot be both read and written",
                "read one image, and write another marked `out`",
            ),
            (Some(Marker::Written(direction)), Ty::Tensor { .. } | Ty::Image(..)) => {
                return Ok(Role::Whole(ty, *direction));
            }
            (Some(Marker::Written(direction)), _) if is_helper && ty.is_storable() => {
                return Ok(Role::Whole(ty, *direction));
            }
            (Some(_), Ty::Sampler | Ty::Function { .. }) => {
                ("this cannot be written", "remove the marker")
            }
            (Some(_), _) => (
                "only a tensor or an image can be written",
                "a tensor with no axes holds one value: `out total: f32[]`",
            ),
        };
        Err(self.bad_parameter(message, *span, hint))
    }

    /// Refuses what a host could not declare or pass.
    fn bindable(&mut self, ty: Ty, written: &TypeName) -> Checked<Ty> {
        let (message, hint) = match ty.element() {
            Ty::Function { .. } => ("a host cannot pass a function", "call the helper by its name"),
            Ty::Record(record) if record.declaration().is_none() => {
                ("a host cannot declare a tuple", "use a `struct` in its place")
            }
            _ => return Ok(ty),
        };
        Err(self.bad_parameter(message, written.span, hint))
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
    /// Notes a parameter that should be written, if it is `out`.
    pub fn note_output(&mut self, name: &'t Name, place: &Place, direction: Direction) {
        let objects = match place {
            _ if direction != Direction::Out => return,
            Place::Element(view) | Place::Term(Term::Tensor(view)) => view.objects.clone(),
            Place::Term(Term::Handle(image)) => vec![*image],
            _ => return,
        };
        self.outputs.push((name, objects));
    }

    pub fn bind_parameter(&mut self, parameter: &'t Parameter, place: Checked<Place>) {
        let (kind, declaration) = match parameter.ty {
            Some(_) => (DefinitionKind::Parameter, self.program.text(parameter.span).to_owned()),
            None => (DefinitionKind::Coordinate, format!("{}: i32", parameter.name.text)),
        };
        if let Some(definition) = self.bind(&parameter.name, place, kind, declaration) {
            definition.doc = parameter.doc.clone();
        }
    }
}
