import numpy as np
import oracle
import pytest
import samples

import knn_xp


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", ["gaussian", "offset", "row scales", "copies", "clusters", "zero rows", "outliers"])
@pytest.mark.parametrize("memory", [1, 512])
def test_each_entry_is_within_the_tolerance(xp, rng, kind, metric, memory):
    Y, X = samples.draw(kind, rng, 700, 40, 12)
    with knn_xp.config(working_memory=memory):
        table = xp.host(knn_xp.pairwise_distances(xp(X), xp(Y), metric))
    expected = [oracle.keys_and_distances(Y.astype(float), x.astype(float), metric)[1] for x in X]
    np.testing.assert_allclose(table, expected, rtol=1e-10, atol=4e-16 * (metric == "cosine"))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_self_distances_are_zero(xp, rng, metric):
    X = 1000 + rng.standard_normal((300, 20), dtype=np.float32)
    table = xp.host(knn_xp.pairwise_distances(xp(X), metric=metric))
    np.testing.assert_array_equal(table == 0, np.eye(300))


def test_no_rows(xp):
    assert knn_xp.pairwise_distances(xp(np.empty((0, 2))), xp(np.eye(2))).shape == (0, 2)
