"""What a call costs through the Python module and the C header: `scripts/bench calls`.

Quern and its peer take turns on one queue, and each time includes the wait for the device. The peer
is PyOpenCL at its quickest, with the types of its scalars declared.
"""

import importlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

HERE = Path(__file__).parent
PEER = (HERE / "peers" / "calls.cl").read_text()
LAYERS, POSITIONS, ROUNDS, CALLS = 150, 64, 189, 200


def medians(queue: cl.CommandQueue, samples: int, *runs: Callable[[], object]) -> list[float]:
    """The microseconds of each."""
    times: list[list[float]] = [[] for _ in runs]
    for _, (own, run) in itertools.product(range(samples), list(zip(times, runs, strict=True))):
        start = time.perf_counter()
        run()
        queue.finish()
        own.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(own) for own in times]


def one_launch(calls: Any, queue: cl.CommandQueue) -> None:
    u, v, result = (cla.zeros(queue, 16, np.float32) for _ in range(3))
    given, fresh = medians(
        queue,
        31,
        lambda: [calls.saxpy(float(a), u, v, result) for a in range(CALLS)],
        lambda: all(calls.saxpy(float(a), u, v).size for a in range(CALLS)),
    )
    print(f"Python  {given / CALLS:7.1f} µs a call, or {fresh / CALLS:.1f} with a new output")


def decode(calls: Any, queue: cl.CommandQueue) -> None:
    cache, seen = (cla.zeros(queue, POSITIONS, np.float32) for _ in range(2))
    program = cl.Program(queue.context, PEER).build()
    look, store = cl.Kernel(program, "look"), cl.Kernel(program, "store")
    for stage in look, store:
        stage.set_scalar_arg_dtypes([None, None, np.int32, np.int32])

    def by_hand(position: int) -> None:
        buffers: Any = cache.data, seen.data
        for layer in range(LAYERS):
            look(queue, (1,), (1,), *buffers, position, layer)
            store(queue, (1,), (1,), *buffers, position, layer)

    def compare(name: str, positions: range) -> None:
        own, peers = itertools.cycle(positions), itertools.cycle(positions)
        runs = lambda: calls.decode(next(own), cache), lambda: by_hand(next(peers))
        ours, raw = medians(queue, 2 * POSITIONS, *runs)
        print(f"Python  {ours:7.0f} µs for 300 launches at {name}: {ours / raw:.2f} times PyOpenCL")

    compare("one position", range(32, 33))
    compare("a new position", range(POSITIONS))


def converge(solver: Any, queue: cl.CommandQueue) -> None:
    x = cla.zeros(queue, (128, 128), np.float32)
    goal = float(solver.counted(ROUNDS, x)[1].get()) * 1.01
    assert solver.tested(10**9, goal, x)[2].get() == ROUNDS
    runs = lambda: solver.counted(ROUNDS, x), lambda: solver.tested(10**9, goal, x)
    counted, tested = medians(queue, 31, *runs)
    each, ratio = tested / ROUNDS, tested / counted
    print(f"Python  {each:7.1f} µs a round of a loop that data ends: {ratio:.2f} times a counted one")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in itertools.product(["calls", "converge"], ["py", "h"]):
            source, output = HERE / "kernels" / f"{name}.qn", f"{folder}/{name}.{kind}"
            subprocess.run([os.environ.get("QUERN", "quern"), "build", source, "-o", output], check=True)
        program = f"{folder}/calls"
        options = ["-O2", f"-I{folder}", "-o", program]
        subprocess.run(["cc", *options, HERE / "calls.c", "-lOpenCL"], check=True)
        sys.path.insert(0, folder)
        calls, solver = map(importlib.import_module, ["calls", "converge"])
        queue = calls.default_queue()
        print(f"{queue.device.name} ({queue.device.platform.name})")
        one_launch(calls, queue)
        decode(calls, queue)
        converge(solver, queue)
        subprocess.run([program, PEER], check=True)


if __name__ == "__main__":
    main()
