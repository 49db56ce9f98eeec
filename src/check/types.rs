//! The meaning of a type as written, apart from the values of its extents.

use std::collections::HashMap;
use std::rc::Rc;

use super::body::Body;
use super::instance::Generic;
use super::program::{Namespace, Program};
use super::region::Region;
use super::report::Context;
use super::ty::{Field, Record, Ty};
use super::{Checked, Reported, all, counted};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Function;
use crate::syntax::tree::{self, Head, ItemKind, Name, TypeName};
use crate::types::{ImageKind, Layout, MAX_RANK, Scalar, Type};

/// The most bytes in a struct or a tuple.
const RECORD_BYTES: u64 = 1 << 16;

/// The most fields in one, counting those of the structs and tuples within it.
const RECORD_FIELDS: usize = 256;

/// Whether no item may have this name. Programs had `bf16` and its vectors before the language did.
pub fn is_predefined(name: &str) -> bool {
    name.parse::<Type>().is_ok_and(|ty| ty.scalar != Scalar::BF16)
        || name == "sampler"
        || image_kind(name).is_some()
}

fn image_kind(name: &str) -> Option<ImageKind> {
    ImageKind::ALL.into_iter().find(|kind| kind.name() == name)
}

impl<'t> Program<'t> {
    pub fn ty(&mut self, written: &'t TypeName) -> Checked<Ty> {
        let ty = match (&written.head, written.extents.as_ref().map(Vec::len)) {
            (Head::Named { name, texel }, rank) if let Some(kind) = image_kind(&name.text) => self
                .image(kind, texel.as_ref().filter(|_| rank == Some(kind.rank())), written.span)?,
            (Head::Named { name, texel: None }, None) if name.text == "sampler" => Ty::Sampler,
            (_, None) => self.head(written)?,
            (_, Some(rank)) => {
                self.check_rank(rank, written.span)?;
                let element = self.head(written)?;
                Ty::tensor(self.storable(element, written.span)?, rank)
            }
        };
        let Some(Name { text, span }) = &written.layout else { return Ok(ty) };
        match (text.parse::<Layout>(), &ty) {
            (Err(error), _) => Err(self.invalid(*span, error.to_string(), "such as `NHWC`")),
            (Ok(layout), Ty::Tensor { rank, .. }) if layout.rank() == *rank => Ok(ty),
            (Ok(layout), &Ty::Tensor { rank, .. }) => {
                let (axes, letters) = (counted(rank, "axis"), counted(rank, "letter"));
                let message = format!("a layout for {axes} has {letters}");
                Err(self.invalid(*span, message, format!("this has {}", layout.rank())))
            }
            (Ok(_), _) => Err(self.invalid(*span, "only a tensor has a layout", "remove this")),
        }
    }

    /// What stands before any extents.
    fn head(&mut self, written: &'t TypeName) -> Checked<Ty> {
        match &written.head {
            Head::Named { name, texel: None } => self.named_type(name),
            Head::Named { name, texel: Some(texel) } => {
                self.named_type(name)?;
                Err(self.invalid(texel.span, "only an image has a texel type", "remove this"))
            }
            Head::Tuple(parts) => {
                let parts = all(parts.iter().map(|part| self.result_type(part)))?;
                self.record(Record::tuple(parts), written.span).map(Ty::Record)
            }
            Head::Function { parameters, result } => {
                let parameters = all(parameters.iter().map(|parameter| self.ty(parameter)));
                let result = result.as_ref().map(|result| self.result_type(result)).transpose();
                Ok(Ty::Function { parameters: parameters?.into(), result: result?.map(Rc::new) })
            }
        }
    }

    fn image(&mut self, kind: ImageKind, texel: Option<&Name>, span: Span) -> Checked<Ty> {
        let Some(texel) = texel else {
            let extents = match kind {
                ImageKind::Image1d => "W",
                ImageKind::Image1dArray => "L, W",
                ImageKind::Image2d => "H, W",
                ImageKind::Image2dArray => "L, H, W",
                ImageKind::Image3d => "D, H, W",
            };
            let (name, count) = (kind.name(), counted(kind.rank(), "extent"));
            let message = format!("`{name}` takes a texel type and {count}");
            return Err(self.invalid(span, message, format!("as in `{name}<f32>[{extents}]`")));
        };
        match self.value_type(texel)? {
            Type { scalar: scalar @ (Scalar::F32 | Scalar::I32 | Scalar::U32), lanes: 1 } => {
                Ok(Ty::Image(kind, scalar))
            }
            other => {
                let message = format!("an image cannot be read as `{other}`");
                Err(self.invalid(texel.span, message, "expected `f32`, `i32` or `u32`"))
            }
        }
    }

    pub fn check_rank(&mut self, rank: usize, span: Span) -> Checked<()> {
        if rank <= MAX_RANK {
            return Ok(());
        }
        let message = format!("a tensor has at most {MAX_RANK} axes");
        Err(self.invalid(span, message, format!("this has {rank}")))
    }

    /// A type that a helper can give, or a tuple hold.
    pub fn result_type(&mut self, written: &'t TypeName) -> Checked<Ty> {
        let ty = self.ty(written)?;
        self.data(ty, written.span)
    }

    /// Refuses what is neither a value nor a tensor.
    pub fn data(&mut self, ty: Ty, span: Span) -> Checked<Ty> {
        if matches!(ty, Ty::Value(_) | Ty::Record(_) | Ty::Tensor { .. }) {
            return Ok(ty);
        }
        let message = format!("expected a value or a tensor, found {}", ty.described());
        Err(self.invalid(span, message, "not allowed here"))
    }

