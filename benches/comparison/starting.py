"""The wall clock of a whole `quern run`, on data so small that nearly all of it is the start."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .quern import Subject
from .timing import Timer, timer
from .workload import Workload

SIZE = 128


class Start:
    """One command's runs of a copy of a workload's source, with caches of their own."""

    def __init__(self, command: str, workload: Workload) -> None:
        self.subject = Subject(workload)
        original, *arguments = self.subject.arguments
        self.source = self.subject.folder / "kernels.qn"
        self.source.write_bytes(Path(original).read_bytes())
        saved = self.subject.folder / "result.saved.npy"
        output = f"{workload.output}=@{saved}"
        self.command = [command, "run", str(self.source), *arguments, "--output", output]
        self.first()
        workload.verify(np.load(saved), command)

    def again(self) -> None:
        caches = {"QUERN_CACHE": f"{self.caches}/quern", "POCL_CACHE_DIR": f"{self.caches}/pocl"}
        subprocess.run(self.command, check=True, env={**os.environ, **caches})

    def edited(self) -> None:
        """The source has changed, but not the kernel, so only the driver's work is cached."""
        with self.source.open("a") as source:
            source.write(f"// {time.time_ns()}\n")
        self.again()

    def first(self) -> None:
        self.caches = tempfile.mkdtemp(dir=self.subject.folder)
        self.again()

    def timers(self) -> dict[str, Timer]:
        runs: list[Callable[[], None]] = [self.first, self.again, self.edited]
        return {run.__name__: timer(run) for run in runs}
