"""Prints the arguments of `quern run` that hold the standard library to NumPy's answer.

The first argument names a case, and the rest are its own. Its arrays go to the current folder.
"""

import sys
from typing import Any

import numpy as np

Case = tuple[dict[str, Any], dict[str, Any]]
"""The inputs, and the outputs that are right."""

random = np.random.default_rng(1)


def some_keys(kind: str, length: str) -> Any:
    """Any bits at all, the type's extremes among them, with most keys repeated."""
    dtype = np.dtype(kind)
    pool = np.frombuffer(random.bytes(dtype.itemsize * (int(length) // 3)), dtype)
    if dtype.kind == "f":
        tiny = np.finfo(dtype).smallest_subnormal
        extremes = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, tiny, -tiny]
    else:
        extremes = [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    return random.choice(np.concatenate([pool, np.array(extremes * 3, dtype)]), int(length))


def keys(kind: str, length: str) -> Case:
    x = some_keys(kind, length)
    return {"x": x}, {"x": np.sort(x)}


def order(kind: str, length: str) -> Case:
    x = some_keys(kind, length)
    return {"x": x}, {"y": np.argsort(x, kind="stable").astype(np.int32)}


def top(kind: str, length: str, k: str) -> Case:
    x = some_keys(kind, length)
    # Sorting the reverse and reversing that puts the greatest first, and keeps ties in order.
    descending = len(x) - 1 - np.argsort(x[::-1], kind="stable")[::-1]
    return {"x": x, "k": k}, {"y": descending[: int(k)].astype(np.int32)}


def positive(length: str) -> Case:
    x = random.integers(-9, 9, int(length), np.int32)
    kept = x[x > 0]
    return {"x": x}, {"y": np.pad(kept, (0, len(x) - len(kept))), "count": len(kept)}


def complexes(kind: str, *shape: int) -> Any:
    return random.standard_normal((*shape, 2)).astype(kind)


def pairs(z: Any, kind: str) -> Any:
    return np.stack([z.real, z.imag], -1).astype(kind)


def forward(kind: str, rows: str, length: str) -> Case:
    x = complexes(kind, int(rows), int(length))
    return {"x": x}, {"y": pairs(np.fft.fft(x.astype(float) @ [1, 1j]), kind)}


def backward(kind: str, length: str) -> Case:
    x = complexes(kind, int(length))
    return {"x": x}, {"y": pairs(np.fft.ifft(x.astype(float) @ [1, 1j]), kind)}


def functions(kind: str) -> Case:
    x = complexes(kind, 2, 40)
    x[0, :4] = [[-4, 0], [-1, -1e-9], [0, 2], [9, 0]]
    x[:, 4] = [[1, 2], [3e30, -4e30]]
    a, b = x.astype(float) @ [1, 1j]
    y = np.stack([a * b, a / b * abs(b), a.conj(), np.exp(a), np.log(a), np.sqrt(a)], 1)
    return {"a": x[0], "b": x[1]}, {"y": pairs(y, kind)}


def draws(length: str) -> Case:
    """NumPy's Philox has 64-bit words, so this one is written from the paper."""
    seed, blocks = 0x0123456789ABCDEF, []
    for stream, block in np.ndindex(int(length), 3):
        words, key = [block, 0, stream, 0], [seed % 2**32, seed >> 32]
        for _ in range(10):
            first, second = (
                divmod(words[0] * 0xD2511F53, 2**32),
                divmod(words[2] * 0xCD9E8D57, 2**32),
            )
            words = [
                second[0] ^ words[1] ^ key[0],
                second[1],
                first[0] ^ words[3] ^ key[1],
                first[1],
            ]
            key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
        blocks.append(words)
    fractions = (np.array(blocks) >> 8) / 2**24
    below = [(words[0] + (words[1] << 32)) * 1000 >> 64 for words in blocks[1::3]]
    normal = np.sqrt(-2 * np.log(1 - fractions[2::3, 0])) * np.cos(2 * np.pi * fractions[2::3, 1])
    outputs = {
        "fraction": fractions[::3, 0].astype(np.float32),
        "below": np.array(below, np.int32),
        "normal": normal.astype(np.float32),
    }
    return {"seed": seed, "n": length}, outputs


for flag, values in zip(["input", "expect"], globals()[sys.argv[1]](*sys.argv[2:])):
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            np.save(f"{flag}-{name}.npy", value)
            value = f"@{flag}-{name}.npy"
        print(f"--{flag}={name}={value}")
