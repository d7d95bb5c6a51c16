"""Run the tests that the installed scikit-learn ships for its neighbour estimators, on ours.

Errors and warnings must be of the same types, but their messages may differ. Arguments go on to pytest.
"""

import sys
from fnmatch import fnmatchcase

import pytest
from sklearn import neighbors

import knn_xp

MODULES = ("test_neighbors", "test_graph", "test_lof", "test_neighbors_pipeline")
#: Patterns of the tests that must fail, each with its reason.
EXPECTED = {
    "test_neighbors_minkowski_semimetric_algo_error(*": "our tree is exact for p < 1, so it is not refused",
    "test_neighbors_validate_parameters(*": "haversine takes sparse rows, and refuses three features in fit already",
    **{
        f"test_neighbors_metrics(float64-*-{metric})": "every algorithm takes every metric"
        for metric in ("braycurtis", "canberra", "hamming", "haversine", "mahalanobis", "minkowski", "seuclidean")
    },
    "test_predict_sparse_ball_kd_tree(*": "every algorithm takes sparse queries",
    "test_auto_algorithm(*-*_tree)": "it reads the private _fit_method, and rows this few need no tree",
    "test_k_and_radius_neighbors_duplicates(*": "neighbours within a radius always come nearest first",
    "test_k_and_radius_neighbors_train_is_not_query": "neighbours within a radius always come nearest first",
    "test_precomputed_sparse_invalid(*": "a graph that leaves out its diagonal needs k entries in a row, not k + 1",
    "test_*neighbors_brute_backend(float64-*-mahalanobis)": "its VI is not positive semi-definite, which we refuse",
}


class Expectations:
    def pytest_collection_modifyitems(self, items):
        marked = 0
        for item in items:
            for pattern, reason in EXPECTED.items():
                if fnmatchcase(item.name.replace("[", "(").replace("]", ")"), pattern):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
                    marked += 1
        assert marked <= 50


def _whatever_the_message(check):
    return lambda *args, match=None, **kwargs: check(*args, **kwargs)


if __name__ == "__main__":
    for name in set(knn_xp.__all__) & set(neighbors.__all__):
        setattr(neighbors, name, getattr(knn_xp, name))
    pytest.raises, pytest.warns = map(_whatever_the_message, (pytest.raises, pytest.warns))
    folder = neighbors.__path__[0]
    files = [f"{folder}/tests/{module}.py" for module in MODULES]
    options = ["-q", "-c", "/dev/null", "-p", "no:cacheprovider", "--rootdir", folder, "--confcutdir", f"{folder}/.."]
    sys.exit(pytest.main([*options, *files, *sys.argv[1:]], plugins=[Expectations()]))
