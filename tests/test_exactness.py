"""Seeded properties: every backend and kernel gives the oracle's answer, however the work is cut."""

import fuzz
import numpy as np
import oracle
import pytest
import samples
from scipy.spatial.distance import cdist

import knn_xp
from knn_xp.search import fused

METRICS = ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_each_kind_of_data(xp, screened, rng, kind, metric):
    X, Q = samples.draw(kind, rng, *((1100, 20) if xp.is_interpreted else (2500, 70)), 19)
    xp.check(X, 4 if xp.is_interpreted else 7, Q, metric)


@pytest.mark.parametrize("seed", range(40))
def test_random_jobs(xp, method, seed):
    if xp.is_interpreted and seed >= 8:
        pytest.skip("too much for Triton's interpreter")
    rng = np.random.default_rng(seed)
    n, m, d = (int(np.exp(rng.uniform(np.log(low), np.log(high)))) for low, high in ((2, 4000), (1, 150), (1, 200)))
    X, Q = samples.draw(rng.choice(list(samples.KINDS)), rng, n, m, d)
    k, own = int(np.exp(rng.uniform(0, np.log(n)))), n < 300 and rng.random() < 0.5
    with knn_xp.config(n_threads=int(rng.integers(1, 6)), working_memory=rng.choice([4.0, 512.0])):
        xp.check(X, k, None if own else Q, str(rng.choice(METRICS)))


@pytest.mark.parametrize("d", [1, 3, 4, 5, 15, 16, 17, 31, 32, 33, 63, 65, 257])
def test_features_at_each_vector_edge(xp, screened, rng, d):
    X, Q = samples.draw("gaussian", rng, 300, 20, d)
    xp.check(X, 3, Q)
    xp.check(X, 3, Q[:2], "cosine")


@pytest.mark.parametrize(
    ("n", "m", "k"),
    [
        *[(n, 18, 1) for n in (4, 5, 6, 7, 11, 12, 13, 63, 64, 65, 511, 512, 513)],
        *[(200, m, 2) for m in (1, 15, 16, 17, 63, 64, 65, 255, 257, 513)],
        *[(700, 18, k) for k in (15, 16, 17, 32, 33, 175, 176, 699, 700)],
        (8300, 3, 2049),
    ],
)
def test_sizes_at_each_tile_edge(xp, screened, rng, n, m, k):
    X, Q = samples.draw("gaussian", rng, n, m, 5)
    xp.check(X, k, Q)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("threads", "memory"), [(1, 512), (2, 0.5), (3, 2), (7, 64)])
@pytest.mark.uninterpreted
def test_threads_and_memory_change_nothing(xp, screened, rng, threads, memory, metric):
    X, Q = samples.draw("tenths", rng, 9000, 21, 6)
    with knn_xp.config(n_threads=threads, working_memory=memory):
        xp.check(X, 12, Q, metric)


@pytest.mark.parametrize("p", [0.5, 1.5, 3, 7])
def test_minkowski(xp, rng, p):
    X, Q = samples.draw("gaussian", rng, 400, 15, 9)
    with knn_xp.config(kernels="portable"):
        xp.check(X, 6, Q, "minkowski", p=p)


@pytest.mark.parametrize(("p", "twin"), [(1, "manhattan"), (2, "euclidean"), (np.inf, "chebyshev")])
def test_minkowski_has_the_named_metrics_as_cases(xp, rng, p, twin):
    X, Q = samples.draw("tenths", rng, 200, 15, 9)
    found = knn_xp.kneighbors(xp(X), 6, xp(Q), metric="minkowski", metric_params={"p": p})
    xp.compare(found, oracle.search(X, 6, Q, twin))


@pytest.mark.parametrize("metric", [*METRICS, "minkowski"])
def test_the_oracle_agrees_with_scipy(rng, metric):
    X, Q = rng.standard_normal((2, 60, 11))
    how = {"p": 3} if metric == "minkowski" else {}
    table = cdist(Q, X, metric.replace("manhattan", "cityblock"), **how)
    distances, indices = oracle.search(X, 60, Q, metric, **how)
    np.testing.assert_array_equal(indices, np.argsort(table))
    np.testing.assert_allclose(distances, np.sort(table), rtol=1e-12)


def test_radii_that_were_guessed_too_small_are_caught(screened, monkeypatch, rng):
    stages = fused._stages
    monkeypatch.setattr(fused, "_stages", lambda *args: (stages(*args)[0], np.ones_like(stages(*args)[1])))
    X, Q = samples.draw("gaussian", rng, 3000, 90, 40)
    with knn_xp.config(kernels="numba"):
        np.testing.assert_array_equal(knn_xp.kneighbors(X, 9, Q).indices, oracle.search(X, 9, Q)[1])


def test_one_index_serves_changing_k_on_copies(xp, screened, rng):
    X, Q = samples.draw("copies", rng, 4000, 40, 4)
    index = knn_xp.Index(xp(X))
    for k in (2, 30, 1):
        xp.compare(index.search(xp(Q), k), oracle.search(X, k, Q))


@pytest.mark.uninterpreted
def test_clusters_within_clusters_with_copies(xp, screened, rng):
    X = sum(rng.standard_normal((2, 6))[rng.integers(2, size=6000)] * size for size in (1, 1e-6))
    X[::2] += 1e-12 * rng.standard_normal((3000, 6))
    xp.check(X, 4, X[:150])


@pytest.mark.parametrize("seed", range(300))
def test_generated_histories(seed, tmp_path):
    fuzz.run_case(seed, tmp_path)
