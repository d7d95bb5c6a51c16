"""Dask arrays, on Dask's local scheduler and on a cluster of processes."""

import os
import signal
import threading

import dask
import dask.array as da
import numpy as np
import oracle
import pytest
import samples
from distributed import Client, LocalCluster

import knn_xp

X, Q = samples.draw("tenths", np.random.default_rng(0), 700, 40, 5)
ROWS = ((300, 0, 2, 1, 397), (2, 3))


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    with dask.config.set(scheduler=request.getfixturevalue("cluster") if request.param == "cluster" else "threads"):
        yield


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_queries_or_both(scheduler, metric):
    rows, queries, expected = (
        da.from_array(X, ROWS),
        da.from_array(Q, ((25, 0, 15), -1)),
        oracle.search(X, 6, Q, metric),
    )
    for data, asked in ((rows, Q), (rows, queries), (X, queries)):
        found = knn_xp.kneighbors(data, 6, asked, metric=metric)
        assert isinstance(found.indices, type(asked))
        np.testing.assert_array_equal([np.asarray(side) for side in found], expected)
    own = knn_xp.Index(rows, metric).search(k=3)
    np.testing.assert_array_equal(own.indices.compute(), oracle.search(X, 3, None, metric)[1])


def test_masks_radii_growth_and_chunks_of_unknown_size(scheduler):
    rows, mask = da.from_array(X[:600], (250, -1)), np.arange(700) % 3 > 0
    index = knn_xp.Index(rows[rows[:, 0] >= 0])
    assert (index.add(X[600:])[0], len(index), isinstance(index, knn_xp.Index)) == (600, 700, True)
    np.testing.assert_array_equal(
        index.search(Q, 4, mask=mask).indices, np.flatnonzero(mask)[oracle.search(X[mask], 4, Q)[1]]
    )
    for ours, theirs in zip(index.search_radius(Q, 0.2), oracle.within(X, 0.2, Q), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert "3 shards" not in index.explain(Q, 4).why
    assert "4 shards" in index.explain(Q, 4).why


@pytest.mark.parametrize("scale", [None, "standard", "minmax"])
def test_the_classifier(scheduler, scale):
    y, stretch = np.array(list("abc"))[np.arange(700) % 3], [1, 2, 30, 4, 5]
    plain = knn_xp.KNeighborsClassifier(scale=scale, weights="distance").fit(X * stretch, y)
    model = knn_xp.KNeighborsClassifier(scale=scale, weights="distance").fit(
        da.from_array(X * stretch, ROWS), da.from_array(y, 100)
    )
    for each in (model, plain):
        np.testing.assert_array_equal(each.predict(da.from_array(Q, (15, -1))).compute(), plain.predict(Q))
    np.testing.assert_array_equal(model.predict_proba(Q), plain.predict_proba(Q))
    assert model.score(da.from_array(Q), y[:40]) == plain.score(Q, y[:40])


def test_cupy_chunks(xp):
    if xp.library != "cupy":
        pytest.skip("needs CuPy")
    rows, queries = (da.from_array(xp(side), (300, -1), asarray=False) for side in (X, Q))
    xp.compare(da.compute(*knn_xp.kneighbors(rows, 6, queries)), oracle.search(X, 6, Q))


def test_errors(tmp_path):
    index = knn_xp.Index(da.from_array(X, ROWS))
    for call, message in (
        (lambda: knn_xp.Index(da.from_array(np.full((4, 2), np.nan))), "NaN"),
        (lambda: index.search(Q, 701), "only 700 rows"),
        (lambda: index.search(da.from_array(Q[:, :2])), "2 features"),
        (lambda: index.remove(0), "mask"),
        (lambda: knn_xp.save(index, tmp_path / "index"), "Dask"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_killed_worker_loses_nothing(cluster, rng):
    rows = da.random.default_rng(0).standard_normal((240_000, 64), chunks=(60_000, -1), dtype=np.float32)
    queries = rng.standard_normal((3000, 64), dtype=np.float32)
    expected = knn_xp.kneighbors(rows.compute(scheduler="threads"), 5, queries)
    with cluster.as_current():
        index = knn_xp.Index(rows)
        np.testing.assert_array_equal(index.search(queries[:50], 5).indices, expected.indices[:50])
        killer = threading.Timer(0.05, os.kill, (min(cluster.run(os.getpid).values()), signal.SIGKILL))
        killer.start()
        for _ in range(2):
            np.testing.assert_array_equal(index.search(queries, 5), expected)
        killer.join()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_row_is_as_far_from_itself_as_in_memory(rng, metric):
    X = rng.random((40, 3))
    graphs = [
        knn_xp.kneighbors_graph(rows, 2, mode="distance", metric=metric, include_self=True).toarray()
        for rows in (X, da.from_array(X, chunks=(15, 3)))
    ]
    np.testing.assert_array_equal(*graphs)


def test_a_lazy_search_keeps_the_mask_that_it_was_given(rng):
    X, mask = rng.random((40, 3)), np.arange(40) < 20
    found = knn_xp.Index(X).search(da.from_array(X), 1, mask=mask)
    mask[:] = ~mask
    assert found.indices.compute().max() < 20


def test_an_error_names_the_chunk():
    with pytest.raises(ValueError, match=r"chunk 1 .* NaN in row 2"):
        knn_xp.Index(da.from_array(np.where(np.arange(8) == 6, np.nan, 1.0)[:, None], chunks=(4, 1)))
