"""The suite's workloads, with sizes for a GPU and for a CPU, and what its tables share."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .workload import BENCHES

CLASSIC_KERNELS = {"saxpy", "total", "transpose", "matvec", "matmul", "conv3x3", "blur5x5"}
"""These are in `classic.qn`, and the rest in `suite.qn`."""


@dataclass(frozen=True)
class Case:
    """`gpu` and `cpu` list the inputs in order, each a number or a shape such as `8x8xf32`."""

    group: str
    name: str
    kernel: str
    gpu: str
    cpu: str
    file: str = "suite.qn"

    @property
    def source(self) -> Path:
        return BENCHES / "kernels" / self.file

    @property
    def flags(self) -> tuple[str, ...]:
        """Its peers use a GPU's matrix units, so Quern may. Every result is checked first."""
        return ("--matrix-units",) if self.kernel in ("matmul_f16", "matmul_i8") else ()


@dataclass
class Settings:
    only: list[str] | None
    rounds: int
    large: bool
    """Whether to time at the sizes for a GPU. With CUDA, PyTorch's table always does."""
    compile: bool
    profile: str | None
    flags: list[str]
    """For `quern`, with the profile among them."""

    def chosen(self, cases: Iterable[Case]) -> list[Case]:
        return [it for it in cases if self.only is None or {it.name, it.group} & set(self.only)]


def group(name: str, sizes: dict[str, tuple[str, str]]) -> list[Case]:
    """A key of `matmul/small` is the workload `matmul_small`, of the kernel `matmul`."""
    cases = []
    for key, (gpu, cpu) in sizes.items():
        kernel = key.partition("/")[0]
        file = "classic.qn" if kernel in CLASSIC_KERNELS else "suite.qn"
        cases.append(Case(name, key.replace("/", "_"), kernel, gpu, cpu, file))
    return cases


STREAM = {
    "saxpy": ("2 134217728xf32 134217728xf32", "2 16777216xf32 16777216xf32"),
    "gelu": ("134217728xf32", "16777216xf32"),
    "total": ("268435456xf32", "33554432xf32"),
    "transpose": ("12288x12288xf32", "4096x4096xf32"),
    "matvec": ("16384x16384xf32 16384xf32", "8192x4096xf32 4096xf32"),
    "column_sums": ("262144x1024xf32", "65536x512xf32"),
    "channel_means": ("256x64x112x112xf32", "128x3x224x224xf32"),
    "softmax": ("131072x1024xf32", "8192x1024xf32"),
    "softmax/short": ("4194304x32xf32", "262144x32xf32"),
    "layer_norm": ("32768x4096xf32 4096xf32 4096xf32", "4096x4096xf32 4096xf32 4096xf32"),
    "histogram": ("16384x16384xu8", "4096x4096xu8"),
    "embedding": ("131072x1024xf32 131072xi32", "32768x512xf32 32768xi32"),
}
STENCIL = {
    "grey": ("16384x16384x3xu8", "4096x4096x3xu8"),
    "blur5x5": ("12288x12288xf32", "4096x4096xf32"),
    "heat": ("512x512x512xf32", "256x256x256xf32"),
    "depthwise": ("64x112x112x128xf32 3x3x128xf32", "8x112x112x128xf32 3x3x128xf32"),
    "corners": ("8192x8192xf32", "4096x4096xf32"),
}
CONTRACT = {
    "matmul": ("4096x4096xf32 4096x4096xf32", "1024x1024xf32 1024x1024xf32"),
    "matmul/small": ("1000x1000xf32 1000x1000xf32", "200x200xf32 200x200xf32"),
    "matmul/deep": ("128x262144xf32 262144x128xf32", "32x131072xf32 131072x32xf32"),
    "linear": ("4096x4096xf32 4096x4096xf32 4096xf32", "1024x1024xf32 1024x1024xf32 1024xf32"),
    "linear/few": ("8x8192xf32 16384x8192xf32 16384xf32", "8x4096xf32 4096x4096xf32 4096xf32"),
    "conv3x3": ("64x56x56x64xf32 3x3x64x64xf32", "4x56x56x64xf32 3x3x64x64xf32"),
    "conv3x3/late": ("32x7x7x512xf32 3x3x512x512xf32", "1x7x7x512xf32 3x3x512x512xf32"),
    "nearest": ("262144x64xf32 1024x64xf32", "16384x64xf32 256x64xf32"),
    "gravity": ("16384x4xf32", "4096x4xf32"),
    "attention": (
        "32x2048x64xf32 32x2048x64xf32 32x2048x64xf32",
        "8x512x64xf32 8x512x64xf32 8x512x64xf32",
    ),
}
NARROW = {
    "matmul_f16": ("4096x4096xf16 4096x4096xf16", "512x1024xf16 1024x1024xf16"),
    "matmul_i8": ("4096x4096xi8 4096x4096xi8", "1024x1024xi8 1024x1024xi8"),
    "matvec_f16": ("32768x8192xf16 8192xf32", "8192x4096xf16 4096xf32"),
    "matvec_q4": (
        "65536x256xf16 65536x256x16xu8 8192xf32",
        "16384x128xf16 16384x128x16xu8 4096xf32",
    ),
}

SUITE = [
    *group("stream", STREAM),
    *group("stencil", STENCIL),
    *group("contract", CONTRACT),
    *group("narrow", NARROW),
]
