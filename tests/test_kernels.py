"""The bound holds for each kernel's codes, and each instruction set gives the same answers."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import samples

from knn_xp import kernels
from knn_xp.arrays import kind_of, to_host
from knn_xp.kernels import portable
from knn_xp.metrics import make_metric
from knn_xp.search.corpus import Corpus
from knn_xp.search.tiles import Job


def _kernel(xp):
    """Return a backend's job, and the kind that computes for it."""
    kind = kind_of(xp([0])).working(xp.kernels)
    return Job(kernels.load(xp.kernels.replace("auto", "portable")), 1, 1, 1 << 28, xp.on_gpu), kind


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev", "inner_product"])
@pytest.mark.parametrize("d", [1, 7, 16, 33, 100, 1025])
def test_keys_have_numpys_bits(xp, rng, metric, d):
    X, Q = samples.draw("column scales", rng, 30, 9, d)
    plain, (job, kind) = make_metric(metric), _kernel(xp)
    for chosen in (plain, replace(plain, weights=rng.random(d), centre=rng.random(d), factors=rng.random(d))):
        expected, pairs = (
            portable.block_keys(chosen, Q, X, 1 << 20),
            (rng.integers(9, size=50), rng.integers(30, size=50)),
        )
        sides = chosen.on(kind), kind.adopt(Q), kind.adopt(X)
        np.testing.assert_array_equal(to_host(job.kernel.block_keys(*sides, 1 << 20)), expected)
        keys = job.kernel.pair_keys(*sides, *map(kind.adopt, pairs), 1 << 20)
        np.testing.assert_array_equal(to_host(keys), expected[pairs])


def _halfway(rng, n, d):
    """Every value lies midway between two int8 codes, and the errors of queries and rows oppose each other."""
    rows = rng.integers(-60, 60, size=(n, d)) * 2 + rng.choice([0.499, -0.499], size=(n, 1))
    rows[:, 0] = rng.choice([-127, 127], size=n)
    return rows


def _passes(job, corpus, precision, queries, radius):
    """Return a queries x rows mask of the pairs that survive a screen."""
    codes, probes, home = corpus.codes(job, precision), corpus.encode(job, precision, queries), kind_of(queries)
    passed = np.zeros((len(radius), corpus.size), bool)
    for owners, positions in job.kernel.near(corpus.spatial, probes, codes, home.adopt(radius.copy()), 1 << 22):
        passed[to_host(owners), to_host(codes.ids)[to_host(positions)]] = True
    return passed


def _apart(corpus, X, Q):
    keys = kind_of(corpus.rows).adopt(portable.block_keys(make_metric(corpus.metric.name), Q, X, 1 << 20))
    return to_host(corpus.spatial.apart(keys, kind_of(corpus.rows).adopt(Q))) * corpus.frame.unit


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product", "manhattan"])
@pytest.mark.parametrize("d", [2, 70])
@pytest.mark.parametrize("kind", [*samples.KINDS, "halfway"])
def test_a_row_at_exactly_the_radius_survives(xp, rng, metric, d, kind):
    if xp.library == "strict" or (xp.is_interpreted and kind not in ("halfway", "outliers", "zero rows")):
        pytest.skip("too slow here")
    X, Q = np.split(_halfway(rng, 80, d), [60]) if kind == "halfway" else samples.draw(kind, rng, 60, 20, d)
    job, home = _kernel(xp)
    corpus = Corpus(home.adopt(X), make_metric(metric))
    with home.active():
        exact = _apart(corpus, X, Q)
        for precision in job.kernel.precisions(home, corpus.metric, d):
            for row in range(2 if xp.is_interpreted else 60):
                assert _passes(job, corpus, precision, home.adopt(Q), exact[:, row])[:, row].all()


def test_the_screen_drops_most_rows(xp, rng):
    X, Q = samples.draw("gaussian", rng, 2000, 10, 70)
    job, home = _kernel(xp)
    corpus = Corpus(home.adopt(X), make_metric("euclidean"))
    precision, tenth = job.kernel.precisions(home, corpus.metric, 70)[0], np.sort(_apart(corpus, X, Q))[:, 9]
    kept = _passes(job, corpus, precision, home.adopt(Q), tenth).sum(axis=1)
    assert 10 <= kept.min() <= kept.max() < 40


ON_ANOTHER_CPU = """
import numpy as np, knn_xp, oracle, samples
from knn_xp.kernels import cpu
knn_xp.set_config(kernels="numba")
for kind in ("gaussian", "bytes", "clusters", "outliers"):
    for m, metric in ((3, "euclidean"), (70, "euclidean"), (70, "cosine")):
        X, Q = samples.draw(kind, np.random.default_rng(m), 3000, m, 37)
        found = knn_xp.Index(X, metric).search(Q, 5)
        np.testing.assert_array_equal(found, oracle.search(X, 5, Q, metric))
    if cpu.ROUTE in ("AVX2", "generic SIMD"):
        for metric, algorithm in (("manhattan", "brute"), ("euclidean", "kd_tree")):
            X, Q = X.astype(float), Q.astype(float)
            found = knn_xp.Index(X, metric, algorithm).search(Q, 5)
            np.testing.assert_array_equal(found, oracle.search(X, 5, Q, metric))
print(cpu.ROUTE)
"""
AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2"


@pytest.mark.parametrize(
    ("route", "features"),
    [("generic SIMD", ""), ("AVX2", AVX2), ("AVX-VNNI", AVX2 + ",+avxvnni"), ("AVX-512", AVX2 + ",+avx512f,+avx512bw")],
)
def test_each_instruction_set(route, features):
    from knn_xp.kernels.cpu.compiler import FEATURES

    if (
        platform.machine() not in ("x86_64", "AMD64")
        or not set(features.replace("+", "").split(",")) - {""} <= FEATURES
    ):
        pytest.skip(f"this CPU cannot run {route}")
    env = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", ON_ANOTHER_CPU]
    done = subprocess.run(command, env=env, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.stdout.strip() == route, done.stderr
