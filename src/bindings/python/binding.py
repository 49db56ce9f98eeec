"""Checking the arguments together."""

from __future__ import annotations

from collections import abc
from typing import Any

import pyopencl.array as cla

from .arguments import (
    _I32_MAX,
    _accept_image,
    _accept_sampler,
    _accept_tensor,
    _accept_value,
    _check_overlaps,
    _check_storage,
    _declared,
    _element,
    _is_same_view,
    _reach,
    _sampler_bits,
)
from .errors import ArgumentError
from .formulas import _Json, _Names, _Tensor, _text

_MAP_RANK = 6


def _place(location: _Json) -> str:
    return "{file}:{line}:{column}".format(**location)


def _trail(location: _Json) -> str:
    """The calls that led to a place, as the end of a message."""
    calls = location.get("calls", [])
    return "".join(f"; in `{call['callee']}`, called at {_place(call)}" for call in calls)


def _check_requirements(entry: _Json, names: _Names) -> None:
    for requirement in entry["requirements"]:
        condition, lead = requirement["condition"], f"`require {requirement['text']}`"
        try:
            if not names.demand(condition, 64, f"{lead}: "):
                raise ArgumentError(f"{lead} does not hold{names.explain(condition)}")
        except ArgumentError as error:
            at = requirement["location"]
            raise ArgumentError(f"{_place(at)}: {error}{_trail(at)}") from None


