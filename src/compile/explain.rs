//! The schedules of a program, in words.

use std::fmt::{self, Display};

use itertools::Itertools;

use super::Lowered;
use crate::ir::Hint;
use crate::types::{Formula, Operator};

impl Lowered {
    /// What was chosen for each variant of each stage, and when it runs.
    pub fn explain(&self) -> impl Display {
        fmt::from_fn(|f| {
            let mut choices = self.choices.iter();
            for entry in &self.signature.entries {
                for stage in entry.stages() {
                    writeln!(f, "{}: {} at {}", entry.interface.name, stage.label, stage.location)?;
                    for (variant, choice) in stage.variants.iter().zip(&mut choices) {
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
