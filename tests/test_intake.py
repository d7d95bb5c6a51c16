"""Data as users hold it, and errors that name their cause."""

import inspect

import array_api_strict as strict
import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import torch

import knn_xp


def _mapped(x, folder, mode="r"):
    path = folder / f"{len(x)}.npy"
    np.save(path, x)
    return np.load(path, mmap_mode=mode)


def _read_only(x, _):
    x = x.copy()
    x.flags.writeable = False
    return x


HOLDERS = {
    "list": lambda x, _: x.tolist(),
    "objects": lambda x, _: x.astype(object),
    "pandas": lambda x, _: pd.DataFrame(x),
    "pandas, mixed": lambda x, _: pd.DataFrame(x).astype({0: "Int64", 1: "float32", 2: "category"}),
    "polars": lambda x, _: pl.DataFrame(x),
    "fortran": lambda x, _: np.asfortranarray(x),
    "reversed": lambda x, _: x[::-1, ::-1].copy()[::-1, ::-1],
    "reversed rows": lambda x, _: x[::-1].copy()[::-1],
    "strided": lambda x, _: np.repeat(x, 2, axis=0)[::2],
    "unaligned": lambda x, _: np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape),
    "read-only": _read_only,
    "mapped": _mapped,
    "big-endian": lambda x, _: x.astype(">f4"),
    "big-endian halves": lambda x, _: x.astype(">f2"),
    "long double": lambda x, _: x.astype(np.longdouble),
    "unmasked": lambda x, _: np.ma.masked_invalid(x),
    "requires_grad": lambda x, _: torch.tensor(x, requires_grad=True),
    "torch, transposed": lambda x, _: torch.tensor(x.T.copy()).T,
}


