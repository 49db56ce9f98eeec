"""Times a scan and an ordered reduction of `i32`s beside a copy, and checks their results."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from comparison.quern import bench, quern
from comparison.timing import Timer, side_by_side
from comparison.workload import BENCHES
from numpy.typing import NDArray


def expected(x: NDArray[np.int32]) -> dict[str, NDArray[np.int32]]:
    """What each kernel gives, in arithmetic that wraps."""
    factors = np.full_like(x, 3)
    factors[0] = 1
    powers = factors.cumprod(dtype=np.int32)[::-1]
    return {
        "copy": x,
        "running_sum": x.cumsum(dtype=np.int32),
        "horner": np.asarray((x * powers).sum(dtype=np.int32)),
    }


def checked_timer(kernel: str, wanted: NDArray[np.int32], folder: Path) -> Timer:
    source, result = BENCHES / "kernels/scan.qn", folder / "y.npy"
    arguments = [str(source), "--kernel", kernel, "--input", f"x=@{folder}/x.npy"]
    quern("run", *arguments, "--output", f"y=@{result}", cache=folder)
    np.testing.assert_array_equal(np.load(result), wanted, err_msg=kernel)
    return lambda: bench(*arguments, cache=folder)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=1 << 24)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if min(options.elements, options.rounds) < 1:
        parser.error("--elements and --rounds must be positive")

    x = np.random.default_rng(0).integers(-1000, 1000, options.elements, dtype=np.int32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", x)
        timers = {kernel: checked_timer(kernel, y, folder) for kernel, y in expected(x).items()}
        times = side_by_side(timers, options.rounds)
    print("| Kernel | ms | Speed against the copy |\n| --- | --: | --: |")
    for kernel, milliseconds in times.items():
        print(f"| `{kernel}` | {milliseconds:.2f} | {times['copy'] / milliseconds:.2f} |")


if __name__ == "__main__":
    main()
