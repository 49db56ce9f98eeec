//! A variant that first copies its inputs into the forms that its inner loops read fastest.

use super::choice::Schedule;
use super::{pack, pad};
use crate::ir::{Block, Object, ObjectData, ObjectKind};
use crate::signature::Scratch;
use crate::transform::layout::Assumptions;
use crate::transform::schedule::nest::{Axis, Nest};
use crate::transform::schedule::{Scheduled, Work, product};
use crate::transform::stage::scratch_of;
use crate::types::{FloatMode, Formula, Operator, Type};

const MOST_BYTES: i64 = 1 << 28;

/// The copies so far.
pub struct Preparation {
    float: FloatMode,
    works: Vec<Work>,
    scratch: Vec<Scratch>,
    pub conditions: Vec<Formula>,
    /// Copies make up for any strides, so only what is read in place needs them to be 1.
    pub assumptions: Assumptions,
}

/// `None` if the schedule packs nothing.
pub fn prepared(nest: &Nest, schedule: &Schedule, float: FloatMode) -> Option<Scheduled> {
    schedule.packed.first()?;
    let (mut nest, mut schedule) = (nest.clone(), schedule.clone());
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
    let has = |role| preparation.works.iter().any(|work| work.role == Some(role));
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
    Some(Scheduled { name: "packed", works, scratch, conditions, account, assumptions, ..main })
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

    /// Adds a kernel that runs `body` over `axes`, in vectors along the last.
    pub fn copy(
        &mut self,
        role: &'static str,
        nest: &Nest,
        axes: Vec<Axis>,
        body: Block,
        amend: impl FnOnce(&mut Schedule),
    ) {
        let copy = Nest { axes, body, hints: Vec::new(), ..nest.clone() };
        let mut schedule = Schedule::for_copying(&copy);
        amend(&mut schedule);
        let work = super::apply(copy, &schedule, self.float).works.remove(0);
        self.works.push(Work { role: Some(role), ..work });
    }
}
