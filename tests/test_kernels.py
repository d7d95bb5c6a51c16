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


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("d", [1, 7, 16, 33, 100, 1025])
def test_keys_have_numpys_bits(xp, rng, metric, d):
    X, Q = samples.draw("column scales", rng, 30, 9, d)
    plain, (job, kind) = make_metric(metric), _kernel(xp)
    for chosen in (plain, replace(plain, weights=rng.random(d), centre=rng.random(d))):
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


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("d", [2, 70])
@pytest.mark.parametrize("kind", [*samples.KINDS, "halfway"])
def test_a_row_at_exactly_the_radius_survives(xp, rng, metric, d, kind):
    X, Q = np.split(_halfway(rng, 140, d), [120]) if kind == "halfway" else samples.draw(kind, rng, 120, 20, d)
    job, home = _kernel(xp)
    corpus, queries = Corpus(home.adopt(X), make_metric(metric)), home.adopt(Q)
    with home.active():
        exact = np.sqrt(corpus.metric.to_squares(portable.block_keys(corpus.metric, Q, X, 1 << 20))) * corpus.frame.unit
        for precision in job.kernel.precisions(home, d):
            codes, probes = corpus.codes(job, precision), corpus.encode(job, precision, queries)
            for position, row in enumerate(to_host(codes.ids)[: 3 if xp.is_interpreted else 120]):
                assert to_host(job.kernel.near(probes, codes, home.adopt(exact[:, row].copy())))[:, position].all()


def test_the_screen_drops_most_rows(xp, rng):
    X, Q = samples.draw("gaussian", rng, 2000, 10, 70)
    job, home = _kernel(xp)
    corpus, precision = Corpus(home.adopt(X), make_metric("euclidean")), job.kernel.precisions(home, 70)[0]
    tenth = np.sqrt(np.sort(portable.block_keys(corpus.metric, Q, X, 1 << 20))[:, 9]) * corpus.frame.unit
    probes = corpus.encode(job, precision, home.adopt(Q))
    kept = to_host(job.kernel.near(probes, corpus.codes(job, precision), home.adopt(tenth))).sum(axis=1)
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
