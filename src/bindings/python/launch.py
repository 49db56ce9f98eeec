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
from .devices import _check_needs, _passes
from .errors import ArgumentError, FaultError, UnsupportedError
from .formulas import _Json, _Names, _Tensor, _text
from .transfer import _Memory, _new_buffer, _place_image, _place_tensor

_FAULT_WORDS = 3
# The key of the fault record among a call's operands, which no name can be.
_FAULT_RECORD = ""
# More loops than there can be.
_EVERY_LOOP = _I32_MAX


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
    """A program as scheduled for one profile, and the kernels that drivers have built of it."""

    def __init__(self, text: str, sources: dict[str, str], messages: dict[str, list[str]]):
        build = json.loads(text)
        self.devices: _Json = build["devices"]
        self.entries = {entry["name"]: entry for entry in build["signature"]["entries"]}
        self.messages = messages
        # Setting a kernel's arguments and launching it must not be interrupted.
        self.lock = threading.RLock()
        self._sources = sources
        self._kernels: dict[tuple[cl.Context, cl.Device, str], cl.Kernel] = {}

    def kernel(self, queue: cl.CommandQueue, entry: str, variant: _Json, function: str) -> cl.Kernel:
        """Builds the function when it is first wanted, if the device has what it needs."""
        context, device = queue.context, queue.device
        with self.lock:
            if (context, device, function) not in self._kernels:
                _check_needs(device, entry, variant["needs"])
                options = [it["text"] for it in variant["options"] if _passes(device, it["when"])]
                program = cl.Program(context, self._sources[function])
                # Some drivers fill the log of a build that succeeds.
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore", cl.CompilerWarning)
                    program.build(" ".join(options), [device])
                self._kernels[context, device, function] = cl.Kernel(program, function)
            return self._kernels[context, device, function]


@functools.cache
def _choose_build(builds: tuple[_Build, ...], device: cl.Device) -> _Build:
    return next((build for build in builds if _passes(device, build.devices)), builds[0])


class _Walk:
    """Chooses each stage's variant, and evaluates its dispatches.

    `read` gives the flag in a buffer, or `None` after a fault. Without it this is a rehearsal,
    which takes both arms of a branch on a flag, and one pass of a loop that has no range.
    """

    def __init__(
        self,
        build: _Build,
        queue: cl.CommandQueue,
        entry: str,
        names: _Names,
        read: abc.Callable[[str], bool | None] | None = None,
    ) -> None:
        self.scratch_bytes: dict[str, int] = {}
        # The key of each scratch tensor's buffer.
        self._buffers: dict[str, str] = {}
        self._build, self._queue, self._entry, self._names = build, queue, entry, names
        self._read = read

    def launches(self, steps: _Json) -> abc.Generator[_Launch, None, int]:
        """Returns the number of loops that remain to be left, as do the three below."""
        for step in steps:
            leaving = 0
            match step["step"]:
                case "allocate":
                    self._allocate([step])
                case "swap":
                    (a, b), buffers = step["tensors"], self._buffers
                    buffers[a], buffers[b] = buffers[b], buffers[a]
                case "stage":
                    try:
                        yield from self._stage(step)
                    except (ArgumentError, UnsupportedError) as error:
                        raise type(error)(f"{_place(step['location'])}: {error}") from None
                case "repeat":
                    leaving = yield from self._repeat(step)
                case "loop":
                    leaving = yield from self._loop(step)
                case "if":
                    leaving = yield from self._branch(step)
                case _:
                    leaving = step["loops"]
            if leaving:
                return leaving
        return 0

    def _repeat(self, step: _Json) -> abc.Generator[_Launch, None, int]:
        names, lead, variable = self._names, "in a stage loop's range, ", step["variable"]
        shadowed, leaving = names.get(variable, 0), 0
        for value in range(*(names.demand(step[it], 32, lead) for it in ("start", "end"))):
            names[variable] = value
            if leaving := (yield from self.launches(step["steps"])):
                break
        names[variable] = shadowed
        return max(leaving - 1, 0)

    def _loop(self, step: _Json) -> abc.Generator[_Launch, None, int]:
        while True:
            leaving = yield from self.launches(step["steps"])
            if leaving or self._read is None:
                return max(leaving - 1, 0)

    def _branch(self, step: _Json) -> abc.Generator[_Launch, None, int]:
        condition, then, otherwise = step["condition"], step["then"], step["else"]
        holds: int | None
        if not (isinstance(condition, dict) and "flag" in condition):
            holds = self._names.demand(condition, 64, "in a condition, ")
        elif self._read is None:
            return min((yield from self.launches(then)), (yield from self.launches(otherwise)))
        else:
            holds = self._read(self._buffers[condition["flag"]])
        if holds is None:
            return _EVERY_LOOP
        return (yield from self.launches(then if holds else otherwise))

    def _allocate(self, tensors: _Json) -> None:
        passing = 0
        for scratch in tensors:
            name, (dtype, lanes) = scratch["name"], _element(scratch)
            extents = [self._names.extent(name, formula) for formula in scratch["extents"]]
            self._names.describe(name, _Tensor(extents), lanes)
            if scratch["lifetime"] == "variant":
                # Variants share buffers, under keys that no name can be.
                self._buffers[name], passing = f"#{passing}", passing + 1
            key = self._buffers.setdefault(name, name)
            size = math.prod(extents) * lanes * dtype.itemsize
            self.scratch_bytes[key] = max(size, self.scratch_bytes.get(key, 0))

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
        self._allocate(variant["scratch"])
        for dispatch in variant["dispatches"]:
            sizes = [self._names.demand(it, 64, "in a launch size, ") for it in dispatch["global"]]
            if min(sizes) > 0:
                kernel = self._admit(variant, dispatch)
                arguments = [self._argument(argument) for argument in dispatch["arguments"]]
                yield _Launch(
                    kernel, tuple(sizes), tuple(dispatch["local"] or ()) or None, arguments
                )

    def _admit(self, variant: _Json, dispatch: _Json) -> cl.Kernel:
        device, local = self._queue.device, dispatch["local"] or [1]
        if dispatch["local_bytes"] > device.local_mem_size:
            raise UnsupportedError(
                f"`{self._entry}` needs {dispatch['local_bytes']} bytes of local memory, "
                f"but the device has {device.local_mem_size}"
            )
        if all(size <= most for size, most in zip(local, device.max_work_item_sizes, strict=False)):
            kernel = self._build.kernel(self._queue, self._entry, variant, dispatch["function"])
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
            return self._buffers.get(name, name)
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
    build = _choose_build(tuple(builds), queue.device)
    entry = build.entries[name]
    _check_needs(queue.device, name, entry["needs"])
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

    def is_set(key: str) -> bool:
        word = np.zeros(1, np.int32)
        cl.enqueue_copy(queue, word, operands[key], wait_for=events)
        return bool(word[0])

    def read(key: str) -> bool | None:
        return None if can_fault and is_set(_FAULT_RECORD) else is_set(key)

    for launch in _Walk(build, queue, name, binding.names, read).launches(entry["steps"]):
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
