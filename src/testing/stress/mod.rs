//! Differential testing: random programs on a device, against the reference device.
//!
//! A seed decides everything: the program, its target and schedule, and its arguments. The two runs
//! must leave the same bits in memory, gaps between strides included, or else both fault. The
//! reference device also sees any race or divergent barrier that the compiler let through.
//!
//! Two seeds in three give a program that is free in form, and the third one of the [`families`].
//! Some race or diverge on purpose: the compiler may refuse those, which is counted apart. Each runs
//! on three sets of arguments. One run takes the first variant whose conditions hold, and the others
//! any that holds. Images, arithmetic in `f16` and the maths functions have no one right answer, so
//! they are left to the conformance tests.

mod arguments;
mod expression;
mod families;
mod program;
mod sizes;
mod statement;
mod tester;
mod worker;
mod writer;

pub use tester::{Sabotage, Tester};
pub use worker::{Supervisor, serve};

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::compile::Options;
use crate::types::{FloatMode, MatrixUnits, Profile};

/// One program: that of a seed, without some of its parts.
#[derive(Clone, Serialize, Deserialize)]
pub struct Case {
    pub seed: u64,
    pruned: BTreeSet<usize>,
}

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    /// Every run agreed.
    Agreed {
        /// How many did so by faulting.
        faults: usize,
        /// The variant of each stage of each run.
        variants: Vec<String>,
    },
    /// The compiler refused it under the rules on races, barriers or schedules.
    Refused,
    Failed(Failure),
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong, in words that stay the same as the program is cut down.
    pub kind: String,
    pub details: String,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        Self { seed, pruned: BTreeSet::new() }
    }

    /// The program, under a comment that gives its flags.
    pub fn source(&self) -> String {
        let Options { profile, unscheduled, float, at_any_size, .. } = self.options();
        let float = if float == FloatMode::Strict { " --float strict" } else { "" };
        let level = u8::from(!unscheduled);
        let sizes = if at_any_size { "--any-size " } else { "" };
        let flags = format!("{sizes}--matrix-units=portable -O{level}{float}");
        format!("// --profile {profile} {flags}\n{}", self.program().text)
    }

    fn program(&self) -> program::Source {
        program::write(self.seed, &self.pruned)
    }

    /// The moduli share no factor, so every combination comes up. There are 11 profiles, so one
    /// has a modulus of its own.
    pub fn options(&self) -> Options {
        let others = Vec::from_iter(Profile::ALL.into_iter().filter(|&it| it != Profile::Embedded));
        Options {
            profile: match self.seed % 13 {
                12 => Profile::Embedded,
                _ => others[self.seed as usize % others.len()],
            },
            unscheduled: self.seed.is_multiple_of(7) && !program::is_of_a_family(self.seed),
            float: if self.seed % 11 == 1 { FloatMode::Strict } else { FloatMode::Default },
            matrix_units: MatrixUnits::Portable,
            // Small stages share a launch only without it.
            at_any_size: self.seed % 17 >= 4,
            ..Options::default()
        }
    }

    /// Prunes a failing case for as long as `test` finds that it fails in the same way.
    pub fn reduce<E>(
        mut self,
        mut failure: Failure,
        test: impl Fn(&Self) -> Result<Verdict, E>,
    ) -> Result<(Self, Failure), E> {
        for part in 0..self.program().parts {
            let mut smaller = self.clone();
            smaller.pruned.insert(part);
            if smaller.source() != self.source()
                && let Verdict::Failed(again) = test(&smaller)?
                && again.kind == failure.kind
            {
                (self, failure) = (smaller, again);
            }
        }
        Ok((self, failure))
    }
}

impl Verdict {
    fn failed(kind: &str, details: String) -> Self {
        Self::Failed(Failure { kind: kind.into(), details })
    }
}
