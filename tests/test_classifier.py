import gzip
import tracemalloc
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest
import samples
import torch
from sklearn import neighbors
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import knn_xp
from knn_xp import KNeighborsClassifier

LINE = [[1.0], [2.0], [3.0], [4.0], [5.0]]


def test_height_and_weight(xp):
    X = [[160, 45], [165, 50], [155, 40], [170, 80], [180, 90], [175, 85]]
    model = KNeighborsClassifier(3, scale="standard", tie_break="nearest").fit(xp(X), xp([0, 0, 0, 1, 1, 1]))
    assert xp.host(model.predict(xp([[172, 75]]))).tolist() == [1]
    assert xp.host(model.classes_).tolist() == [0, 1]


@pytest.mark.parametrize(("scale", "expected"), [(None, "old"), ("standard", "young"), ("minmax", "young")])
def test_scaling_lets_age_count_beside_income(xp, scale, expected):
    X = [[22, 30_000], [25, 56_000], [27, 80_000], [60, 35_000], [63, 50_000], [66, 75_000]]
    model = KNeighborsClassifier(1, scale=scale).fit(xp(X), ["young"] * 3 + ["old"] * 3)
    assert model.predict(xp([[24, 50_500]])).tolist() == [expected]


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: 1 / (1 + d * d)])
@pytest.mark.parametrize("k", [1, 6, 21])
def test_votes_match_scikit_learn_where_nothing_ties(xp, rng, weights, k):
    X, Q, y = rng.standard_normal((300, 4)), rng.standard_normal((50, 4)), rng.integers(4, size=300) * 10
    theirs = neighbors.KNeighborsClassifier(k, weights=weights, algorithm="kd_tree").fit(X, y)
    ours = KNeighborsClassifier(k, weights=weights).fit(xp(X), xp(y))
    np.testing.assert_array_equal(xp.host(ours.predict(xp(Q))), theirs.predict(Q))
    np.testing.assert_allclose(xp.host(ours.predict_proba(xp(Q))), theirs.predict_proba(Q), atol=1e-14)
    np.testing.assert_array_equal(xp.host(ours.kneighbors(return_distance=False)), theirs.kneighbors()[1])
    assert ours.score(xp(X), xp(y), xp(y + 1)) == pytest.approx(theirs.score(X, y, y + 1))


@pytest.mark.parametrize(
    ("labels", "tie_break", "expected"),
    [("cabba", "smallest", "a"), ("cabba", "nearest", "a"), ("cbaab", "smallest", "a"), ("cbaab", "nearest", "b")],
)
def test_tied_votes(xp, labels, tie_break, expected):
    model = KNeighborsClassifier(5, tie_break=tie_break).fit(xp(LINE), list(labels))
    assert model.predict(xp([[0.0]])).tolist() == [expected]


def test_exact_matches_alone_vote(xp):
    model = KNeighborsClassifier(3, weights="distance").fit(xp([[0.0], [0.0], [9.0]]), xp([2, 6, 100]))
    assert xp.host(model.predict_proba(xp([[0.0]]))).tolist() == [[0.5, 0.5, 0]]


@pytest.mark.parametrize(
    ("weights", "message"),
    [(lambda d: d * 0, "zero weight"), (lambda d: -d, "negative"), (lambda d: d[:, :1], r"returned shape \(1, 1\)")],
)
def test_useless_weights_raise(xp, weights, message):
    model = KNeighborsClassifier(3, weights=weights).fit(xp(LINE), list("aabbc"))
    with pytest.raises(ValueError, match=message):
        model.predict(xp([[0.0]]))


@pytest.mark.parametrize(("wanted", "shares"), [("balanced", [0.5, 0.5]), ({"b": 12}, [0.25, 0.75])])
def test_class_weight(xp, wanted, shares):
    model = KNeighborsClassifier(5, class_weight=wanted).fit(xp(LINE), list("aaaab"))
    np.testing.assert_allclose(xp.host(model.predict_proba(xp([[0.0]]))), [shares])


