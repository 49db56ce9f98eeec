"""An entry point's steps, with each formula made a key whose value is worked out only once."""

from __future__ import annotations

import dataclasses
import operator
from collections import abc
from typing import Any

import numpy as np

from .arguments import _I32_MAX, _element
from .formulas import _FULL_ALIGNMENT, _OPERATORS, _Json, _text

# A key is a constant, a symbol's text, or one of these, which no symbol can be: "@1" for a term,
# "&x" for a parameter's argument, "#0" for a scratch buffer, and this.
_FAULT_RECORD = "&"


class _Values(dict[Any, Any]):
    """The value of each key. One that has none raises an ArithmeticError."""

    terms: dict[Any, abc.Callable[[_Values], Any]]

    def __missing__(self, key: Any) -> Any:
        if key not in self.terms:
            raise ArithmeticError(key)
        value = self[key] = self.terms[key](self)
        return value


@dataclasses.dataclass(slots=True)
class _Number:
    """A formula that must have a value. The rest is for the message if it has none."""

    key: Any
    formula: _Json
    bits: int
    lead: str


@dataclasses.dataclass(slots=True)
class _Kept:
    form: tuple[str, ...]
    sources: list[str]
    key: list[Any]
    otherwise: list[Any]


@dataclasses.dataclass(slots=True)
class _Scratch:
    name: str
    buffer: int
    key: str
    extents: list[_Number]
    element_bytes: int
    kept: _Kept | None


@dataclasses.dataclass(slots=True, eq=False)
class _Dispatch:
    json: _Json
    size: list[_Number]
    fills: str | None
    # For each argument, the type of a scalar or else None.
    dtypes: list[Any] = dataclasses.field(default_factory=list)
    arguments: abc.Callable[[_Values], Any] = lambda _: ()
    can_fault: bool = False
    numbers: list[_Number] = dataclasses.field(default_factory=list)
    # The keys that a walk must give a value, each with what that is made from.
    local_sizes: list[tuple[str, _Number]] = dataclasses.field(default_factory=list)
    tables: list[tuple[str, int]] = dataclasses.field(default_factory=list)
    texels: list[tuple[str, str, str]] = dataclasses.field(default_factory=list)
    packed: list[tuple[str, list[tuple[Any, Any]]]] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(slots=True, eq=False)
class _Variant:
    json: _Json
    conditions: list[Any]
    scratch: list[_Scratch]
    dispatches: list[_Dispatch]


@dataclasses.dataclass(slots=True)
class _Stage:
    json: _Json
    # Where a walk leaves its choice, for as long as that holds.
    key: str
    sizes: list[_Number]
    variants: list[_Variant]
    # The keys of the scratch that it fills, and no later stage does.
    completes: list[str]


@dataclasses.dataclass(slots=True)
class _Exit:
    """A way out of a loop that the host may learn of some turns late."""

    flag: str
    log: str
    length: str
    when: bool
    loops: int
    stay: list[Any]


@dataclasses.dataclass(slots=True)
class _Loop:
    # The name and the key of its variable, unless it has no range.
    name: str
    variable: str
    range: list[_Number]
    steps: list[Any]


@dataclasses.dataclass(slots=True)
class _Branch:
    # Or the key of a flag, or the keys of conditions as a variant has.
    condition: _Number | str | list[Any]
    then: list[Any]
    otherwise: list[Any]


def _applying(name: str, left: Any, right: Any, bits: int) -> abc.Callable[[_Values], int]:
    function, limit = _OPERATORS[name][2], 1 << (bits - 1)

    def exact(values: _Values) -> int:
        if -limit <= (value := function(values[left], values[right])) < limit:
            return value
        raise OverflowError

    if name == "and":
        return lambda values: bool(values[left] and values[right])
    return (lambda values: bool(values[left] or values[right])) if name == "or" else exact


