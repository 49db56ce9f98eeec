//! Arguments that have been checked and rehearsed, which serve for any others of the same shapes.

use std::sync::Arc;

use itertools::Itertools;

use super::argument::Kind;
use super::function::Functions;
use super::kept::Key;
use super::program::Loaded;
use crate::error::{Error, Result};
use crate::plan::{self, Form, Frame, Given, Keeping, Launch, Script, Visitor};
use crate::signature::{Entry, Variant};
use crate::types::{Layout, Sampler, Type, View};

pub struct Prepared {
    /// One for each parameter.
    traits: Vec<Traits>,
    pub frame: Frame,
    /// The view of each output that must be allocated, by the position of its parameter.
    pub allocate: Vec<Option<Arc<View>>>,
    pub scratch_bytes: Vec<usize>,
    /// The positions of the inputs that a map reads from a snapshot, since they are its result too.
    pub overwritten: Vec<usize>,
}

/// An entry point, as a kernel holds it.
pub struct Resolved {
    pub script: Script,
    pub functions: Functions,
    /// For each parameter, whether a plan depends on its value.
    decides: Vec<bool>,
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
        is_constant: bool,
    },
}

impl Resolved {
    pub fn new(entry: &Entry) -> Result<Self> {
        let (script, decisive) = (Script::new(entry)?, plan::decisive_names(entry));
        let decides = entry.interface.parameters.iter().map(|it| decisive.contains(&*it.name));
        Ok(Self { functions: Functions::new(&script), script, decides: decides.collect() })
    }
}

impl Prepared {
    /// Raises every error that the arguments can cause, and builds the functions that they need.
    pub fn new(
        loaded: &Loaded,
        entry: &Entry,
        arguments: &[Kind<'_>],
        Resolved { script, functions, decides }: &mut Resolved,
    ) -> Result<Self> {
        let given = arguments.iter().map(Kind::given).collect_vec();
        let (mut binding, overwritten) = plan::bind_in_place(&entry.interface, &given)?;
        let traits = arguments.iter().zip(decides).map(|(kind, decides)| match kind.given() {
            Given::Nothing => Traits::Nothing,
            Given::Layout(layout) => Traits::Layout(layout.clone()),
            Given::Value(value) => Traits::Value(value.ty(), decides.then_some(value.lanes()[0])),
            Given::Sampler(sampler) => Traits::Sampler(sampler),
            Given::Array(view, place) => Traits::Array {
                view: view.clone(),
                start: place.start,
                sharer: first_in(place.allocation, arguments),
                is_constant: kind.is_constant(),
            },
        });
        let traits = traits.collect();
        let stays = |kind: &Kind| kind.is_constant() && !kind.is_beside_output(entry, arguments);
        binding.constants = arguments.iter().map(stays).collect();
        let allocate = binding.arguments.iter().map(|it| it.allocate().cloned().map(Arc::new));
        let allocate = allocate.collect();

        let mut frame = Frame::new(script, binding);
        let scratch_bytes =
            script.walk(&mut frame, &mut Rehearsal { loaded, entry, arguments, functions })?;
        Ok(Self { traits, frame, allocate, scratch_bytes, overwritten })
    }

    /// Whether planning for these arguments would give the same result.
    pub fn serves(&self, arguments: &[Kind<'_>]) -> bool {
        let pairs = || self.traits.iter().zip(arguments);
        // Values are the quickest to compare, and the likeliest to differ.
        let has_changed = |pair: (&Traits, &Kind<'_>)| match pair {
            (Traits::Value(_, Some(bits)), Kind::Value(given)) => *bits != given.lanes()[0],
            _ => false,
        };
        !pairs().any(has_changed)
            && pairs().all(|(traits, kind)| match (traits, kind.given()) {
                (Traits::Nothing, Given::Nothing) => true,
                (Traits::Layout(layout), Given::Layout(given)) => layout == given,
                (Traits::Value(ty, _), Given::Value(given)) => *ty == given.ty(),
                (Traits::Sampler(sampler), Given::Sampler(given)) => *sampler == given,
                (
                    Traits::Array { view, start, sharer, is_constant },
                    Given::Array(given, place),
                ) => {
                    view == given
                        && *start == place.start
                        && *is_constant == kind.is_constant()
                        && *sharer == first_in(place.allocation, arguments)
                }
                _ => false,
            })
    }
}

fn first_in(allocation: usize, arguments: &[Kind<'_>]) -> usize {
    arguments.iter().take_while(|kind| kind.allocation() != Some(allocation)).count()
}

struct Rehearsal<'a> {
    loaded: &'a Loaded,
    entry: &'a Entry,
    arguments: &'a [Kind<'a>],
    functions: &'a mut Functions,
}

impl Visitor for Rehearsal<'_> {
    fn keep(&mut self, form: Form<'_>) -> Keeping {
        let (key, device) = (Key::new(self.loaded, &form, self.arguments), &self.loaded.device);
        device.state().kept.look_up(device, &key, form.bytes).0
    }

    fn provide(&mut self, _: usize, bytes: usize, _: bool) -> Result<()> {
        self.loaded.device.check_size(bytes)
    }

    fn admit(&mut self, launch: &Launch<'_>) -> Result<()> {
        self.functions.admit(self.loaded, self.entry, launch)
    }

    fn launch(&mut self, _: Launch<'_>) -> Result<()> {
        Ok(())
    }

    fn fall_back(&mut self, failure: &Error, next: &Variant) -> Result<()> {
        self.loaded.fall_back_to_variant(failure, next)
    }
}
