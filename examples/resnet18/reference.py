"""ResNet-18 in float64 NumPy, in NCHW and with nothing folded, and Pillow's resampling.

reference.py make WEIGHTS                        writes small seeded weights
reference.py check WEIGHTS PICTURE SIZE LOGITS   compares, and prints the top five classes
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

BLOCKS = [f"layer{layer}.{block}" for layer in range(1, 5) for block in range(2)]


def make(file: str) -> None:
    random, weights = np.random.default_rng(1), {}

    def conv(name: str, norm: str, outputs: int, inputs: int, size: int) -> None:
        deviation = (inputs * size * size) ** -0.5
        weights[f"{name}.weight"] = random.normal(0, deviation, (outputs, inputs, size, size))
        for part, middle in {"weight": 1.2, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = middle + random.uniform(-0.5, 0.5, outputs)

    widths = [12, 12, 12, 16, 16, 24, 24, 40, 40]
    conv("conv1", "bn1", widths[0], 3, 7)
    for block, before, after in zip(BLOCKS, widths, widths[1:]):
        conv(f"{block}.conv1", f"{block}.bn1", after, before, 3)
        conv(f"{block}.conv2", f"{block}.bn2", after, after, 3)
        if after != before:
            conv(f"{block}.downsample.0", f"{block}.downsample.1", after, before, 1)
    weights["fc.weight"] = random.normal(0, 0.02, (21, widths[-1]))
    weights["fc.bias"] = random.normal(0, 1, 21)
    arrays: Any = {name: value.astype(np.float32) for name, value in weights.items()}
    np.savez(file, **arrays)


def load(file: str) -> Any:
    if file.endswith(".npz"):
        return np.load(file)
    data = Path(file).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.ndarray(entry["shape"], "<f4", data, start + entry["data_offsets"][0])
        for name, entry in json.loads(data[8:start]).items()
        if entry.get("dtype") == "F32"
    }


def prepare(file: str, size: int) -> Any:
    picture = Image.open(file).convert("RGB")
    middle, half = np.array(picture.size) / 2, 0.95 * min(picture.size) / 2
    box = (*(middle - half), *(middle + half))
    planes: Any = [
        it.convert("F").resize((size, size), Image.Resampling.BICUBIC, box)
        for it in picture.split()
    ]
    pixels = (np.dstack(planes).astype(float) / 255).clip(0, 1)
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)


def windows(x: Any, size: int, stride: int, outside: float) -> Any:
    padded = np.pad(x, [(0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=outside)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def forward(weights: Any, x: Any) -> Any:
    def conv(x: Any, name: str, norm: str, stride: int) -> Any:
        w = weights[f"{name}.weight"].astype(float)
        y = np.tensordot(w, windows(x, w.shape[2], stride, 0), ([1, 2, 3], [0, 3, 4]))
        parts = ["weight", "bias", "running_mean", "running_var"]
        gain, shift, mean, variance = (weights[f"{norm}.{it}"][:, None, None] for it in parts)
        return (y - mean) / np.sqrt(variance.astype(float) + 1e-5) * gain + shift

    x = windows(conv(x, "conv1", "bn1", 2).clip(0), 3, 2, -np.inf).max((3, 4))
    for block in BLOCKS:
        halves = f"{block}.downsample.0.weight" in weights
        y = conv(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).clip(0)
        if halves:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + conv(y, f"{block}.conv2", f"{block}.bn2", 1)).clip(0)
    return weights["fc.weight"] @ x.mean((1, 2)) + weights["fc.bias"]


def check(weights: str, picture: str, size: str, logits: str) -> None:
    expected = forward(load(weights), prepare(picture, int(size)))
    worst = abs(np.load(logits)[0] - expected).max()
    print(f"the worst logit is {worst:.1e} out", file=sys.stderr)
    assert worst < 1e-3
    probabilities = np.exp(expected) / np.exp(expected).sum()
    for best in np.argsort(-expected)[:5]:
        print(f"{100 * probabilities[best]:5.1f}%  {best:3}")


if __name__ == "__main__":
    commands: dict[str, Any] = {"make": make, "check": check}
    commands[sys.argv[1]](*sys.argv[2:])
