"""Prints the arguments of `quern run` that hold a gallery program to NumPy's answer.

The arrays that they name are written to the current folder. No size is a round number.
"""

import sys
from typing import Any

import numpy as np

Values = dict[str, Any]
Case = tuple[Values, Values]
"""The inputs, and the outputs that are right."""

random = np.random.default_rng(1)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def prefix_sum() -> Case:
    x = random.integers(-1000, 1000, 777, np.int32)
    return {"x": x}, {"y": x.cumsum(dtype=np.int32)}


def bitonic_sort() -> Case:
    keys = random.integers(-300, 300, 333, np.int32)
    return {"keys": keys}, {"keys": np.sort(keys)}


def fft() -> Case:
    x = normal(256, 2)
    y = np.fft.fft(x.astype(float) @ [1, 1j])
    return {"x": x}, {"y": np.stack([y.real, y.imag], 1)}


def n_body() -> Case:
    mass, position, velocity = abs(normal(37)), normal(37, 3), normal(37, 3)
    p, v = position.astype(float), velocity.astype(float)
    for _ in range(5):
        towards = p[None] - p[:, None]
        v += 0.01 * np.einsum("j,ijk,ij->ik", mass, towards, ((towards**2).sum(2) + 0.01) ** -1.5)
        p += 0.01 * v
    inputs = {"mass": mass, "position": position, "velocity": velocity, "dt": 0.01, "steps": 5}
    return inputs, {"position": p, "velocity": v}


def heat() -> Case:
    plate = normal(21, 45)
    u = plate.astype(float)
    for _ in range(7):
        padded = np.pad(u, 1, "edge")
        u += 0.2 * (np.diff(padded[:, 1:-1], 2, 0) + np.diff(padded[1:-1], 2, 1))
    return {"u": plate, "rate": 0.2, "steps": 7}, {"u": u}


def sparse_matvec() -> Case:
    # The first rows are empty, and the last are full.
    dense = normal(53, 41) * (random.random((53, 41)) < np.linspace(-0.1, 1.1, 53)[:, None])
    rows, columns = dense.nonzero()
    starts, x = np.searchsorted(rows, range(54)).astype(np.int32), normal(41)
    inputs = {"starts": starts, "columns": columns.astype(np.int32), "values": dense[rows, columns]}
    return inputs | {"x": x}, {"y": dense.astype(float) @ x}


def attention() -> Case:
    q, k, v = normal(3, 2, 37, 20)
    scores = q.astype(float) @ k.transpose(0, 2, 1) / np.sqrt(20)
    weights = np.tril(np.exp(scores))
    return {"q": q, "k": k, "v": v}, {"y": weights / weights.sum(2, keepdims=True) @ v}


def quantised_planes() -> Case:
    """With the scales and the nibbles in a tensor each."""
    levels, scales = random.integers(0, 16, (19, 3, 32), np.uint8), normal(19, 3).astype(np.float16)
    matrix, x = (scales[..., None] * (levels - 8.0)).reshape(19, 96), normal(96)
    nibbles = levels[..., :16] | levels[..., 16:] << 4
    return {"scales": scales, "nibbles": nibbles, "x": x}, {"y": matrix @ x}


def quantised_matvec() -> Case:
    inputs, outputs = quantised_planes()
    blocks = np.concatenate([inputs["scales"][..., None].view(np.uint8), inputs["nibbles"]], 2)
    return {"w": blocks, "x": inputs["x"]}, outputs


def conjugate_gradients() -> Case:
    root, b = normal(29, 29), normal(29)
    a = root @ root.T / 29 + np.eye(29, dtype=np.float32)
    return {"a": a, "b": b, "tolerance": 1e-6}, {"x": np.linalg.solve(a.astype(float), b)}


def breadth_first() -> Case:
    # So sparse that some vertices are far, and some out of reach.
    edges = random.random((97, 97)) < 0.025
    distance = np.where(np.arange(97) == 5, 0, -1).astype(np.int32)
    for steps in range(1, 97):
        distance[edges[distance >= 0].any(0) & (distance < 0)] = steps
    assert distance.min() == -1 and distance.max() > 4
    rows, targets = edges.nonzero()
    starts = np.searchsorted(rows, range(98)).astype(np.int32)
    inputs = {"starts": starts, "targets": targets.astype(np.int32), "source": 5}
    return inputs, {"distance": distance}


def ray_tracer() -> Case:
    spheres = np.array(
        [
            [0, -101, 3, 100, 0.8, 0.8, 0.7, 0.1],
            [-0.9, 0, 3, 1, 0.9, 0.2, 0.1, 0.5],
            [1.1, -0.3, 2.6, 0.7, 0.1, 0.3, 0.9, 0.3],
        ],
        np.float32,
    )
    sun = np.array([2, 6, -3]) / 7

    def hits(origin: Any, direction: Any) -> list[tuple[float, int]]:
        found = []
        for index, sphere in enumerate(spheres.astype(float)):
            away = origin - sphere[:3]
            roots = np.roots([1, 2 * away @ direction, away @ away - sphere[3] ** 2])
            if np.isrealobj(roots) and roots.min() > 1e-3:
                found.append((roots.min(), index))
        return found

    def trace(origin: Any, direction: Any, bounces: int) -> Any:
        if not bounces:
            return np.zeros(3)
        if not (found := hits(origin, direction)):
            return np.array([0.5, 0.7, 1])
        distance, index = min(found)
        centre, (radius,), colour, (shine,) = np.split(spheres[index].astype(float), [3, 4, 7])
        point = origin + distance * direction
        outward = (point - centre) / radius
        light = 0.1 + (0 if hits(point, sun) else 0.9 * max(outward @ sun, 0))
        mirrored = direction - 2 * (direction @ outward) * outward
        return (1 - shine) * light * colour + shine * trace(point, mirrored, bounces - 1)

    image = np.zeros((13, 19, 3))
    for row, column in np.ndindex(13, 19):
        direction = np.array([column - 9, 6 - row, 13])
        image[row, column] = trace(np.zeros(3), direction / np.linalg.norm(direction), 4)
    inputs = {"spheres": spheres.view(np.uint8), "height": 13, "width": 19}
    return inputs, {"image": image}


for flag, values in zip(["input", "expect"], globals()[sys.argv[1]]()):
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            np.save(
                f"{flag}-{name}.npy", value.astype(np.float32) if value.dtype == float else value
            )
            value = f"@{flag}-{name}.npy"
        print(f"--{flag}={name}={value}")
