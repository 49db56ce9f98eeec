#!/usr/bin/env python3
"""Times Quern beside its peers on the first OpenCL device. `scripts/bench` sets up and runs this.

Each time is the median wall clock from enqueue to finish, with the data already on the device
and compilation excluded. Every result is compared with NumPy's in float64 first.
"""

import argparse
from dataclasses import fields
from pathlib import Path

from comparison.peers import PEERS, queue
from comparison.tables import TABLES, Settings


def words(text: str) -> list[str]:
    return text.split(",")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=words, default=list(TABLES), help=",".join(TABLES))
    parser.add_argument("--only", type=words, help="these workloads")
    parser.add_argument("--peers", type=words, default=list(PEERS), help=",".join(PEERS))
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes")
    parser.add_argument("--budget", type=int, default=60, help="seconds of tuning; 0 for none")
    parser.add_argument("--chart", type=Path, help="draw the peers table in this SVG file")
    parser.add_argument("--earlier", help="another `quern`, as the peer in the starting table")
    parser.add_argument("--full-size", action="store_true", help="start at the suite's sizes")
    options = parser.parse_args()
    for chosen, known in ((options.tables, TABLES), (options.peers, PEERS)):
        if unknown := set(chosen) - set(known):
            parser.error(f"unknown: {', '.join(sorted(unknown))}; known: {', '.join(known)}")
    device = queue().device
    print(f"{device.name}, {device.max_compute_units} units, driver {device.driver_version}")
    settings = Settings(**{it.name: getattr(options, it.name) for it in fields(Settings)})
    for table in options.tables:
        TABLES[table](settings)


if __name__ == "__main__":
    main()
