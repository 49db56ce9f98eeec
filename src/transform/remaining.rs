//! Lists the checks that proving leaves in a stage, and why each is still needed.

use foldhash::{HashMap, HashSet};

use crate::analysis::range::{Condition, Context, Meaning, Polynomial, Ranges};
use crate::diagnostic::Span;
use crate::ir::{Comparison, Edge, Function, Index, Instruction, Op, Value};
use crate::signature::Fault;
use crate::types::Formula;

/// How many values are searched for the reason behind one check.
const LOOK_BACK: usize = 256;

/// A check that the kernel makes as it runs.
pub struct Remaining {
    pub span: Span,
    /// What could go wrong.
    pub risk: String,
    pub obstacle: Obstacle,
}

/// Why a check can be neither proved nor settled at launch.
pub enum Obstacle {
    /// It depends on what is read from this object, at this place.
    Data(String, Span),
    /// It depends on this variable.
    Variable(String),
    Wrapping,
    Unbounded,
}

/// The checks of a stage that has been through [`super::prove`].
pub fn remaining_checks(function: &Function, given: &[Formula]) -> Vec<Remaining> {
    let definitions = function.body.walk().filter_map(|it| Some((it.result?, it))).collect();
    let mut survey =
        Survey { function, ranges: Ranges::of_stage(function, given, false), definitions };
    function.body.walk().flat_map(|instruction| survey.checks(instruction)).collect()
}

struct Survey<'f> {
    function: &'f Function,
    ranges: Ranges<'f>,
    definitions: HashMap<Value, &'f Instruction>,
}

impl Survey<'_> {
    fn checks(&mut self, instruction: &Instruction) -> Vec<Remaining> {
        let (function, context) = (self.function, self.ranges.context(instruction));
        let mut risks = Vec::new();
        match &instruction.op {
            op @ Op::Binary(_, _, divisor) if op.can_fault(function) => {
                let nonzero =
                    Condition::compare(&self.ranges.form(*divisor), Comparison::Ne, &0.into());
                let is_nonzero = !function.ty(*divisor).is_vector()
                    && self.ranges.prover.holds(context, &nonzero);
                let risk = if is_nonzero { "-1, which hardware can trap on" } else { "zero" };
                risks.push((format!("the divisor might be {risk}"), *divisor));
            }
            Op::Check { condition, fault, .. } => risks.push((describe(fault), *condition)),
            Op::Extract { vector, lane } | Op::Insert { vector, lane, .. } => {
                let last = i128::from(function.ty(*vector).lanes - 1).into();
                risks.extend(self.index(context, "the lane", lane, last));
            }
            op => {
                let Some(access) = op.access() else { return Vec::new() };
                let data = &function[access.object];
                for (axis, (index, &extent)) in access.indices.iter().zip(&data.extents).enumerate()
                {
                    let length = if axis + 1 == data.extents.len() {
                        function.elements_touched(instruction)
                    } else {
                        1
                    };
                    let last = self.ranges.form(extent) - i128::from(length);
                    risks.extend(self.index(
                        context,
                        &format!("the index on axis {axis} of `{}`", data.source_name()),
                        index,
                        last,
                    ));
                }
            }
        }
        let span = instruction.span;
        risks
            .into_iter()
            .map(|(risk, value)| Remaining { span, risk, obstacle: self.obstacle(value) })
            .collect()
    }

    fn index(
        &mut self,
        context: Context,
        subject: &str,
        index: &Index,
        last: Polynomial,
    ) -> Option<(String, Value)> {
        let form = (index.edge == Edge::Fault).then(|| self.ranges.form(index.value))?;
        let risk =
            match [last - &form, form].map(|room| self.ranges.prover.is_natural(context, &room)) {
                [true, false] => "negative",
                [false, true] => "too large",
                _ => "negative or too large",
            };
        Some((format!("{subject} might be {risk}"), index.value))
    }

    /// Looks back from a value for what makes it hard to bound.
    fn obstacle(&mut self, value: Value) -> Obstacle {
        let (mut pending, mut seen, mut obstacle) =
            (vec![value], HashSet::default(), Obstacle::Unbounded);
        while let Some(value) = pending.pop().filter(|_| seen.len() < LOOK_BACK) {
            let Some(&instruction) = self.definitions.get(&value).filter(|_| seen.insert(value))
            else {
                continue;
            };
            if let Some(&&object) = instruction.op.objects().first() {
                let data = &self.function[object];
                return match data.is_variable() {
                    true => Obstacle::Variable(data.source_name().to_owned()),
                    false => Obstacle::Data(data.source_name().to_owned(), instruction.span),
                };
            }
            if self.function.ty(value).scalar.is_integer()
                && let Some(atom) = self.ranges.form(value).as_atom()
                && let Meaning::Wrapped(..) = self.ranges.prover.atoms[atom].meaning
            {
                obstacle = Obstacle::Wrapping;
            }
            pending.extend(instruction.uses());
        }
        obstacle
    }
}

fn describe(fault: &Fault) -> String {
    match fault {
        Fault::Index { of, axis } => {
            format!("the index on axis {axis} of `{of}` might be out of range")
        }
        Fault::Lane => "the lane might be out of range".into(),
        Fault::Division => "the divisor might be zero".into(),
        Fault::Assert => "the assertion might fail".into(),
        Fault::Extent { of, axis } | Fault::Shape { of, axis } => {
            format!("axis {axis} of `{of}` might have the wrong extent")
        }
        Fault::Range { of, axis } => format!("the range might leave axis {axis} of `{of}`"),
        Fault::Split { of } => format!("the parts might not make up the last axis of `{of}`"),
        Fault::InclusiveEnd => "the range might end at the last `i32`".into(),
        Fault::IndexWraps => "this might wrap, so that two iterations meet".into(),
        Fault::LongRange => "the length of the range might overflow".into(),
        Fault::Step => "the step might not be positive".into(),
    }
}
