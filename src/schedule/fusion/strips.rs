//! Takes a chain of stencils down the rows together, so that only a few rows of each result exist.
//!
//! The rows are cut into strips, which run in parallel. Within one, each stage runs as far ahead of the
//! last as its readers reach, and keeps its latest rows in a ring. Its halo, the rows beyond the strip
//! that they also need, it computes again. Rows are kept whole, so any index will do along them.

use foldhash::HashMap;
use itertools::Itertools;

use super::cost::{operations, round_trip};
use super::gather::is_chain;
use super::graft::{frame, graft};
use super::piece::Piece;
use super::run::{Conditional, Scope};
use super::subject;
use super::touch::{Dimension, tensor_name};
use crate::ir::edge::{fold_back, is_in_range};
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Function, Index, Object, ObjectData, Value,
};
use crate::schedule::nest::{Axis, Nest};
use crate::transform::stage::{Lineage, StageKind, Temporary, scratch_of};
use crate::types::{Formula, Operator, Target, Type};

/// The fewest rows in a strip, for each row of the widest halo.
const ROWS_PER_HALO: i64 = 16;
const WIDEST_HALO: i64 = 32;
/// With fewer strips, some cores would wait.
const FEWEST_STRIPS: i64 = 8;
/// A smaller tensor stays in the caches anyway.
const LARGE_BYTES: i64 = 8 << 20;
/// No row plus a halo can then wrap.
const MOST_ROWS: i64 = 1 << 30;

/// A tensor of which only the latest rows are kept.
struct Ring<'p> {
    tensor: &'p str,
    /// The position of the member that writes it.
    writer: usize,
    depth: i64,
}

struct Plan<'p> {
    members: &'p [Piece],
    /// The position of the rows' axis, which is also that of their dimension in each ring.
    rows: usize,
    /// For each member, how many rows it runs ahead, and computes beyond each end of a strip.
    halos: Vec<i64>,
    rings: Vec<Ring<'p>>,
}

pub fn in_strips(members: &[Piece], others: &[&Piece], scope: &Scope) -> Option<Conditional> {
    if scope.fusion.context.profile.target() != Target::Cpu || !is_chain(members) {
        return None;
    }
    let plan = Plan::of(members, others, scope)?;
    plan.pays(scope).then(|| plan.follow(scope)).flatten()
}

impl<'p> Plan<'p> {
    fn of(members: &'p [Piece], others: &[&Piece], scope: &Scope) -> Option<Self> {
        let pairs = || members.iter().array_combinations();
        let rows = (0..).find(|&axis| !pairs().all(|[a, b]| a.is_in_step(b, [axis; 2])))?;
        let has_rows =
            |it: &Piece| it.has_range_of(&members[0], [rows; 2]) && it.nest.axes.len() > rows + 1;
        if !members.iter().all(has_rows) || members[0].nest.axes[rows].start != 0.into() {
            return None;
        }
        let mut plan = Self { members, rows, halos: vec![0; members.len()], rings: Vec::new() };
        for (writer, member) in members.iter().enumerate().rev() {
            let mut behind = HashMap::<&str, i64>::default();
            for tensor in member.outputs() {
                let users =
                    members.iter().enumerate().filter(|&(at, it)| at != writer && it.uses(tensor));
                for (position, reader) in users {
                    let is_ring = position > writer
                        && scope.is_local(tensor)
                        && !others.iter().any(|it| it.uses(tensor))
                        && !reader.writes(tensor)
                        && plan.radius(member, tensor)? == 0
                        && !member.reads(tensor);
                    let radius = plan.radius(reader, tensor).filter(|_| is_ring)?;
                    plan.halos[writer] = plan.halos[writer].max(plan.halos[position] + radius);
                    let oldest = behind.entry(tensor).or_insert(i64::MAX);
                    *oldest = (plan.halos[position] - radius).min(*oldest);
                }
            }
            // Two strips compute a row of a halo, so nothing but a ring may see it.
            if plan.halos[writer] > 0 && behind.len() < member.outputs().len() {
                return None;
            }
            let rings = member.outputs().into_iter().filter_map(|tensor| {
                Some(Ring { tensor, writer, depth: plan.halos[writer] - behind.get(tensor)? + 1 })
            });
            plan.rings.splice(..0, rings.collect_vec());
        }
        (1..=WIDEST_HALO).contains(&plan.widest_halo()).then_some(plan)
    }

