//! Scratch tensors that are made only from constants, and so are filled once.
//!
//! Nothing is evicted to make room. A model reads its layers in a cycle, so the form that was least
//! recently used is always the next to be wanted.

use std::collections::HashMap;
use std::sync::Arc;

use super::argument::Kind;
use super::buffer::Buffer;
use super::program::Loaded;
use super::storage::Footprint;
use super::{Device, DeviceTensor};
use crate::plan::{Form, Keeping};

/// Unless a limit is set, kept forms may take one part in this many of a device's memory.
const DEFAULT_SHARE: u64 = 4;

#[derive(Default)]
pub struct Kept {
    forms: HashMap<Key, Filled>,
    bytes: u64,
    limit: Option<u64>,
}

/// All that the contents of a form depend on.
#[derive(PartialEq, Eq, Hash)]
pub struct Key {
    program: u64,
    form: Arc<str>,
    /// The identity of each constant's buffer, and then the values of the signature's key.
    numbers: Vec<u64>,
}

struct Filled {
    buffer: Arc<Buffer>,
    sources: Vec<Footprint>,
}

/// A form that has yet to be filled.
pub struct Draft {
    key: Key,
    sources: Vec<Footprint>,
}

/// Constants.
impl Device {
    /// Sets how much memory the forms that are [made of constants](DeviceTensor::mark_constant) may
    /// take. The default is a quarter of the device's. Those beyond it are made at each launch.
    pub fn set_kept_limit(&self, bytes: u64) {
        let kept = &mut self.state().kept;
        kept.limit = Some(bytes);
        if kept.bytes > bytes {
            kept.clear();
        }
    }

    /// The memory that those forms take now.
    pub fn kept_bytes(&self) -> u64 {
        self.state().kept.bytes
    }
}

impl Key {
    pub fn new(loaded: &Loaded, form: &Form<'_>, arguments: &[Kind<'_>]) -> Self {
        let buffers = sources(form, arguments).map(|tensor| tensor.buffer().id);
        let values = form.recipe.key.iter().map(|&term| form.scope.value(term) as u64);
        let numbers = buffers.chain(values).collect();
        Self { program: loaded.id, form: form.recipe.form.clone(), numbers }
    }
}

impl Draft {
    pub fn new(key: Key, form: &Form<'_>, arguments: &[Kind<'_>]) -> Self {
        Self { key, sources: sources(form, arguments).map(|it| it.buffer().footprint()).collect() }
    }
}

fn sources<'a>(form: &Form<'_>, arguments: &[Kind<'a>]) -> impl Iterator<Item = &'a DeviceTensor> {
    form.recipe.from.iter().filter_map(|&position| arguments[position].tensor())
}

impl Kept {
    pub fn look_up(
        &self,
        device: &Device,
        key: &Key,
        bytes: usize,
    ) -> (Keeping, Option<&Arc<Buffer>>) {
        match self.forms.get(key) {
            Some(filled) => (Keeping::Filled, Some(&filled.buffer)),
            None if self.has_room(device, bytes) => (Keeping::Empty, None),
            None => (Keeping::No, None),
        }
    }

    /// Another form of the same launch may have taken the room, and then this one is not kept.
    pub fn insert(&mut self, device: &Device, Draft { key, sources }: Draft, buffer: Arc<Buffer>) {
        if self.has_room(device, buffer.bytes) && !self.forms.contains_key(&key) {
            self.bytes += buffer.bytes as u64;
            self.forms.insert(key, Filled { buffer, sources });
        }
    }

    /// Drops all that was made from any memory that a buffer shares.
    pub fn forget(&mut self, buffer: &Buffer) {
        let changed = buffer.footprint();
        self.remove(|_, filled| filled.sources.iter().any(|source| source.meets(&changed)));
    }

    pub fn forget_program(&mut self, program: u64) {
        self.remove(|key, _| key.program == program);
    }

    pub fn clear(&mut self) {
        self.remove(|_, _| true);
    }

    fn remove(&mut self, is_stale: impl Fn(&Key, &Filled) -> bool) {
        for (_, filled) in self.forms.extract_if(|key, filled| is_stale(key, filled)) {
            self.bytes -= filled.buffer.bytes as u64;
        }
    }

    fn has_room(&self, device: &Device, bytes: usize) -> bool {
        let limit = self.limit.unwrap_or(device.info().global_memory_bytes / DEFAULT_SHARE);
        self.bytes.saturating_add(bytes as u64) <= limit
    }
}
