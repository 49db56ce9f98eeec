"""The comparisons, each printed as a Markdown table in which a higher ratio is better."""

import statistics
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from . import chart, library, peers
from .classic import AWKWARD, CLASSIC
from .quern import COMMAND, Subject
from .report import header, row
from .starting import WORKLOADS, Start
from .timing import side_by_side, timer
from .wider import WIDER
from .workload import BENCHES, Array, Workload


@dataclass
class Settings:
    only: list[str] | None
    peers: list[str]
    rounds: int
    budget: int
    chart: Path | None
    earlier: str | None
    full_size: bool

    def chosen(self, names: Iterable[str]) -> Iterator[str]:
        return (name for name in names if self.only is None or name in self.only)


def ratios(times: Mapping[str, float], others: Iterable[str], ours: str) -> dict[str, float]:
    return {name: times[name] / times[ours] for name in others if name in times}


def against_peers(settings: Settings) -> None:
    """Quern's speed over each peer's; with a tuning budget, also once tuned."""
    table = {}
    for name in settings.chosen(CLASSIC):
        workload = CLASSIC[name]()
        timers = {"quern": Subject(workload).timer(), **peers.peer_timers(settings.peers, workload)}
        if settings.budget:
            timers["tuned"] = Subject(workload).tuned(settings.budget).timer()
        table[name] = side_by_side(timers, settings.rounds)
    for ours in ["quern", "tuned"] if settings.budget else ["quern"]:
        header("Workload", f"{ours}, ms", *(f"over {peer}" for peer in settings.peers))
        speeds = {name: ratios(times, settings.peers, ours) for name, times in table.items()}
        for name, own in speeds.items():
            cells = (f"{own[peer]:.2f}" if peer in own else "" for peer in settings.peers)
            row(name, f"{table[name][ours]:.2f}", *cells)
        columns = ([own[peer] for own in speeds.values() if peer in own] for peer in settings.peers)
        means = (f"{statistics.geometric_mean(column):.2f}" if column else "" for column in columns)
        row("Geometric mean", "", *means)
    if settings.chart:
        device = peers.queue().device
        chart.draw(table, f"{device.name}, driver {device.driver_version}", settings.chart)


def compare_pair(label: str, first: Subject, second: Subject, settings: Settings) -> None:
    """The second's speed over the first's, for each operation."""
    times = side_by_side({"first": first.timer(), "second": second.timer()}, settings.rounds)
    work = (second.workload.operations or 1) / (first.workload.operations or 1)
    speed = work * times["first"] / times["second"]
    row(label, f"{times['first']:.2f}", f"{times['second']:.2f}", f"{speed:.2f}")


def routes(settings: Settings) -> None:
    header("Workload", "source, ms", "SPIR-V, ms", "SPIR-V over source")
    for name in settings.chosen(CLASSIC):
        workload = CLASSIC[name]()
        compare_pair(name, Subject(workload), Subject(workload, "--via", "spirv"), settings)


def sizes(settings: Settings) -> None:
    header("Workload", "round, ms", "awkward, ms", "awkward over round")
    for name in settings.chosen(CLASSIC):
        for usual, awkward in AWKWARD[name]:
            first, second = (Subject(CLASSIC[name](size)) for size in (usual, awkward))
            compare_pair(f"{name} {awkward} beside {usual}", first, second, settings)


def layouts(settings: Settings) -> None:
    def with_input(workload: Workload, name: str, data: Array, *flags: str) -> Workload:
        other = replace(workload, inputs={**workload.inputs, name: data}, flags=list(flags))
        other.expected = workload.expected
        return other

    header("Workload", "declared, ms", "other, ms", "other over declared")
    conv, matmul = CLASSIC["conv3x3"](), CLASSIC["matmul"]()
    planar = conv.arrays[0].transpose(0, 3, 1, 2).copy()
    cases = {"conv3x3 on NCHW": (conv, with_input(conv, "x", planar, "--layout", "x=NCHW"))}
    for name, array in zip(matmul.inputs, matmul.arrays, strict=True):
        turned = with_input(matmul, name, np.asfortranarray(array))
        cases[f"matmul, {name} transposed"] = (matmul, turned)
    for label, (declared, other) in cases.items():
        compare_pair(label, Subject(declared), Subject(other), settings)


