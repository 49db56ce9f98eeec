//! Writes the Itanium-mangled names that clang gives OpenCL C's built-ins.

use std::fmt::Write;

use super::{AddressSpace, CType, Pointer};
use crate::types::Scalar;

pub fn mangle(name: &str, parameters: &[CType]) -> String {
    let mut mangler = Mangler { text: "_Z".to_owned(), seen: Vec::new() };
    mangler.name(name);
    if parameters.is_empty() {
        mangler.ty(&CType::Void);
    }
    parameters.iter().for_each(|parameter| mangler.ty(parameter));
    mangler.text
}

pub(super) fn scalar_code(scalar: Scalar) -> &'static str {
    ["b", "c", "s", "i", "l", "h", "t", "j", "m", "Dh", "f", "d", "t"][scalar as usize]
}

/// The opaque types whose names in source and in symbols differ.
pub(super) const OPAQUE: [(&str, &str); 4] = [
    ("event_t", "ocl_event"),
    ("clk_event_t", "ocl_clkevent"),
    ("queue_t", "ocl_queue"),
    ("reserve_id_t", "ocl_reserveid"),
];

/// Something that a later parameter can refer back to.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Component {
    Type(CType),
    /// What this pointer points to, with its qualifiers.
    Pointee(Pointer),
}

struct Mangler {
    text: String,
    seen: Vec<Component>,
}

impl Mangler {
    fn name(&mut self, name: &str) {
        let _ = write!(self.text, "{}{name}", name.len());
    }

    fn ty(&mut self, ty: &CType) {
        match ty {
            CType::Void => self.text.push('v'),
            CType::Value(value) if !value.is_vector() => self.text += scalar_code(value.scalar),
            _ => self.once(Component::Type(ty.clone()), |mangler| mangler.spell(ty)),
        }
    }

    fn spell(&mut self, ty: &CType) {
        match ty {
            CType::Void => self.ty(ty),
            CType::Value(ty) => self.text += &format!("Dv{}_{}", ty.lanes, scalar_code(ty.scalar)),
            CType::Atomic(scalar) => self.text += &format!("U7_Atomic{}", scalar_code(*scalar)),
            CType::Sampler => self.name("ocl_sampler"),
            CType::Image(image) => {
                self.name(&format!("ocl_{}_{}", image.shape(), image.access().suffix()));
            }
            CType::Named(name) => {
                let opaque = OPAQUE.iter().find(|(source, _)| source == name);
                self.name(opaque.map_or(name, |(_, symbol)| symbol));
            }
            CType::Pointer(pointer) => {
                self.text.push('P');
                self.once(Component::Pointee((**pointer).clone()), |mangler| {
                    if pointer.space != AddressSpace::Private {
                        mangler.text += &format!("U3AS{}", pointer.space as u8);
                    }
                    mangler.text.extend(pointer.is_volatile.then_some('V'));
                    mangler.text.extend(pointer.is_const.then_some('K'));
                    mangler.ty(&pointer.pointee);
                });
            }
        }
    }

    /// Spells a component out the first time, and refers back to it afterwards.
    fn once(&mut self, component: Component, spell: impl FnOnce(&mut Self)) {
        match self.seen.iter().position(|seen| *seen == component) {
            Some(0) => self.text += "S_",
            Some(position) => {
                let digit = char::from_digit(position as u32 - 1, 36)
                    .expect("no built-in has dozens of distinct types");
                self.text.extend(['S', digit.to_ascii_uppercase(), '_']);
            }
            None => {
                spell(self);
                self.seen.push(component);
            }
        }
    }
}
