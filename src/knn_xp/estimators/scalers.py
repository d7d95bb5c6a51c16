"""`StandardScaler` and `MinMaxScaler`."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from .. import scaling
from ..arrays import Array, Kind, intake, kind_of
from ..settings import get_config
from .base import Estimator

Statistics = TypeVar("Statistics")


class _Scaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Maps x to (x − centre) / divisor, and then on as a subclass says."""

    _kind: Kind
    _centre: np.ndarray
    _divisor: np.ndarray

    def _measure(self, X: Any, measure: Callable[[Array, int], Statistics]) -> tuple[Statistics, Array]:
        rows, threads = intake.as_rows(X), get_config().threads
        with kind_of(rows).active():
            return measure(intake.checked(kind_of(rows).working().adopt(rows), "X", threads)[0], threads), rows

    def _keep(self, X: Any, rows: Array, centre: np.ndarray, divisor: np.ndarray, **public: np.ndarray | None) -> Self:
        kind = kind_of(rows)
        fitted = {name: None if value is None else kind.adopt(value) for name, value in public.items()}
        self._commit(
            X, rows.shape[1], n_samples_seen_=rows.shape[0], _kind=kind, _centre=centre, _divisor=divisor, **fitted
        )
        return self

    def _apply(self, X: Any, formula: Callable[[Array, Array, Array], Array]) -> Array:
        self._check_fitted()
        names = getattr(self, "feature_names_in_", None)
        intake.check_columns(X, None if names is None else list(names), "X")
        rows, kind = intake.as_queries(X, "X", self._kind, self.n_features_in_, type(self).__name__)
        working, threads = kind.working(), get_config().threads
        with kind.active():
            rows = intake.checked(working.adopt(rows), "X", threads)[0]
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

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None) -> Self:
        (mean, deviation), rows = self._measure(X, scaling.moments)
        divisor = scaling.divisors(deviation, mean) if self.with_std else np.ones_like(mean)
        return self._keep(
            X,
            rows,
            mean if self.with_mean else np.zeros_like(mean),
            divisor,
            mean_=mean if self.with_mean or self.with_std else None,
            var_=deviation**2 if self.with_std else None,
            scale_=divisor if self.with_std else None,
        )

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

    _ends: tuple[float, float]

    def __init__(self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def fit(self, X: Any, y: Any = None) -> Self:
        ends = np.asarray(self.feature_range)
        if not (ends.shape == (2,) and ends.dtype.kind in "iuf" and np.isfinite(ends).all() and ends[0] < ends[1]):
            raise ValueError(f"feature_range must be two numbers, the smaller first; got {self.feature_range!r}.")
        (least, greatest), rows = self._measure(X, scaling.extremes)
        divisor = scaling.divisors(greatest - least, least)
        low, high = self._ends = float(ends[0]), float(ends[1])
        scale = (high - low) / divisor
        public = {"data_min_": least, "data_max_": greatest, "data_range_": greatest - least}
        return self._keep(X, rows, least, divisor, scale_=scale, min_=low - least * scale, **public)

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