class _Script:
    """A step is one of the classes above, a pair of buffers to swap, or a count of loops to leave."""

    def __init__(self, entry: _Json, messages: list[str], program: str) -> None:
        self.entry, self.messages, self._program = entry, messages, program
        self.terms: dict[Any, abc.Callable[[_Values], Any]] = {}
        # For each symbol or variable, the keys that have to be worked out again if it changes.
        self.dependents: dict[Any, list[Any]] = {}
        self.buffers = 0
        # The keys of memory that a call must not leave among the values.
        self.operands = [_FAULT_RECORD]
        self._inputs: dict[Any, set[Any]] = {}
        self._known: dict[tuple[Any, ...], str] = {}
        # The inputs of the numbers that the stage or the branch in hand has asked for.
        self._used: set[Any] = set()
        self._variables: dict[str, str] = {}
        self._scratch_symbols: dict[str, _Json] = {}
        self._parameters = {it["name"]: it for it in entry["parameters"]}
        self._later = [it for it in self._within(entry["steps"]) if it["step"] == "stage"]
        variants = [variant for stage in self._later for variant in stage["variants"]]
        scratch = [it for it in self._within(entry["steps"]) if it["step"] == "allocate"]
        scratch += [it for variant in variants for it in variant["scratch"]]
        # The name of the tensor in each buffer. Variants share those after the lasting ones.
        self._tensors = list(dict.fromkeys(it["name"] for it in scratch if it["lifetime"] == "call"))
        self.steps = self._steps(entry["steps"])
        self.operands += [f"#{number}" for number in range(self.buffers)]

    def _within(self, steps: _Json) -> abc.Iterator[_Json]:
        for step in steps:
            yield step
            for part in ("steps", "then", "else"):
                yield from self._within(step.get(part, []))

    def _fresh(self, inputs: set[Any]) -> str:
        key = f"@{len(self._inputs)}"
        self._inputs[key] = inputs
        for symbol in inputs:
            self.dependents.setdefault(symbol, []).append(key)
        return key

    def _term(self, formula: _Json, bits: int = 64) -> Any:
        if isinstance(formula, int):
            self.terms[formula], self._inputs[formula] = lambda _: formula, set()
            return formula
        if not isinstance(formula, list):
            if (text := _text(formula)) in self._scratch_symbols:
                return self._term(self._scratch_symbols[text])
            if text.endswith(".alignment"):
                self.terms[text] = lambda _: _FULL_ALIGNMENT
            key = self._variables.get(text, text)
            self._inputs[key] = {key}
            return key
        return self._apply(formula[0], *(self._term(it, bits) for it in formula[1:]), bits)

    def _apply(self, *term: Any) -> str:
        if term not in self._known:
            key = self._known[term] = self._fresh(self._inputs[term[1]] | self._inputs[term[2]])
            self.terms[key] = _applying(*term)
        return self._known[term]

    def _use(self, formula: _Json, bits: int = 64) -> Any:
        key = self._term(formula, bits)
        self._used |= self._inputs[key]
        return key

    def _number(self, formula: _Json, bits: int, purpose: str) -> _Number:
        return _Number(self._use(formula, bits), formula, bits, f"in {purpose}, ")

    def _steps(self, steps: _Json) -> list[Any]:
        return [self._step(step) for step in steps]

    def _step(self, step: _Json) -> Any:
        self._used = set()
        match step["step"]:
            case "allocate":
                return self._noted(self._scratch(step))
            case "swap":
                return tuple(self._tensors.index(name) for name in step["tensors"])
            case "stage":
                return self._stage(step)
            case "repeat" | "loop":
                return self._loop(step)
            case "if":
                return self._branch(step)
        return step["loops"]

    def _noted(self, part: Any) -> Any:
        """Records that the course of a walk depends on all that has been used."""
        self._fresh(self._used)
        return part

    def _loop(self, step: _Json) -> _Loop:
        ends = [step[it] for it in ("start", "end") if it in step]
        bounds = self._noted([self._number(it, 32, "a stage loop's range") for it in ends])
        outer, name, variable = self._variables, step.get("variable", ""), self._fresh(set())
        self._variables = outer | {name: variable}
        for log in [it for it in map(self._log_of, step["steps"]) if it]:
            self._variables[log["length"]] = self._fresh(set())
        steps = self._steps(step["steps"])
        self._variables = outer
        return _Loop(name, variable, bounds, steps)

    def _log_of(self, step: _Json) -> _Json:
        return isinstance(step.get("condition"), dict) and step["condition"].get("log")

    def _branch(self, step: _Json) -> _Branch | _Exit:
        condition, then, otherwise = step["condition"], step["then"], step["else"]
        if log := self._log_of(step):
            when = [it["step"] for it in then] == ["break"]
            (leave,), stay = (then, otherwise) if when else (otherwise, then)
            tensors = self._operand(condition["flag"]), self._operand(log["tensor"])
            length = self._variables[log["length"]]
            return _Exit(*tensors, length, when, leave["loops"], self._steps(stay))
        if isinstance(condition, dict) and "flag" in condition:
            condition = self._operand(condition["flag"])
        elif isinstance(condition, dict) and "all" in condition:
            condition = self._noted([self._use(it) for it in condition["all"]])
        else:
            condition = self._noted(self._number(condition, 64, "a condition"))
        return _Branch(condition, self._steps(then), self._steps(otherwise))

    def _operand(self, name: str) -> str:
        return f"&{name}" if name in self._parameters else f"#{self._tensors.index(name)}"

    def _scratch(self, scratch: _Json) -> _Scratch:
        name, (dtype, lanes), kept = scratch["name"], _element(scratch), scratch.get("kept")
        self._tensors += [name] * (name not in self._tensors)
        self.buffers = max(self.buffers, len(self._tensors))
        stride: _Json = lanes
        for dimension, extent in enumerate(reversed(scratch["extents"])):
            self._scratch_symbols[f"{name}.stride{dimension}"] = stride
            stride = ["mul", stride, extent]
        self._scratch_symbols[f"{name}.offset"] = 0
        extents = [self._number(it, 32, f"the extents of `{name}`") for it in scratch["extents"]]
        if kept:
            key, otherwise = ([self._use(it) for it in kept[part]] for part in ("key", "otherwise"))
            sources = [self._operand(it) for it in kept["from"]]
            kept = _Kept((self._program, kept["form"]), sources, key, otherwise)
        buffer = self._tensors.index(name)
        return _Scratch(name, buffer, f"#{buffer}", extents, lanes * dtype.itemsize, kept)

    def _stage(self, stage: _Json) -> _Stage:
        def fills(stages: _Json) -> set[str]:
            variants = [variant for it in stages for variant in it["variants"]]
            return {it.get("fills") for variant in variants for it in variant["dispatches"]}

        del self._later[0]
        lasting = fills([stage]).intersection(self._tensors)
        completes = [self._operand(name) for name in lasting and lasting - fills(self._later)]
        sizes = [self._number(it, 32, "a stage's size") for it in stage["sizes"]]
        variants = [self._variant(it) for it in stage["variants"]]
        return _Stage(stage, self._fresh(self._used), sizes, variants, completes)

    def _variant(self, variant: _Json) -> _Variant:
        lasting = len(self._tensors)
        scratch = [self._scratch(it) for it in variant["scratch"]]
        conditions = [self._use(it) for it in variant["conditions"]]
        dispatches = [self._dispatch(it) for it in variant["dispatches"]]
        del self._tensors[lasting:]
        return _Variant(variant, conditions, scratch, dispatches)

    def _dispatch(self, json: _Json) -> _Dispatch:
        size = [self._number(it, 64, "a launch size") for it in json["global"]]
        dispatch = _Dispatch(json, size, json.get("fills") and self._operand(json["fills"]))
        arguments = [self._argument(dispatch, *pair) for pair in enumerate(json["arguments"])]
        keys, dispatch.dtypes = [key for key, _ in arguments], [dtype for _, dtype in arguments]
        if len(keys) > 1:
            dispatch.arguments = operator.itemgetter(*keys)
        else:
            dispatch.arguments = lambda values: [values[key] for key in keys]
        return dispatch

    def _argument(self, dispatch: _Dispatch, index: int, argument: _Json) -> tuple[Any, Any]:
        """Its key, and its type if it is a scalar."""
        source, name = argument["source"], argument.get("name") or argument.get("formula")
        if source == "fault_record":
            dispatch.can_fault = True
            return _FAULT_RECORD, None
        if source == "formula" and not argument.get("type", "").startswith("local "):
            return self._formula(dispatch, argument["formula"], argument["scalar"])
        if source == "named":
            return self._named(name)
        key = self._fresh(set())
        self.operands += [key] * (source in ("texels", "packed"))
        if source == "formula":
            dispatch.local_sizes.append((key, self._number(name, 64, "a size of local memory")))
        elif source == "table":
            dispatch.tables.append((key, index))
        elif source == "texels":
            dispatch.texels.append((key, self._operand(name), argument["channel"]))
        else:
            values = [self._argument(dispatch, index, it) for it in argument["values"]]
            dispatch.packed.append((key, values))
        return key, None

    def _named(self, name: str) -> tuple[Any, Any]:
        if (parameter := self._parameters.get(name)) and parameter["kind"] == "value":
            dtype, lanes = _element(parameter)
            return f"&{name}", np.dtype((np.void, dtype.itemsize * (lanes + (lanes == 3))))
        return self._operand(name), None

    def _formula(self, dispatch: _Dispatch, formula: _Json, scalar: str) -> tuple[Any, Any]:
        """A variable or a parameter that is only handed on leaves the course of a walk as it is."""
        dtype = np.dtype(np.int64 if scalar == "i64" else np.int32)
        if isinstance(formula, str) and formula in self._variables:
            return self._variables[formula], dtype
        parameter = self._parameters.get(formula, {}) if isinstance(formula, str) else {}
        if (parameter.get("kind"), parameter.get("element")) == ("value", scalar):
            return self._named(formula)
        number = self._number(formula, 64, "a kernel argument")
        if scalar == "i32" and not (isinstance(formula, int) and abs(formula) <= _I32_MAX):
            number.key = self._apply("add", number.key, self._term(0), 32)
        dispatch.numbers.append(number)
        return number.key, dtype
