//! Merges the loads or stores of neighbouring elements into aligned runs.
//!
//! A GPU splits any vector access that it does not know to be aligned, so only those are worth making.

use std::collections::BTreeMap;
use std::mem;

use foldhash::HashMap;
use itertools::Itertools;
use num_integer::gcd;

use super::multiples::Multiples;
use crate::builtin::Effect;
use crate::ir::edge::is_in_range;
use crate::ir::{
    Access, BinaryOp, Block, Builder, Comparison, Edge, Function, Instruction, Lane, Object,
    ObjectKind, Op, Value,
};
use crate::schedule::survey::affine::Affine;
use crate::transform::stage::size;
use crate::types::{Formula, Operator, Scalar};

/// The widest run, in bytes.
pub const WIDEST: i64 = 16;

/// Always merges in local memory, and with `in_tensors` also there. Gives what that relies on.
pub fn widen(function: &mut Function, in_tensors: bool) -> Vec<Formula> {
    let mut widener =
        Widener { multiples: Multiples::of(function), in_tensors, conditions: Vec::new() };
    let body = mem::take(&mut function.body);
    function.body = widener.block(&mut Builder::new(function, Default::default()), body);
    widener.conditions
}

struct Widener {
    multiples: Multiples,
    in_tensors: bool,
    conditions: Vec<Formula>,
}

/// The accesses whose indices differ only by a constant in the last.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Row {
    is_store: bool,
    object: Object,
    indices: Vec<(Affine, Edge)>,
}

/// One access in a row.
#[derive(Clone, Copy)]
struct Member {
    /// Its place in the block.
    turn: usize,
    /// The constant in its last index.
    element: i64,
    value: Value,
}

/// Accesses that become some aligned runs, each given by its first scalar in the row and its width.
struct Bundle {
    members: Vec<Member>,
    runs: Vec<(i64, u8)>,
}

impl Widener {
    fn block(&mut self, builder: &mut Builder, mut block: Block) -> Block {
        for inner in block.instructions.iter_mut().flat_map(|it| it.op.blocks_mut()) {
            *inner = self.block(builder, mem::take(inner));
        }
        let places =
            block.instructions.iter().enumerate().map(|(turn, it)| self.place(builder, turn, it));
        let places = places.collect_vec();
        let mut rows = places.iter().flatten().cloned().into_group_map().into_iter().collect_vec();
        rows.sort_by_key(|(_, members)| members[0].turn);
        let (mut leaders, mut is_merged) = (HashMap::default(), vec![false; places.len()]);
        for (row, members) in rows {
            for (bundle, conditions) in self.bundles(builder, &row, &members) {
                if can_gather(builder, &block, &places, &row, &bundle.members) {
                    self.conditions.extend(conditions);
                    bundle.members.iter().for_each(|member| is_merged[member.turn] = true);
                    let leader =
                        bundle.members[if row.is_store { bundle.members.len() - 1 } else { 0 }];
                    leaders.insert(leader.turn, (bundle, leader.element));
                }
            }
        }
        let outer = builder.open();
        for (turn, instruction) in block.instructions.into_iter().enumerate() {
            builder.span = instruction.span;
            match (leaders.remove(&turn), &instruction.op) {
                (Some((bundle, element)), Op::Load(access)) => {
                    bundle.load(builder, access, element)
                }
                (Some((bundle, element)), Op::Store(access, _)) => {
                    bundle.store(builder, access, element)
                }
                _ if is_merged[turn] => {}
                _ => builder.push(instruction),
            }
        }
        builder.close(outer, block.result)
    }

    fn place(
        &self,
        function: &Function,
        turn: usize,
        instruction: &Instruction,
    ) -> Option<(Row, Member)> {
        let (access, value) = instruction.op.access().zip(instruction.moved())?;
        let data = &function[access.object];
        let is_packed = data.may_be_packed() && self.in_tensors
            || data.kind == ObjectKind::Local && !data.element.is_vector();
        let is_whole = function.ty(value) == data.element && access.skip == 0;
        let sums = access
            .indices
            .iter()
            .map(|it| (self.multiples.definitions.modular(function, it.value), it.edge));
        let mut indices = sums.collect_vec();
        let element = mem::take(&mut indices.last_mut()?.0.constant);
        let row = Row { is_store: instruction.result.is_none(), object: access.object, indices };
        (is_packed && is_whole && data.element.scalar != Scalar::Bool)
            .then_some((row, Member { turn, element, value }))
    }

