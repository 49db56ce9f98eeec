//! Finds the axis along which iterations that make several passes could share their loads.
//!
//! A block of such rows goes through each pass together. Where their loops differ in length, all run
//! as far as the longest, and what the others compute there is dropped.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::affine::Definitions;
use super::effects::{lasting, stores_to, written};
use crate::builtin::Effect;
use crate::ir::{Access, Block, For, Instruction, Object, ObjectKind, Op, Value};
use crate::schedule::nest::Nest;
use crate::transform::accumulate::may_regroup;
use crate::types::{FloatMode, Formula, Scalar};

type Obstacle = &'static str;

pub struct Rows {
    pub axis: Value,
    pub products: Vec<Product>,
    /// Whether the length of any loop differs between rows.
    pub is_ragged: bool,
    /// What must hold at launch for a row to run where it would not have.
    pub conditions: Vec<Formula>,
}

/// A pass over columns, with an inner loop that reads one thing for each row and another for each column.
pub struct Product {
    pub columns: Value,
    pub depth: Value,
    /// Values that the inner loop computes from inputs alone, or loads from a temporary.
    pub of_row: Vec<Value>,
    pub of_column: Vec<Value>,
}

impl Rows {
    /// `None` unless a nest has a product among its passes.
    pub fn of(nest: &Nest, float: FloatMode) -> Option<Result<Self, Obstacle>> {
        let sources = Sources::of(nest);
        let candidates = nest.axes.iter().map(|it| (it.index, sources.products(it.index, float)));
        let (axis, products) = candidates.max_by_key(|(_, products)| products.len())?;
        products.first()?;
        let mut rows = Self { axis, products, is_ragged: false, conditions: Vec::new() };
        let checked =
            rows.check(&sources, &nest.body, None).and_then(|()| rows.check_passes(&sources));
        Some(checked.map(|()| rows))
    }

    /// `ragged` is the loop around the block whose length differs between rows, if there is one.
    fn check(
        &mut self,
        sources: &Sources,
        block: &Block,
        ragged: Option<Value>,
    ) -> Result<(), Obstacle> {
        let (nest, function, axis) = (sources.nest, &sources.nest.function, self.axis);
        // What depends on the row alone is as safe as in that row, and what does not as in the longest.
        let is_safe = |values: &[Value]| {
            let all = values.iter().map(|&it| sources.indices(it)).collect::<Option<Vec<_>>>();
            all.is_some_and(|all| {
                let uses = |index| all.iter().any(|it| it.contains(&index));
                !(uses(axis) && ragged.is_some_and(uses))
            })
        };
        for instruction in &block.instructions {
            let op = &instruction.op;
            let is_array = |&&it: &&Object| {
                function[it].kind == ObjectKind::Private && !function[it].is_variable()
            };
            let is_in_registers = |it: &Instruction| {
                let is_variable = |&&object: &&Object| function[object].is_variable();
                let objects = it.op.objects();
                matches!(it.op, Op::If { .. })
                    || it.op.is_speculable(function)
                    || !objects.is_empty() && objects.iter().all(is_variable)
            };
            match op {
                _ if op.can_fault(function) => return Err("an iteration may fault"),
                _ if op.objects().iter().any(is_array) => return Err("it has a private array"),
                Op::For(repeat) => {
                    let is_ragged = self.check_range(sources, repeat)?;
                    if is_ragged && ragged.is_some() {
                        return Err("loops whose lengths differ between rows are nested");
                    }
                    self.check(
                        sources,
                        &repeat.body,
                        ragged.or(is_ragged.then_some(repeat.index)),
                    )?;
                }
                Op::If { .. } if instruction.walk().all(is_in_registers) => {}
                Op::If { .. } | Op::Loop(_) | Op::Break | Op::Continue => {
                    return Err("it branches around a loop or an access");
                }
                Op::Builtin(call, _) if call.effect() != Effect::Pure => {
                    return Err("it calls a built-in that has an effect");
                }
                Op::Load(place) | Op::Store(place, _) => {
                    let data = &function[place.object];
                    let is_plain = place.is_inside()
                        && instruction.moved().is_some_and(|it| !function.ty(it).is_vector());
                    if nest.is_temporary(place.object) && (data.element.is_vector() || !is_plain) {
                        return Err("a temporary holds vectors, or is read past its edges");
                    }
                    if !place.indices.iter().all(|it| is_safe(&[it.value])) {
                        return Err("an index depends on data, or on both a row and its length");
                    }
                }
                _ if is_in_registers(instruction) || is_safe(&instruction.uses().collect_vec()) => {
                }
                _ => return Err("a row could not safely compute beyond its own length"),
            }
        }
        Ok(())
    }

    /// Says whether a loop's length differs between rows.
    fn check_range(&mut self, sources: &Sources, repeat: &For) -> Result<bool, Obstacle> {
        let Sources { nest, definitions, .. } = sources;
        let (function, end) = (&nest.function, definitions.exact(&nest.function, repeat.end));
        let is_known = |&it: &Value| function.as_formula(it).is_some() || nest.axis(it).is_some();
        if function.as_formula(repeat.start).is_none() || !end.terms.keys().all(is_known) {
            return Err("a loop starts at different places, or has a length that depends on data");
        }
        let is_ragged = end.coefficient(&self.axis) != 0;
        self.is_ragged |= is_ragged;
        if is_ragged || self.products.iter().any(|it| it.columns == repeat.index) {
            let runs = definitions.always_runs(function, repeat, &nest.axes);
            self.conditions.push(runs.ok_or("a loop is empty in some rows")?);
        }
        Ok(is_ragged)
    }

