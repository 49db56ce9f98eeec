"""Filters a large picture in tiles on a cluster of processes, and compares it with one call.

pip install . 'dask[array,distributed]' && python examples/dask/smooth.py
"""

from pathlib import Path

import dask.array as da
import numpy as np
import quern
from dask.distributed import Client


def main() -> None:
    kernels = quern.load(Path(__file__).with_name("smooth.qn"))
    random = da.random.default_rng(0)
    picture = random.integers(1 << 16, size=(7001, 5003), dtype=np.uint16, chunks=2048)

    # `Client(ADDRESS)` would use a cluster of machines instead.
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        # A tile comes with a rim of its neighbours. The picture's own edges are the kernel's affair.
        tiles = picture.map_overlap(kernels.smooth, depth=2, boundary="none", meta=picture)
        smoothed, whole = tiles.compute(), picture.compute()

    np.testing.assert_array_equal(smoothed, kernels.smooth(whole))
    print(f"{tiles.npartitions} tiles agree with one call on {whole.size:,} pixels")


if __name__ == "__main__":
    main()
