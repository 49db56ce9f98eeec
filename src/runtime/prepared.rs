//! A launch that has been planned and built, and can be repeated for arguments of the same shapes.

use std::sync::Arc;

use itertools::Itertools;

use super::argument::Kind;
use super::enqueue::Enqueuer;
use super::function::{Grid, Slot};
use super::program::Loaded;
use crate::error::{Error, Result, bail};
use crate::plan::{self, Binding, Given, Launch, Operand, Scope, Visitor};
use crate::signature::{Dispatch, Entry, Step, Variant};
use crate::types::{Layout, Sampler, Type, View};

/// Beyond this many, the commands of a stage loop are worked out afresh as they are enqueued.
const MOST_KEPT: usize = 4096;

pub struct Prepared {
    /// One for each parameter.
    traits: Vec<Traits>,
    binding: Binding,
    /// Absent if there are too many, or if they depend on data.
    commands: Option<Vec<Command>>,
    /// The view of each output that must be allocated, by the position of its parameter.
    pub allocate: Vec<Option<Arc<View>>>,
    pub scratch_bytes: Vec<usize>,
    /// The positions of the inputs that a map reads from a snapshot, since they are its result too.
    pub overwritten: Vec<usize>,
}

/// One kernel to enqueue.
pub struct Command {
    /// Positions in [`Entry::stages`] and in that stage's variants.
    pub stage: usize,
    pub variant: usize,
    /// A position among the kernel's functions.
    pub function: usize,
    pub operands: Vec<Operand>,
    pub grid: Grid,
}

/// All that a plan depends on in one argument.
enum Traits {
    Nothing,
    Layout(Layout),
    /// With the bits, if the plan depends on them.
    Value(Type, Option<u64>),
    Sampler(Sampler),
    /// `sharer` is the first argument in the same allocation, which may be this one.
    Array {
        view: View,
        start: usize,
        sharer: usize,
    },
}

