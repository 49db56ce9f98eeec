//! Tensors and images whose element type is part of their Rust type, as generated bindings take.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, RangeBounds};

use super::{Argument, Device, DeviceTensor, Image};
use crate::error::{Result, bail};
use crate::tensor::{Element, Stored, Tensor};
use crate::types::{ImageKind, Scalar};

/// A [`DeviceTensor`] that is known to hold `T`s. The lanes of vectors, or the bytes of structs,
/// are its last axis.
///
/// It has every method of a [`DeviceTensor`], and its views hold `T`s too.
///
/// ```no_run
/// use quern::{Device, TensorOf};
///
/// let matrix = TensorOf::from_slice(&Device::open()?, [2, 2], &[1, 2, 3, 4])?;
/// let transposed: TensorOf<i32> = matrix.transpose();
/// assert_eq!(transposed.to_vec()?, [1, 3, 2, 4]);
/// # Ok::<(), quern::Error>(())
/// ```
#[derive(Clone)]
pub struct TensorOf<T>(DeviceTensor, PhantomData<T>);

/// An [`Image`] that kernels are known to read and write as `T`: `f32`, `i32` or `u32`.
#[derive(Clone)]
pub struct ImageOf<T>(Image, PhantomData<T>);

impl DeviceTensor {
    /// The same tensor, if it holds `T`s.
    pub fn typed<T: Element>(self) -> Result<TensorOf<T>> {
        if self.scalar() != T::SCALAR {
            bail!(Argument, "expected a tensor of {}, found {}", T::SCALAR, self.view());
        }
        Ok(TensorOf(self, PhantomData))
    }

    /// The same tensor, if it holds `u8` and its last axis has room for just one `T`.
    pub fn structs<T: Stored>(self) -> Result<TensorOf<T>> {
        if (self.scalar(), self.shape().last()) != (Scalar::U8, Some(&T::BYTES)) {
            let (size, found) = (T::BYTES, self.view());
            bail!(Argument, "expected a tensor of u8 with a last axis of {size}, found {found}");
        }
        Ok(TensorOf(self, PhantomData))
    }
}

impl Image {
    /// The same image, if kernels read and write it as `T`.
    pub fn typed<T: Element>(self) -> Result<ImageOf<T>> {
        if self.0.element != T::SCALAR {
            bail!(Argument, "expected an image of {}, found {self:?}", T::SCALAR);
        }
        Ok(ImageOf(self, PhantomData))
    }
}

impl<T: Element> TensorOf<T> {
    /// Copies values, in row-major order, to the device.
    pub fn from_slice(device: &Device, shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        device.upload(&Tensor::from_slice(shape, values)?)?.typed()
    }

    /// A tensor of zeros on the device.
    pub fn zeros(device: &Device, shape: impl Into<Vec<usize>>) -> Result<Self> {
        device.zeros(T::SCALAR, shape)?.typed()
    }

    /// Waits as [`Device::wait`] does, and gives the values in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.read()?.to_vec()
    }

    /// As [`DeviceTensor::into_host`].
    pub fn into_host(self) -> Result<Tensor> {
        self.0.into_host()
    }
}

impl<T: Stored> TensorOf<T> {
    /// Copies structs, in row-major order, to the device. `shape` has no axis for their bytes.
    pub fn from_structs(
        device: &Device,
        shape: impl Into<Vec<usize>>,
        values: &[T],
    ) -> Result<Self> {
        let shape = shape.into();
        let mut tensor = Tensor::zeros(Scalar::U8, [&shape[..], &[T::BYTES]].concat())?;
        if tensor.len() != values.len() * T::BYTES {
            let (wanted, found) = (shape.iter().product::<usize>(), values.len());
            bail!(Data, "the shape {shape:?} needs {wanted} structs, found {found}");
        }
        let bytes = tensor.buffer_mut();
        values.iter().enumerate().for_each(|(i, value)| value.store(&mut bytes[i * T::BYTES..]));
        device.upload(&tensor)?.structs()
    }

    /// Waits as [`Device::wait`] does, and gives the structs in row-major order.
    pub fn to_structs(&self) -> Result<Vec<T>> {
        // A view may have cut or moved the axis of the bytes.
        let tensor = self.0.clone().structs::<T>()?.read()?;
        Ok(tensor.as_bytes()?.chunks_exact(T::BYTES.max(1)).map(T::load).collect())
    }
}

macro_rules! views {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`Tensor::", stringify!($name), "`].")]
        pub fn $name(&self, $($parameter: $type),*) -> Result<Self> {
            Ok(Self(self.0.$name($($parameter),*)?, PhantomData))
        }
    )*};
}

/// Views, none of which changes the type of the scalars.
impl<T> TensorOf<T> {
    views! {
        slice(axis: usize, range: impl RangeBounds<usize>);
        step_by(axis: usize, step: isize);
        select(axis: usize, index: usize);
        permute(axes: &[usize]);
        broadcast(shape: impl Into<Vec<usize>>);
        reshape(shape: impl Into<Vec<usize>>);
        with_strides(shape: impl Into<Vec<usize>>, strides: impl Into<Vec<isize>>, offset: usize);
        with_layout(layout: &str);
        to_layout(layout: &str);
    }

    /// As [`Tensor::transpose`].
    #[must_use]
    pub fn transpose(&self) -> Self {
        Self(self.0.transpose(), PhantomData)
    }
}

impl<T: Element> ImageOf<T> {
    /// Copies an array to the device, as [`Device::image`] does.
    pub fn new(device: &Device, kind: ImageKind, array: &Tensor) -> Result<Self> {
        device.image(kind, T::SCALAR, array)?.typed()
    }
}

macro_rules! stands_for {
    ($typed:ident, $untyped:ty) => {
        impl<T> Deref for $typed<T> {
            type Target = $untyped;

            fn deref(&self) -> &$untyped {
                &self.0
            }
        }

        impl<T> From<$typed<T>> for $untyped {
            fn from(typed: $typed<T>) -> Self {
                typed.0
            }
        }

        impl<'a, T> From<&'a $typed<T>> for Argument<'a> {
            fn from(typed: &'a $typed<T>) -> Self {
                Self::from(&typed.0)
            }
        }

        impl<T> fmt::Debug for $typed<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

stands_for!(TensorOf, DeviceTensor);
stands_for!(ImageOf, Image);
