"""The photo pipeline in float64 NumPy, with Pillow's resampling.

photo.py make PICTURE WIDTH    writes a noisy 12-bit raw.png, and table.cube
photo.py check RESULT OUTPUT   compares the example's picture and what it printed
"""

import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

BLACK, WHITE, GAINS, NOISE, SHARPEN = 256, 4095, np.array([2.0, 1.0, 1.6]), 0.05, 0.5
SIZE = 7
TABLE = np.stack(np.mgrid[:SIZE, :SIZE, :SIZE][::-1], 3) / (SIZE - 1)
TABLE = TABLE ** [0.8, 1.0, 1.3] + 0.05 * np.sin(7 * TABLE[..., [1, 2, 0]])

# Malvar, He and Cutler's filters, in eighths.
GREEN = [[0, 0, -1, 0, 0], [0, 0, 2, 0, 0], [-1, 2, 4, 2, -1]]
IN_ROW = [[0, 0, 0.5, 0, 0], [0, -1, 0, -1, 0], [-1, 4, 5, 4, -1]]
DIAGONAL = [[0, 0, -1.5, 0, 0], [0, 2, 0, 2, 0], [-1.5, 0, 6, 0, -1.5]]


def channels(x: Any) -> Any:
    return (np.indices(x.shape[:2]) % 2).sum(0)


def make(picture: str, width: str) -> None:
    image = Image.open(picture).convert("RGB")
    level = np.array(image.resize((int(width), int(width) * image.height // image.width))) / 255
    light = np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4) / GAINS
    sites = np.take_along_axis(light, channels(light)[..., None], 2)[..., 0]
    raw = BLACK + np.random.default_rng(1).poisson(sites * (WHITE - BLACK))
    Image.fromarray(raw.clip(0, WHITE).astype(np.uint16)).save("raw.png", compress_level=1)
    header = f'TITLE "A test"\n# Red changes fastest.\nLUT_3D_SIZE {SIZE}\nDOMAIN_MIN 0 0 0\n'
    np.savetxt("table.cube", TABLE.reshape(-1, 3), "%.8f", header=header, comments="")


def neighbours(x: Any, edge: Any) -> list[tuple[int, int, Any]]:
    padded = np.pad(x, [(2, 2), (2, 2), (0, 0)][: x.ndim], edge)
    return [(i, j, padded[i : i + len(x), j : j + x.shape[1]]) for i, j in np.ndindex(5, 5)]


def correlate(x: Any, taps: Any, edge: str) -> Any:
    return sum(taps[i, j] * shifted for i, j, shifted in neighbours(x, edge) if taps[i, j])


def balance(raw: Any) -> Any:
    light = ((raw - BLACK) / (WHITE - BLACK) * GAINS[channels(raw)]).clip(0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def demosaic(raw: Any) -> Any:
    green, in_row, diagonal = (np.array(it + it[1::-1]) / 8 for it in [GREEN, IN_ROW, DIAGONAL])
    g, h, v, d = (correlate(raw, taps, "reflect") for taps in [green, in_row, in_row.T, diagonal])
    rgb = np.empty((*raw.shape, 3))
    for (r, c), planes in zip(
        np.ndindex(2, 2), [(raw, g, d), (h, raw, v), (v, raw, h), (d, g, raw)]
    ):
        rgb[r::2, c::2] = np.stack([plane[r::2, c::2] for plane in planes], 2)
    return rgb.clip(0, 1)


def denoise(x: Any) -> Any:
    total = weights = 0
    for i, j, other in neighbours(x, "edge"):
        near = np.exp(-((i - 2) ** 2 + (j - 2) ** 2) / (2 * 1.5**2))
        weight = near * np.exp(-((other - x) ** 2).sum(2, keepdims=True) / (2 * NOISE**2))
        total, weights = total + weight * other, weights + weight
    return total / weights


def grade(x: Any) -> Any:
    at = x * (SIZE - 1)
    low = at.astype(int).clip(0, SIZE - 2)
    graded = np.zeros_like(x)
    for corner in (low + step for step in np.ndindex(2, 2, 2)):
        weight = (1 - abs(at - corner)).prod(2, keepdims=True)
        graded += weight * TABLE[corner[..., 2], corner[..., 1], corner[..., 0]]
    return graded


def sharpen(x: Any) -> Any:
    bell = np.array([1, 4, 6, 4, 1]) / 16
    return x + SHARPEN * (x - correlate(x, np.outer(bell, bell), "edge"))


def check(result: str, output: str) -> None:
    found = Image.open(result)
    x = np.array(Image.open("raw.png"), float)
    for stage in [balance, demosaic, denoise, grade, sharpen]:
        x = stage(x)
    planes = [Image.fromarray(plane) for plane in x.astype(np.float32).transpose(2, 0, 1)]
    expected = np.dstack([plane.resize(found.size, Image.Resampling.BILINEAR) for plane in planes])
    pixels = np.array(found)
    worst = abs(pixels - (expected * 255).clip(0, 255)).max()
    print(f"{found.width}x{found.height}: the worst is {worst:.3f} of a level out")
    # Rounding takes 0.5. A GPU's sampler may interpolate with only 8 bits.
    assert worst < 0.8

    lines = re.findall(
        r"^ *\w+ (.{64}) (\d+) at 0, (\d+) at 255$", Path(output).read_text(), re.MULTILINE
    )
    for line, plane in zip(lines, pixels.transpose(2, 0, 1), strict=True):
        counts = np.bincount(plane.ravel(), minlength=256)
        heights = counts.reshape(64, 4).sum(1)
        bars = "".join(" ▁▂▃▄▅▆▇█"[it] for it in -(-8 * heights // heights.max()))
        assert line == (bars, str(counts[0]), str(counts[255])), line


{"make": make, "check": check}[sys.argv[1]](*sys.argv[2:])
