"""What the calls on one queue share: scratch, the forms of constants, and fault records."""

from __future__ import annotations

import contextlib as _contextlib
import dataclasses
import os
import threading
import weakref as _weakref
from collections import abc
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.typing import NDArray

from .binding import _place, _trail
from .cache import _save_programs
from .devices import default_queue
from .errors import ArgumentError, FaultError, UnsupportedError
from .script import _Script
from .shared import _SHARED
from .transfer import _new_buffer, _upload

_FAULT_WORDS = 3
# When this many fault records are unread, the next call that needs another waits and reads them.
_MOST_UNREAD = 256
# The attributes that hold a queue's host, and a constant buffer's `_Contents`. Modules from
# releases whose `_Host` differs must not share the first.
_HOST, _CONTENTS = "_quern_host_1", "_quern_contents"


class _Contents:
    """Stands for what a constant's buffer holds. Its forms last only as long as this does."""


def _note_change(buffer: Any) -> None:
    if hasattr(buffer, _CONTENTS):
        setattr(buffer, _CONTENTS, _Contents())


class _Constant(cla.Array):
    """PyOpenCL adds an event to each array that it writes, and a view has the class of its array."""

    def add_event(self, evt: cl.Event) -> None:
        _note_change(self.base_data)
        super().add_event(evt)

    def __isub__(self, other: Any) -> Any:
        """For a scalar, this adds no event."""
        _note_change(self.base_data)
        super().__isub__(other)
        return self

    def map_to_host(self, *arguments: Any, **options: Any) -> Any:
        """Nor does this, through which the host may write."""
        _note_change(self.base_data)
        return super().map_to_host(*arguments, **options)


@dataclasses.dataclass(frozen=True)
class _Timed:
    """One kernel that ran: its stage's label and line, and the wall clock from enqueue to finish."""

    label: str
    line: int
    variant: str
    function: str
    seconds: float
    event: cl.Event


class _Modes(threading.local):
    """These change what a call does, so one thread must not set them for another."""

    defers_faults = is_preparing = False

    @_contextlib.contextmanager
    def within(self, name: str) -> abc.Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, True)
        try:
            yield
        finally:
            setattr(self, name, before)