impl Prepared {
    /// Raises every error that the arguments can cause, and builds the functions that they need.
    pub fn new(
        loaded: &Loaded,
        entry: &Entry,
        arguments: &[Kind<'_>],
        functions: &mut Vec<Slot>,
    ) -> Result<Self> {
        let given = arguments.iter().map(Kind::given).collect_vec();
        let (binding, overwritten) = plan::bind_in_place(&entry.interface, &given)?;
        let is_open = |step| matches!(step, &Step::Loop { .. });
        let is_foreseeable = !entry.waits() && !entry.all_steps().into_iter().any(is_open);
        let mut commands = is_foreseeable.then(Vec::new);
        let mut builder = Builder { loaded, entry, functions, pass: Pass::Rehearse(&mut commands) };
        let scratch_bytes = plan::walk(entry, &binding, &mut builder)?;
        scratch_bytes.iter().try_for_each(|&bytes| loaded.device.check_size(bytes))?;

        let decisive = plan::decisive_names(entry);
        let traits =
            entry.interface.parameters.iter().zip(&given).map(|(parameter, given)| match *given {
                Given::Nothing => Traits::Nothing,
                Given::Layout(layout) => Traits::Layout(layout.clone()),
                Given::Value(value) => {
                    let decides = decisive.contains(parameter.name.as_str());
                    Traits::Value(value.ty(), decides.then_some(value.lanes()[0]))
                }
                Given::Sampler(sampler) => Traits::Sampler(sampler),
                Given::Array(view, place) => {
                    let sharer = first_in(place.allocation, arguments);
                    Traits::Array { view: view.clone(), start: place.start, sharer }
                }
            });
        let allocate = binding.arguments.iter().map(|it| it.allocate().cloned().map(Arc::new));
        let (traits, allocate) = (traits.collect(), allocate.collect());
        Ok(Self { traits, binding, commands, allocate, scratch_bytes, overwritten })
    }

    /// Whether planning for these arguments would give the same result.
    pub fn serves(&self, arguments: &[Kind<'_>]) -> bool {
        self.traits.iter().zip(arguments).all(|(traits, kind)| match (traits, kind.given()) {
            (Traits::Nothing, Given::Nothing) => true,
            (Traits::Layout(layout), Given::Layout(given)) => layout == given,
            (Traits::Value(ty, bits), Given::Value(given)) => {
                *ty == given.ty() && bits.is_none_or(|bits| bits == given.lanes()[0])
            }
            (Traits::Sampler(sampler), Given::Sampler(given)) => *sampler == given,
            (Traits::Array { view, start, sharer }, Given::Array(given, place)) => {
                view == given
                    && *start == place.start
                    && *sharer == first_in(place.allocation, arguments)
            }
            _ => false,
        })
    }

    /// Enqueues each command in order.
    pub fn run(
        &self,
        entry: &Entry,
        functions: &mut Vec<Slot>,
        enqueuer: &mut Enqueuer<'_>,
    ) -> Result<()> {
        let (mut done, mut failure) = (0, None);
        if let Some(kept) = &self.commands {
            let outcome =
                kept.iter().try_for_each(|it| enqueuer.enqueue(functions, it).map(|()| done += 1));
            let Err(error) = outcome else { return Ok(()) };
            failure = Some(error);
        }
        // Only a walk can find another variant. It makes the kept commands again, up to the failure.
        let (loaded, pass) = (enqueuer.loaded, Pass::Launch { enqueuer, done, failure });
        plan::walk(entry, &self.binding, &mut Builder { loaded, entry, functions, pass }).map(drop)
    }
}

fn first_in(allocation: usize, arguments: &[Kind<'_>]) -> usize {
    let is_elsewhere =
        |kind: &&Kind| !matches!(kind.given(), Given::Array(_, at) if at.allocation == allocation);
    arguments.iter().take_while(is_elsewhere).count()
}

struct Builder<'a, 'e> {
    loaded: &'a Loaded,
    entry: &'a Entry,
    functions: &'a mut Vec<Slot>,
    pass: Pass<'a, 'e>,
}

enum Pass<'a, 'e> {
    /// Keeps the commands, unless there are too many.
    Rehearse(&'a mut Option<Vec<Command>>),
    /// The first `done` commands are enqueued already, and the next has met any `failure`.
    Launch { enqueuer: &'a mut Enqueuer<'e>, done: usize, failure: Option<Error> },
}

impl Builder<'_, '_> {
    fn slot(&self, dispatch: &Dispatch) -> Option<usize> {
        self.functions.iter().position(|it| it.name == dispatch.function)
    }
}

impl Visitor for Builder<'_, '_> {
    fn admit(&mut self, variant: &Variant, dispatch: &Dispatch) -> Result<()> {
        if let Some(slot) = self.slot(dispatch) {
            return self.functions[slot]
                .built
                .as_ref()
                .map_err(Error::clone)?
                .check_group(dispatch);
        }
        let info = self.loaded.device.info();
        info.check_needs(&self.entry.interface.name, &variant.needs)?;
        info.check_group(dispatch, info.max_group_size, dispatch.local_bytes)?;
        self.functions.push(Slot::new(self.loaded, dispatch, &variant.options)?);
        self.admit(variant, dispatch)
    }

    fn admit_local_memory(&mut self, bytes: u64) -> Result<()> {
        self.loaded.device.info().check_local_memory(bytes)
    }

    fn fall_back(&mut self, failure: &Error, next: &Variant) -> Result<()> {
        self.loaded.fall_back(failure, &format!("the variant `{}`", next.name))
    }

    fn provide(&mut self, scope: &Scope<'_>) -> Result<()> {
        match &mut self.pass {
            Pass::Rehearse(_) => Ok(()),
            Pass::Launch { enqueuer, .. } => enqueuer.provide(&scope.scratch_bytes()),
        }
    }

    fn is_rehearsing(&self) -> bool {
        matches!(self.pass, Pass::Rehearse(_))
    }

    fn read(&mut self, scratch: usize) -> Result<Option<bool>> {
        match &mut self.pass {
            Pass::Rehearse(_) => Ok(None),
            Pass::Launch { enqueuer, .. } => enqueuer.read_flag(scratch),
        }
    }

    fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
        let Launch { stage, variant, dispatch, operands, global } = launch;
        if !(1..=3).contains(&global.len()) {
            bail!(Program, "`{}` is launched in {} dimensions", dispatch.function, global.len());
        }
        let local = |sizes: &Vec<u32>| [0, 1, 2].map(|i| sizes.get(i).map_or(1, |&it| it as usize));
        let grid = Grid {
            dimensions: global.len() as u32,
            global: [0, 1, 2].map(|i| global.get(i).copied().unwrap_or(1)),
            local: dispatch.local.as_ref().map(local),
        };
        let function = self.slot(dispatch).expect("it was admitted");
        let command = Command { stage, variant, function, operands, grid };
        match &mut self.pass {
            Pass::Rehearse(commands) => {
                commands.take_if(|kept| kept.len() == MOST_KEPT);
                if let Some(kept) = commands {
                    kept.push(command);
                }
            }
            Pass::Launch { done: done @ 1.., .. } => *done -= 1,
            Pass::Launch { enqueuer, failure, .. } => {
                failure.take().map_or_else(|| enqueuer.enqueue(self.functions, &command), Err)?;
            }
        }
        Ok(())
    }
}
