"""Arguments that have been checked and rehearsed, which serve for any others of the same shapes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

from .arguments import _buffer_of, _footprint, _identity, _packer
from .binding import _Binding, _check_requirements
from .devices import _check_needs
from .errors import ArgumentError
from .formulas import _symbols
from .host import _CONTENTS, _Host, _note_change
from .kernels import _Build, _choose_build
from .run import _Run
from .script import _FAULT_RECORD, _Values
from .transfer import _allocator, _Memory, _place_image, _place_tensor, _snapshot
from .walk import _assign, _Walk


class _Plan:
    def __init__(self, host: _Host, builds: list[_Build], name: str, arguments: list[Any]) -> None:
        queue, parameters = host.queue, builds[0].entries[name]["parameters"]
        self._binding = binding = _Binding(builds[0].entries[name], arguments)
        triples = [(at, f"&{it['name']}", it) for at, it in enumerate(parameters)]
        on_device = [it for it in triples if isinstance(arguments[it[0]], (cla.Array, cl.Image))]
        for position, _, parameter in on_device:
            if arguments[position].context != queue.context:
                raise ArgumentError(f"`{parameter['name']}` belongs to another context")
        self._build = _choose_build(tuple(builds), queue.device)
        _check_needs(queue.device, name, self._build.entries[name]["needs"])
        self._script = script = self._build.script(name)
        self._values = _Values(binding.names)
        self._values.terms = script.terms

        values = [it for it in triples if it[2]["kind"] == "value"]
        self._packers = [(at, key, _packer(parameter)) for at, key, parameter in values]
        named = {it for each in script.entry["requirements"] for it in _symbols(each["condition"])}
        named |= script.dependents.keys()
        # The integers that the steps depend on, and what they were at the last rehearsal.
        self._decisive = [(at, it["name"]) for at, _, it in values if it["name"] in named]
        self._integers: list[int] | None = None
        for _, key, parameter in triples:
            if parameter["kind"] == "sampler":
                self._values[key] = cl.Sampler(queue.context, *binding.values[parameter["name"]])

        memories = [it for it in triples if it[2]["kind"] not in ("value", "sampler")]
        self._blank = dict.fromkeys([key for _, key, _ in memories] + script.operands)
        self._is_on_device = bool(on_device)
        self._written = [at for at, _, it in memories if it["direction"] != "in"]
        arrays = [it for it in on_device if isinstance(arguments[it[0]], cla.Array)]
        self._resident = [(at, key) for at, key, _ in arrays if arguments[at].size]
        self._others = [it for it in memories if it[:2] not in self._resident]
        self._allocators: dict[int, Any] = {}
        roots = {at: _identity(_footprint(arguments[at])[0]) for at, _ in self._resident}
        outputs = {roots[at] for at in self._written if at in roots}
        self._beside_outputs = {key for at, key, _ in memories if at in self._written}
        self._beside_outputs |= {key for at, key in self._resident if roots[at] in outputs}
        self._constants = [
            (at, key)
            for at, key in self._resident
            if hasattr(_buffer_of(arguments[at]), _CONTENTS) and key not in self._beside_outputs
        ]
        # A NumPy array is copied anyway.
        self._overwritten = [it for it in self._resident if it[1][1:] in binding.overwritten]

    def run(self, host: _Host, arguments: list[Any]) -> list[int]:
        """Puts the outputs that it allocates among the arguments, and says which are written."""
        values = self._values
        for position, key, pack in self._packers:
            values[key] = pack(arguments[position])
        constants = {key: arguments[at].base_data for at, key in self._constants}
        if (integers := [int(arguments[at]) for at, _ in self._decisive]) != self._integers:
            self._rehearse(host, integers, constants)
        try:
            copies = self._place(host, arguments)
            if not host._modes.is_preparing:
                self._launch(host, arguments, constants, copies)
        finally:
            values.update(self._blank)
        return self._written

    def _rehearse(self, host: _Host, integers: list[int], constants: dict[str, Any]) -> None:
        script, names, values = self._script, self._binding.names, self._values
        self._integers = None
        for (_, name), value in zip(self._decisive, integers, strict=True):
            if names.get(name) != value:
                names[name] = value
                _assign(script, values, name, value)
            if value >= 2**63:
                del names[name], values[name]
        _check_requirements(script.entry, names)
        walk = _Walk(host, self._build, script, names, values, constants)
        walk.steps(script.steps)
        self._scratch = [(at, f"#{at}", size) for at, size in enumerate(walk.scratch_bytes)]
        self._tape, self._can_fault, self._integers = walk.tape, walk.can_fault, integers

    def _place(self, host: _Host, arguments: list[Any]) -> list[_Memory]:
        """Gives each tensor and image its memory. Returns the outputs that are NumPy's."""
        queue, values, copies = host.queue, self._values, []
        elsewhere = []
        for position, key in self._resident:
            values[key] = arguments[position].base_data
            for event in arguments[position].events:
                if (other := event.command_queue) is None or other != queue:
                    elsewhere.append(event)
        if elsewhere:
            cl.enqueue_barrier(queue, wait_for=elsewhere)
        for position, key, parameter in self._others:
            if allocate := self._allocators.get(position):
                array = arguments[position] = allocate()
                values[key] = array.base_data
                continue
            place = _place_image if parameter["kind"] == "image" else _place_tensor
            given, extents = arguments[position], self._binding.tensors[parameter["name"]].extents
            memory = place(queue, parameter, given, extents, self._is_on_device)
            values[key], array = memory.handle, memory.argument
            arguments[position] = array
            if given is None and isinstance(array, cla.Array) and array.size:
                self._allocators[position] = _allocator(queue, array)
            elif parameter["direction"] != "in" and isinstance(array, np.ndarray):
                copies.append(memory)
        return copies

    def _launch(
        self, host: _Host, arguments: list[Any], constants: dict[str, Any], copies: list[_Memory]
    ) -> None:
        if self._overwritten:
            host._order()
            snapshot = _snapshot(host.queue, arguments[self._overwritten[0][0]])
            self._values.update({key: snapshot for _, key in self._overwritten})
        written = [arguments[at] for at in self._written if isinstance(arguments[at], cla.Array)]
        for array in written:
            _note_change(array.base_data)
        unread = len(host._unread)
        try:
            with self._build.lock:
                event, can_fault = self._enqueue(host, constants)
        except (ArgumentError, RuntimeError, cl.Error):
            # A call that fails has no fault to leave for another.
            del host._unread[unread:]
            raise
        if event is not None:
            for array in written:
                # It follows all that the array was waiting for.
                array.events[:] = [event]
        if copies or (can_fault and not host._modes.defers_faults):
            host._raise_fault()
        for memory in copies:
            host._order()
            memory.read_back(host.queue)

    def _enqueue(self, host: _Host, constants: dict[str, Any]) -> tuple[cl.Event | None, bool]:
        """Gives the last event, and whether there could be a fault."""
        queue, values, done, event = host.queue, self._values, 0, None
        for number, key, size in self._scratch:
            values[key] = host._scratch(number, size)
        if self._tape is not None and host._is_in_order and not host._profiles:
            if self._can_fault:
                values[_FAULT_RECORD] = host._record(self._script)
            # Setting a kernel's arguments costs as much as its launch, and a loop repeats many.
            last: dict[Any, Any] = {}
            try:
                for kernel, first, second, third in self._tape:
                    if kernel is not None:
                        if (given := third(values)) == last.get(identity := id(kernel)):
                            event = cl.enqueue_nd_range_kernel(queue, kernel, first, second)
                        else:
                            event, last[identity] = kernel(queue, first, second, *given), given
                        done += 1
                    elif first:
                        values.update(first)
                    else:
                        values[second], values[third] = values[third], values[second]
                return event, self._can_fault
            except cl.Error:
                # Only a walk can find another way. It passes over what has been enqueued.
                self._integers = None
                values.update({key: host._pool[number] for number, key, _ in self._scratch})
        run = _Run(host, self._build, self._script, self._binding.names, values, constants)
        return run.start(done, self._beside_outputs) or event, run.can_fault
