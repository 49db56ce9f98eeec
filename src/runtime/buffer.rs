//! Tensors in a device's memory.

use std::ffi::c_void;
use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ocl::core::{self as cl, CommandQueue, Mem, MemFlags};
use ocl::ffi;

use super::driver::{self, Handle, check, create, failed_to, retain};
use super::storage::Storage;
use super::texels::Overlays;
use super::{Device, unique_id};
use crate::error::{Result, bail};
use crate::plan::Place;
use crate::tensor::{HostMemory, Tensor};
use crate::types::{Scalar, Symbol, View};

/// A tensor that stays on a device between launches.
///
/// Unlike a host tensor, it is a reference: clones and views are the same memory, so a kernel that
/// writes a slice changes the tensor that it was taken from.
pub type DeviceTensor = Tensor<DeviceMemory>;

/// The memory of a [`DeviceTensor`].
#[derive(Clone)]
pub struct DeviceMemory(Arc<Memory>);

struct Memory {
    buffer: Buffer,
    /// What the buffer is made of, if it is the host's memory.
    host: Option<HostMemory>,
    /// Whether the caller has had the OpenCL buffer, and so may write it at any time.
    is_exposed: AtomicBool,
    is_constant: AtomicBool,
    device: Device,
}

/// An OpenCL buffer.
pub(super) struct Buffer {
    /// They are released before the buffer that they show.
    pub overlays: Overlays,
    pub mem: Handle<Mem>,
    pub id: u64,
    pub bytes: usize,
    pub place: Place,
    pub storage: Storage,
    /// What its creator lets kernels do.
    pub flags: MemFlags,
}

/// Making tensors.
impl Device {
    /// Copies a tensor to the device. Its strides and layout stay as they are.
    pub fn upload(&self, tensor: &Tensor) -> Result<DeviceTensor> {
        let uploaded = self.allocate(Arc::new(tensor.view().trimmed()))?;
        uploaded.buffer().write(self.queue(), 0, &tensor.buffer()[tensor.view().byte_reach()])?;
        Ok(uploaded)
    }

    /// Gives a tensor to the device. One that works in the host's memory uses the tensor's own,
    /// which [`DeviceTensor::into_host`] then hands back; any other makes a copy.
    ///
    /// Memory that another host tensor shares is copied too, since kernels may write it.
    pub fn share(&self, tensor: Tensor) -> Result<DeviceTensor> {
        if !self.info().shares_host_memory || tensor.is_empty() || tensor.memory().is_shared() {
            return self.upload(&tensor);
        }
        let (capacity, view) = (tensor.capacity(), tensor.view().clone());
        let mut host = tensor.into_memory();
        let bytes = host.bytes_mut();
        self.check_size(bytes.len())?;
        // SAFETY: nobody else has the memory, and the callback keeps it until the driver is done.
        let buffer = unsafe {
            Buffer::create(self, ffi::CL_MEM_USE_HOST_PTR, bytes.len(), bytes.as_mut_ptr())
        }?;

        extern "C" fn release(_: ffi::cl_mem, host: *mut c_void) {
            // SAFETY: this is the box made below, and the driver calls once.
            drop(unsafe { Box::from_raw(host.cast::<HostMemory>()) });
        }
        let kept = Box::into_raw(Box::new(host.clone())).cast();
        // SAFETY: the buffer is live.
        if unsafe {
            ffi::clSetMemObjectDestructorCallback(buffer.mem.as_ptr(), Some(release), kept)
        } != ffi::CL_SUCCESS
        {
            drop(buffer);
            release(std::ptr::null_mut(), kept);
            bail!(Driver, "the OpenCL driver failed to take charge of host memory");
        }
        Ok(self.tensor(buffer, Some(host), capacity, view))
    }

    /// A packed tensor of zeros.
    pub fn zeros(&self, scalar: Scalar, shape: impl Into<Vec<usize>>) -> Result<DeviceTensor> {
        let tensor = self.allocate(Arc::new(View::packed(scalar, shape.into())?))?;
        let Buffer { mem, bytes, .. } = tensor.buffer();
        let (queue, zero) = (self.queue().as_ptr(), std::ptr::from_ref(&0u8).cast());
        // SAFETY: the driver copies the pattern before it returns.
        check(unsafe {
            ffi::clEnqueueFillBuffer(queue, mem.as_ptr(), zero, 1, 0, *bytes, 0, null(), null_mut())
        })
        .map_err(failed_to("fill a buffer"))?;
        Ok(tensor)
    }

