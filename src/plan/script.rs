//! An entry point's steps with every name looked up, so that a walk only indexes.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::survey::parameter_passed;
use super::terms::{Term, Terms, Variable};
use crate::error::{Result, bail, error};
use crate::signature::{
    Allocation, Condition, Dispatch, Entry, Interface, Lifetime, Source, Stage, Step, Variant,
};
use crate::types::{Formula, Operator, Scalar, Symbol};

pub struct Script {
    pub(super) interface: Interface,
    pub(super) terms: Terms,
    pub(super) actions: Vec<Action>,
    /// How many scratch buffers there are. Tensors that last for the call have the first ones, and
    /// variants share the rest.
    pub buffers: usize,
    /// How many OpenCL kernels there are.
    pub functions: usize,
}

/// A [`Step`]. A scratch tensor is known by the buffer that it starts in.
pub(super) enum Action {
    Allocate(Box<Temporary>),
    Stage(Box<Choice>),
    Swap([usize; 2]),
    Loop(Box<Loop>),
    Break(u32),
    If(Term, [Vec<Self>; 2]),
    IfAll(Vec<Term>, [Vec<Self>; 2]),
    IfFlag(usize, [Vec<Self>; 2]),
    /// Copies a flag to its loop's log, and goes on with the arm that stays in the loop.
    Log {
        flag: usize,
        log: usize,
        stay: Vec<Self>,
    },
}

pub(super) struct Loop {
    /// With its start and its end.
    pub counter: Option<(Variable, [Term; 2])>,
    pub exit: Option<Exit>,
    pub body: Vec<Action>,
}

/// A way out of a loop that the host may learn of some turns late.
pub(super) struct Exit {
    pub log: usize,
    pub length: Variable,
    /// The value of the flag that takes it.
    pub when: bool,
    pub loops: u32,
}

pub(super) struct Temporary {
    pub allocation: Allocation,
    pub tensor: usize,
    pub extents: Vec<Term>,
    pub bytes: Term,
    pub recipe: Option<Recipe>,
}

/// A [`crate::signature::Kept`].
pub struct Recipe {
    pub form: Arc<str>,
    /// The positions of the parameters.
    pub from: Vec<usize>,
    pub key: Vec<Term>,
    pub(super) otherwise: Vec<Term>,
}

pub(super) struct Choice {
    pub stage: Stage,
    pub position: usize,
    pub sizes: Vec<Term>,
    /// One for each variant.
    pub candidates: Vec<Candidate>,
    /// The tensors, lasting for the call, that no later stage fills.
    pub completes: Vec<usize>,
}

pub(super) struct Candidate {
    pub conditions: Vec<Term>,
    pub scratch: Vec<Temporary>,
    /// One for each dispatch.
    pub work: Vec<Work>,
}

/// A [`Dispatch`].
pub struct Work {
    /// A number below [`Script::functions`].
    pub function: usize,
    pub operands: Vec<Operand>,
    pub(super) global: Vec<Term>,
    pub(super) fills: Option<usize>,
}

/// Where one physical argument comes from.
pub enum Operand {
    /// The argument for the parameter at this position.
    Parameter(usize),
    Scratch(usize),
    /// The buffer of one of those two, as an image with channels of this type.
    Texels(Box<Self>, Scalar),
    I32(Term),
    I64(Term),
    /// This many bytes of local memory.
    Local(Term),
    FaultRecord,
    /// A buffer of these values.
    Packed(Vec<Self>),
    /// A buffer whose contents are in the dispatch, and never change.
    Table,
}

impl Script {
    pub fn new(entry: &Entry) -> Result<Self> {
        let allocations = entry.all_steps().into_iter().flat_map(|step| match step {
            Step::Allocate(allocation) => vec![allocation],
            Step::Stage(stage) => stage.variants.iter().flat_map(|it| &it.scratch).collect(),
            _ => Vec::new(),
        });
        let lasting = allocations.filter(|it| it.lifetime == Lifetime::Call);
        let tensors = lasting.map(|it| it.tensor.name.as_str()).unique().collect_vec();
        let mut resolver = Resolver {
            interface: &entry.interface,
            stages: entry.stages(),
            entered: 0,
            terms: Terms::default(),
            meanings: HashMap::new(),
            buffers: tensors.len(),
            tensors,
            functions: HashMap::new(),
        };
        let actions = resolver.steps(&entry.steps, false)?;
        let Resolver { terms, buffers, functions, .. } = resolver;
        let interface = entry.interface.clone();
        Ok(Self { interface, terms, actions, buffers, functions: functions.len() })
    }
}

