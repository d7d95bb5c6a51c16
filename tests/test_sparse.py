"""Sparse rows give the bits of dense ones, and precomputed distances the neighbours of their rows."""

import pickle
import tracemalloc

import numpy as np
import oracle
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import knn_xp

METRICS = ["euclidean", "cosine", "manhattan", "chebyshev", "inner_product", "jaccard", "canberra", "correlation"]


def _rows(rng, n, d):
    """Values in steps of 0.1, in some common columns and many rare ones, with empty rows and copies."""
    X = rng.integers(-2, 5, size=(n, d)) * 0.1 * (rng.random((n, d)) < 2 / (2 + np.arange(d)))
    X[::50], X[1::7] = 0, X[1]
    return X


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("d", [1, 37, 300])
def test_the_dense_answer(method, rng, metric, d):
    X, Q = np.split(_rows(rng, 1260, d), [1200])
    dense, index = knn_xp.Index(X, metric), knn_xp.Index(sparse.csr_array(X), metric)
    expected = dense.search(Q, 5)
    for found in (index.search(sparse.coo_matrix(Q), 5), index.search(Q, 5), dense.search(sparse.csc_array(Q), 5)):
        np.testing.assert_array_equal(found, expected)
    radius = expected.distances[:, 2]
    for ours, theirs in zip(index.search_radius(Q, radius), dense.search_radius(Q, radius), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_allclose(
        knn_xp.pairwise_distances(sparse.csr_array(Q), metric=metric),
        knn_xp.pairwise_distances(Q, metric=metric),
        rtol=1e-9,
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("size", [1e-140, 1e-30, 1e140])
def test_extreme_magnitudes(screened, rng, metric, size):
    X = _rows(rng, 400, 30) * size * 10.0 ** rng.integers(0, 6, (400, 1))
    Q = np.vstack([X[:20], np.ones(30)])
    np.testing.assert_array_equal(
        knn_xp.kneighbors(sparse.csr_array(X), 3, Q, metric=metric), oracle.search(X, 3, Q, metric)
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_types_duplicate_entries_and_the_callers_matrix(rng, dtype):
    rows, columns = rng.integers(60, size=(2, 500))
    matrix = sparse.coo_array((np.full(500, 3, dtype), (rows, columns)), (60, 60)).tocsr()
    X, index = matrix.toarray(), knn_xp.Index(matrix)
    np.testing.assert_array_equal(matrix.toarray(), X)
    matrix.data[:] = 0
    index.add(sparse.csr_array(X[:5]))
    index.remove(64)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(index)).search(k=3), oracle.search(np.vstack([X, X[:4]]), 3)
    )


@pytest.mark.parametrize("scale", ["standard", "minmax"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_scale(method, rng, scale, metric):
    X, y = _rows(rng, 300, 20), np.arange(300) % 3
    models = [knn_xp.KNeighborsClassifier(scale=scale, metric=metric).fit(side, y) for side in (X, sparse.csr_array(X))]
    np.testing.assert_array_equal(*(model.kneighbors() for model in models))


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_wide_rows_are_never_made_dense(rng, metric):
    X = sparse.csr_array((rng.random(60_000), (np.arange(60_000) // 20, rng.zipf(1.3, 60_000) % 2**24)), (3000, 2**24))
    tracemalloc.start()
    with knn_xp.config(working_memory=32):
        found = knn_xp.kneighbors(X, 3, X[:200], metric=metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 48 * 2**20
    compact = X[:, np.unique(X.indices)]
    expected = np.sort(cdist(compact[:3].toarray(), compact.toarray(), metric.replace("manhattan", "cityblock")))[:, :3]
    np.testing.assert_allclose(found.distances[:3], expected, atol=1e-12)


def test_nan_is_located():
    with pytest.raises(ValueError, match="NaN in row 1, column 2"):
        knn_xp.Index(sparse.csr_array([[1, 0, 0], [0, 1, np.nan]]))


def test_precomputed_distances(xp, rng):
    X, Q = rng.integers(5, size=(2, 60, 3))
    model = knn_xp.NearestNeighbors(n_neighbors=4, radius=1.5, metric="precomputed").fit(xp(cdist(X, X)))
    xp.compare(model.kneighbors(xp(cdist(Q, X))), oracle.search(X, 4, Q))
    xp.compare(pickle.loads(pickle.dumps(model)).kneighbors(), oracle.search(X, 4))
    np.testing.assert_array_equal(model.radius_neighbors_graph().indices, oracle.within(X, 1.5)[1])


def test_a_precomputed_graph(rng):
    X, Q = rng.integers(5, size=(2, 60, 3))
    graphs = knn_xp.KNeighborsTransformer(n_neighbors=6)
    model = knn_xp.NearestNeighbors(n_neighbors=6, metric="precomputed").fit(graphs.fit_transform(X))
    np.testing.assert_array_equal(model.kneighbors(), oracle.search(X, 6))
    np.testing.assert_array_equal(model.kneighbors(graphs.transform(Q)), oracle.search(X, 6, Q))
    with pytest.raises(ValueError, match="7 neighbors per samples are required"):
        model.kneighbors(n_neighbors=7)


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.ones((2, 3)), "square"), (-np.eye(2), "Negative"), (sparse.csr_array(-np.eye(2)), "Negative")],
)
def test_bad_precomputed_distances(X, message):
    with pytest.raises(ValueError, match=message):
        knn_xp.NearestNeighbors(metric="precomputed").fit(X)
