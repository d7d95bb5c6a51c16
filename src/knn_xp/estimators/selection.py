"""Choose k, and a weighting, by cross-validation. One search for the largest k serves every candidate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from inspect import signature
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import _safe_indexing

from .. import progress
from ..arrays import HOST, Array, intake, kind_of, ops, to_host
from ..arrays.kinds import library_of
from ..arrays.sparse import is_scipy
from ..search.request import Neighbors
from ..settings import check_count
from . import targets
from .base import Estimator
from .classifiers import ClassWeight, KNeighborsClassifier
from .neighbors import MetricName
from .regressors import KNeighborsRegressor
from .supervised import Weights, host_weights

#: Scores of single rows, from their predictions and targets as rows x outputs.
_ROW_SCORES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "accuracy": lambda predicted, truth: (predicted == truth).all(axis=1),
    "neg_mean_absolute_error": lambda predicted, truth: -abs(predicted - truth).mean(axis=1),
    "neg_mean_squared_error": lambda predicted, truth: -np.square(predicted - truth).mean(axis=1),
    "neg_root_mean_squared_error": lambda predicted, truth: -abs(predicted - truth).mean(axis=1),
}


class _Known(NamedTuple):
    """Acts like a `Request` whose neighbours have been found already. Its results come on the host, for scorers."""

    found: Neighbors
    kind: Any = HOST

    def neighbors(self) -> Neighbors:
        return Neighbors(*map(to_host, self.found))

    def collect(
        self, reduce: Callable[[Neighbors], Sequence[Array]], width: int = 0, whole: bool = False
    ) -> list[Array]:
        with kind_of(self.found.indices).active():
            return list(reduce(self.found))

    def deliver(self, result: Array, convert: Callable[[Array], Array] = lambda result: result) -> Array:
        return to_host(convert(result))


def _candidate(model: Any, params: dict[str, Any], X: Any, found: Neighbors, kind: Any) -> Any:
    """Return `model` with other `params`, and with no need to search for the neighbours of this very `X`."""
    twin = copy(model)
    twin.__dict__.update(params)
    wanted = twin.n_neighbors
    known = _Known(Neighbors(*(side[:, :wanted] for side in found)), kind)

    def nearest(queries: Any, k: int | None = None, with_self: bool = False) -> Any:
        return known if queries is X and k is None else model._nearest(queries, k or wanted, with_self)

    twin._nearest = nearest
    if hasattr(twin, "classes_") and not twin.outputs_2d_:
        twin.classes_ = to_host(twin.classes_)
    return twin


def _rows(X: Any, places: np.ndarray) -> Any:
    if library_of(X):
        return ops.take(X, kind_of(X).adopt(places))
    return X.tocsr()[places] if is_scipy(X) else _safe_indexing(X, places)


class _Selector(MultiOutputMixin, Estimator):
    """Subclasses name their `_plain` estimator, and take its parameters beside these."""

    _plain: Any
    n_neighbors: Any
    weights: Any
    cv: Any
    scoring: Any
    metric: Any
    scale: str | None
    best_estimator_: Any

    def _model(self, **params: Any) -> Any:
        shared = {name: value for name, value in self.get_params(deep=False).items() if name not in ("cv", "scoring")}
        return self._plain(**shared | params)

    def _candidates(self, smallest: int) -> list[dict[str, Any]]:
        wanted = range(1, min(30, smallest) + 1) if self.n_neighbors is None else self.n_neighbors
        counts = [check_count("n_neighbors", k) for k in (wanted if isinstance(wanted, Iterable) else [wanted])]
        several = isinstance(self.weights, list | tuple)
        rules = [{"weights": rule} for rule in self.weights] if several else [{}]
        if not (counts and rules):
            raise ValueError("n_neighbors and weights must each give at least one candidate, and each fold one row.")
        if max(counts) > smallest:
            raise ValueError(
                f"n_neighbors goes up to {max(counts)}, but the smallest training fold has {smallest} rows."
            )
        return [{"n_neighbors": k, **rule} for k in counts for rule in rules]

    def _scorer(self) -> Callable[..., float]:
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise ValueError(f"scoring must be one scorer's name, a callable or None; got {self.scoring!r}.")
        scorer = get_scorer(self.scoring) or (lambda model, X, y, sample_weight=None: model.score(X, y, sample_weight))
        weighs = "sample_weight" in signature(getattr(scorer, "_score_func", scorer)).parameters

        def score(model: Any, X: Any, y: np.ndarray, weights: np.ndarray | None) -> float:
            return scorer(model, X, y, **{"sample_weight": weights} if weighs and weights is not None else {})

        return score

    def _searched(self, X: Any, y: Any, weights: Any, queries: Any, grid: list[dict[str, Any]]) -> tuple[Any, Any]:
        model = self._model(**grid[0], copy=False).fit(X, y, weights)
        request = model._nearest(queries, max(params["n_neighbors"] for params in grid))
        return model, (Neighbors(*request.collect()), request.kind)

    def _by_fold(self, X: Any, y: np.ndarray, weights: Any, folds: Iterable[Any], grid: Any) -> Iterator[list[float]]:
        score = self._scorer()
        for train, test in folds:
            seen, asked = _rows(X, train), _rows(X, test)
            if self.metric == "precomputed":
                seen, asked = (_rows(side.T, train).T for side in (seen, asked))
            train_weights, test_weights = (None, None) if weights is None else (weights[train], weights[test])
            model, known = self._searched(seen, y[train], train_weights, asked, grid)
            yield [score(_candidate(model, params, asked, *known), asked, y[test], test_weights) for params in grid]

    def _leaving_one_out(self, X: Any, y: np.ndarray, grid: list[dict[str, Any]]) -> np.ndarray:
        """Score every row from one search in which each is left out of its own neighbours."""
        model, (found, kind) = self._searched(X, y, None, None, grid)
        name = "accuracy" if self.scoring is None else self.scoring
        if isinstance(name, str) and name in _ROW_SCORES:
            every = (_candidate(model, params, None, found, kind).predict(None) for params in grid)
            return np.array(
                [_ROW_SCORES[name](each.reshape(len(y), -1), y.reshape(len(y), -1)) for each in every], np.float64
            ).T
        score, table = self._scorer(), []
        for row in range(len(y)):
            asked, own = _rows(X, np.array([row])), Neighbors(*(side[row : row + 1, :] for side in found))
            table.append(
                [score(_candidate(model, params, asked, own, kind), asked, y[row : row + 1], None) for params in grid]
            )
        return np.array(table)

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Score every candidate, then fit the best on all the rows. If this fails, an earlier fit stays whole."""
        if intake.is_dask(X):
            raise TypeError(f"{type(self).__name__} takes no Dask array. Compute it, or a sample of it, first.")
        size = X.shape[0] if is_scipy(X) else intake.as_rows(X).shape[0]
        data = X if is_scipy(X) or (hasattr(X, "columns") and self.metric != "precomputed") else intake.as_rows(X)
        truth, weights = to_host(targets.as_targets(y, size)), host_weights(sample_weight, size)
        splitter = check_cv(self.cv, truth, classifier=is_classifier(self))
        if type(splitter) is LeaveOneOut:
            if self.scoring in (None, "r2") and not is_classifier(self):
                raise ValueError(
                    "R² has no meaning for one row. With LeaveOneOut, pass scoring='neg_mean_squared_error'."
                )
            count, folds, smallest = size, splitter.split(truth), size - 1
        else:
            shown = data if library_of(data) in (None, "numpy") else np.empty((size, 0))
            folds = [
                tuple(np.arange(size)[side] for side in fold)
                for fold in splitter.split(shown, truth, None if groups is None else to_host(groups))
            ]
            count, smallest = len(folds), min((len(train) for train, _ in folds), default=0)
        grid = self._candidates(smallest)
        # A scale, balanced classes and a function of all the distances each depend on the row that is left out.
        is_shared = self.scale is None and getattr(self, "class_weight", None) != "balanced" and weights is None
        rules = [params.get("weights", self.weights) for params in grid]
        with progress.bar(size if isinstance(folds, Iterator) else sum(len(test) for _, test in folds)):
            if type(splitter) is LeaveOneOut and is_shared and not any(map(callable, rules)):
                scores = self._leaving_one_out(data, truth, grid)
            else:
                scores = np.array(list(self._by_fold(data, truth, weights, folds, grid)), np.float64)
        results = _results(grid, scores)
        best = int(results["rank_test_score"].argmin())
        model = self._model(**grid[best]).fit(X, y, sample_weight)
        fitted = {
            name: value
            for name, value in vars(model).items()
            if name in ("classes_", "n_features_in_", "feature_names_in_")
        }
        chosen = {
            "best_index_": best,
            "best_params_": copy(grid[best]),
            "best_score_": float(results["mean_test_score"][best]),
        }
        return self._commit(
            fitted
            | chosen
            | {"best_estimator_": model, "cv_results_": results, "n_splits_": count, "n_neighbors_": model.n_neighbors}
        )

    def _best(self) -> Any:
        self._check_fitted()
        return self.best_estimator_

    def predict(self, X: Any) -> Array:
        return self._best().predict(X)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        return self._best().kneighbors(X, n_neighbors, return_distance)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the best estimator, by `scoring`."""
        model = self._best()
        if self.scoring is None:
            return model.score(X, y, sample_weight)
        request = model._nearest(X)
        truth, found = to_host(targets.as_targets(y, request.size)), Neighbors(*request.collect())
        return self._scorer()(
            _candidate(model, {}, X, found, request.kind), X, truth, host_weights(sample_weight, len(truth))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._plain(metric=self.metric).__sklearn_tags__().input_tags
        return tags


def _results(grid: list[dict[str, Any]], scores: np.ndarray) -> dict[str, Any]:
    """Lay out scores, folds x candidates, as ``GridSearchCV`` does."""
    scores = np.asfortranarray(scores)
    means = np.average(scores.T, axis=1)
    if np.isnan(means).all():
        raise ValueError("Every candidate scored NaN, so none can be chosen. Use another scoring, or larger folds.")
    results: dict[str, Any] = {
        "params": grid,
        "param_n_neighbors": np.array([params["n_neighbors"] for params in grid]),
    }
    if "weights" in grid[0]:
        results["param_weights"] = np.fromiter((params["weights"] for params in grid), object)
    results |= {f"split{at}_test_score": row for at, row in enumerate(scores)}
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
    return results | {"mean_test_score": means, "std_test_score": scores.std(axis=0), "rank_test_score": ranks}


class KNeighborsClassifierCV(ClassifierMixin, _Selector):
    """A `KNeighborsClassifier` that chooses its k, and its weights, by cross-validation.

    It gives the scores of ``GridSearchCV`` from one search for each fold, or one in all for ``LeaveOneOut``.

    Parameters
    ----------
    n_neighbors : iterable of int, int or None
        The candidates. None means 1 to 30, or to the size of the smallest training fold.
    cv : int, splitter or iterable of splits
    weights : as in `KNeighborsClassifier`, or a list of such to choose among
    scoring : str, callable or None
        None means accuracy.

    The other parameters are those of `KNeighborsClassifier`. A scale is learnt inside each fold.

    Attributes
    ----------
    cv_results_, best_params_, best_score_, best_index_, best_estimator_, n_splits_
        As in ``GridSearchCV``. Of equal candidates the first wins.
    n_neighbors_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> KNeighborsClassifierCV(range(1, 10)).fit(*load_iris(return_X_y=True)).best_params_
    {'n_neighbors': 6}
    """

    _plain = KNeighborsClassifier
    score = _Selector.score

    def __init__(
        self,
        n_neighbors: Iterable[int] | int | None = None,
        cv: Any = 5,
        *,
        weights: Weights | Sequence[Weights] = "uniform",
        scoring: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricName = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        tie_break: str = "smallest",
        class_weight: ClassWeight = None,
        copy: bool = True,
    ) -> None:
        self._take(locals())

    def predict_proba(self, X: Any) -> Any:
        return self._best().predict_proba(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = True  # choosing k by plain accuracy can undo a class_weight, with k = 1
        return tags


class KNeighborsRegressorCV(RegressorMixin, _Selector):
    """A `KNeighborsRegressor` that chooses its k and weights as `KNeighborsClassifierCV` does, by default by R²."""

    _plain = KNeighborsRegressor
    score = _Selector.score

    def __init__(
        self,
        n_neighbors: Iterable[int] | int | None = None,
        cv: Any = 5,
        *,
        weights: Weights | Sequence[Weights] = "uniform",
        scoring: Any = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricName = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        copy: bool = True,
    ) -> None:
        self._take(locals())
