//! Guesses at how integer variables move, for where their exact value is not known.
//!
//! Every guess is assumed at first, and tested at each assignment. Those that stand in a walk that
//! assumed no others hold by induction.

use foldhash::HashSet;

use super::Polynomial;
use crate::ir::Object;

/// After this many walks nothing more is guessed, which makes the next one the last.
const MAX_WALKS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Trend {
    /// It is never below its first value.
    Rising,
    Falling,
    Natural,
}

impl Trend {
    /// A polynomial that is at least zero if `value` keeps to the trend.
    pub fn fact(self, first: &Polynomial, value: &Polynomial) -> Polynomial {
        match self {
            Self::Rising => value - first,
            Self::Falling => first - value,
            Self::Natural => value.clone(),
        }
    }
}

#[derive(Default)]
pub struct Guesses {
    refuted: HashSet<(Object, Trend)>,
    relied_on: HashSet<(Object, Trend)>,
    walks: usize,
}

impl Guesses {
    pub fn standing(&self, variable: Object) -> Vec<Trend> {
        let trends = [Trend::Rising, Trend::Falling, Trend::Natural].into_iter();
        trends
            .filter(|&it| self.walks < MAX_WALKS && !self.refuted.contains(&(variable, it)))
            .collect()
    }

    pub fn rely_on(&mut self, variable: Object) -> Vec<Trend> {
        let trends = self.standing(variable);
        self.relied_on.extend(trends.iter().map(|&trend| (variable, trend)));
        trends
    }

    pub fn refute(&mut self, variable: Object, trend: Trend) {
        self.refuted.insert((variable, trend));
    }

    pub fn refute_all(&mut self, variable: Object) {
        self.standing(variable).into_iter().for_each(|trend| self.refute(variable, trend));
    }

    /// Ends a walk, and tells whether its conclusions can be kept.
    pub fn have_stood(&mut self) -> bool {
        self.walks += 1;
        std::mem::take(&mut self.relied_on).is_disjoint(&self.refuted)
    }
}
