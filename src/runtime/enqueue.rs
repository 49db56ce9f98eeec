//! Putting the commands of one launch on the queue.

use std::collections::hash_map::Entry as Place;
use std::sync::Arc;

use ocl::core as cl;
use ocl::ffi;

use super::Device;
use super::argument::Kind;
use super::buffer::Buffer;
use super::device::State;
use super::driver::{Handle, create, failed_to};
use super::function::{Function, Functions, with_bytes};
use super::kept::{Draft, Key};
use super::program::Loaded;
use crate::error::{Error, Result, bail};
use crate::plan::{Form, Keeping, Launch, Operand, Scope, Visitor};
use crate::signature::{Entry, FaultSite, Variant};
use crate::types::{Addressing, Filter, Sampler};

pub struct Enqueuer<'a, 'o, 'f> {
    pub functions: &'a mut Functions,
    pub operands: Operands<'o>,
    pub observer: Option<&'a mut Observer<'f>>,
}

/// It is called with `None` when all is ready, and then with each dispatch once it is enqueued.
pub type Observer<'a> = dyn FnMut(Option<&Launch<'_>>) + 'a;

/// All that the kernels of one launch can be given.
pub struct Operands<'a> {
    pub loaded: &'a Loaded,
    pub entry: &'a Entry,
    pub state: &'a mut State,
    /// With every output allocated.
    pub arguments: &'a [Kind<'a>],
    pub sites: &'a Arc<[FaultSite]>,
    /// As in [`super::prepared::Prepared`].
    pub overwritten: &'a [usize],
    /// Whether a command has taken the fault record.
    pub can_fault: bool,
    /// By the number of the pool's buffer that each stands in for.
    pub forms: Vec<Holding>,
}

/// What a launch has of a scratch tensor that is kept.
#[derive(Default)]
pub struct Holding {
    buffer: Option<Arc<Buffer>>,
    draft: Option<Draft>,
}

impl Visitor for Enqueuer<'_, '_, '_> {
    fn keep(&mut self, form: Form<'_>) -> Keeping {
        let Operands { loaded, state, arguments, forms, .. } = &mut self.operands;
        let key = Key::new(loaded, &form, arguments);
        let (keeping, buffer) = state.kept.look_up(&loaded.device, &key, form.bytes);
        let draft = (keeping == Keeping::Empty).then(|| Draft::new(key, &form, arguments));
        forms[form.buffer] = Holding { buffer: buffer.cloned(), draft };
        keeping
    }

    fn provide(&mut self, buffer: usize, bytes: usize, is_kept: bool) -> Result<()> {
        let Operands { loaded, state, forms, .. } = &mut self.operands;
        if !is_kept {
            forms[buffer] = Holding::default();
            return state.scratch.reserve(&loaded.device, buffer, bytes);
        }
        if forms[buffer].buffer.is_none() {
            forms[buffer].buffer = Some(Buffer::new(&loaded.device, bytes)?.into());
        }
        Ok(())
    }

    fn complete(&mut self, buffer: usize) {
        let Operands { loaded, state, forms, .. } = &mut self.operands;
        let Holding { buffer, draft } = &mut forms[buffer];
        if let Some((draft, buffer)) = draft.take().zip(buffer.clone()) {
            state.kept.insert(&loaded.device, draft, buffer);
        }
    }

    fn admit(&mut self, launch: &Launch<'_>) -> Result<()> {
        let Operands { loaded, entry, arguments, .. } = self.operands;
        self.functions.admit(loaded, entry, launch)?;
        for operand in &launch.work.operands {
            let Operand::Texels(whole, channel) = operand else { continue };
            if matches!(**whole, Operand::Parameter(at) if arguments[at].is_beside_output(entry, arguments))
            {
                bail!(Unsupported, "a buffer that is written cannot also be read as an image");
            }
            self.operands.buffer(whole, launch.scope)?.texels(&loaded.device, *channel)?;
        }
        Ok(())
    }

    /// Goes on to the function's next route for as long as the driver refuses it.
    fn launch(&mut self, launch: Launch<'_>) -> Result<()> {
        let slot = self.functions.admitted(&launch);
        loop {
            let function = slot.built.as_mut().map_err(|failure| Error::clone(failure))?;
            let Err(failure) = self.operands.enqueue(function, &launch) else { break };
            slot.rebuild(self.operands.loaded, launch.dispatch, &launch.within.options, failure)?;
        }
        self.observer.iter_mut().for_each(|observe| observe(Some(&launch)));
        Ok(())
    }

    fn fall_back(&mut self, failure: &Error, next: &Variant) -> Result<()> {
        self.operands.loaded.fall_back_to_variant(failure, next)
    }

    fn is_rehearsing(&self) -> bool {
        false
    }

    fn is_watching(&self) -> bool {
        self.observer.is_some()
    }

    fn log(&mut self, flag: usize, log: usize, position: usize) -> Result<()> {
        let (Operands { loaded, state, .. }, word) = (&self.operands, size_of::<i32>());
        state.scratch[flag].copy(
            loaded.device.queue(),
            0..word,
            &state.scratch[log],
            position * word,
        )
    }

    fn read(&mut self, buffer: usize, count: usize) -> Result<Option<Vec<i32>>> {
        let Operands { loaded, state, sites, can_fault, .. } = &mut self.operands;
        let (State { scratch, faults, .. }, device) = (&mut **state, &loaded.device);
        let mut reads = vec![(&scratch[buffer], count)];
        if *can_fault {
            reads.push((faults.record(device, sites)?, 1));
        }
        let words = Buffer::first_words(device.queue(), &reads)?;
        Ok(words[count..].iter().all(|&site| site == 0).then_some(words))
    }
}

