//! Images and samplers.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::serialise_as_text;
use crate::error::{Error, ErrorKind, bail};

/// The shape of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImageKind {
    /// `[W]`
    Image1d,
    /// `[L, W]`
    Image1dArray,
    /// `[H, W]`
    Image2d,
    /// `[L, H, W]`
    Image2dArray,
    /// `[D, H, W]`
    Image3d,
}

impl ImageKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Image1d, Self::Image1dArray, Self::Image2d, Self::Image2dArray, Self::Image3d];

    /// The name in Quern source. OpenCL C adds `_t`.
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Image1d => "image1d",
            Self::Image1dArray => "image1d_array",
            Self::Image2d => "image2d",
            Self::Image2dArray => "image2d_array",
            Self::Image3d => "image3d",
        }
    }

    /// The number of extents, layers included.
    pub(crate) const fn rank(self) -> usize {
        match self {
            Self::Image1d => 1,
            Self::Image1dArray | Self::Image2d => 2,
            Self::Image2dArray | Self::Image3d => 3,
        }
    }

    /// The lanes of a coordinate, which lists the axes innermost first.
    pub(crate) const fn coordinate_lanes(self) -> u8 {
        self.rank().next_power_of_two() as u8
    }

    pub(crate) const fn is_array(self) -> bool {
        matches!(self, Self::Image1dArray | Self::Image2dArray)
    }
}

/// What a sampled read gives outside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addressing {
    /// The nearest texel.
    ClampToEdge,
    /// Zeros.
    Clamp,
    /// The image tiles the plane.
    Repeat,
    /// The image and its mirror image tile the plane.
    MirroredRepeat,
}

/// How a sampled read combines texels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Filter {
    /// The one texel that holds the point.
    Nearest,
    /// Interpolation between the texels around the point.
    Linear,
}

/// How an image is sampled. The modes that repeat need `normalized` coordinates.
///
/// ```
/// use quern::{Addressing, Filter, Sampler};
///
/// let (addressing, filter) = (Addressing::ClampToEdge, Filter::Linear);
/// let sampler = Sampler { normalized: false, addressing, filter };
/// assert_eq!("pixels,clamp_to_edge,linear".parse(), Ok(sampler));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sampler {
    /// Whether coordinates run from 0 to 1, rather than counting pixels.
    pub normalized: bool,
    /// What lies outside the image.
    pub addressing: Addressing,
    /// How texels are combined.
    pub filter: Filter,
}

const COORDINATES: [(&str, bool); 2] = [("pixels", false), ("normalized", true)];
const ADDRESSING: [(&str, Addressing); 5] = [
    ("clamp_to_edge", Addressing::ClampToEdge),
    ("clamp", Addressing::Clamp),
    ("repeat", Addressing::Repeat),
    ("mirrored_repeat", Addressing::MirroredRepeat),
    // OpenCL leaves reads outside the image undefined in this mode, and Quern leaves nothing so.
    ("none", Addressing::ClampToEdge),
];
const FILTERS: [(&str, Filter); 2] = [("nearest", Filter::Nearest), ("linear", Filter::Linear)];

impl Sampler {
    pub(crate) fn from_words([coordinates, addressing, filter]: [&str; 3]) -> Result<Self, String> {
        let sampler = Self {
            normalized: meaning(&COORDINATES, coordinates)?,
            addressing: meaning(&ADDRESSING, addressing)?,
            filter: meaning(&FILTERS, filter)?,
        };
        sampler.check().map(|()| sampler)
    }

    /// Refuses what OpenCL leaves undefined on any image.
    pub(crate) fn check(self) -> Result<(), String> {
        let repeats = matches!(self.addressing, Addressing::Repeat | Addressing::MirroredRepeat);
        if repeats && !self.normalized {
            let addressing = word(&ADDRESSING, self.addressing);
            return Err(format!("`{addressing}` needs `normalized` coordinates, found `pixels`"));
        }
        Ok(())
    }

    /// Float coordinates are clamped to this distance from zero. It is beyond any image, and all
    /// floats from here on are even, so they repeat alike.
    pub(crate) const FARTHEST: f32 = 16_777_216.0;

    /// OpenCL's `CLK_*` bits for this sampler.
    pub(crate) fn opencl_bits(self) -> u32 {
        let addressing = match self.addressing {
            Addressing::ClampToEdge => 2,
            Addressing::Clamp => 4,
            Addressing::Repeat => 6,
            Addressing::MirroredRepeat => 8,
        };
        let filter = if self.filter == Filter::Linear { 0x20 } else { 0x10 };
        u32::from(self.normalized) | addressing | filter
    }
}

fn meaning<T: Copy>(words: &[(&str, T)], word: &str) -> Result<T, String> {
    words.iter().find(|(name, _)| *name == word).map(|&(_, value)| value).ok_or_else(|| {
        let wanted = itertools::join(words.iter().map(|(name, _)| format!("`{name}`")), " or ");
        format!("expected {wanted}, found `{word}`")
    })
}

fn word<T: PartialEq>(words: &[(&'static str, T)], value: T) -> &'static str {
    words.iter().find(|(_, meaning)| *meaning == value).expect("every mode has a word").0
}

impl fmt::Display for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coordinates = word(&COORDINATES, self.normalized);
        let addressing = word(&ADDRESSING, self.addressing);
        write!(f, "{coordinates},{addressing},{}", word(&FILTERS, self.filter))
    }
}

impl FromStr for Sampler {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let Some(words) = text.split(',').map(str::trim).collect_array() else {
            bail!(
                Data,
                "expected three words such as `pixels,clamp_to_edge,linear`, found `{text}`"
            );
        };
        Self::from_words(words).map_err(|cause| Error::new(ErrorKind::Data, cause))
    }
}

serialise_as_text!(Sampler);
