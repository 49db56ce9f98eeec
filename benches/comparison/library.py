"""Workloads of the standard library, each with the call that a Python programmer would make."""

from collections.abc import Callable

import numpy as np
import scipy.fft

from .workload import Array, Workload, floats, integers

Contest = tuple[Workload, Callable[[], object]]


def sort() -> Contest:
    x = integers(np.uint32, 0, 2**32, 2**24)
    workload = Workload("library.qn", "sorted", {"x": x}, "y", np.sort)
    return workload, lambda: np.sort(x, kind="stable")


def fft() -> Contest:
    def spectra(x: Array) -> Array:
        return np.fft.fft(x.view(np.complex128)[..., 0]).view(np.float64)

    x = floats(1024, 4096, 2) - 0.5
    workload = Workload("library.qn", "spectra", {"x": x}, "y", spectra)
    return workload, lambda: scipy.fft.fft(x.view(np.complex64)[..., 0], workers=-1)


LIBRARY = {"sort": sort, "fft": fft}
