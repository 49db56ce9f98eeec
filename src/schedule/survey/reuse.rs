//! Finds what an inner loop reads again for each iteration along some axis.
//!
//! Such a value is worth computing once: into a packed tensor on a CPU, or into local memory on a
//! GPU.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, iproduct};

use super::affine::Definitions;
use super::effects::written;
use crate::analysis::variation::{Pattern, Variation};
use crate::ir::{BinaryOp, Block, Builder, Edge, Function, Instruction, Object, Op, Origin, Value};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::product;
use crate::types::{Formula, Operator};

/// The most operations deep that an index may be, which keeps the formulas of its range short.
const DEEPEST_RANGE: usize = 5;

/// The first index of each axis that has an edge mode, and the index after its last.
pub type Reach = Vec<Option<[Formula; 2]>>;

/// A value that every iteration computes, from inputs and loop indices alone.
#[derive(Clone)]
pub struct Movable {
    pub value: Value,
    /// The instructions that compute it, given the prelude and the indices.
    pub recipe: Block,
    /// The indices that it depends on, of axes and of inner loops.
    pub indices: BTreeSet<Value>,
    /// The inner loops around it, outermost first. One whose end varies is given by its hull.
    pub loops: Vec<Axis>,
}

/// All the values of a nest's body that could be computed elsewhere.
pub struct Movables<'n> {
    nest: &'n Nest,
    written: HashSet<Object>,
    pub definitions: Definitions,
    /// What the body defines and is not movable.
    fixed: HashSet<Value>,
    found: HashMap<Value, Found>,
}

struct Found {
    reads_input: bool,
    indices: BTreeSet<Value>,
    loops: Vec<Axis>,
}

impl<'n> Movables<'n> {
    pub fn of(nest: &'n Nest) -> Self {
        let mut movables = Self {
            nest,
            written: written(&nest.function, &nest.body),
            definitions: Definitions::of([&nest.prelude, &nest.body]),
            fixed: nest.body.walk().filter_map(Instruction::defines).collect(),
            found: HashMap::default(),
        };
        movables.visit(&nest.body, &[], false);
        movables
    }

    /// The largest values read in inner loops that depend on one index but not on another.
    pub fn reused(&self, along: Value, across: Value) -> Vec<Movable> {
        self.repeated(along, across).into_iter().filter(Movable::is_read_in_turn).collect()
    }

    /// As [`Self::reused`], with those too that stay the same through their innermost loop.
    pub fn repeated(&self, along: Value, across: Value) -> Vec<Movable> {
        let is_reused = |value: Value| {
            self.found.get(&value).is_some_and(|Found { reads_input, indices, .. }| {
                *reads_input && indices.contains(&along) && !indices.contains(&across)
            })
        };
        let users = self.nest.body.walk().filter(|user| !user.result.is_some_and(is_reused));
        let largest = users.flat_map(Instruction::uses).filter(|&value| is_reused(value)).unique();
        let is_repeated = |found: &Movable| {
            self.nest.axes.iter().chain(&found.loops).any(|axis| axis.index == across)
                && found.loops.iter().any(|axis| found.indices.contains(&axis.index))
        };
        largest.filter_map(|value| self.get(value)).filter(is_repeated).collect()
    }

    pub fn get(&self, value: Value) -> Option<Movable> {
        let Found { indices, loops, .. } = self.found.get(&value)?;
        let mut recipe = self.definitions.slice(value);
        recipe
            .instructions
            .retain(|step| step.result.is_some_and(|it| self.found.contains_key(&it)));
        Some(Movable { value, recipe, indices: indices.clone(), loops: loops.clone() })
    }

    /// How far a load in an inner loop reads, if it has an edge mode and the host can tell.
    pub fn reach(&self, load: &Instruction) -> Option<Reach> {
        let (result, Op::Load(access)) = (load.result?, &load.op) else { return None };
        let (function, loops) = (&self.nest.function, &self.found.get(&result)?.loops);
        let reach = access.indices.iter().map(|index| match index.edge {
            Edge::Inside | Edge::Fault => Some(None),
            Edge::Fill(fill) if function[fill].origin == Origin::Computed => None,
            _ => {
                let [least, greatest] = self.range(index.value, loops, DEEPEST_RANGE)?;
                Some(Some([least, greatest.apply(Operator::Add, 1)]))
            }
        });
        let (reach, data): (Reach, _) = (reach.collect::<Option<_>>()?, &function[access.object]);
        let is_whole = function.ty(result) == data.element && access.skip == 0 && data.is_global();
        (is_whole && !loops.is_empty() && reach.iter().any(Option::is_some)).then_some(reach)
    }

