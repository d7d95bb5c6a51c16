"""Inputs that trip other kNN libraries."""

import tracemalloc

import numpy as np
import oracle
import pytest
import torch

import knn_xp


@pytest.mark.parametrize("copies", [1, 2000])
@pytest.mark.parametrize("columns", [1, 128])
@pytest.mark.parametrize(("offset", "dtype"), [(30000, np.float32), (1.7e9, np.float64)])
def test_rows_far_from_the_origin(xp, offset, dtype, columns, copies):
    X, Q = np.zeros((4, columns), dtype), np.zeros((copies, columns), dtype)
    X[:, 0], Q[:, 0] = offset + np.array([0, 3, 7, 12]), offset + 8
    distances, indices = map(xp.host, knn_xp.kneighbors(xp(X), 4, xp(Q)))
    assert (indices == [2, 3, 1, 0]).all()
    assert (distances == [1, 4, 5, 8]).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_self_distances_are_zero_beside_an_outlier(xp, method, rng, metric):
    X = rng.standard_normal((501, 24), dtype=np.float32)
    X[77] *= 1000
    distances, indices = xp.check(X, 2, X, metric)
    assert (distances[:, 0] == 0).all()
    assert (indices[:, 0] == np.arange(501)).all()


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_torch_settings_change_nothing_and_stay(xp, method, rng, precision):
    if xp.library != "torch":
        pytest.skip("these settings are torch's")
    units = rng.standard_normal((4, 64))[rng.integers(4, size=600)] / 8 + 1e-4 * rng.standard_normal((600, 64)) / 8
    halves = (400 + rng.standard_normal((600, 64))).astype(np.float16)
    torch.set_float32_matmul_precision(precision)
    try:
        with torch.autocast(xp.device):
            for X in (units.astype(np.float32), halves, rng.standard_normal((600, 64), dtype=np.float32)):
                xp.check(X, 5, X[:80])
            assert torch.is_autocast_enabled(xp.device)
        assert torch.get_float32_matmul_precision() == precision
    finally:
        torch.set_float32_matmul_precision("highest")


def test_bytes_do_not_wrap(xp):
    distances, _ = xp.check(np.array([[5], [250]], np.uint8), 2, np.zeros((1, 1), np.uint8))
    assert distances.tolist() == [[5, 250]]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_integers_to_their_limits(xp, method, rng, dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    X = rng.integers(low, high, size=(150, 21), dtype=dtype, endpoint=True)
    xp.check(X, 3, X[:20])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision(xp, method, rng, dtype):
    if xp.library == "strict" or (dtype == "bfloat16" and xp.library != "torch"):
        pytest.skip(f"{xp.library} has no {dtype}")
    values = torch.from_numpy(rng.standard_normal((200, 21)) * 10.0 ** rng.uniform(-8, 4, (200, 1)))
    values = values.to(getattr(torch, dtype))
    X = values.to(xp.device) if dtype == "bfloat16" else xp(values.numpy())
    xp.compare(knn_xp.Index(X).search(k=3), oracle.search(values.double().numpy(), 3))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(("size", "dtype"), [(1e25, "f4"), (1e-25, "f4"), (1e-40, "f4"), (1e140, "f8"), (1e-140, "f8")])
def test_extreme_magnitudes(xp, method, rng, size, dtype, metric):
    X = (rng.standard_normal((300, 7)) * size).astype(dtype)
    distances, _ = xp.check(X[:280], 4, X[280:], metric)
    assert (distances > 0).all()


def test_cosine_of_rows_whose_squares_underflow(xp, method, rng):
    X = rng.standard_normal((200, 7)) * 10.0 ** rng.uniform(-300, 140, (200, 1))
    xp.check(X, 4, X[:30], "cosine")


@pytest.mark.parametrize("size", [1, 1e25, 1e-25])
def test_high_minkowski_powers(xp, size):
    X = np.array([[70, 0], [50, 20], [0, 0], [49, 49.9]]) * size
    with knn_xp.config(kernels="portable"):
        distances, indices = map(xp.host, knn_xp.kneighbors(xp(X), 4, xp([[0.0, 0.0]]), metric="minkowski", p=60))
    assert indices.tolist() == [[2, 1, 3, 0]]
    np.testing.assert_allclose(distances[0] / size, [0, 50, (49.0**60 + 49.9**60) ** (1 / 60), 70], rtol=1e-13)


def test_ties_go_to_the_lowest_index(xp, method):
    lattice = np.argwhere(np.ones((9, 9)))
    assert xp.check(lattice, 6)[1][40].tolist() == [31, 39, 41, 49, 30, 32]
    ring = np.array([[1, 2], [2, 1], [-1, 2], [-2, 1], [1, -2], [2, -1], [-1, -2], [-2, -1]])
    for k in (1, 3, 6):
        assert xp.check(ring, k, [[0, 0]])[1].tolist() == [list(range(k))]


def test_identical_rows_are_never_their_own_neighbours(xp, method):
    distances, indices = xp.check(np.ones((6, 3)), 2)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]
    assert (distances == 0).all()


