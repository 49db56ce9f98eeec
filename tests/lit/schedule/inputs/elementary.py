"""Makes inputs that cover every exponent of f32, and judges exp and tanh of them in ulps."""

import sys

import numpy as np

np.seterr(all="ignore")
if sys.argv[1] == "make":
    patterns = np.arange(0, 1 << 32, 8191, dtype=np.uint64).astype(np.uint32).view(np.float32)
    special = np.float32([0, -0.0, np.inf, -np.inf, 88.72283, 88.72284, -87.33654, -103.97])
    np.save("x.npy", np.concatenate([patterns, special, np.linspace(-90, 90, 400_001, dtype="f4")]))
for name in sys.argv[2:]:
    x, found = np.load("x.npy").astype(float), np.load(name)
    for got, exact, bound in ((found[:, 0], np.exp(x), 3), (found[:, 1], np.tanh(x), 5)):
        rounded = exact.astype(np.float32)
        normal = np.isfinite(rounded) & (np.abs(rounded) >= np.finfo(np.float32).tiny)
        ulps = np.abs(got - exact)[normal] / np.spacing(np.abs(rounded[normal]))
        assert ulps.max() <= bound, f"{ulps.max()} ulp at {x[normal][ulps.argmax()]}"
        np.testing.assert_allclose(got[~normal], rounded[~normal], rtol=0, atol=1.2e-38)
        np.testing.assert_array_equal(*(np.signbit(it[~np.isnan(x)]) for it in (got, exact)))
