//! `#[allow(race)]` and `#[schedule(…)]`, which a `forall` takes.

use super::body::Body;
use super::place::Place;
use super::program::Program;
use super::term::Term;
use super::{Checked, Reported, suggest};
use crate::diagnostic::{Code, Diagnostic};
use crate::ir::{Hint, Object, Waiver};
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
    pub fn forall_attributes(&mut self, attributes: &'t [Attribute]) -> (Waiver, Vec<Hint>) {
        let (mut allows_all, mut waived, mut hints) = (false, Vec::new(), Vec::new());
        for Attribute { name, value, span } in attributes {
            let race = match value {
                Setting::List(list)
                    if let [only] = &list[..]
                        && only.name.text == "race" =>
                {
                    Some(&only.value)
                }
                _ => None,
            };
            let is_name = |it: &Attribute| matches!(it.value, Setting::Flag);
            match (name.text.as_str(), value) {
                ("allow", _) if let Some(Setting::Flag) = race => allows_all = true,
                ("allow", _)
                    if let Some(Setting::List(names)) = race
                        && names.iter().all(is_name) =>
                {
                    waived.extend(names.iter().flat_map(|it| self.waived(&it.name)).flatten());
                }
                ("schedule", Setting::List(list)) => {
                    list.iter().for_each(|setting| self.hints(setting, &mut hints));
                }
                ("allow", _) => {
                    self.fail(
                        Code::Attribute,
                        "malformed attribute",
                        *span,
                        "expected `allow(race)` or `allow(race(y))`",
                    );
                }
                ("schedule", _) => _ = self.malformed_hint(name),
                _ => _ = self.program.unknown_attribute(name),
            }
        }
        (if allows_all { Waiver::All } else { Waiver::Only(waived) }, hints)
    }

    fn waived(&mut self, name: &Name) -> Checked<Vec<Object>> {
        match self.resolve(name)? {
            Place::Term(Term::Tensor(view)) | Place::Element(view) => Ok(view.objects),
            Place::Term(Term::Handle(image)) => Ok(vec![image]),
            other => Err(self.mismatch("a tensor or an image", &self.type_at(&other), name.span)),
        }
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
            let span = self.program.here(*span);
            hints.extend(value.map(|value| Hint { key, variable, value, span }));
        }
    }

    fn hint_value(&mut self, value: &'t Expression) -> Checked<i64> {
        let found = self.nested(|body| body.value(value, None)).1?;
        match (self.ir.ty(found), self.ir.as_integer(found)) {
            (Type { scalar: Scalar::I32 | Scalar::Bool, lanes: 1 }, Some(number)) => {
                Ok(number as i64)
            }
            // A caller may make it a constant.
            (Type { scalar: Scalar::I32 | Scalar::Bool, lanes: 1 }, None) if self.is_draft => Ok(0),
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
