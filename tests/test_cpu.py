"""The loops that only the CPU's kernels have, each against plain NumPy."""

import pickle

import numpy as np
import oracle
import pytest
import samples
import torch
from forcing import preferring

import knn_xp
from knn_xp.kernels import cpu, portable
from knn_xp.kernels.protocol import Pairs
from knn_xp.metrics import make_metric
from knn_xp.search import history

SKIMMED = ("euclidean", "manhattan", "chebyshev", "cosine", "inner_product")


def _nearest(fill, metric, X, Q, k):
    keys, ids = np.empty((len(Q), k)), np.empty((len(Q), k), np.int64)
    fill(metric, Q, X, keys, ids)
    return keys, ids


def _assert_nearest(fill, metric, X, Q, k):
    with np.errstate(all="ignore"):
        table = portable.block_keys(metric, Q, X, 1 << 20)
    keys, ids = _nearest(fill, metric, X, Q, k)
    np.testing.assert_array_equal(ids, np.argsort(table, axis=1, kind="stable")[:, :k])
    np.testing.assert_array_equal(keys, np.take_along_axis(table, ids, 1))


@pytest.mark.parametrize("width", [1, 15, 32, 33, 200, 3000])
@pytest.mark.parametrize("values", [1, 3, 10**9])
def test_pairs_come_in_the_order_of_keys_and_then_ids(rng, width, values):
    keys = rng.integers(values, size=(20, width)) / 7 - 0.2
    keys[::3] = np.sort(keys[::3])[:, ::-1]
    keys[1, ::2] = np.inf
    ids = rng.permuted(np.tile(np.arange(width) * 700_000, (20, 1)), axis=1)
    order = np.lexsort((ids, keys))
    for k in {1, width // 2 + 1, width}:
        found = cpu.first_pairs(keys.copy(), ids.copy(), k)
        np.testing.assert_array_equal(found, [np.take_along_axis(side, order[:, :k], 1) for side in (keys, ids)])


def test_ordering_ends_on_pairs_that_repeat():
    keys, ids = cpu.first_pairs(np.tile([np.nan, 1.0], (1, 100)), np.zeros((1, 200), np.int64), 150)
    assert (keys[0, 0], keys[0, -1], ids.max()) == (-np.inf, 1, 0)


@pytest.mark.parametrize("name", [*SKIMMED, "correlation", "hamming", "canberra", "braycurtis", "nan_euclidean"])
@pytest.mark.parametrize("d", [1, 2, 9, 17, 47, 129])
def test_a_scan_has_numpys_bits_in_either_layout(rng, name, d):
    plain = make_metric(name)
    for metric in (plain, plain.scaled(rng.random(d), rng.random(d))):
        for kind, queries, k in (("column scales", 1, 3), ("tenths", 21, 150)):
            X, Q = samples.draw(kind, rng, 700, queries, d)
            X[5] *= 1e-140
            _assert_nearest(cpu.block_nearest, metric, X[::-1], Q, k)


def _hard_to_round(rng, kind, d):
    """Rows whose order float32 gets wrong."""
    if kind == "one sum in many orders":  # the keys differ only by their rounding
        row = np.exp(rng.normal(size=d)).astype(np.float32)
        return rng.permuted(np.tile(row, (600, 1)), axis=1), np.full((70, d), 0.3, np.float32)
    if kind == "between two floats":  # conversion moves rows and queries by as much as they lie apart
        return np.split(1 + rng.uniform(-2, 2, size=(609, d)) * 2.0**-23, [600])
    factors = {"tiny": 1e-22, "tinier": 1e-43, "huge": 1e19, "at the edge": 1e38, "too huge": 1e60}
    factor = factors.get(kind) or 10.0 ** rng.choice([-60, -22, -10, 0, 18, 38, 60], size=(609, 1))
    return np.split(rng.normal(size=(609, d)) * factor, [600])


@pytest.mark.parametrize("name", SKIMMED)
@pytest.mark.parametrize("d", [3, 40, 300])
@pytest.mark.parametrize(
    "kind",
    ["one sum in many orders", "between two floats", "tiny", "tinier", "huge", "at the edge", "too huge", "mixed"],
)
def test_a_skim_loses_no_row_to_rounding(rng, name, d, kind):
    X, Q = _hard_to_round(rng, kind, d)
    for k in (1, 10, 200):  # with the last, wide rows are refined together
        _assert_nearest(cpu.skim_nearest, make_metric(name), X, Q, k)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e200])
@pytest.mark.parametrize("metric", SKIMMED)
@pytest.mark.parametrize("method", ["skim", "screen", "direct"])
def test_a_search_that_puts_off_the_check_still_refuses_bad_rows(rng, value, metric, method):
    X = rng.random((9000, 64))
    X[8765, 43] = value
    with knn_xp.config(kernels="numba"), preferring(method), pytest.raises(ValueError, match="row 8765, column 43"):
        knn_xp.kneighbors(X, 3, X[:2], metric=metric)


def test_a_search_that_puts_off_the_check_still_refuses_tiny_rows(rng):
    X = rng.random((9000, 64)) * 1e-170
    with knn_xp.config(kernels="numba"), preferring("skim"), pytest.raises(ValueError, match="too small"):
        knn_xp.kneighbors(X, 3, X[:2])


