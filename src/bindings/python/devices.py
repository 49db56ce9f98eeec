"""Answering a signature's questions about a device."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from .errors import UnsupportedError
from .formulas import _Json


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
