"""Having the driver build and launch functions, and trying again when it fails."""

from __future__ import annotations

import functools
import json
import math
import re
import threading
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from .arguments import _DTYPES
from .devices import _check_needs, _passes
from .errors import DriverError
from .formulas import _Json
from .transfer import _upload


@functools.cache
def _warn_once(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=1)


def _fall_back(failure: DriverError, to: str) -> None:
    _warn_once(f"{str(failure).splitlines()[0]}; trying {to}")


def _status(cause: Any) -> str:
    """PyOpenCL's errors have a code only if they came from the driver."""
    record = cause.args[0]
    return str(record) if isinstance(record, str) else f"OpenCL error {record.code()}"


def _build_failure(function: str, cause: cl.Error) -> DriverError:
    """The cause is the log's first error, or else its first line, or else the status."""
    # PyOpenCL keeps the log only in its message.
    pattern = r"(?s)\nBuild on .*?>:\n(.*?)(\n\(options: .*|\n\(source saved .*)?$"
    found = re.search(pattern, str(cause))
    lines = found[1].replace("<error retrieving log>", "").strip().splitlines() if found else []
    first = next((it for it in lines if "error" in it), lines[0] if lines else _status(cause))
    heading = f"the device could not build the kernel `{function}`: {first.strip()}"
    return DriverError("\n".join([heading, *lines] if len(lines) > 1 else [heading]))


class _Kernel:
    """One function on one device. If it does not build, that is not found out twice."""

    def __init__(self, queue: cl.CommandQueue, source: str, options: _Json, dispatch: _Json):
        self._context, self._device, self._source = queue.context, queue.device, source
        self._name, self._local = dispatch["function"], tuple(dispatch["local"] or ())
        options = [it for it in options if _passes(self._device, it["when"])]
        self._options = [it["text"] for it in options]
        # Those for once the driver has failed, until they have been tried.
        self._added = [it["text"] for it in options if it["retry_only"]]
        # Setting the arguments and launching must not be interrupted.
        self._lock = threading.RLock()
        self._tables: dict[int, cl.Buffer] = {}
        self._built: cl.Kernel | DriverError
        self._built = self._build([it["text"] for it in options if not it["retry_only"]])
        if isinstance(self._built, DriverError):
            self._built = self._retry(self._built)

    def fits(self) -> bool:
        """Whether it can have the groups that it needs. Raises if it does not build."""
        return self._fits(self._handle())

    def table(self, index: int, argument: _Json) -> cl.Buffer:
        if index not in self._tables:
            bits = np.array(argument["bits"], f"u{_DTYPES[argument['scalar']].itemsize}")
            self._tables[index] = _upload(self._context, bits.tobytes())
        return self._tables[index]

    def enqueue(
        self, queue: cl.CommandQueue, size: list[int], values: list[Any], after: list[cl.Event]
    ) -> cl.Event:
        """After an error, nothing has been enqueued."""
        with self._lock:
            kernel = self._handle()
            try:
                kernel.set_args(*values)
                return cl.enqueue_nd_range_kernel(
                    queue, kernel, tuple(size), self._local or None, wait_for=after
                )
            except cl.Error as cause:
                lead = f"the device could not launch the kernel `{self._name}`"
                failure = DriverError(f"{lead}: {_status(cause)}")
            # The old one stays if there is no other, since the cause may pass.
            rebuilt = self._retry(failure)
            if isinstance(rebuilt, DriverError) or not self._fits(rebuilt):
                raise failure
            self._built = rebuilt
            return self.enqueue(queue, size, values, after)

    def _handle(self) -> cl.Kernel:
        if isinstance(self._built, DriverError):
            raise DriverError(str(self._built))
        return self._built

    def _fits(self, kernel: cl.Kernel) -> bool:
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return math.prod(self._local) <= most

    def _retry(self, failure: DriverError) -> cl.Kernel | DriverError:
        added, self._added = self._added, []
        if not added:
            return failure
        _fall_back(failure, f"again with `{' '.join(added)}`")
        return self._build(self._options)

    def _build(self, options: list[str]) -> cl.Kernel | DriverError:
        try:
            program = cl.Program(self._context, self._source)
            # Some drivers fill the log of a build that succeeds.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program.build(" ".join(options), [self._device])
            return cl.Kernel(program, self._name)
        except cl.Error as cause:
            return _build_failure(self._name, cause)


class _Build:
    """A program as scheduled for one profile, and the kernels that drivers have built of it."""

    def __init__(self, text: str, sources: dict[str, str], messages: dict[str, list[str]]):
        build = json.loads(text)
        self.devices: _Json = build["devices"]
        self.entries = {entry["name"]: entry for entry in build["signature"]["entries"]}
        self.messages = messages
        self._lock = threading.RLock()
        self._sources = sources
        self._kernels: dict[tuple[cl.Context, cl.Device, str], _Kernel] = {}

    def kernel(self, queue: cl.CommandQueue, entry: str, variant: _Json, dispatch: _Json) -> _Kernel:
        """Builds the function when it is first wanted, if the device has what it needs."""
        function = dispatch["function"]
        key = queue.context, queue.device, function
        with self._lock:
            if key not in self._kernels:
                _check_needs(queue.device, entry, variant["needs"])
                source = self._sources[function]
                self._kernels[key] = _Kernel(queue, source, variant["options"], dispatch)
            return self._kernels[key]


@functools.cache
def _choose_build(builds: tuple[_Build, ...], device: cl.Device) -> _Build:
    return next((build for build in builds if _passes(device, build.devices)), builds[0])
