//! The passes that follow a schedule. They change none of its choices.
//!
//! In order: stage into scratch, fuse, split the reduction, fold storage, bind to work-items,
//! privatise. A pass that makes a nest of its own, to copy or to join, asks the rules for its schedule.

mod alternate;
mod blocks;
mod collapse;
mod flat;
mod fuse;
mod groups;
mod pack;
mod pad;
mod privatise;
mod rows;
mod split;
mod storage;

pub use blocks::store_past_caches;
pub use fuse::define_indices;
pub use split::share_bounds;

use itertools::Itertools;

use super::decisions::{Binding, Remainder, Schedule, Staging};
use super::nest::Nest;
use super::prefetch::Stream;
use super::survey::affine::Affine;
use super::{Context, Dispatch, Role, product, rules};
use crate::ir::{BinaryOp, Block, Builder, Comparison, Object, Value};
use crate::signature::Scratch;
use crate::transform::stage::scratch_of;
use crate::types::{Formula, Operator, Scalar, Type};

/// A variant is not chosen if one of its scratch tensors would be larger.
const MOST_SCRATCH_BYTES: i64 = 1 << 28;

pub struct Applied {
    context: Context,
    pub dispatches: Vec<Dispatch>,
    pub scratch: Vec<Scratch>,
    pub conditions: Vec<Formula>,
    pub unless_kept: Vec<(String, Formula)>,
    pub streams: Vec<Stream>,
}

impl Applied {
    pub fn new(context: Context) -> Self {
        let (dispatches, scratch, conditions, unless_kept, streams) = Default::default();
        Self { context, dispatches, scratch, conditions, unless_kept, streams }
    }

    /// Adds the dispatch that runs a nest, with any that must come before or after it.
    pub fn dispatch(&mut self, role: Option<Role>, mut nest: Nest, mut schedule: Schedule) {
        let trace = self.context.trace;
        self.require_whole_tiles(&nest, &schedule);
        self.stage_in_scratch(&mut nest, &schedule);
        let rows = schedule.prefetched.iter().map(|&it| nest.function[it].source_name());
        self.streams.extend(rows.unique().map(|name| Stream::Rows(name.into())));
        nest.run(trace, "fuse", |nest| fuse::fuse(nest, &schedule));
        let join = schedule.split.clone().map(|split| {
            nest.run(trace, "split", |nest| split::split(nest, &split, &mut schedule, self))
        });
        if let (Some(how), Binding::Blocks(_)) = (schedule.row_blocks.clone(), &schedule.binding) {
            nest.run(trace, "rows", |nest| rows::interchange(nest, &mut schedule, &how));
        }
        nest.run(trace, "storage", |nest| storage::fold_storage(nest, &schedule, self));
        if matches!(&schedule.binding, Binding::Blocks(blocks) if blocks.collapses) {
            nest.simplify();
            nest.run(trace, "collapse", |nest| collapse::collapse(nest, schedule.assumptions));
        }
        self.conditions.append(&mut nest.conditions);

        let (pixels, span) = (nest.pixels.clone(), nest.span);
        let mut dispatch = match &schedule.binding {
            Binding::Flat => flat::bind(nest),
            Binding::Blocks(how) => blocks::bind(nest, &schedule, how, trace),
            Binding::Groups(how) => {
                groups::bind(nest, &schedule, how, self.context, &mut self.conditions)
            }
        };
        let (group, function) = (dispatch.group_size(), &mut dispatch.kernel.function);
        for counters in &schedule.privatised {
            trace.run("privatise", function, |it| privatise::privatise(it, counters, group, span));
        }
        self.conditions.extend(pixels.iter().filter_map(|pixels| pixels.restore(function)));
        self.dispatches.push(Dispatch { role, ..dispatch });

        if let Some(join) = join {
            let schedule = rules::join(&join, &schedule, self.context);
            self.dispatch(Some(Role::Join), join, schedule);
        }
    }

    fn require_whole_tiles(&mut self, nest: &Nest, schedule: &Schedule) {
        let tilings = || schedule.axes.iter().chain(&schedule.inner);
        for tiling in tilings().filter(|it| it.granule > 1) {
            let range = nest.range(tiling.of).expect("only known counts have granules");
            self.conditions.push(range.count().is_multiple_of(tiling.granule));
        }
        for tiling in tilings().filter(|it| it.remainder == Remainder::Shifted) {
            let range = nest.range(tiling.of).expect("only known ranges are shifted");
            self.conditions.push(range.start.clone().apply(Operator::Ge, 0));
            self.conditions.push(range.count().apply(Operator::Ge, i64::from(tiling.cells())));
        }
        for tiling in schedule.inner.iter().filter(|it| it.serial.is_some()) {
            let count = schedule.count(nest, tiling.of).expect("only known counts fit one tile");
            self.conditions.push(count.clone().apply(Operator::Ge, 1));
            self.conditions.push(count.apply(Operator::Le, tiling.size()));
        }
    }