struct Resolver<'a> {
    interface: &'a Interface,
    stages: Vec<&'a Stage>,
    /// How many of those are resolved.
    entered: usize,
    terms: Terms,
    /// Of the loops' variables, and of the symbols of scratch tensors.
    meanings: HashMap<Symbol, Term>,
    /// The name of each scratch tensor in scope, by its first buffer.
    tensors: Vec<&'a str>,
    buffers: usize,
    functions: HashMap<&'a str, usize>,
}

impl<'a> Resolver<'a> {
    fn steps(&mut self, steps: &'a [Step], is_turn: bool) -> Result<Vec<Action>> {
        steps.iter().map(|step| self.step(step, is_turn)).collect()
    }

    fn step(&mut self, step: &'a Step, is_in_turn: bool) -> Result<Action> {
        Ok(match step {
            Step::Allocate(allocation) => Action::Allocate(self.temporary(allocation)?.into()),
            Step::Stage(stage) => Action::Stage(self.choice(stage)?.into()),
            Step::Swap { tensors: [a, b] } => Action::Swap([self.tensor(a)?, self.tensor(b)?]),
            Step::Repeat { variable, start, end, steps } => {
                let range = [start, end].map(|it| self.term(it));
                let (body, variable) = self.with_variable(variable, |it| it.turns(steps));
                Action::Loop(Loop { counter: Some((variable, range)), ..body? }.into())
            }
            Step::Loop { steps } => Action::Loop(self.turns(steps)?.into()),
            Step::Break { loops } => Action::Break(*loops),
            _ if let Some(exit) = step.as_logged_exit().filter(|_| is_in_turn) => Action::Log {
                flag: self.tensor(exit.flag)?,
                log: self.tensor(&exit.log.tensor)?,
                stay: self.steps(exit.stay, false)?,
            },
            Step::If { condition, then, otherwise } => {
                let arms = [self.steps(then, false)?, self.steps(otherwise, false)?];
                match condition {
                    Condition::Formula(formula) => Action::If(self.term(formula), arms),
                    Condition::All { all } => Action::IfAll(self.each(all), arms),
                    Condition::Flag { flag, .. } => Action::IfFlag(self.tensor(flag)?, arms),
                }
            }
        })
    }

    fn turns(&mut self, steps: &'a [Step]) -> Result<Loop> {
        let Some(exit) = steps.iter().find_map(Step::as_logged_exit) else {
            return Ok(Loop { counter: None, exit: None, body: self.steps(steps, false)? });
        };
        let (body, length) = self.with_variable(&exit.log.length, |it| it.steps(steps, true));
        let log = self.tensor(&exit.log.tensor)?;
        let exit = Exit { log, length, when: exit.when, loops: exit.loops };
        Ok(Loop { counter: None, exit: Some(exit), body: body? })
    }

    fn with_variable<T>(
        &mut self,
        name: &str,
        within: impl FnOnce(&mut Self) -> T,
    ) -> (T, Variable) {
        let (outer, term) = (self.meanings.clone(), self.terms.declare(name));
        self.meanings.insert(Symbol::Name(name.into()), term);
        let result = within(self);
        self.meanings = outer;
        (result, self.terms.variable(term))
    }

    fn temporary(&mut self, allocation: &'a Allocation) -> Result<Temporary> {
        let Allocation { tensor: scratch, kept, .. } = allocation;
        let name = &scratch.name;
        if !self.tensors.contains(&name.as_str()) {
            self.tensors.push(name);
            self.buffers = self.buffers.max(self.tensors.len());
        }
        let mut scalars = Formula::from(i64::from(scratch.element.lanes));
        for (stride, extent) in scratch.extents.iter().rev().enumerate() {
            self.define(Symbol::Stride { stride, of: name.clone() }, &scalars);
            scalars = scalars.apply(Operator::Mul, extent.clone());
        }
        self.define(Symbol::Offset { offset_of: name.clone() }, &0.into());
        let bytes = scalars.apply(Operator::Mul, scratch.element.scalar.size() as i64);
        let recipe = kept.as_ref().map(|kept| {
            Result::Ok(Recipe {
                form: kept.form.as_str().into(),
                from: kept.from.iter().map(|name| self.parameter(name)).try_collect()?,
                key: self.each(&kept.key),
                otherwise: self.each(&kept.otherwise),
            })
        });
        Ok(Temporary {
            recipe: recipe.transpose()?,
            allocation: allocation.clone(),
            tensor: self.tensor(name)?,
            extents: self.each(&scratch.extents),
            bytes: self.term(&bytes),
        })
    }

