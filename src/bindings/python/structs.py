"""Structs that are passed by value."""

from __future__ import annotations

from collections import abc
from typing import Any

import numpy as np
import pyopencl.array as cla

from .arguments import _accept_value, _struct_dtype
from .errors import ArgumentError
from .formulas import _Json


def _as_array(parameter: _Json, given: Any) -> Any:
    """Kernels read such a struct as a tensor with no axes. Any other argument stays as it is."""
    is_one = "struct" in parameter and parameter.get("extents") == []
    is_array = isinstance(given, (np.ndarray, cla.Array))
    if not is_one or parameter["direction"] != "in" or given is None or is_array:
        return given
    array = np.zeros((), _struct_dtype(parameter["struct"]))
    _store(array, parameter["struct"], given, parameter["name"])
    return array


def _store(place: Any, element: _Json, given: Any, path: str) -> None:
    """Fills an array of scalars or structs. NumPy itself would wrap, truncate and broadcast."""
    if place.ndim:
        is_list = isinstance(given, (tuple, list)) or getattr(given, "ndim", 0) > 0
        if not is_list or len(given) != len(place):
            raise ArgumentError(f"`{path}` takes a list of {len(place)}, found {given!r:.60}")
        for index, item in enumerate(given):
            _store(place[index, ...], element, item, f"{path}[{index}]")
    elif isinstance(element, str):
        scalar = {"name": path, "kind": "value", "element": element.partition("x")[0]}
        place[...] = _accept_value(scalar, given)[0]
    else:
        values = _fields(element, given, path)
        for field, value in zip(element["fields"], values, strict=True):
            _store(place[field["name"]], field["element"], value, f"{path}.{field['name']}")


def _fields(struct: _Json, given: Any, path: str) -> list[Any]:
    """The value of each field, in the order declared."""
    names = [field["name"] for field in struct["fields"]]
    has = f"`{struct['name']}` has " + ", ".join(f"`{name}`" for name in names)
    if isinstance(given, (np.void, np.ndarray)) and not given.ndim and given.dtype.names:
        given = {name: given[name][()] for name in given.dtype.names}
    if isinstance(given, tuple) and len(given) == len(names):
        return list(given)
    if not isinstance(given, abc.Mapping):
        raise ArgumentError(f"`{path}` takes a struct, found {given!r:.60}; {has}")
    if unknown := [key for key in given if key not in names]:
        raise ArgumentError(f"`{path}` has no field `{unknown[0]}`; {has}")
    if missing := [name for name in names if name not in given]:
        raise ArgumentError(f"`{path}.{missing[0]}` is missing; {has}")
    return [given[name] for name in names]
