"""The eight workloads of `kernels/classic.qn`, at their usual size or at another."""

from collections.abc import Callable

import numpy as np

from .workload import Array, Workload, floats

SOURCE = "classic.qn"


def saxpy(n: int = 4096) -> Workload:
    inputs: dict[str, Array | str] = {"a": "2", "u": floats(n * n), "v": floats(n * n)}
    return Workload(SOURCE, "saxpy", inputs, "result", lambda u, v: 2 * u + v, n * n)


def total(n: int = 4096) -> Workload:
    return Workload(SOURCE, "total", {"x": floats(n * n)}, "s", np.sum, n * n)


def transpose(n: int = 4096) -> Workload:
    return Workload(SOURCE, "transpose", {"x": floats(n, n)}, "y", np.transpose, n * n)


def matvec(n: int = 4096) -> Workload:
    return Workload(SOURCE, "matvec", {"a": floats(n, n), "x": floats(n)}, "y", np.matmul, n * n)


def matmul(n: int = 1024) -> Workload:
    return Workload(SOURCE, "matmul", {"a": floats(n, n), "b": floats(n, n)}, "c", np.matmul, n**3)


def conv3x3(n: int = 56, channels: int = 64) -> Workload:
    def formula(x: Array, w: Array) -> Array:
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        taps = [padded[:, i : i + n, j : j + n] @ w[i, j] for i in range(3) for j in range(3)]
        return np.asarray(np.sum(taps, axis=0))

    x, w = floats(1, n, n, channels), floats(3, 3, channels, channels)
    return Workload(SOURCE, "conv3x3", {"x": x, "w": w}, "y", formula, (n * channels) ** 2)


def softmax(n: int = 1024, rows: int = 4096) -> Workload:
    def formula(x: Array) -> Array:
        powers = np.exp(x - x.max(1, keepdims=True))
        return np.asarray(powers / powers.sum(1, keepdims=True))

    return Workload(SOURCE, "softmax", {"x": floats(rows, n)}, "y", formula, rows * n)


def blur5x5(n: int = 2048) -> Workload:
    def formula(x: Array) -> Array:
        padded = np.pad(x, 2, mode="edge")
        rows = sum(padded[i : i + n] for i in range(5))
        return np.asarray(sum(np.asarray(rows)[:, j : j + n] for j in range(5)) / 25)

    return Workload(SOURCE, "blur5x5", {"x": floats(n, n)}, "y", formula, n * n)


CLASSIC: dict[str, Callable[..., Workload]] = {
    make.__name__: make
    for make in (saxpy, total, transpose, matvec, matmul, conv3x3, softmax, blur5x5)
}

AWKWARD: dict[str, list[tuple[int, int]]] = {
    "saxpy": [(1024, 1000), (1024, 1023), (4096, 4099)],
    "total": [(1024, 1000), (1024, 1023), (4096, 4099)],
    "transpose": [(1024, 1000), (1024, 1023), (4096, 4099)],
    "matvec": [(1024, 1000), (1024, 1023), (4096, 4099)],
    "matmul": [(1024, 1000), (1024, 1023)],
    "conv3x3": [(56, 55), (56, 59)],
    "softmax": [(1024, 1000), (1024, 1023), (4096, 4099)],
    "blur5x5": [(1024, 1000), (1024, 1023), (4096, 4099)],
}
"""Pairs of a round size and an awkward one near it, which need the same level of cache."""
