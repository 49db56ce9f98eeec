"""The settings of `peers/tuned_gpu.cl`, and how to launch each at the suite's GPU sizes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyopencl as cl

from .peers import context, queue, upload
from .timing import Timer, timer
from .workload import BENCHES, Array

Macros = dict[str, int]
Tile = tuple[int, int, int, int, int]
"""A group's rows, columns and depth, then a work-item's rows and columns."""


@dataclass
class Trials:
    settings: list[Macros]
    items: Callable[[Macros], int]
    """The global size."""
    output: type = np.float32

    def label(self, macros: Macros) -> str:
        """The macros that are not the same in every setting."""
        varying = (key for key in macros if len({each.get(key) for each in self.settings}) > 1)
        return " ".join(f"{key}={macros[key]}" for key in varying)


def grid(**choices: int | list[int]) -> list[Macros]:
    lists = ([value] if isinstance(value, int) else value for value in choices.values())
    return [dict(zip(choices, chosen, strict=True)) for chosen in product(*lists)]


def tiles(shapes: Sequence[Tile], **more: int | list[int]) -> list[Macros]:
    return [
        {"BM": bm, "BN": bn, "BK": bk, "TM": tm, "TN": tn, "AHEAD": 1, "WARP": 1, **rest}
        for (bm, bn, bk, tm, tn), rest in product(shapes, grid(**more))
    ]


def tile_items(s: Macros) -> int:
    groups = -(-s["M"] // s["BM"]) * -(-s["N"] // s["BN"]) * s.get("SPLIT", 1)
    return groups * (s["BM"] // s["TM"]) * (s["BN"] // s["TN"])


def unit_items(s: Macros) -> int:
    return 1024 * 32 * (128 // s["WM"]) * (128 // s["WN"])


SQUARE = {"M": 4096, "N": 4096, "K": 4096}
LATE = {"CONV": 1, "M": 1568, "N": 512, "K": 4608, "SIDE": 7, "CH": 512}
BIG, MIDDLE, SMALL = (128, 128, 16, 8, 8), (128, 64, 16, 8, 8), (64, 64, 16, 4, 4)
FOR_SQUARE = [
    *((128, 128, 8, 8, 8), MIDDLE, (64, 128, 16, 8, 8), (128, 128, 8, 16, 8)),
    *((128, 128, 8, 8, 16), (128, 128, 16, 16, 8), (256, 128, 8, 16, 8), (128, 256, 8, 8, 16)),
]
FOR_SMALL = [
    *((128, 128, 8, 8, 8), (128, 64, 8, 8, 4)),
    *((64, 64, 8, 4, 4), (64, 64, 8, 8, 4), (64, 64, 40, 4, 4)),
]
FOR_EARLY = [SMALL, MIDDLE, (256, 64, 8, 8, 8), (128, 64, 8, 8, 8)]

TRIALS = {
    "saxpy": Trials(
        grid(SAXPY=1, WIDE=[0, 1, 2], CELLS=[1, 4]),
        lambda s: 2**27 // s["CELLS"] // (4 if s["WIDE"] else 1),
    ),
    "column_sums": Trials(grid(COLUMNS=1, SPLIT=[128, 512, 1024]), lambda s: 256 * s["SPLIT"]),
    "softmax": Trials(
        grid(SOFTMAX=1, C=1024, WIDTH=[32, 64, 256], SHUFFLE=[0, 1]), lambda s: 131072 * s["WIDTH"]
    ),
    "softmax_short": Trials(
        grid(SOFTMAX=1, C=32, WIDTH=[1, 4, 8], SHUFFLE=[0, 1]), lambda s: 4194304 * s["WIDTH"]
    ),
    "histogram": Trials(grid(HISTOGRAM=1, COPIES=[1, 8, 32]), lambda s: 256 * 132 * 6, np.int32),
    "grey": Trials(grid(GREY=1, CELLS=[1, 4]), lambda s: 2**26 // s["CELLS"], np.uint8),
    "blur5x5": Trials(
        grid(BLUR=1, N=12288, ROWS=[1, 2, 4, 8]), lambda s: 12288 * 3072 // s["ROWS"]
    ),
    "corners": Trials(
        grid(CORNERS=1, N=8192, ROWS=[1, 2, 4, 8]), lambda s: 8192 * 2048 // s["ROWS"]
    ),
    "matmul": Trials(
        tiles([SMALL, BIG], MATMUL=1, **SQUARE, AHEAD=[0, 1], WARP=[0, 1])
        + tiles([BIG], MATMUL=1, **SQUARE, NARROW=1)
        + tiles(FOR_SQUARE, MATMUL=1, **SQUARE),
        tile_items,
    ),
    "matmul_small": Trials(tiles(FOR_SMALL, MATMUL=1, M=1000, N=1000, K=1000), tile_items),
    "matmul_deep": Trials(
        tiles([BIG], MATMUL=1, M=128, N=128, K=262144, SPLIT=[128, 256, 512]), tile_items
    ),
    "conv3x3": Trials(
        tiles(FOR_EARLY, CONV=1, M=64 * 56 * 56, N=64, K=576, SIDE=56, CH=64), tile_items
    ),
    "conv3x3_late": Trials(
        tiles([SMALL], **LATE) + tiles([BIG, MIDDLE], **LATE, SPLIT=[4, 9]), tile_items
    ),
    "attention": Trials(
        grid(ATTENTION=1, HEADS=32, T=2048, SHUFFLE=[0, 1]), lambda s: 32 * 32 * 128
    ),
    "matmul_f16": Trials(
        grid(UNITS=16, **SQUARE, WM=64, WN=[32, 64], FEED=[0, 1, 2]), unit_items, np.float16
    ),
    "matmul_i8": Trials(
        grid(UNITS=8, **SQUARE, WM=64, WN=[32, 64], FEED=[0, 1, 2]), unit_items, np.int32
    ),
    "matvec_q4": Trials(
        grid(Q4=1, ROWS=[1, 4, 8], MAGIC=[0, 1], SHUFFLE=1)
        + grid(Q4=1, ROWS=8, MAGIC=1, SHUFFLE=0),
        lambda s: 65536 * 32 // s["ROWS"],
    ),
}


def launcher(
    macros: Macros, items: int, inputs: Sequence[cl.Buffer], result: Array
) -> Callable[[], None]:
    """Runs one setting once, into `result`, and gives something that runs it again."""
    source = (BENCHES / "peers/tuned_gpu.cl").read_text()
    program = cl.Program(context(), source).build([f"-D{k}={v}" for k, v in macros.items()])
    out = upload(result)
    launches: list[tuple[cl.Kernel, int, list[cl.Buffer | np.int32]]]
    if "SPLIT" in macros:
        shares = cl.Buffer(context(), cl.mem_flags.READ_WRITE, result.nbytes * macros["SPLIT"])
        launches = [
            (cl.Kernel(program, "run"), items, [*inputs, shares]),
            (cl.Kernel(program, "join"), result.size * 8, [shares, out, np.int32(result.size)]),
        ]
    else:
        launches = [(cl.Kernel(program, "run"), items, [*inputs, out])]
    required = cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE
    groups: list[Any] = [it.get_work_group_info(required, queue().device) for it, _, _ in launches]
    for kernel, _, arguments in launches:
        kernel.set_args(*arguments)

    def run() -> None:
        for (kernel, size, _), group in zip(launches, groups, strict=True):
            cl.enqueue_nd_range_kernel(queue(), kernel, (size,), group[:1])
        queue().finish()

    run()
    cl.enqueue_copy(queue(), result, out)
    return run


def timers(
    name: str, arrays: Sequence[Array], shape: Sequence[int], verify: Callable[[Array, str], None]
) -> Iterator[tuple[str, Timer]]:
    """Each setting's label and timer. One that the device refuses is reported, and left out."""
    trials, inputs = TRIALS[name], [upload(array) for array in arrays]
    for macros in trials.settings:
        label = trials.label(macros)
        result: Array = np.zeros(shape, trials.output)
        try:
            run = launcher(macros, trials.items(macros), inputs, result)
        except cl.Error as refusal:
            print(f"{name} {label}: {str(refusal).splitlines()[0]}", file=sys.stderr)
            continue
        verify(result, label)
        yield label, timer(run, seconds=0.2)