@pytest.mark.parametrize("weights", ["distance", lambda d: np.exp(-d / d.mean())])
def test_batches_change_no_vote(rng, weights):
    X, Q = samples.draw("tenths", rng, 200, 900, 5)
    model = KNeighborsClassifier(7, weights=weights).fit(X, rng.integers(5, size=200))
    whole = model.predict(Q), model.predict_proba(Q)
    with knn_xp.config(working_memory=0.2):
        np.testing.assert_array_equal(model.predict(Q), whole[0])
        np.testing.assert_array_equal(model.predict_proba(Q), whole[1])


def test_predict_builds_no_table_of_classes(rng):
    X = rng.standard_normal((60_000, 3))
    model = KNeighborsClassifier(3, tie_break="nearest").fit(X, np.arange(60_000))
    model.predict(X[:2000])
    tracemalloc.start()
    predicted, peak = model.predict(X[:2000]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted == np.arange(2000)).all()
    assert peak < 2000 * 60_000


@pytest.mark.parametrize("scale", ["standard", "minmax"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", ["tenths", "one-hot", "column scales"])
def test_scale_is_a_weight_on_differences(xp, method, rng, kind, metric, scale):
    X, Q = samples.draw(kind, rng, 400, 30, 7)
    X, Q = X.astype(float), Q.astype(float)
    fractions, powers = np.frexp(1 / (X.std(axis=0) if scale == "standard" else np.ptp(X, axis=0)))
    centre = knn_xp.StandardScaler().fit(X).mean_ if scale == "standard" else X.min(axis=0)
    expected = oracle.search(
        X, 10, Q, metric, centre=centre, weights=np.ldexp(fractions.astype("f4").astype("f8"), powers)
    )
    model = KNeighborsClassifier(10, metric=metric, scale=scale).fit(xp(X), np.zeros(400))
    xp.compare(model.kneighbors(xp(Q)), expected, metric)


@pytest.mark.parametrize("scale", ["standard", "minmax"])
@pytest.mark.parametrize("size", [1e-12, 1e-200])
def test_constant_columns_do_not_count_and_tiny_ones_do(xp, rng, scale, size):
    X = rng.standard_normal((99, 2))

    def neighbours(rows):
        return xp.host(KNeighborsClassifier(scale=scale).fit(xp(rows), np.zeros(99)).kneighbors().indices)

    np.testing.assert_array_equal(neighbours(np.c_[X * [1, size], np.full(99, 0.1)]), neighbours(X))


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (["no", "no", "yes", "yes", "yes"], str),
        ([["no"], ["no"], ["yes"], ["yes"], ["yes"]], str),
        ([False, False, True, True, True], bool),
        (np.array([3, 3, 200, 200, 200], np.uint8), int),
        (np.array([-1.0, -1, 2, 2, 2])[:, None], float),
        (pd.Series(["b", "b", "a", "a", "a"], dtype="category"), str),
        (pd.Series(["b", "b", "a", "a", "a"], dtype="string"), str),
        (pd.Series([2**60, 2**60, 2**60 + 1, 1, 1], dtype="Int64"), int),
        (pd.Series([True, True, False, False, False], dtype="boolean"), bool),
        (pd.DataFrame({"y": pd.array([7, 7, 1, 1, 1], dtype="Int64")}), int),
        (pl.Series(["b", "b", "a", "a", "a"], dtype=pl.Categorical), str),
    ],
)
def test_labels_come_back_as_they_were(y, kind):
    model = KNeighborsClassifier(1).fit(LINE, y)
    predicted = model.predict(LINE).tolist()
    assert predicted == np.asarray(y, dtype=object).ravel().tolist()
    assert {type(label) for label in predicted} == {kind}
    assert model.score(LINE, y) == 1


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float32"])
def test_numeric_labels_keep_their_dtype_on_each_backend(xp, dtype):
    y = np.array([0, 1, 1, 0, 1], dtype)
    predicted = xp.host(KNeighborsClassifier(1).fit(xp(LINE), xp(y)).predict(xp(LINE)))
    np.testing.assert_array_equal(predicted, y, strict=True)


