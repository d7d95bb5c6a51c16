"""`KNeighborsRegressor` and `RadiusNeighborsRegressor`."""

import warnings
from functools import partial
from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from .. import voting
from ..arrays import HOST, Array, Kind, namespace, to_host
from . import targets
from .neighbors import MetricName
from .supervised import ByNumber, ByRadius, Supervised, Weights, host_weights
from .targets import Column


def _averages(values: Column, ids: Array, weights: Array | None) -> list[Array]:
    near, weights = values.at(ids), None if weights is None else voting.usable(weights)
    return [voting.means(near, weights) if near.ndim == 3 else voting.means(near[:, :, None], weights)[:, 0]]


class _Regressor(RegressorMixin, Supervised):
    _targets: Column

    def _learnt(self, y: Array, home: Kind) -> dict[str, Any]:
        return {"_targets": Column(targets.as_numbers(y, y.shape[0], home.working()))}

    def _means(self, X: Any) -> tuple[Any, list[Array]]:
        self._check_fitted()
        outputs = (*self._targets.whole.shape, 1)[1]
        return self._decided(X, partial(_averages, self._targets), outputs * (getattr(self, "n_neighbors", 1) or 1))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R², averaged over the outputs."""
        predicted = to_host(self.predict(X))
        truth, weights = targets.as_numbers(y, len(predicted), HOST), host_weights(sample_weight, len(predicted))
        return float(r2_score(truth, predicted, sample_weight=weights))


class KNeighborsRegressor(_Regressor, ByNumber):
    """Predict the weighted mean of the nearest neighbours' targets. The parameters are as in `KNeighborsClassifier`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.5]])
    array([0.5])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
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

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. A failure changes nothing."""

        def learn(y: Array, home: Kind) -> dict[str, Any]:
            if tuple(y.shape[1:]) != self._targets.row_shape:
                raise ValueError(
                    f"y has shape {tuple(y.shape)}, but each earlier target had shape {self._targets.row_shape}."
                )
            return {"_targets": self._targets.grown(targets.as_numbers(y, y.shape[0], home.working()))}

        return self._extend(X, y, sample_weight, learn) if self._is_fitted else self.fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """Return each query's float64 prediction. With ``X=None``, each training row's, from the other rows."""
        request, (means,) = self._means(X)
        return request.deliver(means)


class RadiusNeighborsRegressor(_Regressor, ByRadius):
    """Predict the weighted mean of the targets within `radius`, or NaN with a warning where there are none."""

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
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

    def predict(self, X: Any) -> Array:
        """Return each query's float64 prediction. With ``X=None``, each training row's, from the other rows."""
        request, (means, alone) = self._means(X)
        xp = namespace(means)
        with request.kind.active():
            if xp.any(alone):
                warnings.warn(
                    "One or more samples have no neighbors within specified radius; predicting NaN.", stacklevel=2
                )
                means = xp.where(alone if means.ndim == 1 else alone[:, None], xp.nan, means)
            return request.deliver(means)
