#!/usr/bin/env python3
"""Describes what the kernels of an OpenCL C file become on an NVIDIA GPU. It needs no GPU.

Flags that it does not know, such as -DNAME=VALUE, go to clang.
"""

import argparse
import re
from pathlib import Path

from comparison.machine_code import COLUMNS, kernels
from comparison.report import header, row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--match", default="", help="only kernels whose names have this pattern")
    options, flags = parser.parse_known_args()
    header(*COLUMNS)
    for kernel in kernels(options.source.read_text(), flags):
        if re.search(options.match, kernel.name):
            row(*kernel.cells())


if __name__ == "__main__":
    main()
