//! Decides how a stage runs on a device, and rewrites it as kernels that do so.
//!
//! ```text
//! normalise → rules(hardware, settings) → Schedule → validate → apply
//! ```
//!
//! [`normalise`] makes different spellings of one computation meet. [`rules`] read the access
//! patterns and emit no IR. [`apply`] follows a [`Schedule`](decisions::Schedule) and knows nothing
//! of the device. Nothing here knows what a program is for.
//!
//! [`fusion`] comes before all this, and [`fold`] replaces it for `reduce` and `scan`. [`survey`]
//! answers questions about a nest, and changes nothing. `rules/cpu` and `rules/gpu` list the rules.

mod apply;
mod branches;
mod bytes;
mod decisions;
mod expansion;
mod explain;
mod fold;
pub mod fusion;
mod hardware;
mod images;
mod jam;
mod matrix_unit;
mod nest;
mod normalise;
mod persistent;
mod prefetch;
mod rules;
mod settings;
mod size;
mod survey;
mod trim;
mod validate;
mod vectorise;

pub use hardware::has_matrix_units;
pub use persistent::{PERSISTENT, Persistent};
pub use settings::{Settings, check_hints, validate_hints};

use std::{iter, mem};

use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Function, Hint, Kernel, Op, Trace};
use crate::signature::Scratch;
use crate::transform::layout::Assumptions;
use crate::transform::stage::{Stage, StageKind, size};
use crate::transform::zero_local_memory;
use crate::types::{FloatMode, Formula, MatrixUnits, Operator, Profile};
use fold::Folding;
use hardware::Hardware;
use nest::Nest;
use prefetch::Stream;
use rules::Proposal;
use survey::sums;

/// What scheduling needs to know besides the stage.
#[derive(Clone, Copy)]
pub struct Context {
    pub profile: Profile,
    pub float: FloatMode,
    pub matrix_units: MatrixUnits,
    pub trace: Trace,
}

/// One way to run a stage.
#[derive(Clone, Default)]
pub struct Variant {
    pub name: String,
    pub dispatches: Vec<Dispatch>,
    pub scratch: Vec<Scratch>,
    /// What must hold at launch for it to be right.
    pub conditions: Vec<Formula>,
    /// What must hold for it to be better than the variants after it.
    pub preferences: Vec<Formula>,
    /// What must hold too for that, unless the host keeps the scratch tensor named between calls.
    pub unless_kept: Vec<(String, Formula)>,
    /// Whether a later variant runs the same tiles, with more code for their tails.
    pub is_abridged: bool,
    /// What is worth prefetching.
    pub streams: Vec<Stream>,
    /// Whether it reads as images the tensors that it can.
    pub reads_texels: bool,
    pub assumptions: Assumptions,
    /// The most terms in each sum of `f32`, if the launch can tell, and they may well be few.
    pub sum_lengths: Option<Vec<Formula>>,
    pub settings: Settings,
    /// The choices in words, with what prevented more.
    pub account: Vec<String>,
}

/// One kernel, and how many work-items run it.
#[derive(Clone)]
pub struct Dispatch {
    /// `None` for the main work.
    pub role: Option<Role>,
    pub kernel: Kernel,
    pub global: Vec<Formula>,
}

/// What a dispatch does that only prepares for the main work, or finishes it.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Zeroes what work-items signal through.
    Clear,
    Pack,
    Pad,
    /// Reduces each share of a scan.
    Totals,
    Join,
}

impl Role {
    /// The suffix of its kernel's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clear => "clear",
            Self::Pack => "pack",
            Self::Pad => "pad",
            Self::Totals => "totals",
            Self::Join => "join",
        }
    }
}

/// Best first. Most are made only once they are taken.
pub type Variants<'a> = Box<dyn Iterator<Item = Variant> + 'a>;

/// The fast ways to run a stage. `tuning` is applied after the stage's own hints. One whose
/// preferences are known to fail is left with no code, and so is a tile that cannot be filled.
pub fn schedule<'a>(
    stage: Stage,
    tuning: &[Hint],
    context: Context,
    fails: impl Fn(&[Formula]) -> bool + Copy + 'a,
) -> Result<Variants<'a>, Diagnostic> {
    if stage.kind == StageKind::Launch {
        let narrow = context.hardware().has_narrow_offsets;
        let assumptions = Assumptions { unit_strides: true, narrow };
        return Ok(Variant { assumptions, ..explicit(stage.function) }.alone());
    }
    if let Some(obstacle) = size::obstacle(&stage, tuning)? {
        let mut variant = schedule_generally(stage, context);
        variant.account.push(obstacle);
        return Ok(variant.alone());
    }
    if let Some(folding) = Folding::of(&stage, context) {
        return Ok(Box::new(folding.fast_variants().into_iter()));
    }
    let rows = fold::by_rows(&stage, tuning, context);
    let nest = normalise::normalise(Nest::of(stage, tuning), context);
    let hints = nest.hints.clone();
    let (nest, cut) = normalise::in_passes(nest, context);
    let mut first = Vec::from_iter(rows);
    if let Some((cut, pays)) = cut {
        first.extend(by_rules(cut, context, fails)?.map(|it| it.in_passes(&pays)));
    }
    let variants =
        first.into_iter().chain(by_rules(nest, context, fails)?).filter(Variant::can_run);
    Ok(Box::new(variants.flat_map(move |it| images::with_images(it, &hints, context.hardware()))))
}

