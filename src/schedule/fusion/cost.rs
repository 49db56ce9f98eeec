//! What computing a value again costs, against storing it and loading it back.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::touch::{constant_range, placed, tensor_name};
use crate::ir::BinaryOp::{Add, Mul, Sub};
use crate::ir::{Access, Block, Function, Instruction, Op, Value};
use crate::schedule::Context;
use crate::schedule::nest::Nest;
use crate::schedule::normalise::MOST_TRIPS;
use crate::schedule::rules::cpu::unit_cost;
use crate::schedule::survey::affine::{Affine, Definitions};
use crate::schedule::survey::weight::weighted;
use crate::types::{Formula, Operator, Target, Type};

/// The most iterations of constant loops that are gone through one by one.
const MOST_LISTED: i64 = 256;

/// Whether it is a loop that the rules would not write out.
pub fn is_long(function: &Function, op: &Op) -> bool {
    match op {
        Op::For(repeat) => function.trip_count(repeat).is_none_or(|trips| trips > MOST_TRIPS),
        _ => matches!(op, Op::Loop(_)),
    }
}

/// The operations that take as long as an element's round trip through memory. On a GPU it allows for
/// what the cells of a work-item's tile share.
pub fn round_trip(element: Type, context: Context) -> f64 {
    let each_word = match context.profile.target() {
        Target::Cpu => 32.0,
        Target::Gpu => 96.0,
    };
    each_word * element.padded_size().div_ceil(4).min(element.lanes.into()) as f64
}

/// The operations in some code, apart from its stores and its index arithmetic.
pub fn operations(function: &Function, block: &Block) -> f64 {
    let all = weighted(function, block).into_iter();
    all.map(|(instruction, times)| times * own_operations(function, instruction)).sum()
}

fn own_operations(function: &Function, instruction: &Instruction) -> f64 {
    let ty = instruction.result.map_or(Type::I32, |result| function.ty(result));
    match instruction.op {
        Op::Binary(Add | Sub, ..) | Op::Exact(Add | Sub, ..) if ty == Type::I32 => 0.0,
        Op::Store(..) | Op::For(_) | Op::Lanes(_) => 0.0,
        _ => unit_cost(function, instruction) * f64::from(ty.lanes),
    }
}

/// The operations in all but the first `outer` axes of a nest, up to `most`, if the host can tell.
pub fn work(nest: &Nest, outer: usize, most: i64) -> Option<Formula> {
    let capped = |count: Formula| count.apply(Operator::Min, most);
    // Code that runs equally often is counted together.
    let mut tallies = Vec::<(Vec<Formula>, f64)>::new();
    for (instruction, loops) in placed(&nest.body) {
        let inner = loops.iter().map(|op| match op {
            Op::For(repeat) => Some(nest.range(repeat.index)?.count()),
            _ => None,
        });
        let axes = nest.axes[outer..].iter().map(|axis| Some(axis.count()));
        let counts = axes.chain(inner).collect::<Option<Vec<_>>>()?;
        let own = own_operations(&nest.function, instruction).max(0.25);
        match tallies.iter_mut().find(|(it, _)| *it == counts) {
            Some((_, total)) => *total += own,
            None => tallies.push((counts, own)),
        }
    }
    let terms = tallies.into_iter().map(|(counts, each)| {
        let times = counts.into_iter().reduce(|a, b| capped(a).apply(Operator::Mul, capped(b)));
        times.unwrap_or(1.into()).apply(Operator::Mul, each.ceil() as i64)
    });
    Some(terms.fold(0.into(), |sum: Formula, term| sum.apply(Operator::Add, term)))
}

/// About how many times a nest reads each element of a tensor that it reads at all. `None` if that
/// grows with the extents, or depends on data.
pub fn readings(nest: &Nest, tensor: &str) -> Option<f64> {
    let (function, definitions) = (&nest.function, Definitions::of([&nest.prelude, &nest.body]));
    let mut seen = HashSet::default();
    let mut total = 0.0;
    for (instruction, loops) in placed(&nest.body) {
        let Op::Load(access) = &instruction.op else { continue };
        if tensor_name(function, access.object) != Some(tensor) {
            continue;
        }
        let inner = loops.iter().map(|op| if let Op::For(it) = op { Some(it.index) } else { None });
        let around = nest.axes.iter().map(|axis| Some(axis.index)).chain(inner);
        let load = Load::new(nest, &definitions, access, around.collect::<Option<_>>()?);
        let share = load.repeats()? / load.elements_between_steps();
        total +=
            share * load.places().into_iter().filter(|it| seen.insert(it.clone())).count() as f64;
    }
    Some(total.max(1.0))
}

