"""The suite in PyTorch, on CUDA if there is such a device and otherwise on the CPU."""

import ctypes
import tempfile
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from .blocks import RECORD_BYTES
from .quern import bench, quern
from .suite import Case
from .timing import Timer, timer
from .workload import Array

Tensor = Any
ON_GPU: bool = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4

torch.manual_seed(1)
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
# Keep freed memory, so that PyTorch's fresh outputs pay no page faults.
for option, value in (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 2**31 - 1):
    ctypes.CDLL("libc.so.6").mallopt(option, value)


def edged(x: Tensor, by: int) -> Tensor:
    return functional.pad(x[None, None], (by,) * 2 * x.dim(), mode="replicate")[0, 0]


def box(x: Tensor, size: int) -> Tensor:
    padded, (height, width) = edged(x, size // 2), x.shape
    return sum(padded[i : i + height, j : j + width] for i in range(size) for j in range(size))


def heat(u: Tensor) -> Tensor:
    p, m = edged(u, 1), slice(1, -1)
    around = p[:-2, m, m] + p[2:, m, m] + p[m, :-2, m] + p[m, 2:, m] + p[m, m, :-2] + p[m, m, 2:]
    return 0.4 * u + 0.1 * around


def corners(x: Tensor) -> Tensor:
    p = edged(x, 1)
    dx, dy = p[1:-1, 2:] - p[1:-1, :-2], p[2:, 1:-1] - p[:-2, 1:-1]
    a, b = box(dx * dx, 3), box(dy * dy, 3)
    return a * b - box(dx * dy, 3) ** 2 - 0.04 * (a + b) ** 2


def grey(pixels: Tensor) -> Tensor:
    c = pixels.int()
    return ((77 * c[..., 0] + 150 * c[..., 1] + 29 * c[..., 2] + 128) >> 8).to(torch.uint8)


def convolve(x: Tensor, w: Tensor, groups: int = 1) -> Tensor:
    return functional.conv2d(x.permute(0, 3, 1, 2), w, padding=1, groups=groups).permute(0, 2, 3, 1)


def nearest(points: Tensor, centres: Tensor) -> Tensor:
    apart = torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2)
    return apart.amin(1) + (points * points).sum(1)


def gravity(bodies: Tensor) -> Tensor:
    towards = bodies[None, :, :3] - bodies[:, None, :3]
    strength = bodies[:, 3] * torch.rsqrt((towards * towards).sum(2) + 0.01) ** 3
    return (towards * strength[..., None]).sum(1)


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def matmul_f16(x: Tensor, w: Tensor) -> Tensor:
    return functional.linear(x, w) if ON_GPU else functional.linear(x.float(), w.float()).half()


def matvec_q4(scales: Tensor, nibbles: Tensor, x: Tensor) -> Tensor:
    weights = torch.cat([nibbles & 15, nibbles >> 4], 2).to(x.dtype) - 8
    return (weights * scales[..., None].to(x.dtype) * x.view(-1, 32)).sum((1, 2))


def unpacked(scales: Tensor, codes: Tensor) -> Tensor:
    """Blocks of 16 pairs of nibbles, or of 32 bytes, as rows of float64."""
    if codes.shape[-1] == 16:
        codes = torch.cat([codes & 15, codes >> 4], -1).to(torch.int8) - 8
    return (codes.view(torch.int8) * scales[..., None].double()).flatten(-2)


def by_blocks(*inputs: Tensor) -> Tensor:
    """Any kernel of `blocks.qn`. Each side is floats, records, or scales and then codes."""
    sides, rest = [], list(inputs)
    while rest:
        first = rest.pop(0)
        if first.dtype == torch.uint8:
            scales = first[..., :2].contiguous().view(torch.float16)[..., 0]
            sides.append(unpacked(scales, first[..., 2:]))
        elif rest and not rest[0].is_floating_point():
            sides.append(unpacked(first, rest.pop(0).view(*first.shape, -1)))
        else:
            sides.append(first)
    w, x = sides
    return x @ w.T


