//! A variant that first copies its inputs into the forms that its inner loops read fastest.

use super::choice::Schedule;
use super::{collapse, pack, pad};
use crate::ir::{Block, Object, ObjectData, ObjectKind};
use crate::schedule::nest::{Axis, Nest};
use crate::schedule::{Scheduled, Work, product};
use crate::signature::Scratch;
use crate::transform::layout::Assumptions;
use crate::transform::stage::scratch_of;
use crate::types::{FloatMode, Formula, Operator, Type};

const MOST_BYTES: i64 = 1 << 28;
const DEPTH: u32 = 4;

/// The copies so far.
pub struct Preparation {
    float: FloatMode,
    works: Vec<Work>,
    scratch: Vec<Scratch>,
    pub conditions: Vec<Formula>,
    /// Copies make up for any strides, so only what is read in place needs them to be 1.
    pub assumptions: Assumptions,
}

/// The variants that pack, the one that packs most first.
pub fn prepared(nest: &Nest, schedule: &Schedule, float: FloatMode) -> Vec<Scheduled> {
    if schedule.packed.is_empty() {
        return Vec::new();
    }
    let is_tiled = schedule.partner.is_some_and(|partner| schedule.tiles[partner] > 1);
    let both = (is_tiled && !schedule.broadcast.is_empty()).then(|| Scheduled {
        name: "packed_both",
        ..variant(nest.clone(), schedule.clone(), float)
    });
    let vectors = Schedule { broadcast: Vec::new(), ..schedule.clone() };
    both.into_iter().chain([variant(nest.clone(), vectors, float)]).collect()
}

fn variant(mut nest: Nest, mut schedule: Schedule, float: FloatMode) -> Scheduled {
    let mut preparation = Preparation {
        float,
        works: Vec::new(),
        scratch: Vec::new(),
        conditions: Vec::new(),
        assumptions: Assumptions::default(),
    };
    pack::pack(&mut nest, &mut schedule, &mut preparation);
    nest = nest.simplified();
    pad::pad(&mut nest, &mut preparation);
    collapse::collapse(&mut nest, &mut preparation);
    let has = |role| preparation.works.iter().any(|work| work.role == Some(role));
    // Unrolling saves the addressing of loads that are known to be contiguous, and of no others.
    if schedule.broadcast.is_empty() && (has("pad") || preparation.assumptions.unit_strides) {
        schedule.depth.get_or_insert(DEPTH);
    }
    if !preparation.assumptions.unit_strides {
        schedule.streaming = None;
    }
    let copies = [
        ("pack", "what the inner loops read again is first packed into panels"),
        ("pad", "what the inner loops read past its edges is first copied with those edges"),
    ];
    let mut account: Vec<_> =
        copies.into_iter().filter(|(role, _)| has(role)).map(|(_, text)| text.into()).collect();
    let Preparation { mut works, scratch, conditions, assumptions, .. } = preparation;
    let mut main = super::apply(nest, &schedule, float);
    works.append(&mut main.works);
    account.append(&mut main.account);
    Scheduled { name: "packed", works, scratch, conditions, account, assumptions, ..main }
}

impl Preparation {
    /// A scratch tensor for this variant, which is not chosen if that would be huge.
    pub fn tensor(
        &mut self,
        nest: &mut Nest,
        name: &str,
        element: Type,
        extents: Vec<Formula>,
    ) -> Object {
        let most = MOST_BYTES / element.padded_size() as i64;
        self.conditions.push(product(extents.clone()).apply(Operator::Le, most));
        let extents =
            extents.into_iter().map(|extent| nest.function.launch(Type::I32, extent)).collect();
        let name = format!("{name}{}", self.scratch.len());
        let data =
            ObjectData { name, kind: ObjectKind::Scratch, element, extents, span: nest.span };
        let object = nest.function.add_object(data);
        self.scratch.push(scratch_of(&nest.function, object));
        object
    }

    /// Adds a kernel that runs `body` over `axes`.
    pub fn copy(
        &mut self,
        role: &'static str,
        nest: &Nest,
        axes: Vec<Axis>,
        body: Block,
        schedule: impl FnOnce(&Nest) -> Schedule,
    ) {
        let copy = Nest { axes, body, hints: Vec::new(), ..nest.clone() };
        let schedule = schedule(&copy);
        let work = super::apply(copy, &schedule, self.float).works.remove(0);
        self.works.push(Work { role: Some(role), ..work });
    }
}