    /// Covers what it can of a row with the widest runs first, each of which is wanted whole.
    fn bundles(
        &mut self,
        function: &Function,
        row: &Row,
        members: &[Member],
    ) -> Vec<(Bundle, Vec<Formula>)> {
        let (data, (base, edge)) = (&function[row.object], &row.indices[row.indices.len() - 1]);
        let (lanes, extent) =
            (i64::from(data.element.lanes), size(function, data.extents[data.extents.len() - 1]));
        let mut left: BTreeMap<_, _> =
            members.iter().map(|it| (it.element, *it)).into_group_map().into_iter().collect();
        let mut bundles = Vec::new();
        let widths =
            std::iter::successors(Some(WIDEST / data.element.scalar.size() as i64), |width| {
                Some(width / 2)
            });
        for width in widths.take_while(|&width| width > 1) {
            let elements = width / gcd(width, lanes);
            // A run beyond an edge must be wholly so. Rows of a constant length tell their strides.
            let is_regular = extent.is_multiple_of(elements as u32);
            let regularity = match edge {
                _ if *edge != Edge::Inside && width % lanes != 0 => continue,
                _ if elements == 1 => Vec::new(),
                _ if is_regular == 0.into() && row.indices.len() > 1 => continue,
                Edge::Inside => Vec::new(),
                Edge::Clamp | Edge::Fill(_) if is_regular != 0.into() => {
                    vec![is_regular, extent.clone().apply(Operator::Ge, elements)]
                }
                _ => continue,
            };

            let firsts = left.keys().copied().filter(|first| first % elements == 0).collect_vec();
            for first in firsts {
                if !(first..first + elements).all(|element| left.contains_key(&element)) {
                    continue;
                }
                let Some(aligned) = self.multiples.terms(function, base, elements as u32) else {
                    break;
                };
                let taken =
                    (first..first + elements).flat_map(|it| left.remove(&it).unwrap_or_default());
                let members = taken.sorted_by_key(|member| member.turn).collect_vec();
                let runs = (first * lanes..(first + elements) * lanes).step_by(width as usize);
                let runs = runs.map(|scalar| (scalar, width as u8)).collect();
                bundles.push((Bundle { members, runs }, [aligned, regularity.clone()].concat()));
            }
        }
        bundles
    }
}

/// Whether some accesses can all happen at once, with whatever lies between them before or after.
fn can_gather(
    function: &Function,
    block: &Block,
    places: &[Option<(Row, Member)>],
    row: &Row,
    members: &[Member],
) -> bool {
    let is_input = !function[row.object].is_writable();
    let is_apart = |(other, at): &(Row, Member)| {
        let pairs = other.indices.iter().zip(&row.indices);
        let is_inside = |row: &Row| row.indices.iter().all(|(_, edge)| *edge == Edge::Inside);
        let is_elsewhere =
            pairs.clone().any(|((a, _), (b, _))| a.terms == b.terms && a.constant != b.constant);
        let is_beside =
            other.indices == row.indices && members.iter().all(|it| it.element != at.element);
        is_inside(row) && is_inside(other) && (is_elsewhere || is_beside)
    };
    // A load may pass the stores of its own element that come after it, and a store the loads before.
    let is_in_order = |turn: usize, (other, at): &(Row, Member)| {
        let mut same = members.iter().filter(|it| it.element == at.element);
        other.indices == row.indices
            && same.all(|it| if row.is_store { turn < it.turn } else { it.turn < turn })
    };
    let is_repeated = row.is_store && !members.iter().map(|it| it.element).all_unique();
    let mut between = (members[0].turn..members[members.len() - 1].turn)
        .filter(|&turn| members.iter().all(|it| it.turn != turn));
    !is_repeated
        && between.all(|turn| {
            let instruction = &block.instructions[turn];
            let conflicts = |Instruction { op, .. }: &Instruction| {
                matches!(op, Op::Builtin(call, _) if call.effect() == Effect::Collective)
                    || if row.is_store {
                        op.objects().contains(&&row.object)
                    } else {
                        op.written(function).contains(&row.object)
                    }
            };
            let is_harmless = |place: &(Row, Member)| is_apart(place) || is_in_order(turn, place);
            !instruction.escapes()
                && (is_input
                    || !instruction.walk().any(conflicts)
                    || places[turn].as_ref().is_some_and(is_harmless))
        })
}

