//! A buffer seen as an image, which some devices read faster.

use std::ptr::null_mut;
use std::sync::OnceLock;

use ocl::core::Mem;
use ocl::ffi;

use super::buffer::Buffer;
use super::driver::{Handle, create};
use super::info::query;
use super::{Device, unique_id};
use crate::error::{Result, bail, error};
use crate::types::Scalar;

const CHANNELS: [(Scalar, u32); 3] = [
    (Scalar::U8, ffi::CL_UNSIGNED_INT8),
    (Scalar::U16, ffi::CL_UNSIGNED_INT16),
    (Scalar::U32, ffi::CL_UNSIGNED_INT32),
];

/// For each type of channel, what came of asking for the image.
#[derive(Default)]
pub struct Overlays([OnceLock<Option<Overlay>>; CHANNELS.len()]);

pub struct Overlay {
    pub mem: Handle<Mem>,
    pub id: u64,
}

impl Buffer {
    /// All of it, as texels of four such channels. Another variant may do without.
    pub fn texels(&self, device: &Device, channel: Scalar) -> Result<&Overlay> {
        let Some(position) = CHANNELS.iter().position(|(scalar, _)| *scalar == channel) else {
            bail!(Program, "the signature has texels of {channel}");
        };
        let make = || self.overlay(device, self.bytes / (4 * channel.size()), CHANNELS[position].1);
        self.overlays.0[position].get_or_init(make).as_ref().ok_or_else(|| {
            error!(Unsupported, "{} cannot read {} bytes as an image", device.info(), self.bytes)
        })
    }

    fn overlay(&self, device: &Device, width: usize, channel: u32) -> Option<Overlay> {
        let most: usize = query(device.info().id, ffi::CL_DEVICE_IMAGE_MAX_BUFFER_SIZE).ok()?;
        if !(1..=most).contains(&width) {
            return None;
        }
        let format = ffi::cl_image_format {
            image_channel_order: ffi::CL_RGBA,
            image_channel_data_type: channel,
        };
        let shape = ffi::cl_image_desc {
            image_type: ffi::CL_MEM_OBJECT_IMAGE1D_BUFFER,
            image_width: width,
            buffer: self.mem.as_ptr(),
            // SAFETY: the other fields are numbers.
            ..unsafe { std::mem::zeroed() }
        };
        let (context, flags) = (device.context().as_ptr(), ffi::CL_MEM_READ_ONLY);
        // SAFETY: the buffer holds that many texels, and outlives the image.
        let mem = unsafe {
            create(|status| ffi::clCreateImage(context, flags, &format, &shape, null_mut(), status))
        };
        Some(Overlay { mem: mem.ok()?, id: unique_id() })
    }
}