def checks(settings: Settings) -> None:
    header("Workload", "unchecked, ms", "checked, ms", "checked over unchecked")
    for name in settings.chosen(["gather", "sparse_product"]):
        workload = WIDER[name]()
        compare_pair(name, Subject(workload, "--unchecked"), Subject(workload), settings)


def wider(settings: Settings) -> None:
    """Each workload beside the limit that binds it, and beside `-O0`."""
    header("Workload", "ms", "rate", "share of the limit", "over -O0")
    limits = peers.limit_timers()
    for name in settings.chosen(WIDER):
        workload = WIDER[name]()
        subject = Subject(workload)
        limit = "multiply_add" if workload.operations else "copy"
        timers = {"quern": subject.timer(), "plain": Subject(workload, "-O0").timer()}
        times = side_by_side({**timers, "limit": limits[limit]}, settings.rounds)
        done, most, unit = (
            (workload.operations, peers.MULTIPLY_ADD_OPERATIONS, "GOP/s")
            if workload.operations
            else (subject.bytes, peers.COPIED_BYTES, "GB/s")
        )
        rate, best = done / times["quern"] / 1e6, most / times["limit"] / 1e6
        speed = f"{times['plain'] / times['quern']:.1f}"
        row(name, f"{times['quern']:.2f}", f"{rate:.1f} {unit}", f"{rate / best:.0%}", speed)


def standard_library(settings: Settings) -> None:
    """The standard library beside NumPy's stable sort, and SciPy's FFT on every core."""
    header("Workload", "ms", "the peer's ms", "over the peer")
    for name in settings.chosen(library.LIBRARY):
        workload, peer = library.LIBRARY[name]()
        timers = {"quern": Subject(workload).timer(), "peer": timer(peer)}
        times = side_by_side(timers, settings.rounds)
        ratio = times["peer"] / times["quern"]
        row(name, f"{times['quern']:.1f}", f"{times['peer']:.1f}", f"{ratio:.2f}")


def compiling(settings: Settings) -> None:
    header("Compiling", "ms", "over clang's time", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        ours = [COMMAND, "build", str(BENCHES / "kernels/classic.qn"), "-o"]
        clang = ["clang-22", "--target=spirv64", "-O2", "-c", str(BENCHES / "peers/plain.cl")]
        commands = {
            "clang, plain.cl to SPIR-V": [*clang, "-o", f"{folder}/clang.spv"],
            "Quern to OpenCL C": [*ours, f"{folder}/quern.cl"],
            "Quern to SPIR-V": [*ours, f"{folder}/quern.spv"],
        }
        runs = {name: partial(subprocess.run, it, check=True) for name, it in commands.items()}
        times = side_by_side({name: timer(run) for name, run in runs.items()}, settings.rounds)
        for name, command in commands.items():
            watched = ["/usr/bin/time", "--format=%M", *command]
            kilobytes = int(subprocess.run(watched, capture_output=True, check=True).stderr)
            share = times[name] / next(iter(times.values()))
            row(name, f"{times[name]:.0f}", f"{share:.2f}", kilobytes // 1024)


def starting(settings: Settings) -> None:
    """A whole `quern run`: its milliseconds, and its speed over an earlier command's."""
    states = {"first": "first run", "again": "again", "edited": "after a comment is edited"}
    header("Starting", *states.values())
    commands = {"ours": COMMAND} | ({"earlier": settings.earlier} if settings.earlier else {})
    speeds: dict[str, list[float]] = {state: [] for state in states}
    for name in settings.chosen(WORKLOADS):
        timers = {who: Start(it, name, settings.full_size).timers() for who, it in commands.items()}
        cells = []
        for state in states:
            times = side_by_side({who: it[state] for who, it in timers.items()}, settings.rounds)
            over = ratios(times, ["earlier"], "ours").values()
            speeds[state] += over
            cells.append(f"{times['ours']:.0f} ms" + "".join(f", {it:.2f}" for it in over))
        row(name, *cells)
    if all(speeds.values()):
        row("Geometric mean", *(f"{statistics.geometric_mean(it):.2f}" for it in speeds.values()))


TABLES = {
    "peers": against_peers,
    "routes": routes,
    "sizes": sizes,
    "layouts": layouts,
    "checks": checks,
    "wider": wider,
    "library": standard_library,
    "compiling": compiling,
    "starting": starting,
}
