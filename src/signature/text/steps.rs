//! What the host does for one profile, in outline.

use itertools::Itertools;

use super::simplify::Facts;
use super::term::Term;
use super::variant::{self, Fit};
use crate::output::Outline;
use crate::signature::{Condition, Entry, FaultSite, Interface, Source, Stage, Step};
use crate::types::{Formula, Profile, Symbol};

/// The places that can fault which are named, unless all are wanted.
const MOST_PLACES: usize = 4;

pub struct Writer<'a> {
    pub interface: &'a Interface,
    pub facts: &'a Facts<'a>,
    pub is_verbose: bool,
}

impl Writer<'_> {
    pub fn schedule(&self, text: &mut Outline, profile: Profile, entry: &Entry) {
        let heading = match profile.general() {
            target if target == profile => format!("target {target}"),
            target => format!("target {target}, profile {profile}"),
        };
        text.under(heading, |text| {
            self.steps(text, &entry.steps);
            self.faults(text, &entry.faults);
            text.list("built-ins", &entry.builtins);
            text.list("extensions", &entry.extensions);
            text.list("needs", entry.needs.iter().map(|need| &need.what));
        });
    }

    fn steps(&self, text: &mut Outline, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Allocate(scratch) => {
                    variant::write_scratch(text, scratch, |it| self.term(it))
                }
                Step::Swap { tensors: [a, b] } => text.line(format!("swap {a} and {b}")),
                Step::Stage(stage) => self.stage(text, stage),
                Step::Loop { steps } => text.under("loop", |text| self.steps(text, steps)),
                Step::Break { loops } => text.line(format!("break {loops}")),
                Step::If { condition, then, otherwise } => {
                    self.branch(text, condition, [then, otherwise]);
                }
                Step::Repeat { variable, start, end, steps } => {
                    let [start, end] = [start, end].map(|bound| self.term(bound));
                    text.under(format!("for {variable} in {start}..{end}"), |text| {
                        self.steps(text, steps);
                    });
                }
            }
        }
    }

    /// Given values, only the arm that they take is shown, unless everything is wanted.
    fn branch(&self, text: &mut Outline, condition: &Condition, [then, otherwise]: [&[Step]; 2]) {
        let (test, fit, details) = match condition {
            Condition::Flag { flag, .. } => {
                (format!("{flag}, which waits for the device"), Fit::Perhaps, &[][..])
            }
            Condition::Formula(it) => {
                (variant::condition(it, self.facts), Fit::of_condition(it, self.facts), &[][..])
            }
            Condition::All { all } => {
                let fit = Fit::of(all, self.facts);
                (format!("small enough for one launch{}", fit.verdict(self.facts)), fit, &all[..])
            }
        };
        let is_shown = |unless| self.is_verbose || !self.facts.has_values() || fit != unless;
        text.under(format!("if {test}"), |text| {
            for formula in details.iter().filter(|_| self.is_verbose) {
                text.line(format!("when {}", variant::condition(formula, self.facts)));
            }
            if is_shown(Fit::Never) {
                self.steps(text, then);
            }
        });
        if !otherwise.is_empty() && is_shown(Fit::Always) {
            text.under("else", |text| self.steps(text, otherwise));
        }
    }

    fn stage(&self, text: &mut Outline, stage: &Stage) {
        let Stage { label, location, variants, .. } = stage;
        let fits =
            variants.iter().map(|variant| (variant, Fit::of(&variant.conditions, self.facts)));
        let candidates = fits.filter(|&(_, fit)| fit != Fit::Never);
        let candidates = candidates.take_while_inclusive(|&(_, fit)| fit != Fit::Always);
        let candidates = candidates.map(|(variant, _)| variant).collect_vec();
        let chosen = candidates.iter().exactly_one().ok().filter(|_| self.facts.has_values());

        text.under(format!("stage {label} at {location}{}", location.trail()), |text| {
            text.list("uses", uses(stage, self.interface));
            if self.is_verbose {
                for variant in variants {
                    let is_chosen = chosen.is_some_and(|chosen| chosen.name == variant.name);
                    variant::write(text, variant, is_chosen, self.facts);
                }
            } else if let Some(chosen) = chosen {
                variant::write_briefly(text, chosen, self.facts);
            } else if self.facts.has_values() {
                text.list("variants", candidates.iter().map(|variant| &variant.name));
            } else {
                text.list("variants", variants.iter().map(|variant| &variant.name));
            }
        });
    }

    fn faults(&self, text: &mut Outline, faults: &[FaultSite]) {
        if self.is_verbose {
            for (FaultSite { location: at, fault, .. }, number) in faults.iter().zip(1..) {
                text.line(format!("fault {number} at {at}: {}{}", fault.template(), at.trail()));
            }
            return;
        }
        let mut places = faults.iter().map(|site| site.location.to_string()).unique().collect_vec();
        if places.len() > MOST_PLACES {
            let rest = places.split_off(MOST_PLACES - 1);
            places.push(format!("and {} more", rest.len()));
        }
        text.list("can fault at", places);
    }

    fn term(&self, formula: &Formula) -> Term {
        Term::of(&self.facts.simplify(formula))
    }
}

/// The parameters that any variant is given, and then the entry point's scratch tensors.
fn uses<'a>(stage: &'a Stage, Interface { parameters, .. }: &'a Interface) -> Vec<&'a String> {
    let (mut named, mut symbols) = (Vec::new(), Vec::new());
    for variant in &stage.variants {
        let arguments = variant.dispatches.iter().flat_map(|dispatch| &dispatch.arguments);
        let is_own = |name| variant.scratch.iter().any(|own| &own.tensor.name == name);
        for source in arguments.flat_map(|argument| argument.source.parts()) {
            match source {
                Source::Named { name } | Source::Texels { name, .. } if !is_own(name) => {
                    named.push(name)
                }
                Source::Formula { formula, .. } => symbols.extend(formula.symbols()),
                _ => {}
            }
        }
    }
    let is_used =
        |name: &&String| named.contains(name) || symbols.contains(&&Symbol::Name((*name).clone()));
    let parameters = parameters.iter().map(|parameter| &parameter.name).filter(is_used);
    parameters.chain(named.iter().copied()).unique().collect()
}