@pytest.mark.parametrize(
    ("params", "X", "y", "message"),
    [
        ({}, LINE, [0, 1], "X has 5 rows and y has 2"),
        ({}, LINE, None, "y is None"),
        ({}, LINE, np.zeros((5, 2, 1)), r"shape \(5, 2, 1\)"),
        ({}, LINE, [0, 1, np.nan, 1, 1], "missing label"),
        ({}, LINE, ["a", None, "b", "b", "b"], "missing label"),
        ({}, LINE, ["a", np.nan, "b", "b", "b"], "missing label"),
        ({}, LINE, pd.array([0, None, 1, 1, 1]), "missing label"),
        ({}, LINE, [1, "1", 2, 2, 2], r"types \['int', 'str'\]"),
        ({}, LINE, [0, 0.5, 1, 1, 1], "continuous"),
        ({"scale": "standard"}, [[np.nan]] * 5, [0] * 5, "NaN in row 0"),
        ({"scale": "robust"}, LINE, [0] * 5, "scale must be one of"),
        ({"tie_break": "random"}, LINE, [0] * 5, "tie_break must be one of"),
        ({"weights": "inverse"}, LINE, [0] * 5, "weights"),
        ({"n_neighbors": 0}, LINE, [0] * 5, "n_neighbors must be 1 or more"),
        ({"n_jobs": 0}, LINE, [0] * 5, "n_jobs"),
        ({"class_weight": {"x": 2}}, LINE, [0] * 5, r"names \['x'\]"),
    ],
)
def test_a_failed_fit_names_its_cause_and_keeps_the_earlier_fit(params, X, y, message):
    model = KNeighborsClassifier(1).fit(np.eye(2), ["a", "b"])
    before = model.get_params()
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y)
    assert model.set_params(**before).predict(np.eye(2)).tolist() == ["a", "b"]
    assert model.n_features_in_ == 2


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_checked_by_name(frame):
    age, income = [20, 60], [1, 2]
    model = KNeighborsClassifier(1).fit(frame({"age": age, "income": income}), [0, 1])
    assert model.feature_names_in_.tolist() == ["age", "income"]
    with pytest.raises(ValueError, match=r"\['income', 'age'\] of X are out of order"):
        model.predict(frame({"income": income, "age": age}))
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- pay.*missing:\n- income"):
        model.predict(frame({"age": age, "pay": income}))
    assert not hasattr(model.fit(np.eye(2), [0, 1]), "feature_names_in_")


def test_predict_before_fit():
    with pytest.raises(NotFittedError):
        KNeighborsClassifier().predict(LINE)


def test_in_a_pipeline_and_a_grid_search(rng):
    X = rng.standard_normal((120, 2))
    pipeline = make_pipeline(knn_xp.StandardScaler(), KNeighborsClassifier())
    grid = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 5]}, cv=3).fit(X * [1, 1e6], X[:, 0] > 0)
    assert grid.best_score_ > 0.9


def test_numpy_rows_with_tensor_labels():
    assert KNeighborsClassifier(1).fit(LINE, torch.arange(5)).predict(LINE).tolist() == [0, 1, 2, 3, 4]


FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist(xp):
    if xp.kernels != "numba" and not xp.on_gpu:
        pytest.skip("takes too long on the portable CPU kernels")

    def read(part):
        images, labels = (gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()) for name in FILES)
        return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784), np.frombuffer(labels, np.uint8, offset=8)

    (X, y), (Q, truth) = read("train"), read("t10k")
    assert (xp.host(KNeighborsClassifier(5).fit(xp(X), xp(y)).predict(xp(Q))) == truth).sum() == 8554


FILES = ("images-idx3", "labels-idx1")
