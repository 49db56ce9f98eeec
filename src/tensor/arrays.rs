//! Conversions with `ndarray`.

use ndarray::{ArrayBase, ArrayD, ArrayViewD, Data, Dimension};

use super::{Element, Tensor};
use crate::error::{Result, error};

impl Tensor {
    /// A packed copy of an array or a view of any dimension and strides.
    pub fn from_ndarray<T: Element>(
        array: &ArrayBase<impl Data<Elem = T>, impl Dimension>,
    ) -> Result<Self> {
        let mut tensor = Self::zeros(T::SCALAR, array.shape())?;
        tensor.as_mut_slice()?.iter_mut().zip(array).for_each(|(slot, &value)| *slot = value);
        Ok(tensor)
    }

    /// A view of a packed tensor, without a copy.
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        ArrayViewD::from_shape(self.shape(), self.as_slice()?).map_err(|it| error!(Data, "{it}"))
    }

    /// A copy as an array in the standard layout.
    pub fn to_ndarray<T: Element>(&self) -> Result<ArrayD<T>> {
        Ok(self.to_packed()?.as_ndarray()?.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::{array, s};
    use pretty_assertions::assert_eq;

    #[test]
    fn strided_views_convert_both_ways() {
        let array = array![[1, 2, 3], [4, 5, 6]];
        let tensor = Tensor::from_ndarray(&array.slice(s![..;-1, ..;2])).unwrap();
        assert_eq!(tensor.to_string(), "2x2xi32=[4 6][1 3]");
        assert_eq!(
            tensor.transpose().to_ndarray::<i32>().unwrap(),
            array![[4, 1], [6, 3]].into_dyn()
        );
        assert_eq!(
            tensor.as_ndarray::<i32>().unwrap().as_ptr(),
            tensor.as_slice().unwrap().as_ptr()
        );
    }
}
