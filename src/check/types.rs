//! The meaning of a type as written, apart from the values of its extents.

use std::fmt;

use super::program::{Namespace, Program};
use super::{Checked, Reported, counted};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::syntax::tree::{ItemKind, Name, TypeName};
use crate::types::{ImageKind, Layout, MAX_RANK, Scalar, Type};

/// What kind of thing a parameter or a declaration holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Value(Type),
    Tensor { element: Type, rank: usize },
    Image(ImageKind, Scalar),
    Sampler,
}

pub fn is_predefined(name: &str) -> bool {
    name.parse::<Type>().is_ok() || name == "sampler" || image_kind(name).is_some()
}

fn image_kind(name: &str) -> Option<ImageKind> {
    ImageKind::ALL.into_iter().find(|kind| kind.name() == name)
}

impl Program<'_> {
    pub fn shape(&mut self, ty: &TypeName) -> Checked<Shape> {
        let rank = ty.extents.as_ref().map(Vec::len);
        let shape = match (image_kind(&ty.name.text), &ty.texel, rank) {
            (Some(kind), Some(texel), _) if rank == Some(kind.rank()) => {
                match self.element_type(texel)? {
                    Type {
                        scalar: scalar @ (Scalar::F32 | Scalar::I32 | Scalar::U32),
                        lanes: 1,
                    } => Shape::Image(kind, scalar),
                    other => {
                        let message = format!("an image cannot be read as `{other}`");
                        return Err(self.invalid(
                            texel.span,
                            message,
                            "expected `f32`, `i32` or `u32`",
                        ));
                    }
                }
            }
            (Some(kind), ..) => {
                let extents = match kind {
                    ImageKind::Image1d => "W",
                    ImageKind::Image1dArray => "L, W",
                    ImageKind::Image2d => "H, W",
                    ImageKind::Image2dArray => "L, H, W",
                    ImageKind::Image3d => "D, H, W",
                };
                let (name, count) = (kind.name(), counted(kind.rank(), "extent"));
                let message = format!("`{name}` takes a texel type and {count}");
                return Err(self.invalid(
                    ty.span,
                    message,
                    format!("as in `{name}<f32>[{extents}]`"),
                ));
            }
            (None, Some(texel), _) => {
                self.element_type(&ty.name)?;
                return Err(self.invalid(
                    texel.span,
                    "only an image has a texel type",
                    "remove this",
                ));
            }
            (None, None, None) if ty.name.text == "sampler" => Shape::Sampler,
            (None, None, None) => Shape::Value(self.element_type(&ty.name)?),
            (None, None, Some(rank)) if rank > MAX_RANK => {
                let message = format!("a tensor has at most {MAX_RANK} axes");
                return Err(self.invalid(ty.span, message, format!("this has {rank}")));
            }
            (None, None, Some(rank)) => {
                Shape::Tensor { element: self.element_type(&ty.name)?, rank }
            }
        };
        let Some(Name { text, span }) = &ty.layout else { return Ok(shape) };
        match (text.parse::<Layout>(), shape) {
            (Err(error), _) => Err(self.invalid(*span, error.to_string(), "such as `NHWC`")),
            (Ok(layout), Shape::Tensor { rank, .. }) if layout.rank() == rank => Ok(shape),
            (Ok(layout), Shape::Tensor { rank, .. }) => {
                let message = format!(
                    "a layout for {} has {}",
                    counted(rank, "axis"),
                    counted(rank, "letter")
                );
                Err(self.invalid(*span, message, format!("this has {}", layout.rank())))
            }
            (Ok(_), _) => Err(self.invalid(*span, "only a tensor has a layout", "remove this")),
        }
    }

    /// A type that must be a scalar or a vector.
    pub fn value_type(&mut self, ty: &TypeName) -> Checked<Type> {
        match self.shape(ty)? {
            Shape::Value(ty) => Ok(ty),
            other => Err(self.not_a_value_type(ty.span, other)),
        }
    }

    /// The scalar or vector type that a name stands for.
    pub fn element_type(&mut self, name: &Name) -> Checked<Type> {
        if let Ok(ty) = name.text.parse() {
            Ok(ty)
        } else if let Some(id) = self.find(Namespace::Type, name) {
            self.alias(id, name.span)
        } else if is_predefined(&name.text) {
            Err(self.not_a_value_type(name.span, format!("`{}`", name.text)))
        } else if name.text.split_once('x').is_some_and(|(lane, _)| Scalar::named(lane).is_some()) {
            let message = format!("there is no vector type `{}`", name.text);
            Err(self.invalid(name.span, message, "a vector has 2, 3, 4, 8 or 16 lanes"))
        } else {
            let scalars = Scalar::ALL.into_iter().map(Scalar::name);
            let names = scalars.chain(ImageKind::ALL.map(ImageKind::name)).chain(["sampler"]);
            Err(self.unknown(Namespace::Type, name, names.map(str::to_owned).collect()))
        }
    }

    pub fn alias(&mut self, id: usize, needed: Span) -> Checked<Type> {
        if let Some(&known) = self.aliases.get(&id) {
            return known;
        }
        let ItemKind::Alias { name, ty } = &self.items[id].kind else {
            unreachable!("only aliases are in the namespace of types")
        };
        let ty = self.resolving(id, needed, |program| {
            let Some(value) = program.define_for(name) else { return program.value_type(ty) };
            let value = value?;
            let message = format!("`{}` is a type, so `-D` must give it one", name.text);
            let error = Diagnostic::new(Code::Define, message).label(value.span, "expected a type");
            let chosen = value.as_name().ok_or_else(|| program.report(error))?;
            program.element_type(chosen)
        });
        self.aliases.insert(id, ty);
        ty
    }

    fn not_a_value_type(&mut self, span: Span, found: impl fmt::Display) -> Reported {
        let message = format!("expected a scalar or vector type, found {found}");
        self.invalid(span, message, "not allowed here")
    }

    pub fn invalid(
        &mut self,
        span: Span,
        message: impl Into<String>,
        label: impl Into<String>,
    ) -> Reported {
        self.report(Diagnostic::new(Code::InvalidType, message).label(span, label))
    }
}

/// As a noun phrase, for messages.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => write!(f, "`{ty}`"),
            Self::Tensor { element, rank } => {
                write!(f, "a tensor of `{element}` with {}", counted(*rank, "axis"))
            }
            Self::Image(kind, scalar) => write!(f, "an `{}<{scalar}>`", kind.name()),
            Self::Sampler => f.write_str("a sampler"),
        }
    }
}
