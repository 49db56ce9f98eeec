"""Prints the outcome of each case in cases.inc, and warnings as the other hosts do."""

import runpy
import sys
import warnings
from typing import Any

import kernels
import numpy as np


def array(dtype: str, shape: list[int], data: str) -> Any:
    return np.frombuffer(bytearray.fromhex(data), dtype).reshape(shape)


def show(result: Any) -> str:
    """As the other hosts do, with an axis for the bytes of structs."""
    shape = (*result.shape, result.itemsize) if result.dtype.names else result.shape
    return "".join(f"{extent}," for extent in shape) + str(result.data.hex())


def run(entry: str, *arguments: Any) -> None:
    try:
        results = getattr(kernels, entry)(*arguments)
    except (
        kernels.ArgumentError,
        kernels.DriverError,
        kernels.FaultError,
        kernels.UnsupportedError,
    ) as failure:
        print("fails", failure)
        return
    results = results if isinstance(results, tuple) else [results]
    print("gives", *map(show, results))


def run_all() -> None:
    runpy.run_path("cases.inc", {"run": run, "array": array})
    sys.stdout.flush()


if __name__ == "__main__":
    with warnings.catch_warnings(record=True) as given:
        run_all()
    sys.stderr.writelines(f"warning: {it.message}\n" for it in given)
