//! Reads the Itanium-mangled names that clang, or SPIR 1.2 or 2.0, gives functions in OpenCL C.

use super::mangle::{Component, OPAQUE, scalar_code};
use super::{AddressSpace, CType, ImageAccess, ImageType, Pointer};
use crate::error::{Result, error};
use crate::types::{Scalar, Type};

/// Which types a substitution counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Numbering {
    Clang,
    /// SPIR 1.2 and 2.0 count neither OpenCL's opaque types, nor `private` as a qualifier.
    Spir,
}

/// The base name and parameter types of a symbol, whether or not it is a built-in's.
pub(super) fn demangle(symbol: &str, numbering: Numbering) -> Result<(&str, Vec<CType>)> {
    let mut reader = Reader { rest: symbol, numbering, seen: Vec::new() };
    reader.function().map_err(|expected| {
        let offset = symbol.len() - reader.rest.len();
        error!(Data, "`{symbol}` is not a mangled name: expected {expected} at byte {offset}")
    })
}

/// Whether a demangled type stands for this parameter. SPIR 1.2 and 2.0 leave out an image's
/// access, and write an enumeration as `int`.
pub(super) fn fits(parameter: &CType, demangled: &CType) -> bool {
    match (parameter, demangled) {
        (CType::Image(image), CType::Named(name)) => name.strip_suffix("_t") == Some(image.shape()),
        (CType::Named(name), CType::Value(Type::I32)) => {
            matches!(&**name, "memory_order" | "memory_scope")
        }
        _ => parameter == demangled,
    }
}

// Both are far beyond any built-in, and keep the work linear in the length of the name.
const MAX_INDIRECTION: usize = 8;
const MAX_PARAMETERS: usize = 64;

/// The error says what was expected.
type Read<T> = Result<T, &'static str>;

struct Reader<'a> {
    rest: &'a str,
    numbering: Numbering,
    seen: Vec<Component>,
}

impl<'a> Reader<'a> {
    fn function(&mut self) -> Read<(&'a str, Vec<CType>)> {
        self.expect("_Z", "`_Z`")?;
        let name = self.name()?;
        let mut parameters = Vec::new();
        if self.rest == "v" {
            return Ok((name, parameters));
        }
        while parameters.is_empty() || !self.rest.is_empty() {
            if parameters.len() == MAX_PARAMETERS || self.rest.starts_with('v') {
                return Err("the end of the name");
            }
            parameters.push(self.ty(0)?);
        }
        Ok((name, parameters))
    }

    fn ty(&mut self, depth: usize) -> Read<CType> {
        let ty = if self.eat("v") {
            return Ok(CType::Void);
        } else if self.rest.starts_with('S') {
            let Component::Type(ty) = self.substitution()? else {
                return Err("a substitution without qualifiers");
            };
            return Ok(ty);
        } else if self.eat("P") {
            CType::Pointer(Box::new(self.pointer(depth + 1)?))
        } else if self.eat("Dv") {
            self.vector()?.into()
        } else if self.eat("U7_Atomic") {
            CType::Atomic(self.scalar()?)
        } else if self.rest.starts_with(|next: char| next.is_ascii_digit()) {
            let name = self.name()?;
            if self.numbering == Numbering::Spir && name.starts_with("ocl_") {
                return Ok(named(name));
            }
            named(name)
        } else {
            return Ok(self.scalar()?.into());
        };
        self.seen.push(Component::Type(ty.clone()));
        Ok(ty)
    }

    fn pointer(&mut self, depth: usize) -> Read<Pointer> {
        const TOO_DEEP: &str = "fewer levels of pointer";
        if depth > MAX_INDIRECTION {
            return Err(TOO_DEEP);
        }
        let start = self.rest;
        if start.starts_with('S') {
            match self.substitution()? {
                Component::Pointee(pointer) => return Ok(pointer),
                Component::Type(_) => self.rest = start,
            }
        }
        // SPIR 1.2 and 2.0 put the address space after the other qualifiers, and clang before.
        let (before, space, after) = (self.qualifiers(), self.address_space()?, self.qualifiers());
        let [is_volatile, is_const] =
            ['V', 'K'].map(|it| before.contains(it) || after.contains(it));
        let pointer = Pointer { space, is_const, is_volatile, pointee: self.ty(depth)? };
        if indirection(&pointer.pointee) >= MAX_INDIRECTION {
            return Err(TOO_DEEP);
        }
        let is_qualified = space != AddressSpace::Private || !before.is_empty();
        if is_qualified || self.numbering == Numbering::Clang {
            self.seen.push(Component::Pointee(pointer.clone()));
        }
        Ok(pointer)
    }

