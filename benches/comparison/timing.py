"""How anything here is timed."""

import statistics
import time
from collections.abc import Callable, Mapping

Timer = Callable[[], float]
"""Gives the median milliseconds of a burst of runs."""


def timer(run: Callable[[], object], seconds: float = 0.6) -> Timer:
    def burst() -> float:
        run()
        times: list[float] = []
        while len(times) < 3 or sum(times) < seconds:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e3

    return burst


def side_by_side(timers: Mapping[str, Timer], rounds: int) -> dict[str, float]:
    """Takes turns, and keeps each one's best burst, so that a noisy moment hurts nobody."""
    bursts = [{name: burst() for name, burst in timers.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in bursts) for name in timers}