    /// The least and greatest that an index can be, given the inner `loops` around it.
    fn range(&self, value: Value, loops: &[Axis], depth: usize) -> Option<[Formula; 2]> {
        if let Some(formula) = self.definitions.formula(&self.nest.function, value) {
            return Some([formula.clone(), formula]);
        }
        if let Some(axis) = self.nest.axes.iter().chain(loops).find(|axis| axis.index == value) {
            return Some([axis.start.clone(), axis.end.clone().apply(Operator::Sub, 1)]);
        }
        let Op::Exact(operator, a, b) = *self.definitions.get(value)? else { return None };
        let [a, b] = [a, b].map(|operand| self.range(operand, loops, depth.checked_sub(1)?));
        let ([a_least, a_most], [b_least, b_most]) = (a?, b?);
        Some(match operator {
            BinaryOp::Add => {
                [a_least.apply(Operator::Add, b_least), a_most.apply(Operator::Add, b_most)]
            }
            BinaryOp::Sub => {
                [a_least.apply(Operator::Sub, b_most), a_most.apply(Operator::Sub, b_least)]
            }
            BinaryOp::Mul => {
                let corners = iproduct!([a_least, a_most], [b_least, b_most])
                    .map(|(a, b)| a.apply(Operator::Mul, b));
                let corners = corners.unique().collect_vec();
                let extreme =
                    |operator| corners.iter().cloned().reduce(|a, b| a.apply(operator, b));
                [extreme(Operator::Min)?, extreme(Operator::Max)?]
            }
            _ => return None,
        })
    }

    /// Enters only what runs whenever the block does. With `is_ragged`, the ranges of `loops` reach
    /// further than the program's.
    fn visit(&mut self, block: &Block, loops: &[Axis], is_ragged: bool) {
        let (function, around) = (&self.nest.function, [&self.nest.axes, loops].concat());
        for instruction in &block.instructions {
            let reads = matches!(&instruction.op, Op::Load(access) if !self.written.contains(&access.object));
            if let Some(result) = instruction.result
                && (reads || instruction.op.is_pure())
                // That of one word costs less than the load that would replace it.
                && (!matches!(instruction.op, Op::Dot { .. }) || function.ty(result).is_vector())
                && instruction.uses().all(|value| !self.fixed.contains(&value))
                && (!is_ragged || self.definitions.is_harmless_over(function, instruction, &around))
            {
                let sources = || instruction.uses().filter_map(|value| self.found.get(&value));
                let is_index = |value: &Value| around.iter().any(|axis| axis.index == *value);
                let inherited = sources().flat_map(|source| source.indices.iter().copied());
                let found = Found {
                    reads_input: reads || sources().any(|source| source.reads_input),
                    indices: instruction.uses().filter(is_index).chain(inherited).collect(),
                    loops: loops.to_vec(),
                };
                self.fixed.remove(&result);
                self.found.insert(result, found);
            } else if let Op::For(repeat) = &instruction.op
                && !repeat.body.escapes()
                && function.as_formula(repeat.start).is_some()
            {
                let (exact, bounds) = (Axis::of(function, repeat), [repeat.start, repeat.end]);
                let is_ragged = is_ragged || exact.is_none();
                let hull =
                    || self.definitions.hull(function, repeat.index, bounds, &self.nest.axes);
                if let Some(axis) = exact.or_else(hull) {
                    self.fixed.remove(&repeat.index);
                    self.visit(&repeat.body, &[loops, &[axis]].concat(), is_ragged);
                }
            }
        }
    }
}

impl Movable {
    /// Whether it changes with the innermost loop around it.
    pub fn is_read_in_turn(&self) -> bool {
        self.loops.last().is_some_and(|innermost| self.indices.contains(&innermost.index))
    }

    /// The quotient of a loop's index through which alone it depends on that loop, and the divisor.
    pub fn quotient(&self, function: &Function, axis: &Axis) -> Option<(Value, u32)> {
        let users = self.recipe.walk().filter(|step| step.uses().contains(&axis.index));
        let user = users.exactly_one().ok().filter(|_| axis.start == 0.into())?;
        let Op::Exact(BinaryOp::Div, _, period) = user.op else { return None };
        let period = u32::try_from(function.as_integer(period)?).ok().filter(|&it| it > 0)?;
        Some((user.result?, period))
    }

    /// How many iterations compute the same value.
    pub fn reuse(&self, nest: &Nest) -> Formula {
        let around = nest.axes.iter().chain(&self.loops);
        product(around.filter(|axis| !self.indices.contains(&axis.index)).map(Axis::count))
    }
}

/// The inputs of which an inner loop reads another row for each iteration of an axis, by its position.
pub fn rows_of(nest: &Nest, axis: usize) -> Vec<Object> {
    let (function, body) = (&nest.function, &nest.body);
    let variation = Variation::along(function, body, nest.axes[axis].index);
    let loads = nest.loops().flat_map(|it| it.body.walk()).filter_map(|it| match &it.op {
        Op::Load(access) if variation.pattern(access) == Pattern::Scattered => Some(access.object),
        _ => None,
    });
    loads.filter(|&it| function[it].is_global() && !function[it].is_writable()).unique().collect()
}

/// Puts `replacement`, which must define `value`, in place of the instruction that did.
pub fn redefine(builder: &mut Builder, body: Block, value: Value, replacement: &Block) -> Block {
    builder.rewrite(body, &mut |builder, instruction| match instruction.result {
        Some(result) if result == value => _ = builder.append(replacement.clone()),
        _ => builder.push(instruction),
    })
}
