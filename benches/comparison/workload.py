"""A kernel, its inputs and what it must give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
BENCHES = Path(__file__).resolve().parent.parent
RANDOM = np.random.default_rng(1)


@dataclass
class Workload:
    """`inputs` are by parameter name, and `formula` takes the arrays among them in order."""

    source: str
    kernel: str
    inputs: dict[str, Array | str]
    output: str
    formula: Callable[..., Array]
    operations: float = 0
    """The arithmetic that the problem needs, where that rather than memory is the limit."""
    flags: list[str] = field(default_factory=list)

    @property
    def arrays(self) -> list[Array]:
        return [value for value in self.inputs.values() if not isinstance(value, str)]

    @cached_property
    def expected(self) -> Array:
        wide = (a.astype(np.float64 if a.dtype.kind == "f" else np.int64) for a in self.arrays)
        return np.asarray(self.formula(*wide))

    def verify(self, result: Array, who: str) -> None:
        """Nothing is timed until its answer is right."""
        slack = 1e-4 * float(np.abs(self.expected).max()) if result.dtype.kind == "f" else 0
        np.testing.assert_allclose(
            result.reshape(self.expected.shape),
            self.expected,
            rtol=2e-3 if slack else 0,
            atol=slack,
            err_msg=f"{who} is wrong on {self.kernel}",
        )


def floats(*shape: int) -> Array:
    return RANDOM.random(shape, dtype=np.float32)


def integers(dtype: type, low: int, high: int, *shape: int) -> Array:
    return RANDOM.integers(low, high, shape).astype(dtype)
