import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import RocCurveDisplay

import knn_xp

X = np.random.default_rng(0).standard_normal((60, 4))
Y = (X[:, 0] > 0).astype(int)


def test_score_by_k():
    model = knn_xp.KNeighborsClassifierCV([5, 1, 3], weights=["uniform", "distance"]).fit(X, Y)
    uniform, _, best = knn_xp.plot.score_by_k(model).lines
    np.testing.assert_array_equal(uniform.get_xydata().T, [[1, 3, 5], model.cv_results_["mean_test_score"][[2, 4, 0]]])
    assert best.get_xydata().tolist() == [[model.n_neighbors_, model.best_score_]]


@pytest.mark.uninterpreted
@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_regions_and_neighbours(xp, name):
    model = getattr(knn_xp, name)(3).fit(xp(X[:, :2]), xp(Y))
    image = knn_xp.plot.decision_regions(model, resolution=9).images[0].get_array()
    assert (image[4, 0], image[4, -1]) == (0, 1)
    drawn = knn_xp.plot.neighbors(model, X[7, :2]).collections[1].get_offsets()
    np.testing.assert_array_equal(drawn, X[knn_xp.kneighbors(X[:, :2], 3, X[7:8, :2]).indices[0], :2])


def test_more_than_two_features():
    model = knn_xp.KNeighborsClassifier(scale="standard").fit(X, Y)
    assert "principal" in knn_xp.plot.neighbors(model, X[:1]).get_xlabel()
    with pytest.raises(ValueError, match="has 4"):
        knn_xp.plot.decision_regions(model)


def test_labels_and_names_stay_text():
    labels, frame = np.array(["$\\oops{$", "_hidden"])[Y], pd.DataFrame(X[:, :2], columns=["$ a ^ $", "b"])
    model = knn_xp.KNeighborsClassifier().fit(frame, labels)
    for ax in (knn_xp.plot.decision_regions(model, resolution=5), knn_xp.plot.neighbors(model, frame[:1])):
        ax.figure.canvas.draw()
        assert ax.get_legend().get_texts()[1].get_text() == "_hidden"


def test_scikit_learns_roc_display():
    assert (
        RocCurveDisplay.from_estimator(knn_xp.KNeighborsClassifier().fit(X, Y), X, Y, ax=plt.subplots()[1]).roc_auc
        > 0.9
    )
