"""Every metric agrees with SciPy, and gives one answer by every algorithm, backend and kernel."""

import numpy as np
import pytest
import samples
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

import knn_xp

BOOLEAN = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
SPATIAL = ["cosine", "correlation", "inner_product", "seuclidean", "mahalanobis", "haversine"]
NORMS = ["p=0.5", "p=1 w", "p=1.5", "p=2 w", "p=3", "p=4 w", "p=inf w"]
NAMES = [*SPATIAL, *NORMS, *BOOLEAN, "hamming", "canberra", "braycurtis", "nan_euclidean"]


def _job(name, rng, n, m, d, tied=False):
    """Return rows, queries, our arguments, and the reference matrix of distances."""
    d = 2 if name == "haversine" else d
    both = rng.integers(4, size=(n + m, d)) * 0.3 if tied or name == "hamming" else rng.standard_normal((n + m, d))
    if name in BOOLEAN:
        both = both > 0.2
        both[:, 0] = True
    if name == "nan_euclidean":
        both[:, 1:][rng.random((n + m, d - 1)) < 0.2] = np.nan
    X, Q, params = both[:n], both[n:], {}
    if name in NORMS:
        params = {"p": float(name.split()[0][2:])} | ({"w": np.arange(d) % 3 * 0.5} if "w" in name else {})
    elif name in ("seuclidean", "mahalanobis"):
        mix = rng.standard_normal((3 * d, d))
        params = {"V": rng.random(d) + 0.1} if name == "seuclidean" else {"VI": mix.T @ mix}
    metric = "minkowski" if name in NORMS else name
    others = {
        "inner_product": lambda Q, X: -Q @ X.T,
        "haversine": pairwise.haversine_distances,
        "nan_euclidean": pairwise.nan_euclidean_distances,
    }
    table = others[name](Q, X) if name in others else cdist(Q, X, metric, **params)
    return X, Q, {"metric": metric, "metric_params": params}, table


def _attempt(call):
    """A kernel that is asked for by name refuses the metrics that it lacks."""
    try:
        return call()
    except ValueError as error:
        if "has no kernel" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("name", NAMES)
def test_neighbours_agree_with_scipy(xp, screened, rng, name, algorithm):
    X, Q, how, table = _job(name, rng, 800, 12, 5)
    index = _attempt(lambda: knn_xp.Index(xp(X), algorithm=algorithm, **how))
    distances, indices = map(xp.host, _attempt(lambda: index.search(xp(Q), 3)))
    np.testing.assert_allclose(distances, np.sort(table)[:, :3], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(distances, np.take_along_axis(table, indices, axis=1), rtol=1e-9, atol=1e-12)
    _, near, offsets = map(xp.host, index.search_radius(xp(Q), xp(distances[:, -1].copy())))
    np.testing.assert_array_equal(near[offsets[:-1, None] + np.arange(3)], indices)
    np.testing.assert_array_equal(np.diff(offsets), (table <= distances[:, -1:] + 1e-12).sum(axis=1))


@pytest.mark.uninterpreted
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("haversine", "p=0.5", "p=1.5")])
def test_ties_have_one_answer(xp, screened, rng, name, algorithm):
    X, Q, how, _ = _job(name, rng, 1500, 40, 4, tied=True)
    with knn_xp.config(kernels="portable"):
        every = knn_xp.kneighbors(X, len(X), Q, algorithm="brute", **how)
    found = _attempt(lambda: knn_xp.kneighbors(xp(X), 5, xp(Q), algorithm=algorithm, **how))
    np.testing.assert_array_equal(xp.host(found.indices), every.indices[:, :5])


@pytest.mark.parametrize("name", NAMES)
def test_pairwise_distances(xp, rng, name):
    X, Q, how, table = _job(name, rng, 30, 9, 37)
    found = _attempt(lambda: knn_xp.pairwise_distances(xp(Q), xp(X), **how))
    np.testing.assert_allclose(xp.host(found), table, rtol=1e-9, atol=1e-12)


