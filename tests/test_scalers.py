import math

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing

import knn_xp


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-2, 5), "clip": True}),
    ],
)
def test_scalers_match_scikit_learn(xp, rng, name, params):
    X, Q = np.split(np.c_[rng.standard_normal((160, 3)) * [1, 50, 1e-3] + 7, np.full(160, 0.1)], [100])
    ours, theirs = getattr(knn_xp, name)(**params).fit(xp(X)), getattr(preprocessing, name)(**params).fit(X)
    scaled = theirs.transform(Q)
    np.testing.assert_allclose(xp.host(ours.transform(xp(Q))), scaled, atol=1e-10)
    np.testing.assert_allclose(xp.host(ours.inverse_transform(xp(scaled))), theirs.inverse_transform(scaled))
    for attribute, value in vars(theirs).items():
        if isinstance(value, np.ndarray):
            np.testing.assert_allclose(xp.host(getattr(ours, attribute)), value, atol=1e-15)


def test_statistics_of_float32_far_from_zero(xp, rng):
    X = (1e6 + rng.standard_normal((70_001, 3))).astype(np.float32)
    means = [math.fsum(column) / len(X) for column in X.T.astype(float)]
    variances = [
        math.fsum((column - mean) ** 2) / len(X) for column, mean in zip(X.T.astype(float), means, strict=True)
    ]
    scaler = knn_xp.StandardScaler().fit(xp(X))
    np.testing.assert_allclose(xp.host(scaler.mean_), means, rtol=3e-16)
    np.testing.assert_allclose(xp.host(scaler.var_), variances, rtol=1e-14)
    assert xp.host(scaler.transform(xp(X[:5]))).dtype == np.float32


def test_statistics_have_the_same_bits_everywhere(xp, rng):
    X = rng.lognormal(size=(5001, 40))
    np.testing.assert_array_equal(xp.host(knn_xp.StandardScaler().fit(xp(X)).var_), knn_xp.StandardScaler().fit(X).var_)


@pytest.mark.parametrize("scaler", [knn_xp.StandardScaler, knn_xp.MinMaxScaler])
def test_constant_columns_become_zero(xp, scaler):
    X = np.c_[np.full(7, 0.1), [0.1 + 0.2] + [0.3] * 6]
    assert np.abs(xp.host(scaler().fit_transform(xp(X)))).max() < 1e-15


def test_frames_keep_their_names():
    frame = pd.DataFrame({"a": [1, 3], "b": [0.0, 2.0]})
    scaler = knn_xp.MinMaxScaler().set_output(transform="pandas").fit(frame)
    pd.testing.assert_frame_equal(scaler.transform(frame), pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 1.0]}))
    with pytest.raises(ValueError, match="out of order"):
        scaler.transform(frame[["b", "a"]])


def test_a_bad_range_is_refused():
    with pytest.raises(ValueError, match="feature_range"):
        knn_xp.MinMaxScaler((1, 1)).fit([[0.0]])
