"""The suite's tables. Each gives how many of its workloads failed.

PyTorch, Halide and PyOpenCL are imported only by those that need them.
"""

import json
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from math import prod
from pathlib import Path
from typing import Any

from . import machine_code
from .attention import attention
from .blocks import BLOCKS, RECORD_BYTES
from .quern import Subject, quern
from .report import header, row
from .spellings import SPELLINGS, checkerboard, layer, product
from .suite import SUITE, Case, Settings
from .timing import side_by_side


def each(cases: Iterable[Case], measure: Callable[[Case], None]) -> int:
    """One workload's failure does not cost the rest, since time on a GPU may be short."""
    failures = 0
    for case in cases:
        try:
            measure(case)
        except RuntimeError as problem:
            failures += 1
            print(f"{case.name} FAILED: {problem}", file=sys.stderr)
    return failures


def against_pytorch(settings: Settings) -> int:
    """Quern's speed over the better of PyTorch's libraries and, if asked, its compiler."""
    from .pytorch import Problem

    peers = {"eager": False, "compiled": True} if settings.compile else {"eager": False}
    speeds: dict[str, list[float]] = defaultdict(list)

    def measure(case: Case) -> None:
        problem = Problem(case, settings.large)
        timers = {name: problem.peer_timer(compiled) for name, compiled in peers.items()}
        times = side_by_side(
            {"quern": problem.quern_timer(settings.flags), **timers}, settings.rounds
        )
        speed = min(times[name] for name in peers) / times["quern"]
        speeds[case.group].append(speed)
        cells = (f"{time:.3f}" for time in times.values())
        row(case.name, *cells, f"{speed:.2f}", ", ".join(problem.variants))

    header("Workload", "ms", *(f"{name}, ms" for name in peers), "over PyTorch", "variants")
    failures = each(settings.chosen(SUITE), measure)
    header("Group", "geometric mean", "least")
    speeds["all"] = [speed for group in speeds.values() for speed in group]
    for name, own in speeds.items():
        if own:
            row(name, f"{statistics.geometric_mean(own):.2f}", f"{min(own):.2f}")
    return failures


def against_hand(settings: Settings) -> int:
    """Quern's time over that of the best setting of `tuned_gpu.cl`."""
    from .hand_gpu import TRIALS, timers
    from .pytorch import Problem

    def measure(case: Case) -> None:
        problem = Problem(case, large=True)
        hands = timers(case.name, problem.arrays, problem.expected.shape, problem.verify)
        best = min(((burst(), label, burst) for label, burst in hands), default=None)
        if best is None:
            raise RuntimeError("the device refused every setting")
        _, label, hand = best
        sides = {"quern": problem.quern_timer(settings.flags), "hand": hand}
        ours, theirs = side_by_side(sides, settings.rounds).values()
        row(case.name, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}", label)

    header("Workload", "ms", "by hand, ms", "time over hand", "its setting")
    return each((case for case in settings.chosen(SUITE) if case.name in TRIALS), measure)


def blocks(settings: Settings) -> int:
    """The rates of narrow products, with that of `matvec` timed in the same turns."""
    from .pytorch import Problem

    cases = [it for it in SUITE if it.name == "matvec"] + settings.chosen(BLOCKS)
    problems = {case.name: Problem(case, settings.large) for case in cases}
    # NumPy has no `bf16`, so those come as `f32`.
    timers = {name: it.quern_timer([*settings.flags, "--cast"]) for name, it in problems.items()}
    times = side_by_side(timers, settings.rounds)
    rates = {name: it.bytes / times[name] / 1e6 for name, it in problems.items()}
    header("Workload", "ms", "GB/s", "over `matvec`", "G products/s", "variants")
    for name, problem in problems.items():
        x = problem.inputs[-1]
        depth = 32 * x.shape[-2] if x.shape[-1] == RECORD_BYTES["q8"] else x.shape[-1]
        products = problem.expected.numel() * depth / times[name] / 1e6
        numbers = times[name], rates[name], rates[name] / rates["matvec"], products
        row(name, *(f"{number:.2f}" for number in numbers), ", ".join(problem.variants))
    return 0


def against_halide(settings: Settings) -> int:
    """Quern's speed over Halide's, and over its own with no fusion."""
    from .halide_peer import PIPELINES, halide_timer
    from .pytorch import Problem

    def measure(case: Case) -> None:
        problem = Problem(case, settings.large)
        sides = {
            "quern": problem.quern_timer(settings.flags),
            "halide": halide_timer(case.name, problem.arrays[0], problem.expected.cpu().numpy()),
            "unfused": problem.quern_timer([*settings.flags, "--no-fusion"]),
        }
        ours, *others = side_by_side(sides, settings.rounds).values()
        row(case.name, f"{ours:.2f}", *(f"{theirs / ours:.2f}" for theirs in others))

    header("Workload", "ms", "over Halide", "over `--no-fusion`")
    return each((case for case in settings.chosen(SUITE) if case.name in PIPELINES), measure)


