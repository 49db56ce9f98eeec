//! One variant: when it runs, and what it launches with which arguments.

use std::collections::HashMap;

use itertools::Itertools;

use super::simplify::Facts;
use super::term::{Glossary, Term};
use crate::output::Outline;
use crate::signature::{Allocation, Argument, Dispatch, Scratch, Source, Variant};
use crate::types::Formula;

/// Whether conditions hold, as far as is known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Never,
    Perhaps,
    Always,
}

impl Fit {
    pub fn of(conditions: &[Formula], facts: &Facts) -> Self {
        let each = conditions.iter().map(|condition| Self::of_condition(condition, facts));
        each.min().unwrap_or(Self::Always)
    }

    pub fn of_condition(condition: &Formula, facts: &Facts) -> Self {
        match facts.simplify(condition).as_constant() {
            Some(0) => Self::Never,
            Some(_) => Self::Always,
            None => Self::Perhaps,
        }
    }

    pub fn verdict(self, facts: &Facts) -> &'static str {
        match self {
            Self::Never => ", which fails",
            Self::Always if facts.has_values() => ", which holds",
            _ => "",
        }
    }
}

/// A condition keeps its names, since its value alone would not say what it asks.
pub fn condition(formula: &Formula, facts: &Facts) -> String {
    let term = Term::of(&facts.without_values().simplify(formula));
    format!("{term}{}", verdict(formula, facts))
}

fn verdict(condition: &Formula, facts: &Facts) -> &'static str {
    Fit::of_condition(condition, facts).verdict(facts)
}

pub fn write(text: &mut Outline, variant: &Variant, is_chosen: bool, facts: &Facts) {
    let (general, mut glossary) = (facts.without_values(), glossary(variant, facts));
    let choice = if is_chosen { ", which is chosen" } else { "" };
    text.under(format!("variant {}{choice}", variant.name), |text| {
        let is_open = |it: &&Formula| Fit::of_condition(it, &general) != Fit::Always;
        for formula in variant.conditions.iter().filter(is_open) {
            let term = glossary.abbreviate(text, &Term::of(&general.simplify(formula)));
            text.line(format!("when {term}{}", verdict(formula, facts)));
        }
        text.list("needs", variant.needs.iter().map(|need| &need.what));
        // A launch's lines are not broken up by definitions.
        let terms = sizes(variant).map(|formula| {
            (formula, glossary.abbreviate(text, &Term::of(&facts.simplify(formula))))
        });
        let terms: HashMap<_, _> = terms.collect();
        let term = |formula: &Formula| terms[formula].clone();
        variant.scratch.iter().for_each(|scratch| write_scratch(text, scratch, term));
        for dispatch in &variant.dispatches {
            text.under(launch(dispatch, term), |text| {
                for (position, argument) in dispatch.arguments.iter().enumerate() {
                    text.line(declaration(argument, position, term));
                }
            });
        }
    });
}

/// Only the scratch tensors and the launches.
pub fn write_briefly(text: &mut Outline, variant: &Variant, facts: &Facts) {
    let term = |formula: &Formula| Term::of(&facts.simplify(formula));
    text.under(format!("variant {}", variant.name), |text| {
        variant.scratch.iter().for_each(|scratch| write_scratch(text, scratch, term));
        variant.dispatches.iter().for_each(|dispatch| text.line(launch(dispatch, term)));
    });
}

pub fn write_scratch(text: &mut Outline, allocation: &Allocation, term: impl Fn(&Formula) -> Term) {
    let Scratch { name, element, extents } = &allocation.tensor;
    let mut line = format!("scratch {name}: {element}[{}]", extents.iter().map(term).format(", "));
    if let Some(kept) = &allocation.kept {
        let verb = if kept.from.len() == 1 { "is" } else { "are" };
        line += &format!(", kept if {} {verb} constant", kept.from.iter().format(" and "));
    }
    text.line(line);
}

/// A formula that an argument carries would like to go by that argument's name.
fn glossary(variant: &Variant, facts: &Facts) -> Glossary {
    let general = facts.without_values();
    let term = |formula| Term::of(&facts.simplify(formula));
    let conditions = variant.conditions.iter().map(|it| Term::of(&general.simplify(it)));
    let arguments = variant.dispatches.iter().flat_map(|dispatch| &dispatch.arguments);
    let names = arguments.filter_map(|argument| {
        let carried = if let Source::Formula { formula, .. } = &argument.source {
            Some(term(formula))
        } else {
            None
        };
        Some((argument.identifier.clone()?, carried))
    });
    Glossary::new(&conditions.chain(sizes(variant).map(term)).collect_vec(), names)
}

/// Every formula but the conditions.
fn sizes(variant: &Variant) -> impl Iterator<Item = &Formula> {
    let dispatches = variant.dispatches.iter().flat_map(|dispatch| {
        let arguments = dispatch.arguments.iter().flat_map(|argument| carried(&argument.source));
        arguments.chain(&dispatch.global)
    });
    variant.scratch.iter().flat_map(|scratch| &scratch.tensor.extents).chain(dispatches)
}

fn carried(source: &Source) -> Vec<&Formula> {
    match source {
        Source::Formula { formula, .. } => vec![formula],
        Source::Packed { values } => values.iter().flat_map(carried).collect(),
        _ => Vec::new(),
    }
}

fn launch(dispatch: &Dispatch, term: impl Fn(&Formula) -> Term) -> String {
    let Dispatch { function, global, local, local_bytes, .. } = dispatch;
    let mut line = format!("launch {function} global({})", global.iter().map(term).format(", "));
    if let Some(local) = local {
        line += &format!(" local({})", local.iter().format(", "));
    }
    if *local_bytes > 0 {
        line += &format!(" with {local_bytes} bytes of local memory");
    }
    if let Some(scratch) = &dispatch.fills {
        line += &format!(", unless {scratch} was kept");
    }
    line
}

/// An argument as its kernel declares it, and its value unless its name has said that.
fn declaration(argument: &Argument, position: usize, term: impl Fn(&Formula) -> Term) -> String {
    let (ty, value) = (&argument.ty, value(&argument.source, &term));
    let name = argument.identifier.clone().unwrap_or_else(|| format!("arg{position}"));
    match argument.local_bytes() {
        Some(_) => format!("{ty} {name}, of {value} bytes"),
        None if value.replace(['.', '#'], "_") == name => format!("{ty} {name}"),
        None => format!("{ty} {name} = {value}"),
    }
}

fn value(source: &Source, term: &impl Fn(&Formula) -> Term) -> String {
    match source {
        Source::Named { name } => name.clone(),
        Source::Texels { name, channel } => format!("{name} in texels of {channel}x4"),
        Source::Formula { formula, .. } => term(formula).to_string(),
        Source::FaultRecord => "the fault record".into(),
        Source::Packed { values } => {
            format!("[{}]", values.iter().map(|it| value(it, term)).format(", "))
        }
        Source::Table { bits, .. } => format!("a table of {}", bits.len()),
    }
}
