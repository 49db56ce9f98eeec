"""Running an entry point. Its steps are walked twice: to find every error, and then to launch."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

from .arguments import _I32_MAX, _element
from .binding import _Binding, _place, _trail
from .devices import _check_needs, default_queue
from .errors import ArgumentError, DriverError, FaultError, UnsupportedError
from .formulas import _Json, _Names, _Tensor, _text
from .kernels import _Build, _choose_build, _fall_back, _Kernel
from .structs import _as_array
from .transfer import (
    _Memory,
    _new_buffer,
    _place_image,
    _place_tensor,
    _snapshot,
    _upload,
)

_FAULT_WORDS = 3
# The key of the fault record among a call's operands, which no name can be.
_FAULT_RECORD = ""
# More loops than there can be.
_EVERY_LOOP = _I32_MAX


@dataclasses.dataclass
class _Launch:
    kernel: _Kernel
    global_size: list[int]
    # A number, a buffer, the key of an operand, or a list of those to pack into one buffer.
    arguments: list[Any]
    has_effects: bool


@dataclasses.dataclass
class _Enqueuer:
    """Each command waits for the one before, so the queue need not be in order."""

    queue: cl.CommandQueue
    operands: dict[str, Any]
    events: list[cl.Event]

    def provide(self, scratch_bytes: dict[str, int]) -> None:
        for key, size in scratch_bytes.items():
            if key not in self.operands or self.operands[key].size < size:
                self.operands[key] = _new_buffer(self.queue.context, size)

    def enqueue(self, launch: _Launch) -> None:
        values = [self._value(argument) for argument in launch.arguments]
        self.events = [launch.kernel.enqueue(self.queue, launch.global_size, values, self.events)]

    def fault(self) -> list[int]:
        """Waits for the record, if any launch has taken it."""
        taken = _FAULT_RECORD in self.operands
        return self._read(_FAULT_RECORD, _FAULT_WORDS) if taken else [0] * _FAULT_WORDS

    def flag(self, key: str) -> bool | None:
        """After a fault there is none to be had."""
        site = np.zeros(1, np.int32)
        if record := self.operands.get(_FAULT_RECORD):
            read = cl.enqueue_copy(self.queue, site, record, wait_for=self.events, is_blocking=False)
            self.events = [read]
        (flag,) = self._read(key, 1)
        return None if site[0] else flag != 0

    def _read(self, key: str, count: int) -> list[int]:
        words = np.zeros(count, np.int32)
        cl.enqueue_copy(self.queue, words, self.operands[key], wait_for=self.events)
        return [int(word) for word in words]

    def _value(self, argument: Any) -> Any:
        if isinstance(argument, list):
            packed = b"".join(self._value(it).tobytes() for it in argument)
            return _upload(self.queue.context, packed)
        if not isinstance(argument, str):
            return argument
        if argument == _FAULT_RECORD and argument not in self.operands:
            zeros = np.zeros(_FAULT_WORDS, np.int32)
            self.operands[argument] = _upload(self.queue.context, zeros.tobytes())
        return self.operands[argument]


class _Walk:
    """Chooses each stage's variant, and evaluates its dispatches.

    Without an `enqueuer` this is a rehearsal, which takes both arms of a branch on a flag. From then
    on it cannot tell which turns of a loop will run, and starts no second one.
    """

    def __init__(
        self,
        build: _Build,
        queue: cl.CommandQueue,
        entry: str,
        names: _Names,
        enqueuer: _Enqueuer | None = None,
    ) -> None:
        self.scratch_bytes: dict[str, int] = {}
        # The key of each scratch tensor's buffer.
        self._buffers: dict[str, str] = {}
        self._build, self._queue, self._entry, self._names = build, queue, entry, names
        self._enqueuer = enqueuer
        self._is_guessing = False

    def steps(self, steps: _Json) -> int:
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
                        self._stage(step)
                    except (ArgumentError, DriverError, UnsupportedError) as error:
                        at = step["location"]
                        raise type(error)(f"{_place(at)}: {error}{_trail(at)}") from None
                case "repeat":
                    leaving = self._repeat(step)
                case "loop":
                    leaving = self._loop(step)
                case "if":
                    leaving = self._branch(step)
                case _:
                    leaving = step["loops"]
            if leaving:
                return leaving
        return 0

    def _repeat(self, step: _Json) -> int:
        names, lead, variable = self._names, "in a stage loop's range, ", step["variable"]
        shadowed, leaving = names.get(variable, 0), 0
        for value in range(*(names.demand(step[it], 32, lead) for it in ("start", "end"))):
            names[variable] = value
            if (leaving := self.steps(step["steps"])) or self._is_guessing:
                break
        names[variable] = shadowed
        return max(leaving - 1, 0)

    def _loop(self, step: _Json) -> int:
        while True:
            leaving = self.steps(step["steps"])
            if leaving or self._enqueuer is None:
                return max(leaving - 1, 0)

    def _branch(self, step: _Json) -> int:
        condition, then, otherwise = step["condition"], step["then"], step["else"]
        holds: int | None
        if not (isinstance(condition, dict) and "flag" in condition):
            holds = self._names.demand(condition, 64, "in a condition, ")
        elif self._enqueuer is None:
            self._is_guessing = True
            return min(self.steps(then), self.steps(otherwise))
        else:
            holds = self._enqueuer.flag(self._buffers[condition["flag"]])
        if holds is None:
            return _EVERY_LOOP
        return self.steps(then if holds else otherwise)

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

    def _stage(self, stage: _Json) -> None:
        for size in stage["sizes"]:
            self._names.demand(size, 32, "in a stage's size, ")
        errors: list[DriverError | UnsupportedError] = []
        for variant in stage["variants"]:
            if not all(map(self._names.holds, variant["conditions"])):
                continue
            if errors and isinstance(errors[-1], DriverError):
                _fall_back(errors[-1], f"the variant `{variant['name']}`")
            is_committed = False
            try:
                launches = self._variant(variant)
                if self._enqueuer:
                    self._enqueuer.provide(self.scratch_bytes)
                    for launch in launches:
                        self._enqueuer.enqueue(launch)
                        is_committed |= launch.has_effects
                return
            except (DriverError, UnsupportedError) as error:
                if is_committed:
                    raise
                errors.append(error)
        # A driver's failure says more than the refusals of the variants after it.
        raise ([it for it in errors if isinstance(it, DriverError)] or errors)[-1]

    def _variant(self, variant: _Json) -> list[_Launch]:
        self._allocate(variant["scratch"])
        launches = []
        for dispatch in variant["dispatches"]:
            sizes = [self._names.demand(it, 64, "in a launch size, ") for it in dispatch["global"]]
            if min(sizes) > 0:
                kernel = self._admit(variant, dispatch)
                arguments = [
                    kernel.table(index, it) if it["source"] == "table" else self._argument(it)
                    for index, it in enumerate(dispatch["arguments"])
                ]
                launches.append(_Launch(kernel, sizes, arguments, dispatch["has_effects"]))
        return launches

    def _admit(self, variant: _Json, dispatch: _Json) -> _Kernel:
        device, local = self._queue.device, dispatch["local"] or [1]
        sizes = [self._local_size(it) for it in dispatch["arguments"] if _is_local(it)]
        if (local_bytes := dispatch["local_bytes"] + sum(sizes)) > device.local_mem_size:
            raise UnsupportedError(
                f"`{self._entry}` needs {local_bytes} bytes of local memory, "
                f"but the device has {device.local_mem_size}"
            )
        if all(size <= most for size, most in zip(local, device.max_work_item_sizes, strict=False)):
            kernel = self._build.kernel(self._queue, self._entry, variant, dispatch)
            if kernel.fits():
                return kernel
        raise UnsupportedError(
            f"`{self._entry}` needs work-groups of {math.prod(local)} items, "
            "which the device cannot run"
        )

    def _local_size(self, argument: _Json) -> int:
        return self._names.demand(argument["formula"], 64, "in a size of local memory, ")

    def _argument(self, argument: _Json) -> Any:
        if _is_local(argument):
            return cl.LocalMemory(self._local_size(argument))
        if argument["source"] == "packed":
            return [self._argument(value) for value in argument["values"]]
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


def _is_local(argument: _Json) -> bool:
    """A value that is packed with others has no type of its own."""
    return bool(argument.get("type", "").startswith("local "))


def _choose_queue(queue: cl.CommandQueue | None, on_device: dict[str, Any]) -> cl.CommandQueue:
    for name, argument in on_device.items():
        queue = queue or getattr(argument, "queue", None) or cl.CommandQueue(argument.context)
        if argument.context != queue.context:
            raise ArgumentError(f"`{name}` belongs to another context")
    return queue or default_queue()


def _call(builds: list[_Build], name: str, queue: cl.CommandQueue | None, *arguments: Any) -> Any:
    """Runs an entry point, and gives the one argument that it writes, or a tuple of them."""
    parameters = builds[0].entries[name]["parameters"]
    arguments = tuple(map(_as_array, parameters, arguments))
    binding = _Binding(builds[0].entries[name], arguments)
    given = {it["name"]: argument for it, argument in zip(parameters, arguments, strict=True)}
    on_device = {key: it for key, it in given.items() if isinstance(it, (cla.Array, cl.Image))}
    queue = _choose_queue(queue, on_device)
    build = _choose_build(tuple(builds), queue.device)
    entry = build.entries[name]
    _check_needs(queue.device, name, entry["needs"])
    rehearsal = _Walk(build, queue, name, binding.names)
    rehearsal.steps(entry["steps"])

    operands: dict[str, Any] = {}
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
    events = [event for it in on_device.values() for event in getattr(it, "events", ())]
    # A NumPy array has been copied already.
    if overwritten := [key for key in binding.overwritten if key in on_device]:
        snapshot, taken = _snapshot(queue, given[overwritten[0]], events)
        operands.update(dict.fromkeys(overwritten, snapshot))
        events = [taken]
    enqueuer = _Enqueuer(queue, operands, events)
    enqueuer.provide(rehearsal.scratch_bytes)
    _Walk(build, queue, name, binding.names, enqueuer).steps(entry["steps"])
    _raise_fault(entry, build.messages[name], *enqueuer.fault())
    events = enqueuer.events
    for memory in written:
        memory.read_back(queue, events)
        if isinstance(memory.argument, cla.Array) and events:
            memory.argument.add_event(events[-1])
    results = tuple(memory.argument for memory in written)
    return results[0] if len(results) == 1 else results or None


def _raise_fault(entry: _Json, messages: list[str], site: int, *details: int) -> None:
    if site:
        at = entry["faults"][site - 1]["location"]
        message = f"{_place(at)}: {messages[site - 1].format(*details)}{_trail(at)}"
        raise FaultError(message, at["file"], at["line"], at["column"])
