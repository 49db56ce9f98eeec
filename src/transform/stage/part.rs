//! The stages of an entry point, and the control around them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::mem;

use super::Stage;
use crate::signature::{Condition, Scratch};
use crate::types::{Formula, Operator};

/// As [`crate::signature::Step`], before the stages are compiled.
pub enum Part<S = Stage> {
    Allocate(Scratch),
    Stage(S),
    Swap([String; 2]),
    Repeat {
        variable: String,
        start: Formula,
        end: Formula,
        parts: Vec<Self>,
    },
    Loop(Vec<Self>),
    /// Leaves this many loops.
    Break(u32),
    If {
        condition: Condition,
        then: Vec<Self>,
        otherwise: Vec<Self>,
    },
}

impl<S> Part<S> {
    /// Every stage at any depth, in order.
    pub fn stages(parts: &[Self]) -> Vec<&S> {
        let stages = parts.iter().flat_map(|part| match part {
            Self::Stage(stage) => vec![stage],
            _ => part.inner().into_iter().flat_map(Self::stages).collect(),
        });
        stages.collect()
    }

    /// What remains of a tensor that is gone: an allocation that takes no memory, but still refuses any
    /// of the `doubtful` extents that is negative or too large. Proofs may rest on that.
    pub fn vestige(scratch: &Scratch, mut doubtful: Vec<Formula>) -> Option<Self> {
        doubtful.first()?;
        doubtful.push(0.into());
        Some(Self::Allocate(Scratch { extents: doubtful, ..scratch.clone() }))
    }

    /// The body of a loop, or the arms of a branch.
    pub fn inner(&self) -> Vec<&[Self]> {
        match self {
            Self::Allocate(_) | Self::Stage(_) | Self::Swap(_) | Self::Break(_) => Vec::new(),
            Self::Repeat { parts, .. } | Self::Loop(parts) => vec![parts],
            Self::If { then, otherwise, .. } => vec![then, otherwise],
        }
    }

    /// The same, each with what more holds whenever it runs.
    pub fn inner_mut(&mut self) -> Vec<(&mut Vec<Self>, Vec<Formula>)> {
        match self {
            Self::Allocate(_) | Self::Stage(_) | Self::Swap(_) | Self::Break(_) => Vec::new(),
            Self::Loop(parts) => vec![(parts, Vec::new())],
            Self::Repeat { variable, start, end, parts } => {
                let bounds = [(Operator::Ge, start), (Operator::Lt, end)]
                    .map(|(test, bound)| Formula::name(&*variable).apply(test, bound.clone()));
                vec![(parts, bounds.into())]
            }
            Self::If { condition, then, otherwise } => {
                let known = match condition {
                    Condition::Formula(holds) => vec![holds.clone()],
                    Condition::All { all } => all.clone(),
                    Condition::Flag { .. } => Vec::new(),
                };
                vec![(then, known), (otherwise, Vec::new())]
            }
        }
    }

    /// Replaces each stage in turn, or drops it.
    pub fn map<T>(parts: Vec<Self>, mut replace: impl FnMut(S) -> Option<T>) -> Vec<Part<T>> {
        let Ok(parts) = Self::try_map(parts, &[], &mut |it, _| Ok::<_, Infallible>(replace(it)));
        parts
    }

    /// As [`Self::map`]. `replace` also gets what holds whenever the stage runs, from `given` on.
    pub fn try_map<T, E>(
        parts: Vec<Self>,
        given: &[Formula],
        replace: &mut impl FnMut(S, &[Formula]) -> Result<Option<T>, E>,
    ) -> Result<Vec<Part<T>>, E> {
        let mut replaced = Vec::new();
        for mut part in parts {
            let mut inner = VecDeque::new();
            for (parts, known) in part.inner_mut() {
                inner.push_back(Self::try_map(
                    mem::take(parts),
                    &[given, &known].concat(),
                    replace,
                )?);
            }
            let mut next = || inner.pop_front().expect("each list of parts was replaced");
            replaced.push(match part {
                Self::Allocate(scratch) => Part::Allocate(scratch),
                Self::Swap(tensors) => Part::Swap(tensors),
                Self::Break(loops) => Part::Break(loops),
                Self::Loop(_) => Part::Loop(next()),
                Self::Repeat { variable, start, end, .. } => {
                    Part::Repeat { variable, start, end, parts: next() }
                }
                Self::If { condition, .. } => {
                    Part::If { condition, then: next(), otherwise: next() }
                }
                Self::Stage(stage) => match replace(stage, given)? {
                    Some(stage) => Part::Stage(stage),
                    None => continue,
                },
            });
        }
        Ok(replaced)
    }
}
