"""What mypy must make of a generated module. An ignore that is not needed is an error too."""

from typing import assert_type

import kernels
import numpy as np
import pyopencl.array as cla
from numpy.typing import NDArray


def calls(floats: NDArray[np.float32], integers: NDArray[np.int32], on_device: cla.Array) -> None:
    assert_type(kernels.matmul(floats, floats), NDArray[np.float32])
    assert_type(kernels.matmul(on_device, on_device), cla.Array)
    assert_type(kernels.range_(integers), tuple[NDArray[np.int32], NDArray[np.int32]])
    kernels.matmul(floats, integers)  # type: ignore[arg-type]
    kernels.every(integers)  # type: ignore[call-overload]
