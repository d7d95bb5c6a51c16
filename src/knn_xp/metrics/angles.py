"""Metrics that are made of inner products: cosine, correlation, and the inner product itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..arrays import Array, namespace, ops
from .base import OverBlocks, Spatial, fold

#: A row whose largest magnitude is below the first number is multiplied by the second; the last match counts.
#: That brings any row within 2^±240, where the key's fourth powers neither overflow nor underflow.
RESCALING = (
    (float("inf"), 2.0**-824),
    (2.0**600, 2.0**-400),
    (2.0**200, 1.0),
    (2.0**-200, 2.0**400),
    (2.0**-600, 2.0**836),
)
#: A query with a squared length below this has inner products that may underflow, so it has no point.
FAINT = 1e-280


def rescaling(tops: Array) -> Array:
    """Return the factors of rows with these largest magnitudes."""
    xp = namespace(tops)
    factors = xp.ones_like(tops)
    if isinstance(tops, np.ndarray) and tops.size and 2.0**-200 <= tops.min() <= tops.max() < 2.0**200:
        return factors
    for limit, value in RESCALING:
        factors = xp.where(tops < limit, value, factors)
    return factors


class Cosine(Spatial):
    """1 − x·y / (‖x‖·‖y‖), and 1 where either row is zero.

    The key, −s·|s| / (‖x‖²·‖y‖²) with s = x·y, takes no root, so that ties hold and a row is at 0 from itself.
    """

    name = "cosine"

    def _prepare(self, rows: Array) -> Array:
        xp, rows = namespace(rows), self._seen(rows)
        return rows * rescaling(xp.max(xp.abs(rows), axis=-1, keepdims=True))

    def keys(self, a: Array, b: Array) -> Array:
        a, b = self._prepare(a), self._prepare(b)
        return self.from_sums(fold(a * b), fold(a * a) * fold(b * b))

    @staticmethod
    def from_sums(inner: Array, lengths: Array) -> Array:
        xp = namespace(inner)
        return 0.0 - inner * xp.abs(inner) / xp.where(lengths > 0, lengths, 1.0)

    def distances(self, keys: Array) -> Array:
        xp = namespace(keys)
        return xp.clip(1.0 + xp.copysign(ops.sqrt(xp.abs(keys)), keys), 0.0, 2.0)

    def largest_keys(self, distances: Array) -> Array:
        xp, opposite = namespace(distances), distances - (1 - 2.0**-48)
        return xp.where(distances >= 2, xp.inf, opposite * xp.abs(opposite))

    def embed(self, rows: Array) -> tuple[Array, Array]:
        # A zero row becomes a unit vector on an axis of its own, which is at right angles to everything.
        xp, rows = namespace(rows), self._prepare(rows)
        lengths = xp.sqrt(xp.sum(rows * rows, axis=1))
        rows /= xp.where(lengths > 0, lengths, 1.0)[:, None]
        return rows, xp.astype(lengths == 0, xp.float64)

    def slack(self, features: int) -> float:
        return math.sqrt((features + 64) * 2.0**-49)  # the key's three sums, and the sum that normalises each point

    def apart(self, keys: Array, queries: Any) -> Array:
        return namespace(keys).sqrt(2.0 * self.distances(keys))

    def from_squares(self, squares: Array) -> Array:
        return namespace(squares).clip(squares * 0.5, 0.0, 2.0)


class Correlation(Cosine):
    """The cosine distance between rows less their own means, and 1 where either row is constant."""

    name = "correlation"

    def _seen(self, rows: Array) -> Array:
        # d times the deviation is exact for whole numbers, and taking off the first value makes it 0 for constants.
        rows = super()._seen(rows)
        rows = rows - rows[..., :1]
        return rows * float(rows.shape[-1]) - fold(rows + 0.0)[..., None]


@dataclass(frozen=True, eq=False)
class InnerProduct(Spatial):
    """−x·y, so that the nearest row has the greatest inner product.

    An axis of its own makes each row's point as long as the `longest`, M. With the query stretched to that length too,
    the squared distance between their points is 2M·(M − x·q / ‖q‖).
    """

    name = "inner_product"
    smallest = 1e-150
    symmetric = False
    signed = True

    longest: float = 0.0
    asking: bool = False

    @property
    def parameter(self) -> float:
        return -self.longest if self.asking else self.longest

    def keys(self, a: Array, b: Array) -> Array:
        return 0.0 - fold(self._seen(a) * self._seen(b))

    def among(self, sample: Callable[[], Array], over_blocks: OverBlocks) -> Self:
        square = max(over_blocks(lambda block: float(namespace(block).max(ops.squared_lengths(self._seen(block))))))
        return replace(self, longest=math.sqrt(max(square, FAINT)) * (1 + 2.0**-20))

    def for_queries(self) -> Self:
        return replace(self, asking=True)

    def _stretches(self, rows: Array) -> Array:
        xp, squares = namespace(rows), ops.squared_lengths(rows)
        return xp.where(squares < FAINT, 0.0, self.longest / xp.sqrt(xp.where(squares < FAINT, 1.0, squares)))

    def embed(self, rows: Array) -> tuple[Array, Array]:
        xp, rows = namespace(rows), self._seen(rows)
        if not self.asking:
            return rows, self.longest * self.longest - ops.squared_lengths(rows)
        stretches = self._stretches(rows)
        return rows * stretches[:, None], xp.where(stretches > 0, xp.zeros_like(stretches), xp.inf)

    def dimensions(self, features: int) -> int:
        return features + 1

    def slack(self, features: int) -> float:
        return self.longest * math.sqrt((features + 64) * 2.0**-49)

    def apart(self, keys: Array, queries: Any) -> Array:
        xp, stretches = namespace(keys), self._stretches(self._seen(ops.as_float64(queries)))
        stretches = stretches[:, None] if keys.ndim == 2 else stretches
        squares = 2.0 * (self.longest * self.longest + keys * stretches)
        return xp.where(stretches > 0, xp.sqrt(xp.where(squares > 0, squares, 0.0)), xp.inf)
