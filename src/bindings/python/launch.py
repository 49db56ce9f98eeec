"""Running an entry point. Its steps are walked twice: to find every error, and then to launch."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import os
import threading
import warnings
from collections import abc
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

from .arguments import _I32_MAX, _element
from .binding import _Binding, _place
from .errors import ArgumentError, FaultError, UnsupportedError
from .formulas import _Json, _Names, _Tensor, _text
from .transfer import _Memory, _new_buffer, _place_image, _place_tensor

_FAULT_WORDS = 3
# The key of the fault record among a call's operands, which no name can be.
_FAULT_RECORD = ""


@functools.cache
def default_queue() -> cl.CommandQueue:
    """The queue for calls that name none and have no PyOpenCL array.

    QUERN_DEVICE chooses its device as it does for `quern run`. A GPU is preferred.
    """
    try:
        installed = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as cause:
        raise UnsupportedError(f"no OpenCL device is installed: {cause}") from None
    wanted = os.environ.get("QUERN_DEVICE", "").strip().lower()
    # A large number is more likely part of a name, such as 4090.
    if wanted.isdecimal() and int(wanted) < 100:
        devices = installed[int(wanted) :][:1]
    elif wanted in ("cpu", "gpu"):
        devices = [it for it in installed if it.type & getattr(cl.device_type, wanted.upper())]
    else:
        devices = [
            it for it in installed if wanted in f"{it.name} {it.platform.name} {it.version}".lower()
        ]
    if not devices:
        raise UnsupportedError(f"no OpenCL device is {f'`{wanted}`' if wanted else 'installed'}")
    gpus = [it for it in devices if it.type & cl.device_type.GPU]
    device = min(gpus, key=lambda it: it.host_unified_memory, default=devices[0])
    return cl.CommandQueue(_context_of(device))


@functools.cache
def _context_of(device: cl.Device) -> cl.Context:
    """The cache keeps it alive, which on some drivers its queue does not."""
    return cl.Context([device])


@dataclasses.dataclass
class _Launch:
    kernel: cl.Kernel
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    # A number, or the name of an operand.
    arguments: list[Any]


class _Build:
    """A program as scheduled for one target, and the kernels that drivers have built of it."""

    def __init__(self, signature: str, sources: dict[str, str], messages: dict[str, list[str]]):
        self.signature: _Json = json.loads(signature)
        self.entries = {entry["name"]: entry for entry in self.signature["entries"]}
        self.messages = messages
        # Setting a kernel's arguments and launching it must not be interrupted.
        self.lock = threading.RLock()
        self._sources = sources
        self._kernels: dict[tuple[cl.Context, cl.Device, str], cl.Kernel] = {}

    def kernel(self, queue: cl.CommandQueue, entry: str, function: str) -> cl.Kernel:
        context, device = queue.context, queue.device
        with self.lock:
            if (context, device, function) not in self._kernels:
                program = cl.Program(context, self._sources[function])
                # Some drivers fill the log of a build that succeeds.
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    program.build(self._options(device, entry), [device])
                self._kernels[context, device, function] = cl.Kernel(program, function)
            return self._kernels[context, device, function]

    def _options(self, device: cl.Device, entry: str) -> list[str]:
        language = "1.2"
        # Drivers declare the sub-group functions only for their newest language.
        if "cl_khr_subgroups" in self.entries[entry]["extensions"]:
            language = {"OpenCL 2": "2.0", "OpenCL 3": "3.0"}.get(device.version[:8], language)
        options = [f"-cl-std=CL{language}", "-w"]
        if language == "1.2":
            # Without the macro, PoCL 7.1 declares no image functions in this version.
            options.append("-D__opencl_c_images=1")
        can_round = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        if self.signature["float"] == "strict" and can_round:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if self.signature["float"] == "fast":
            options.append("-cl-mad-enable")
        return options


class _Walk:
    """Chooses each stage's variant, and evaluates its dispatches."""

    def __init__(self, build: _Build, queue: cl.CommandQueue, entry: str, names: _Names) -> None:
        self.scratch_bytes: dict[str, int] = {}
        # For each tensor that has been swapped, the one whose buffer it now has.
        self._swapped: dict[str, str] = {}
        self._build, self._queue, self._entry, self._names = build, queue, entry, names

    def launches(self, steps: _Json) -> abc.Iterator[_Launch]:
        names = self._names
        for step in steps:
            if step["step"] == "allocate":
                self._allocate(step)
            elif step["step"] == "swap":
                (a, b), swapped = step["tensors"], self._swapped
                swapped[a], swapped[b] = swapped.get(b, b), swapped.get(a, a)
            elif step["step"] == "stage":
                try:
                    yield from self._stage(step)
                except (ArgumentError, UnsupportedError) as error:
                    raise type(error)(f"{_place(step['location'])}: {error}") from None
            else:
                lead, variable = "in a stage loop's range, ", step["variable"]
                shadowed = names.get(variable, 0)
                for value in range(*(names.demand(step[it], 32, lead) for it in ("start", "end"))):
                    names[variable] = value
                    yield from self.launches(step["steps"])
                names[variable] = shadowed

    def _allocate(self, scratch: _Json) -> None:
        name, (dtype, lanes) = scratch["name"], _element(scratch)
        extents = [self._names.extent(name, formula) for formula in scratch["extents"]]
        self._names.describe(name, _Tensor(extents), lanes)
        size = math.prod(extents) * lanes * dtype.itemsize
        self.scratch_bytes[name] = max(size, self.scratch_bytes.get(name, 0))

    def _stage(self, stage: _Json) -> list[_Launch]:
        for size in stage["sizes"]:
            self._names.demand(size, 32, "in a stage's size, ")
        *special, general = stage["variants"]
        for variant in special:
            if all(map(self._names.holds, variant["conditions"])):
                try:
                    return list(self._variant(variant))
                except UnsupportedError:
                    continue
        return list(self._variant(general))

    def _variant(self, variant: _Json) -> abc.Iterator[_Launch]:
        for scratch in variant["scratch"]:
            self._allocate(scratch)
        for dispatch in variant["dispatches"]:
            sizes = [self._names.demand(it, 64, "in a launch size, ") for it in dispatch["global"]]
            if min(sizes) > 0:
                kernel = self._admit(dispatch)
                arguments = [self._argument(argument) for argument in dispatch["arguments"]]
                yield _Launch(
                    kernel, tuple(sizes), tuple(dispatch["local"] or ()) or None, arguments
                )

    def _admit(self, dispatch: _Json) -> cl.Kernel:
        device, local = self._queue.device, dispatch["local"] or [1]
        if dispatch["local_bytes"] > device.local_mem_size:
            raise UnsupportedError(
                f"`{self._entry}` needs {dispatch['local_bytes']} bytes of local memory, "
                f"but the device has {device.local_mem_size}"
            )
        if all(size <= most for size, most in zip(local, device.max_work_item_sizes, strict=False)):
            kernel = self._build.kernel(self._queue, self._entry, dispatch["function"])
            largest = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
            if math.prod(local) <= largest:
                return kernel
        raise UnsupportedError(
            f"`{self._entry}` needs work-groups of {math.prod(local)} items, "
            "which the device cannot run"
        )

    def _argument(self, argument: _Json) -> Any:
        if argument["source"] != "formula":
            name = argument.get("name", _FAULT_RECORD)
            return self._swapped.get(name, name)
        value = self._names.demand(argument["formula"], 64, "in a kernel argument, ")
        if argument["scalar"] == "i64":
            return np.int64(value)
        if not -_I32_MAX - 1 <= value <= _I32_MAX:
            raise ArgumentError(
                f"`{_text(argument['formula'])}` is {value}, which overflows an i32"
            )
        return np.int32(value)


