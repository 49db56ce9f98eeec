//! Runs neighbouring iterations in the lanes of vectors.
//!
//! A uniform value stays as it is, and a linear one is kept as its value in the first lane. A
//! varying one becomes a vector for each of its own lanes, here called components. Where lanes
//! part ways, a mask says which are active. What has no vector form is done lane by lane.

mod checks;
mod control;
mod memory;
mod order;
mod words;

use foldhash::HashMap;
use itertools::Itertools;

pub use memory::moves_as_run;

use super::branches;
use crate::analysis::variation::{Class, Variation};
use crate::ir::{
    Access, Accumulation, BinaryOp, Block, Builder, Function, Instruction, Lane, Object, Op,
    Operand, Value,
};
use crate::types::{Constant, Type};

/// How many iterations to run at once.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub lanes: u8,
    /// Whether the index in the first lane is always a non-negative multiple of `lanes`.
    pub aligned: bool,
}

impl Width {
    pub fn variation(
        self,
        function: &Function,
        body: &Block,
        index: Value,
        own: &[Object],
    ) -> Variation {
        let alignment = if self.aligned { self.lanes } else { 1 };
        Variation::new(function, body, index, alignment, own.iter().copied())
    }
}

/// The most scalars in a private array that each lane may have its own copy of.
const PRIVATE_LIMIT: i128 = 256;

/// What keeps a body from being vectorised, if anything does.
pub fn obstacle(function: &Function, body: &Block, variation: &Variation) -> Option<&'static str> {
    body.walk().find_map(|instruction| match &instruction.op {
        Op::For(repeat) if variation.varies(repeat.start) => {
            Some("an inner loop starts at a different place in each iteration")
        }
        Op::Declare { object, .. } if variation.is_own(*object) => {
            let data = &function[*object];
            let extents = data.extents.iter().filter_map(|&extent| function.as_integer(extent));
            let scalars = extents.product::<i128>() * i128::from(data.element.lanes);
            (scalars > PRIVATE_LIMIT).then_some("each iteration has a large private array")
        }
        op => {
            let access = op.access().filter(|access| variation.is_own(access.object))?;
            let is_run = function.ty(instruction.moved()?) != function[access.object].element;
            is_run.then_some("a private array is read or written as vectors")
        }
    })
}

/// Code that runs `body` for `index` and the values after it, given no [`obstacle`].
///
/// `accumulators` pairs each variable that the body accumulates into with a vector of them.
pub fn vectorise(
    builder: &mut Builder,
    body: Block,
    index: Value,
    width: Width,
    accumulators: &[(Object, Object)],
) -> Block {
    let body = branches::without_results(builder, body);
    let own = accumulators.iter().map(|&(scalar, _)| scalar).collect_vec();
    let variation = width.variation(builder, &body, index, &own);
    let keeps_order = order::keeps_memory_order(builder, &body, &variation);
    builder.block(|builder| {
        let mut vectoriser = Vectoriser {
            builder,
            variation: &variation,
            lanes: width.lanes,
            keeps_order,
            values: HashMap::default(),
            objects: accumulators.iter().map(|&(scalar, wide)| (scalar, vec![wide])).collect(),
            in_memory: HashMap::default(),
            words: HashMap::default(),
            mask: None,
            leavers: None,
        };
        vectoriser.block(body);
    })
}

struct Vectoriser<'a, 'f> {
    builder: &'a mut Builder<'f>,
    variation: &'a Variation,
    lanes: u8,
    /// Whether a component is a piece of the run in memory, rather than one lane of every iteration.
    keeps_order: bool,
    /// The components of each varying value.
    values: HashMap<Value, Vec<Value>>,
    /// The components of each private object that differs between lanes.
    objects: HashMap<Object, Vec<Object>>,
    /// Where the lanes of a value can be read again one by one, which costs less than extracting them.
    in_memory: HashMap<Value, Access>,
    /// Vectors of bytes as they were loaded: a component for each four.
    words: HashMap<Value, Vec<Value>>,
    /// The active lanes, unless all are. Only code that is harmless runs when none is.
    mask: Option<Value>,
    /// Present within a loop that lanes leave at different times.
    leavers: Option<control::Leavers>,
}