/// A load, and the loops around it.
struct Load<'n> {
    nest: &'n Nest,
    definitions: &'n Definitions,
    access: &'n Access,
    indices: Vec<Affine>,
    /// The short ones, with their ranges.
    listed: Vec<(Value, [i64; 2])>,
    open: Vec<Value>,
}

impl<'n> Load<'n> {
    fn new(
        nest: &'n Nest,
        definitions: &'n Definitions,
        access: &'n Access,
        around: Vec<Value>,
    ) -> Self {
        let (mut listed, mut open, mut room) = (Vec::new(), Vec::new(), MOST_LISTED);
        for index in around.into_iter().rev() {
            match constant_range(nest, index)
                .filter(|[start, end]| (1..=room).contains(&(end - start)))
            {
                Some(range @ [start, end]) => {
                    room /= end - start;
                    listed.push((index, range));
                }
                None => open.push(index),
            }
        }
        let indices = access.indices.iter().map(|it| definitions.modular(&nest.function, it.value));
        Self { nest, definitions, access, indices: indices.collect(), listed, open }
    }

    fn depends_on(&self, value: Value, index: Value) -> bool {
        value == index || self.definitions.slice(value).uses().any(|it| it == index)
    }

    /// What it reads in one iteration of the open loops. Equal places are computed only once.
    fn places(&self) -> Vec<(Vec<Affine>, Vec<i64>)> {
        let ranges = self.listed.iter().map(|&(_, [start, end])| start..end);
        let places = ranges.multi_cartesian_product().map(|values| {
            let values: HashMap<_, _> = self.listed.iter().map(|it| it.0).zip(values).collect();
            let mut indices = self.indices.clone();
            for Affine { terms, constant } in &mut indices {
                terms.retain(|term, factor| {
                    values.get(term).map(|it| *constant += *factor * it).is_none()
                });
            }
            // Iterations share nothing if they are an axis's, or may differ in a way that is not affine.
            let is_apart = |index: Value| {
                let mut terms = indices.iter().flat_map(|it| it.terms.keys());
                self.nest.axis(index).is_some() || terms.any(|&it| self.depends_on(it, index))
            };
            let apart = self.listed.iter().filter(|it| is_apart(it.0)).map(|it| values[&it.0]);
            let apart = apart.collect();
            (indices, apart)
        });
        places.collect()
    }

    /// How many elements there are for each iteration of the open loops.
    fn elements_between_steps(&self) -> f64 {
        let (function, extents) =
            (&self.nest.function, &self.nest.function[self.access.object].extents);
        let each = self.indices.iter().zip(extents).map(|(index, &extent)| {
            let strides =
                self.open.iter().map(|it| index.coefficient(it).abs()).filter(|&it| it > 0);
            strides.min().or(function.as_integer(extent).map(|it| it as i64)).unwrap_or(1).max(1)
                as f64
        });
        each.product()
    }

    /// How many iterations of the open loops can read one place: those of the loops that it does not fix.
    fn repeats(&self) -> Option<f64> {
        let mut loose = BTreeSet::from_iter(self.open.iter().copied());
        while let Some(fixed) = self.indices.iter().find_map(|it| self.fixed_by(it, &loose)) {
            loose.retain(|it| !fixed.contains(it));
        }
        let trips =
            |index| constant_range(self.nest, index).map(|[start, end]| (end - start) as f64);
        loose.into_iter().map(trips).product()
    }

    /// The loose loops whose values follow from an index: one alone, or the two of `h * D + d`.
    fn fixed_by(&self, index: &Affine, loose: &BTreeSet<Value>) -> Option<Vec<Value>> {
        let is_loose = |&term: &Value| loose.iter().any(|&it| self.depends_on(term, it));
        let terms = index.terms.keys().copied().filter(is_loose);
        let (plain, others): (Vec<_>, Vec<_>) = terms.partition(|it| loose.contains(it));
        match (&plain[..], &others[..]) {
            ([_], []) => Some(plain),
            (&[low], &[product]) => {
                let (Op::Exact(Mul, a, b) | Op::Binary(Mul, a, b)) =
                    *self.definitions.get(product)?
                else {
                    return None;
                };
                let (high, stride) = if loose.contains(&a) { (a, b) } else { (b, a) };
                let is_digit = self.nest.function.as_formula(stride)? == self.nest.range(low)?.end;
                is_digit.then(|| vec![high, low])
            }
            _ => None,
        }
    }
}
