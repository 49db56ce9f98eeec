"""The wall clock of a whole `quern run`, by default on data so small that nearly all is the start."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from .classic import CLASSIC
from .quern import Subject
from .suite import SUITE, Case
from .timing import Timer, timer

SIZE = 128
SHAPES = {
    "channel_means": "16x3x64x64xf32",
    "depthwise": "1x32x32x128xf32 3x3x128xf32",
    "heat": "32x32x128xf32",
    "matvec_q4": "128x4xf16 128x4x16xu8 128xf32",
}
"""For the workloads that cutting each extent down to `SIZE` would leave large, or ill-formed."""
CASES = {case.name: case for case in SUITE}
WORKLOADS = list(dict.fromkeys([*CLASSIC, *CASES]))


def inputs(case: Case, full_size: bool = False) -> list[str]:
    arguments = []
    for tensor in (case.cpu if full_size else SHAPES.get(case.name, case.cpu)).split():
        *extents, element = tensor.split("x")
        shape = "".join(f"{it if full_size else min(int(it), SIZE)}x" for it in extents)
        arguments += ["--input", f"{shape}{element}=1" if extents else tensor]
    return arguments


class Start:
    """One command's runs of a copy of a workload's source, with caches of their own.

    A classic workload is first checked against NumPy, and any other against the reference device.
    A `full_size` run is then at the suite's own sizes, which take other variants.
    """

    def __init__(self, command: str, name: str, full_size: bool) -> None:
        self.folder = tempfile.TemporaryDirectory()
        self.source = Path(self.folder.name) / "kernels.qn"
        self.command = [command, "run", str(self.source)]
        if name in CLASSIC:
            self.subject = Subject(workload := CLASSIC[name](SIZE))
            original, *arguments = self.subject.arguments
            self.source.write_bytes(Path(original).read_bytes())
            saved = self.subject.folder / "result.saved.npy"
            self.command += [*arguments, "--output", f"{workload.output}=@{saved}"]
            self.first()
            workload.verify(np.load(saved), command)
        else:
            case = CASES[name]
            self.source.write_bytes(case.source.read_bytes())
            self.command += ["--kernel", case.kernel, *inputs(case)]
            self.first("--verify")
        if full_size:
            case = CASES[name]
            self.source.write_bytes(case.source.read_bytes())
            self.command[3:] = ["--kernel", case.kernel, *inputs(case, full_size)]

    def again(self, *flags: str) -> None:
        caches = {"QUERN_CACHE": f"{self.caches}/quern", "POCL_CACHE_DIR": f"{self.caches}/pocl"}
        command, environment = [*self.command, *flags], {**os.environ, **caches}
        subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)

    def edited(self) -> None:
        """The source has changed, but not the kernel, so only the driver's work is cached."""
        with self.source.open("a") as source:
            source.write(f"// {time.time_ns()}\n")
        self.again()

    def first(self, *flags: str) -> None:
        self.caches = tempfile.mkdtemp(dir=self.folder.name)
        self.again(*flags)

    def timers(self) -> dict[str, Timer]:
        def first() -> float:
            """One is long enough for a burst."""
            start = time.perf_counter()
            self.first()
            return (time.perf_counter() - start) * 1e3

        return {"first": first, "again": timer(self.again, 0.2), "edited": timer(self.edited, 0.2)}
