//! The checker's types. The IR has only scalars and vectors, so all others are taken apart here.

use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use super::counted;
use crate::diagnostic::Span;
use crate::signature;
use crate::syntax::tree::Name;
use crate::types::{ImageKind, Scalar, Type};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// A scalar or a vector.
    Value(Type),
    Record(Rc<Record>),
    /// Its extents are values, and no part of its type.
    Tensor {
        element: Rc<Ty>,
        rank: usize,
    },
    Image(ImageKind, Scalar),
    Sampler,
    Function {
        parameters: Rc<[Ty]>,
        result: Option<Rc<Ty>>,
    },
}

/// A struct or a tuple, with its place in memory worked out as C would.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    /// A tuple has none.
    pub name: Option<String>,
    pub doc: String,
    pub fields: Vec<Field>,
    pub size: u64,
    alignment: u64,
    /// How many [`Leaf`]s it has.
    pub leaves: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub name: String,
    pub doc: String,
    /// In a tuple this may be a tensor, which keeps the tuple out of memory.
    pub element: Ty,
    /// Those of an array in a struct.
    pub extents: Vec<u32>,
    /// Its name in the struct's definition.
    pub span: Span,
    offset: u64,
}

/// A scalar or a vector within a type, or an array of them. Each is an object of its own.
pub struct Leaf {
    /// As in `.origin`, or nothing if it is the whole.
    pub path: String,
    pub ty: Type,
    pub offset: u32,
    /// The extent of each array around it, and the bytes from one element to the next.
    pub axes: Vec<(u32, u32)>,
}

impl Ty {
    pub const I32: Self = Self::Value(Type::I32);

    pub fn tensor(element: Self, rank: usize) -> Self {
        Self::Tensor { element: Rc::new(element), rank }
    }

    /// The type of a tensor's elements, or else itself.
    pub fn element(&self) -> &Self {
        if let Self::Tensor { element, .. } = self { element } else { self }
    }

    pub fn as_value(&self) -> Option<Type> {
        if let Self::Value(ty) = self { Some(*ty) } else { None }
    }

    /// What a literal should be, to stand for this or for an element of it.
    pub fn scalar(&self) -> Option<Scalar> {
        self.element().as_value().map(|ty| ty.scalar)
    }

    /// The fields of a tuple.
    pub fn as_tuple(&self) -> Option<&[Field]> {
        match self {
            Self::Record(record) if record.name.is_none() => Some(&record.fields),
            _ => None,
        }
    }

    /// Whether it can be kept in a variable or be an element.
    pub fn is_storable(&self) -> bool {
        match self {
            Self::Record(record) => record.fields.iter().all(|field| field.element.is_storable()),
            _ => matches!(self, Self::Value(_)),
        }
    }

    /// Whether a term of this type refers to memory.
    pub fn has_tensors(&self) -> bool {
        match self {
            Self::Record(record) => record.fields.iter().any(|field| field.ty().has_tensors()),
            _ => matches!(self, Self::Tensor { .. }),
        }
    }

    /// Whether a `found` can stand for this, with any scalar broadcast to a vector.
    pub fn accepts(&self, found: &Self) -> bool {
        match (self.as_tuple(), found.as_tuple(), self) {
            (Some(own), Some(others), _) if own.len() == others.len() => {
                own.iter().zip(others).all(|(own, other)| own.element.accepts(&other.element))
            }
            (.., Self::Value(ty)) if *found == Self::Value(ty.lane()) => true,
            _ => self == found,
        }
    }

    pub fn leaf_count(&self) -> usize {
        if let Self::Record(record) = self.element() { record.leaves } else { 1 }
    }

    /// Its size and alignment in bytes. The lanes of a vector are packed.
    pub fn layout(&self) -> (u64, u64) {
        match self {
            Self::Value(Type { scalar, lanes }) => {
                (scalar.size() as u64 * u64::from(*lanes), scalar.size() as u64)
            }
            Self::Record(record) => (record.size, record.alignment),
            _ => (0, 1),
        }
    }

    /// Those of a type that is storable, in the order of its fields.
    pub fn leaves(&self) -> Vec<Leaf> {
        let Self::Record(record) = self else {
            let whole = |ty| Leaf { path: String::new(), ty, offset: 0, axes: Vec::new() };
            return self.as_value().map(whole).into_iter().collect();
        };
        let leaves = record.fields.iter().flat_map(|field| {
            field.element.leaves().into_iter().map(|leaf| Leaf {
                path: format!(".{}{}", field.name, leaf.path),
                offset: field.offset as u32 + leaf.offset,
                axes: [field.axes(), leaf.axes].concat(),
                ..leaf
            })
        });
        leaves.collect()
    }

