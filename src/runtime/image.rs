//! Images in a device's memory.

use std::fmt;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use ocl::core::{self as cl, ImageChannelDataType, Mem, MemObjectType};
use ocl::ffi;

use super::driver::{Handle, check, create, failed_to};
use super::info::query;
use super::{Device, unique_id};
use crate::error::{Result, bail};
use crate::plan::{self, Place};
use crate::tensor::Tensor;
use crate::types::{ImageKind, Scalar, View};

const ORIGIN: &[usize; 3] = &[0; 3];

/// An image that stays on a device between launches. Clones are the same image.
#[derive(Clone)]
pub struct Image(pub(super) Arc<Texels>);

pub(super) struct Texels {
    pub mem: Handle<Mem>,
    pub id: u64,
    pub kind: ImageKind,
    /// What kernels read the texels as.
    pub element: Scalar,
    /// The array that the image stands for, which may have fewer than its four channels.
    pub view: Arc<View>,
    pub device: Device,
}

impl Device {
    /// Copies an array to the device, as an image that kernels read as `element`: `f32`, `i32` or
    /// `u32`.
    ///
    /// The array has the image's axes and then one of 1 to 4 channels, or none for one channel.
    /// Missing colours are zero and a missing alpha is opaque. In an `f32` image, `u8` and `u16`
    /// stand for 0 to 1.
    pub fn image(&self, kind: ImageKind, element: Scalar, array: &Tensor) -> Result<Image> {
        let view = View::packed(array.scalar(), array.shape().to_vec())?;
        let image = self.allocate_image(kind, element, Arc::new(view))?;
        image.write(array)?;
        Ok(image)
    }

    /// An image of unspecified contents.
    pub(crate) fn allocate_image(
        &self,
        kind: ImageKind,
        element: Scalar,
        view: Arc<View>,
    ) -> Result<Image> {
        plan::check_image(kind, element, &view)?;
        let info = self.info();
        if !info.images {
            bail!(Unsupported, "{info} lacks images");
        }
        let (object, limits) = geometry(kind);
        for (axis, (&extent, &limit)) in view.shape.iter().zip(limits).enumerate() {
            let most: usize = query(info.id, limit).map_err(failed_to("describe a device"))?;
            let kind = kind.name();
            if extent > most {
                bail!(
                    Unsupported,
                    "axis {axis} of an {kind} is {extent}, but {info} allows {most}"
                );
            }
        }
        let [width, second, third] = region(kind, &view);
        let (height, depth, layers) = match kind {
            ImageKind::Image1dArray => (1, 1, second),
            ImageKind::Image2dArray => (second, 1, third),
            _ => (second, third, 1),
        };
        let shape = cl::ImageDescriptor::new(object, width, height, depth, layers, 0, 0, None);
        let format =
            cl::ImageFormat::new(cl::ImageChannelOrder::Rgba, channel(element, view.scalar));
        let (context, flags) = (self.context().as_ptr(), ffi::CL_MEM_READ_WRITE);
        let (format, shape) = (format.to_raw(), shape.to_raw());
        // SAFETY: no host memory is involved.
        let mem = unsafe {
            create(|status| ffi::clCreateImage(context, flags, &format, &shape, null_mut(), status))
        };
        let mem = mem.map_err(failed_to(&format!("create an {} of {view}", kind.name())))?;
        let device = self.clone();
        Ok(Image(Arc::new(Texels { mem, id: unique_id(), kind, element, view, device })))
    }
}

impl Image {
    /// The shape of the array that the image was made from, channels included.
    pub fn shape(&self) -> &[usize] {
        &self.0.view.shape
    }

    /// Waits as [`Device::wait`] does, and gives a copy on the host, of [`Self::shape`].
    pub fn read(&self) -> Result<Tensor> {
        let Texels { mem, kind, view, device, .. } = &*self.0;
        let mut texels = Tensor::zeros(view.scalar, [&view.shape[..kind.rank()], &[4]].concat())?;
        if !view.is_empty() {
            let (queue, mem, all) = (device.queue().as_ptr(), mem.as_ptr(), region(*kind, view));
            let (origin, all, to) =
                (ORIGIN.as_ptr(), all.as_ptr(), texels.buffer_mut().as_mut_ptr().cast());
            // SAFETY: `texels` holds the whole region, and the call blocks.
            check(unsafe {
                ffi::clEnqueueReadImage(
                    queue,
                    mem,
                    ffi::CL_TRUE,
                    origin,
                    all,
                    0,
                    0,
                    to,
                    0,
                    null(),
                    null_mut(),
                )
            })
            .map_err(failed_to("read an image"))?;
        }
        device.wait()?;
        texels.narrow_rgba(&view.shape)
    }

