"""Walking an entry point's steps, to find every error before anything runs."""

from __future__ import annotations

import math
from collections import abc
from typing import Any

import pyopencl as cl

from .binding import _place, _trail
from .errors import ArgumentError, DriverError, UnsupportedError
from .formulas import _Names, _text
from .host import _CONTENTS, _Host
from .kernels import _Build, _fall_back, _Kernel
from .script import (
    _Branch,
    _Dispatch,
    _Exit,
    _Loop,
    _Number,
    _Scratch,
    _Script,
    _Stage,
    _Values,
    _Variant,
)

_LONGEST_TAPE = 1 << 16


def _assign(script: _Script, values: _Values, key: str, value: int) -> None:
    values[key] = value
    for dependent in script.dependents.get(key, ()):
        values.pop(dependent, None)


class _Walk:
    """Chooses each stage's variant, and evaluates its dispatches.

    By itself it is a rehearsal, which takes both arms of a branch on a flag. From then on it cannot
    tell which turns of a loop will run, and starts no second one.
    """

    def __init__(
        self,
        host: _Host,
        build: _Build,
        script: _Script,
        names: _Names,
        values: _Values,
        constants: dict[str, Any],
    ) -> None:
        self.scratch_bytes = [0] * script.buffers
        self.can_fault = False
        # All that a call does, unless data or constants have a say. Each item is a kernel with its
        # sizes and a getter of its arguments, or else None and then values to assign or keys to swap.
        self.tape: list[tuple[Any, Any, Any, Any]] | None = []
        self._host, self._build, self._script = host, build, script
        self._names, self._values, self._constants = names, values, constants
        self._loops: list[_Loop] = []
        self._guesses = 0
        # By the key of a scratch tensor: its form, or else what to keep it under once it is filled.
        self._filled: dict[str, cl.Buffer] = {}
        self._drafts: dict[str, tuple[Any, list[Any]]] = {}

    def steps(self, steps: list[Any]) -> int:
        """Returns the number of loops that remain to be left, as do those below."""
        for step in steps:
            leaving = 0
            if isinstance(step, _Stage):
                try:
                    self._stage(step)
                except (ArgumentError, DriverError, UnsupportedError) as error:
                    at = step.json["location"]
                    raise type(error)(f"{_place(at)}: {error}{_trail(at)}") from None
            elif isinstance(step, tuple):
                self._swap(*step)
            elif isinstance(step, _Exit):
                leaving = self._exit(step)
            elif isinstance(step, _Scratch):
                self._consider(step)
                self._provide(step, self._size(step))
            elif isinstance(step, _Loop):
                leaving = self._loop(step)
            else:
                leaving = self._branch(step) if isinstance(step, _Branch) else step
            if leaving:
                return leaving
        return 0

    def _perhaps(self, steps: list[Any], earlier: int = 0) -> int:
        """What follows a guess, other than the `earlier` ones, may never run. So a size that is
        wrong there is no error yet."""
        depth = len(self._loops)
        try:
            return self.steps(steps)
        except ArgumentError:
            if self._guesses == earlier:
                raise
            del self._loops[depth:]
            return 0

    def _loop(self, loop: _Loop) -> int:
        turns = range(*map(self._demand, loop.range)) if loop.range else range(2**62)
        for step in loop.steps:
            if isinstance(step, _Exit):
                _assign(self._script, self._values, step.length, 0)
        self._loops.append(loop)
        leaving = self._turns(loop, turns)
        self._loops.pop()
        return max(leaving - 1, 0)

    def _turns(self, loop: _Loop, turns: range) -> int:
        script, values, variable = self._script, self._values, loop.variable
        dependents = script.dependents.get(variable, [])
        for value in turns:
            _assign(script, values, variable, value)
            assigned = {variable: value}
            self._record([(None, assigned, None, None)])
            start = len(self.tape or ())
            leaving = self._perhaps(loop.steps, self._guesses)
            numbers = {key: values.get(key) for key in dependents}
            assigned.update({key: it for key, it in numbers.items() if isinstance(it, int)})
            if not (leaving or loop.range):
                self.tape = None
            if leaving or self._guesses or not loop.range:
                return leaving
            if not dependents:
                # Every other turn takes the same course.
                self._repeat(start, variable, turns[1:])
                break
        return 0

    def _branch(self, branch: _Branch) -> int:
        if isinstance(branch.condition, _Number):
            return self.steps(branch.then if self._demand(branch.condition) else branch.otherwise)
        if isinstance(branch.condition, list):
            return self.steps(branch.then if self._hold(branch.condition) else branch.otherwise)
        return self._branch_on_flag(branch.condition, branch)

    def _branch_on_flag(self, _flag: str, branch: _Branch) -> int:
        self._guesses, self.tape = self._guesses + 1, None
        return min(self._perhaps(branch.then), self._perhaps(branch.otherwise))

    def _exit(self, step: _Exit) -> int:
        self._guesses, self.tape = self._guesses + 1, None
        return min(self.steps(step.stay), 1)

    def _swap(self, first: int, second: int) -> None:
        self._record([(None, None, f"#{first}", f"#{second}")])

    def _repeat(self, start: int, variable: str, turns: range) -> None:
        """Records the tape from `start` again, for each of the turns."""
        tape = self.tape
        if tape is None or len(tape) + (len(tape) - start + 1) * len(turns) > _LONGEST_TAPE:
            self.tape = None
            return
        turn = tape[start:]
        for value in turns:
            tape.append((None, {variable: value}, None, None))
            tape += turn

    def _record(self, items: list[tuple[Any, Any, Any, Any]]) -> None:
        if self.tape is None or len(self.tape) > _LONGEST_TAPE:
            self.tape = None
        else:
            self.tape += items

    def _demand(self, number: _Number) -> int:
        try:
            value: int = self._values[number.key]
            return value
        except ArithmeticError:
            value = self._by_name().demand(number.formula, number.bits, number.lead)
        raise ArgumentError(f"`{_text(number.formula)}` is {value}, which overflows an i32")

    def _by_name(self) -> _Names:
        return _Names(self._names | {it.name: self._values[it.variable] for it in self._loops})

    def _hold(self, conditions: list[Any]) -> bool:
        try:
            return all(map(self._values.__getitem__, conditions))
        except ArithmeticError:
            return False

    def _size(self, scratch: _Scratch) -> int:
        size = scratch.element_bytes
        for number in scratch.extents:
            extent = self._demand(number)
            size *= extent if extent >= 0 else self._by_name().extent(scratch.name, number.formula)
        return size

    def _consider(self, scratch: _Scratch) -> bool:
        """Finds out whether a tensor is kept. If not, gives whether its variant can do without."""
        self._filled.pop(scratch.key, None)
        self._drafts.pop(scratch.key, None)
        if not (kept := scratch.kept):
            return True
        if all(source in self._constants for source in kept.sources):
            self.tape = None
            sources = [getattr(self._constants[source], _CONTENTS) for source in kept.sources]
            try:
                key = *kept.form, *map(id, sources), *map(self._values.__getitem__, kept.key)
            except ArithmeticError:
                return self._hold(kept.otherwise)
            if form := self._host._forms.get(key):
                self._filled[scratch.key] = form
                return True
            if self._host._has_room(self._size(scratch)):
                self._drafts[scratch.key] = key, sources
                return True
        return self._hold(kept.otherwise)

    def _provide(self, scratch: _Scratch, size: int) -> None:
        if scratch.key not in self._filled and scratch.key not in self._drafts:
            self.scratch_bytes[scratch.buffer] = max(size, self.scratch_bytes[scratch.buffer])

    def _stage(self, stage: _Stage) -> None:
        # These have no tracebacks, whose cycles would keep the arguments alive.
        errors: list[DriverError | UnsupportedError] = []
        # The choice from an earlier turn or call comes first, if nothing that it rests on has changed.
        earlier = None if self._constants else self._values.get(stage.key)
        if earlier:
            variant, sizes, launches = earlier
            if self._attempt(stage, variant, sizes, launches, errors):
                return
            del self._values[stage.key]
        for size in stage.sizes:
            self._demand(size)
        variants = stage.variants
        for variant in variants[variants.index(earlier[0]) + 1 :] if earlier else variants:
            if not self._hold(variant.conditions) or not all(map(self._consider, variant.scratch)):
                continue
            if errors and isinstance(errors[-1], DriverError):
                _fall_back(errors[-1], f"the variant `{variant.json['name']}`")
            sizes = [self._size(scratch) for scratch in variant.scratch]
            try:
                launches = list(self._admit_all(variant))
            except (DriverError, UnsupportedError) as error:
                errors.append(error.with_traceback(None))
                continue
            if self._attempt(stage, variant, sizes, launches, errors):
                self._values[stage.key] = variant, sizes, launches
                return
        # A driver's failure says more than the refusals of the variants after it.
        raise ([it for it in errors if isinstance(it, DriverError)] or errors)[-1]

    def _attempt(
        self, stage: _Stage, variant: _Variant, sizes: list[int], launches: Any, errors: list[Any]
    ) -> bool:
        """Whether the variant ran. If another may be tried, `errors` has why this one did not."""
        for scratch, size in zip(variant.scratch, sizes, strict=True):
            self._provide(scratch, size)
        for dispatch, kernel, size in launches:
            self.can_fault |= dispatch.can_fault
            if dispatch.packed or dispatch.texels:
                self.tape = None
            if dispatch.local_sizes:
                sized = {key: self._values[key] for key, _ in dispatch.local_sizes}
                self._record([(None, sized, None, None)])
            self._record([(kernel.handle(), size, kernel.local, dispatch.arguments)])
        return True

    def _admit_all(
        self, variant: _Variant
    ) -> abc.Iterator[tuple[_Dispatch, _Kernel, tuple[int, ...]]]:
        for dispatch in variant.dispatches:
            size = tuple(map(self._demand, dispatch.size))
            if min(size) > 0 and dispatch.fills not in self._filled:
                kernel = self._admit(variant, dispatch)
                for number in dispatch.numbers:
                    self._demand(number)
                for key, index in dispatch.tables:
                    self._values[key] = kernel.table(index, dispatch.json["arguments"][index])
                yield dispatch, kernel, size

    def _admit(self, variant: _Variant, dispatch: _Dispatch) -> _Kernel:
        """The answer is among the values, unless it depends on the size of local memory."""
        if kernel := self._values.get(dispatch):
            admitted: _Kernel = kernel
            return admitted
        queue, entry = self._host.queue, self._script.entry["name"]
        device, local = queue.device, dispatch.json["local"] or [1]
        local_bytes = dispatch.json["local_bytes"]
        for key, number in dispatch.local_sizes:
            local_bytes += (size := self._demand(number))
            self._values[key] = cl.LocalMemory(size)
        if local_bytes > device.local_mem_size:
            raise UnsupportedError(
                f"`{entry}` needs {local_bytes} bytes of local memory, "
                f"but the device has {device.local_mem_size}"
            )
        if all(size <= most for size, most in zip(local, device.max_work_item_sizes, strict=False)):
            admitted = self._build.kernel(queue, entry, variant.json, dispatch)
            if admitted.fits():
                self._values[dispatch] = None if dispatch.local_sizes else admitted
                return admitted
        raise UnsupportedError(
            f"`{entry}` needs work-groups of {math.prod(local)} items, which the device cannot run"
        )
