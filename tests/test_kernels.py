"""The bound holds for each kernel's codes, and each instruction set gives the same answers."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import samples

from knn_xp import kernels
from knn_xp.arrays import HOST
from knn_xp.kernels import portable
from knn_xp.metrics import make_metric
from knn_xp.search.corpus import Corpus
from knn_xp.search.tiles import Job


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize("d", [1, 7, 16, 33, 100, 1025])
def test_numba_keys_have_the_portable_bits(rng, metric, d):
    X, Q = samples.draw("column scales", rng, 30, 9, d)
    plain, cpu = make_metric(metric), kernels.load("numba")
    for chosen in (plain, type(plain)(weights=rng.random(d), centre=rng.random(d))):
        expected = portable.block_keys(chosen, Q, X, 1 << 20)
        np.testing.assert_array_equal(cpu.block_keys(chosen, Q, X, 1 << 20), expected)
        pairs = rng.integers(9, size=50), rng.integers(30, size=50)
        np.testing.assert_array_equal(cpu.pair_keys(chosen, Q, X, *pairs, 1 << 20), expected[pairs])


def _halfway(rng, n, d):
    """Every value lies midway between two int8 codes, and the errors of queries and rows oppose each other."""
    rows = rng.integers(-60, 60, size=(n, d)) * 2 + rng.choice([0.499, -0.499], size=(n, 1))
    rows[:, 0] = rng.choice([-127, 127], size=n)
    return rows


@pytest.mark.parametrize("name", ["portable", "numba"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("kind", [*samples.KINDS, "halfway"])
def test_a_row_at_exactly_the_radius_survives(rng, name, metric, d, kind):
    X, Q = np.split(_halfway(rng, 180, d), [150]) if kind == "halfway" else samples.draw(kind, rng, 150, 30, d)
    corpus, job = Corpus(X, make_metric(metric)), Job(kernels.load(name), 1, 1, 1 << 28, False)
    with np.errstate(all="ignore"):
        exact = np.sqrt(corpus.metric.to_squares(portable.block_keys(corpus.metric, Q, X, 1 << 20))) * corpus.frame.unit
        for precision in job.kernel.precisions(HOST, X.shape[1]):
            codes, probes = corpus.codes(job, precision), corpus.encode(job, precision, Q)
            for position in range(150):
                assert job.kernel.near(probes, codes, exact[:, codes.ids[position]])[:, position].all()


@pytest.mark.parametrize("name", ["portable", "numba"])
def test_the_screen_drops_most_rows(rng, name):
    X, Q = samples.draw("gaussian", rng, 2000, 10, 32)
    corpus, job = Corpus(X, make_metric("euclidean")), Job(kernels.load(name), 1, 1, 1 << 28, False)
    tenth = np.sqrt(np.sort(portable.block_keys(corpus.metric, Q, X, 1 << 20))[:, 9]) * corpus.frame.unit
    precision = job.kernel.precisions(HOST, X.shape[1])[0]
    kept = job.kernel.near(corpus.encode(job, precision, Q), corpus.codes(job, precision), tenth).sum(axis=1)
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
