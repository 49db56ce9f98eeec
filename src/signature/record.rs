//! Structs, as they lie in memory.

use serde::{Deserialize, Serialize};

use crate::types::Type;

/// A `struct`, laid out as C lays out its scalars.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub doc: String,
    /// In bytes, and a multiple of `alignment`.
    pub size: u32,
    /// The bytes of its widest scalar.
    pub alignment: u32,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub doc: String,
    /// In bytes, from the start of the struct.
    pub offset: u32,
    pub element: FieldType,
    /// Those of an array, outermost first. Its elements are packed.
    pub extents: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FieldType {
    /// A scalar, or a vector whose lanes are packed.
    Value(Type),
    Record(Record),
}