def spellings(settings: Settings) -> int:
    """Each spelling's time over that of the plain product."""
    cases = dict.fromkeys([SPELLINGS[0], *settings.chosen(SPELLINGS)])
    subjects = {it.name: Subject(product(it, settings.large), *settings.flags) for it in cases}
    times = side_by_side({name: it.timer() for name, it in subjects.items()}, settings.rounds)
    header("Spelling", "ms", "time over plain", "variants")
    for name, time in times.items():
        row(name, f"{time:.2f}", f"{time / times['plain']:.2f}", ", ".join(subjects[name].variants))
    return 0


def few_rows(settings: Settings) -> int:
    """A layer with its axes in each order, and with weights that are constant."""
    header("Rows", "`t, n`, ms", "`n, t` over that", "constant over that", "variants")
    ways = [("rows_first",), ("columns_first",), ("rows_first", "--constant", "w")]
    for rows in (1, 4, 8, 16, 32):
        subjects = [
            Subject(layer(kernel, rows), *flags, *settings.flags) for kernel, *flags in ways
        ]
        timers = {str(number): it.timer() for number, it in enumerate(subjects)}
        first, *others = side_by_side(timers, settings.rounds).values()
        variants = ", ".join(variant for it in subjects for variant in it.variants)
        row(rows, f"{first:.2f}", *(f"{it / first:.2f}" for it in others), variants)
    return 0


def guarded_stencil(settings: Settings) -> int:
    subjects = {it: Subject(checkerboard(it), *settings.flags) for it in ("by_rules", "scalar")}
    timers = {name: subject.timer() for name, subject in subjects.items()}
    ours, scalar = side_by_side(timers, settings.rounds).values()
    header("Workload", "ms", "with `vector = false`, ms", "time over that")
    row("checkerboard", f"{ours:.2f}", f"{scalar:.2f}", f"{ours / scalar:.2f}")
    return 0


def for_a_gpu(command: str, case: Case, settings: Settings, *arguments: str) -> str:
    """Runs a command that needs no device, for NVIDIA's GPUs unless a profile was given."""
    profile = [] if settings.profile else ["--profile", "nvidia"]
    with tempfile.TemporaryDirectory() as cache:
        flags = [*profile, *case.flags, *settings.flags, *arguments]
        return quern(command, str(case.source), *flags, cache=Path(cache))


def planned(case: Case, settings: Settings) -> list[tuple[str, Any]]:
    """Each stage's label, and the variant that it would run at the GPU's sizes."""
    inputs = (f"--input={text}" for text in case.gpu.split())
    plan = for_a_gpu("run", case, settings, "--kernel", case.kernel, *inputs, "--dry-run", "--json")
    stages = json.loads(plan)["stages"]
    return [(stage["label"], it) for stage in stages for it in stage["variants"] if it["runs"]]


def launches(settings: Settings) -> int:
    def describe(launch: Any) -> str:
        if not launch["local"]:
            return f"{prod(launch['global'])} work-items"
        return f"{prod(launch['groups'])} of {prod(launch['local'])}"

    def measure(case: Case) -> None:
        for label, variant in planned(case, settings):
            if dispatches := variant["launches"]:
                local = max(launch["local_bytes"] for launch in dispatches)
                groups = ", then ".join(map(describe, dispatches))
                row(case.name, label, variant["name"], groups, local, variant["scratch_bytes"])

    header("Workload", "stage", "variant", "groups", "local bytes", "scratch bytes")
    return each(settings.chosen(SUITE + SPELLINGS), measure)


def instructions(settings: Settings) -> int:
    """The machine code of the kernels that would be launched at the GPU's sizes."""
    built: dict[tuple[Path, tuple[str, ...]], dict[str, str]] = {}

    def measure(case: Case) -> None:
        key = case.source, case.flags
        if key not in built:
            parts = re.split(r"(?m)^// Function: (\w+)$", for_a_gpu("build", case, settings))
            built[key] = dict(zip(parts[1::2], parts[2::2], strict=True))
        for _, variant in planned(case, settings):
            for launch in variant["launches"]:
                for kernel in machine_code.kernels(built[key][launch["function"]]):
                    row(case.name, *kernel.cells())

    header("Workload", *machine_code.COLUMNS)
    return each(settings.chosen(SUITE + SPELLINGS), measure)


TABLES = {
    "pytorch": against_pytorch,
    "hand": against_hand,
    "blocks": blocks,
    "halide": against_halide,
    "spellings": spellings,
    "few-rows": few_rows,
    "attention": attention,
    "checkerboard": guarded_stencil,
    "launches": launches,
    "machine-code": instructions,
}
