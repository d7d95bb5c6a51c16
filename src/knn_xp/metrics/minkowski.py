"""Metrics that are a function of the weighted differences between two rows."""

from dataclasses import dataclass

from ..arrays import Array, namespace
from .base import Embedded, Metric, fold


def _differences(a: Array, b: Array, weights: Array | None) -> Array:
    differences = a - b
    if weights is not None:
        differences *= weights
    return differences


class SquaredEuclidean(Embedded):
    """Σ (x − y)²."""

    name = "sqeuclidean"
    family = "squares"
    smallest = 1e-150

    def keys(self, a: Array, b: Array) -> Array:
        terms = _differences(a, b, self.weights)
        terms *= terms
        return fold(terms)

    @property
    def stretch(self) -> Array | None:
        return self.weights

    def slack(self, features: int) -> float:
        return features * 2.0**-1021  # each term may underflow

    def to_squares(self, keys: Array) -> Array:
        return keys

    def from_squares(self, squares: Array) -> Array:
        return self.distances(squares)


class Euclidean(SquaredEuclidean):
    """√Σ (x − y)²."""

    name = "euclidean"

    def distances(self, keys: Array) -> Array:
        return namespace(keys).sqrt(keys)


class Manhattan(Metric):
    """Σ |x − y|."""

    name = "manhattan"
    family = "magnitudes"

    def keys(self, a: Array, b: Array) -> Array:
        return fold(namespace(a).abs(_differences(a, b, self.weights)))


class Chebyshev(Metric):
    """max |x − y|."""

    name = "chebyshev"
    family = "largest"

    def keys(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        return xp.max(xp.abs(_differences(a, b, self.weights)), axis=-1)


@dataclass(frozen=True, eq=False)
class Minkowski(Metric):
    """(Σ |x − y|^p)^(1/p).

    The key is the sum while that lies within 2^±400. With p > 1 the sum soon leaves float64's range, so beyond those
    limits the key carries on in proportion to the distance, computed from differences over their largest.
    """

    name = "minkowski"
    family = "powers"

    p: float = 2.0

    @property
    def _limits(self) -> list[tuple[float, float]]:
        """The key and the distance at which the lower and the upper extension start."""
        return [(2.0**power, 2.0 ** (power / self.p)) for power in (-400, 400)]

    def keys(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        sizes = xp.abs(_differences(a, b, self.weights))
        keys = fold(sizes**self.p)
        if self.p < 1:
            return keys
        (low, near), (high, far) = self._limits
        beyond = (keys < low) | (keys > high)
        if xp.any(beyond):
            sizes = sizes[beyond]
            top = xp.max(sizes, axis=-1, keepdims=True)
            distances = top[:, 0] * fold((sizes / xp.where(top > 0, top, 1.0)) ** self.p) ** (1 / self.p)
            keys[beyond] = xp.where(keys[beyond] < low, distances * (low / near), distances * (high / far))
        return keys

    def distances(self, keys: Array) -> Array:
        xp, roots = namespace(keys), keys ** (1 / self.p)
        if self.p < 1:
            return roots
        (low, near), (high, far) = self._limits
        return xp.where(keys < low, keys * (near / low), xp.where(keys > high, keys * (far / high), roots))