@pytest.mark.parametrize("dtype", ["u1", "?", "i2", "f2", "f4", "i4", "f8"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("d", [1, 7, 8, 21])
def test_a_sift_copies_rows_and_sees_any_value_that_is_not_finite(rng, dtype, order, d):
    X = np.asarray(rng.random((333, d)) * 99, dtype, order)
    for span in (slice(0, 333), slice(5, 134), slice(330, 333)):
        out = np.zeros((span.stop - span.start + 2, d), dtype)
        assert cpu.sift(X, span, out[1:-1]) or X[span].nbytes < 64
        np.testing.assert_array_equal(out, np.pad(X[span], ((1, 1), (0, 0))))
        for row, column, value in ((span.start, 0, np.nan), (span.stop - 1, d - 1, -np.inf)) * (dtype[0] == "f"):
            bad = X.copy("K")
            bad[row, column] = value
            assert not cpu.sift(bad, span, out[1:-1])


@pytest.mark.parametrize("d", [1, 20])
def test_hashing_keeps_each_rows_first_copies(rng, d):
    groups = rng.integers(50, size=4000)
    X, ids = rng.normal(size=(50, d))[groups], np.arange(0, 4000, 2)
    firsts = np.sort(np.concatenate([ids[groups[ids] == group][:7] for group in range(50)]))
    np.testing.assert_array_equal(cpu.first_copies(X, ids, 7), firsts)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", ["gaussian", "tenths", "outliers", "clusters", "zero rows"])
def test_queries_that_walk_singly(rng, metric, kind):
    X, Q = samples.draw(kind, rng, 3000, 60, 3)
    with knn_xp.config(kernels="numba"):
        found = knn_xp.kneighbors(X, 170, Q, metric=metric, algorithm="kd_tree")
    np.testing.assert_array_equal(found.indices, oracle.search(X, 170, Q, metric)[1])


@pytest.mark.parametrize(("is_cached", "patience"), [(True, history.LARGE), (False, history.LONG)])
def test_small_jobs_wait_for_kernels_only_once_they_have_lost_enough(monkeypatch, rng, is_cached, patience):
    past = history.History()
    for module in ("plan", "route", "index", "glance"):
        monkeypatch.setattr(f"knn_xp.search.{module}.HISTORY", past)
    monkeypatch.setattr(cpu, "is_cached", lambda method: is_cached)
    index, Q = knn_xp.Index(rng.random((200, 4))), rng.random((3, 4))
    expected = index.search(Q)
    assert 0 < past.lost < patience
    past.lost = patience - 1
    assert index.explain(Q).kernel == "portable"
    index.search(Q)
    assert index.explain(Q).kernel == "numba"
    for _ in range(2):
        np.testing.assert_array_equal(index.search(Q), expected)
    assert "too small for codes" in index.explain(Q).why


LAYOUTS = {
    "columns": np.asfortranarray,
    "swapped bytes": lambda X: X.astype(X.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", [*LAYOUTS, "every other column", "columns reversed"])
@pytest.mark.parametrize("kernels", ["portable", "numba"])
def test_a_small_memory_map_in_any_layout(rng, tmp_path, layout, kernels):
    np.save(tmp_path / "rows.npy", LAYOUTS.get(layout, np.asarray)(rng.random((3000, 20))))
    step = {"every other column": 2, "columns reversed": -1}.get(layout, 1)
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")[:, ::step]
    Q = rng.random((5, X.shape[1]))
    with knn_xp.config(kernels=kernels):
        index = knn_xp.Index(X)
        for found in (index.search(Q), pickle.loads(pickle.dumps(index)).search(Q), knn_xp.kneighbors(X, 5, Q)):
            np.testing.assert_array_equal(found, oracle.search(X, 5, Q))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_half_floats_that_are_not_finite_stay_so(dtype, value):
    X = torch.ones(9000, 64, dtype=dtype)
    X[777, 3] = value
    with knn_xp.config(kernels="numba"), preferring("skim"):
        with pytest.raises(ValueError, match="row 777, column 3"):
            knn_xp.kneighbors(X, 3, X[:1])
        rows = torch.tensor([[1, 1], [0, np.nan], [5, 5]], dtype=dtype)
        assert knn_xp.kneighbors(rows, 3, [[0, 0]], metric="nan_euclidean").indices.tolist() == [[1, 0, 2]]


def test_pairs_keep_ids_past_31_bits():
    chunk = Pairs(np.array([0, 0, 0]), np.array([2**31 + 5, 7, 2**40]), np.array([1.0, 2.0, 0.0]))
    assert cpu.sort_pairs([chunk], 1)[0].ids.tolist() == [2**40, 2**31 + 5, 7]


def test_one_job_means_one_thread(monkeypatch, rng):
    X = np.asfortranarray(rng.random((20_000, 64)))
    monkeypatch.setattr("knn_xp.threads._shared.pool", None)
    with knn_xp.config(kernels="numba"), preferring("screen"):
        found = knn_xp.NearestNeighbors(n_jobs=1, metric="inner_product").fit(X).kneighbors(X[:9000].copy("F"))
    np.testing.assert_array_equal(found.indices[:3], oracle.search(X, 5, X[:3], "inner_product")[1])


def test_explaining_leaves_the_plan_as_it_is(rng):
    index, Q = knn_xp.Index(rng.random((24_000, 32))), rng.random((4, 32))
    with knn_xp.config(kernels="numba"):
        knn_xp.kneighbors(rng.random((24_000, 32)), 5, Q)
        assert index.explain(Q) == index.explain(Q)


def test_a_few_crowded_queries_skim_rather_than_encode_again(monkeypatch, rng):
    monkeypatch.setattr("knn_xp.search.widen._MANY_VALUES", 0)
    calls, skim = [], cpu.skim_nearest
    monkeypatch.setattr(cpu, "skim_nearest", lambda *args: calls.append(1) or skim(*args))
    X, Q = samples.draw("clusters", rng, 8000, 40, 20)
    with knn_xp.config(kernels="numba"), preferring("screen"):
        np.testing.assert_array_equal(knn_xp.Index(X).search(Q), oracle.search(X, 5, Q))
    assert calls