    /// As a noun phrase, for messages.
    pub fn described(&self) -> String {
        match self {
            Self::Tensor { element, rank } => {
                format!("a tensor of `{element}` with {}", counted(*rank, "axis"))
            }
            Self::Image(..) => format!("an `{self}`"),
            Self::Sampler => "a sampler".to_owned(),
            Self::Value(_) | Self::Record(_) | Self::Function { .. } => format!("`{self}`"),
        }
    }
}

impl Record {
    pub fn new(name: Option<String>, doc: String, mut fields: Vec<Field>) -> Self {
        // Sizes beyond the limit are refused, so they need only stay large.
        let (mut size, mut alignment, huge) = (0_u64, 1, u64::from(u32::MAX));
        for field in &mut fields {
            let (each, aligned) = field.element.layout();
            let bytes = field.extents.iter().fold(each, |all, &n| huge.min(all * u64::from(n)));
            field.offset = size.next_multiple_of(aligned);
            (size, alignment) = (huge.min(field.offset + bytes), alignment.max(aligned));
        }
        let leaves = fields.iter().map(|field| field.element.leaf_count()).sum();
        Self { name, doc, fields, size: size.next_multiple_of(alignment), alignment, leaves }
    }

    pub fn tuple(parts: impl IntoIterator<Item = Ty>) -> Self {
        let field = |(position, ty): (usize, Ty)| {
            Field::new(
                &Name { text: position.to_string(), span: Span::default() },
                "",
                ty,
                Vec::new(),
            )
        };
        Self::new(None, String::new(), parts.into_iter().enumerate().map(field).collect())
    }

    pub fn position(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|known| known.name == field)
    }

    /// What a host needs in order to declare it. There is nothing for one that holds a tuple.
    pub fn declaration(&self) -> Option<signature::Record> {
        let fields =
            self.fields.iter().map(|Field { name, doc, element, extents, offset, .. }| {
                let element = match element {
                    Ty::Record(inner) => signature::FieldType::Record(inner.declaration()?),
                    other => signature::FieldType::Value(other.as_value()?),
                };
                let (name, doc, extents) = (name.clone(), doc.clone(), extents.clone());
                Some(signature::Field { name, doc, offset: *offset as u32, element, extents })
            });
        Some(signature::Record {
            name: self.name.clone()?,
            doc: self.doc.clone(),
            size: self.size as u32,
            alignment: self.alignment as u32,
            fields: fields.collect::<Option<_>>()?,
        })
    }
}

impl Field {
    pub fn new(name: &Name, doc: &str, element: Ty, extents: Vec<u32>) -> Self {
        Self {
            name: name.text.clone(),
            doc: doc.to_owned(),
            element,
            extents,
            span: name.span,
            offset: 0,
        }
    }

    pub fn ty(&self) -> Ty {
        match self.extents.len() {
            0 => self.element.clone(),
            rank => Ty::tensor(self.element.clone(), rank),
        }
    }

    fn axes(&self) -> Vec<(u32, u32)> {
        let bytes = self.element.layout().0 as u32;
        let stride = |axis: usize| bytes * self.extents[axis + 1..].iter().product::<u32>();
        self.extents.iter().enumerate().map(|(axis, &extent)| (extent, stride(axis))).collect()
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Self {
        Self::Value(scalar.into())
    }
}

/// As the source writes it, with `_` for each extent.
impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => write!(f, "{ty}"),
            Self::Record(record) => match &record.name {
                Some(name) => f.write_str(name),
                None => write!(f, "({})", record.fields.iter().map(Field::ty).format(", ")),
            },
            Self::Tensor { element, rank } => {
                write!(f, "{element}[{}]", vec!["_"; *rank].join(", "))
            }
            Self::Image(kind, scalar) => write!(f, "{}<{scalar}>", kind.name()),
            Self::Sampler => f.write_str("sampler"),
            Self::Function { parameters, result } => {
                write!(f, "fn({})", parameters.iter().format(", "))?;
                result.iter().try_for_each(|result| write!(f, " -> {result}"))
            }
        }
    }
}
