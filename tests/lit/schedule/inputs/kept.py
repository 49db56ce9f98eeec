"""Says of each scratch tensor in a signature, on standard input, whether a host may keep it."""

import json
import sys
from collections.abc import Iterator
from typing import Any


def variants(steps: list[Any]) -> Iterator[Any]:
    for step in steps:
        yield from step.get("variants", [])
        yield from variants(step.get("steps", []))


def describe(owner: str, scratch: Any, among: list[Any]) -> None:
    fillers = [
        it for own in among for it in own["dispatches"] if it.get("fills") == scratch["name"]
    ]
    how = "not kept"
    if kept := scratch.get("kept"):
        names = ", ".join(it for it in kept["key"] if isinstance(it, str))
        how = f"made from {', '.join(kept['from'])} by {len(fillers)}, for each {names}"
    assert bool(kept) == bool(fillers)
    print(f"{owner}: {scratch['name']} is {scratch['element']}, {how}")


for entry in json.load(sys.stdin)["entries"]:
    print(entry["name"])
    every = list(variants(entry["steps"]))
    for allocation in entry["steps"]:
        if allocation["step"] == "allocate":
            describe("call", allocation, every)
    for variant in every:
        for allocation in variant["scratch"]:
            describe(variant["name"], allocation, [variant])
