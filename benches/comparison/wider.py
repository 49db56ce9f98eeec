"""The workloads of `kernels/wider.qn`."""

from collections.abc import Callable

import numpy as np

from .workload import Array, Workload, floats, integers

SOURCE = "wider.qn"


def pixels(*shape: int) -> Array:
    return integers(np.uint8, 0, 256, *shape)


def shifted(x: Array, *offsets: int, zeros: bool = False) -> Array:
    """`x` read at small offsets along its first axes, clamped or with zeros outside."""
    widths = [(1, 1)] * len(offsets) + [(0, 0)] * (x.ndim - len(offsets))
    padded = np.pad(x, widths) if zeros else np.pad(x, widths, mode="edge")
    return padded[tuple(slice(1 + d, 1 + d + n) for d, n in zip(offsets, x.shape, strict=False))]


def layer_norm() -> Workload:
    return Workload(
        SOURCE,
        "layer_norm",
        {"x": floats(16384, 768), "gain": floats(768), "bias": floats(768)},
        "y",
        lambda x, gain, bias: (
            (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5) * gain + bias
        ),
    )


def gelu() -> Workload:
    return Workload(
        SOURCE,
        "gelu",
        {"x": 8 * floats(4096, 3072) - 4},
        "result",
        lambda x: 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x))),
    )


def linear() -> Workload:
    return Workload(
        SOURCE,
        "linear",
        {"x": floats(512, 768) - 0.5, "w": floats(3072, 768), "bias": floats(3072)},
        "y",
        lambda x, w, bias: np.maximum(x @ w.T + bias, 0),
        2 * 512 * 768 * 3072,
    )


def scores() -> Workload:
    return Workload(
        SOURCE,
        "scores",
        {"q": floats(12, 512, 64), "k": floats(12, 512, 64)},
        "s",
        lambda q, k: 0.125 * q @ k.transpose(0, 2, 1),
        2 * 12 * 512 * 512 * 64,
    )


def matmul_i8() -> Workload:
    a, b = (integers(np.int8, -128, 128, 1024, 1024) for _ in range(2))
    return Workload(
        SOURCE, "matmul_i8", {"a": a, "b": b}, "c", lambda a, b: (1.0 * a) @ (1.0 * b), 2 * 1024**3
    )


def depthwise() -> Workload:
    return Workload(
        SOURCE,
        "depthwise",
        {"x": floats(224, 224, 192), "w": floats(3, 3, 192)},
        "y",
        lambda x, w: np.asarray(
            sum(shifted(x, i - 1, j - 1, zeros=True) * w[i, j] for i, j in np.ndindex(3, 3))
        ),
    )


def max_pool() -> Workload:
    x = floats(4096, 4096)
    return Workload(
        SOURCE, "max_pool", {"x": x}, "y", lambda x: x.reshape(2048, 2, 2048, 2).max((1, 3))
    )


def column_sums() -> Workload:
    return Workload(SOURCE, "column_sums", {"x": floats(4096, 4096)}, "y", lambda x: x.sum(0))


def grey() -> Workload:
    p = pixels(4000, 6000, 3)
    return Workload(SOURCE, "grey", {"p": p}, "result", lambda p: (p @ [77, 150, 29] + 128) >> 8)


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


def histogram() -> Workload:
    x = pixels(2160, 3840)
    return Workload(SOURCE, "histogram", {"x": x}, "counts", lambda x: np.bincount(x.ravel()))


def heat() -> Workload:
    steps = [step * sign for step in np.eye(3, dtype=int) for sign in (-1, 1)]
    return Workload(
        SOURCE,
        "heat",
        {"u": floats(256, 256, 256)},
        "next",
        lambda u: 0.4 * u + 0.1 * sum(shifted(u, *step) for step in steps),
    )


def gravity() -> Workload:
    def formula(bodies: Array) -> Array:
        towards = bodies[None, :, :3] - bodies[:, None, :3]
        strength = bodies[:, 3] * ((towards**2).sum(2) + 0.01) ** -1.5
        return np.asarray((towards * strength[..., None]).sum(1))

    return Workload(SOURCE, "gravity", {"bodies": floats(4096, 4)}, "pull", formula, 20 * 4096**2)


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
    for make in (
        *(layer_norm, gelu, linear, scores, matmul_i8, depthwise, max_pool, column_sums),
        *(grey, blend, sobel, histogram, heat, gravity, nearest, gather, sparse_product),
    )
}
