"""The workloads of `kernels/wider.qn`."""

from collections.abc import Callable

import numpy as np

from .workload import Array, Workload, floats, integers

SOURCE = "wider.qn"


def pixels(*shape: int) -> Array:
    return integers(np.uint8, 0, 256, *shape)


def shifted(x: Array, *offsets: int) -> Array:
    """`x` read at small offsets along its first axes, clamped."""
    widths = [(1, 1)] * len(offsets) + [(0, 0)] * (x.ndim - len(offsets))
    padded = np.pad(x, widths, mode="edge")
    return padded[tuple(slice(1 + d, 1 + d + n) for d, n in zip(offsets, x.shape, strict=False))]


def scores() -> Workload:
    return Workload(
        SOURCE,
        "scores",
        {"q": floats(12, 512, 64), "k": floats(12, 512, 64)},
        "s",
        lambda q, k: 0.125 * q @ k.transpose(0, 2, 1),
        2 * 12 * 512 * 512 * 64,
    )


def max_pool() -> Workload:
    x = floats(4096, 4096)
    return Workload(
        SOURCE, "max_pool", {"x": x}, "y", lambda x: x.reshape(2048, 2, 2048, 2).max((1, 3))
    )


def blend() -> Workload:
    return Workload(
        SOURCE,
        "blend",
        {"over": pixels(2160, 3840, 4), "under": pixels(2160, 3840, 4)},
        "result",
        lambda over, under: (over * over[..., 3:] + under * (255 - over[..., 3:]) + 127) // 255,
    )


def sobel() -> Workload:
    def formula(x: Array) -> Array:
        taps = ((-1, 1), (0, 2), (1, 1))
        across = sum(w * (shifted(x, d, 1) - shifted(x, d, -1)) for d, w in taps)
        down = sum(w * (shifted(x, 1, d) - shifted(x, -1, d)) for d, w in taps)
        return np.asarray(np.minimum(np.abs(across) + np.abs(down), 255))

    return Workload(SOURCE, "sobel", {"x": pixels(4000, 6000)}, "y", formula)


def nearest() -> Workload:
    # Small whole numbers keep every distance exact, and so every tie a tie.
    points, centres = (integers(np.float32, 0, 16, count, 32) for count in (65536, 256))
    return Workload(
        SOURCE,
        "nearest",
        {"points": points, "centres": centres},
        "labels",
        lambda p, c: ((c**2).sum(1) - 2 * p @ c.T).argmin(1),
        3 * 65536 * 256 * 32,
    )


def gather() -> Workload:
    x, at = floats(1 << 16), integers(np.int32, 0, 1 << 16, 1 << 23)
    return Workload(SOURCE, "gather", {"x": x, "at": at}, "y", lambda x, at: x[at])


def sparse_product() -> Workload:
    rows = 1 << 17
    starts = np.cumsum([0, *integers(np.int32, 1, 64, rows)], dtype=np.int32)
    columns = integers(np.int32, 0, rows, starts[-1])
    return Workload(
        SOURCE,
        "sparse_product",
        {"starts": starts, "columns": columns, "values": floats(starts[-1]), "x": floats(rows)},
        "y",
        lambda starts, columns, values, x: np.add.reduceat(values * x[columns], starts[:-1]),
    )


WIDER: dict[str, Callable[[], Workload]] = {
    make.__name__: make
    for make in (scores, max_pool, blend, sobel, nearest, gather, sparse_product)
}