PEERS: dict[str, Callable[..., Tensor]] = {
    "saxpy": lambda a, u, v: torch.add(v, u, alpha=a),
    "gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "total": torch.sum,
    "transpose": lambda x: x.T.contiguous(),
    "matvec": torch.mv,
    "column_sums": lambda x: x.sum(0),
    "channel_means": lambda x: x.mean((0, 2, 3)),
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
    "histogram": lambda x: torch.bincount(x.flatten(), minlength=256),
    "embedding": lambda table, ids: functional.embedding(ids, table),
    "grey": grey,
    "blur5x5": lambda x: box(x, 5) / 25,
    "heat": heat,
    "depthwise": lambda x, w: convolve(x, w.permute(2, 0, 1)[:, None], w.shape[2]),
    "corners": corners,
    "matmul": torch.mm,
    "linear": lambda x, w, bias: functional.linear(x, w, bias).relu(),
    "conv3x3": lambda x, w: convolve(x, w.permute(3, 2, 0, 1)),
    "nearest": nearest,
    "gravity": gravity,
    "attention": attention,
    "matmul_f16": matmul_f16,
    "matmul_i8": lambda x, w: torch._int_mm(x, w.T),
    "matvec_f16": lambda w, x: torch.mv(w, x.half()),
    "matvec_q4": matvec_q4,
}
"""By kernel."""

EXACT: dict[str, Callable[..., Tensor]] = {
    "matmul_f16": functional.linear,
    "matmul_i8": lambda x, w: x.double() @ w.double().T,
    "matvec_f16": torch.mv,
}
"""For those whose peer cannot work in float64."""


def random(text: str) -> Tensor:
    """An `i32` tensor holds indices, up to its own length. Bytes in rows of 18 or 34 are records."""
    *extents, element = text.split("x")
    if not extents:
        return float(text)
    shape = [int(extent) for extent in extents]
    if element == "bf16":
        return torch.randn(shape, device=DEVICE).bfloat16().float()
    if element in ("f16", "f32"):
        values = torch.randn(shape, device=DEVICE)
        return values.half() if element == "f16" else values
    dtype, low, high = {
        "u8": (torch.uint8, 0, 256),
        "i8": (torch.int8, -128, 128),
        "i32": (torch.int32, 0, shape[0]),
    }[element]
    values = torch.randint(low, high, shape, dtype=dtype, device=DEVICE)
    if element == "u8" and shape[-1] in RECORD_BYTES.values():
        values[..., :2] = torch.randn([*shape[:-1], 1], device=DEVICE).half().view(dtype)
    return values


class Problem:
    """A case with its inputs, and what it must give."""

    def __init__(self, case: Case, large: bool) -> None:
        self.case = case
        self.texts = (case.gpu if large or ON_GPU else case.cpu).split()
        self.inputs = [random(text) for text in self.texts]
        wide = (
            x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in self.inputs
        )
        exact = by_blocks if case.group == "blocks" else (PEERS | EXACT)[case.kernel]
        self.expected = exact(*wide).double()
        self.temporary = tempfile.TemporaryDirectory()
        self.variants: list[str] = []
        """Those that Quern's stages ran as, once it has been timed."""

    @property
    def arrays(self) -> list[Array]:
        return [x.cpu().numpy() for x in self.inputs if torch.is_tensor(x)]

    @property
    def bytes(self) -> int:
        """Of the inputs, on the device."""
        tensors = (text.split("x") for text in self.texts if "x" in text)
        return sum(prod(map(int, it[:-1])) * int(it[-1].lstrip("bfiu")) // 8 for it in tensors)

    def verify(self, result: Array, who: str) -> None:
        """Nothing is timed until its answer is right."""
        found = torch.from_numpy(result).to(DEVICE).double()
        error = float((found - self.expected).norm() / self.expected.norm())
        if not error < 1e-3:
            raise RuntimeError(f"{who} is wrong, with a relative error of {error:.2g}")

    def peer_timer(self, compiled: bool) -> Timer:
        peer = PEERS[self.case.kernel]
        function = torch.compile(peer, dynamic=False) if compiled else peer

        def run() -> None:
            function(*self.inputs)
            if ON_GPU:
                torch.cuda.synchronize()

        return timer(run)

    def quern_timer(self, flags: list[str]) -> Timer:
        folder = Path(self.temporary.name)
        arguments = [str(self.case.source), "--kernel", self.case.kernel, *self.case.flags, *flags]
        for place, value in enumerate(self.inputs):
            if torch.is_tensor(value):
                np.save(folder / f"{place}.npy", value.cpu().numpy())
                value = f"@{folder}/{place}.npy"
            arguments += ["--input", str(value)]
        quern("run", *arguments, "--output", f"@{folder}/result.npy", cache=folder)
        self.verify(np.load(folder / "result.npy"), "Quern")

        def burst() -> float:
            milliseconds, self.variants = bench(*arguments, cache=folder)
            return milliseconds

        return burst