    /// How far from its own row a member touches a tensor, if that has the members' rows.
    fn radius(&self, member: &Piece, tensor: &str) -> Option<i64> {
        let mut each = member.touches_of(tensor).map(|touch| {
            let Dimension { extent, edge, reach, .. } = touch.dimensions.get(self.rows)?;
            let reach = reach.as_ref().filter(|it| it.axis == self.rows && it.scale == 1)?;
            let is_near = reach.base.terms.is_empty()
                && !matches!(edge, Edge::Wrap | Edge::Fault)
                && *extent == member.nest.axes[self.rows].end
                && touch.dimensions.len() > self.rows + 1;
            is_near.then_some(reach.offsets[0].abs().max(reach.offsets[1].abs()))
        });
        each.fold_options(0, i64::max)
    }

    fn widest_halo(&self) -> i64 {
        self.halos.iter().copied().max().unwrap_or(0)
    }

    fn object(&self, ring: &Ring) -> &ObjectData {
        let function = &self.members[ring.writer].nest.function;
        &function[named(function, ring.tensor)]
    }

    /// Whether each halo costs less than storing all its stage's rows would.
    fn pays(&self, scope: &Scope) -> bool {
        self.members.iter().zip(&self.halos).enumerate().all(|(position, (member, &halo))| {
            let own = self.rings.iter().filter(|it| it.writer == position);
            let saved: f64 =
                own.map(|it| round_trip(self.object(it).element, scope.fusion.context)).sum();
            let share = 2.0 * halo as f64 / (ROWS_PER_HALO * self.widest_halo()) as f64;
            share * operations(&member.nest.function, &member.nest.body) <= saved
        })
    }

    fn follow(&self, scope: &Scope) -> Option<Conditional> {
        let first = &self.members[0].nest;
        let capped = |it: Formula| it.apply(Operator::Min, MOST_ROWS);
        let times = |a: Formula, b: Formula| capped(a).apply(Operator::Mul, b);
        let end = first.axes[self.rows].end.clone();
        let all = first.axes[..=self.rows].iter().map(Axis::count).reduce(times)?;
        let least = ROWS_PER_HALO * self.widest_halo();
        let units = i64::from(scope.fusion.context.hardware().units);
        let height =
            capped(all.clone()).apply(Operator::CeilDiv, units).apply(Operator::Max, least);
        let strips = end.clone().apply(Operator::CeilDiv, height.clone());

        let mut nest = frame(first, self.rows);
        let strip = nest.function.computed(Type::I32, Some("strip".into()));
        nest.axes.push(Axis::counting(strip, strips.clone()));
        self.go_down(&mut nest, strip, [height, end.clone()]);
        self.rings.iter().for_each(|it| self.make_ring(&mut nest, it, strip, &strips));

        let mut condition = end.apply(Operator::Le, MOST_ROWS);
        if !scope.fusion.at_any_size {
            let (ring, function) =
                (&self.rings[0], &self.members[self.rings[0].writer].nest.function);
            let elements = scratch_of(function, named(function, ring.tensor))
                .extents
                .into_iter()
                .reduce(times)?;
            let large = LARGE_BYTES / self.object(ring).element.padded_size() as i64;
            let tests = [
                all.apply(Operator::Ge, FEWEST_STRIPS * least),
                elements.apply(Operator::Ge, large),
                condition,
            ];
            condition = tests.into_iter().reduce(|a, b| a.apply(Operator::And, b))?;
        }
        let (names, halo) = (subject(self.rings.iter().map(|it| it.tensor)), self.widest_halo());
        let deed =
            format!("{names} computed a few rows at a time, in strips with a halo of {halo}");
        let lineage = Lineage::joined(self.members.iter().map(|it| &it.stage.lineage), deed);
        let parents = self.members.iter().collect_vec();
        let piece = Piece::made(nest, StageKind::Forall, lineage, &parents, scope).ok()?;
        Some(Conditional { condition, piece })
    }

