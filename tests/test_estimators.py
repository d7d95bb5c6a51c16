"""The estimators beside scikit-learn's, on data without ties."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn import neighbors
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import knn_xp

NAMES = [name for name in knn_xp.__all__ if hasattr(getattr(knn_xp, name), "fit")]
X, Q = np.split(np.random.default_rng(0).standard_normal((150, 3)), [120])
CLASSES, NUMBERS = (X[:, 0] > 0) + 2 * (X[:, 1] > 0.5), X @ [[1, 0], [2, 1], [0, 3]]


def _expected_failures(model):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "weights multiply votes, which differs from repeating rows")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([getattr(knn_xp, name)() for name in NAMES], expected_failed_checks=_expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_column_names_are_checked(name):
    check_dataframe_column_names_consistency(name, getattr(knn_xp, name)(**{"radius": 9} if "Radius" in name else {}))


@pytest.mark.parametrize("name", [name for name in NAMES if hasattr(neighbors, name)])
def test_the_parameters_are_scikit_learns(name):
    assert getattr(neighbors, name)().get_params().items() <= getattr(knn_xp, name)().get_params().items()


@pytest.mark.uninterpreted
@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(
    "name", ["KNeighborsClassifier", "KNeighborsRegressor", "RadiusNeighborsClassifier", "RadiusNeighborsRegressor"]
)
def test_predictions(xp, name, outputs, weights):
    y = np.stack([CLASSES, CLASSES % 2], axis=1) if "Classifier" in name else NUMBERS
    y, params = y[:, 0] if outputs == 1 else y, {"weights": weights} | ({"radius": 2} if "Radius" in name else {})
    ours, theirs = getattr(knn_xp, name)(**params).fit(xp(X), xp(y)), getattr(neighbors, name)(**params).fit(X, y)
    for queries in (Q, None):
        asked = None if queries is None else xp(queries)
        np.testing.assert_allclose(xp.host(ours.predict(asked)), theirs.predict(queries), rtol=1e-12)
    if outputs == 1 or "Regressor" in name:  # scikit-learn scores no more than one output of classes
        assert ours.score(xp(X[:30] + 0.1), xp(y[:30])) == pytest.approx(theirs.score(X[:30] + 0.1, y[:30]))
    if "Classifier" in name:
        pairs = [(ours.predict_proba(xp(Q)), theirs.predict_proba(Q))]
        for mine, other in pairs if outputs == 1 else zip(*pairs[0], strict=True):
            np.testing.assert_allclose(xp.host(mine), other, rtol=1e-12)


@pytest.mark.uninterpreted
def test_local_outlier_factor(xp):
    ours, theirs = (side.LocalOutlierFactor(7, novelty=True, contamination=0.1) for side in (knn_xp, neighbors))
    ours, theirs = pickle.loads(pickle.dumps(ours.fit(xp(X)))), theirs.fit(X)
    np.testing.assert_allclose(xp.host(ours.negative_outlier_factor_), theirs.negative_outlier_factor_)
    np.testing.assert_allclose(xp.host(ours.decision_function(xp(Q))), theirs.decision_function(Q))
    np.testing.assert_array_equal(xp.host(ours.predict(xp(Q))), theirs.predict(Q))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize(("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.6)])
def test_graphs(xp, name, size, include_self, mode):
    ours = getattr(knn_xp, name)(xp(X), size, mode=mode, include_self=include_self)
    theirs = getattr(neighbors, name)(X, size, mode=mode, include_self=include_self)
    assert (type(ours), ours.nnz) == (type(theirs), theirs.nnz)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray())


def test_graphs_of_copies_store_zeros_and_put_each_row_first(xp):
    same = xp(np.ones((6, 2)))
    graph = knn_xp.kneighbors_graph(same, 2, mode="distance")
    assert (graph.nnz, graph.data.sum(), graph.indices[:6].tolist()) == (12, 0, [1, 2, 0, 2, 0, 1])
    assert knn_xp.KNeighborsTransformer(n_neighbors=2).fit_transform(same).indices[-3:].tolist() == [5, 0, 1]
    assert knn_xp.RadiusNeighborsTransformer().fit_transform(same).indices[-6:].tolist() == [5, 0, 1, 2, 3, 4]


def test_a_rows_distance_to_itself_is_the_metrics():
    graph = knn_xp.kneighbors_graph([[1, 0], [3, 1]], 1, mode="distance", metric="inner_product", include_self=True)
    assert graph.data.tolist() == [-1, -10]


def test_exact_matches_alone_decide(xp):
    rows, targets = xp([[0.0], [0.0], [5.0]]), xp([2.0, 6.0, 100.0])
    for model in (
        knn_xp.KNeighborsRegressor(3, weights="distance"),
        knn_xp.RadiusNeighborsRegressor(9, weights="distance"),
    ):
        assert xp.host(model.fit(rows, targets).predict(xp([[0.0]]))).tolist() == [4]
        assert xp.host(model.fit(rows, targets, xp([3, 1, 1])).predict(xp([[0.0]]))).tolist() == [3]
        assert xp.host(model.fit(rows, targets, xp([0, 0, 1])).predict(xp([[0.0]]))).tolist() == [100]


def test_sample_weights_multiply_votes(xp):
    model = knn_xp.KNeighborsClassifier(3, class_weight={1: 2}).fit(xp([[0], [1], [2]]), xp([0, 0, 1]), xp([1, 1, 3]))
    assert xp.host(model.predict_proba(xp([[0]]))).tolist() == [[0.25, 0.75]]


def test_queries_without_neighbours(xp):
    rows, y, far = xp([[0.0], [1.0], [1.5]]), xp([0, 1, 1]), xp([[9.0], [-0.5]])
    with pytest.raises(ValueError, match=r"No neighbors found for 1 queries, starting with \[0\]"):
        knn_xp.RadiusNeighborsClassifier().fit(rows, y).predict(far)
    model = knn_xp.RadiusNeighborsClassifier(outlier_label="most_frequent").fit(rows, y)
    assert (xp.host(model.predict(far)).tolist(), xp.host(model.predict_proba(far)).tolist()) == (
        [1, 0],
        [[0, 1], [1, 0]],
    )
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(xp.host(knn_xp.RadiusNeighborsRegressor().fit(rows, y).predict(far)), [np.nan, 0])


def test_outputs_of_different_types():
    y = pd.DataFrame({"word": np.array(["a", "b"])[CLASSES % 2], "number": CLASSES})
    model = knn_xp.KNeighborsClassifier(1).fit(pl.DataFrame(X), y)
    assert model.predict(X).tolist() == y.to_numpy().tolist()
    assert model.score(X, y) == 1


@pytest.mark.parametrize("dispatch", [False, True])
def test_pipelines_with_dispatch_on_and_off(monkeypatch, dispatch):
    import torch

    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    expected = cross_val_score(
        make_pipeline(sklearn.preprocessing.StandardScaler(), neighbors.KNeighborsClassifier()), X, CLASSES
    )
    with sklearn.config_context(array_api_dispatch=dispatch):
        for scaler in (knn_xp.StandardScaler(), sklearn.preprocessing.StandardScaler()):
            model = make_pipeline(scaler, knn_xp.KNeighborsClassifier())
            np.testing.assert_allclose(cross_val_score(model, torch.asarray(X), torch.asarray(CLASSES)), expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_failed_fit_leaves_the_earlier_one(name):
    model = getattr(knn_xp, name)().fit(X, CLASSES)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((50, 7), np.nan), np.arange(50) % 2)
    assert pickle.dumps(model) == before


@pytest.mark.uninterpreted
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [None, "standard", "minmax"])
def test_partial_fit_gives_the_model_of_all_the_rows(xp, scale, metric):
    order = np.argsort(-CLASSES % 3, kind="stable")  # classes arrive late, and out of order
    rows, y, weights = X[order] * [1, 10, 100], CLASSES[order], np.where(np.arange(120) < 30, 1, 1 + np.arange(120) % 3)
    for model in (knn_xp.KNeighborsClassifier(class_weight="balanced"), knn_xp.KNeighborsRegressor()):
        model.set_params(scale=scale, metric=metric, weights="distance")
        whole = clone(model).fit(xp(rows), xp(y), xp(weights))
        for start in range(0, 120, 15):
            part = slice(start, start + 15)
            model.partial_fit(xp(rows[part]), xp(y[part]), sample_weight=xp(weights[part]) if start >= 30 else None)
            model.predict(xp(Q[:1]))
        with pytest.raises(ValueError, match="inconsistent"):
            model.partial_fit(xp(rows), xp(y[:5]))
        for method in {"predict", "predict_proba"} & set(dir(model)):
            np.testing.assert_array_equal(*(xp.host(getattr(each, method)(xp(Q))) for each in (model, whole)))


def test_partial_fit_with_words():
    model = knn_xp.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["b", "c"])
    model.partial_fit([[1], [2]], pd.Series(["a longer word", "c"]))
    assert model.classes_.tolist() == ["a longer word", "b", "c"]
    assert model.predict([[0], [1], [2]]).tolist() == ["b", "a longer word", "c"]
    with pytest.raises(ValueError, match="type int64"):
        model.partial_fit([[3]], [1])
    assert model.n_samples_fit_ == 3


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler"])
def test_partial_fit_of_the_scalers(xp, name):
    rows, scaler = np.column_stack([1e6 + X, np.full(120, 0.1)]), getattr(knn_xp, name)()
    for part in np.split(rows, [1, 50]):
        scaler.partial_fit(xp(part))
    assert scaler.n_samples_seen_ == 120
    np.testing.assert_allclose(xp.host(scaler.transform(xp(rows))), clone(scaler).fit_transform(rows), atol=1e-9)


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_scale_passes_over_nan(scale):
    rows = np.where(np.arange(360).reshape(120, 3) % 7 == 0, np.nan, X * [1, 10, 100])
    spread = np.nanstd(rows, axis=0) if scale == "standard" else np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0)
    model = knn_xp.KNeighborsRegressor(metric="nan_euclidean", scale=scale).fit(rows, NUMBERS)
    np.testing.assert_array_equal(
        model.kneighbors().indices, knn_xp.kneighbors(rows / spread, metric="nan_euclidean").indices
    )


@pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."), reason="the expected failures are those of scikit-learn 1.9"
)
def test_scikit_learns_own_tests():
    script = Path(__file__).parent / "scripts" / "sklearn_suite.py"
    done = subprocess.run([sys.executable, script, "-W", "ignore"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
