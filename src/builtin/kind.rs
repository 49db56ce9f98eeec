//! How built-in functions are classified.

use std::fmt;

use crate::types::Scalar;

/// The family of a built-in function, after the sections of the OpenCL C specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// `sin`, `pow`, `half_exp`, `native_log` and the like.
    Maths,
    /// `mix`, `step`, and `min`, `max` and `clamp` on floats.
    Common,
    /// `popcount`, `add_sat`, and `min`, `max` and `clamp` on integers.
    Integer,
    /// `dot`, `length` and the like.
    Geometric,
    /// `isnan`, `select`, `any` and the like.
    Relational,
    /// `convert_*` and `as_*`.
    Conversion,
    /// `shuffle` and `shuffle2`.
    Shuffle,
    /// `vload*` and `vstore*`.
    VectorData,
    /// `get_global_id` and the like.
    WorkItem,
    /// Barriers and fences.
    Synchronisation,
    /// `atomic_*` and `atom_*`.
    Atomic,
    /// Image reads, writes and queries.
    Image,
    /// `work_group_*`.
    WorkGroup,
    /// `sub_group_*`.
    SubGroup,
    /// `printf`, and Quern's `assert`.
    Debugging,
    /// Copies between global and local memory, and `prefetch`.
    AsyncCopy,
    /// Enqueueing from the device, events and pipes.
    Enqueue,
    /// `clock_read_*`.
    Clock,
}

/// What an image built-in does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ImageOperation {
    /// Reads through a sampler, giving texels of this type.
    SampledRead(Scalar),
    /// Reads at integer coordinates, giving texels of this type.
    UnsampledRead(Scalar),
    /// Writes texels of this type.
    Write(Scalar),
    /// Asks about the image itself.
    Query(ImageQuery),
}

/// What an image query asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are the names after `get_image_`")]
pub enum ImageQuery {
    Width,
    Height,
    Depth,
    Dim,
    ArraySize,
    ChannelDataType,
    ChannelOrder,
    NumMipLevels,
    NumSamples,
}

impl Kind {
    /// The word that signatures and `quern builtin` print, such as `work-item`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Maths => "maths",
            Self::Common => "common",
            Self::Integer => "integer",
            Self::Geometric => "geometric",
            Self::Relational => "relational",
            Self::Conversion => "conversion",
            Self::Shuffle => "shuffle",
            Self::VectorData => "vector-data",
            Self::WorkItem => "work-item",
            Self::Synchronisation => "synchronisation",
            Self::Atomic => "atomic",
            Self::Image => "image",
            Self::WorkGroup => "work-group",
            Self::SubGroup => "sub-group",
            Self::Debugging => "debugging",
            Self::AsyncCopy => "async-copy",
            Self::Enqueue => "enqueue",
            Self::Clock => "clock",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ImageOperation {
    pub(super) fn classes(self) -> [&'static str; 2] {
        match self {
            Self::SampledRead(texel) => ["sampled-read", texel.opencl_name()],
            Self::UnsampledRead(texel) => ["unsampled-read", texel.opencl_name()],
            Self::Write(texel) => ["write", texel.opencl_name()],
            Self::Query(query) => ["query", query.name()],
        }
    }
}

impl ImageQuery {
    fn name(self) -> &'static str {
        match self {
            Self::Width => "width",
            Self::Height => "height",
            Self::Depth => "depth",
            Self::Dim => "dim",
            Self::ArraySize => "array-size",
            Self::ChannelDataType => "channel-data-type",
            Self::ChannelOrder => "channel-order",
            Self::NumMipLevels => "num-mip-levels",
            Self::NumSamples => "num-samples",
        }
    }
}