impl Bundle {
    /// The run that starts at a scalar of the row, given the access to one `element`.
    fn run(builder: &mut Builder, access: &Access, element: i64, scalar: i64) -> Access {
        let lanes = i64::from(builder[access.object].element.lanes);
        let mut run =
            Access { skip: scalar.rem_euclid(lanes) as u8, is_aligned: true, ..access.clone() };
        let last = run.indices.last_mut().expect("a row has an axis");
        let distance = builder.i32((scalar.div_euclid(lanes) - element) as i32);
        last.value = match last.edge {
            Edge::Inside => builder.exact(BinaryOp::Add, last.value, distance),
            _ => builder.binary(BinaryOp::Add, last.value, distance),
        };
        run
    }

    fn load(&self, builder: &mut Builder, access: &Access, element: i64) {
        let lanes = i64::from(builder[access.object].element.lanes);
        let scalars = self.runs.iter().flat_map(|&(scalar, width)| {
            let run = Self::run(builder, access, element, scalar);
            let of = load_run(builder, run, width);
            (0..width).map(move |index| Lane { of, index })
        });
        let scalars = scalars.collect_vec();
        for member in &self.members {
            let first = (member.element * lanes - self.runs[0].0) as usize;
            builder.define(member.value, Op::Lanes(scalars[first..][..lanes as usize].to_vec()));
        }
    }

    fn store(&self, builder: &mut Builder, access: &Access, element: i64) {
        let lanes = builder[access.object].element.lanes;
        let members = self.members.iter().sorted_by_key(|member| member.element);
        let scalars = members
            .flat_map(|it| (0..lanes).map(|index| Lane { of: it.value, index }))
            .collect_vec();
        for (&(scalar, _), lanes) in self.runs.iter().zip(scalars.chunks(self.runs[0].1.into())) {
            let (run, value) =
                (Self::run(builder, access, element, scalar), builder.lanes(lanes.iter().copied()));
            builder.store(run, value);
        }
    }
}

/// Loads a run that is wholly inside its row, or wholly beyond one end.
fn load_run(builder: &mut Builder, mut run: Access, width: u8) -> Value {
    let data = &builder[run.object];
    let (element, extent) = (data.element, data.extents[data.extents.len() - 1]);
    let (ty, position) = (element.with_lanes(width), run.indices.len() - 1);
    let last = run.indices[position];
    if ty == element || last.edge == Edge::Inside {
        return builder.compute(ty, Op::Load(run));
    }
    let (zero, latest) =
        (builder.i32(0), builder.exact_by(BinaryOp::Sub, extent, width / element.lanes));
    let nearest = builder.binary(BinaryOp::Max, last.value, zero);
    run.indices[position].value = builder.binary(BinaryOp::Min, nearest, latest);
    run.indices[position].edge = Edge::Inside;
    let loaded = builder.compute(ty, Op::Load(run));
    let repeated = |builder: &mut Builder, of, first| {
        builder.swizzle(of, (0..width).map(|lane| first + lane % element.lanes))
    };
    let beyond = match last.edge {
        Edge::Fill(fill) => repeated(builder, fill, 0),
        _ => {
            let [low, high] =
                [0, width - element.lanes].map(|first| repeated(builder, loaded, first));
            let is_before = builder.compare(Comparison::Lt, last.value, zero);
            builder.select(is_before, low, high)
        }
    };
    let is_inside = is_in_range(builder, last.value, extent);
    builder.select(is_inside, loaded, beyond)
}
