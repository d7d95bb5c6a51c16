"""Metrics that are a p-norm of the weighted differences between two rows."""

import math
from dataclasses import dataclass
from typing import Any

from ..arrays import Array, namespace, ops
from .base import Spatial, fold

#: Whole powers up to this are taken by multiplication, so they are the same on every backend.
MULTIPLIED = 8
#: A Minkowski key is the plain sum between these.
PLAIN = (2.0**-400, 2.0**400)


class Norm(Spatial):
    """A key that no difference's growing can lower, so that the nearest corner of a box bounds all rows inside."""

    def _weighed(self, terms: Array) -> Array:
        if self.factors is not None:
            terms *= self.factors
        return terms

    @property
    def stretch(self) -> Array | None:
        if self.factors is None:
            return None
        return self.weights * (self.factors if self.power == math.inf else self.factors ** (1 / self.power))

    def slack(self, features: int) -> float:
        return features * 2.0**-1021  # each term may underflow

    def apart(self, keys: Array, queries: Any) -> Array:
        return self.distances(keys)


class SquaredEuclidean(Norm):
    """Σ w·(x − y)²."""

    name = "sqeuclidean"
    family = "squares"
    smallest = 1e-150

    def keys(self, a: Array, b: Array) -> Array:
        terms = self._differences(a, b)
        terms *= terms
        return fold(self._weighed(terms))

    def slack(self, features: int) -> float:
        greatest = 0.0 if self.factors is None else float(namespace(self.factors).max(self.factors))
        return math.sqrt(super().slack(features) * (1 + greatest))

    def apart(self, keys: Array, queries: Any) -> Array:
        return namespace(keys).sqrt(keys)

    def from_squares(self, squares: Array) -> Array:
        """Return the distances that squared distances between points stand for."""
        return self.distances(squares)


class Euclidean(SquaredEuclidean):
    """√Σ w·(x − y)². The standardised Euclidean distance has w = 1 / V."""

    name = "euclidean"

    def distances(self, keys: Array) -> Array:
        return ops.sqrt(keys)

    def largest_keys(self, distances: Array) -> Array:
        return distances * distances * (1 + 2.0**-50)


class Manhattan(Norm):
    """Σ w·|x − y|."""

    name = "manhattan"
    family = "magnitudes"
    power = 1

    def keys(self, a: Array, b: Array) -> Array:
        return fold(self._weighed(namespace(a).abs(self._differences(a, b))))


class Chebyshev(Norm):
    """max |x − y|, over the features whose w is not 0."""

    name = "chebyshev"
    family = "largest"
    power = math.inf

    def keys(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        return xp.max(self._weighed(xp.abs(self._differences(a, b))), axis=-1)


@dataclass(frozen=True, eq=False)
class Minkowski(Norm):
    """(Σ w·|x − y|^p)^(1/p).

    The key is the sum while that lies within `PLAIN`. With p > 1 the sum soon leaves float64's range, so beyond those
    limits the key carries on in proportion to the distance, computed from differences over their largest.
    """

    name = "minkowski"

    p: float = 2.0

    @property
    def family(self) -> str:
        return "powers" if self.p.is_integer() and self.p <= MULTIPLIED else self.name

    @property
    def power(self) -> float:
        return self.p

    parameter = power

    @property
    def _limits(self) -> list[tuple[float, float]]:
        """The key and the distance at which the lower and the upper extension start."""
        return [(key, key ** (1 / self.p)) for key in PLAIN]

    def _sum(self, sizes: Array) -> Array:
        if self.family != "powers":
            return fold(self._weighed(sizes**self.p))
        terms = sizes * sizes
        for _ in range(int(self.p) - 2):
            terms *= sizes
        return fold(self._weighed(terms))

    def keys(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        sizes = xp.abs(self._differences(a, b))
        if self.factors is not None:
            sizes = xp.where(self.factors > 0, sizes, 0.0)
        keys = self._sum(sizes)
        if self.p < 1:
            return keys
        (low, near), (high, far) = self._limits
        beyond = (keys < low) | (keys > high)
        if xp.any(beyond):
            sizes = sizes[beyond]
            top = xp.max(sizes, axis=-1, keepdims=True)
            distances = top[:, 0] * self._sum(sizes / xp.where(top > 0, top, 1.0)) ** (1 / self.p)
            keys[beyond] = xp.where(keys[beyond] < low, distances * (low / near), distances * (high / far))
        return keys

    def distances(self, keys: Array) -> Array:
        xp, roots = namespace(keys), ops.on_numpy(lambda values: values ** (1 / self.p), keys)
        if self.p < 1:
            return roots
        (low, near), (high, far) = self._limits
        return xp.where(keys < low, keys * (near / low), xp.where(keys > high, keys * (far / high), roots))

    def largest_keys(self, distances: Array) -> Array:
        xp, distances = namespace(distances), distances * (1 + 2.0**-40) + 2.0**-1070
        if self.p < 1:
            return distances**self.p * (1 + 2.0**-40)
        (low, near), (high, far) = self._limits
        outer = xp.where(distances < near, distances * (low / near), distances * (high / far))
        return xp.where((distances < near) | (distances > far), outer, distances**self.p)

    def slack(self, features: int) -> float:
        return 2.0**-660  # below this, even the extension underflows
