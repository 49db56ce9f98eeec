"""Runs workloads through the `quern` command."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .timing import Timer
from .workload import BENCHES, Workload

COMMAND = os.environ.get("QUERN", str(BENCHES.parent / "target/release/quern"))


def quern(*arguments: str, cache: Path) -> str:
    environment = {**os.environ, "QUERN_CACHE": str(cache)}
    command = [COMMAND, *arguments]
    done = subprocess.run(command, check=False, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"quern {' '.join(arguments)} failed:\n{done.stderr}")
    return done.stdout


def bench(*arguments: str, cache: Path) -> tuple[float, list[str]]:
    """The median milliseconds, and the variant of each stage."""
    report = json.loads(quern("bench", *arguments, "--json", cache=cache))
    return report["median_ms"], [stage["variant"] for stage in report["stages"]]


class Subject:
    """A workload with its inputs in files, and a cache of its own that no earlier tuning is in."""

    def __init__(self, workload: Workload, *flags: str) -> None:
        self.workload = workload
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.variants: list[str] = []
        source = BENCHES / "kernels" / workload.source
        self.arguments = [str(source), "--kernel", workload.kernel, *workload.flags, *flags]
        for name, value in workload.inputs.items():
            if not isinstance(value, str):
                np.save(self.folder / f"{name}.npy", value)
                value = f"@{self.folder}/{name}.npy"
            self.arguments += ["--input", f"{name}={value}"]

    def tuned(self, seconds: int) -> "Subject":
        quern("tune", *self.arguments, "--budget", str(seconds), cache=self.folder)
        return self

    def timer(self) -> Timer:
        saved = self.folder / "result.saved.npy"
        output = f"{self.workload.output}=@{saved}"
        quern("run", *self.arguments, "--output", output, cache=self.folder)
        result = np.load(saved)
        self.workload.verify(result, "Quern")
        self.bytes = result.nbytes + sum(array.nbytes for array in self.workload.arrays)

        def burst() -> float:
            milliseconds, self.variants = bench(*self.arguments, cache=self.folder)
            return milliseconds

        return burst
