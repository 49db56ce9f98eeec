//! Joins a team's shares of a reduction in a tree in local memory, for all of the team to see.
//!
//! This comes after jamming, so that all of a work-item's cells share the barriers.

use foldhash::HashMap;
use itertools::Itertools;

use super::window::Team;
use crate::ir::{
    Access, BinaryOp, Builder, Comparison, Edge, Fence, For, ForKind, Function, Object, ObjectKind,
    Op, Renaming, Value,
};
use crate::transform::accumulate::{Partial, open_reductions};

/// By the index of its outermost loop: each reduction's team, and whether it runs more than once.
#[derive(Default)]
pub struct Joins(HashMap<Value, (Team, bool)>);

impl Joins {
    pub fn add(&mut self, index: Value, team: Team, is_repeated: bool) {
        self.0.insert(index, (team, is_repeated));
    }

    pub fn expand(&self, function: &mut Function, group: u32) {
        function.rewrite(|builder, instruction| match instruction.op {
            Op::For(repeat) if let Some(&(team, is_repeated)) = self.0.get(&repeat.index) => {
                reduce(builder, repeat, team, group);
                if is_repeated {
                    builder.barrier(Fence::Local);
                }
            }
            _ => builder.push(instruction),
        });
    }
}

fn reduce(builder: &mut Builder, mut repeat: For, team: Team, group: u32) {
    let wholes = open_reductions(&repeat.body).iter().map(Partial::of).collect_vec();
    let shares = wholes.iter().map(|whole| whole.fresh(builder)).collect_vec();
    let mut renaming = Renaming::default();
    wholes.iter().zip(&shares).for_each(|(whole, &share)| whole.redirect(share, &mut renaming));
    repeat.body = renaming.renamed(&repeat.body);
    match builder.trip_count(&repeat) {
        Some(1) => _ = builder.append(repeat.only_turn()),
        _ => builder.run(Op::For(repeat)),
    }

    let own = team.id;
    let trees = shares.into_iter().map(|share| {
        let tree = Tree::declare(builder, share, group);
        let values = share.read(builder);
        tree.put(builder, own, values);
        tree
    });
    let trees = trees.collect_vec();
    let (zero, one) = (builder.i32(0), builder.i32(1));
    let size = builder.exact(BinaryOp::Shl, one, team.bits);
    let widest = builder.exact(BinaryOp::Shr, size, one);
    builder.repeat_as(ForKind::Short, "level", (zero, team.bits), |builder, level| {
        builder.barrier(Fence::Local);
        let half = builder.exact(BinaryOp::Shr, widest, level);
        let has_partner = builder.compare(Comparison::Lt, team.rank, half);
        builder.when(has_partner, |builder| {
            let distance = builder.exact(BinaryOp::Shl, half, team.shift);
            let partner = builder.exact(BinaryOp::Add, own, distance);
            for (tree, whole) in trees.iter().zip(&wholes) {
                let [mine, theirs] = [own, partner].map(|item| tree.get(builder, item));
                let joined = whole.combine(builder, &mine, &theirs);
                tree.put(builder, own, joined);
            }
        });
    });
    builder.barrier(Fence::Local);
    let distance = builder.exact(BinaryOp::Shl, team.rank, team.shift);
    let leader = builder.exact(BinaryOp::Sub, own, distance);
    for (tree, whole) in trees.iter().zip(wholes) {
        let total = tree.get(builder, leader);
        whole.add(builder, &total);
    }
}

/// An array for each variable of a reduction, with an element for each work-item.
struct Tree(Vec<Object>);

impl Tree {
    fn declare(builder: &mut Builder, share: Partial, group: u32) -> Self {
        let arrays = share.variables().map(|variable| {
            let (name, element) =
                (format!("{}_shares", builder[variable].name), builder[variable].element);
            builder.array(name, ObjectKind::Local, element, &[group], None)
        });
        Self(arrays.collect())
    }

    fn get(&self, builder: &mut Builder, item: Value) -> Vec<Value> {
        self.0.iter().map(|&array| builder.load(Access::new(array, [item], Edge::Inside))).collect()
    }

    fn put(&self, builder: &mut Builder, item: Value, values: Vec<Value>) {
        for (&array, value) in self.0.iter().zip(values) {
            builder.store(Access::new(array, [item], Edge::Inside), value);
        }
    }
}
