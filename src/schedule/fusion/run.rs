//! Takes the steps of fusion, in order, over stages that follow one another with no control between.

use std::cell::Cell;
use std::mem;

use foldhash::HashSet;
use itertools::Itertools;

use super::gather::{by_rows, in_one_launch};
use super::inline::{LONG_LOOP, inline};
use super::merge::merge;
use super::piece::{Obstacle, Piece};
use super::strips::in_strips;
use super::{Fusion, subject};
use crate::signature::{Condition, Scratch};
use crate::transform::stage::Part;
use crate::types::Formula;

/// How many stages one may move ahead of, to meet another.
const FURTHEST_MOVE: usize = 8;
/// The most stages that one conditional step takes together.
const LONGEST_CHAIN: usize = 8;

/// What holds for every piece of a run.
pub struct Scope<'a> {
    pub fusion: Fusion<'a>,
    pub given: &'a [Formula],
    /// The scratch tensors that nothing outside the run names.
    local: HashSet<String>,
    rims: Cell<usize>,
}

/// A stage to run in place of several, when a condition holds.
pub struct Conditional {
    pub condition: Formula,
    pub piece: Piece,
}

/// Fuses some neighbouring pieces, given the run's others.
type Step = fn(&[Piece], &[&Piece], &Scope) -> Option<Conditional>;

pub struct Run<'a> {
    scope: Scope<'a>,
    pieces: Vec<Piece>,
    /// Those that are yet to be placed.
    allocations: Vec<Scratch>,
}

impl<'a> Run<'a> {
    /// `parts` are allocations and stages.
    pub fn fuse(
        parts: Vec<Part>,
        local: HashSet<String>,
        given: &'a [Formula],
        fusion: Fusion<'a>,
    ) -> Vec<Part> {
        if Part::stages(&parts).len() < 2 {
            return parts;
        }
        let scope = Scope { fusion, given, local, rims: Cell::new(0) };
        let mut run = Self { scope, pieces: Vec::new(), allocations: Vec::new() };
        for part in parts {
            match part {
                Part::Allocate(scratch) => run.allocations.push(scratch),
                Part::Stage(stage) => run.pieces.push(Piece::new(stage, &run.scope)),
                _ => unreachable!("control ends a run"),
            }
        }
        // An interior and its rim can no longer be fused with anything as one, so peeling comes last.
        while run.inline_all(false) | run.merge_all() {}
        run.inline_all(true);
        run.finish()
    }

    /// Goes backwards, so that all of a tensor's readers are as they will be when its cost is weighed.
    fn inline_all(&mut self, may_peel: bool) -> bool {
        let mut has_changed = false;
        for position in (0..self.pieces.len()).rev() {
            let Ok(replacements) = inline(&self.pieces, position, may_peel, &self.scope) else {
                continue;
            };
            for (position, pieces) in replacements.into_iter().rev() {
                self.pieces.splice(position..=position, pieces);
            }
            has_changed = true;
        }
        has_changed
    }

    fn merge_all(&mut self) -> bool {
        let (before, mut second) = (self.pieces.len(), 1);
        while second < self.pieces.len() {
            let passed = self.pieces[..second].iter().rev().take(FURTHEST_MOVE);
            let passed = passed.take_while(|it| it.commutes_with(&self.pieces[second])).count();
            let mut firsts = (0..second).rev().take(passed + 1);
            match firsts.find_map(|first| Some((first, self.merged([first, second]).ok()?))) {
                Some((first, merged)) => {
                    self.pieces[first] = merged;
                    self.pieces.remove(second);
                }
                None => second += 1,
            }
        }
        self.pieces.len() < before
    }

    fn merged(&self, pair @ [first, second]: [usize; 2]) -> Result<Piece, Obstacle> {
        let is_own = |tensor: &str| {
            let mut users = self.pieces.iter().positions(|it| it.uses(tensor));
            self.scope.is_local(tensor) && users.all(|it| pair.contains(&it))
        };
        merge(&self.pieces[first], &self.pieces[second], &is_own, &self.scope)
    }

