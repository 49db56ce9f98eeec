//! Structs, as they lie in memory.

use serde::{Deserialize, Serialize};

use crate::types::Type;

/// A `struct`, laid out as C lays out its scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub doc: String,
    /// In bytes, and a multiple of `alignment`.
    pub size: u32,
    /// The bytes of its widest scalar.
    pub alignment: u32,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub doc: String,
    /// In bytes, from the start of the struct.
    pub offset: u32,
    pub element: FieldType,
    /// Those of an array, outermost first. Its elements are packed.
    pub extents: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FieldType {
    /// A scalar, or a vector whose lanes are packed.
    Value(Type),
    Record(Record),
}

impl Record {
    /// The structs within it, each before any that holds it, and then itself. Some may repeat.
    pub fn with_inner(&self) -> Vec<&Self> {
        let inner = self.fields.iter().flat_map(|field| match &field.element {
            FieldType::Value(_) => Vec::new(),
            FieldType::Record(record) => record.with_inner(),
        });
        inner.chain([self]).collect()
    }
}

impl Field {
    /// Its extents and then any lanes, which makes it an array of scalars or of structs.
    pub fn shape(&self) -> Vec<usize> {
        let lanes = match self.element {
            FieldType::Value(ty) if ty.is_vector() => Some(ty.lanes.into()),
            _ => None,
        };
        self.extents.iter().map(|&extent| extent as usize).chain(lanes).collect()
    }
}

impl FieldType {
    /// The bytes of one lane, or of one struct.
    pub fn unit(&self) -> usize {
        match self {
            Self::Value(ty) => ty.scalar.size(),
            Self::Record(record) => record.size as usize,
        }
    }
}