impl Operands<'_> {
    /// Does all that comes before the first stage.
    pub fn begin(&mut self, scratch_bytes: &[usize]) -> Result<()> {
        for (buffer, &bytes) in scratch_bytes.iter().enumerate() {
            self.state.scratch.reserve(&self.loaded.device, buffer, bytes)?;
        }
        self.forms.resize_with(scratch_bytes.len(), Holding::default);
        let pairs = self.entry.interface.parameters.iter().zip(self.arguments);
        let written = pairs.filter(|(parameter, _)| parameter.direction.is_written());
        for tensor in written.filter_map(|(_, argument)| argument.tensor()) {
            self.state.kept.forget(tensor.buffer());
        }
        self.take_snapshot()
    }

    /// Copies the inputs that a map's result overwrites, which are all one view.
    fn take_snapshot(&mut self) -> Result<()> {
        let first = self.overwritten.first().map(|&position| self.arguments[position]);
        let Some(Kind::Tensor(tensor)) = first else { return Ok(()) };
        let (device, bytes) = (&self.loaded.device, tensor.view().byte_reach());
        let kept = self.state.snapshot.take().filter(|it| it.bytes >= bytes.len());
        let snapshot = kept.map_or_else(|| Buffer::new(device, bytes.len()), Ok)?;
        tensor.buffer().copy(device.queue(), bytes, self.state.snapshot.insert(snapshot), 0)
    }

    /// After an error, nothing has been enqueued.
    fn enqueue(&mut self, function: &mut Function, launch: &Launch<'_>) -> Result<()> {
        for (index, operand) in launch.work.operands.iter().enumerate() {
            self.set(function, index, operand, launch.scope)?;
        }
        // SAFETY: the plan was made for arguments of just these shapes, and all are set.
        unsafe { function.enqueue(launch) }
    }

    fn set(
        &mut self,
        function: &mut Function,
        index: usize,
        operand: &Operand,
        scope: &Scope<'_>,
    ) -> Result<()> {
        let device = &self.loaded.device;
        let buffer = match *operand {
            Operand::I32(term) => {
                let number = scope.value(term);
                return function.set(
                    index,
                    Some(number as u64),
                    bytemuck::bytes_of(&(number as i32)),
                );
            }
            Operand::I64(term) => {
                let number = scope.value(term);
                return function.set(index, Some(number as u64), bytemuck::bytes_of(&number));
            }
            Operand::Local(term) => return function.set_local(index, scope.value(term) as usize),
            Operand::Packed(ref values) => {
                return function.set_contents(index, self.pack(values, scope)?);
            }
            // It was set when the function was built.
            Operand::Table => return Ok(()),
            Operand::Texels(ref whole, channel) => {
                let image = self.buffer(whole, scope)?.texels(device, channel)?;
                return function.set_object(index, Some(image.id), &image.mem);
            }
            Operand::FaultRecord => {
                self.can_fault = true;
                self.state.faults.record(device, self.sites)?
            }
            Operand::Scratch(_) => self.buffer(operand, scope)?,
            Operand::Parameter(position) => match self.arguments[position] {
                Kind::Value(ref value) => return function.set_value(index, value),
                Kind::Image(image) => {
                    return function.set_object(index, Some(image.0.id), &image.0.mem);
                }
                Kind::Sampler(sampler) => {
                    let object = match self.state.samplers.entry(sampler) {
                        Place::Occupied(place) => place.into_mut(),
                        Place::Vacant(place) => place.insert(create_sampler(device, sampler)?),
                    };
                    return function.set_object(index, None, object);
                }
                _ => self.buffer(operand, scope)?,
            },
        };
        function.set_object(index, Some(buffer.id), &buffer.mem)
    }

    /// That of a tensor.
    fn buffer(&self, operand: &Operand, scope: &Scope<'_>) -> Result<&Buffer> {
        let buffer = match *operand {
            Operand::Scratch(tensor) => {
                let buffer = scope.buffer(tensor);
                self.forms[buffer].buffer.as_deref().or(Some(&self.state.scratch[buffer]))
            }
            Operand::Parameter(at) if self.overwritten.contains(&at) => {
                self.state.snapshot.as_ref()
            }
            Operand::Parameter(at) => self.arguments[at].tensor().map(|tensor| tensor.buffer()),
            _ => None,
        };
        let Some(buffer) = buffer else {
            bail!(Program, "the signature mistakes a value for a tensor")
        };
        Ok(buffer)
    }

    fn pack(&self, values: &[Operand], scope: &Scope<'_>) -> Result<Vec<u8>> {
        let mut packed = Vec::new();
        for value in values {
            match *value {
                Operand::I32(term) => packed.extend((scope.value(term) as i32).to_ne_bytes()),
                Operand::I64(term) => packed.extend(scope.value(term).to_ne_bytes()),
                Operand::Parameter(position)
                    if let Kind::Value(value) = &self.arguments[position] =>
                {
                    with_bytes(value, |bytes| packed.extend(bytes));
                }
                _ => bail!(Program, "the signature packs an argument that is not a value"),
            }
        }
        Ok(packed)
    }
}

fn create_sampler(device: &Device, sampler: Sampler) -> Result<Handle<cl::Sampler>> {
    let addressing = match sampler.addressing {
        Addressing::ClampToEdge => ffi::CL_ADDRESS_CLAMP_TO_EDGE,
        Addressing::Clamp => ffi::CL_ADDRESS_CLAMP,
        Addressing::Repeat => ffi::CL_ADDRESS_REPEAT,
        Addressing::MirroredRepeat => ffi::CL_ADDRESS_MIRRORED_REPEAT,
    };
    let filter = match sampler.filter {
        Filter::Nearest => ffi::CL_FILTER_NEAREST,
        Filter::Linear => ffi::CL_FILTER_LINEAR,
    };
    let (context, normalized) = (device.context().as_ptr(), sampler.normalized.into());
    // SAFETY: the context is live.
    unsafe {
        create(|status| ffi::clCreateSampler(context, normalized, addressing, filter, status))
    }
    .map_err(failed_to("create a sampler"))
}
