"""However rows are added, removed, masked or streamed, the answer is that of one fresh index."""

import copy
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import array_api_strict as strict
import numpy as np
import oracle
import pytest
import samples

import knn_xp
from knn_xp.arrays import kind_of
from knn_xp.search import index as indexes
from knn_xp.search import parts


def _expect(X, ids, k, Q=None, metric="euclidean"):
    distances, places = oracle.search(X[ids], k, Q, metric)
    return distances, ids[places]


@pytest.mark.uninterpreted
@pytest.mark.parametrize("seed", range(12))
def test_random_histories(xp, method, monkeypatch, seed):
    monkeypatch.setattr(parts, "_SMALL", 64)
    rng = np.random.default_rng(seed)
    X, Q = samples.draw(rng.choice(["gaussian", "tenths", "copies", "outliers"]), rng, 4000, 5, 4)
    metric, algorithm = ["euclidean", "cosine", "manhattan"][seed % 3], ["brute", "kd_tree"][seed % 2]
    index, live, issued = knn_xp.Index(xp(X[:900]), metric, algorithm), np.arange(900), 900
    for _ in range(9):
        count = int(np.exp(rng.uniform(0, 5.8)))
        if rng.random() < 0.5:
            new = xp.host(index.add(xp(X[issued : issued + count])))
            assert new.tolist() == list(range(issued, issued + count))
            issued += count
            live = np.append(live, new)
        elif count < len(live) - 50:
            gone = rng.choice(live, count) if rng.random() < 0.5 else _expect(X, live, count, Q[:1], metric)[1][0]
            index.remove(xp(gone))
            live = np.setdiff1d(live, gone)
        xp.compare(index.search(xp(Q), 4), _expect(X, live, 4, Q, metric), metric)
        mask = rng.random(issued) < rng.choice([0.3, 0.95])
        xp.compare(index.search(xp(Q), 2, mask=xp(mask)), _expect(X, live[mask[live]], 2, Q, metric), metric)
    assert (len(index), xp.host(index.ids).tolist()) == (len(live), live.tolist())
    for each in (index, pickle.loads(pickle.dumps(index))):
        xp.compare(each.search(k=2), _expect(X, live, 2, None, metric), metric)
    radius = _expect(X, live, 9, Q, metric)[0][:, -1]
    np.testing.assert_array_equal(
        xp.host(index.search_radius(xp(Q), radius).indices), live[oracle.within(X[live], radius, Q, metric)[1]]
    )


def test_rows_of_another_type_and_range(xp, screened, rng):
    small, far = rng.integers(9, size=(40, 3), dtype=np.uint8), 1e9 + rng.standard_normal((40, 3))
    index = knn_xp.Index(xp(small))
    index.add(xp(far))
    xp.compare(index.search(k=3), oracle.search(np.vstack([small, far]), 3))


def test_an_index_can_be_emptied_and_filled_again(xp):
    index = knn_xp.Index(xp(np.eye(3)))
    index.remove(range(3))
    assert index.shape == (0, 3)
    assert xp.host(index.search_radius(xp(np.eye(3)), 9, count_only=True)).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="only 0 rows"):
        index.search(xp(np.eye(3)), 1)
    assert xp.host(index.add(xp(np.eye(3)))).tolist() == [3, 4, 5]
    assert xp.host(index.search(xp(np.eye(3)), 1).indices).tolist() == [[3], [4], [5]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add([[1, 2, np.nan]]), "NaN"),
        (lambda index: index.add([[1, 2]]), "2 features"),
        (lambda index: index.remove([1, 0]), "id 0 was removed already"),
        (lambda index: index.remove([1, 9]), "id 9 is not among 0 to 8"),
        (lambda index: index.remove([-1]), "id -1"),
        (lambda index: index.remove([True, False]), "must be integers"),
        (lambda index: index.search(k=1, mask=[True] * 8), "each of the 9 ids"),
        (lambda index: index.search([[0, 0, 0]], 2, mask=[True, True] + [False] * 7), "only 1 rows"),
    ],
)
def test_a_failure_changes_nothing(rng, change, message):
    X = rng.standard_normal((9, 3))
    index = knn_xp.Index(X)
    index.remove(0)
    with pytest.raises((TypeError, ValueError), match=message):
        change(index)
    np.testing.assert_array_equal(index.search(k=7), _expect(X, np.arange(1, 9), 7))


