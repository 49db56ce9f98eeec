"""Runs kernels from a generated module.

quern build kernels.qn -o kernels.py && python main.py
"""

import kernels  # type: ignore[import-not-found, unused-ignore]
import numpy as np

spot = np.zeros((3, 3), np.float32)
spot[1, 1] = 16
blurred = kernels.blur(spot)
print("middle row:", kernels.row(blurred, 1).tolist())

try:
    kernels.row(blurred, 3)
except kernels.FaultError as fault:
    print(fault)
