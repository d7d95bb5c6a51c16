"""`StandardScaler` and `MinMaxScaler`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .. import scaling
from ..arrays import Array, Kind, intake, kind_of, vetting
from ..settings import get_config
from .base import Estimator


def _dense(rows: Array) -> Array:
    if intake.is_dask(rows) or not kind_of(rows).is_dense:
        raise TypeError(
            "A scaler needs dense data in memory, and X is sparse or a Dask array. Use an estimator's scale=."
        )
    return rows


class _Scaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Maps x to (x − centre) / divisor, and then on as a subclass says."""

    n_samples_seen_: int
    _measure: Any
    _summary: Any
    _kind: Kind
    _centre: np.ndarray
    _divisor: np.ndarray

    def _derived(self, summary: Any) -> dict[str, Any]:
        """Return the fitted attributes that follow from the statistics."""
        raise NotImplementedError

    def _learn(self, X: Any, rows: Array, kind: Kind, seen: int) -> Self:
        threads = get_config().threads
        with kind.active():
            summary = self._measure(vetting.checked(kind.working().adopt(rows), "X")[0], threads)
        summary = self._summary.merged(summary) if seen else summary
        fitted = {
            name: kind.adopt(value) if name.endswith("_") and value is not None else value
            for name, value in self._derived(summary).items()
        }
        names = getattr(self, "feature_names_in_", None) if seen else intake.column_names(X)
        sizes = {"n_features_in_": rows.shape[1], "n_samples_seen_": seen + rows.shape[0], "feature_names_in_": names}
        return self._commit(fitted | sizes | {"_summary": summary, "_kind": kind})

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = _dense(intake.as_rows(X))
        return self._learn(X, rows, kind_of(rows), 0)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Bring the statistics up to date with more rows. A failure changes nothing."""
        if not self._is_fitted:
            return self.fit(X)
        rows = self._matching(X)[0]
        return self._learn(X, rows, self._kind, self.n_samples_seen_) if rows.shape[0] else self

    def _matching(self, X: Any) -> tuple[Array, Kind]:
        names = getattr(self, "feature_names_in_", None)
        intake.check_columns(X, None if names is None else list(names), "X")
        rows, kind = intake.as_queries(X, "X", self._kind, self.n_features_in_, type(self).__name__)
        return _dense(rows), kind

    def _apply(self, X: Any, formula: Callable[[Array, Array, Array], Array]) -> Array:
        self._check_fitted()
        rows, kind = self._matching(X)
        working, threads = kind.working(), get_config().threads
        with kind.active():
            rows = vetting.checked(working.adopt(rows), "X")[0]
            centre, divisor = working.adopt(self._centre), working.adopt(self._divisor)
            return kind.adopt(scaling.transform(rows, lambda block: formula(block, centre, divisor), threads))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class StandardScaler(_Scaler):
    """Give each feature a mean of 0 and a standard deviation of 1. A constant feature is only centred.

    The parameters and the attributes `mean_`, `var_` and `scale_` are scikit-learn's. The input is never changed,
    whatever `copy` says.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1.0, 0.1], [3.0, 0.1]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _measure = staticmethod(scaling.moments)

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def _derived(self, summary: scaling.Moments) -> dict[str, Any]:
        _, mean, deviation = summary
        divisor = scaling.divisors(deviation, mean) if self.with_std else np.ones_like(mean)
        return {
            "_centre": mean if self.with_mean else np.zeros_like(mean),
            "_divisor": divisor,
            "mean_": mean if self.with_mean or self.with_std else None,
            "var_": deviation**2 if self.with_std else None,
            "scale_": divisor if self.with_std else None,
        }

    def transform(self, X: Any) -> Array:
        return self._apply(X, lambda x, centre, divisor: (x - centre) / divisor)

    def inverse_transform(self, X: Any) -> Array:
        return self._apply(X, lambda x, centre, divisor: x * divisor + centre)


class MinMaxScaler(_Scaler):
    """Map each feature's range onto `feature_range`. A constant feature goes to its lower end.

    The parameters and the attributes `data_min_`, `data_max_`, `data_range_`, `scale_` and `min_` are scikit-learn's.
    The input is never changed, whatever `copy` says.

    Examples
    --------
    >>> MinMaxScaler().fit([[10.0], [30.0]]).transform([[15.0]])
    array([[0.25]])
    """

    _measure = staticmethod(scaling.extremes)
    _ends: tuple[float, float]

    def __init__(self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _derived(self, summary: scaling.Extremes) -> dict[str, Any]:
        ends = np.asarray(self.feature_range)
        if not (ends.shape == (2,) and ends.dtype.kind in "iuf" and np.isfinite(ends).all() and ends[0] < ends[1]):
            raise ValueError(f"feature_range must be two numbers, the smaller first; got {self.feature_range!r}.")
        least, greatest = summary
        divisor = scaling.divisors(greatest - least, least)
        low, high = float(ends[0]), float(ends[1])
        scale = (high - low) / divisor
        public = {"data_min_": least, "data_max_": greatest, "data_range_": greatest - least}
        return public | {
            "scale_": scale,
            "min_": low - least * scale,
            "_centre": least,
            "_divisor": divisor,
            "_ends": (low, high),
        }

    def transform(self, X: Any) -> Array:
        def formula(x: Array, centre: Array, divisor: Array) -> Array:
            low, high = self._ends
            scaled = (x - centre) / divisor * (high - low) + low
            return kind_of(x).xp.clip(scaled, low, high) if self.clip else scaled

        return self._apply(X, formula)

    def inverse_transform(self, X: Any) -> Array:
        def formula(x: Array, centre: Array, divisor: Array) -> Array:
            low, high = self._ends
            return (x - low) * (1 / (high - low)) * divisor + centre

        return self._apply(X, formula)
