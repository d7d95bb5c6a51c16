"""Cross-validation gives the scores that GridSearchCV gives, from far fewer searches."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import model_selection as splits
from sklearn.metrics import f1_score, make_scorer

import knn_xp

_rng = np.random.default_rng(0)
X = _rng.integers(5, size=(60, 3)) * [0.1, 1, 10]
CLASSES, NUMBERS, GROUPS = (
    (X[:, 1] + _rng.integers(3, size=60)).astype(int) % 3,
    _rng.random(60) + X[:, 1],
    np.arange(60) % 7,
)
GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}


def _compare(name, data, y, cv=4, scoring=None, fit=None, convert=lambda x: x, **params):
    ours = getattr(knn_xp, name + "CV")(**GRID, cv=cv, scoring=scoring, **params).fit(
        convert(data), convert(y), **fit or {}
    )
    theirs = splits.GridSearchCV(getattr(knn_xp, name)(**params), GRID, cv=cv, scoring=scoring).fit(
        data, y, **fit or {}
    )
    for key, value in theirs.cv_results_.items():
        if key.endswith("test_score"):
            np.testing.assert_allclose(ours.cv_results_[key], value, rtol=1e-12, err_msg=key)
    assert (ours.best_params_, ours.cv_results_["params"]) == (theirs.best_params_, theirs.cv_results_["params"])
    assert ours.score(convert(data), convert(y)) == pytest.approx(theirs.score(data, y))


@pytest.mark.uninterpreted
@pytest.mark.parametrize("scoring", [None, "neg_log_loss", make_scorer(f1_score, average="macro")])
def test_classifier(xp, scoring):
    _compare("KNeighborsClassifier", X, CLASSES, scoring=scoring, convert=xp, scale="standard", class_weight="balanced")


@pytest.mark.uninterpreted
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_regressor(xp, scoring):
    _compare("KNeighborsRegressor", X, NUMBERS, scoring=scoring, convert=xp, scale="minmax")


def test_groups_weights_frames_and_words():
    fit = {"groups": GROUPS, "sample_weight": 1 + np.arange(60) % 4}
    _compare(
        "KNeighborsClassifier",
        pd.DataFrame(X, columns=list("abc")),
        np.array(list("xyz"))[CLASSES],
        splits.GroupKFold(3),
        fit=fit,
    )


def test_sparse_rows_and_precomputed_distances():
    _compare("KNeighborsClassifier", sparse.csr_array(X), CLASSES)
    _compare("KNeighborsRegressor", cdist(X, X), NUMBERS, metric="precomputed")


def test_a_scorer_that_predicts_for_other_rows():
    _compare("KNeighborsRegressor", X, NUMBERS, scoring=lambda model, rows, y: model.predict(rows + 1).sum())


@pytest.mark.parametrize(
    ("name", "scoring", "params", "searches"),
    [
        ("KNeighborsClassifier", None, {}, 1),
        ("KNeighborsClassifier", make_scorer(f1_score, average="micro"), {"tie_break": "nearest"}, 1),
        ("KNeighborsRegressor", "neg_mean_squared_error", {}, 1),
        ("KNeighborsClassifier", None, {"scale": "standard"}, 24),
        ("KNeighborsClassifier", None, {"class_weight": "balanced"}, 24),
    ],
)
def test_leaving_one_out(monkeypatch, name, scoring, params, searches):
    y = (CLASSES if "Classifier" in name else NUMBERS)[:24]
    _compare(name, X[:24], y, splits.LeaveOneOut(), scoring, **params)
    calls, request = [], knn_xp.Index._request
    monkeypatch.setattr(knn_xp.Index, "_request", lambda *args, **more: calls.append(1) or request(*args, **more))
    getattr(knn_xp, name + "CV")(**GRID, cv=splits.LeaveOneOut(), scoring=scoring, **params).fit(X[:24], y)
    assert len(calls) == searches


def test_the_default_candidates_fit_the_folds():
    assert knn_xp.KNeighborsRegressorCV().fit(X[:20], NUMBERS[:20]).cv_results_["param_n_neighbors"].tolist() == list(
        range(1, 17)
    )
    assert len(knn_xp.KNeighborsClassifierCV().fit(X, CLASSES).cv_results_["params"]) == 30


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": [1, 49]}, "smallest training fold has 48"),
        ({"n_neighbors": []}, "at least one candidate"),
        ({"n_neighbors": [0]}, "1 or more"),
        ({"weights": ["uniform", "far"]}, "weights"),
        ({"scoring": ["r2"]}, "one scorer"),
        ({"cv": splits.LeaveOneOut()}, "neg_mean_squared_error"),
    ],
)
def test_errors(params, message):
    with pytest.raises(ValueError, match=message):
        knn_xp.KNeighborsRegressorCV(**params).fit(X, NUMBERS)
