"""The cosine distance."""

from ..arrays import Array, namespace
from .base import Embedded, fold

#: A row whose largest magnitude is below the first number is multiplied by the second; the last match counts.
#: That brings any row within 2^±240, where the key's fourth powers neither overflow nor underflow.
RESCALING = (
    (float("inf"), 2.0**-824),
    (2.0**600, 2.0**-400),
    (2.0**200, 1.0),
    (2.0**-200, 2.0**400),
    (2.0**-600, 2.0**836),
)


class Cosine(Embedded):
    """1 − x·y / (‖x‖·‖y‖), and 1 where either row is zero.

    The key, −s·|s| / (‖x‖²·‖y‖²) with s = x·y, takes no root, so that ties hold and a row is at 0 from itself.
    """

    name = "cosine"
    family = "cosine"

    def _prepare(self, rows: Array) -> Array:
        xp = namespace(rows)
        if self.weights is not None:
            rows = (rows - self.centre) * self.weights
        top = xp.max(xp.abs(rows), axis=-1, keepdims=True)
        factor = xp.ones_like(top)
        for limit, value in RESCALING:
            factor = xp.where(top < limit, value, factor)
        return rows * factor

    def keys(self, a: Array, b: Array) -> Array:
        xp, a, b = namespace(a), self._prepare(a), self._prepare(b)
        inner, lengths = fold(a * b), fold(a * a) * fold(b * b)
        return 0.0 - inner * xp.abs(inner) / xp.where(lengths > 0, lengths, 1.0)

    def distances(self, keys: Array) -> Array:
        xp = namespace(keys)
        return xp.clip(1.0 + xp.copysign(xp.sqrt(xp.abs(keys)), keys), 0.0, 2.0)

    def embed(self, rows: Array) -> tuple[Array, Array]:
        # A zero row becomes a unit vector on an axis of its own, which is at right angles to everything.
        xp, rows = namespace(rows), self._prepare(rows)
        lengths = xp.sqrt(xp.sum(rows * rows, axis=1))
        rows /= xp.where(lengths > 0, lengths, 1.0)[:, None]
        return rows, xp.astype(lengths == 0, xp.float64)

    def slack(self, features: int) -> float:
        return (features + 64) * 2.0**-49  # the key's three sums, and the sum that normalises each point

    def to_squares(self, keys: Array) -> Array:
        return 2.0 * self.distances(keys)

    def from_squares(self, squares: Array) -> Array:
        return namespace(squares).clip(squares * 0.5, 0.0, 2.0)