    /// Says of each tensor that still passes between two stages why it does.
    fn explain_obstacles(&mut self) {
        for position in 0..self.pieces.len() {
            let (piece, later) = (&self.pieces[position], &self.pieces[position + 1..]);
            let mut stored = piece.outputs();
            stored
                .retain(|it| self.scope.is_local(it) && later.iter().any(|other| other.reads(it)));
            let Some(reader) = later.iter().position(|it| stored.iter().any(|name| it.reads(name)))
            else {
                continue;
            };
            if !piece.is_forall() || piece.stage.lineage.is_rim() {
                continue;
            }
            let obstacle = match inline(&self.pieces, position, true, &self.scope).err() {
                Some(LONG_LOOP) => self.merged([position, position + 1 + reader]).err(),
                obstacle => obstacle,
            };
            let obstacle = obstacle.unwrap_or("a stage between is in the way");
            let line = format!("{} stored: {obstacle}", subject(stored));
            self.pieces[position].stage.lineage.account.push(line);
        }
    }

    /// The longest chain from `start` that some step fuses, and what it makes.
    fn conditional(&self, start: usize) -> Option<(usize, Conditional)> {
        let longest = LONGEST_CHAIN.min(self.pieces.len() - start);
        let steps: [Step; 3] = [in_strips, by_rows, in_one_launch];
        (2..=longest).rev().cartesian_product(steps).find_map(|(length, step)| {
            let (before, rest) = self.pieces.split_at(start);
            let (members, after) = rest.split_at(length);
            let others = before.iter().chain(after).collect_vec();
            let fused = step(members, &others, &self.scope)?;
            (fused.condition != 0.into()).then_some((length, fused))
        })
    }

    fn finish(mut self) -> Vec<Part> {
        let (mut groups, mut start) = (Vec::new(), 0);
        while start < self.pieces.len() {
            let found = self.conditional(start);
            let length = found.as_ref().map_or(1, |(length, _)| *length);
            groups.push((length, found.map(|(_, fused)| fused)));
            start += length;
        }
        self.explain_obstacles();

        let (mut parts, mut rest) = (Vec::new(), mem::take(&mut self.pieces));
        for (length, fused) in groups {
            let members = rest.drain(..length).collect_vec();
            let Some(Conditional { condition, piece }) = fused else {
                parts.extend(self.in_turn(members));
                continue;
            };
            // What only these stages use, each arm allocates for itself, so that it can shrink there.
            let is_used = |it: &Scratch| members.iter().any(|member| member.uses(&it.name));
            let outlasts = |it: &Scratch| {
                !self.scope.is_local(&it.name) || rest.iter().any(|later| later.uses(&it.name))
            };
            let shared = self.allocations.extract_if(.., |it| is_used(it) && outlasts(it));
            parts.extend(shared.map(Part::Allocate));
            let own = self.allocations.iter().filter(|it| is_used(it)).cloned();
            let mut then = own.map(Part::Allocate).collect_vec();
            then.push(Part::Stage(piece.stage));
            let otherwise = self.in_turn(members);
            match condition.as_constant() {
                Some(_) => parts.extend(then),
                None => parts.push(Part::If {
                    condition: Condition::Formula(condition),
                    then,
                    otherwise,
                }),
            }
        }
        self.allocations.into_iter().map(Part::Allocate).chain(parts).collect()
    }

    /// Stages, each after the allocations that it is the first to need.
    fn in_turn(&mut self, pieces: Vec<Piece>) -> Vec<Part> {
        let mut parts = Vec::new();
        for Piece { stage, .. } in pieces {
            let is_needed = |it: &mut Scratch| stage.scratch_names().contains(it.name.as_str());
            parts.extend(self.allocations.extract_if(.., is_needed).map(Part::Allocate));
            parts.push(Part::Stage(stage));
        }
        parts
    }
}

impl Scope<'_> {
    pub fn is_local(&self, tensor: &str) -> bool {
        self.local.contains(tensor)
    }

    pub fn next_rim(&self) -> usize {
        self.rims.update(|it| it + 1);
        self.rims.get()
    }
}