    /// Gives the nest its body: a loop in each turn of which every member computes a row.
    fn go_down(&self, nest: &mut Nest, strip: Value, sizes: [Formula; 2]) {
        let outer = nest.axes[..self.rows].iter().map(|it| it.index).enumerate().collect_vec();
        let mut preludes = Vec::new();
        nest.rebuild(|builder, _| {
            let [height, end] = sizes.map(|it| builder.launch(Type::I32, it));
            let top = builder.exact(BinaryOp::Mul, strip, height);
            let bottom = builder.exact(BinaryOp::Add, top, height);
            let bottom = builder.binary(BinaryOp::Min, bottom, end);
            let start = builder.exact_by(BinaryOp::Sub, top, 2 * self.widest_halo());
            builder.repeat("turn", (start, bottom), 1, |builder, turn| {
                for (member, &halo) in self.members.iter().zip(&self.halos) {
                    let row = builder.exact_by(BinaryOp::Add, turn, halo);
                    let highest = builder.exact_by(BinaryOp::Sub, top, halo);
                    let zero = builder.i32(0);
                    let tests =
                        [(Comparison::Ge, highest), (Comparison::Ge, zero), (Comparison::Lt, end)];
                    let [a, b, c] = tests.map(|(test, bound)| builder.compare(test, row, bound));
                    let both = builder.binary(BinaryOp::And, a, b);
                    let is_needed = builder.binary(BinaryOp::And, both, c);
                    let bound = [&outer[..], &[(self.rows, row)]].concat();
                    let [prelude, body] = graft(builder, &member.nest, &bound);
                    preludes.extend(prelude.instructions);
                    builder.when(is_needed, |builder| _ = builder.append(body));
                }
            });
        });
        nest.prelude = preludes.into();
    }

    /// Puts a ring for each strip in place of a whole tensor.
    fn make_ring(&self, nest: &mut Nest, ring: &Ring, strip: Value, strips: &Formula) {
        let whole = named(&nest.function, ring.tensor);
        let mut data = nest.function[whole].clone();
        let (rows, depth) = (data.extents[self.rows], ring.depth);
        let extents = [strips.clone(), depth.into()].map(|it| nest.function.launch(Type::I32, it));
        data.extents.splice(self.rows..=self.rows, extents);
        data.name += "#rows";
        let object = nest.function.add_object(data);
        nest.rewrite(|builder, mut instruction| {
            if let Some(Access { object: own, indices, .. }) = instruction.op.access_mut()
                && *own == whole
            {
                let slot = slot(builder, indices[self.rows], rows, depth);
                indices.splice(
                    self.rows..=self.rows,
                    [Index { value: strip, edge: Edge::Inside }, slot],
                );
                *own = object;
            }
            builder.push(instruction);
        });
        nest.temporaries.push(Temporary { tensor: object, outer: (0..=self.rows).collect() });
    }
}

fn named(function: &Function, tensor: &str) -> Object {
    let found = function.objects().find(|&it| tensor_name(function, it) == Some(tensor));
    found.expect("a stage has the tensors that it touches")
}

/// Where a ring of `depth` keeps one of so many `rows`. A row that is filled in is out of its range too.
fn slot(builder: &mut Builder, row: Index, rows: Value, depth: i64) -> Index {
    let inside = |value| Index { value, edge: Edge::Inside };
    match row.edge {
        Edge::Inside => inside(builder.exact_by(BinaryOp::Rem, row.value, depth)),
        Edge::Fill(_) => {
            let (exists, none) = (is_in_range(builder, row.value, rows), builder.i32(-1));
            let slot = builder.exact_by(BinaryOp::Rem, row.value, depth);
            Index { value: builder.select(exists, slot, none), ..row }
        }
        _ => {
            let folded = fold_back(builder, row, rows);
            inside(builder.exact_by(BinaryOp::Rem, folded, depth))
        }
    }
}