    /// A packed tensor at the start of the caller's own buffer, such as an `&ocl::Buffer<f32>`,
    /// which must belong to [`Self::context`]. [`Tensor::with_strides`] reaches the rest of it.
    pub fn wrap(
        &self,
        buffer: &Mem,
        scalar: Scalar,
        shape: impl Into<Vec<usize>>,
    ) -> Result<DeviceTensor> {
        if describe::<u32>(buffer, ffi::CL_MEM_TYPE)? != ffi::CL_MEM_OBJECT_BUFFER {
            bail!(Argument, "only a buffer can be wrapped as a tensor, not an image");
        }
        if describe::<usize>(buffer, ffi::CL_MEM_CONTEXT)? != self.context().as_ptr().addr() {
            bail!(Argument, "the buffer belongs to another context than {} does", self.info());
        }
        // SAFETY: the caller's reference keeps it alive.
        let mem = unsafe { retain(buffer.as_ptr()) }.map_err(failed_to("keep a buffer"))?;
        let mut buffer = Buffer::own(mem, describe(buffer, ffi::CL_MEM_SIZE)?);
        buffer.flags = MemFlags::from_bits_truncate(describe(&buffer.mem, ffi::CL_MEM_FLAGS)?);
        if let allocation @ 1.. = describe(&buffer.mem, ffi::CL_MEM_ASSOCIATED_MEMOBJECT)? {
            buffer.place = Place { allocation, start: describe(&buffer.mem, ffi::CL_MEM_OFFSET)? };
            buffer.storage.origin = Some(buffer.place.start);
        }
        if buffer.flags.contains(cl::MEM_USE_HOST_PTR) {
            // A sub-buffer's pointer has its origin added already.
            let host: usize = describe(&buffer.mem, ffi::CL_MEM_HOST_PTR)?;
            buffer.storage.host = Some(host);
            buffer.place.start += host.wrapping_sub(buffer.place.start) % Symbol::FULL_ALIGNMENT;
        }
        let (view, capacity) = (View::packed(scalar, shape.into())?, buffer.bytes / scalar.size());
        if view.len() > capacity {
            let (wanted, found) = (view.len() * scalar.size(), buffer.bytes);
            bail!(Argument, "{view} needs {wanted} bytes, but the buffer has {found}");
        }
        Ok(self.tensor(buffer, None, capacity, Arc::new(view)))
    }

    /// A tensor in a new buffer of unspecified contents.
    pub(crate) fn allocate(&self, view: Arc<View>) -> Result<DeviceTensor> {
        let buffer =
            Buffer::new(self, view.byte_reach().end).map_err(|error| error.about(&view))?;
        Ok(self.tensor(buffer, None, view.reach().end, view))
    }

    /// A tensor of `u8` with one axis. Unlike an upload, this does not wait for the queue.
    pub(super) fn tensor_of_bytes(&self, bytes: &[u8]) -> Result<DeviceTensor> {
        let view = Arc::new(View::packed(Scalar::U8, vec![bytes.len()])?);
        Ok(self.tensor(Buffer::with_contents(self, bytes)?, None, bytes.len(), view))
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        let (info, most) = (self.info(), self.info().max_buffer_bytes);
        if bytes as u64 > most {
            bail!(Unsupported, "a buffer of {bytes} bytes is needed, but {info} allows {most}");
        }
        Ok(())
    }

    fn tensor(
        &self,
        buffer: Buffer,
        host: Option<HostMemory>,
        capacity: usize,
        view: Arc<View>,
    ) -> DeviceTensor {
        let (is_exposed, is_constant) = Default::default();
        let memory = Memory { buffer, host, is_exposed, is_constant, device: self.clone() };
        Tensor::from_parts(DeviceMemory(Arc::new(memory)), capacity, view)
    }
}

impl DeviceTensor {
    /// The device that holds the tensor.
    pub fn device(&self) -> &Device {
        &self.memory().0.device
    }

    /// The OpenCL buffer, for commands of the caller's own. The tensor's strides and offset apply.
    pub fn as_mem(&self) -> &Mem {
        self.memory().0.is_exposed.store(true, Ordering::SeqCst);
        &self.buffer().mem
    }

    /// Says that the tensor's whole buffer, and so each view of it, will not change. Launches then
    /// make any packed form of it once, and keep that for as long as the buffer lasts, within
    /// [a limit](Device::set_kept_limit).
    ///
    /// If [`Self::write`] or a launch on this `Device` changes it even so, its forms are made again.
    /// After any other change, such as a command on [`Self::as_mem`], call this again.
    pub fn mark_constant(&self) {
        self.memory().0.is_constant.store(true, Ordering::SeqCst);
        self.device().state().kept.forget(self.buffer());
    }

