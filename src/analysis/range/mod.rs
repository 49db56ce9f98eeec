//! The range analysis: what is known about the integers of a function, and where.
//!
//! Each lane of each integer value *is* a [`Polynomial`] over [`Atom`]s, exactly, in arithmetic that
//! does not wrap. An operation that is not shown to fit its type gives a new atom instead. Each
//! instruction has a [`Context`] of the branches and loops around it, in which the [`Prover`]
//! answers questions.
//!
//! Code goes on after a fault, so a check that has been passed is never taken as a fact, and nor is
//! the condition that ended a loop.

mod arithmetic;
mod atoms;
mod condition;
mod demand;
mod extremes;
mod flow;
mod interval;
mod polynomial;
mod prover;
mod settle;
mod variables;

pub use atoms::{Atoms, Meaning};
pub use condition::Condition;
pub use extremes::Terms;
pub use interval::{Interval, is_infinite};
pub use polynomial::{Atom, Polynomial};
pub use prover::{Context, Prover};
pub use settle::Purpose;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use crate::ir::{Function, Instruction, Op, Origin, Value};
use crate::types::{Formula, Operator, Scalar, Symbol};
use demand::{Demand, Masks};
use flow::{Flow, Numbering};
use variables::Guesses;

pub struct Ranges<'f> {
    function: &'f Function,
    pub prover: Prover,
    /// What the host has checked: the requirements, and that each extent is one.
    pub premises: Vec<Condition>,
    forms: HashMap<(Value, u8), Polynomial>,
    conditions: HashMap<Value, Condition>,
    contexts: HashMap<*const Instruction, Context>,
    /// The results of operations that cannot wrap or trap.
    exact: HashSet<Value>,
    /// For each atom that stands for wrapping, the values that it is, and what each wrapped.
    wraps: HashMap<Atom, Vec<(Value, Polynomial)>>,
    /// How many loops can change each value, counted from the outside.
    depths: HashMap<Value, usize>,
    numbering: Option<Numbering>,
    demands: HashMap<Value, Demand>,
    may_settle: bool,
    settled: Vec<Condition>,
}

impl<'f> Ranges<'f> {
    /// Analyses one stage, in which the `given` formulas hold. With `settle`, index arithmetic that
    /// could wrap is made exact by launch conditions.
    pub fn of_stage(function: &'f Function, given: &[Formula], settle: bool) -> Self {
        Self::converge(|| Self { may_settle: settle, ..Self::before_stage(function, given) })
    }

    /// What is known of a stage without looking at its code.
    fn before_stage(function: &'f Function, given: &[Formula]) -> Self {
        let mut ranges = Self::new(function, given, Masks::Opaque);
        for value in function.body.uses().unique() {
            if let Origin::Launch(_) = function[value].origin {
                let fits = ranges.fits(value);
                ranges.prover.establish(&fits);
            }
        }
        ranges
    }

    /// Analyses an inlined entry point as the author wrote it: equal computations are taken to give
    /// equal results, no other work-item to write what this one is reading, and no divisor to be zero.
    pub fn of_entry(function: &'f Function, given: &[Formula]) -> Self {
        Self::converge(|| Self {
            numbering: Some(Numbering::default()),
            ..Self::new(function, given, Masks::Transparent)
        })
    }

    /// Walks the function until every guess about a variable that was relied on has stood.
    fn converge(start: impl Fn() -> Self) -> Self {
        let mut guesses = Guesses::default();
        loop {
            let mut ranges = start();
            let body = &ranges.function.body;
            Flow::new(&mut ranges, &mut guesses).stages(body, Context::default());
            if guesses.have_stood() {
                ranges.prover.rest();
                return ranges;
            }
        }
    }

    fn new(function: &'f Function, given: &[Formula], masks: Masks) -> Self {
        let mut ranges = Self {
            function,
            prover: Prover::default(),
            premises: Vec::new(),
            forms: HashMap::default(),
            conditions: HashMap::default(),
            contexts: HashMap::default(),
            exact: HashSet::default(),
            wraps: HashMap::default(),
            depths: HashMap::default(),
            numbering: None,
            demands: demand::demands(function, masks),
            may_settle: false,
            settled: Vec::new(),
        };
        ranges.declare_symbols();
        let declared: HashSet<_> = function
            .body
            .walk()
            .filter_map(|instruction| match instruction.op {
                Op::Declare { object, .. } => Some(object),
                _ => None,
            })
            .collect();
        let used = function.body.walk().flat_map(|instruction| instruction.op.objects());
        let extents =
            used.unique().filter(|it| !declared.contains(it)).flat_map(|&it| &function[it].extents);
        // An atom's constant bounds come from those of its parts, so lone names go first.
        let size =
            |formula: &Formula| (formula.symbols().len(), !matches!(formula, Formula::Symbol(_)));
        for extent in extents.filter_map(|&extent| function.as_formula(extent)).sorted_by_key(size)
        {
            let extent = ranges.prover.atoms.polynomial(&extent);
            ranges.premise(Condition::between(0, &extent, i128::from(i32::MAX)));
        }
        for formula in given.iter().sorted_by_key(|formula| size(formula)) {
            let condition = ranges.prover.atoms.condition(formula);
            ranges.premise(condition);
        }
        ranges
    }