class _Host:
    """What the calls on one queue share, whichever module they are from."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._is_in_order = not queue.properties & order
        # A call holds this from first to last.
        self._lock = threading.RLock()
        self._plans: dict[Any, Any] = {}
        self._pool: list[Any] = []
        self._forms: dict[Any, cl.Buffer] = {}
        self._kept_limit: int = queue.device.global_mem_size // 4
        # A thread's calls of one entry point in a row share a fault record. Spare ones hold zeros.
        self._unread: list[tuple[_Script, int, cl.Buffer]] = []
        self._spare: list[cl.Buffer] = []
        # The first of each thread.
        self._faults: dict[int, FaultError] = {}
        self._modes = _Modes()
        self._profiles: dict[int, list[_Timed]] = {}

    def constant(self, array: NDArray[Any] | cla.Array) -> cla.Array:
        """A copy on the device, of which calls make any packed form only once.

        If a call or one of the array's own methods changes it even so, its forms are made again.
        """
        if isinstance(array, cla.Array) and not array.flags.forc:
            raise ArgumentError("a constant is copied from a contiguous array; take views of the copy")
        on_host = np.asarray(array.get() if isinstance(array, cla.Array) else array, order="C")
        copy = _Constant(self.queue, on_host.shape, on_host.dtype)
        if copy.size:
            copy.set(on_host)
            setattr(copy.base_data, _CONTENTS, _Contents())
        return copy

    @property
    def kept_bytes(self) -> int:
        """The memory that the forms of constants take."""
        return sum(buffer.size for buffer in list(self._forms.values()))

    @property
    def kept_limit(self) -> int:
        """The most that they may take. Those beyond it are made at each call."""
        return self._kept_limit

    @kept_limit.setter
    def kept_limit(self, size: int) -> None:
        with self._lock:
            self._kept_limit = size
            if self.kept_bytes > size:
                self._forms.clear()

    def release_scratch(self) -> None:
        """Frees the buffers that calls have left for later ones, the forms of constants included."""
        with self._lock:
            self._pool.clear()
            self._forms.clear()

    def wait(self) -> None:
        """Waits for every call so far, and raises a fault that is left: its own thread's first."""
        with self._lock:
            try:
                self.queue.finish()
            except cl.Error:
                # What failed may have been filling a form.
                self._forms.clear()
                raise
            self._raise_fault()
            if self._faults:
                raise self._faults.pop(next(iter(self._faults)))

    def deferring_faults(self) -> _contextlib.AbstractContextManager[None]:
        """Within this, the thread's calls do not wait to see whether they fault. A wait raises."""
        return self._modes.within("defers_faults")

    def preparing(self) -> _contextlib.AbstractContextManager[None]:
        """Within this, the thread's calls build kernels and allocate outputs, but launch nothing."""
        return self._modes.within("is_preparing")

    @_contextlib.contextmanager
    def profiling(self) -> abc.Iterator[list[_Timed]]:
        """Within this, every thread's launches are waited for, and added to the list that it gives."""
        times: list[_Timed] = []
        with self._lock:
            self._profiles[id(times)] = times
        try:
            yield times
        finally:
            with self._lock:
                del self._profiles[id(times)]

    def _order(self) -> None:
        """Makes the next command follow all before it."""
        if not self._is_in_order:
            cl.enqueue_barrier(self.queue)

    def _scratch(self, number: int, size: int) -> Any:
        """A buffer of the pool. It may lose its contents if it has to grow."""
        pool = self._pool
        while len(pool) <= number:
            pool.append(_new_buffer(self.queue.context, size * (len(pool) == number)))
        if (had := pool[number].size) < size:
            # A size that creeps up, as with a position in a cache, seldom needs a new buffer.
            ample = min(had + had // 4, self.queue.device.max_mem_alloc_size)
            pool[number] = _new_buffer(self.queue.context, max(size, ample))
        return pool[number]

    def _has_room(self, size: int) -> bool:
        """Nothing is evicted: layers are read in a cycle, so the oldest is the next to be wanted."""
        return self.kept_bytes + size <= self._kept_limit

    def _keep(self, key: Any, sources: list[_Contents], buffer: cl.Buffer) -> None:
        if self._has_room(buffer.size):
            self._forms[key] = buffer
            for contents in sources:
                _weakref.finalize(contents, self._forms.pop, key, None)

    def _record(self, script: _Script) -> cl.Buffer:
        thread = threading.get_ident()
        if not self._unread or self._unread[-1][0] is not script or self._unread[-1][1] != thread:
            if len(self._unread) == _MOST_UNREAD:
                self._read_records()
            spare, size = self._spare, 4 * _FAULT_WORDS
            record = spare.pop() if spare else _upload(self.queue.context, bytes(size))
            self._unread.append((script, thread, record))
        return self._unread[-1][2]

    def _read(self, buffer: cl.Buffer, count: int) -> list[int]:
        words = np.empty(count, np.int32)
        self._order()
        cl.enqueue_copy(self.queue, words, buffer)
        return list(words.tolist())

    def _read_records(self) -> None:
        while self._unread:
            script, thread, record = self._unread.pop(0)
            site, *details = self._read(record, _FAULT_WORDS)
            if not site:
                self._spare.append(record)
            elif thread not in self._faults:
                at = script.entry["faults"][site - 1]["location"]
                message = f"{_place(at)}: {script.messages[site - 1].format(*details)}{_trail(at)}"
                self._faults[thread] = FaultError(message, at["file"], at["line"], at["column"])

    def _raise_fault(self) -> None:
        self._read_records()
        _save_programs()
        if fault := self._faults.pop(threading.get_ident(), None):
            raise fault


def _host_of(queue: cl.CommandQueue | None = None) -> _Host:
    """What the calls on a queue share. The default is `default_queue()`."""
    # A driver's threads do not survive a fork, so its next wait would never end.
    if vars(_SHARED).setdefault("opened_by", process := os.getpid()) != process:
        raise UnsupportedError("this process was forked after OpenCL was opened; use `spawn`")
    queue = queue or default_queue()
    host: _Host = getattr(queue, _HOST, None) or vars(queue).setdefault(_HOST, _Host(queue))
    return host
