"""The kd-tree gives the oracle's answer, and is chosen where it pays."""

import numpy as np
import oracle
import pytest
import samples

import knn_xp


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_each_kind_of_data(xp, rng, kind, metric):
    if xp.is_interpreted and kind not in ("gaussian", "tenths", "offset"):
        pytest.skip("too much for Triton's interpreter")
    X, Q = samples.draw(kind, rng, *((150, 20) if xp.is_interpreted else (1500, 70)), 3)
    xp.check(X, 6, Q, metric, algorithm="kd_tree")


@pytest.mark.uninterpreted
@pytest.mark.parametrize("seed", range(30))
def test_random_jobs(xp, seed):
    rng = np.random.default_rng(seed)
    n, m, d, leaf = (int(np.exp(rng.uniform(0, np.log(high)))) for high in (3000, 100, 40, 200))
    X, Q = samples.draw(rng.choice(list(samples.KINDS)), rng, n + 1, m, d)
    k, own = int(np.exp(rng.uniform(0, np.log(n)))), n < 300
    with knn_xp.config(n_threads=int(rng.integers(1, 6)), working_memory=rng.choice([4.0, 512.0])):
        xp.check(X, k, None if own else Q, algorithm="kd_tree", leaf_size=leaf)


@pytest.mark.parametrize(
    ("size", "dtype"), [(1e25, "f4"), (1e-40, "f4"), (1e149, "f8"), (1e-149, "f8"), (1e3, "f2"), (1e17, "i8")]
)
def test_extreme_magnitudes(xp, rng, size, dtype):
    if xp.library == "strict" and dtype == "f2":
        pytest.skip("the standard has no float16")
    X = (rng.standard_normal((120, 2)) * size).astype(dtype)
    xp.check(X[:100], 4, X[100:], algorithm="kd_tree")


def test_queries_so_far_away_that_all_keys_nearly_tie(xp, rng):
    xp.check(rng.random((150, 2)), 5, rng.random((40, 2)) + 10.0 ** rng.uniform(3, 9, (40, 1)), algorithm="kd_tree")


def test_keys_that_differ_in_their_last_bits(xp, rng):
    angles = rng.uniform(0, 2 * np.pi, 150)
    xp.check(np.stack([np.cos(angles), np.sin(angles)], axis=1), 9, np.zeros((2, 2)), algorithm="kd_tree")


@pytest.mark.uninterpreted
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_repeated_values_are_dropped_not_walked(xp, rng, metric):
    n = 300_000 if xp.kernels == "numba" else 20_000
    values = rng.integers(7, size=n)
    X = values[:, None] * [0.1, 0.05]
    indices = xp.host(knn_xp.kneighbors(xp(X), 3, xp(X + 0.001), metric=metric, algorithm="kd_tree").indices)
    np.testing.assert_array_equal(
        indices, np.array([np.flatnonzero(values == value)[:3] for value in range(7)])[values]
    )


def test_the_choice_follows_the_job_and_the_data(rng):
    narrow, wide = rng.standard_normal((200_000, 3)), rng.standard_normal((200_000, 32))
    assert knn_xp.Index(narrow).explain(k=5).algorithm == "kd_tree"
    assert knn_xp.Index(narrow, algorithm="brute").explain(k=5).algorithm == "brute"
    assert knn_xp.Index(narrow).explain(narrow[:1], 5).algorithm == "brute"
    assert knn_xp.Index(wide).explain(k=5).algorithm == "brute"
    flat = knn_xp.Index(narrow @ wide[:3]).explain(k=5)
    assert flat.algorithm == "kd_tree"
    assert "32 features that fill about" in flat.why
    assert "no tree serves" in knn_xp.Index(narrow, "canberra", "kd_tree").explain(k=5).why
    assert knn_xp.Index(narrow[:, :2], "haversine", "ball_tree").explain(k=5).algorithm == "kd_tree"


def test_weights_reach_the_tree(xp, rng):
    X, Q = samples.draw("tenths", rng, 200, 20, 3)
    model = knn_xp.KNeighborsClassifier(4, algorithm="kd_tree", scale="minmax").fit(
        xp(X * [1, 4, 64]), xp(np.arange(200) % 2)
    )
    weights = model._index._recipe.metric.weights
    xp.compare(model.kneighbors(xp(Q * [1, 4, 64])), oracle.search(X * [1, 4, 64], 4, Q * [1, 4, 64], weights=weights))
