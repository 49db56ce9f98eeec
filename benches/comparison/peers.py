"""The other ways to run the classic workloads on the same device."""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from .timing import Timer, timer
from .workload import BENCHES, Array, Workload

Prepared = tuple[Callable[[], object], Array]
"""Something to time, and what it gave."""
Launch = tuple[tuple[int, ...], tuple[int, ...] | None, Sequence[Any]]
"""The global size, the local size and the arguments."""


@cache
def context() -> cl.Context:
    """On the device that Quern takes: a GPU, or else the first.

    It is held here, since on Intel's runtime a queue does not keep its context alive.
    """
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    return cl.Context([min(devices, key=lambda it: not it.type & cl.device_type.GPU)])


@cache
def queue() -> cl.CommandQueue:
    return cl.CommandQueue(context())


def upload(array: Array) -> cl.Buffer:
    return cl.Buffer(context(), cl.mem_flags.COPY_HOST_PTR, hostbuf=array)


def zeros(count: int) -> cl.Buffer:
    return upload(np.zeros(count, np.float32))


def download(buffer: cl.Buffer) -> Array:
    host = np.empty(buffer.size // 4, np.float32)
    cl.enqueue_copy(queue(), host, buffer)
    return host


def launcher(file: str, name: str, launches: Sequence[Launch]) -> Callable[[], None]:
    program = cl.Program(context(), (BENCHES / "peers" / file).read_text()).build()
    kernel = cl.Kernel(program, name)

    def run() -> None:
        for size, group, arguments in launches:
            kernel(queue(), size, group, *arguments)
        queue().finish()

    return run


def opencl_c(file: str, workload: Workload) -> Prepared:
    inputs, out, i = list(map(upload, workload.arrays)), zeros(workload.expected.size), np.int32
    # The arguments after the buffers, then the global size in `plain.cl` and in `tuned_cpu.cl`.
    table: dict[str, tuple[list[int], tuple[int, ...], tuple[int, ...]]] = {
        "saxpy": ([], (1 << 24,), (4096,)),
        "transpose": ([4096, 4096], (4096, 4096), (64, 64)),
        "matvec": ([4096], (4096,), (1024,)),
        "matmul": ([1024, 1024], (1024, 1024), (64,)),
        "conv3x3": ([56, 56, 64, 64], (64, 56, 56), (4, 56)),
        "softmax": ([1024], (4096,), (4096,)),
        "blur5x5": ([2048, 2048], (2048, 2048), (2048,)),
    }
    is_plain = file == "plain.cl"
    launches: list[Launch]
    if workload.kernel == "total":
        shares, group, lanes = zeros(256), 256 if is_plain else 1, 1 if is_plain else 8
        count = 1 << 24 if is_plain else (1 << 24) // 256 // lanes
        launches = [
            ((256 * group,), (group,), (*inputs, i(count), shares)),
            ((group,), (group,), (shares, i(256 // lanes), out)),
        ]
    else:
        sizes, plain, tuned = table[workload.kernel]
        scalars = [
            np.float32(value) for value in workload.inputs.values() if isinstance(value, str)
        ]
        arguments = (*scalars, *inputs, out, *map(i, sizes))
        launches = [(plain, None, arguments) if is_plain else (tuned, (1,) * len(tuned), arguments)]
    run = launcher(file, workload.kernel, launches)
    run()
    return run, download(out)


def clblast(workload: Workload) -> Prepared | None:
    library, n, f = ctypes.CDLL("libclblast.so.1"), ctypes.c_size_t, ctypes.c_float
    buffers = [*map(upload, workload.arrays), zeros(workload.expected.size)]

    def matrix(position: int, stride: int) -> tuple[object, ...]:
        return ctypes.c_void_p(buffers[position].int_ptr), n(0), n(stride)

    row_major, as_is, turned, big, small = 101, 111, 112, n(4096), n(1024)
    calls = {
        "saxpy": ("Saxpy", n(1 << 24), f(2), *matrix(0, 1), *matrix(1, 1)),
        "total": ("Ssum", n(1 << 24), *matrix(-1, 1)[:2], *matrix(0, 1)),
        "transpose": (
            *("Somatcopy", row_major, turned, big, big, f(1)),
            *(*matrix(0, 4096), *matrix(-1, 4096)),
        ),
        "matvec": (
            *("Sgemv", row_major, as_is, big, big, f(1)),
            *(*matrix(0, 4096), *matrix(1, 1), f(0), *matrix(-1, 1)),
        ),
        "matmul": (
            *("Sgemm", row_major, as_is, as_is, small, small, small, f(1)),
            *(*matrix(0, 1024), *matrix(1, 1024), f(0), *matrix(-1, 1024)),
        ),
    }
    if workload.kernel not in calls:
        return None
    routine, *arguments = calls[workload.kernel]

    def run() -> cl.Buffer:
        handle = ctypes.byref(ctypes.c_void_p(queue().int_ptr))
        if status := getattr(library, f"CLBlast{routine}")(*arguments, handle, None):
            raise RuntimeError(f"CLBlast{routine} gave status {status}")
        queue().finish()
        return buffers[1 if workload.kernel == "saxpy" else -1]

    return run, download(run())


def tinygrad(workload: Workload) -> Prepared:
    os.environ.update(DEV="CL", BEAM=os.environ.get("BEAM", "2"))
    from tinygrad import Device, Tensor, TinyJit

    def blur(x: Any) -> Any:
        padded = x.reshape(1, 1, *x.shape).pad((2, 2, 2, 2), mode="replicate")
        return padded.avg_pool2d(5, stride=1).reshape(x.shape)

    def convolve(x: Any, w: Any) -> Any:
        return x.permute(0, 3, 1, 2).conv2d(w.permute(3, 2, 0, 1), padding=1).permute(0, 2, 3, 1)

    formulas: dict[str, Callable[..., Any]] = {
        "saxpy": lambda x, y: 2 * x + y,
        "total": lambda x: x.sum().reshape(1),
        "transpose": lambda x: x.T,
        "matvec": lambda x, y: x @ y,
        "matmul": lambda x, y: x @ y,
        "conv3x3": convolve,
        "softmax": lambda x: x.softmax(1),
        "blur5x5": blur,
    }
    tensors = [Tensor(array).realize() for array in workload.arrays]
    step = TinyJit(lambda *inputs: formulas[workload.kernel](*inputs).contiguous().realize())

    def run() -> Any:
        result = step(*tensors)
        Device["CL"].synchronize()
        return result

    # The third call is the first that replays the captured kernels.
    return run, [run() for _ in range(3)][-1].numpy()


def openblas(workload: Workload) -> Prepared | None:
    """Not OpenCL: on a CPU device, it marks the limit for a matrix product."""
    if workload.kernel != "matmul":
        return None
    return partial(np.matmul, *workload.arrays), np.matmul(*workload.arrays)


PEERS: dict[str, Callable[[Workload], Prepared | None]] = {
    "plain": partial(opencl_c, "plain.cl"),
    "hand": partial(opencl_c, "tuned_cpu.cl"),
    "clblast": clblast,
    "tinygrad": tinygrad,
    "openblas": openblas,
}


def peer_timers(names: Sequence[str], workload: Workload) -> dict[str, Timer]:
    """A timer for each of these peers that has the workload."""
    timers = {}
    for name in names:
        if prepared := PEERS[name](workload):
            run, result = prepared
            workload.verify(result, name)
            timers[name] = timer(run)
    return timers


COPIED_BYTES, MULTIPLY_ADD_OPERATIONS = 2 << 26, 64 * 12 * 65536 * 8 * 2


def limit_timers() -> dict[str, Timer]:
    """Timers for moving `COPIED_BYTES` and for doing `MULTIPLY_ADD_OPERATIONS`."""
    source = upload(np.ones(1 << 24, np.float32))
    launches: dict[str, Launch] = {
        "copy": ((512,), (1,), (source, zeros(1 << 24))),
        "multiply_add": ((64,), (1,), (np.float32(0.5), zeros(64 * 8))),
    }
    return {name: timer(launcher("limits.cl", name, [launch])) for name, launch in launches.items()}