def _choose_queue(queue: cl.CommandQueue | None, on_device: dict[str, Any]) -> cl.CommandQueue:
    for name, argument in on_device.items():
        queue = queue or getattr(argument, "queue", None) or cl.CommandQueue(argument.context)
        if argument.context != queue.context:
            raise ArgumentError(f"`{name}` belongs to another context")
    return queue or default_queue()


def _call(builds: list[_Build], name: str, queue: cl.CommandQueue | None, *arguments: Any) -> Any:
    """Runs an entry point, and gives the one argument that it writes, or a tuple of them."""
    binding = _Binding(builds[0].entries[name], arguments)
    parameters = builds[0].entries[name]["parameters"]
    given = {it["name"]: argument for it, argument in zip(parameters, arguments, strict=True)}
    on_device = {key: it for key, it in given.items() if isinstance(it, (cla.Array, cl.Image))}
    queue = _choose_queue(queue, on_device)
    target = "gpu" if queue.device.type & cl.device_type.GPU else "cpu"
    build = next((it for it in builds if it.signature["profile"] == target), builds[0])
    entry = build.entries[name]
    offered = queue.device.extensions.split()
    if "cl_intel_subgroups" in offered:
        offered.append("cl_khr_subgroups")
    for extension in entry["extensions"]:
        if extension not in offered:
            raise UnsupportedError(f"`{name}` needs {extension}, which the device lacks")
    walk = _Walk(build, queue, name, binding.names)
    can_fault = False
    for launch in walk.launches(entry["steps"]):
        can_fault |= any(it is _FAULT_RECORD for it in launch.arguments)

    operands: dict[str, Any] = {
        key: _new_buffer(queue.context, size) for key, size in walk.scratch_bytes.items()
    }
    written: list[_Memory] = []
    for parameter in parameters:
        key = parameter["name"]
        if parameter["kind"] == "value":
            operands[key] = binding.values[key]
        elif parameter["kind"] == "sampler":
            operands[key] = cl.Sampler(queue.context, *binding.values[key])
        else:
            place = _place_image if parameter["kind"] == "image" else _place_tensor
            extents = binding.tensors[key].extents
            memory = place(queue, parameter, given[key], extents, bool(on_device))
            operands[key] = memory.handle
            written += [memory] * (parameter["direction"] != "in")
    record = np.zeros(_FAULT_WORDS, np.int32)
    if can_fault:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        operands[_FAULT_RECORD] = cl.Buffer(queue.context, flags, hostbuf=record)

    # Each launch waits for the one before, so the queue need not be in order.
    events = [event for it in on_device.values() for event in getattr(it, "events", ())]
    for launch in walk.launches(entry["steps"]):
        values = [operands[it] if isinstance(it, str) else it for it in launch.arguments]
        with build.lock:
            launch.kernel.set_args(*values)
            event = cl.enqueue_nd_range_kernel(
                queue, launch.kernel, launch.global_size, launch.local_size, wait_for=events
            )
        events = [event]
    if can_fault:
        cl.enqueue_copy(queue, record, operands[_FAULT_RECORD], wait_for=events)
        _raise_fault(entry, build.messages[name], *map(int, record))
    for memory in written:
        memory.read_back(queue, events)
        if isinstance(memory.argument, cla.Array) and events:
            memory.argument.add_event(events[-1])
    results = tuple(memory.argument for memory in written)
    return results[0] if len(results) == 1 else results or None


def _raise_fault(entry: _Json, messages: list[str], site: int, *details: int) -> None:
    if site:
        at = entry["faults"][site - 1]["location"]
        message = f"{_place(at)}: {messages[site - 1].format(*details)}"
        raise FaultError(message, at["file"], at["line"], at["column"])
