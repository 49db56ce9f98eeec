//! An entry point as its author declared it.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::diagnostic::Location;
use crate::types::{Direction, Formula, ImageKind, Layout, Scalar, Type};

/// What a caller must supply. It does not depend on the schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub name: String,
    pub doc: String,
    #[serde(flatten)]
    pub kind: EntryKind,
    /// In the order declared. A map's `result` comes last.
    pub parameters: Vec<Parameter>,
    /// Checked once the extent names are bound, and before any other extent is worked out.
    pub requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EntryKind {
    Kernel,
    /// `coordinates` counts how many of `x`, `y` and `z` the map takes.
    Map {
        coordinates: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub doc: String,
    pub direction: Direction,
    #[serde(flatten)]
    pub kind: ParameterKind,
    /// The struct that each element is, if it is one. The element type is then `u8`, and the bytes
    /// of a struct are as the lanes of a vector. One passed by value is a tensor with no axes.
    #[serde(default, rename = "struct", skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
}

impl Interface {
    /// Each struct that the parameters need, once, and before any that holds it.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.parameters.iter().flat_map(|it| &it.record).flat_map(Record::with_inner).unique()
    }
}

impl Parameter {
    /// Its type as Quern source writes it.
    pub fn ty(&self) -> String {
        let plain = self.kind.to_string();
        match (&self.record, plain.strip_prefix(Scalar::U8.name())) {
            (Some(record), _) if self.is_struct_value() => record.name.clone(),
            (Some(record), Some(axes)) => format!("{}{axes}", record.name),
            _ => plain,
        }
    }

    /// Whether it is one struct, which hosts take as a value.
    pub fn is_struct_value(&self) -> bool {
        let is_one =
            matches!(&self.kind, ParameterKind::Tensor { extents, .. } if extents.is_empty());
        self.record.is_some() && is_one && self.direction == Direction::In
    }

    /// The extent of the last axis of its data, if that axis lies within one element.
    pub fn lanes(&self) -> Option<usize> {
        match (&self.record, &self.kind) {
            (Some(record), _) => Some(record.size as usize),
            (None, ParameterKind::Tensor { element, .. } | ParameterKind::Element { element }) => {
                element.is_vector().then_some(element.lanes.into())
            }
            (None, _) => None,
        }
    }
}

/// Extents are listed outermost first, and evaluated in 32 bits. One that is a lone name takes
/// its value from the first argument that has it, unless that name is a parameter. A name that is
/// then still unknown is solved from the first extent that is linear in it and has no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ParameterKind {
    /// A scalar or a vector.
    Value {
        element: Type,
    },
    Tensor {
        element: Type,
        extents: Vec<Formula>,
        layout: Option<Layout>,
    },
    /// A plain parameter of a map, or its result: a tensor of the shape that all of those share.
    ///
    /// The host presents that shape with exactly [`crate::types::MAX_RANK`] dimensions, named by
    /// [`map_extent`]: it pads with outer extents of 1, and should first merge neighbouring
    /// dimensions that no coordinate names wherever every tensor steps evenly across them.
    Element {
        element: Type,
    },
    Image {
        image: ImageKind,
        element: Scalar,
        extents: Vec<Formula>,
    },
    Sampler {
        limits: SamplerLimits,
    },
}

impl ParameterKind {
    /// The extents that it declares, if any.
    pub fn extents(&self) -> &[Formula] {
        match self {
            Self::Tensor { extents, .. } | Self::Image { extents, .. } => extents,
            Self::Value { .. } | Self::Element { .. } | Self::Sampler { .. } => &[],
        }
    }
}

/// The type as Quern source writes it.
impl fmt::Display for ParameterKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents = self.extents().iter().format(", ");
        match self {
            Self::Value { element } | Self::Element { element } => write!(f, "{element}"),
            Self::Tensor { element, layout: None, .. } => write!(f, "{element}[{extents}]"),
            Self::Tensor { element, layout: Some(layout), .. } => {
                write!(f, "{element}[{extents}] @ {layout}")
            }
            Self::Image { image, element, .. } => {
                write!(f, "{}<{element}>[{extents}]", image.name())
            }
            Self::Sampler { .. } => f.write_str("sampler"),
        }
    }
}

/// What the reads that use a sampler parameter rule out, since OpenCL leaves it undefined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SamplerLimits {
    /// It is used with integer coordinates, so it cannot be `normalized`.
    pub pixels_only: bool,
    /// It is used with integer coordinates or an integer image, so it cannot be `linear`.
    pub nearest_only: bool,
}

/// A condition that the arguments must meet, evaluated in 64 bits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub condition: Formula,
    /// The condition as the author wrote it.
    pub text: String,
    pub location: Location,
}

/// The name of one extent of a map's shape, counted from 0 at the innermost. No name in the
/// source can collide with it.
pub fn map_extent(dimension: usize) -> String {
    format!("result.dim{dimension}")
}
