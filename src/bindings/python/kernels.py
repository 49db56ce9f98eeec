"""Having the driver build and launch functions, and trying again when it fails."""

from __future__ import annotations

import functools
import hashlib as _hashlib
import json
import math
import re
import threading
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from .arguments import _DTYPES
from .cache import _UNSAVED, _cache_path, _driver_of, _load_binary
from .devices import _check_needs, _passes
from .errors import DriverError
from .formulas import _Json
from .script import _Dispatch, _Script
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

    def __init__(
        self,
        queue: cl.CommandQueue,
        source: str,
        binary: bytes | None,
        options: _Json,
        dispatch: _Dispatch,
    ) -> None:
        self._context, self._device, self._source = queue.context, queue.device, source
        self._queue = queue
        self._name, self._dtypes = dispatch.json["function"], dispatch.dtypes
        self.local = tuple(dispatch.json["local"] or ()) or None
        self._tables: dict[int, cl.Buffer] = {}
        options = [it for it in options if _passes(self._device, it["when"])]
        usual = " ".join(it["text"] for it in options if not it["retry_only"])
        # The ways that are left to build it: a name for each, the options, and any binary.
        self._untried = [("a binary", usual, binary)] * bool(binary) + [("OpenCL C", usual, None)]
        if added := " ".join(it["text"] for it in options if it["retry_only"]):
            every = " ".join(it["text"] for it in options)
            self._untried.append((f"again with `{added}`", every, None))
        self._built = self._first_that_builds(None)
        self._does_fit = not isinstance(self._built, DriverError) and self._fits(self._built)

    def handle(self) -> cl.Kernel:
        if isinstance(self._built, DriverError):
            raise DriverError(str(self._built))
        return self._built

    def fits(self) -> bool:
        """Whether it can have the groups that it needs. Raises if it does not build."""
        self.handle()
        return self._does_fit

    def table(self, index: int, argument: _Json) -> cl.Buffer:
        if index not in self._tables:
            bits = np.array(argument["bits"], f"u{_DTYPES[argument['scalar']].itemsize}")
            self._tables[index] = _upload(self._context, bits.tobytes())
        return self._tables[index]

    def enqueue(self, queue: cl.CommandQueue, size: tuple[int, ...], values: Any) -> cl.Event:
        """After an error, nothing has been enqueued. The caller holds the build's lock."""
        try:
            return self.handle()(queue, size, self.local, *values)
        except cl.Error as cause:
            lead = f"the device could not launch the kernel `{self._name}`"
            failure = DriverError(f"{lead}: {_status(cause)}")
        # The old one stays if there is no other, since the cause may pass.
        rebuilt = self._first_that_builds(failure)
        if isinstance(rebuilt, DriverError) or not self._fits(rebuilt):
            raise failure
        self._built = rebuilt
        return self.enqueue(queue, size, values)

    def _fits(self, kernel: cl.Kernel) -> bool:
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return math.prod(self.local or ()) <= most

    def _first_that_builds(self, failure: DriverError | None) -> cl.Kernel | DriverError:
        while self._untried:
            name, options, binary = self._untried.pop(0)
            if failure:
                _fall_back(failure, name)
            try:
                program = self._build(options, binary) if binary else self._build_cached(options)
                kernel = cl.Kernel(program, self._name)
                kernel.set_scalar_arg_dtypes(self._dtypes)
                return kernel
            except cl.Error as cause:
                failure = _build_failure(self._name, cause)
        assert failure
        return failure

    def _build_cached(self, options: str) -> cl.Program:
        path = _cache_path(self._device, options, self._source)
        if path and (binary := _load_binary(path)):
            try:
                return self._build(options, binary)
            except cl.Error as cause:
                _fall_back(_build_failure(self._name, cause), "again without the cache")
        program = self._build(options, None)
        if path:
            _UNSAVED.append((self._queue, program, path))
        return program

    def _build(self, options: str, binary: bytes | None) -> cl.Program:
        if binary:
            program = cl.Program(self._context, [self._device], [binary])
        else:
            program = cl.Program(self._context, self._source)
        # Some drivers fill the log of a build that succeeds.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program.build(options, [self._device])
        return program


class _Build:
    """A program as scheduled for one profile, and the kernels that drivers have built of it."""

    def __init__(
        self,
        text: str,
        sources: dict[str, str],
        messages: dict[str, list[str]],
        binaries: dict[tuple[str, str, str, str], str],
    ) -> None:
        build = json.loads(text)
        self.devices: _Json = build["devices"]
        self.entries = {entry["name"]: entry for entry in build["signature"]["entries"]}
        # Setting a kernel's arguments and launching it must not be interrupted.
        self.lock = threading.RLock()
        self._text, self._sources, self._messages, self._binaries = text, sources, messages, binaries
        self._scripts: dict[str, _Script] = {}
        self._kernels: dict[tuple[Any, ...], _Kernel] = {}

    @functools.cached_property
    def _digest(self) -> str:
        return _hashlib.sha256("".join([self._text, *self._sources.values()]).encode()).hexdigest()

    def script(self, entry: str) -> _Script:
        if entry not in self._scripts:
            self._scripts[entry] = _Script(self.entries[entry], self._messages[entry], self._digest)
        return self._scripts[entry]

    def kernel(
        self, queue: cl.CommandQueue, entry: str, variant: _Json, dispatch: _Dispatch
    ) -> _Kernel:
        """Builds the function when it is first wanted, if the device has what it needs."""
        function = dispatch.json["function"]
        key = queue.context, queue.device, function, *dispatch.dtypes
        with self.lock:
            if key not in self._kernels:
                _check_needs(queue.device, entry, variant["needs"])
                binary = bytes.fromhex(self._binaries.get((*_driver_of(queue.device), function), ""))
                source = self._sources[function]
                self._kernels[key] = _Kernel(queue, source, binary, variant["options"], dispatch)
            return self._kernels[key]


@functools.cache
def _choose_build(builds: tuple[_Build, ...], device: cl.Device) -> _Build:
    return next((build for build in builds if _passes(device, build.devices)), builds[0])
