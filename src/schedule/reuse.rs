//! Finds what an inner loop reads again for each iteration along some axis.
//!
//! Such a value is worth computing once: into a packed tensor on a CPU, or into local memory on a
//! GPU.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, iproduct};

use super::nest::{Axis, Nest};

use crate::ir::{BinaryOp, Block, Builder, Function, Instruction, Object, Op, Value};
use crate::types::{Formula, Operator, Type};

/// The most operations deep that an index may be, which keeps the formulas of its range short.
const DEEPEST_RANGE: usize = 5;

/// A value that every iteration computes, from inputs and loop indices alone.
#[derive(Clone)]
pub struct Movable {
    pub value: Value,
    /// The instructions that compute it, given the prelude and the indices.
    pub recipe: Block,
    /// The indices that it depends on, of axes and of inner loops.
    pub indices: BTreeSet<Value>,
    /// The inner loops around it, outermost first.
    pub loops: Vec<Axis>,
}

/// All the values of a nest's body that could be computed elsewhere.
pub struct Movables<'n> {
    nest: &'n Nest,
    written: HashSet<Object>,
    /// Values that the host could work out.
    formulas: HashMap<Value, Formula>,
    /// What the body defines and is not movable.
    fixed: HashSet<Value>,
    found: HashMap<Value, Found<'n>>,
}

struct Found<'n> {
    turn: usize,
    instruction: &'n Instruction,
    reads_input: bool,
    indices: BTreeSet<Value>,
    loops: Vec<Axis>,
}

impl<'n> Movables<'n> {
    pub fn of(nest: &'n Nest) -> Self {
        let mut movables = Self {
            nest,
            written: nest.body.walk().flat_map(|i| i.op.written(&nest.function)).collect(),
            formulas: HashMap::default(),
            fixed: nest.body.walk().filter_map(Instruction::defines).collect(),
            found: HashMap::default(),
        };
        nest.prelude.instructions.iter().for_each(|instruction| movables.note_formula(instruction));
        movables.visit(&nest.body, &[]);
        movables
    }

    /// The largest values read in inner loops that depend on one index but not on another.
    pub fn reused(&self, along: Value, across: Value) -> Vec<Movable> {
        let is_reused = |value: Value| {
            self.found.get(&value).is_some_and(|Found { reads_input, indices, .. }| {
                *reads_input && indices.contains(&along) && !indices.contains(&across)
            })
        };
        let users = self.nest.body.walk().filter(|user| !user.result.is_some_and(is_reused));
        let largest = users.flat_map(Instruction::uses).filter(|&value| is_reused(value)).unique();
        let is_read_in_turn = |found: &Movable| {
            let mut around = self.nest.axes.iter().chain(&found.loops);
            around.any(|axis| axis.index == across)
                && found
                    .loops
                    .last()
                    .is_some_and(|innermost| found.indices.contains(&innermost.index))
        };
        largest.filter_map(|value| self.get(value)).filter(is_read_in_turn).collect()
    }

    pub fn get(&self, value: Value) -> Option<Movable> {
        let Found { indices, loops, .. } = self.found.get(&value)?;
        let (mut recipe, mut pending) = (BTreeMap::new(), vec![value]);
        while let Some(needed) = pending.pop() {
            if let Some(found) = self.found.get(&needed)
                && recipe.insert(found.turn, found.instruction.clone()).is_none()
            {
                pending.extend(found.instruction.uses());
            }
        }
        let recipe = recipe.into_values().collect_vec().into();
        Some(Movable { value, recipe, indices: indices.clone(), loops: loops.clone() })
    }

    /// The least and greatest that an index can be, given the inner `loops` around it.
    pub fn range(&self, value: Value, loops: &[Axis]) -> Option<[Formula; 2]> {
        self.range_within(value, loops, DEEPEST_RANGE)
    }

    fn range_within(&self, value: Value, loops: &[Axis], depth: usize) -> Option<[Formula; 2]> {
        if let Some(formula) = self.formula(value) {
            return Some([formula.clone(), formula]);
        }
        if let Some(axis) = self.nest.axes.iter().chain(loops).find(|axis| axis.index == value) {
            return Some([axis.start.clone(), axis.end.clone().apply(Operator::Sub, 1)]);
        }
        let Op::Exact(operator, a, b) = self.found.get(&value)?.instruction.op else { return None };
        let [a, b] = [a, b].map(|operand| self.range_within(operand, loops, depth.checked_sub(1)?));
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

    /// Enters only what runs whenever the block does.
    fn visit(&mut self, block: &'n Block, loops: &[Axis]) {
        for instruction in &block.instructions {
            self.note_formula(instruction);
            let reads = matches!(&instruction.op, Op::Load(access) if !self.written.contains(&access.object));
            if let Some(result) = instruction.result
                && (reads || instruction.op.is_pure())
                && instruction.uses().all(|value| !self.fixed.contains(&value))
            {
                let sources = || instruction.uses().filter_map(|value| self.found.get(&value));
                let is_index = |value: &Value| {
                    self.nest.axes.iter().chain(loops).any(|axis| axis.index == *value)
                };
                let inherited = sources().flat_map(|source| source.indices.iter().copied());
                let found = Found {
                    turn: self.found.len(),
                    instruction,
                    reads_input: reads || sources().any(|source| source.reads_input),
                    indices: instruction.uses().filter(is_index).chain(inherited).collect(),
                    loops: loops.to_vec(),
                };
                self.fixed.remove(&result);
                self.found.insert(result, found);
            } else if let Op::For(repeat) = &instruction.op
                && !repeat.body.escapes()
                && let Some((start, end)) = self.formula(repeat.start).zip(self.formula(repeat.end))
            {
                self.fixed.remove(&repeat.index);
                let axis = Axis::new(self.function(), repeat.index, start, end);
                self.visit(&repeat.body, &[loops, &[axis]].concat());
            }
        }
    }

    fn function(&self) -> &'n Function {
        &self.nest.function
    }

    fn formula(&self, value: Value) -> Option<Formula> {
        self.function().as_formula(value).or_else(|| self.formulas.get(&value).cloned())
    }

    fn note_formula(&mut self, instruction: &Instruction) {
        let (operator, a, b) = match instruction.op {
            Op::Exact(BinaryOp::Add, a, b) => (Operator::Add, a, b),
            Op::Exact(BinaryOp::Sub, a, b) => (Operator::Sub, a, b),
            Op::Exact(BinaryOp::Mul, a, b) => (Operator::Mul, a, b),
            Op::Exact(BinaryOp::Div, a, b) => (Operator::Div, a, b),
            Op::Binary(BinaryOp::Min, a, b) => (Operator::Min, a, b),
            Op::Binary(BinaryOp::Max, a, b) => (Operator::Max, a, b),
            _ => return,
        };
        if let Some(result) =
            instruction.result.filter(|&result| self.function().ty(result) == Type::I32)
            && let Some((a, b)) = self.formula(a).zip(self.formula(b))
        {
            self.formulas.insert(result, a.apply(operator, b));
        }
    }
}

impl Movable {
    /// Puts `replacement`, which must define the value, in place of its last instruction.
    pub fn replace_in(&self, builder: &mut Builder, body: Block, replacement: &Block) -> Block {
        builder.rewrite(body, &mut |builder, instruction| match instruction.result {
            Some(result) if result == self.value => _ = builder.append(replacement.clone()),
            _ => builder.push(instruction),
        })
    }
}
