//! The notation in which the table lists overloads, such as `(TxN, i32xN) -> TxN`.
//!
//! Types are Quern's, with these variables:
//!
//! | Variable | Stands for |
//! | --- | --- |
//! | `T` | each scalar of the form's [`Domain`] |
//! | `I`, `U` | the signed and the unsigned integer of `T`'s size |
//! | `W` | the integer twice as wide as `T` |
//! | `R` | what OpenCL C's comparisons give: `i32` for a scalar, `I` for a vector |
//! | `N` | each lane count of the domain; `x1` is a scalar |
//! | `M` | 2, 4, 8 and 16 |
//!
//! Quern's other parameters are `element T`, `image2d<T>`, `out image2d<T>`, `sampler` and
//! `format`. OpenCL's are `sampler`, `size` (either width of `size_t`), `void`, `atomic T`,
//! `opaque NAME`, images such as `ro|rw image2d`, and pointers such as `global|local *const T`.

use std::borrow::Cow;

use itertools::{Itertools, iproduct};

use super::row::Prototype;
use super::{AddressSpace, CType, ImageAccess, ImageType, Overload, Parameter, Pointer};
use crate::types::{ImageKind, Scalar, Type};

/// A family of overloads.
pub(super) struct Form {
    pub text: Cow<'static, str>,
    pub domain: Domain,
}

/// What a form's `T` and `N` range over.
#[derive(Clone, Copy)]
pub(super) struct Domain {
    pub scalars: &'static [Scalar],
    pub lanes: &'static [u8],
}

/// One choice of the variables.
#[derive(Clone, Copy)]
struct Instance {
    t: Scalar,
    n: u8,
    m: u8,
    size: Scalar,
}

const WELL_FORMED: &str = "a test expands every form of the table";

impl Domain {
    const ALL_LANES: &[u8] = &[1, 2, 3, 4, 8, 16];

    pub const fn of(scalars: &'static [Scalar]) -> Self {
        Self { scalars, lanes: Self::ALL_LANES }
    }

    pub const fn lanes(self, lanes: &'static [u8]) -> Self {
        Self { lanes, ..self }
    }
}

impl Form {
    pub fn overloads(&self) -> impl Iterator<Item = Overload> {
        let (parameters, result) = self.split();
        self.instances().map(move |instance| Overload {
            parameters: parameters.iter().map(|word| instance.parameter(word)).collect(),
            result: result.map(|word| instance.value(word)),
        })
    }

    /// OpenCL has none for `bf16`.
    pub fn prototypes(&self) -> impl Iterator<Item = Prototype> {
        let (parameters, result) = self.split();
        self.instances().filter(|instance| instance.t != Scalar::BF16).flat_map(move |instance| {
            let result = instance.c_types(result.unwrap_or("void")).swap_remove(0);
            let choices = parameters.iter().map(|word| instance.c_types(word));
            choices.multi_cartesian_product().map(|types| (types, result.clone())).collect_vec()
        })
    }

    /// The form as a reader sees it, with what its variables range over.
    pub fn describe(&self, name: &str) -> String {
        let Domain { scalars, lanes } = self.domain;
        let mut bounds = Vec::new();
        if self.text.contains('T') {
            bounds.push(format!("T: {}", scalars.iter().format(" ")));
        }
        if self.text.contains('N') && lanes != Domain::ALL_LANES {
            bounds.push(format!("N: {}", lanes.iter().format(" ")));
        }
        match bounds.as_slice() {
            [] => format!("{name}{}", self.text),
            _ => format!("{name}{} where {}", self.text, bounds.join(", ")),
        }
    }

    fn split(&self) -> (Vec<&str>, Option<&str>) {
        let (parameters, result) = self.text[1..].split_once(')').expect(WELL_FORMED);
        (parameters.split_terminator(", ").collect(), result.strip_prefix(" -> "))
    }

    fn instances(&self) -> impl Iterator<Item = Instance> + use<> {
        let lanes = |variable, lanes: &'static [u8]| match self.text.contains(variable) {
            true => lanes,
            false => &[1],
        };
        let (n, m) = (lanes('N', self.domain.lanes), lanes('M', &[2, 4, 8, 16]));
        let (parameters, _) = self.split();
        let is_sized = parameters.iter().any(|word| word.ends_with("size"));
        let sizes: &[_] = if is_sized { &[Scalar::U64, Scalar::U32] } else { &[Scalar::U64] };
        iproduct!(sizes, self.domain.scalars, n, m).map(|(&size, &t, &n, &m)| Instance {
            t,
            n,
            m,
            size,
        })
    }
}

impl Instance {
    fn value(self, word: &str) -> Type {
        let (scalar, lanes) = word.split_once('x').unwrap_or((word, "1"));
        let lanes = match lanes {
            "N" => self.n,
            "M" => self.m,
            digits => digits.parse().expect(WELL_FORMED),
        };
        let wider = |other: &Scalar| {
            other.size() == 2 * self.t.size() && other.is_signed() == self.t.is_signed()
        };
        let scalar = match scalar {
            "T" => self.t,
            "size" => self.size,
            "R" if lanes == 1 => Scalar::I32,
            "I" | "R" => self.t.signed(),
            "U" => self.t.unsigned(),
            "W" => Scalar::ALL.into_iter().find(wider).expect(WELL_FORMED),
            name => Scalar::named(name).expect(WELL_FORMED),
        };
        Type::new(scalar, lanes)
    }

    fn parameter(self, word: &str) -> Parameter {
        if let Some((image, texel)) = word.split_once('<') {
            let name = image.trim_start_matches("out ");
            return Parameter::Image {
                kind: *ImageKind::ALL.iter().find(|kind| kind.name() == name).expect(WELL_FORMED),
                texel: self.value(texel.trim_end_matches('>')).scalar,
                written: name != image,
            };
        }
        match (word, word.strip_prefix("element ")) {
            (_, Some(element)) => Parameter::Element(self.value(element)),
            ("sampler", _) => Parameter::Sampler,
            ("format", _) => Parameter::Format,
            _ => Parameter::Value(self.value(word)),
        }
    }

    /// Every type that `word` can be, the usual one first.
    fn c_types(self, word: &str) -> Vec<CType> {
        match word.split_once(' ').unwrap_or((word, "")) {
            ("void", _) => vec![CType::Void],
            ("sampler", _) => vec![CType::Sampler],
            ("atomic", value) => vec![CType::Atomic(self.value(value).scalar)],
            ("opaque", name) => vec![CType::Named(name.to_owned())],
            (value, "") => vec![self.value(value).into()],
            (spaces, pointer) if pointer.starts_with('*') => self.pointers(spaces, &pointer[1..]),
            (accesses, shape) => {
                let image = |access| ImageType::named(shape, ImageAccess::from_suffix(access)?);
                accesses.split('|').map(|it| CType::Image(image(it).expect(WELL_FORMED))).collect()
            }
        }
    }

    fn pointers(self, spaces: &str, pointee: &str) -> Vec<CType> {
        let (is_const, is_volatile) =
            (pointee.starts_with("const "), pointee.starts_with("volatile "));
        let pointee = pointee.trim_start_matches("const ").trim_start_matches("volatile ");
        iproduct!(spaces.split('|'), self.c_types(pointee))
            .map(|(space, pointee)| {
                let space = AddressSpace::named(space).expect(WELL_FORMED);
                CType::Pointer(Box::new(Pointer { space, is_const, is_volatile, pointee }))
            })
            .collect()
    }
}
