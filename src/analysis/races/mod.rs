//! Refuses a `forall` in which two iterations might touch one element, one of them writing.
//!
//! Each loop variable is taken in turn, with those outside it fixed. Two accesses are apart if the
//! [solver](super::solver) refutes that both happen, in different iterations, at equal indices:
//! [`meeting`] asks that. There may be too many pairs to ask about each, so a run of accesses is
//! first taken as one, by its [`hull`], and halved only if that is too coarse.
//!
//! The question is about `i32`s, which wrap. Where the accesses are apart only if some arithmetic
//! does not, that arithmetic is checked as it runs.

mod hull;
mod meeting;
mod report;
#[cfg(test)]
mod tests;
mod touch;

use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::range::{Atom, Condition, Context, Ranges};
use super::solver::{Fuel, Twins};
use crate::diagnostic::Diagnostic;
use crate::ir::{For, Function, Instruction, Value};
use crate::signature::Interface;
use hull::Hull;
use touch::{Kind, Touch};

/// The work that one loop may spend on one object, and how much more each access brings.
const FUEL: usize = 20_000_000;
const FUEL_PER_TOUCH: usize = 20_000;

#[derive(Default)]
pub struct Races {
    pub errors: Vec<Diagnostic>,
    /// The 32-bit results that must not wrap for the accepted loops to be free of races.
    pub must_not_wrap: HashSet<Value>,
}

/// Analyses an inlined entry point.
pub fn races(function: &Function, interface: &Interface) -> Races {
    let loops = function.body.walk().filter_map(Instruction::as_for);
    let mut loops = loops.filter(|repeat| repeat.kind.is_parallel()).peekable();
    let mut races = Races::default();
    if loops.peek().is_none() {
        return races;
    }
    let given = interface.requirements.iter().map(|it| it.condition.clone()).collect_vec();
    let ranges = &mut Ranges::of_entry(function, &given);
    for repeat in loops {
        let Some(mut forall) = Forall::new(function, ranges, repeat) else { continue };
        for touches in forall.shared_touches() {
            match forall.separate(&touches) {
                Ok(values) => races.must_not_wrap.extend(values),
                Err(pair) => races.errors.push(forall.report(&touches, pair)),
            }
        }
    }
    races.errors = races.errors.into_iter().unique_by(|error| error.labels[0].0).collect();
    races
}

/// One variable of a `forall`.
struct Forall<'a, 'f> {
    function: &'f Function,
    ranges: &'a mut Ranges<'f>,
    repeat: &'f For,
    index: Atom,
    /// The context at the start of its body.
    inside: Context,
    twins: Twins,
    /// The place within a run of elements, for each length of run.
    offsets: HashMap<u8, Atom>,
    /// A requirement that is being tried out, for a hint.
    supposed: Option<Condition>,
    /// What is left for the object in hand.
    fuel: Fuel,
}

/// The accesses to one object, while they are being compared.
struct Comparison<'t, 'f> {
    touches: &'t [Touch<'f>],
    hulls: HashMap<Range<usize>, Rc<Hull>>,
    must_not_wrap: Vec<Value>,
}

/// An access that changes an element, and one that it might meet.
type Pair<'t, 'f> = [&'t Touch<'f>; 2];

impl<'a, 'f> Forall<'a, 'f> {
    fn new(function: &'f Function, ranges: &'a mut Ranges<'f>, repeat: &'f For) -> Option<Self> {
        let inside = ranges.context(repeat.body.instructions.first()?);
        let index = ranges.form(repeat.index).as_atom().expect("a loop's index is an atom");
        let twins = Twins::new(ranges.prover.atoms[index].depth);
        let (offsets, supposed, fuel) = Default::default();
        Some(Self { function, ranges, repeat, index, inside, twins, offsets, supposed, fuel })
    }

    /// The values that must not wrap for the accesses to be apart. They are sorted by kind.
    fn separate<'t>(&mut self, touches: &'t [Touch<'f>]) -> Result<Vec<Value>, Pair<'t, 'f>> {
        use Kind::{Atomic, Read, Write};
        self.fuel = Fuel(FUEL + FUEL_PER_TOUCH * touches.len());
        let mut all = Comparison { touches, hulls: HashMap::default(), must_not_wrap: Vec::new() };
        let run = |kind| {
            touches.partition_point(|it| it.kind < kind)
                ..touches.partition_point(|it| it.kind <= kind)
        };
        for kinds in [[Write, Write], [Write, Atomic], [Write, Read], [Atomic, Read]] {
            self.compare(&mut all, kinds.map(run))?;
        }
        Ok(all.must_not_wrap)
    }

    /// Shows that no access of one run meets any of another, or of the same run.
    fn compare<'t>(
        &mut self,
        all: &mut Comparison<'t, 'f>,
        [a, b]: [Range<usize>; 2],
    ) -> Result<(), Pair<'t, 'f>> {
        if a.is_empty() || b.is_empty() {
            return Ok(());
        }
        let [first, second] = [&a, &b].map(|run| {
            let hull = || Rc::new(self.hull(&all.touches[run.clone()]));
            all.hulls.entry(run.clone()).or_insert_with(hull).clone()
        });
        if let Some(values) = self.keep_apart([&first, &second]) {
            all.must_not_wrap.extend(values);
            return Ok(());
        }
        if a.len() + b.len() == 2 || self.fuel.is_spent() {
            return Err([&all.touches[a.start], &all.touches[b.start]]);
        }
        let parts = if a == b {
            let [low, high] = halves(a);
            vec![[low.clone(), low.clone()], [high.clone(), high.clone()], [low, high]]
        } else if a.len() > b.len() {
            halves(a).map(|half| [half, b.clone()]).into()
        } else {
            halves(b).map(|half| [a.clone(), half]).into()
        };
        parts.into_iter().try_for_each(|runs| self.compare(all, runs))
    }

    /// Whether an atom is the same in every iteration.
    fn is_shared(&self, atom: Atom) -> bool {
        self.twins.is_shared(&self.ranges.prover.atoms, atom)
    }

    /// How many loops are around the body, with this one.
    fn depth(&self) -> usize {
        self.ranges.prover.atoms[self.index].depth
    }
}

fn halves(run: Range<usize>) -> [Range<usize>; 2] {
    let middle = run.start.midpoint(run.end);
    [run.start..middle, middle..run.end]
}