    fn premise(&mut self, condition: Condition) {
        self.prover.establish(&condition);
        self.premises.push(condition);
    }

    /// Gives each name that the host knows the bounds of its type.
    fn declare_symbols(&mut self) {
        let function = self.function;
        for value in function.values() {
            let data = &function[value];
            match (&data.origin, &data.name) {
                _ if data.ty.is_vector() || data.ty.scalar.is_float() => {}
                (Origin::Launch(formula), _) if data.ty.scalar == Scalar::I32 => {
                    for symbol in formula.symbols() {
                        self.prover.atoms.symbol(symbol, Interval::of(Scalar::I32));
                    }
                }
                (Origin::Parameter, Some(name)) => {
                    let symbol = Symbol::Name(name.clone());
                    let atom = self.prover.atoms.symbol(&symbol, Interval::of(data.ty.scalar));
                    self.forms.insert((value, 0), atom.into());
                }
                _ => {}
            }
        }
    }

    /// What is known on reaching an instruction.
    pub fn context(&self, instruction: &Instruction) -> Context {
        self.contexts[&(instruction as *const _)]
    }

    /// Whether the arithmetic that gives a value can be [`Op::Exact`].
    pub fn is_exact(&self, value: Value) -> bool {
        self.exact.contains(&value)
    }

    /// The polynomial that an integer scalar is.
    pub fn form(&mut self, value: Value) -> Polynomial {
        self.lane(value, 0)
    }

    /// The polynomial that one lane of an integer value is.
    pub fn lane(&mut self, value: Value, lane: u8) -> Polynomial {
        let first = self.numbering.as_ref().map_or(value, |numbering| numbering.first(value));
        if let Some(form) = self.forms.get(&(value, lane)) {
            return form.clone();
        }
        let data = &self.function[value];
        let form = match &data.origin {
            Origin::Constant(constant) => {
                data.ty.scalar.decode_integer(constant.lanes()[usize::from(lane)]).into()
            }
            Origin::Launch(formula) => self.prover.atoms.polynomial(formula),
            _ if first != value && self.is_opaque(first, lane) => self.lane(first, lane),
            _ => self.prover.atoms.unknown(Interval::of(data.ty.scalar), self.depth(value)).into(),
        };
        self.forms.insert((value, lane), form.clone());
        form
    }

    /// Whether a lane's form owes nothing to where it was computed.
    fn is_opaque(&self, value: Value, lane: u8) -> bool {
        self.forms.get(&(value, lane)).is_none_or(|form| {
            form.as_atom().is_some_and(|atom| self.prover.atoms[atom].meaning == Meaning::Unknown)
        })
    }

    /// What it means for a scalar `bool` to be true.
    pub fn condition(&mut self, value: Value) -> Condition {
        match self.conditions.get(&value) {
            Some(condition) => condition.clone(),
            None => Condition::Natural(self.form(value) - 1),
        }
    }

    /// An `i32` as the host could work it out at every launch, even one that never reaches it.
    pub fn formula(&mut self, value: Value) -> Option<Formula> {
        let form = self.form(value);
        let formula = self.prover.atoms.formula(&form)?;
        let fits = self.fits(value);
        (self.is_total(&formula) && self.prover.holds(Context::default(), &fits)).then_some(formula)
    }

    /// Whether no step of a formula can overflow 64 bits or divide by zero.
    fn is_total(&mut self, formula: &Formula) -> bool {
        let mut interval = |formula| {
            let value = self.prover.atoms.polynomial(formula);
            self.prover.atoms.interval(&value)
        };
        let (whole, limits) = (interval(formula), Interval::of(Scalar::I64));
        let fits = whole.join(limits) == limits;
        let Formula::Apply(operator, a, b) = formula else { return fits };
        let divides = matches!(operator, Operator::Div | Operator::CeilDiv | Operator::Rem);
        fits && (!divides || interval(b).least > 0) && self.is_total(a) && self.is_total(b)
    }

    /// The values that must not wrap for a polynomial to be what it would be without wrapping.
    pub fn wrapping_values(&self, form: &Polynomial) -> Vec<Value> {
        let (mut pending, mut seen, mut values) =
            (form.atoms().collect_vec(), HashSet::default(), Vec::new());
        while let Some(atom) = pending.pop() {
            let is_index = matches!(self.prover.atoms[atom].meaning, Meaning::Wrapped(_, it) if it.bits() >= 32);
            for (value, inner) in self
                .wraps
                .get(&atom)
                .filter(|_| is_index && seen.insert(atom))
                .into_iter()
                .flatten()
            {
                values.push(*value);
                pending.extend(inner.atoms());
            }
        }
        values
    }

    /// The condition that a value is within its type.
    fn fits(&mut self, value: Value) -> Condition {
        let (least, greatest) = self.function.ty(value).scalar.limits();
        Condition::between(least, &self.form(value), greatest)
    }

    fn depth(&self, value: Value) -> usize {
        self.depths.get(&value).copied().unwrap_or(0)
    }
}
