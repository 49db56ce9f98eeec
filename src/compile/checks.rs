//! What safety costs a program, in words.

use std::fmt::Write;

use itertools::Itertools;

use super::lower::stages_of;
use super::{Checked, Options};
use crate::transform::stage::{Part, Stage};
use crate::transform::{self, Obstacle, Remaining};
use crate::types::Formula;

impl Checked {
    /// For each stage, the checks that its fast variants make, and what they settle at launch.
    pub fn explain_checks(&self, options: &Options) -> String {
        let mut text = String::new();
        for (entry, function) in self.module.entries.iter().zip(&self.inlined) {
            let interface = &entry.interface;
            let parts = stages_of(function.clone(), interface, options);
            let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
            Part::try_map(parts, &given, &mut |stage, given| {
                let lines = self.explain_stage(&interface.name, stage, given);
                writeln!(text, "{}", lines.join("\n")).map(Some)
            })
            .expect("a string takes any text");
        }
        text
    }

    fn explain_stage(&self, entry: &str, mut stage: Stage, given: &[Formula]) -> Vec<String> {
        let (label, at) = (stage.label(), self.sources.locate(stage.span));
        let settled = transform::prove(&mut stage.function, given, true);
        transform::simplify(&mut stage.function);
        let checks = transform::remaining_checks(&stage.function, &[given, &settled].concat());
        let checks = checks.iter().map(|check| self.explain_check(check)).unique().collect_vec();
        let count = match checks.len() {
            0 => "no checks".into(),
            1 => "1 check".into(),
            count => format!("{count} checks"),
        };
        let settled = settled.iter().map(|condition| format!("  settled at launch: {condition}"));
        let heading = format!("{entry}: {label} at {at}: {count}");
        [heading].into_iter().chain(settled).chain(checks).collect()
    }

    fn explain_check(&self, Remaining { span, risk, obstacle }: &Remaining) -> String {
        let why = match obstacle {
            Obstacle::Data(name, span) => {
                format!(
                    "it depends on what is read from `{name}` at {}",
                    self.sources.locate(*span)
                )
            }
            Obstacle::Variable(name) => format!("it depends on the variable `{name}`"),
            Obstacle::Wrapping => "the arithmetic behind it might wrap".into(),
            Obstacle::Unbounded => "no loop, branch or `require` is known to rule that out".into(),
        };
        format!("  {}: {risk}: {why}", self.sources.locate(*span))
    }
}