    pub(super) fn is_constant(&self) -> bool {
        self.memory().0.is_constant.load(Ordering::SeqCst)
    }

    /// Waits as [`Device::wait`] does, and gives a packed copy on the host.
    pub fn read(&self) -> Result<Tensor> {
        let copy = self.read_reach()?;
        self.device().wait()?;
        copy.to_packed()
    }

    /// As [`Self::read`], but the last reference to memory from [`Device::share`] gives that memory
    /// back, with this tensor's strides and no copy.
    pub fn into_host(self) -> Result<Tensor> {
        let Memory { buffer, host: Some(host), is_exposed, device, .. } = &*self.memory().0 else {
            return self.read();
        };
        if Arc::strong_count(&self.memory().0) > 1 || is_exposed.load(Ordering::SeqCst) {
            return self.read();
        }
        // Mapping is what obliges a driver to write back anything that it has cached.
        let (queue, mem, bytes) = (device.queue().as_ptr(), buffer.mem.as_ptr(), buffer.bytes);
        // SAFETY: the mapping is undone at once, and never used.
        unsafe {
            let (mut code, read) = (0, ffi::CL_MAP_READ);
            let map = ffi::clEnqueueMapBuffer(
                queue,
                mem,
                ffi::CL_TRUE,
                read,
                0,
                bytes,
                0,
                null(),
                null_mut(),
                &mut code,
            );
            check(code).and_then(|()| {
                check(ffi::clEnqueueUnmapMemObject(queue, mem, map, 0, null(), null_mut()))
            })
        }
        .map_err(failed_to("map a buffer"))?;
        device.wait()?;
        Ok(Tensor::from_parts(host.clone(), self.capacity(), self.view().clone()))
    }

    /// Overwrites the scalars with those of a host tensor of the same type and shape, after all
    /// that has been launched so far.
    pub fn write(&self, values: &Tensor) -> Result<()> {
        if (self.scalar(), self.shape()) != (values.scalar(), values.shape()) {
            bail!(Data, "cannot write {} into {}", values.view(), self.view());
        }
        let (queue, start) = (self.device().queue(), self.view().byte_reach().start);
        let values = values.to_packed()?;
        // No launch may come in between, to make a form of the old values or to write in the gaps.
        let mut state = self.device().state();
        state.kept.forget(self.buffer());
        if self.is_packed() {
            return self.buffer().write(queue, start, values.as_bytes()?);
        }
        let (mut reach, size) = (self.read_reach()?, self.scalar().size());
        let view = reach.view().clone();
        let bytes = reach.buffer_mut();
        for (position, value) in view.positions().zip(values.as_bytes()?.chunks_exact(size)) {
            bytes[position * size..][..size].copy_from_slice(value);
        }
        self.buffer().write(queue, start, bytes)
    }

    pub(super) fn buffer(&self) -> &Buffer {
        &self.memory().0.buffer
    }

    /// A host tensor with the same strides, and so with a copy of the gaps too.
    fn read_reach(&self) -> Result<Tensor> {
        let mut copy = Tensor::zeroed(self.view().trimmed())?;
        let start = self.view().byte_reach().start;
        self.buffer().read(self.device().queue(), start, copy.buffer_mut())?;
        copy.normalise_bools();
        Ok(copy)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if *self.is_constant.get_mut() {
            self.device.state().kept.forget(&self.buffer);
        }
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.view(), self.device().info())
    }
}

impl Buffer {
    /// Of unspecified contents. OpenCL aligns it for its largest type, which is 128 bytes.
    pub fn new(device: &Device, bytes: usize) -> Result<Self> {
        device.check_size(bytes)?;
        // OpenCL has no empty buffers.
        let bytes = bytes.max(1);
        // SAFETY: no host memory is involved.
        unsafe { Self::create(device, 0, bytes, null_mut()) }
    }

