#!/usr/bin/env python3
"""Times plain Quern beside PyTorch and hand-written GPU kernels, and says what a GPU would launch.

`scripts/bench suite` sets up and runs this. Flags that it does not know go to `quern`.

Each time is the median wall clock from enqueue to finish, with the data already on the device
and compilation excluded. TF32 is off. Every result is compared with one in float64 first.
"""

import argparse
import sys

from comparison.blocks import BLOCKS
from comparison.spellings import SPELLINGS
from comparison.suite import SUITE, Settings
from comparison.suite_tables import TABLES

USUAL_TABLES = [name for name in TABLES if name != "hand"]
"""`hand` is sized and written for a GPU."""


def words(text: str) -> list[str]:
    return text.split(",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tables", type=words, default=USUAL_TABLES, help=",".join(TABLES))
    parser.add_argument("--only", type=words, help="these workloads or groups")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--large", action="store_true", help="time at the sizes for a GPU")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    parser.add_argument("--profile", help="by default the device's, or nvidia where none is used")
    options, flags = parser.parse_known_args()
    workloads = {name for case in SUITE + SPELLINGS + BLOCKS for name in (case.name, case.group)}
    for chosen, known in ((options.tables, set(TABLES)), (options.only or [], workloads)):
        if unknown := set(chosen) - known:
            parser.error(
                f"unknown: {', '.join(sorted(unknown))}; known: {', '.join(sorted(known))}"
            )
    if options.profile:
        flags += ["--profile", options.profile]
    settings = Settings(
        options.only, options.rounds, options.large, options.compile, options.profile, flags
    )
    if failures := sum(TABLES[table](settings) for table in options.tables):
        sys.exit(f"{failures} failed")


if __name__ == "__main__":
    main()
