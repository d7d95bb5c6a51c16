"""The metrics, each defined in one place, and their names."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ..settings import check_choice
from .base import Embedded, Metric
from .cosine import Cosine
from .minkowski import Chebyshev, Euclidean, Manhattan, Minkowski, SquaredEuclidean

__all__ = ["Embedded", "Metric", "make_metric"]

_BY_NAME: dict[str, type[Metric]] = {
    "euclidean": Euclidean,
    "l2": Euclidean,
    "sqeuclidean": SquaredEuclidean,
    "cosine": Cosine,
    "manhattan": Manhattan,
    "cityblock": Manhattan,
    "l1": Manhattan,
    "chebyshev": Chebyshev,
    "infinity": Chebyshev,
    "minkowski": Minkowski,
    "p": Minkowski,
}
_BY_POWER: dict[float, type[Metric]] = {1: Manhattan, 2: Euclidean, math.inf: Chebyshev}


def make_metric(name: Any, p: Any = 2, params: Any = None) -> Metric:
    """Build a metric from the arguments that users give."""
    check_choice("metric", name, tuple(_BY_NAME))
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"metric_params must be a dict or None; got {params!r}.")
    params, chosen = dict(params or {}), _BY_NAME[name]
    if chosen is Minkowski:
        p = params.pop("p", p)
    if params:
        raise ValueError(f"metric={name!r} does not take the metric_params {list(params)}.")
    if chosen is not Minkowski:
        return chosen()
    if isinstance(p, bool) or not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0; got {p!r}.")
    return _BY_POWER[float(p)]() if p in _BY_POWER else Minkowski(p=float(p))