@pytest.mark.uninterpreted
def test_many_rows_with_seven_values(xp, rng):
    n = 300_000 if xp.library == "numpy" else 20_000
    values = rng.integers(7, size=n)
    distances, indices = map(xp.host, knn_xp.kneighbors(xp(values[:, None] * [1.0, 0.5]), 3))
    firsts = np.array([np.flatnonzero(values == value)[:4] for value in range(7)])[values]
    others = np.argsort(firsts == np.arange(n)[:, None], axis=1, kind="stable")[:, :3]
    np.testing.assert_array_equal(indices, np.take_along_axis(firsts, others, axis=1))
    assert (distances == 0).all()


def test_no_queries(xp, method):
    distances, indices = xp.check(np.eye(40), 3, np.empty((0, 40)))
    assert distances.shape == indices.shape == (0, 3)


def test_cosine_with_zero_rows(xp, method, rng):
    X = rng.standard_normal((200, 5))
    X[3] = 0
    distances, indices = xp.check(X, 200, X[:5], "cosine")
    assert (distances[indices == 3] == 1).all()
    assert (distances[3] == 1).all()
    assert 3 not in xp.check(X, 5, X[4:], "cosine")[1]


def _peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernels", ["portable", "numba"])
@pytest.mark.parametrize(
    ("n", "m", "d", "k", "spread"),
    [(8, 200_000, 512, 1, 256), (50_000, 3000, 16, 10, 256), (50_000, 1000, 8, 10, 2), (20_000, 200, 8, 2000, 256)],
)
def test_scratch_stays_within_the_budget(rng, kernels, n, m, d, k, spread):
    X, Q = (rng.integers(spread, size=(rows, d), dtype=np.uint8) for rows in (n, m))
    with knn_xp.config(kernels=kernels, working_memory=16):
        index = knn_xp.Index(X)
        index.search(Q[:200], k)
        found, peak = _peak(lambda: index.search(Q, k))
    assert peak <= 16 * 2**20 + 16 * m * k
    np.testing.assert_array_equal(found.indices[-3:], oracle.search(X, k, Q[-3:])[1])


@pytest.mark.large
@pytest.mark.uninterpreted
def test_more_than_2_to_the_31_values(xp, rng):
    X = np.zeros((2**22 + 5, 512), np.uint8)
    X[:, :8] = rng.integers(256, size=(len(X), 8), dtype=np.uint8)
    X[-5:] = rng.integers(256, size=(5, 512))
    distances, indices = map(xp.host, knn_xp.kneighbors(xp(X), 1, xp(X[-5:])))
    assert indices[:, 0].tolist() == list(range(len(X) - 5, len(X)))
    assert (distances == 0).all()


@pytest.mark.large
@pytest.mark.uninterpreted
def test_more_than_2_to_the_31_pairs(xp, rng):
    X = rng.standard_normal((70_000, 8), dtype=np.float32)
    indices = xp.host(knn_xp.kneighbors(xp(X), 3, xp(X[:33_000])).indices)
    np.testing.assert_array_equal(indices[-20:], oracle.search(X, 3, X[32_980:33_000])[1])