    /// The work of nested loops must all be such that a block can do it together.
    fn check_passes(&self, sources: &Sources) -> Result<(), Obstacle> {
        let (nest, results) = (sources.nest, lasting(sources.nest));
        for pass in nest.passes() {
            let body = &pass.body.instructions;
            let Some(last) = body.iter().rposition(|it| it.as_for().is_some()) else { continue };
            let before = if pass.kind.is_parallel() { &body[..=last] } else { body };
            if before.iter().any(|it| stores_to(it, &results)) {
                return Err("a pass writes a tensor before its inner loops are over");
            }
            for inner in body.iter().filter_map(Instruction::as_for) {
                let is_product = self.products.iter().any(|it| it.depth == inner.index);
                let is_apart = |load: &Instruction| {
                    let is_tensor = |it: &Access| {
                        nest.function[it.object].is_global() && !nest.is_temporary(it.object)
                    };
                    let indices = load.result.and_then(|it| sources.indices(it));
                    load.op.access().is_some_and(is_tensor)
                        && indices.is_none_or(|it| {
                            it.contains(&self.axis) && (!is_product || it.contains(&pass.index))
                        })
                };
                if inner.body.walk().any(is_apart) {
                    return Err("an inner loop reads something else for every row and column");
                }
            }
        }
        Ok(())
    }
}

/// What the values of a body are computed from.
struct Sources<'n> {
    nest: &'n Nest,
    definitions: Definitions,
    /// For each value that it defines, the indices that it depends on, unless it needs more than
    /// those and the inputs.
    indices: HashMap<Value, Option<BTreeSet<Value>>>,
    reading_inputs: HashSet<Value>,
}

impl<'n> Sources<'n> {
    fn of(nest: &'n Nest) -> Self {
        let written = written(&nest.function, &nest.body);
        let loops = nest.axes.iter().map(|it| it.index).chain(nest.loops().map(|it| it.index));
        let mut this = Self {
            nest,
            definitions: Definitions::of([&nest.prelude, &nest.body]),
            indices: loops.map(|index| (index, Some([index].into()))).collect(),
            reading_inputs: HashSet::default(),
        };
        for instruction in nest.body.walk() {
            let Some(result) = instruction.result else { continue };
            let reads = matches!(&instruction.op, Op::Load(it) if !written.contains(&it.object));
            let indices =
                this.of_operands(instruction).filter(|_| reads || instruction.op.is_pure());
            this.indices.insert(result, indices);
            if reads || instruction.uses().any(|it| this.reading_inputs.contains(&it)) {
                this.reading_inputs.insert(result);
            }
        }
        this
    }

    fn indices(&self, value: Value) -> Option<BTreeSet<Value>> {
        self.indices.get(&value).cloned().unwrap_or(Some(BTreeSet::new()))
    }

    fn of_operands(&self, instruction: &Instruction) -> Option<BTreeSet<Value>> {
        instruction.uses().try_fold(BTreeSet::new(), |all, it| Some(&all | &self.indices(it)?))
    }

    fn products(&self, rows: Value, float: FloatMode) -> Vec<Product> {
        let (nest, function) = (self.nest, &self.nest.function);
        let passes =
            nest.passes().filter(|it| it.kind.is_parallel() || may_regroup(function, it, float));
        let pairs = passes.flat_map(|pass| {
            let inner = pass.body.instructions.iter().filter_map(Instruction::as_for);
            inner.filter(|it| !it.body.has_loop()).map(move |inner| (pass, inner))
        });
        let products = pairs.map(|(pass, inner)| Product {
            columns: pass.index,
            depth: inner.index,
            of_row: self.operands(pass, inner, [rows, pass.index]),
            of_column: self.operands(pass, inner, [pass.index, rows]),
        });
        products.filter(|it| !it.of_row.is_empty() && !it.of_column.is_empty()).collect()
    }

    /// The largest values that an inner loop reads which depend on one index but not on another.
    fn operands(&self, pass: &For, inner: &For, [along, across]: [Value; 2]) -> Vec<Value> {
        let (function, body) = (&self.nest.function, &inner.body.instructions);
        let written = written(function, &pass.body);
        let all = body.iter().filter_map(|instruction| {
            let (value, ty) = instruction.result.map(|it| (it, function.ty(it)))?;
            let indices = match &instruction.op {
                Op::Load(it)
                    if self.nest.is_temporary(it.object) && !written.contains(&it.object) =>
                {
                    self.of_operands(instruction)?
                }
                _ => self.indices(value).filter(|_| self.reading_inputs.contains(&value))?,
            };
            let fits = indices.contains(&along)
                && indices.contains(&inner.index)
                && !indices.contains(&across);
            (fits && !ty.is_vector() && ty.scalar != Scalar::Bool).then_some(value)
        });
        let all = all.collect_vec();
        let users = inner.body.walk().filter(|it| it.result.is_none_or(|it| !all.contains(&it)));
        users.flat_map(Instruction::uses).filter(|it| all.contains(it)).unique().collect()
    }
}
