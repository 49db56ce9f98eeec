//! `-D NAME=VALUE`, which overrides a `const` or a `type`.

use super::library::Origin;
use super::program::{Namespace, Program};
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic, Sources, Span};
use crate::syntax;
use crate::syntax::tree::{Expression, ItemKind, Name};

/// One `-D NAME=VALUE`. Its value is a source file of its own, so that errors can point into it.
pub struct Define {
    name: Name,
    value: Checked<Expression>,
}

pub fn parse_defines(
    sources: &mut Sources,
    defines: &[(String, String)],
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<Define> {
    let parse = |(name, text): &(String, String)| {
        let file = sources.add(format!("-D {name}"), text);
        let text = sources.text(file);
        let value = syntax::parse_expression(file, text).map_err(|errors| {
            diagnostics.extend(errors);
            Reported
        });
        let span = Span::new(file, 0..text.len() as u32);
        Define { name: Name { text: name.clone(), span }, value }
    };
    defines.iter().map(parse).collect()
}

impl<'t> Program<'t> {
    pub fn check_defines(&mut self) {
        for Define { name, .. } in self.defines {
            let is_alias = |&id: &usize| matches!(self.items[id].kind, ItemKind::Alias { .. });
            let alias = self.peek(Namespace::Type, name).filter(is_alias);
            if self.peek(Namespace::Value, name).or(alias).is_none() {
                let message = format!("there is no `const` or `type` called `{}`", name.text);
                let error =
                    Diagnostic::new(Code::Define, message).label(name.span, "nothing takes this");
                let items = self.items.iter().filter(|item| {
                    matches!(item.kind, ItemKind::Const { .. } | ItemKind::Alias { .. })
                });
                let names = items.filter_map(|item| item.name()).map(|name| &name.text);
                let error = suggest::nearest(error, &name.text, names);
                self.report(error);
            }
        }
    }

    /// What the last `-D` for an item gives it. None reaches into the standard library.
    pub fn define_for(&self, item: &Name) -> Option<Checked<&'t Expression>> {
        if self.origin(item.span) == Origin::Library {
            return None;
        }
        let define = self.defines.iter().rfind(|define| define.name.text == item.text)?;
        Some(define.value.as_ref().map_err(|reported| *reported))
    }
}