    fn choice(&mut self, stage: &'a Stage) -> Result<Choice> {
        let position = self.entered;
        self.entered += 1;
        let later = || self.stages[position + 1..].iter().flat_map(|stage| stage.fills());
        let completes = stage.fills().filter(|name| !later().contains(name));
        Ok(Choice {
            completes: completes.filter_map(|name| self.tensor(name).ok()).collect(),
            stage: stage.clone(),
            position,
            sizes: self.each(&stage.sizes),
            candidates: stage.variants.iter().map(|it| self.candidate(it)).try_collect()?,
        })
    }

    fn candidate(&mut self, variant: &'a Variant) -> Result<Candidate> {
        let lasting = self.tensors.len();
        let candidate = Candidate {
            scratch: variant.scratch.iter().map(|it| self.temporary(it)).try_collect()?,
            conditions: self.each(&variant.conditions),
            work: variant.dispatches.iter().map(|it| self.work(it)).try_collect()?,
        };
        self.tensors.truncate(lasting);
        Ok(candidate)
    }

    fn work(&mut self, dispatch: &'a Dispatch) -> Result<Work> {
        let Dispatch { function, arguments, global, fills, .. } = dispatch;
        if !(1..=3).contains(&global.len()) {
            bail!(Program, "`{function}` is launched in {} dimensions", global.len());
        }
        let operands = arguments.iter().map(|argument| match argument.local_bytes() {
            Some(bytes) => Ok(Operand::Local(self.term(bytes))),
            None => self.operand(&argument.source),
        });
        let (operands, fresh) = (operands.try_collect()?, self.functions.len());
        Ok(Work {
            function: *self.functions.entry(function).or_insert(fresh),
            operands,
            global: self.each(global),
            fills: fills.as_ref().map(|name| self.tensor(name)).transpose()?,
        })
    }

    fn operand(&mut self, source: &Source) -> Result<Operand> {
        let is_shadowed = matches!(source,
            Source::Formula { formula: Formula::Symbol(it), .. } if self.meanings.contains_key(it));
        if let Some(position) = parameter_passed(source, self.interface).filter(|_| !is_shadowed) {
            return Ok(Operand::Parameter(position));
        }
        Ok(match source {
            Source::Named { name } => Operand::Scratch(self.tensor(name)?),
            Source::Texels { name, channel } => {
                let whole = self.operand(&Source::Named { name: name.clone() })?;
                Operand::Texels(whole.into(), *channel)
            }
            Source::Formula { formula, scalar: Scalar::I32 } => Operand::I32(self.term(formula)),
            Source::Formula { formula, .. } => Operand::I64(self.term(formula)),
            Source::FaultRecord => Operand::FaultRecord,
            Source::Packed { values } => {
                Operand::Packed(values.iter().map(|value| self.operand(value)).try_collect()?)
            }
            Source::Table { .. } => Operand::Table,
        })
    }

    fn tensor(&self, name: &str) -> Result<usize> {
        let found = self.tensors.iter().position(|&known| known == name);
        found.ok_or_else(|| {
            error!(Program, "the signature uses `{name}`, which it does not allocate")
        })
    }

    fn parameter(&self, name: &str) -> Result<usize> {
        let found = self.interface.parameters.iter().position(|it| it.name == name);
        found.ok_or_else(|| error!(Program, "the signature takes `{name}` for a parameter"))
    }

    fn define(&mut self, symbol: Symbol, formula: &Formula) {
        let term = self.term(formula);
        self.meanings.insert(symbol, term);
    }

    fn term(&mut self, formula: &Formula) -> Term {
        self.terms.add(formula, &|symbol| self.meanings.get(symbol).copied())
    }

    fn each(&mut self, formulas: &[Formula]) -> Vec<Term> {
        formulas.iter().map(|formula| self.term(formula)).collect()
    }
}
