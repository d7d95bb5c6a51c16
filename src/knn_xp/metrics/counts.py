"""Metrics that count features. Between rows of zeros and ones, a product gives the counts exactly."""

from collections.abc import Callable
from dataclasses import dataclass

from ..arrays import Array, namespace, ops
from .base import Metric, ratio

#: Each takes the features that are true in both rows, in the first alone, in the second alone, and in neither.
FORMULAS: dict[str, Callable[[Array, Array, Array, Array], Array]] = {
    "jaccard": lambda both, a, b, neither: ratio(a + b, a + b + both),
    "dice": lambda both, a, b, neither: ratio(a + b, a + b + 2 * both),
    "kulsinski": lambda both, a, b, neither: ratio(2 * (a + b) + neither, 2 * (a + b) + neither + both),
    "matching": lambda both, a, b, neither: ratio(a + b, a + b + both + neither),
    "rogerstanimoto": lambda both, a, b, neither: ratio(2 * (a + b), 2 * (a + b) + both + neither),
    "russellrao": lambda both, a, b, neither: ratio(a + b + neither, a + b + both + neither),
    "sokalsneath": lambda both, a, b, neither: ratio(2 * (a + b), 2 * (a + b) + both),
    "yule": lambda both, a, b, neither: ratio(2 * a * b, both * neither + a * b),
}
FORMULAS["sokalmichener"] = FORMULAS["rogerstanimoto"]


def _count(mask: Array) -> Array:
    xp = namespace(mask)
    return xp.astype(xp.count_nonzero(mask, axis=-1), xp.float64)


@dataclass(frozen=True, eq=False)
class Boolean(Metric):
    """One of `FORMULAS`. Any value but 0 is true."""

    can_scale = False

    formula: str = "jaccard"

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.formula

    def from_counts(self, both: Array, in_a: Array, in_b: Array, features: int) -> Array:
        a = in_a - both
        return FORMULAS[self.formula](both, a, in_b - both, (features - in_b) - a)

    def keys(self, a: Array, b: Array) -> Array:
        return self.from_counts(_count((a != 0) & (b != 0)), _count(a != 0), _count(b != 0), a.shape[-1])

    def table(self, queries: Array, rows: Array) -> Array:
        xp, a, b = namespace(rows), ops.is_nonzero(queries), ops.is_nonzero(rows)
        exact = xp.float32 if rows.shape[1] < 2**24 else xp.float64
        both = ops.as_float64(ops.product(xp.astype(a, exact), xp.astype(b, exact)))
        return self.from_counts(both, _count(a)[:, None], _count(b), rows.shape[1])


class Hamming(Metric):
    """The share of features that differ."""

    name = "hamming"

    def keys(self, a: Array, b: Array) -> Array:
        unequal = _count(a != b)
        return unequal / namespace(a).full_like(unequal, a.shape[-1])

    def table(self, queries: Array, rows: Array) -> Array | None:
        both_boolean = all(side.dtype == namespace(rows).bool for side in (queries, rows))
        return Boolean(formula="matching").table(queries, rows) if both_boolean else None
