//! The schedules of a program, in words.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::Lowered;
use crate::ir::Hint;
use crate::signature::Variant;
use crate::types::{Formula, Operator};

impl Lowered {
    /// What was chosen for each variant of each stage, and when it runs.
    pub fn explain(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut choices = self.choices.iter();
            for entry in &self.signature.entries {
                for (stage, choices) in entry.stages().into_iter().zip(&mut choices) {
                    writeln!(f, "{}: {} at {}", entry.interface.name, stage.label, stage.location)?;
                    choices
                        .lineage
                        .account
                        .iter()
                        .try_for_each(|line| writeln!(f, "  - {line}"))?;
                    for (variant, choice) in stage.variants.iter().zip(&choices.variants) {
                        match &variant.conditions[..] {
                            [] => writeln!(f, "  {}", variant.name)?,
                            all => writeln!(
                                f,
                                "  {}, when {}",
                                variant.name,
                                all.iter().map(operand).format(" and ")
                            )?,
                        }
                        choice.account.iter().try_for_each(|line| writeln!(f, "    {line}"))?;
                        keeping(variant).try_for_each(|line| writeln!(f, "    {line}"))?;
                        if !choice.settings.hints.is_empty() {
                            writeln!(
                                f,
                                "    as #[schedule({})]",
                                choice.settings.hints.iter().format(", ")
                            )?;
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

/// Which of a variant's work is done only once, for constant tensors.
fn keeping(variant: &Variant) -> impl Iterator<Item = String> {
    let copies = variant.scratch.iter().filter_map(|it| it.kept.as_ref()).map(|kept| {
        let from = kept.from.iter().map(|name| format!("`{name}`")).join(" and ");
        let line = format!("what is made of {from} is kept if that is constant");
        match &kept.otherwise[..] {
            [] => line,
            all => format!("{line}, and otherwise needs {}", all.iter().map(operand).join(" and ")),
        }
    });
    let mut filled = variant.dispatches.iter().filter_map(|it| it.fills.as_ref());
    let whole = filled.find(|&name| variant.scratch.iter().all(|it| it.tensor.name != *name));
    let whole = whole.map(|name| format!("`{name}` is kept if all that it is made of is constant"));
    copies.unique().chain(whole)
}

/// A condition, as it stands between two `and`s.
fn operand(condition: &Formula) -> String {
    match condition {
        Formula::Apply(Operator::Or, ..) => format!("({condition})"),
        _ => condition.to_string(),
    }
}

impl Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(f, "{}({variable} = {})", self.key, self.value),
            None => write!(f, "{} = {}", self.key, self.value),
        }
    }
}