    /// `r`, `V` and `K` are `restrict`, `volatile` and `const`.
    fn qualifiers(&mut self) -> &'a str {
        self.take_while(|next| matches!(next, 'r' | 'V' | 'K'))
    }

    /// SPIR numbers the spaces, and targets with one flat memory name them.
    fn address_space(&mut self) -> Read<AddressSpace> {
        if self.rest.starts_with("U7_Atomic") || !self.eat("U") {
            return Ok(AddressSpace::Private);
        }
        let name = self.name()?;
        let numbered = || AddressSpace::ALL.get(name.strip_prefix("AS")?.parse::<usize>().ok()?);
        let named = || AddressSpace::named(name.strip_prefix("CL")?);
        numbered().copied().or_else(named).ok_or("an address space")
    }

    fn vector(&mut self) -> Read<Type> {
        let count = self.take_while(|next| next.is_ascii_digit());
        let lanes = Type::VECTOR_LANES.into_iter().find(|lanes| lanes.to_string() == count);
        let lanes = lanes.ok_or("2, 3, 4, 8 or 16 lanes")?;
        self.expect("_", "`_`")?;
        Ok(Type::new(self.scalar()?, lanes))
    }

    fn scalar(&mut self) -> Read<Scalar> {
        // `signed char` is the same type as `char` in OpenCL C.
        if self.eat("a") {
            return Ok(Scalar::I8);
        }
        Scalar::ALL.into_iter().find(|&scalar| self.eat(scalar_code(scalar))).ok_or("a type")
    }

    /// `S_` is the first component, and `S0_`, `S1_` and so on, in base 36, are those after it.
    fn substitution(&mut self) -> Read<Component> {
        self.expect("S", "`S`")?;
        let position = match self.take_while(|c| c.is_ascii_digit() || c.is_ascii_uppercase()) {
            "" => Some(0),
            digits => usize::from_str_radix(digits, 36).ok().and_then(|n| n.checked_add(1)),
        };
        let component = position.and_then(|position| self.seen.get(position).cloned());
        let component = component.ok_or("a substitution of an earlier type")?;
        self.expect("_", "`_`")?;
        Ok(component)
    }

    fn name(&mut self) -> Read<&'a str> {
        let digits = self.take_while(|next| next.is_ascii_digit());
        let length = digits.parse().ok().filter(|_| !digits.starts_with('0'));
        let length = length.ok_or("the length of a name")?;
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let split = self.rest.split_at_checked(length).filter(|(name, _)| is_name(name));
        let (name, rest) = split.ok_or("a name of the stated length")?;
        self.rest = rest;
        Ok(name)
    }

    fn take_while(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, prefix: &str, expected: &'static str) -> Read<()> {
        if self.eat(prefix) { Ok(()) } else { Err(expected) }
    }
}

fn indirection(ty: &CType) -> usize {
    if let CType::Pointer(pointer) = ty { 1 + indirection(&pointer.pointee) } else { 0 }
}

fn named(name: &str) -> CType {
    let image = || {
        let (shape, access) = name.strip_prefix("ocl_")?.rsplit_once('_')?;
        ImageType::named(shape, ImageAccess::from_suffix(access)?)
    };
    // SPIR 1.2 and 2.0 run the words together, as in `ocl_image2darray`.
    let image_of_any_access = || {
        let words = name.strip_prefix("ocl_")?.replace('_', "");
        ImageType::all(ImageAccess::ReadOnly).find(|image| image.shape().replace('_', "") == words)
    };
    let opaque = OPAQUE.iter().find(|(_, symbol)| *symbol == name);
    match (image(), image_of_any_access()) {
        (Some(image), _) => CType::Image(image),
        (_, Some(image)) => CType::Named(format!("{}_t", image.shape())),
        _ if name == "ocl_sampler" => CType::Sampler,
        _ => CType::Named(opaque.map_or(name, |(source, _)| source).to_owned()),
    }
}