@pytest.mark.parametrize("kernels", ["portable", "numba"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_the_holder_changes_nothing(method, rng, tmp_path, holder, kernels):
    X, Q = np.split(rng.integers(50, size=(230, 18)).astype(float), [200])
    rows, queries = (HOLDERS[holder](x, tmp_path) for x in (X, Q))
    with knn_xp.config(kernels=kernels):
        for found in (knn_xp.kneighbors(rows, 4, queries), knn_xp.Index(rows).search(queries, 4)):
            np.testing.assert_array_equal(found.indices, oracle.search(X, 4, Q)[1])
        np.testing.assert_allclose(knn_xp.pairwise_distances(queries, rows), knn_xp.pairwise_distances(Q, X))
        np.testing.assert_array_equal(*(knn_xp.StandardScaler().fit(x).mean_ for x in (rows, X)))


def test_the_index_keeps_the_rows_as_they_were(xp, rng):
    X = rng.standard_normal((50, 3))
    held = xp(X)
    index = knn_xp.Index(held)
    held[...] = 0.0
    xp.compare(index.search(k=2), oracle.search(X, 2))


@pytest.mark.parametrize("holder", ["frame", "read-only view", "writable map"])
def test_views_that_can_change_are_copied(rng, tmp_path, holder):
    X = rng.standard_normal((50, 3))
    source = _mapped(X, tmp_path, "r+") if holder == "writable map" else pd.DataFrame(X.copy())
    index = knn_xp.Index(source.to_numpy() if holder == "read-only view" else source)
    (source if holder == "writable map" else source.iloc)[:, :] = 0.0
    np.testing.assert_array_equal(index.search(k=2).indices, oracle.search(X, 2)[1])


def test_rows_are_borrowed_only_when_that_is_safe_or_asked_for(rng, tmp_path):
    X = rng.integers(9, size=(50, 3), dtype=np.uint8)
    mapped = _mapped(X, tmp_path)
    assert np.shares_memory(knn_xp.Index(X, copy=False)._rows(), X)
    assert np.shares_memory(knn_xp.Index(mapped)._rows(), mapped)
    assert knn_xp.Index(X)._rows().dtype == np.uint8


def test_results_take_the_kind_of_the_queries():
    X = np.eye(3)
    assert isinstance(knn_xp.Index(X).search(torch.eye(3), 1).indices, torch.Tensor)
    assert isinstance(knn_xp.Index(torch.eye(3)).search(X, 1).indices, np.ndarray)


def test_lists_go_to_the_device_of_the_rows(xp):
    assert knn_xp.Index(xp(np.eye(3))).search([[0, 1, 0]], 1).indices.tolist() == [[1]]


def test_a_device_without_float64_gets_float32(rng):
    X, device = rng.standard_normal((90, 4), dtype=np.float32), strict.Device("no_float64")
    rows = strict.asarray(X, device=device)
    distances, indices = knn_xp.kneighbors(rows, 3)
    assert (distances.dtype, distances.device, indices.device) == (strict.float32, device, device)
    np.testing.assert_array_equal(np.from_dlpack(indices.to_device(strict.Device())), oracle.search(X, 3)[1])
    model = knn_xp.KNeighborsClassifier(3, scale="standard").fit(rows, strict.arange(90, device=device) % 2)
    assert model.predict_proba(rows).dtype == strict.float32
    assert model.predict(rows).device == knn_xp.pairwise_distances(rows).device == device


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN in row 2, column 1"), (-np.inf, "infinity in row 2, column 1"), (1e200, r"1e\+200 in row 2")],
)
def test_bad_values_are_located(xp, value, message):
    good, bad = np.eye(4), np.eye(4)
    bad[2, 1] = value
    index = knn_xp.Index(xp(good))
    for call in (knn_xp.Index, lambda x: index.search(x, 1), knn_xp.pairwise_distances, knn_xp.MinMaxScaler().fit):
        with pytest.raises(ValueError, match=message):
            call(xp(bad))
    xp.compare(index.search(xp(good), 2), oracle.search(good, 2, good))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_nan_in_half_precision(dtype):
    with pytest.raises(ValueError, match="NaN in row 1, column 0"):
        knn_xp.Index(torch.tensor([[1.0], [torch.nan]], dtype=dtype))


X4 = np.eye(4)
FRAME = pd.DataFrame(X4, columns=list("abcd"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be 1 or more; got k=0"),
        ({"k": 2.0}, "k must be an integer"),
        ({"k": True}, "k must be an integer"),
        ({"k": 5, "queries": X4}, r"k=5.*only 4 rows"),
        ({"k": 4}, "only 3 rows besides each row itself"),
        ({"X": np.ones(4)}, r"shape \(4,\). Reshape"),
        ({"X": np.ones((4, 2, 2))}, r"shape \(4, 2, 2\)"),
        ({"X": np.ones((0, 4))}, "0 rows"),
        ({"X": np.ones((4, 0))}, "0 feature"),
        ({"X": X4 * 1j}, "Complex"),
        ({"X": torch.eye(4) * 1j}, "Complex"),
        ({"X": [[1, 2], [3]]}, "all of one length"),
        ({"X": [["1", "2"], ["3", "4"]]}, "without text"),
        ({"X": [[1, None], [3, 4]]}, "column 1 holds None in row 0"),
        ({"X": X4.astype("datetime64[s]")}, "must be numeric"),
        ({"X": FRAME.assign(c="x")}, "column 'c' holds 'x'"),
        ({"X": pl.DataFrame({"a": [1, 2], "b": ["x", "y"]})}, "column 'b' holds 'x'"),
        ({"X": FRAME.assign(c=pd.array([1, None, 3, 4]))}, "'c' holds <NA> in row 1|NaN in row 1"),
        ({"X": np.ma.masked_equal(X4, 1)}, "masked"),
        ({"X": torch.eye(4).to_sparse()}, "sparse"),
        ({"X": X4 * 1e-200}, "1e-200, too small"),
        ({"queries": np.ones((2, 3))}, "3 features, but the index is expecting 4"),
        ({"X": FRAME, "queries": FRAME[list("bacd")]}, r"\['b', 'a'\] of queries are out of order"),
        ({"queries": strict.eye(4, device=strict.Device("device1"))}, "device1.*numpy on cpu"),
        ({"metric": "euclid"}, "must be one of 'euclidean'.*got 'euclid'"),
        ({"metric": "minkowski", "p": 0}, "p must be a number above 0"),
        ({"metric": "minkowski", "p": np.nan}, "p must be a number above 0"),
        ({"metric_params": {"V": 1}}, r"does not take the metric_params \['V'\]"),
        ({"algorithm": "hnsw"}, "algorithm must be one of"),
    ],
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        knn_xp.kneighbors(**{"X": X4, "k": 1} | arguments)


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(ValueError, match="at most"):
        knn_xp.Index(np.broadcast_to(np.float32(0), (2**31, 1)))


def test_p_alone_chooses_the_norm():
    X, Q = [[3.0, 4.0]], [[0.0, 0.0]]
    found = knn_xp.kneighbors(X, 1, Q, p=1), knn_xp.Index(X, p=1).search(Q, 1)
    assert [each.distances.item() for each in found] == [7, 7] == [knn_xp.pairwise_distances(X, Q, p=1).item()] * 2


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda X: knn_xp.kneighbors(X, X, 2), "The order is"),
        (lambda X: knn_xp.Index(X).search(2), "If that is k"),
        (lambda X: knn_xp.Index(X, "precomputed"), "Only the estimators"),
        (lambda X: knn_xp.save("index.npz", knn_xp.Index(X)), r"save\(obj, path\)"),
        (lambda X: knn_xp.save(knn_xp.Index(X), "missing/index.npz"), "there is no folder"),
    ],
)
def test_a_slip_in_a_call_gets_a_hint(call, hint):
    with pytest.raises((TypeError, ValueError, FileNotFoundError), match=hint):
        call(np.eye(6))


def test_tools_see_the_parameters_of_an_index():
    assert list(inspect.signature(knn_xp.Index).parameters)[:3] == ["X", "metric", "algorithm"]
