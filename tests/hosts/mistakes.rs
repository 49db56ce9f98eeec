//! Each call here must fail to compile.

mod kernels;

use quern::TensorOf;

fn mistakes(kernels: &kernels::Kernels, floats: &TensorOf<f32>, integers: &TensorOf<i32>) {
    let _wrong_element = kernels.matmul(floats, integers);
    let _missing_argument = kernels.every(integers);
}

fn main() {}
