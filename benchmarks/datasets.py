"""The benchmark's data. Each kind is seeded, so every contender's process makes the same."""

import gzip
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist, by Zalando Research


def _gaussian(rng, n, d):
    return rng.standard_normal((n, d), dtype=np.float32)


def _outliers(rng, n, d):
    rows = _gaussian(rng, n, d)
    rows[:: n // 10] *= 1000
    return rows


def _clusters(rng, n, d, spread):
    return _gaussian(rng, 20, d)[rng.integers(20, size=n)] + np.float32(spread) * _gaussian(rng, n, d)


def _drifting(rng, n, d):
    rows = _gaussian(rng, n, d)
    rows[:, 0] *= 10
    return rows


_SYNTHETIC = {
    "Gaussian": _gaussian,
    "Gaussian float64": lambda rng, n, d: rng.standard_normal((n, d)),
    "uniform uint8": lambda rng, n, d: rng.integers(256, size=(n, d), dtype=np.uint8),
    "outliers": _outliers,
    "heavy tails": lambda rng, n, d: np.exp(2 * _gaussian(rng, n, d)),
    "tight clusters": lambda rng, n, d: _clusters(rng, n, d, 1e-2),
    "very tight clusters": lambda rng, n, d: _clusters(rng, n, d, 1e-4),
    "sorted rows": _drifting,
    "duplicates": lambda rng, n, d: _gaussian(rng, 100, d)[rng.integers(100, size=n)],
}


def _fashion(part):
    images = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def is_present(name):
    return FASHION.exists() or not name.startswith("Fashion")


def load(name, rows, queries, features):
    """Return rows, queries, and the rows' labels if they have any."""
    if name in ("iris", "digits"):
        from sklearn import datasets

        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        return X, X[:queries], y
    if name.startswith("Fashion"):
        X, Q = _fashion("train")[:rows], _fashion("t10k")[:queries]
        if name.endswith("standardised"):
            mean, deviation = X.mean(axis=0), X.std(axis=0)
            X, Q = (X - mean) / deviation, (Q - mean) / deviation
        return X, Q, None
    X, Q = np.split(_SYNTHETIC[name](np.random.default_rng(0), rows + queries, features), [rows])
    return X[np.argsort(X[:, 0])] if name == "sorted rows" else X, Q, None
