"""Metrics that no screen serves, so that every pair is compared."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..arrays import Array, namespace
from .base import Metric, fold, ratio
from .minkowski import Euclidean


class Canberra(Metric):
    """Σ |x − y| / (|x| + |y|)."""

    name = "canberra"

    def keys(self, a: Array, b: Array) -> Array:
        xp, a, b = namespace(a), self._seen(a), self._seen(b)
        return fold(ratio(xp.abs(a - b), xp.abs(a) + xp.abs(b)))


class BrayCurtis(Metric):
    """Σ |x − y| / Σ |x + y|."""

    name = "braycurtis"
    unbounded = True

    def keys(self, a: Array, b: Array) -> Array:
        xp, a, b = namespace(a), self._seen(a), self._seen(b)
        return ratio(fold(xp.abs(a - b)), fold(xp.abs(a + b)))


class NanEuclidean(Metric):
    """The Euclidean distance over the features that both rows have, scaled up to all. Infinite if they share none."""

    name = "nan_euclidean"
    smallest = Euclidean.smallest
    allows_nan = unbounded = True
    distances = Euclidean.distances
    largest_keys = Euclidean.largest_keys

    def keys(self, a: Array, b: Array) -> Array:
        xp, terms = namespace(a), self._differences(a, b)
        known = ~xp.isnan(terms)
        shared = xp.astype(xp.count_nonzero(known, axis=-1), xp.float64)
        keys = fold(xp.where(known, terms * terms, 0.0)) * (xp.full_like(shared, terms.shape[-1]) / shared)
        return xp.where(shared > 0, keys, xp.inf)


@dataclass(frozen=True, eq=False)
class Custom(Metric):
    """A user's function of two rows. It gets copies, so it cannot change the index."""

    name = "callable"
    allows_nan = unbounded = signed = True

    function: Callable[..., Any] = math.dist
    params: Mapping[str, Any] = field(default_factory=dict)

    def between(self, a: Any, b: Any) -> float:
        value = float(self.function(a, b, **self.params))
        if math.isnan(value):
            raise ValueError(f"The metric {self.function!r} returned NaN, so the neighbours have no order.")
        return value

    def keys(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        a, b = xp.broadcast_arrays(self._seen(a), self._seen(b))
        left, right = (xp.reshape(side * 1.0, (-1, side.shape[-1])) for side in (a, b))
        values = [self.between(left[pair, :], right[pair, :]) for pair in range(left.shape[0])]
        return xp.reshape(xp.asarray(values, dtype=xp.float64, device=a.device), a.shape[:-1])
