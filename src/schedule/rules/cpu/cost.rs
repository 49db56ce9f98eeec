//! Rough costs, in cycles for one iteration, that say which loop to vectorise.

use foldhash::HashMap;

use crate::analysis::variation::{Class, Pattern, Variation};
use crate::builtin::Effect;
use crate::ir::{BinaryOp, Block, Function, Instruction, Op, Value};
use crate::schedule::hardware::Hardware;
use crate::schedule::survey::affine::Definitions;
use crate::schedule::survey::weight::{trips, weighted};
use crate::schedule::vectorise::{is_lanewise, moves_as_run};
use crate::types::Type;

/// Vectors must beat scalars by this factor to be worth their larger code.
pub const MARGIN: f64 = 1.25;

/// No CPU has an instruction for the dot product of one pair of words.
const SCALAR_DOT: f64 = 12.0;

/// The cost of a block as it is.
pub fn scalar(function: &Function, block: &Block) -> f64 {
    weighted(function, block)
        .into_iter()
        .map(|(instruction, weight)| weight * unit(function, instruction))
        .sum()
}

/// The cost of a scalar instruction, apart from its blocks.
pub fn unit(function: &Function, instruction: &Instruction) -> f64 {
    match &instruction.op {
        Op::Load(access) | Op::Store(access, _) if function[access.object].is_variable() => 0.0,
        Op::Declare { .. } | Op::Copy(_) => 0.0,
        Op::Binary(BinaryOp::Div | BinaryOp::Rem, ..)
        | Op::Exact(BinaryOp::Div | BinaryOp::Rem, ..) => 4.0,
        Op::Builtin(builtin, _) if builtin.effect() == Effect::Pure => 8.0,
        Op::Builtin(..) => 30.0,
        _ => 1.0,
    }
}

/// As many lanes as suit the widest values that vary, and fit `count` iterations.
pub fn natural_lanes(
    function: &Function,
    body: &Block,
    variation: &Variation,
    count: Option<u32>,
    hardware: &Hardware,
) -> u8 {
    let moved =
        body.walk().filter(|i| i.op.access().is_some() || matches!(i.op, Op::Accumulate(_)));
    let moved =
        moved.flat_map(|instruction| instruction.result.into_iter().chain(instruction.uses()));
    let varying = moved.filter(|&value| variation.class(value) == Class::Varying);
    // A vector becomes a register for each of its own lanes, of which only a few fit at once.
    let size = |ty: Type| ty.padded_size().min(8).min(2 * ty.scalar.size());
    let widest = varying.map(|value| size(function.ty(value))).max().unwrap_or(1);
    let lanes = (hardware.vector_bytes as usize / widest).min(Type::MAX_LANES.into()) as u32;
    1 << lanes.min(count.unwrap_or(lanes)).max(1).ilog2()
}

/// The cost of a body when vectorised along one index.
pub struct Vectorised<'a> {
    pub function: &'a Function,
    pub variation: &'a Variation,
    pub lanes: u8,
    /// Values that another pass will have ready in vectors, and what they then cost.
    pub prepared: HashMap<Value, f64>,
}

/// Which lanes are active.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mask {
    Full,
    /// Often all, so that most accesses still move whole vectors.
    Mixed,
    /// Never all, so that every access tests each lane in turn.
    Striped,
}

impl Vectorised<'_> {
    pub fn cost(&self, block: &Block) -> f64 {
        self.block(block, Mask::Full, &Definitions::of([block]))
    }

    fn block(&self, block: &Block, mask: Mask, definitions: &Definitions) -> f64 {
        let costs = block.instructions.iter().map(|instruction| {
            let (op, diverges) = (&instruction.op, self.variation.diverges(&instruction.op));
            let own = match op {
                Op::If { condition, .. } if self.alternates(*condition, definitions) => {
                    Mask::Striped
                }
                _ if diverges => Mask::Mixed,
                _ => Mask::Full,
            };
            let blocks = op.blocks().into_iter();
            let within: f64 =
                blocks.map(|inner| self.block(inner, mask.max(own), definitions)).sum();
            let waste = if diverges { 1.5 } else { 1.0 };
            self.instruction(instruction, mask) + waste * trips(self.function, op) * within
        });
        costs.sum()
    }

    /// Whether a condition tests an index modulo something smaller than a vector.
    fn alternates(&self, condition: Value, definitions: &Definitions) -> bool {
        definitions.slice(condition).walk().any(|step| match step.op {
            Op::Binary(operator, index, period) | Op::Exact(operator, index, period) => {
                let is_short = |period| (1..=self.lanes.into()).contains(&period);
                matches!(operator, BinaryOp::Rem | BinaryOp::And)
                    && matches!(self.variation.class(index), Class::Linear(_))
                    && self.function.as_integer(period).is_some_and(is_short)
            }
            _ => false,
        })
    }

    fn instruction(&self, instruction: &Instruction, mask: Mask) -> f64 {
        let (op, unit) = (&instruction.op, unit(self.function, instruction));
        let moved = instruction
            .moved()
            .or(instruction.result)
            .map_or(Type::I32, |value| self.function.ty(value));
        // A machine vector holds eight values of the usual size.
        let share = 1.0 / f64::from(self.lanes.min(8));
        let (together, apart) =
            (unit * share * f64::from(moved.lanes), unit + f64::from(moved.lanes));
        let result = instruction.result;
        if let Some(cost) = result.and_then(|result| self.prepared.get(&result)) {
            return share * f64::from(moved.lanes) * cost;
        }
        if self.variation.is_shared(instruction)
            || result.is_some_and(|r| self.variation.class(r) != Class::Varying)
        {
            // Index arithmetic is hoisted, or runs beside the vectors on other ports.
            let is_index = op.is_pure() && moved == Type::I32;
            return match op {
                Op::Dot { .. } => SCALAR_DOT / f64::from(self.lanes),
                _ if is_index => 0.0,
                _ => unit / f64::from(self.lanes),
            };
        }
        match op {
            Op::Load(access) | Op::Store(access, _) => match self.variation.pattern(access) {
                Pattern::Same if self.variation.is_own(access.object) => together,
                _ if mask == Mask::Striped => apart + 2.0,
                Pattern::Run(stride) if moves_as_run(self.function, op, moved, stride) => {
                    let shuffles = if moved.is_vector() || stride != 1 { 1.0 } else { 0.0 };
                    together * (f64::from(stride.abs()) + shuffles)
                        + if mask == Mask::Mixed { 0.5 } else { 0.0 }
                }
                _ => apart + if matches!(op, Op::Store(..)) { 1.0 } else { 0.0 },
            },
            Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor)
            | Op::Exact(BinaryOp::Div | BinaryOp::Rem, _, divisor)
                if moved.scalar.is_integer() && self.function.as_constant(*divisor).is_none() =>
            {
                apart
            }
            Op::Lanes(_) => 0.0,
            Op::Builtin(..) | Op::Check { .. } | Op::Extract { .. } | Op::Insert { .. }
                if !is_lanewise(self.function, instruction) =>
            {
                apart + op.values().len() as f64
            }
            _ => together,
        }
    }
}