@pytest.mark.uninterpreted
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", ["inner_product", "correlation", "mahalanobis", "p=3", "manhattan", "chebyshev"])
@pytest.mark.parametrize("kind", samples.KINDS)
def test_screens_and_trees_lose_nothing_on_hard_data(xp, screened, rng, kind, metric, algorithm):
    if xp.library == "strict" or (xp.library == "torch" and not xp.on_gpu):
        pytest.skip("NumPy covers the CPU")
    X, Q = samples.draw(kind, rng, 1300, 24, 6)
    how = {"metric": "minkowski", "p": 3} if metric == "p=3" else {"metric": metric}
    how |= {"metric_params": {"VI": np.eye(6) + 0.4}} if metric == "mahalanobis" else {}
    with knn_xp.config(kernels="portable"):
        every = knn_xp.kneighbors(X, len(X), Q, algorithm="brute", **how)
    found = _attempt(lambda: knn_xp.kneighbors(xp(X), 4, xp(Q), algorithm=algorithm, **how))
    np.testing.assert_array_equal(xp.host(found.indices), every.indices[:, :4])


@pytest.mark.parametrize(
    ("metric", "a", "b", "expected"),
    [
        ("correlation", [0.1, 0.1, 0.1], [1, 2, 4], 1),
        ("jaccard", [0, 0], [0, 0], 0),
        ("dice", [0, 0], [0, 0], 0),
        ("sokalsneath", [0, 0], [0, 0], 0),
        ("braycurtis", [0, 0], [0, 0], 0),
        ("canberra", [0, 1], [0, 3], 0.5),
        ("nan_euclidean", [np.nan, 1], [1, np.nan], np.inf),
        ("nan_euclidean", [np.nan, 1, 0, 0], [1, 4, 4, np.nan], 50**0.5),
        ("matching", [2, 0, 1, 0], [1, 0, 0, 0], 0.25),
        ("kulsinski", [1, 1, 0, 0], [1, 0, 1, 0], 5 / 6),
        ("sokalmichener", [1, 1, 0, 0], [1, 0, 1, 0], 2 / 3),
        ("inner_product", [1, 2], [3, 4], -11),
        ("haversine", [0, 0], [np.pi, 0], np.pi),
    ],
)
@pytest.mark.parametrize("kernels", ["portable", "numba"])
def test_defined_values(metric, a, b, expected, kernels):
    with knn_xp.config(kernels=kernels):
        assert _attempt(lambda: knn_xp.kneighbors([a], 1, [b], metric=metric)).distances.item() == pytest.approx(
            expected
        )


def test_a_callable_gets_its_parameters_and_cannot_change_the_rows(rng):
    def gap(a, b, power):
        a -= b
        b[:] = 0
        return (abs(a) ** power).sum()

    X = rng.standard_normal((30, 3))
    index = knn_xp.Index(X, gap, metric_params={"power": 2})
    for _ in range(2):
        np.testing.assert_array_equal(index.search(k=4).indices, knn_xp.kneighbors(X, 4).indices)


def test_a_singular_mahalanobis_matrix(rng):
    X = rng.standard_normal((400, 3))
    found = knn_xp.kneighbors(X, 3, metric="mahalanobis", metric_params={"VI": np.diag([1.0, 1, 0])})
    np.testing.assert_array_equal(found.indices, knn_xp.kneighbors(X[:, :2], 3).indices)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"metric": "seuclidean"}, r"needs metric_params\['V'\]"),
        ({"metric": "mahalanobis", "metric_params": {"VI": np.eye(3)}}, r"shape \(2, 2\)"),
        ({"metric": "mahalanobis", "metric_params": {"VI": [[1, 3], [3, 1]]}}, "positive semi-definite"),
        ({"metric": "minkowski", "metric_params": {"w": [1, -1]}}, "negative"),
        ({"metric": "haversine", "X": [[48.8, 2.3], [51.5, 0]]}, "radians"),
        ({"metric": "haversine", "X": [[48, 2], [51, 0]]}, "radians"),
        ({"metric": "haversine", "X": np.eye(3)}, "2 features"),
        ({"metric": "nan_euclidean", "X": [[np.nan, np.inf], [0, 0]]}, "infinity in row 0, column 1"),
        ({"metric": lambda a, b: np.nan}, "returned NaN"),
    ],
)
def test_errors(how, message):
    with pytest.raises(ValueError, match=message):
        knn_xp.kneighbors(**{"X": np.eye(2), "k": 1} | how)
