"""The suite's stencils in Halide, scheduled by hand: strips of rows, with sliding windows."""

from collections.abc import Callable
from typing import Any

import halide
import numpy as np

from .timing import Timer, timer
from .workload import Array

Func = Any
COLUMN, ROW, STRIP = (halide.Var(name) for name in ("column", "row", "strip"))
LANES, STRIP_ROWS = 16, 64


def stage(value: Any) -> Func:
    func = halide.Func()
    func[COLUMN, ROW] = value
    return func


def window(func: Func, radius: int) -> Any:
    offsets = range(-radius, radius + 1)
    first, *rest = (func[COLUMN + j, ROW + i] for i in offsets for j in offsets)
    return sum(rest, first)


def corners(x: Func) -> tuple[Func, list[Func]]:
    dx = stage(x[COLUMN + 1, ROW] - x[COLUMN - 1, ROW])
    dy = stage(x[COLUMN, ROW + 1] - x[COLUMN, ROW - 1])
    pairs = (dx, dx), (dy, dy), (dx, dy)
    xx, yy, xy = (window(stage(a[COLUMN, ROW] * b[COLUMN, ROW]), 1) for a, b in pairs)
    return stage(xx * yy - xy * xy - halide.f32(0.04) * (xx + yy) * (xx + yy)), [dx, dy]


def blur5x5(x: Func) -> tuple[Func, list[Func]]:
    return stage(window(x, 2) / 25), []


PIPELINES: dict[str, Callable[[Func], tuple[Func, list[Func]]]] = {
    "corners": corners,
    "blur5x5": blur5x5,
}
"""Each gives its result, and the stages that are kept in sliding windows."""


def halide_timer(name: str, picture: Array, expected: Array) -> Timer:
    result, kept = PIPELINES[name](halide.BoundaryConditions.repeat_edge(halide.Buffer(picture)))
    result.split(ROW, STRIP, ROW, STRIP_ROWS).parallel(STRIP).vectorize(COLUMN, LANES)
    for func in kept:
        func.store_at(result, STRIP).compute_at(result, ROW).vectorize(COLUMN, LANES)
    found = np.empty_like(picture)
    target = halide.Buffer(found)
    result.realize(target)
    # Only the picture's edge is repeated here, and not the gradients', so the rim differs.
    within = slice(1, -1), slice(1, -1)
    error = np.linalg.norm((found - expected)[within]) / np.linalg.norm(expected[within])
    if not error < 1e-3:
        raise RuntimeError(f"Halide is wrong, with a relative error of {error:.2g}")
    return timer(lambda: result.realize(target))