    /// Unlike a write, this does not wait for the queue.
    pub fn with_contents(device: &Device, bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Self::new(device, 0);
        }
        // SAFETY: the driver copies `bytes` before it returns.
        unsafe {
            Self::create(device, ffi::CL_MEM_COPY_HOST_PTR, bytes.len(), bytes.as_ptr().cast_mut())
        }
    }

    /// # Safety
    /// `host` is what `clCreateBuffer` needs for these flags and this size.
    unsafe fn create(device: &Device, flags: u64, bytes: usize, host: *mut u8) -> Result<Self> {
        let (context, all) = (device.context().as_ptr(), flags | ffi::CL_MEM_READ_WRITE);
        // SAFETY: as the caller promises.
        let mem = unsafe {
            create(|status| ffi::clCreateBuffer(context, all, bytes, host.cast(), status))
        };
        let mut buffer = Self::own(mem.map_err(failed_to("allocate a buffer"))?, bytes);
        buffer.storage.host = (flags == ffi::CL_MEM_USE_HOST_PTR).then(|| host.addr());
        Ok(buffer)
    }

    fn own(mem: Handle<Mem>, bytes: usize) -> Self {
        let (place, storage) =
            (Place { allocation: mem.as_ptr().addr(), start: 0 }, Storage::default());
        let (overlays, flags) = (Overlays::default(), cl::MEM_READ_WRITE);
        Self { overlays, mem, id: unique_id(), bytes, place, storage, flags }
    }

    pub fn read(&self, queue: &CommandQueue, start: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the call blocks until the driver has finished with `bytes`.
        unsafe { self.enqueue_read(queue, true, start, bytes.len(), bytes.as_mut_ptr()) }
    }

    /// So many of the first `i32`s of each buffer, for the price of one wait.
    pub fn first_words(queue: &CommandQueue, reads: &[(&Self, usize)]) -> Result<Vec<i32>> {
        // After a failure the driver may yet write the words, so they are then never freed.
        let mut words = ManuallyDrop::new(vec![0i32; reads.iter().map(|it| it.1).sum()]);
        let mut next = words.as_mut_ptr();
        for (position, &(buffer, count)) in reads.iter().enumerate() {
            let is_last = position + 1 == reads.len();
            // SAFETY: the queue is in order, so the wait for the last read is a wait for all.
            unsafe {
                buffer.enqueue_read(queue, is_last, 0, count * size_of::<i32>(), next.cast())?;
                next = next.add(count);
            }
        }
        Ok(ManuallyDrop::into_inner(words))
    }

    /// # Safety
    /// `to` has room for `size` bytes until the read has finished.
    unsafe fn enqueue_read(
        &self,
        queue: &CommandQueue,
        waits: bool,
        start: usize,
        size: usize,
        to: *mut u8,
    ) -> Result<()> {
        if size == 0 {
            return Ok(());
        }
        let (queue, mem, waits, to) = (queue.as_ptr(), self.mem.as_ptr(), waits.into(), to.cast());
        // SAFETY: as the caller promises.
        check(unsafe {
            ffi::clEnqueueReadBuffer(queue, mem, waits, start, size, to, 0, null(), null_mut())
        })
        .map_err(failed_to("read a buffer"))
    }

    /// Copies some of its bytes to the position `at` of another, without waiting.
    pub fn copy(
        &self,
        queue: &CommandQueue,
        bytes: Range<usize>,
        to: &Self,
        at: usize,
    ) -> Result<()> {
        let (queue, from, to) = (queue.as_ptr(), self.mem.as_ptr(), to.mem.as_ptr());
        let (start, size) = (bytes.start, bytes.len());
        // SAFETY: the buffers are live, and the driver checks the range against both.
        check(unsafe {
            ffi::clEnqueueCopyBuffer(queue, from, to, start, at, size, 0, null(), null_mut())
        })
        .map_err(failed_to("copy a buffer"))
    }

    pub fn write(&self, queue: &CommandQueue, start: usize, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let (queue, mem, size, from) =
            (queue.as_ptr(), self.mem.as_ptr(), bytes.len(), bytes.as_ptr().cast());
        // SAFETY: the call blocks until the driver has finished with `bytes`.
        check(unsafe {
            ffi::clEnqueueWriteBuffer(
                queue,
                mem,
                ffi::CL_TRUE,
                start,
                size,
                from,
                0,
                null(),
                null_mut(),
            )
        })
        .map_err(failed_to("write a buffer"))
    }
}

fn describe<T: bytemuck::Pod>(mem: &Mem, request: u32) -> Result<T> {
    // SAFETY: the buffer is live, and `ask` gives room for `size` bytes.
    driver::ask(|size, to, needed| unsafe {
        ffi::clGetMemObjectInfo(mem.as_ptr(), request, size, to, needed)
    })
    .and_then(driver::value)
    .map_err(failed_to("describe a buffer"))
}
