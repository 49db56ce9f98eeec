//! Lanes of an element whose other lanes may be in use by other work-items.
//!
//! Elsewhere a lane is written by storing its whole element again, which here would undo their
//! writes. So each lane is loaded or stored alone, and one chosen at run time by a branch.

use itertools::Itertools;

use super::body::Body;
use super::place::Place;
use crate::diagnostic::Span;
use crate::ir::{Access, BinaryOp, Builder, Comparison, Edge, ObjectKind, Op, Value};
use crate::signature::Fault;

impl Body<'_, '_> {
    /// `None` unless the place is such lanes.
    pub fn read_shared(&mut self, place: &Place, span: Span) -> Option<Value> {
        let (accesses, chosen) = self.shared_lanes(place)?;
        let (ty, b) = (self.value_type_at(place).lane(), self.at(span));
        let Some(chosen) = chosen else {
            let lanes = accesses.into_iter().map(|it| b.compute(ty, Op::Load(it))).collect_vec();
            return Some(b.concatenate(&lanes));
        };
        let zero = b.zero(ty);
        let result = b.variable("lane", zero);
        on_chosen(b, accesses, chosen, |b, access| {
            let lane = b.compute(ty, Op::Load(access));
            b.assign(result, lane);
        });
        Some(b.read(result))
    }

    /// Does nothing, and gives `false`, unless the place is such lanes.
    pub fn write_shared(&mut self, place: &Place, value: Value, span: Span) -> bool {
        let Some((accesses, chosen)) = self.shared_lanes(place) else { return false };
        let b = self.at(span);
        match chosen {
            Some(chosen) => on_chosen(b, accesses, chosen, |b, access| b.store(access, value)),
            None => accesses.into_iter().zip(0..).for_each(|(access, index)| {
                let lane = b.lane(value, index);
                b.store(access, lane);
            }),
        }
        true
    }

    /// An access for each lane that the place may touch, and any value that chooses among them.
    fn shared_lanes(&self, place: &Place) -> Option<(Vec<Access>, Option<Value>)> {
        match place {
            Place::Lanes(..) => Some((self.each_lane(place)?, None)),
            Place::Lane(base, chosen) => Some((self.each_lane(base)?, Some(*chosen))),
            Place::Term(_) | Place::Element(_) => None,
        }
    }

    fn each_lane(&self, place: &Place) -> Option<Vec<Access>> {
        match place {
            Place::Element(view) => {
                let element = view.access();
                let data = &self.ir[element.object];
                let is_shared = self.region.shares_elements()
                    && data.is_writable()
                    && data.kind != ObjectKind::Private
                    && element.indices.iter().all(|index| index.edge == Edge::Fault);
                let lanes = (0..data.element.lanes).map(|skip| Access { skip, ..element.clone() });
                is_shared.then(|| lanes.collect())
            }
            Place::Lanes(base, lanes) => {
                let all = self.each_lane(base)?;
                Some(lanes.iter().map(|&lane| all[usize::from(lane)].clone()).collect())
            }
            Place::Term(_) | Place::Lane(..) => None,
        }
    }
}

/// Does `act` to the access at position `chosen`, and faults if there is none.
fn on_chosen(
    b: &mut Builder,
    accesses: Vec<Access>,
    chosen: Value,
    act: impl Fn(&mut Builder, Access),
) {
    let (zero, count) = (b.i32(0), b.i32(accesses.len() as i32));
    let from_start = b.compare(Comparison::Ge, chosen, zero);
    let before_end = b.compare(Comparison::Lt, chosen, count);
    let condition = b.binary(BinaryOp::And, from_start, before_end);
    b.run(Op::Check { condition, fault: Fault::Lane, details: Some([chosen, count]) });
    for (access, position) in accesses.into_iter().zip(0..) {
        let position = b.i32(position);
        let is_chosen = b.compare(Comparison::Eq, chosen, position);
        b.when(is_chosen, |b| act(b, access));
    }
}