impl Vectoriser<'_, '_> {
    /// Any instruction but a branch, a loop or a jump.
    fn straight(&mut self, mut instruction: Instruction) {
        // What is exact where it runs can overflow in an inactive lane.
        if let Op::Exact(operator, a, b) = instruction.op
            && self.mask.is_some()
            && !matches!(operator, BinaryOp::Div | BinaryOp::Rem)
        {
            instruction.op = Op::Binary(operator, a, b);
        }
        let is_linear = |result| matches!(self.variation.class(result), Class::Linear(_));
        if self.variation.is_shared(&instruction) || instruction.result.is_some_and(is_linear) {
            return self.builder.push(instruction);
        }
        let components = match &instruction.op {
            Op::Declare { object, initial } => return self.declare(*object, *initial),
            Op::Accumulate(step) => return self.accumulate(step),
            Op::Store(access, value) => return self.store(&instruction, access, *value),
            Op::Load(access) => self.load(&instruction, access),
            Op::Copy(value) => self.components(*value),
            Op::Lanes(lanes) => {
                lanes.iter().map(|lane| self.component(lane.of, lane.index)).collect()
            }
            op if is_lanewise(self.builder, &instruction) => {
                let ty = self.builder.ty(instruction.result.expect("arithmetic has a result"));
                (0..ty.lanes).map(|component| self.arithmetic(op, ty, component)).collect()
            }
            Op::Bitcast(value) => self.repack(&instruction, *value),
            _ => self.gather(&instruction),
        };
        if let Some(result) = instruction.result {
            if let Some(name) = self.builder[result].name.clone() {
                components.iter().for_each(|&component| _ = self.builder.named(component, &name));
            }
            self.values.insert(result, components);
        }
    }

    fn arithmetic(&mut self, op: &Op, ty: Type, component: u8) -> Value {
        let mut wide = op.clone();
        for value in wide.values_mut() {
            *value = self.component(*value, component.min(self.builder.ty(*value).lanes - 1));
        }
        if let Op::Binary(BinaryOp::Div | BinaryOp::Rem, _, divisor)
        | Op::Exact(BinaryOp::Div | BinaryOp::Rem, _, divisor) = &mut wide
            && let Some(mask) = self.mask.filter(|_| !op.is_speculable(self.builder))
        {
            let one = self.builder.integer(self.builder.ty(*divisor), 1);
            *divisor = self.builder.select(mask, *divisor, one);
        }
        self.builder.compute(ty.with_lanes(self.lanes), wide)
    }

    /// A bitcast that changes the number of lanes.
    fn repack(&mut self, instruction: &Instruction, value: Value) -> Vec<Value> {
        let to = self.builder.ty(instruction.result.expect("a bitcast has a result"));
        if let Some(words) = self.words.get(&value).filter(|_| to.scalar.size() == 4) {
            return words.iter().map(|&it| self.builder.reinterpret(it, to.scalar)).collect();
        }
        let (from, components) = (self.builder.ty(value), self.components(value));
        match (from.is_vector(), to.is_vector()) {
            (false, _) if words::word_for(to).is_some() => {
                words::split(self.builder, components[0], to)
            }
            (_, false) if words::word_for(from).is_some() => {
                vec![words::join(self.builder, &components, to.scalar)]
            }
            _ => self.lane_by_lane(instruction),
        }
    }

    fn accumulate(&mut self, step: &Accumulation) {
        for component in 0..self.builder.ty(step.values[0]).lanes {
            // A lane that is masked off adds the identity.
            let values = step.values.iter().zip(step.combiner.identity()).map(|(&value, empty)| {
                let value = self.component(value, component);
                let Some(mask) = self.mask else { return value };
                let empty = empty.constant(self.builder.ty(value));
                let empty = self.builder.constant(empty);
                self.builder.select(mask, value, empty)
            });
            let values = values.collect();
            let own = |variable| self.objects[variable][usize::from(component)];
            let variables = step.variables.iter().map(own).collect();
            self.builder.run(Op::Accumulate(Accumulation { variables, values, ..*step }));
        }
    }