    /// Overwrites the image with an array of the type and shape that it was made from, after all
    /// that has been launched so far.
    pub fn write(&self, array: &Tensor) -> Result<()> {
        let Texels { mem, kind, view, device, .. } = &*self.0;
        if (view.scalar, self.shape()) != (array.scalar(), array.shape()) {
            bail!(Data, "cannot write {} into an image of {view}", array.view());
        }
        // An empty image has one texel in place of each missing row, and sampling gives zeros.
        let all = region(*kind, view);
        let texels = match view.is_empty() {
            true => Tensor::zeros(view.scalar, [all.iter().product(), 4])?,
            false => array.to_rgba(kind.rank())?,
        };
        let (queue, mem) = (device.queue().as_ptr(), mem.as_ptr());
        let (origin, all, from) =
            (ORIGIN.as_ptr(), all.as_ptr(), texels.as_bytes()?.as_ptr().cast());
        // SAFETY: `texels` holds the whole region, and the call blocks.
        check(unsafe {
            ffi::clEnqueueWriteImage(
                queue,
                mem,
                ffi::CL_TRUE,
                origin,
                all,
                0,
                0,
                from,
                0,
                null(),
                null_mut(),
            )
        })
        .map_err(failed_to("write an image"))
    }

    pub(super) fn place(&self) -> Place {
        Place { allocation: self.0.mem.as_ptr().addr(), start: 0 }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Texels { kind, element, view, device, .. } = &*self.0;
        write!(f, "{}<{element}> of {view} on {}", kind.name(), device.info())
    }
}

/// The extents, innermost first. OpenCL has no empty images.
fn region(kind: ImageKind, view: &View) -> [usize; 3] {
    let mut extents = view.shape[..kind.rank()].iter().rev();
    [(); 3].map(|()| extents.next().map_or(1, |&extent| extent.max(1)))
}

/// OpenCL's name for the kind, and the query for the limit of each axis, outermost first.
fn geometry(kind: ImageKind) -> (MemObjectType, &'static [u32]) {
    use ffi::{
        CL_DEVICE_IMAGE_MAX_ARRAY_SIZE as LAYERS, CL_DEVICE_IMAGE2D_MAX_HEIGHT as HEIGHT,
        CL_DEVICE_IMAGE2D_MAX_WIDTH as WIDTH, CL_DEVICE_IMAGE3D_MAX_DEPTH as DEPTH_3D,
        CL_DEVICE_IMAGE3D_MAX_HEIGHT as HEIGHT_3D, CL_DEVICE_IMAGE3D_MAX_WIDTH as WIDTH_3D,
    };
    match kind {
        ImageKind::Image1d => (MemObjectType::Image1d, &[WIDTH]),
        ImageKind::Image1dArray => (MemObjectType::Image1dArray, &[LAYERS, WIDTH]),
        ImageKind::Image2d => (MemObjectType::Image2d, &[HEIGHT, WIDTH]),
        ImageKind::Image2dArray => (MemObjectType::Image2dArray, &[LAYERS, HEIGHT, WIDTH]),
        ImageKind::Image3d => (MemObjectType::Image3d, &[DEPTH_3D, HEIGHT_3D, WIDTH_3D]),
    }
}

/// The format for a pair of types that [`plan::check_image`] accepts.
fn channel(element: Scalar, stored: Scalar) -> ImageChannelDataType {
    use ImageChannelDataType::*;
    match (element, stored) {
        (Scalar::F32, Scalar::U8) => UnormInt8,
        (Scalar::F32, Scalar::U16) => UnormInt16,
        (_, Scalar::F16) => HalfFloat,
        (_, Scalar::I8) => SignedInt8,
        (_, Scalar::I16) => SignedInt16,
        (_, Scalar::I32) => SignedInt32,
        (_, Scalar::U8) => UnsignedInt8,
        (_, Scalar::U16) => UnsignedInt16,
        (_, Scalar::U32) => UnsignedInt32,
        _ => Float,
    }
}
