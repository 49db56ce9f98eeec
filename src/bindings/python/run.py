"""A walk that launches."""

from __future__ import annotations

import time as _time
from typing import Any

import numpy as np
import pyopencl as cl

from .errors import ArgumentError, DriverError, UnsupportedError
from .host import _Timed
from .kernels import _Kernel
from .script import (
    _FAULT_RECORD,
    _Branch,
    _Dispatch,
    _Exit,
    _Loop,
    _Scratch,
    _Stage,
    _Variant,
)
from .transfer import _new_buffer, _texels_of, _upload
from .walk import _assign, _Walk

# More loops than there can be.
_EVERY_LOOP = 1 << 31
_LOG_CAPACITY = 32


class _Run(_Walk):
    def start(self, done: int, beside_outputs: set[str]) -> cl.Event | None:
        """The first `done` launches are enqueued already. Gives the event of the last."""
        self._done, self._beside_outputs = done, beside_outputs
        self._event: cl.Event | None = None
        # For each flag in the log, the pool as it then was.
        self._unread: list[list[Any]] = []
        # For each stage that a loop can simply repeat: the choice that it ran by, and its launches.
        self._repeatable: dict[str, tuple[Any, list[Any]]] = {}
        self.steps(self._script.steps)
        return self._event

    def _stage(self, stage: _Stage) -> None:
        host, values = self._host, self._values
        choice, launches = self._repeatable.get(stage.key, (None, []))
        if choice and values.get(stage.key) is choice:
            queue, done = host.queue, 0
            try:
                for kernel, grid, local, arguments in launches:
                    self._event = kernel(queue, grid, local, *arguments(values))
                    done += 1
                return
            except cl.Error:
                self._done = done
        super()._stage(stage)
        if self._loops and host._is_in_order and not (host._profiles or self._constants):
            *_, admitted = choice = values[stage.key]
            if not (self._done or any(it.packed or it.texels for it, _, _ in admitted)):
                launches = [(it.handle(), grid, it.local, of.arguments) for of, it, grid in admitted]
                self._repeatable[stage.key] = choice, launches

    def _turns(self, loop: _Loop, turns: range) -> int:
        way_out = next((step for step in loop.steps if isinstance(step, _Exit)), None)
        for done, value in enumerate(turns, 1):
            _assign(self._script, self._values, loop.variable, value)
            try:
                leaving = self.steps(loop.steps)
            except (ArgumentError, DriverError, UnsupportedError):
                # Whatever came after the exit did not happen, an error included.
                if way_out and (leaving := self._catch_up(way_out)):
                    return leaving
                raise
            # Each wait covers as many turns as went before it, so few are enqueued in vain.
            is_due = 2 * len(self._unread) > done or len(self._unread) == _LOG_CAPACITY
            if way_out and (leaving or is_due or value == turns[-1]):
                leaving = self._catch_up(way_out) or leaving
            if leaving:
                return leaving
        return 0

    def _branch_on_flag(self, flag: str, branch: _Branch) -> int:
        flags = self._read_flags(flag, 1)
        return self.steps(branch.then if flags[0] else branch.otherwise) if flags else _EVERY_LOOP

    def _exit(self, step: _Exit) -> int:
        host, values, at = self._host, self._values, 4 * len(self._unread)
        host._order()
        cl.enqueue_copy(host.queue, values[step.log], values[step.flag], byte_count=4, dst_offset=at)
        self._unread.append(host._pool[: self._script.buffers])
        _assign(self._script, values, step.length, len(self._unread))
        # A profile must have only launches that do something.
        return (self._catch_up(step) if host._profiles else 0) or self.steps(step.stay)

    def _catch_up(self, step: _Exit) -> int:
        """Reads the log. If the loop was left, no launch since has done anything, and so only the
        swaps need undoing."""
        unread, self._unread = self._unread, []
        if not unread:
            return 0
        _assign(self._script, self._values, step.length, 0)
        if not (flags := self._read_flags(step.log, len(unread))):
            return _EVERY_LOOP
        for flag, pool in zip(flags, unread, strict=True):
            if bool(flag) == step.when:
                self._host._pool[: len(pool)] = pool
                keys = [f"#{number}" for number in range(len(pool))]
                pairs = zip(keys, pool, strict=True)
                kept = self._filled.keys() | self._drafts.keys()
                self._values.update({key: buffer for key, buffer in pairs if key not in kept})
                return step.loops
        return 0

    def _read_flags(self, key: str, count: int) -> list[int]:
        """After a fault there are none to be had."""
        host, site = self._host, np.zeros(1, np.int32)
        if self.can_fault:
            host._order()
            # Dropping the event would wait for it.
            _read = cl.enqueue_copy(host.queue, site, self._values[_FAULT_RECORD], is_blocking=False)
        flags = host._read(self._values[key], count)
        return [] if site[0] else flags

    def _swap(self, first: int, second: int) -> None:
        pool = self._host._pool
        pool[first], pool[second] = pool[second], pool[first]
        self._values[f"#{first}"], self._values[f"#{second}"] = pool[first], pool[second]

    def _provide(self, scratch: _Scratch, size: int) -> None:
        if scratch.key in self._drafts:
            self._values[scratch.key] = _new_buffer(self._host.queue.context, size)
        else:
            form = self._filled.get(scratch.key)
            self._values[scratch.key] = form or self._host._scratch(scratch.buffer, size)

    def _attempt(
        self, stage: _Stage, variant: _Variant, sizes: list[int], launches: Any, errors: list[Any]
    ) -> bool:
        for scratch, size in zip(variant.scratch, sizes, strict=True):
            self._provide(scratch, size)
        is_committed = False
        try:
            for dispatch, _, _ in launches:
                for texels in dispatch.texels:
                    self._show(*texels)
            for dispatch, kernel, grid in launches:
                self._launch(stage, variant, dispatch, kernel, grid)
                is_committed |= dispatch.json["has_effects"]
        except (DriverError, UnsupportedError) as error:
            if is_committed:
                raise
            errors.append(error.with_traceback(None))
            return False
        if self._drafts:
            for key in [scratch.key for scratch in variant.scratch] + stage.completes:
                if draft := self._drafts.pop(key, None):
                    self._filled[key] = self._values[key]
                    self._host._keep(*draft, self._values[key])
        return True

    def _show(self, key: str, operand: str, channel: str) -> None:
        is_safe = operand not in self._beside_outputs
        image = _texels_of(self._host.queue, self._values[operand], channel) if is_safe else None
        if image is None:
            raise UnsupportedError("the device cannot read a buffer as an image")
        self._values[key] = image

    def _launch(
        self, stage: _Stage, variant: _Variant, dispatch: _Dispatch, kernel: _Kernel, grid: Any
    ) -> None:
        host, values = self._host, self._values
        if dispatch.can_fault and not self.can_fault:
            self.can_fault, values[_FAULT_RECORD] = True, host._record(self._script)
        if self._done:
            self._done -= 1
            return
        for key, parts in dispatch.packed:
            each = [values[it] if ty.kind == "V" else ty.type(values[it]).tobytes() for it, ty in parts]
            values[key] = _upload(host.queue.context, b"".join(each))
        if not host._profiles:
            host._order()
            self._event = kernel.enqueue(host.queue, grid, dispatch.arguments(values))
            return
        host.queue.finish()
        start = _time.perf_counter()
        event = self._event = kernel.enqueue(host.queue, grid, dispatch.arguments(values))
        event.wait()
        seconds, where = _time.perf_counter() - start, stage.json["location"]["line"]
        names = variant.json["name"], dispatch.json["function"]
        for times in host._profiles.values():
            times.append(_Timed(stage.json["label"], where, *names, seconds, event))
