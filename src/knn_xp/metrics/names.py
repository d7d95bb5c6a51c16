"""The metrics' names, and the parameters that each takes."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..arrays import ops, to_host
from ..settings import check_choice
from .angles import Correlation, Cosine, InnerProduct
from .base import Metric
from .counts import FORMULAS, Boolean, Hamming
from .haversine import Haversine
from .mahalanobis import Mahalanobis
from .minkowski import Chebyshev, Euclidean, Manhattan, Minkowski, SquaredEuclidean
from .others import BrayCurtis, Canberra, Custom, NanEuclidean

_NORMS: dict[str, type[Metric]] = {
    "euclidean": Euclidean,
    "l2": Euclidean,
    "sqeuclidean": SquaredEuclidean,
    "manhattan": Manhattan,
    "cityblock": Manhattan,
    "l1": Manhattan,
    "chebyshev": Chebyshev,
    "infinity": Chebyshev,
    "minkowski": Minkowski,
    "p": Minkowski,
}
_BY_POWER: dict[float, type[Metric]] = {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}
_PLAIN: dict[str, Callable[[], Metric]] = {
    metric.name: metric
    for metric in (Cosine, Correlation, InnerProduct, Haversine, Hamming, Canberra, BrayCurtis, NanEuclidean)
}
NAMES = (*_NORMS, *_PLAIN, "seuclidean", "mahalanobis", *FORMULAS, "pyfunc")


def make_metric(name: Any, p: Any = 2, params: Any = None, features: int = 0) -> Metric:
    """Build a metric from the arguments that users give."""
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None; got {params!r}.")
    if callable(name):
        return Custom(function=name, params=dict(params or {}))
    if isinstance(name, str) and name == "precomputed":
        raise ValueError("Only the estimators, such as NearestNeighbors, take metric='precomputed'.")
    check_choice("metric, unless a callable,", name, NAMES)
    params = {key: value for key, value in (params or {}).items() if value is not None}
    if name == "pyfunc":
        if not callable(params.get("func")):
            raise ValueError("metric='pyfunc' needs a callable as metric_params['func'].")
        return Custom(function=params.pop("func"), params=params)
    metric = _build(name, p, params, features)
    if params:
        raise ValueError(f"metric={name!r} does not take the metric_params {list(params)}.")
    return metric


def _build(name: str, p: Any, params: dict[str, Any], features: int) -> Metric:
    """Takes from `params` those that it uses."""
    if name in _NORMS:
        extra: dict[str, Any] = {}
        chosen = _NORMS[name]
        if chosen is Minkowski:
            p = params.pop("p", p)
            if isinstance(p, bool) or not isinstance(p, int | float | Real) or not float(p) > 0:
                raise ValueError(f"p must be a number above 0; got {p!r}.")
            chosen, extra = (_BY_POWER[float(p)], {}) if p in _BY_POWER else (Minkowski, {"p": float(p)})
        if "w" not in params:
            return chosen(**extra)
        factors = _array(params, "w", (features,))
        if (factors < 0).any():
            raise ValueError(f"metric_params['w'] must hold no negative weights; got {factors.min():g}.")
        return _with_factors(chosen, np.sign(factors) if chosen is Chebyshev else factors, **extra)
    if name == "seuclidean":
        variances = _array(params, "V", (features,))
        if (variances < 0).any():
            raise ValueError(f"metric_params['V'] must hold no negative variances; got {variances.min():g}.")
        return _with_factors(Euclidean, 1 / np.where(variances > 1e-300, variances, 1.0))
    if name == "mahalanobis":
        if "V" in params and "VI" not in params:
            return Mahalanobis.of(invert(_array(params, "V", (features, features))))
        return Mahalanobis.of(_array(params, "VI", (features, features)))
    return Boolean(formula=name) if name in FORMULAS else _PLAIN[name]()


def invert(covariance: np.ndarray) -> np.ndarray:
    """Invert a covariance, whatever its features' units. Directions without variance count for nothing."""
    spread = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    return np.linalg.pinv(covariance / spread / spread[:, None], rtol=1e-12, hermitian=True) / spread / spread[:, None]


def _with_factors(chosen: type[Metric], factors: np.ndarray, **extra: Any) -> Metric:
    return chosen(weights=np.ones_like(factors), centre=np.zeros_like(factors), factors=factors, **extra)


def _array(params: dict[str, Any], name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name not in params:
        usual = "X.var(axis=0, ddof=1)" if name == "V" else "np.linalg.inv(np.cov(X.T))"
        raise ValueError(f"This metric needs metric_params[{name!r}], of shape {shape}: for example, {usual}.")
    values = to_host(params.pop(name))
    if values.shape != shape or values.dtype.kind not in "biufV" or not np.isfinite(ops.as_float64(values)).all():
        raise ValueError(
            f"metric_params[{name!r}] must hold finite numbers in shape {shape}, to match the features; "
            f"got {values.dtype} in shape {values.shape}."
        )
    return np.array(ops.as_float64(values), order="C")