def test_added_rows_are_copied_and_copies_part_ways():
    index, rows = knn_xp.Index(np.zeros((40_000, 1))), np.array([[5.0], [7.0]])
    index.add(rows)
    rows[:] = 0
    twin = copy.copy(index)
    twin.remove(40_000)
    index.remove(40_001)
    assert [each.search([[6.0]], 1).indices.item() for each in (index, twin)] == [40_000, 40_001]


def test_each_row_is_copied_a_few_times(monkeypatch):
    copied, stack = [], parts.ops.stack_rows
    monkeypatch.setattr(parts.ops, "stack_rows", lambda blocks: copied.append(sum(map(len, blocks))) or stack(blocks))
    index = knn_xp.Index(np.zeros((100_000, 64), np.uint8))
    for _ in range(300):
        index.remove(index.add(np.ones((100, 64), np.uint8))[:10])
    assert sum(copied) < 15 * 30_000
    assert len(index._snapshot.parts) < 8


def test_a_search_sees_a_change_whole_or_not_at_all(rng):
    index, done = knn_xp.Index(10 + rng.random((30_000, 2))), threading.Event()

    def watch():
        seen = set()
        while not done.is_set():
            seen.add(int((index.search([[0, 0]], 8).distances < 5).sum()))
        return seen

    with ThreadPoolExecutor(2) as pool:
        watchers = [pool.submit(watch) for _ in range(2)]
        for _ in range(150):
            index.remove(index.add(rng.random((5, 2))))
        done.set()
    assert set.union(*(watcher.result() for watcher in watchers)) <= {0, 5}


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("d", [3, 64])
def test_a_memory_map_goes_by_in_blocks(rng, tmp_path, d, order):
    X, Q = samples.draw("gaussian", rng, 4_000_000 // d, 20, d)
    np.save(tmp_path / "rows.npy", np.asarray(X, order=order))
    live = np.arange(1, len(X))
    with knn_xp.config(working_memory=4):
        knn_xp.Index(np.load(tmp_path / "rows.npy", mmap_mode="r")).search(Q, 3)
        tracemalloc.start()
        index = knn_xp.Index(np.load(tmp_path / "rows.npy", mmap_mode="r"))
        found = index.search(Q, 3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "in blocks" in index.explain(Q, 3).why
        assert peak < 4 * 2**20
        np.testing.assert_array_equal(found, oracle.search(X, 3, Q))
        index.remove(0)
        expected = _expect(X, live, 3, X[:2])
        np.testing.assert_array_equal(index.search(X[:2], 3), expected)
        np.testing.assert_array_equal(index.search_radius(X[:2], expected[0][:, -1]).indices, expected[1].ravel())


@pytest.mark.parametrize("free", [1 << 30, 0])
def test_host_rows_on_another_device(monkeypatch, rng, free):
    device = kind_of(strict.zeros(1, device=strict.Device("device1")))
    monkeypatch.setattr(indexes, "kind_on", lambda *args: device)
    monkeypatch.setattr(type(device), "free_memory", lambda kind: free)
    _check_on_device(rng, streamed=not free)


def test_host_rows_on_a_gpu(xp, monkeypatch, rng):
    if not xp.on_gpu:
        pytest.skip("needs a GPU")
    _check_on_device(rng, streamed=False)
    monkeypatch.setattr(knn_xp.arrays.Kind, "free_memory", lambda kind: 0)
    _check_on_device(rng, streamed=True)


def _check_on_device(rng, streamed):
    X, Q = samples.draw("gaussian", rng, 6000, 20, 20)
    with knn_xp.config(working_memory=1):
        index = knn_xp.Index(X[:5000], device="cuda")
        index.add(X[5000:])
        index.remove([0, 5999])
        assert ("in blocks" in index.explain(Q, 3).why) == streamed
        found, expected = index.search(Q, 3), _expect(X, np.arange(1, 5999), 3, Q)
        assert isinstance(found.indices, np.ndarray)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(index.search_radius(Q, expected[0][:, -1]).indices, expected[1].ravel())
        np.testing.assert_array_equal(index.ids, np.arange(1, 5999))


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "finds such a GPU"), ("gpu", "device must be")])
def test_a_device_that_is_not_there(device, message):
    with pytest.raises(ValueError, match=message):
        knn_xp.Index(np.eye(3), device=device)