/// What the rules make of one form of a nest, best first.
fn by_rules(
    nest: Nest,
    context: Context,
    fails: impl Fn(&[Formula]) -> bool,
) -> Result<impl Iterator<Item = Variant>, Diagnostic> {
    let make = move |mut parts: Vec<Proposal>| {
        let preferences: Vec<_> =
            parts.iter().flat_map(|(_, it)| it.preferences_unkept()).collect();
        match parts.last().filter(|_| fails(&preferences)) {
            Some((_, last)) => {
                Variant { name: last.name.clone(), preferences, ..Variant::default() }
            }
            None => {
                parts.iter_mut().for_each(|(nest, schedule)| trim::trim(nest, schedule, &fails));
                follow(parts, context)
            }
        }
    };
    let distributed = rules::distributed(&nest, context)?
        .map(|parts| Variant { name: "distributed".into(), ..make(parts.into()) });
    let whole = rules::propose(nest, context)?.into_iter().map(move |it| make(vec![it]));
    Ok(distributed.into_iter().chain(whole))
}

/// A small, parallel form of a stage that assumes nothing, of its arguments or of the device.
pub fn schedule_generally(stage: Stage, context: Context) -> Variant {
    if stage.kind == StageKind::Launch {
        return explicit(stage.function);
    }
    if let Some(folding) = Folding::of(&stage, context) {
        return folding.general_variant();
    }
    let mut nest = Nest::of(stage, &[]);
    normalise::order_axes(&mut nest);
    let schedule = rules::general(&nest, context);
    follow(vec![(nest, schedule)], context)
}

/// One work-item for each iteration, and nothing more.
pub fn schedule_plainly(stage: Stage, context: Context) -> Variant {
    if stage.kind == StageKind::Launch && !stage.is_idle() {
        return explicit(stage.function);
    }
    let nest = Nest::of(stage, &[]);
    let schedule = rules::plain(&nest);
    follow(vec![(nest, schedule)], context)
}

/// The variant that runs each of some nests in turn. It goes by the last.
fn follow(parts: Vec<Proposal>, context: Context) -> Variant {
    let (mut variant, mut applied) = (Variant::default(), apply::Applied::new(context));
    let lengths = parts.iter().map(|(nest, schedule)| schedule.sum_lengths(nest));
    variant.sum_lengths = lengths.collect::<Option<Vec<_>>>().map(|all| all.concat());
    for (nest, schedule) in parts {
        debug_assert_eq!(schedule.validate(&nest), Ok(()));
        variant.account.extend(schedule.explain(&nest));
        variant.preferences.extend_from_slice(&schedule.preferences);
        variant.is_abridged |= schedule.is_abridged;
        variant.assumptions.unit_strides |= schedule.assumptions.unit_strides;
        variant.assumptions.narrow |= schedule.assumptions.narrow;
        (variant.name, variant.settings) = (schedule.name.clone(), schedule.settings.clone());
        applied.dispatch(None, nest, schedule);
    }
    let apply::Applied { dispatches, scratch, conditions, unless_kept, streams, .. } = applied;
    Variant { dispatches, scratch, conditions, unless_kept, streams, ..variant }
}

/// The author has done the scheduling.
fn explicit(mut function: Function) -> Variant {
    let mut body = mem::take(&mut function.body);
    let last = body.instructions.pop().expect("a launch stage has a launch");
    let Op::Launch { global, local, body: launched } = last.op else {
        unreachable!("a launch stage ends with its launch")
    };
    let global = global.into_iter().enumerate().map(|(dimension, global)| {
        size(&function, global).round_up(local.as_ref().map_or(1, |local| local[dimension]))
    });
    let global = global.collect();
    let mut builder = Builder::new(&mut function, last.span);
    builder.append(body);
    builder.append(launched);
    function.body = builder.finish();
    let sum_lengths = sums::lengths(&function, &function.body, &[], &[]);
    let mut kernel = Kernel::new(function, local);
    zero_local_memory(&mut kernel);
    Variant {
        name: "general".into(),
        dispatches: vec![Dispatch { role: None, kernel, global }],
        account: vec!["runs as its `launch` says".into()],
        sum_lengths,
        ..Variant::default()
    }
}

impl Context {
    fn hardware(self) -> Hardware {
        Hardware::of(self.profile)
    }
}

impl Variant {
    /// As the only fast way to run a stage.
    pub fn alone<'a>(self) -> Variants<'a> {
        Box::new(iter::once(Self { name: "fast".into(), ..self }))
    }

    /// Marks it as one for a nest whose recurrences are cut, which the program gave no memory for.
    fn in_passes(mut self, pays: &[Formula]) -> Self {
        self.name = format!("passes_{}", self.name);
        self.account.insert(
            0,
            "only the recurrences of a `for` run in order, in passes of their own".into(),
        );
        self.preferences.extend_from_slice(pays);
        self.conditions
            .extend(self.scratch.iter().map(|it| apply::is_modest(it.element, &it.extents)));
        self.settings = Settings::default();
        self
    }

    fn can_run(&self) -> bool {
        !self.conditions.iter().chain(&self.preferences).any(|it| *it == 0.into())
    }
}

fn product(factors: impl IntoIterator<Item = Formula>) -> Formula {
    factors.into_iter().fold(1.into(), |product, factor| product.apply(Operator::Mul, factor))
}

/// The condition that a count, which is not negative, fits an `i32`.
fn fits(count: Formula) -> Formula {
    count.apply(Operator::Le, i64::from(i32::MAX))
}
