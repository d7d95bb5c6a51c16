"""`KNeighborsClassifier`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral
from typing import Any, Self

from sklearn.base import ClassifierMixin

from .. import scaling, voting
from ..arrays import HOST, Array, Kind, intake, kind_of, namespace, ops
from ..metrics import make_metric
from ..search.index import Index
from ..search.request import Neighbors, Request
from ..settings import check_choice, check_count, config
from ..threads import usable_cores
from . import labels
from .base import Estimator


class KNeighborsClassifier(ClassifierMixin, Estimator):
    """Classify each query by a vote among its exact nearest neighbours.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"} or callable
        "distance" weighs by 1 / distance, and lets exact matches alone vote where there are any. A callable takes
        the queries x k distances and returns weights of that shape.
    algorithm, leaf_size, p, metric, metric_params
        As in scikit-learn; see `Index`. `algorithm` and `leaf_size` never change the answer.
    n_jobs : int or None
        CPU threads. None follows `config`, and −1 means all cores.
    scale : {None, "standard", "minmax"}
        Measure distances as if the features had been scaled so. No scaled copy is made.
    tie_break : {"smallest", "nearest"}
        Of classes with equal votes, the first in `classes_` wins, or the one with the nearest neighbour.
    class_weight : dict, "balanced" or None
        A factor on each class's votes.
    copy : bool
        False borrows `X`, which must then not change.

    Attributes
    ----------
    classes_ : array
        The sorted labels: of the training data's kind if they are numbers, else a NumPy array.
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_

    Examples
    --------
    >>> X = [[160, 45], [165, 50], [155, 40], [170, 80], [180, 90], [175, 85]]
    >>> model = KNeighborsClassifier(3, scale="standard", tie_break="nearest").fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[172, 75]])
    array([1])
    """

    classes_: Array
    _index: Index
    _codes: Array
    _class_weights: Array | None

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Array] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        tie_break: str = "smallest",
        class_weight: dict[Any, float] | str | None = None,
        copy: bool = True,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.scale = scale
        self.tie_break = tie_break
        self.class_weight = class_weight
        self.copy = copy

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rows `X` and their labels `y`. If this fails, an earlier fit stays whole."""
        self._check_vote()
        check_count("leaf_size", self.leaf_size)
        check_choice("scale", self.scale, scaling.SCALES)
        metric, rows = make_metric(self.metric, self.p, self.metric_params), intake.as_rows(X)
        kind, targets = kind_of(rows), labels.as_labels(y, rows.shape[0])
        with self._threads(), kind.active():
            numeric = labels.is_numeric(targets)
            classes, codes = labels.encode(kind.working().adopt(targets) if numeric else targets)
            codes = kind.working().adopt(codes)
            class_weights = labels.class_weights(self.class_weight, classes, codes)
            learn = None if self.scale is None else partial(scaling.centre_and_weights, self.scale)
            index = Index._of(X, rows, metric, self.algorithm, self.copy, learn)
        self._commit(
            X,
            rows.shape[1],
            classes_=kind.adopt(classes) if numeric else classes,
            n_samples_fit_=rows.shape[0],
            effective_metric_=metric.name,
            _index=index,
            _codes=codes,
            _class_weights=class_weights,
        )
        return self

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return the distances and indices of each query's neighbours. With ``X=None``, of each training row's."""
        with self._threads():
            found = self._request(X, self.n_neighbors if n_neighbors is None else n_neighbors).neighbors()
        return found if return_distance else found.indices

    def predict(self, X: Any) -> Array:
        """Return each query's class. With ``X=None``, each training row's, from the other rows."""
        winners, kind = self._vote(X, lambda ballot: voting.winners(ballot, self.tie_break), 1)
        if not labels.is_numeric(self.classes_):
            return self.classes_[HOST.adopt(winners)]
        with kind_of(winners).active():
            return kind.adopt(ops.take(kind_of(winners).adopt(self.classes_), winners))

    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of each query's vote, in the order of `classes_`."""
        self._check_fitted()
        n_classes = self.classes_.shape[0]
        shares, kind = self._vote(X, lambda ballot: voting.shares(ballot, n_classes), n_classes)
        return kind.adopt(shares)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of `X` that is classified as `y`."""
        return labels.accuracy(self.predict(X), y, sample_weight)

    def _check_vote(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("tie_break", self.tie_break, voting.TIE_BREAKS)
        if not callable(self.weights):
            check_choice("weights, unless a callable,", self.weights, ("uniform", "distance", None))

    def _threads(self) -> AbstractContextManager[None]:
        jobs = self.n_jobs
        if jobs is None:
            return nullcontext()
        if not isinstance(jobs, Integral) or jobs == 0:
            raise ValueError(f"n_jobs must be a non-zero integer or None; got {jobs!r}.")
        return config(n_threads=jobs if jobs > 0 else max(1, usable_cores() + 1 + jobs))

    def _request(self, X: Any, k: int) -> Request:
        self._check_fitted()
        return self._index._request(X, check_count("n_neighbors", k), "X", type(self).__name__)

    def _vote(self, X: Any, decide: Callable[[voting.Ballot], Array], width: int) -> tuple[Array, Kind]:
        self._check_vote()
        with self._threads():
            request = self._request(X, self.n_neighbors)
        working = kind_of(request.corpus.rows)
        codes = working.adopt(self._codes)

        def elect(found: Neighbors) -> tuple[Array]:
            classes, weights = ops.take(codes, found.indices), self._weigh(found.distances, request.kind)
            if self._class_weights is not None:
                factors = ops.take(working.adopt(self._class_weights), classes)
                weights = namespace(weights).where(factors > 0, weights * factors, 0.0)
            if self.weights not in ("uniform", None) or self._class_weights is not None:
                weights = voting.usable(weights)
            return (decide(voting.count(classes, weights)),)

        # A callable sees all the distances at once, as it may draw on them all.
        return request.collect(elect, width, whole=callable(self.weights))[0], request.kind

    def _weigh(self, distances: Array, kind: Kind) -> Array:
        xp = namespace(distances)
        if not callable(self.weights):
            ones = xp.ones_like(distances)
            return ones / distances if self.weights == "distance" else ones
        weights = intake.as_matrix(self.weights(kind.adopt(distances)), "The weights function's result")
        if weights.shape != distances.shape:
            raise ValueError(
                f"The weights function returned shape {tuple(weights.shape)} for distances of shape "
                f"{tuple(distances.shape)}. Return one weight for each distance."
            )
        return ops.as_float64(kind_of(distances).adopt(weights))