    fn stage_in_scratch(&mut self, nest: &mut Nest, schedule: &Schedule) {
        let (context, trace) = (self.context, self.context.trace);
        for staging in &schedule.staged {
            match staging {
                Staging::Panels { value, axis, pays } => {
                    let tiling = schedule.tiling(*axis).expect("panels lie along an axis");
                    let (copy, outer) =
                        nest.run(trace, "pack", |it| pack::pack(it, value, tiling, pays, self));
                    let schedule = rules::cpu::for_panels(&copy, tiling, outer, context);
                    self.dispatch(Some(Role::Pack), copy, schedule);
                }
                Staging::Padded { loads } => {
                    let copy = nest.run(trace, "pad", |nest| pad::pad(nest, loads, self));
                    let schedule = rules::cpu::for_padding(&copy, context);
                    self.dispatch(Some(Role::Pad), copy, schedule);
                }
                Staging::Local { .. } => {}
            }
        }
    }

    /// A scratch tensor for this variant alone.
    fn tensor(
        &mut self,
        nest: &mut Nest,
        stem: &str,
        element: Type,
        extents: Vec<Formula>,
    ) -> Object {
        self.conditions.push(is_modest(element, &extents));
        let object = nest.add_scratch(format!("{stem}{}", self.scratch.len()), element, extents);
        self.scratch.push(scratch_of(&nest.function, object));
        object
    }
}

/// The condition that a scratch tensor which the program did not ask for is small enough.
pub fn is_modest(element: Type, extents: &[Formula]) -> Formula {
    let most = MOST_SCRATCH_BYTES / element.padded_size() as i64;
    product(extents.to_vec()).apply(Operator::Le, most)
}

impl Dispatch {
    fn group_size(&self) -> u32 {
        self.kernel.group.iter().flatten().product()
    }
}

/// The `i32` digits of a number in a mixed base, most significant first. It must have no more.
fn digits(builder: &mut Builder, mut number: Value, bases: &[Formula]) -> Vec<Value> {
    let (mut digits, ty) = (Vec::new(), builder.ty(number));
    for (place, base) in bases.iter().enumerate().rev() {
        let mut digit = number;
        if place > 0 {
            let base = builder.launch(ty, base.clone());
            digit = builder.exact(BinaryOp::Rem, number, base);
            number = builder.exact(BinaryOp::Div, number, base);
        }
        digits.insert(0, builder.convert(digit, Scalar::I32));
    }
    digits
}

/// The least and the greatest that a sum is, as `i64`s, over a box: each index's first and last.
fn extremes(builder: &mut Builder, sum: &Affine, corners: &[(Value, [Value; 2])]) -> [Value; 2] {
    [false, true].map(|is_greatest| {
        let terms = sum.terms.iter().map(|(&term, &coefficient)| {
            let ends = corners.iter().find(|(index, _)| *index == term);
            let term =
                ends.map_or(term, |(_, ends)| ends[usize::from(is_greatest == (coefficient > 0))]);
            Affine { terms: [(term, coefficient)].into(), constant: 0 }.emit(builder)
        });
        let (terms, constant) = (terms.collect_vec(), builder.integer(Type::I64, sum.constant));
        terms.into_iter().fold(constant, |sum, term| builder.exact(BinaryOp::Add, term, sum))
    })
}

/// Appends a tile's code, to run unless none of its iterations is `live`.
fn when_live(builder: &mut Builder, live: &[Affine], corners: &[(Value, [Value; 2])], tile: Block) {
    let (mut is_live, zero) = (builder.bool(true), builder.zero(Type::I64));
    for sum in live {
        let [_, greatest] = extremes(builder, sum, corners);
        let holds = builder.compare(Comparison::Ge, greatest, zero);
        is_live = builder.binary(BinaryOp::And, is_live, holds);
    }
    match live {
        [] => _ = builder.append(tile),
        _ => builder.when(is_live, |builder| _ = builder.append(tile)),
    }
}