class _Binding:
    """Arguments that fit an entry point: names first, then requirements, then other extents."""

    def __init__(self, entry: _Json, arguments: abc.Sequence[Any]) -> None:
        self.names = _Names()
        self.values: dict[str, Any] = {}
        self.tensors: dict[str, _Tensor] = {}
        # Kernels take it that nothing changes their inputs. So those of a map that are the very view
        # that its result is are bound to a snapshot of the bytes that they reach.
        self.overwritten: list[str] = []
        self._origins: dict[str, str] = {}
        parameters = entry["parameters"]
        for parameter, given in zip(parameters, arguments, strict=True):
            self._accept(parameter, given)
        self._find_overwritten(parameters, arguments)
        self._learn_names(parameters)
        _check_requirements(entry, self.names)
        for parameter in parameters:
            if "extents" in parameter:
                self._settle_extents(parameter)
        if entry["kind"] == "map":
            self._bind_map([it for it in parameters if it["kind"] == "element"], entry)
        pairs = zip(parameters, arguments, strict=True)
        apart = [None if it["name"] in self.overwritten else given for it, given in pairs]
        _check_overlaps(parameters, apart)
        _check_storage(parameters, arguments)

    def _accept(self, parameter: _Json, given: Any) -> None:
        name, kind = parameter["name"], parameter["kind"]
        if given is None:
            if parameter["direction"] != "out":
                raise ArgumentError(f"no argument was given for `{name}: {_declared(parameter)}`")
        elif kind == "value":
            value = self.values[name] = _accept_value(parameter, given)
            if value.size == 1 and value.dtype.kind != "f" and int(value[0]) < 2**63:
                self.names[name] = int(value[0])
        elif kind == "sampler":
            self.values[name] = _accept_sampler(parameter, given)
            self.names[name] = _sampler_bits(*self.values[name])
        else:
            accept = _accept_image if kind == "image" else _accept_tensor
            self.tensors[name] = accept(parameter, given)

    def _find_overwritten(self, parameters: _Json, arguments: abc.Sequence[Any]) -> None:
        for parameter, given in zip(parameters[:-1], arguments, strict=False):
            if parameter["kind"] == "element" and _is_same_view(given, arguments[-1]):
                self.overwritten.append(parameter["name"])
                if isinstance(given, cla.Array):
                    tensor = self.tensors[parameter["name"]]
                    tensor.address = int(given.offset - _reach(given).start)
                    tensor.offset = tensor.address // _element(parameter)[0].itemsize

    def _learn_names(self, parameters: _Json) -> None:
        given = [it for it in parameters if it["name"] in self.tensors]
        axes = [(it, *axis) for it in given for axis in enumerate(it.get("extents", []))]
        for parameter, axis, formula in axes:
            if isinstance(formula, str) and not self._solve(parameter, axis, formula):
                self._check_extent(parameter, axis)
        while any(self._solve(*axis) for axis in axes):
            pass
        for parameter in parameters:
            for formula in parameter.get("extents", []):
                if parameter not in given and (unknowns := self.names.unknowns(formula)):
                    raise ArgumentError(
                        f"the shape of `{parameter['name']}: {_declared(parameter)}` must be "
                        f"given, since no other argument has the extent {unknowns[0]}"
                    )

    def _solve(self, parameter: _Json, axis: int, formula: _Json) -> bool:
        name = parameter["name"]
        if solved := self.names.solve(formula, self.tensors[name].extents[axis]):
            self._origins[solved] = name
        return solved is not None

    def _settle_extents(self, parameter: _Json) -> None:
        name, formulas = parameter["name"], parameter["extents"]
        if name in self.tensors:
            for axis in range(len(formulas)):
                self._check_extent(parameter, axis)
        else:
            self.tensors[name] = _Tensor([self.names.extent(name, it) for it in formulas])
        self.names.describe(name, self.tensors[name], _element(parameter)[1])

    def _check_extent(self, parameter: _Json, axis: int) -> None:
        name, formula = parameter["name"], parameter["extents"][axis]
        wanted, found = self.names.extent(name, formula), self.tensors[name].extents[axis]
        if wanted == found:
            return
        because = ""
        if isinstance(formula, list):
            because = f" ({_text(formula)}{self.names.explain(formula)})"
        elif isinstance(formula, str):
            origin = self._origins.get(formula)
            because = f" ({formula}, from `{origin}`)" if origin else f" ({formula})"
        raise ArgumentError(
            f"axis {axis} of `{name}: {_declared(parameter)}` should have extent "
            f"{wanted}{because}, found {found}"
        )

    def _bind_map(self, parameters: _Json, entry: _Json) -> None:
        first = parameters[0]["name"]
        if first not in self.tensors:
            raise ArgumentError(
                f"the shape of `{first}` must be given, since the map has no inputs"
            )
        shape, strides = self.tensors[first].extents, []
        for parameter in parameters:
            tensor = self.tensors.setdefault(parameter["name"], _Tensor(shape))
            if tensor.extents != shape:
                raise ArgumentError(
                    f"a map's tensors share one shape, but `{first}` is {shape} "
                    f"and `{parameter['name']}` is {tensor.extents}"
                )
            lanes = _element(parameter)[1]
            strides.append([tensor.stride(axis, lanes) for axis in range(len(shape))])
        extents, folded = _fold(shape, strides, entry["coordinates"])
        self.names.update({f"result.dim{i}": extent for i, extent in enumerate(extents[::-1])})
        for parameter, its_strides in zip(parameters, folded, strict=True):
            unfolded = self.tensors[parameter["name"]]
            tensor = _Tensor(extents, its_strides, unfolded.offset, unfolded.address)
            self.names.describe(parameter["name"], tensor, _element(parameter)[1])


def _fold(
    shape: list[int], strides: list[list[int]], coordinates: int
) -> tuple[list[int], list[list[int]]]:
    """A map's shape and its tensors' strides on six axes, as few of them as possible above 1."""
    extents: list[int] = []
    sources: list[int] = []
    for axis, extent in reversed(list(enumerate(shape))):
        if len(extents) >= coordinates and extent == 1:
            continue
        if (
            len(extents) > coordinates
            and extents[-1] * extent <= _I32_MAX
            and all(it[sources[-1]] * extents[-1] == it[axis] for it in strides)
        ):
            extents[-1] *= extent
        else:
            extents.append(extent)
            sources.append(axis)
    if 0 in shape:
        extents, sources = [0], [0]
    if (padding := _MAP_RANK - len(extents)) < 0:
        raise ArgumentError(
            f"a map can step along {_MAP_RANK} axes, but the strides of its tensors leave "
            f"{len(extents)} of {shape} apart; pack them first"
        )
    folded = [[0] * padding + [it[axis] for axis in sources[::-1]] for it in strides]
    return [1] * padding + extents[::-1], folded
