"""Generated cases against the oracle: each is a short history of one index, with a search after every change."""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import oracle
import samples
from backends import BACKENDS
from forcing import preferring

import knn_xp
from knn_xp.search import parts

METRICS = ("euclidean", "euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev", "inner_product", "minkowski")


def run_case(seed, folder):
    rng = np.random.default_rng(seed)

    def up_to(most):
        return int(np.exp(rng.uniform(0, np.log(most + 1))))

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    usable = [backend for backend in BACKENDS if backend.is_present and not backend.is_interpreted]
    xp = one_of(*usable, *[backend for backend in usable if backend.kernels == "numba"] * 2)
    metric, algorithm = one_of(*METRICS), one_of("auto", "brute", "brute", "kd_tree")
    if metric == "minkowski" and xp.kernels == "triton":
        metric = "manhattan"
    X, Q = samples.draw(
        one_of(*samples.KINDS), rng, 2 + up_to(300 if xp.library == "strict" else 2500), up_to(40), up_to(140)
    )
    if X.dtype == np.float64:
        # Cubes of the last two leave the range in which the key is the oracle's plain sum.
        factor = one_of(1, 1, 1, 1, 2.0**-60, 1e9 / 3, *[1e-35, 1e30] * (metric != "minkowski"))
        X, Q = X * factor, Q * factor
    how = {"p": 3} if metric == "minkowski" else {}
    with ExitStack() as stack:
        stack.enter_context(knn_xp.config(kernels=xp.kernels, n_threads=up_to(4), working_memory=one_of(1, 8, 512)))
        stack.enter_context(patch.object(parts, "_SMALL", one_of(16, 1 << 15)))
        if rng.random() < 0.8:
            stack.enter_context(preferring(one_of("screen", "screen", "skim", "direct"), one_of(True, False)))
        issued = one_of(len(X), len(X), up_to(len(X)))
        index, live = knn_xp.Index(xp(X[:issued]), metric, algorithm, leaf_size=up_to(80), **how), np.arange(issued)
        for step in range(up_to(4)):
            change = step and one_of("add", "remove", "save")
            if change == "add" and issued < len(X):
                live = np.append(live, xp.host(index.add(xp(X[issued : (issued := issued + up_to(len(X) - issued))]))))
            elif change == "remove" and len(live) > 1:
                index.remove(gone := rng.choice(live, up_to(len(live) - 1), replace=False))
                live = np.setdiff1d(live, gone)
            elif change == "save":
                knn_xp.save(index, folder / "index.npz")
                index = knn_xp.load(folder / "index.npz", like=xp([0]), mmap=one_of(False, True))
            mask = one_of(None, None, None, (rng.random(issued) < rng.random()) | (np.arange(issued) == live[0]))
            ids = live if mask is None else live[mask[live]]
            queries = None if mask is None and 1 < len(ids) < 100 and rng.random() < 0.5 else Q
            k, asked = up_to(len(ids) - (queries is None)), None if queries is None else xp(Q)
            distances, places = oracle.search(X[ids], k, queries, metric, **how)
            found = xp.compare(index.search(asked, k, mask=mask), (distances, ids[places]), metric)
            if rng.random() < 0.3:
                _, near, offsets = map(xp.host, index.search_radius(asked, found[0][:, -1], mask=mask))
                every = oracle.search(X[ids], len(ids) - (queries is None), queries, metric, **how)
                kept = np.arange(every[1].shape[1]) < np.diff(offsets)[:, None]
                np.testing.assert_array_equal(near, ids[every[1][kept]])
                assert kept[:, :k].all()
                assert (every[0] >= distances[:, -1:] - 1e-14 * abs(distances[:, -1:]))[~kept].all()
                assert (every[0] <= distances[:, -1:] + 1e-14 * abs(distances[:, -1:]) + 1e-15 * (metric == "cosine"))[
                    kept
                ].all()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, failed = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as name:
        for seed in range(options.first, options.first + options.cases):
            try:
                run_case(seed, Path(name))
            except Exception as error:
                failed += 1
                print(f"seed {seed}: {error!r:.300}", flush=True)
    print(f"{failed} of {options.cases} cases failed")
    raise SystemExit(bool(failed))
