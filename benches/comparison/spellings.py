"""Workloads that are written in several ways, none of which should be much the slower."""

from collections.abc import Callable

import numpy as np

from .suite import Case
from .workload import Array, Workload, floats

FORMULAS: dict[str, Callable[[Array, Array, Array], Array]] = {
    "plain": lambda a, b, c: a @ b,
    "beta_first": lambda a, b, c: 0.5 * c + 2 * a @ b,
    "accumulated": lambda a, b, c: 0.5 * c + 2 * a @ b,
    "nested": lambda a, b, c: a[:, :1] * (a @ b),
    "backwards": lambda a, b, c: a @ b,
    "guarded": lambda a, b, c: np.tril(a @ b) + np.triu(c, 1),
    "triangle": lambda a, b, c: np.triu(a.T @ b) + np.tril(c, -1),
    "causal": lambda a, b, c: np.tril(a) @ b,
}

SPELLINGS = [
    Case("spellings", name, name, "4096x4096xf32 " * 3, "768x768xf32 " * 3, "spellings.qn")
    for name in FORMULAS
]


def product(case: Case, large: bool) -> Workload:
    n = int((case.gpu if large else case.cpu).partition("x")[0])
    inputs: dict[str, Array | str] = {name: floats(n, n) for name in "abc"}
    return Workload(case.file, case.kernel, inputs, "c", FORMULAS[case.kernel])


def layer(kernel: str, rows: int) -> Workload:
    inputs: dict[str, Array | str] = {
        "x": floats(rows, 2048),
        "w": floats(4096, 2048).astype(np.float16),
    }
    return Workload("spellings.qn", kernel, inputs, "y", lambda x, w: x @ w.T)


def checkerboard(kernel: str, n: int = 2048) -> Workload:
    def formula(u: Array) -> Array:
        result = u.copy()
        result[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return np.where(np.indices(u.shape).sum(0) % 2 == 1, result, u)

    return Workload("checkerboard.qn", kernel, {"u": floats(n, n), "colour": "1"}, "u", formula)
