"""Makes inputs that cover every exponent of f32, and judges functions of them in ulps."""

import math
import sys

import numpy as np

np.seterr(all="ignore")
TINY = np.finfo(np.float32).tiny
if sys.argv[1] == "make":
    patterns = np.arange(0, 1 << 32, 16381, dtype=np.uint64).astype(np.uint32).view(np.float32)
    patterns = patterns[~(np.abs(patterns) < TINY)]
    quarter_turns = np.arange(6000) * np.pi / 2
    usual = [np.linspace(-90, 90, 100_001), np.linspace(0.5, 2, 200_001)]
    x = np.concatenate([patterns, quarter_turns, *usual])
    # Powers over the whole range of results, and a little beyond it.
    y = np.random.default_rng(1).uniform(-110, 95, len(x)) / np.log(np.abs(x))
    special = [0, -0.0, 1, -1, 2, -2, 3, 0.5, 1e30, -1e30, np.inf, -np.inf, np.nan, 88.72283, 88.73]
    for name, most, grid in zip("xy", (x, y), np.meshgrid(special, special), strict=True):
        np.save(f"{name}.npy", np.concatenate([most, grid.ravel()]).astype(np.float32))
for name in sys.argv[2:]:
    x, y = (np.load(f"{name}.npy").astype(float) for name in "xy")
    wanted = [(np.exp(x), 3), (np.tanh(x), 5), (np.log(x), 3), (np.power(x, y), 16)]
    wanted += [(np.sin(x), 4), (np.cos(x), 4), (np.vectorize(math.erf)(x), 16), (x, 0)]
    for got, (exact, bound) in zip(np.load(name).T, wanted, strict=True):
        rounded = exact.astype(np.float32)
        normal = np.isfinite(rounded) & (np.abs(rounded) >= TINY)
        ulps = np.abs(got - exact)[normal] / np.spacing(np.abs(rounded[normal]))
        print(f"{ulps.max():.2f} ulp at {x[normal][ulps.argmax()]}")
        assert ulps.max() <= bound
        np.testing.assert_allclose(got[~normal], rounded[~normal], rtol=0, atol=TINY)
        np.testing.assert_array_equal(*(np.signbit(it[~np.isnan(exact)]) for it in (got, exact)))
