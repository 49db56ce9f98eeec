"""Evaluating the formulas of a signature, whose arithmetic never wraps."""

from __future__ import annotations

import dataclasses
import math
import operator
import typing
from collections import abc
from typing import Any

from .errors import ArgumentError

_Json: typing.TypeAlias = Any
_FULL_ALIGNMENT = 128


@dataclasses.dataclass
class _Tensor:
    """A tensor or an image as kernels index it, counting scalars. No strides means packed."""

    extents: list[int]
    strides: list[int] = dataclasses.field(default_factory=list)
    offset: int = 0
    # The byte address of element zero, counted from some fully aligned one.
    address: int = 0

    def stride(self, axis: int, lanes: int) -> int:
        return self.strides[axis] if self.strides else math.prod(self.extents[axis + 1 :]) * lanes


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Each operator's spelling, its precedence unless it is a function, and its meaning.
_OPERATORS: dict[str, tuple[str, int | None, abc.Callable[[int, int], int]]] = {
    "ceil_div": ("ceil_div", None, lambda a, b: -(-a // b)),
    "ceil_log2": ("ceil_log2", None, lambda a, _: (max(a, 1) - 1).bit_length()),
    "min": ("min", None, min),
    "max": ("max", None, max),
    "or": ("||", 0, lambda a, b: bool(a or b)),
    "and": ("&&", 1, lambda a, b: bool(a and b)),
    "eq": ("==", 2, operator.eq),
    "ne": ("!=", 2, operator.ne),
    "lt": ("<", 2, operator.lt),
    "le": ("<=", 2, operator.le),
    "gt": (">", 2, operator.gt),
    "ge": (">=", 2, operator.ge),
    "bit_or": ("|", 3, operator.or_),
    "bit_xor": ("^", 4, operator.xor),
    "bit_and": ("&", 5, operator.and_),
    "shl": ("<<", 6, lambda a, b: a << (b & 31)),
    "shr": (">>", 6, lambda a, b: a >> (b & 31)),
    "add": ("+", 7, operator.add),
    "sub": ("-", 7, operator.sub),
    "mul": ("*", 8, operator.mul),
    "div": ("/", 8, _quotient),
    "rem": ("%", 8, lambda a, b: a - b * _quotient(a, b)),
}


def _text(formula: _Json, least_precedence: int = 0) -> str:
    match formula:
        case {"stride": dimension, "of": name}:
            return f"{name}.stride{dimension}"
        case {"offset_of": name}:
            return f"{name}.offset"
        case {"alignment_of": name}:
            return f"{name}.alignment"
        case ["ceil_log2", operand, _]:
            return f"ceil_log2({_text(operand)})"
        case [name, left, right]:
            sign, precedence, _ = _OPERATORS[name]
            if precedence is None:
                return f"{sign}({_text(left)}, {_text(right)})"
            text = f"{_text(left, precedence)} {sign} {_text(right, precedence + 1)}"
            return f"({text})" if precedence < least_precedence else text
    return str(formula)


def _symbols(formula: _Json) -> abc.Iterator[str]:
    if isinstance(formula, list):
        yield from _symbols(formula[1])
        yield from _symbols(formula[2])
    elif not isinstance(formula, int):
        yield _text(formula)


def _is_linear(formula: _Json, symbol: str) -> bool:
    """Whether only sums and products stand above a symbol."""
    if not isinstance(formula, list):
        return True
    if formula[0] in ("add", "sub", "mul"):
        return _is_linear(formula[1], symbol) and _is_linear(formula[2], symbol)
    return symbol not in _symbols(formula)


class _Names(dict[str, int]):
    """The value of each symbol, by its text."""

    def evaluate(self, formula: _Json, bits: int) -> int:
        if isinstance(formula, int):
            return formula
        if not isinstance(formula, list):
            if (symbol := _text(formula)) not in self:
                # A variant's conditions come before its scratch is described.
                if symbol.endswith(".alignment"):
                    return _FULL_ALIGNMENT
                raise ArithmeticError(f"`{symbol}` has no value")
            return self[symbol]
        name, left = formula[0], self.evaluate(formula[1], bits)
        if name == ("or" if left else "and"):
            return int(left != 0)
        right = self.evaluate(formula[2], bits)
        if right == 0 and name in ("div", "rem", "ceil_div"):
            raise ArithmeticError(f"division by zero in `{_text(formula)}`")
        value = int(_OPERATORS[name][2](left, right))
        if not -(1 << (bits - 1)) <= value < 1 << (bits - 1):
            raise ArithmeticError(f"`{_text(formula)}` overflows")
        return value

    def unknowns(self, formula: _Json) -> list[str]:
        return [symbol for symbol in _symbols(formula) if symbol not in self]

    def solve(self, formula: _Json, wanted: int) -> str | None:
        """Gives a value to the only unknown, if the formula is linear in it, and says which that is.
        Where none would fit, the extent's own check says so."""
        unknowns = self.unknowns(formula)
        if len(unknowns) != 1 or not _is_linear(formula, unknowns[0]):
            return None
        try:
            at = [_Names(self | {unknowns[0]: guess}).evaluate(formula, 64) for guess in (0, 1)]
        except ArithmeticError:
            return None
        slope = at[1] - at[0]
        self[unknowns[0]] = slope and max(_quotient(wanted - at[0], slope), 0)
        return unknowns[0]

    def holds(self, condition: _Json) -> bool:
        try:
            return self.evaluate(condition, 64) != 0
        except ArithmeticError:
            return False

    def demand(self, formula: _Json, bits: int, lead: str) -> int:
        try:
            return self.evaluate(formula, bits)
        except ArithmeticError as cause:
            raise ArgumentError(f"{lead}{cause}{self.explain(formula)}") from None

    def extent(self, tensor: str, formula: _Json) -> int:
        lead = f"in the extents of `{tensor}`, "
        if (extent := self.demand(formula, 32, lead)) < 0:
            raise ArgumentError(
                f"{lead}`{_text(formula)}` is negative ({extent}){self.explain(formula)}"
            )
        return extent

    def explain(self, formula: _Json) -> str:
        known = dict.fromkeys(symbol for symbol in _symbols(formula) if symbol in self)
        values = " and ".join(f"{symbol} = {self[symbol]}" for symbol in known)
        return values and f", with {values}"

    def describe(self, name: str, tensor: _Tensor, lanes: int) -> None:
        """Names a tensor's strides. Those never stepped along get the values of a packed one."""
        is_empty, packed = 0 in tensor.extents, lanes
        for dimension, extent in enumerate(reversed(tensor.extents)):
            is_stepped = tensor.strides and extent > 1 and not is_empty
            stride = tensor.strides[-1 - dimension] if is_stepped else packed
            self[f"{name}.stride{dimension}"] = stride
            packed *= max(extent, 1)
        self[f"{name}.offset"] = 0 if is_empty else tensor.offset
        self[f"{name}.alignment"] = math.gcd(tensor.address, _FULL_ALIGNMENT)
