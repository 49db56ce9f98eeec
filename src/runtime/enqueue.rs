//! Putting the commands of one launch on the queue.

use std::collections::hash_map::Entry as Place;
use std::sync::Arc;

use ocl::core as cl;
use ocl::ffi;

use super::argument::Kind;
use super::buffer::Buffer;
use super::device::State;
use super::driver::{Handle, create, failed_to};
use super::function::{Function, Slot, with_bytes};
use super::prepared::Command;
use super::program::Loaded;
use super::{Device, Outputs};
use crate::error::{Error, Result, bail};
use crate::plan::Operand;
use crate::signature::FaultSite;
use crate::types::{Addressing, Filter, Sampler};

pub struct Enqueuer<'a> {
    pub loaded: &'a Loaded,
    pub state: &'a mut State,
    pub arguments: &'a [Kind<'a>],
    pub outputs: &'a Outputs,
    pub sites: &'a Arc<[FaultSite]>,
    /// As in [`super::prepared::Prepared`].
    pub overwritten: &'a [usize],
    /// Whether a command has taken the fault record.
    pub can_fault: bool,
    /// Is given each command once it is enqueued.
    pub observe: &'a mut dyn FnMut(Option<&Command>),
}

impl Enqueuer<'_> {
    /// Makes each scratch buffer at least as large as wanted. The driver keeps a replaced one alive
    /// for the launches that still use it.
    pub fn provide(&mut self, wanted: &[usize]) -> Result<()> {
        let (scratch, device) = (&mut self.state.scratch, &self.loaded.device);
        for (slot, &bytes) in wanted.iter().enumerate() {
            match scratch.get_mut(slot) {
                Some(buffer) if buffer.bytes >= bytes => {}
                Some(buffer) => *buffer = Buffer::new(device, bytes)?,
                None => scratch.push(Buffer::new(device, bytes)?),
            }
        }
        Ok(())
    }

    /// Copies the inputs that a map's result overwrites, which are all one view.
    pub fn take_snapshot(&mut self) -> Result<()> {
        let first = self.overwritten.first().map(|&position| self.arguments[position]);
        let Some(Kind::Tensor(tensor)) = first else { return Ok(()) };
        let (device, bytes) = (&self.loaded.device, tensor.view().byte_reach());
        let kept = self.state.snapshot.take().filter(|it| it.bytes >= bytes.len());
        let snapshot = kept.map_or_else(|| Buffer::new(device, bytes.len()), Ok)?;
        tensor.buffer().copy(device.queue(), bytes, self.state.snapshot.insert(snapshot))
    }

    /// As [`crate::plan::Visitor::read`].
    pub fn read_flag(&mut self, slot: usize) -> Result<Option<bool>> {
        let device = &self.loaded.device;
        let (State { scratch, faults, .. }, queue) = (&mut *self.state, device.queue());
        let [site, flag] = match self.can_fault {
            true => {
                Buffer::first_words(queue, [faults.record(device, self.sites)?, &scratch[slot]])?
            }
            false => [0, Buffer::first_words(queue, [&scratch[slot]])?[0]],
        };
        Ok((site == 0).then_some(flag != 0))
    }

    /// Goes on to the function's next route for as long as the driver refuses it. After an error,
    /// the command has not been enqueued.
    pub fn enqueue(&mut self, functions: &mut [Slot], command: &Command) -> Result<()> {
        let slot = &mut functions[command.function];
        while let Err(failure) = self.attempt(slot, command) {
            let stage = self.outputs.kernel.entry().stages()[command.stage];
            let variant = &stage.variants[command.variant];
            let dispatch = variant.dispatches.iter().find(|it| it.function == slot.name);
            let dispatch = dispatch.expect("the command was made of one");
            slot.rebuild(self.loaded, dispatch, &variant.options, failure)?;
        }
        (self.observe)(Some(command));
        Ok(())
    }

    fn attempt(&mut self, slot: &mut Slot, command: &Command) -> Result<()> {
        let function = slot.built.as_mut().map_err(|failure| Error::clone(failure))?;
        for (index, operand) in command.operands.iter().enumerate() {
            self.set(function, index, operand)?;
        }
        // SAFETY: the plan was made for arguments of just these shapes, and all are set.
        unsafe { function.enqueue(&command.grid) }
    }

    fn set(&mut self, function: &mut Function, index: usize, operand: &Operand) -> Result<()> {
        let (device, State { scratch, snapshot, samplers, faults }) =
            (&self.loaded.device, &mut *self.state);
        let mut set_buffer = |it: &Buffer| function.set_object(index, Some(it.id), &it.mem);
        match *operand {
            Operand::Scratch(slot) => set_buffer(&scratch[slot]),
            Operand::FaultRecord => {
                self.can_fault = true;
                set_buffer(faults.record(device, self.sites)?)
            }
            Operand::I32(n) => function.set(index, Some(n as u64), bytemuck::bytes_of(&n)),
            Operand::I64(n) => function.set(index, Some(n as u64), bytemuck::bytes_of(&n)),
            Operand::Local(bytes) => function.set_local(index, bytes),
            Operand::Packed(ref values) => function.set_contents(index, self.pack(values)?),
            // It was set when the function was built.
            Operand::Table => Ok(()),
            Operand::Parameter(position) if self.overwritten.contains(&position) => {
                set_buffer(snapshot.as_ref().expect("it was taken first"))
            }
            Operand::Parameter(position) => match self
                .outputs
                .or(&self.arguments[position], position)
            {
                Kind::Tensor(tensor) => set_buffer(tensor.buffer()),
                Kind::Image(image) => function.set_object(index, Some(image.0.id), &image.0.mem),
                Kind::Value(value) => function.set_value(index, &value),
                Kind::Sampler(sampler) => {
                    let object = match samplers.entry(sampler) {
                        Place::Occupied(place) => place.into_mut(),
                        Place::Vacant(place) => place.insert(create_sampler(device, sampler)?),
                    };
                    function.set_object(index, None, object)
                }
                Kind::Nothing | Kind::Layout(_) | Kind::Struct(_) => {
                    unreachable!("outputs and structs have been given memory")
                }
            },
        }
    }

    fn pack(&self, values: &[Operand]) -> Result<Vec<u8>> {
        let mut packed = Vec::new();
        for value in values {
            match *value {
                Operand::I32(n) => packed.extend(n.to_ne_bytes()),
                Operand::I64(n) => packed.extend(n.to_ne_bytes()),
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
