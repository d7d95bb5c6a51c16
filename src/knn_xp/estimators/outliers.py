"""`LocalOutlierFactor`."""

import warnings
from collections.abc import Callable
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from .. import voting
from ..arrays import Array, kind_of, namespace, ops, to_host
from ..search.request import Neighbors
from ..settings import check_count
from .neighbors import KSearch, MetricName


def _when_novelty_is(wanted: bool) -> Callable[[Any], Any]:
    def decorate(method: Any) -> Any:
        def check(model: "LocalOutlierFactor") -> bool:
            if bool(model.novelty) != wanted:
                raise AttributeError(
                    f"{method.__name__} is not available when novelty={model.novelty}. "
                    "Use novelty=True to judge new rows, and novelty=False with fit_predict to judge the training rows."
                )
            return True

        return available_if(check)(method)

    return decorate


def _mean(values: Array) -> Array:
    return voting.means(values[:, :, None], None)[:, 0]


def _densities(found: Neighbors, reaches: Array) -> Array:
    """One over the mean reachability distance: that to a neighbour, but at least the neighbour's own k-th."""
    xp, reaches = namespace(found.distances), kind_of(found.distances).adopt(reaches)
    return 1.0 / (_mean(xp.maximum(found.distances, ops.take(reaches, found.indices))) + 1e-10)


def _scores(found: Neighbors, own: Array, densities: Array) -> Array:
    return -_mean(ops.take(kind_of(own).adopt(densities), found.indices)) / own


class LocalOutlierFactor(OutlierMixin, KSearch):
    """Find rows that lie in much sparser places than their neighbours do. Parameters and attributes are scikit-learn's.

    Examples
    --------
    >>> LocalOutlierFactor(n_neighbors=2).fit_predict([[-1.1], [0.2], [101.1], [0.3]])
    array([ 1,  1, -1,  1])
    """

    contamination: Any
    novelty: bool
    n_neighbors_: int
    negative_outlier_factor_: Array
    offset_: float
    _reaches: Array
    _densities: Array

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricName = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_neighbors", self.n_neighbors)
        share = self.contamination
        if not (0 < float(share) <= 0.5 if isinstance(share, Real) else isinstance(share, str) and share == "auto"):
            raise ValueError(f"contamination must be 'auto' or a number above 0 and up to 0.5; got {share!r}.")
        if not isinstance(self.novelty, bool | np.bool_):
            raise ValueError(f"novelty must be True or False; got {self.novelty!r}.")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the rows `X`, and score each. If this fails, an earlier fit stays whole."""
        fitted = self._indexed(X)
        if (size := fitted["n_samples_fit_"]) < 2:
            raise ValueError("LocalOutlierFactor needs 2 rows or more, but X has 1 sample.")
        if self.n_neighbors > size:
            message = f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples ({size})."
            warnings.warn(f"{message} Each row gets the other {size - 1}.", stacklevel=2)
        k = min(self.n_neighbors, size - 1)
        request = copy(self)._commit(fitted)._nearest(None, k)
        with request.kind.active():
            found = Neighbors(*map(to_host if request.is_lazy else lambda side: side, request.collect()))
            reaches = found.distances[:, -1] + 0.0
            densities = _densities(found, reaches)
            scores = _scores(found, densities, densities)
        on_host = to_host(scores)
        if on_host.min() < -1e7 and not self.novelty:
            message = "Duplicate values are leading to incorrect results. Increase the number of neighbors."
            warnings.warn(message, stacklevel=2)
        offset = -1.5 if self.contamination == "auto" else float(np.percentile(on_host, 100.0 * self.contamination))
        public = {"n_neighbors_": k, "negative_outlier_factor_": request.kind.adopt(scores), "offset_": offset}
        return self._commit(fitted | public | {"_reaches": reaches, "_densities": densities})

    def _predict(self, X: Any = None) -> Array:
        self._check_fitted()
        margins = self.negative_outlier_factor_ - self.offset_ if X is None else self.decision_function(X)
        return 1 - 2 * namespace(margins).astype(margins < 0, namespace(margins).int64)

    @_when_novelty_is(False)
    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and return −1 for each outlier of `X` and 1 for each other row."""
        return self.fit(X)._predict()

    @_when_novelty_is(True)
    def predict(self, X: Any = None) -> Array:
        """Return −1 for each new row that is an outlier, and 1 for the others."""
        return self._predict(X)

    @_when_novelty_is(True)
    def decision_function(self, X: Any) -> Array:
        """Return `score_samples` less `offset_`, so that outliers are below 0."""
        return self.score_samples(X) - self.offset_

    @_when_novelty_is(True)
    def score_samples(self, X: Any) -> Array:
        """Return the negated local outlier factor of each new row. The lower it is, the odder the row."""
        self._check_fitted()
        request, reaches, densities = self._nearest(X, self.n_neighbors_), self._reaches, self._densities
        return request.deliver(
            request.collect(lambda found: [_scores(found, _densities(found, reaches), densities)])[0]
        )
