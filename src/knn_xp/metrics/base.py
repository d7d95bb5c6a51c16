"""What a metric is, and the one order in which its terms are added."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from ..arrays import Array, Kind, namespace

#: Applies a function to each float64 block of some rows.
OverBlocks: TypeAlias = Callable[[Callable[[Array], float]], list[float]]


def fold(terms: Array) -> Array:
    """Add up the last axis of `terms`, which is overwritten, in the order that every backend and kernel uses.

    Pad with zeros to a power of two, then add the upper half onto the lower until one term is left.
    """
    width = terms.shape[-1]
    while width > 1:
        half = 1 << (width - 1).bit_length() - 1
        if width == 2 * half:
            terms = terms[..., :half] + terms[..., half:width]
        else:
            terms[..., : width - half] += terms[..., half:width]
        width = half
    return terms[..., 0]


def ratio(top: Array, bottom: Array) -> Array:
    """Divide, with 0 / 0 as 0."""
    return top / namespace(top).where(top == 0, 1.0, bottom)


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """A distance. Neighbours are ordered by its *key*, the distance before any root, and then by row index.

    The three float64 vectors have an entry for each feature, and are either all given or all None. `centre` and
    `weights` carry an estimator's ``scale=``, and `factors` multiply the terms of a sum.
    """

    name: ClassVar[str]
    #: Rows whose every value is smaller than this, yet not all zero, would have keys that underflow.
    smallest: ClassVar[float] = 0.0
    allows_nan: ClassVar[bool] = False
    #: Whether a distance may be infinite by definition, rather than by overflow.
    unbounded: ClassVar[bool] = False
    can_scale: ClassVar[bool] = True
    #: Whether a distance may be negative.
    signed: ClassVar[bool] = False

    weights: Array | None = None
    centre: Array | None = None
    factors: Array | None = None

    @property
    def family(self) -> str:
        """The sum that forms the key. Tuned kernels know metrics by this alone."""
        return self.name

    @property
    def parameter(self) -> float:
        """The one number, if any, that a tuned kernel needs beside the family."""
        return 0.0

    @abstractmethod
    def keys(self, a: Array, b: Array) -> Array:
        """Return the keys of float64 rows that broadcast against each other, with features on the last axis."""

    def effort(self, features: int) -> float:
        """How many times as long a key takes as a Euclidean one, roughly."""
        return 1.0

    def table(self, queries: Array, rows: Array) -> Array | None:
        """Return the queries x rows matrix of keys, if there is a quicker way to it than `keys`."""
        return None

    def distances(self, keys: Array) -> Array:
        return keys

    def largest_keys(self, distances: Array) -> Array:
        """Bound from above, closely, the keys that stand for these `distances` or less."""
        return distances

    def check(self, largest: float, features: int, name: str) -> None:
        """Refuse data that this metric cannot measure, given its `largest` magnitude."""
        if name == "X" and self.weights is None and 0 < largest < self.smallest:
            raise ValueError(
                f"The largest value in X is {largest:g}, too small for {self.name} distances in float64: "
                f"the limit is {self.smallest:g}. Rescale the data."
            )

    def scaled(self, centre: np.ndarray, weights: np.ndarray) -> Self:
        if not self.can_scale:
            raise ValueError(f"scale= has no meaning for metric={self.name!r}. Pass scale=None.")
        factors = np.ones_like(weights) if self.factors is None else self.factors
        return replace(self, centre=centre, weights=weights, factors=factors)

    def on(self, kind: Kind) -> Self:
        """Return this metric with its NumPy arrays as `kind`."""
        if kind.is_threaded:
            return self
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: kind.dense.adopt(value) for name, value in values.items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays) if arrays else self

    def _differences(self, a: Array, b: Array) -> Array:
        differences = a - b
        if self.weights is not None:
            differences *= self.weights
        return differences

    def _seen(self, rows: Array) -> Array:
        """Return rows as a metric that is not a function of differences sees them."""
        return rows if self.weights is None else (rows - self.centre) * self.weights


class Spatial(Metric):
    """A metric that grows with a p-norm of the difference between *points* made of the rows, so it can be screened."""

    #: Whether `embed` leaves its points centred already.
    centred: ClassVar[bool] = False
    #: Whether queries become points just as rows do.
    symmetric: ClassVar[bool] = True

    @property
    def power(self) -> float:
        """The p of the norm. With 2, products can screen."""
        return 2

    @property
    def is_trusted(self) -> bool:
        """Whether rounding keeps points close enough to their keys for the screen's bound."""
        return True

    def among(self, sample: Callable[[], Array], over_blocks: OverBlocks) -> Self:
        """Return this metric ready to embed some rows, which `sample` draws from."""
        return self

    def for_queries(self) -> Self:
        return self

    def embed(self, rows: Array) -> tuple[Array, Array | None]:
        """Return float64 rows as points, before `stretch`.

        Also returns, for each, any squared length that it has along an axis of its own, which no other point shares.
        """
        return rows, None

    def dimensions(self, features: int) -> int:
        """The axes that a tree of the points has. Without one for a row's length aside, it only seems nearer."""
        return features

    @property
    def stretch(self) -> Array | None:
        """A factor for each axis, to apply to differences between points."""
        return None

    @abstractmethod
    def slack(self, features: int) -> float:
        """Bound the absolute error in a distance between points that rounding, and the key's own, amounts to."""

    @abstractmethod
    def apart(self, keys: Array, queries: Any) -> Array:
        """Return the distances between points that `keys` stand for. Row i of them belongs to row i of `queries`."""
