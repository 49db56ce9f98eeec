//! The schedules of a program, in words.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::Lowered;
use crate::ir::Hint;
use crate::signature::Variant;
use crate::signature::text::Facts;
use crate::types::{Formula, Operator};

impl Lowered {
    /// What was chosen for each variant of each stage, and when it runs.
    pub fn explain(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut choices = self.choices.iter();
            for entry in &self.signature.entries {
                let facts = Facts::new(&entry.interface, None);
                for (stage, choices) in entry.stages().into_iter().zip(&mut choices) {
                    writeln!(f, "{}: {} at {}", entry.interface.name, stage.label, stage.location)?;
                    choices
                        .lineage
                        .account
                        .iter()
                        .try_for_each(|line| writeln!(f, "  - {line}"))?;
                    for (variant, choice) in stage.variants.iter().zip(&choices.variants) {
                        let conditions = clause(", when", &variant.conditions, &facts);
                        writeln!(f, "  {}{conditions}", variant.name)?;
                        choice.account.iter().try_for_each(|line| writeln!(f, "    {line}"))?;
                        keeping(variant, &facts).try_for_each(|line| writeln!(f, "    {line}"))?;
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
fn keeping(variant: &Variant, facts: &Facts) -> impl Iterator<Item = String> {
    let copies = variant.scratch.iter().filter_map(|it| it.kept.as_ref()).map(|kept| {
        let from = kept.from.iter().map(|name| format!("`{name}`")).join(" and ");
        let otherwise = clause(", and otherwise needs", &kept.otherwise, facts);
        format!("what is made of {from} is kept if that is constant{otherwise}")
    });
    let mut filled = variant.dispatches.iter().filter_map(|it| it.fills.as_ref());
    let whole = filled.find(|&name| variant.scratch.iter().all(|it| it.tensor.name != *name));
    let whole = whole.map(|name| format!("`{name}` is kept if all that it is made of is constant"));
    copies.unique().chain(whole)
}

/// `lead` and the conditions that could fail, or nothing if none could.
fn clause(lead: &str, conditions: &[Formula], facts: &Facts) -> String {
    let open = conditions.iter().map(|it| facts.simplify(it)).filter(|it| *it != 1.into());
    let mut operands = open.map(|condition| match condition {
        Formula::Apply(Operator::Or, ..) => format!("({condition})"),
        _ => condition.to_string(),
    });
    let all = operands.join(" and ");
    if all.is_empty() { all } else { format!("{lead} {all}") }
}

impl Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.variable {
            Some(variable) => write!(f, "{}({variable} = {})", self.key, self.value),
            None => write!(f, "{} = {}", self.key, self.value),
        }
    }
}