    /// Refuses what cannot be kept in a variable or be an element.
    pub fn storable(&mut self, ty: Ty, span: Span) -> Checked<Ty> {
        if ty.is_storable() {
            return Ok(ty);
        }
        let wanted = "a scalar, a vector, a struct or a tuple of those";
        let message = format!("expected {wanted}, found {}", ty.described());
        Err(self.invalid(span, message, "not allowed here"))
    }

    pub fn storable_type(&mut self, written: &'t TypeName) -> Checked<Ty> {
        let ty = self.ty(written)?;
        self.storable(ty, written.span)
    }

    /// The scalar or vector type that a name stands for.
    pub fn value_type(&mut self, name: &Name) -> Checked<Type> {
        let ty = self.named_type(name)?;
        ty.as_value().ok_or_else(|| self.not_a_value_type(name))
    }

    /// The type of a `const` generic, which is named apart from any other generics.
    pub fn constant_type(&mut self, name: &Name) -> Checked<Type> {
        let context = Context { generics: Rc::default(), is_repeat: true, ..self.context.clone() };
        self.in_context(context, |program| program.value_type(name))
    }

    pub fn names_type(&self, name: &Name) -> bool {
        name.text.parse::<Type>().is_ok()
            || self.generic(name).is_some_and(|it| !matches!(it, Ok(Generic::Constant(_))))
            || self.peek(Namespace::Type, name).is_some()
    }

    pub fn named_type(&mut self, name: &Name) -> Checked<Ty> {
        match self.find_generic(name) {
            Some(Ok(Generic::Type(ty))) => return Ok(ty),
            Some(Err(_)) => return Err(self.spoilt()),
            Some(Ok(Generic::Constant(_))) | None => {}
        }
        if let Ok(ty) = name.text.parse()
            && (is_predefined(&name.text) || self.peek(Namespace::Type, name).is_none())
        {
            Ok(Ty::Value(ty))
        } else if let Some(id) = self.find(Namespace::Type, name) {
            self.type_item(id, name.span)
        } else if is_predefined(&name.text) {
            Err(self.not_a_value_type(name))
        } else if name.text.split_once('x').is_some_and(|(lane, _)| Scalar::named(lane).is_some()) {
            let message = format!("there is no vector type `{}`", name.text);
            Err(self.invalid(name.span, message, "a vector has 2, 3, 4, 8 or 16 lanes"))
        } else {
            let scalars = Scalar::ALL.into_iter().map(Scalar::name);
            let names = scalars.chain(ImageKind::ALL.map(ImageKind::name)).chain(["sampler"]);
            Err(self.unknown(Namespace::Type, name, names.map(str::to_owned).collect()))
        }
    }

    /// The type that an alias or a struct defines.
    pub fn type_item(&mut self, id: usize, needed: Span) -> Checked<Ty> {
        if let Some(known) = self.types.get(&id) {
            return known.clone().map_err(|_| self.spoilt());
        }
        let item = self.items[id];
        let ty = self.resolving(id, needed, |program| match &item.kind {
            ItemKind::Struct { name, fields } => program.structure(name, &item.doc, fields),
            ItemKind::Alias { name, ty } => program.alias(name, ty),
            _ => unreachable!("nothing else is in the namespace of types"),
        });
        self.types.insert(id, ty.clone());
        ty
    }

    fn alias(&mut self, name: &Name, ty: &'t TypeName) -> Checked<Ty> {
        let Some(value) = self.define_for(name) else { return self.storable_type(ty) };
        let value = value?;
        let message = format!("`{}` is a type, so `-D` must give it one", name.text);
        let error = Diagnostic::new(Code::Define, message).label(value.span, "expected a type");
        let chosen = value.as_name().ok_or_else(|| self.report(error))?;
        self.named_type(chosen)
    }

    fn structure(&mut self, name: &Name, doc: &str, fields: &'t [tree::Field]) -> Checked<Ty> {
        let mut seen = HashMap::new();
        let fields = all(fields.iter().map(|tree::Field { doc, name, ty: written }| {
            if let Some(first) = seen.insert(&name.text, name.span) {
                return Err(self.duplicate(name, first));
            }
            let ty = self.ty(written)?;
            if let Ty::Tensor { rank: 0, .. } = ty {
                return Err(self.invalid(
                    written.span,
                    "an array needs an extent",
                    "remove the `[]`",
                ));
            }
            let element = self.storable(ty.element().clone(), written.span)?;
            let mut function = Function::new(&name.text);
            let mut body = Body::new(self, &mut function, Region::Constant, name.span);
            let extents = body.constant_extents(written)?;
            Ok(Field::new(name, doc, element, extents))
        }))?;
        let record = Record::new(Some(name.text.clone()), doc.to_owned(), fields);
        self.record(record, name.span).map(Ty::Record)
    }

    /// Refuses a struct or a tuple that is beyond the limits.
    pub fn record(&mut self, record: Record, span: Span) -> Checked<Rc<Record>> {
        let limit = match record {
            Record { size, .. } if size > RECORD_BYTES => format!("{RECORD_BYTES} bytes"),
            Record { leaves, .. } if leaves > RECORD_FIELDS => {
                format!("{RECORD_FIELDS} fields in all")
            }
            _ => return Ok(Rc::new(record)),
        };
        let noun = if record.name.is_some() { "struct" } else { "tuple" };
        let error = Diagnostic::new(Code::Limit, format!("this {noun} is too large"));
        Err(self.report(error.label(span, format!("the limit is {limit}"))))
    }

    fn not_a_value_type(&mut self, name: &Name) -> Reported {
        let message = format!("expected a scalar or vector type, found `{}`", name.text);
        self.invalid(name.span, message, "not allowed here")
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