    /// Does an instruction for each active lane in turn, and gives the components of its result.
    fn lane_by_lane(&mut self, instruction: &Instruction) -> Vec<Value> {
        self.for_each_lane(instruction, |this, lane| {
            let mut op = instruction.op.clone();
            op.values_mut().into_iter().for_each(|value| *value = this.in_lane(*value, lane));
            if let Some((access, original)) = op.access_mut().zip(instruction.op.access()) {
                *access = this.access_in_lane(original, lane);
            }
            let result = instruction.result.map(|result| this.builder.ty(result));
            let result = result.map(|ty| this.builder.computed(ty, None));
            this.builder.push(Instruction { result, op, span: instruction.span });
            result
        })
    }

    fn for_each_lane(
        &mut self,
        instruction: &Instruction,
        mut run: impl FnMut(&mut Self, u8) -> Option<Value>,
    ) -> Vec<Value> {
        let ty = instruction.result.map(|result| self.builder.ty(result));
        let mask = self.mask.filter(|_| !instruction.op.is_speculable(self.builder));
        let results = (0..self.lanes).filter_map(|lane| {
            let Some(mask) = mask else { return run(self, lane) };
            let condition = self.builder.lane(mask, lane);
            let outer = self.builder.open();
            let result = run(self, lane);
            let then = self.builder.close(outer, result);
            let otherwise =
                Block { instructions: Vec::new(), result: ty.map(|ty| self.builder.zero(ty)) };
            let result = ty.map(|ty| self.builder.computed(ty, None));
            let op = Op::If { condition, then, otherwise };
            self.builder.push(Instruction { result, op, span: instruction.span });
            result
        });
        let results = results.collect_vec();
        let components = 0..ty.map_or(0, |ty| ty.lanes);
        components
            .map(|index| self.builder.lanes(results.iter().map(|&of| Lane { of, index })))
            .collect()
    }

    fn components(&mut self, value: Value) -> Vec<Value> {
        (0..self.builder.ty(value).lanes)
            .map(|component| self.component(value, component))
            .collect()
    }

    /// One of a value's own lanes, for every iteration.
    fn component(&mut self, value: Value, component: u8) -> Value {
        let (first, period) = (component * self.lanes, self.builder.ty(value).lanes);
        let own_lane = |lane| if self.keeps_order { (first + lane) % period } else { component };
        let broadcast = (0..self.lanes).map(own_lane).collect_vec();
        match self.variation.class(value) {
            Class::Uniform => self.builder.swizzle(value, broadcast),
            Class::Varying => self.values[&value][usize::from(component)],
            Class::Linear(step) => {
                let (first, ty) =
                    (self.builder.swizzle(value, broadcast), Type::I32.with_lanes(self.lanes));
                let distance = |lane| ty.scalar.encode_integer(lane as i128 * i128::from(step));
                let ramp = self.builder.constant(Constant::from_fn(ty, distance));
                self.builder.binary(BinaryOp::Add, first, ramp)
            }
        }
    }

    /// The whole of a value, for one iteration.
    fn in_lane(&mut self, value: Value, lane: u8) -> Value {
        match self.variation.class(value) {
            Class::Uniform => value,
            Class::Varying => {
                self.builder.lanes(self.values[&value].iter().map(|&of| Lane { of, index: lane }))
            }
            Class::Linear(step) => {
                let distance = self.builder.i32(step.wrapping_mul(lane.into()));
                self.builder.binary(BinaryOp::Add, value, distance)
            }
        }
    }
}

/// Whether an instruction has a vector form that does its work on each lane.
pub fn is_lanewise(function: &Function, instruction: &Instruction) -> bool {
    let lanes = |value: Value| function.ty(value).lanes;
    match &instruction.op {
        Op::Unary(..)
        | Op::Binary(..)
        | Op::Exact(..)
        | Op::Compare(..)
        | Op::Select { .. }
        | Op::Dot { .. }
        | Op::Convert(_) => true,
        Op::Bitcast(value) => instruction.result.map(lanes) == Some(lanes(*value)),
        Op::Builtin(builtin, operands) => {
            builtin.is_lanewise()
                && operands.iter().all(|operand| matches!(operand, Operand::Value(_)))
        }
        _ => false,
    }
}
