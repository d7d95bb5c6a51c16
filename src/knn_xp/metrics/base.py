"""What a metric is, and the one order in which its terms are added."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

from ..arrays import Array, Kind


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


@dataclass(frozen=True, eq=False)
class Metric(ABC):
    """A distance. Neighbours are ordered by its *key*, the distance before any root, and then by row index.

    `weights` and `centre` carry an estimator's ``scale=``: float64 vectors with one entry per feature.
    """

    name: ClassVar[str]
    #: The sum that forms the key. Tuned kernels know metrics by this alone.
    family: ClassVar[str]
    #: Rows whose every value is smaller than this, yet not all zero, would have keys that underflow.
    smallest: ClassVar[float] = 0.0

    weights: Array | None = None
    centre: Array | None = None

    @abstractmethod
    def keys(self, a: Array, b: Array) -> Array:
        """Return the keys of float64 rows that broadcast against each other, with features on the last axis."""

    def distances(self, keys: Array) -> Array:
        return keys

    def check_scale(self, largest: float) -> None:
        """Refuse rows whose `largest` magnitude leaves their keys no digits."""
        if 0 < largest < self.smallest:
            raise ValueError(
                f"The largest value in X is {largest:g}, too small for {self.name} distances in float64: "
                f"the limit is {self.smallest:g}. Rescale the data."
            )

    def on(self, kind: Kind) -> Self:
        """Return this metric with its vectors as `kind`."""
        if self.weights is None:
            return self
        return replace(self, weights=kind.adopt(self.weights), centre=kind.adopt(self.centre))


class Embedded(Metric):
    """A metric that grows with the Euclidean distance between transformed rows, so that products can screen it."""

    def embed(self, rows: Array) -> tuple[Array, Array | None]:
        """Return float64 rows as points, before `stretch`.

        Also returns, for each, any squared length that it has along an axis of its own, which no other point shares.
        """
        return rows, None

    @property
    def stretch(self) -> Array | None:
        """A factor for each axis, to apply to differences between points."""
        return None

    @abstractmethod
    def slack(self, features: int) -> float:
        """Bound the absolute error in a squared distance between points that the key's own rounding amounts to."""

    @abstractmethod
    def to_squares(self, keys: Array) -> Array:
        """Return the squared distances between points that `keys` stand for."""

    @abstractmethod
    def from_squares(self, squares: Array) -> Array:
        """Return the distances that squared distances between points stand for."""
