"""A call: finding its queue, and a plan for arguments like these."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

from .arguments import _as_numpy, _identity, _start_of, _storage
from .devices import _queue_in
from .formulas import _Json, _symbols
from .host import _CONTENTS, _host_of
from .kernels import _Build
from .plan import _Plan
from .structs import _as_array

# How many plans a queue remembers.
_PLANS_KEPT = 256
_NATIVE = cla.Array, np.ndarray, type(None), cl.Image
_USES_HOST_MEMORY = cl.mem_flags.USE_HOST_PTR


@functools.cache
def _roles(build: _Build, name: str) -> tuple[list[tuple[int, _Json]], list[int]]:
    """The positions of the tensors and images, and of the values that shapes are checked against."""
    parameters = list(enumerate(build.entries[name]["parameters"]))
    extents = [formula for _, it in parameters for formula in it.get("extents", [])]
    named = {symbol for formula in extents for symbol in _symbols(formula)}
    return (
        [(at, it) for at, it in parameters if it["kind"] not in ("value", "sampler")],
        [at for at, it in parameters if it["kind"] == "sampler" or it["name"] in named],
    )


def _traits(argument: Any, memories: dict[int, int]) -> Any:
    """All that a plan depends on in an array or an image. `memories` numbers those seen so far."""
    if isinstance(argument, cla.Array):
        memory: Any = argument.base_data
        view = argument.shape, argument.strides, argument.offset, argument.dtype, argument.context
        if memory is None:
            return view
        is_own = getattr(memory, "associated_memobject", memory) is None
        if is_own and not memory.flags & _USES_HOST_MEMORY:
            number = memories.setdefault(memory.int_ptr, len(memories))
            return view, memory.size, number, hasattr(memory, _CONTENTS)
        own: Any = view, memory.size, _start_of(memory)
    elif isinstance(argument, cl.Image):
        memory = argument
        extents = memory.width, memory.height, memory.depth, memory.array_size
        own = memory.type, memory.format.channel_data_type, extents, memory.context
    else:
        return None if argument is None else (argument.shape, argument.dtype)
    roots = [(memories.setdefault(at, len(memories)), it) for at, it in _storage(argument).items()]
    return own, memories.setdefault(_identity(memory), len(memories)), *roots


def _is_apart(position: int, arguments: list[Any]) -> bool:
    """Whether a NumPy array can plainly be written, wherever it and the others lie."""
    array = arguments[position]
    others = [it for at, it in enumerate(arguments) if at != position and isinstance(it, np.ndarray)]
    is_plain = array.flags.writeable and array.flags.forc
    return is_plain and not any(np.may_share_memory(array, other) for other in others)


def _call(builds: list[_Build], name: str, queue: cl.CommandQueue | None, *given: Any) -> Any:
    """Runs an entry point, and gives the one argument that it writes, or a tuple of them."""
    arrays, shaping = _roles(builds[0], name)
    arguments, is_usual = list(given), True
    key: list[Any] = [builds[0], name]
    memories: dict[int, int] = {}
    for position, parameter in arrays:
        if not isinstance(argument := given[position], _NATIVE):
            argument = arguments[position] = _as_numpy(parameter, _as_array(parameter, argument))
            if not isinstance(argument, np.ndarray):
                is_usual = False
                continue
        if queue is None and isinstance(argument, (cla.Array, cl.Image)):
            queue = getattr(argument, "queue", None) or _queue_in(argument.context)
        key.append(_traits(argument, memories))
    for position, parameter in arrays:
        if parameter["direction"] != "in" and isinstance(arguments[position], np.ndarray):
            is_usual = is_usual and _is_apart(position, arguments)
    for position in shaping:
        is_usual = is_usual and isinstance(given[position], (int, str, np.generic))
        key.append(given[position])
    host = _host_of(queue)
    with host._lock:
        if not is_usual or not (plan := host._plans.get(frozen := tuple(key))):
            plan = _Plan(host, builds, name, arguments)
            if is_usual:
                host._plans[frozen] = plan
            if len(host._plans) > _PLANS_KEPT:
                del host._plans[next(iter(host._plans))]
        written = plan.run(host, arguments)
    results = [arguments[at] if given[at] is None else given[at] for at in written]
    return results[0] if len(results) == 1 else tuple(results) or None
