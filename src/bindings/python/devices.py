"""Finding a device, and answering a signature's questions about it."""

from __future__ import annotations

import functools
import os
import warnings
from collections import abc
from typing import Any

import pyopencl as cl

from .errors import UnsupportedError
from .formulas import _Json
from .shared import _shared


@_shared
@functools.cache
def default_queue() -> cl.CommandQueue:
    """The queue for calls that name none and have no PyOpenCL array.

    QUERN_DEVICE chooses its device as it does for `quern run`. A GPU is preferred.
    """
    try:
        installed = [device for platform in cl.get_platforms() for device in _devices_of(platform)]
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
    is_integrated = {"equals": [cl.device_info.HOST_UNIFIED_MEMORY, 1]}
    device = min(gpus, key=lambda it: _passes(it, is_integrated), default=devices[0])
    return cl.CommandQueue(_context_of(device))


@functools.cache
def _context_of(device: cl.Device) -> cl.Context:
    """The cache keeps it alive, which on some drivers its queue does not."""
    return cl.Context([device])


@_shared
@functools.cache
def _queue_in(context: cl.Context) -> cl.CommandQueue:
    """For arguments that have a context, but no queue."""
    return cl.CommandQueue(context)


def _devices_of(platform: cl.Platform) -> abc.Iterator[cl.Device]:
    """Leaves out, with a warning, whatever cannot describe itself."""

    def leave_out(what: str, cause: cl.Error) -> None:
        text = f"the OpenCL driver failed to describe {what}: {cause}; going on without"
        warnings.warn(text, RuntimeWarning, stacklevel=1)

    try:
        devices = platform.get_devices()
    except cl.Error as cause:
        leave_out("the devices of a platform", cause)
        return
    for device in devices:
        try:
            available, *_ = device.available, device.name, device.version, device.type, platform.name
        except cl.Error as cause:
            leave_out("a device", cause)
        else:
            if available:
                yield device


def _passes(device: cl.Device, test: _Json) -> bool:
    ((kind, operands),) = test.items()
    if kind == "not":
        return not _passes(device, operands)
    if kind in ("all", "any"):
        return (all if kind == "all" else any)(_passes(device, part) for part in operands)
    query, wanted = operands
    try:
        answer: Any = device.get_info(query)
    except cl.Error:
        return False
    if kind in ("has_word", "contains"):
        return wanted in (answer.split() if kind == "has_word" else answer)
    if kind == "at_least":
        return bool(answer >= wanted)
    return bool((answer & wanted if kind == "has_bits" else answer) == wanted)


def _check_needs(device: cl.Device, entry: str, needs: _Json) -> None:
    for need in needs:
        if not _passes(device, need["test"]):
            raise UnsupportedError(f"`{entry}` needs {need['what']}, which the device lacks")
