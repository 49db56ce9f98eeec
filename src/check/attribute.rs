//! `#[allow(race)]` and `#[schedule(…)]`, which a `forall` takes.

use super::body::Body;
use super::program::Program;
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{ForKind, Hint};
use crate::syntax::tree::{Attribute, Expression, Name, Setting};
use crate::types::{Scalar, Type};

const KNOWN: [&str; 2] = ["allow", "schedule"];

impl Program<'_> {
    /// For all that is not a `forall`.
    pub fn refuse_attributes(&mut self, attributes: &[Attribute]) {
        for Attribute { name, span, .. } in attributes {
            if KNOWN.contains(&name.text.as_str()) {
                let message = format!("`#[{}]` applies only to a `forall`", name.text);
                self.report(
                    Diagnostic::new(Code::Attribute, message).label(*span, "not allowed here"),
                );
            } else {
                self.unknown_attribute(name);
            }
        }
    }

    fn unknown_attribute(&mut self, name: &Name) -> Reported {
        let error = Diagnostic::new(Code::Attribute, format!("unknown attribute `{}`", name.text))
            .label(name.span, "expected `allow` or `schedule`");
        self.report(suggest::nearest(error, &name.text, KNOWN))
    }
}

impl<'t> Body<'_, 't> {
    pub fn forall_kind(&mut self, attributes: &'t [Attribute]) -> ForKind {
        let (mut allow_race, mut hints) = (false, Vec::new());
        for Attribute { name, value, span } in attributes {
            let is_race =
                |it: &Attribute| it.name.text == "race" && matches!(it.value, Setting::Flag);
            match (name.text.as_str(), value) {
                ("allow", Setting::List(list)) if list.len() == 1 && is_race(&list[0]) => {
                    allow_race = true
                }
                ("schedule", Setting::List(list)) => {
                    list.iter().for_each(|setting| self.hints(setting, &mut hints));
                }
                ("allow", _) => {
                    self.fail(
                        Code::Attribute,
                        "malformed attribute",
                        *span,
                        "expected `allow(race)`",
                    );
                }
                ("schedule", _) => _ = self.malformed_hint(name),
                _ => _ = self.program.unknown_attribute(name),
            }
        }
        ForKind::Parallel { allow_race, hints }
    }

    fn hints(&mut self, setting: &'t Attribute, hints: &mut Vec<Hint>) {
        let (entries, per_variable) = match &setting.value {
            Setting::List(list) if !list.is_empty() => (list.as_slice(), true),
            _ => (std::slice::from_ref(setting), false),
        };
        for Attribute { name, value, span } in entries {
            let value = match value {
                Setting::Value(value) => self.hint_value(value),
                Setting::Flag | Setting::List(_) => Err(self.malformed_hint(name)),
            };
            let (key, variable) =
                (setting.name.text.clone(), per_variable.then(|| name.text.clone()));
            hints.extend(value.map(|value| Hint { key, variable, value, span: *span }));
        }
    }

    fn hint_value(&mut self, value: &'t Expression) -> Checked<i64> {
        let found = self.nested(|body| body.value(value, None)).1?;
        match (self.ir.ty(found), self.ir.as_integer(found)) {
            (Type { scalar: Scalar::I32 | Scalar::Bool, lanes: 1 }, Some(number)) => {
                Ok(number as i64)
            }
            _ => {
                let message = "a schedule's settings must be known when compiling";
                Err(self.fail(
                    Code::NotConstant,
                    message,
                    value.span,
                    "expected a constant `i32` or `bool`",
                ))
            }
        }
    }

    fn malformed_hint(&mut self, name: &Name) -> Reported {
        let label = "expected `schedule(key = 1, key = false, key(i = 4, j = 2))`";
        self.fail(Code::Attribute, "malformed schedule", name.span, label)
    }
}
