"""Kinds of data, from plain to hostile. Each takes a generator and a shape."""

import numpy as np


def _clusters(count, spread):
    def make(rng, n, d):
        return rng.standard_normal((count, d))[rng.integers(count, size=n)] + spread * rng.standard_normal((n, d))

    return make


def _with_rows(factor):
    def make(rng, n, d):
        rows = rng.standard_normal((n, d))
        rows[rng.integers(n, size=1 + n // 100)] *= factor
        return rows

    return make


KINDS = {
    "gaussian": lambda rng, n, d: rng.standard_normal((n, d), dtype=np.float32),
    "bytes": lambda rng, n, d: rng.integers(256, size=(n, d), dtype=np.uint8),
    "tenths": lambda rng, n, d: rng.integers(4, size=(n, d)) * 0.1,
    "one-hot": lambda rng, n, d: np.eye(d, dtype=np.float32)[rng.integers(d, size=(n, 3))].sum(axis=1),
    "booleans": lambda rng, n, d: rng.random((n, d)) < 0.2,
    "offset": lambda rng, n, d: 1.7e9 + rng.standard_normal((n, d)),
    "cauchy": lambda rng, n, d: rng.standard_cauchy((n, d)).astype(np.float32),
    "row scales": lambda rng, n, d: rng.standard_normal((n, d)) * 10.0 ** rng.uniform(-30, 30, (n, 1)),
    "column scales": lambda rng, n, d: rng.standard_normal((n, d)) * 10.0 ** rng.uniform(-6, 6, d),
    "sorted": lambda rng, n, d: np.sort(rng.standard_normal((n, d), dtype=np.float32), axis=0),
    "copies": lambda rng, n, d: rng.standard_normal((5, d), dtype=np.float32)[rng.integers(5, size=n)],
    "clusters": _clusters(4, 1e-3),
    "tight clusters": _clusters(3, 1e-9),
    "outliers": _with_rows(1e14),
    "zero rows": _with_rows(0.0),
}


def draw(kind, rng, rows, queries, features):
    """Return rows, and queries of which some are rows."""
    both = KINDS[kind](rng, rows + queries, features)
    both[rows::4] = both[rng.integers(rows, size=len(both[rows::4]))]
    return both[:rows], both[rows:]
