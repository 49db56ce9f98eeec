//! The stages of an entry point, and the control around them.

use std::convert::Infallible;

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
            Self::Allocate(_) | Self::Swap(_) | Self::Break(_) => Vec::new(),
            Self::Stage(stage) => vec![stage],
            Self::Repeat { parts, .. } | Self::Loop(parts) => Self::stages(parts),
            Self::If { then, otherwise, .. } => {
                [then, otherwise].map(|it| Self::stages(it)).concat()
            }
        });
        stages.collect()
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
        for part in parts {
            let mut within =
                |parts, known: &[Formula]| Self::try_map(parts, &[given, known].concat(), replace);
            replaced.push(match part {
                Self::Allocate(scratch) => Part::Allocate(scratch),
                Self::Swap(tensors) => Part::Swap(tensors),
                Self::Break(loops) => Part::Break(loops),
                Self::Loop(parts) => Part::Loop(within(parts, &[])?),
                Self::Repeat { variable, start, end, parts } => {
                    let bounds = [(Operator::Ge, &start), (Operator::Lt, &end)]
                        .map(|(test, bound)| Formula::name(&variable).apply(test, bound.clone()));
                    Part::Repeat { parts: within(parts, &bounds)?, variable, start, end }
                }
                Self::If { condition, then, otherwise } => {
                    let known = match &condition {
                        Condition::Formula(holds) => std::slice::from_ref(holds),
                        Condition::Flag { .. } => &[],
                    };
                    let (then, otherwise) = (within(then, known)?, within(otherwise, &[])?);
                    Part::If { condition, then, otherwise }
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
