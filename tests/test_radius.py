import tracemalloc

import numpy as np
import oracle
import pytest
import samples

import knn_xp
from knn_xp.arrays import host


def _check(xp, index, X, Q, radius, metric="euclidean"):
    asked, expected = None if Q is None else xp(Q), oracle.within(X, radius, Q, metric)
    distances, indices, offsets = map(xp.host, index.search_radius(asked, radius))
    np.testing.assert_array_equal(offsets, expected[2])
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0], rtol=1e-14, atol=4e-16 * (metric == "cosine"))
    np.testing.assert_array_equal(xp.host(index.search_radius(asked, radius, count_only=True)), np.diff(offsets))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_a_neighbours_distance_as_the_radius(xp, screened, rng, kind, metric, algorithm):
    if (xp.is_interpreted or xp.library == "strict") and kind not in ("gaussian", "copies", "outliers"):
        pytest.skip("too slow here")
    X, Q = samples.draw(kind, rng, 2100, 9 if xp.is_interpreted else 30, 7)
    radii = oracle.search(X, 6, Q, metric)[0][:, -1] * (np.arange(len(Q)) % 5 > 0)
    _check(xp, knn_xp.Index(xp(X), metric, algorithm), X, Q, radii, metric)


@pytest.mark.uninterpreted
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("memory", [0.3, 512])
@pytest.mark.parametrize("radius", [0, 0.1, 0.3, np.inf])
def test_rows_against_themselves_in_any_budget(xp, method, rng, radius, memory, algorithm):
    X = samples.draw("tenths", rng, 60 if xp.library == "strict" else 400, 0, 4)[0]
    with knn_xp.config(working_memory=memory, n_threads=3):
        _check(xp, knn_xp.Index(xp(X), algorithm=algorithm), X, None, radius)


def test_nothing_to_find(xp):
    index = knn_xp.Index(xp(np.eye(3)))
    _check(xp, index, np.eye(3), np.full((2, 3), 9.0), 1)
    _check(xp, index, np.eye(3), np.empty((0, 3)), 1)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", None, [1, 2]])
def test_bad_radii(radius):
    with pytest.raises(ValueError, match="radius must"):
        knn_xp.Index(np.eye(3)).search_radius(None, radius)


def test_a_result_too_large_for_memory_is_refused(monkeypatch, rng):
    monkeypatch.setattr(host, "free_memory", lambda: 1 << 25)
    index = knn_xp.Index(rng.random((100_000, 2)))
    with knn_xp.config(working_memory=16), pytest.raises(MemoryError, match="count_only"):
        index.search_radius(None, 2.0)
    assert index.search_radius([[0.5, 0.5]], 2.0, count_only=True).tolist() == [100_000]


def test_free_memory_is_a_plausible_number():
    assert 1 << 26 < host.free_memory() < 1 << 50


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_memory_stays_within_the_result_and_the_budget(rng, algorithm):
    index = knn_xp.Index(rng.random((20_000, 3)), algorithm=algorithm)
    with knn_xp.config(working_memory=16):
        index.search_radius(None, 0.01)
        tracemalloc.start()
        found = index.search_radius(None, 0.15)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert 50 * 2**20 < 16 * len(found.indices) < peak < 16 * len(found.indices) + 16 * 2**20
