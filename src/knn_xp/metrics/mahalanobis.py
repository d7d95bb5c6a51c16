"""The Mahalanobis distance."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..arrays import Array, namespace, ops
from .base import OverBlocks, Spatial, fold
from .minkowski import Euclidean


@dataclass(frozen=True, eq=False)
class Mahalanobis(Spatial):
    """√((x − y)ᵀ·VI·(x − y)). The key uses VI as it is given, and its factor `whitening` only screens."""

    name = "mahalanobis"
    centred = True
    distances = Euclidean.distances
    largest_keys = Euclidean.largest_keys

    inverse: Array = None
    #: None where VI is too close to singular.
    whitening: Array | None = None
    origin: Array = None
    #: The greatest sum of magnitudes in a row of VI.
    size: float = 0.0

    @classmethod
    def of(cls, inverse: np.ndarray) -> Self:
        spread = np.sqrt(np.where(inverse.diagonal() > 0, inverse.diagonal(), 1.0))
        values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / spread / spread[:, None])
        if values[0] < -1e-6 * values[-1] or values[-1] < 0:
            raise ValueError("V or VI is not positive semi-definite, so distances would be imaginary. Check it.")
        # With this margin, the rounding of keys and points is under 2^-25 of a length, which a code's error covers.
        whitening = spread[:, None] * vectors * np.sqrt(values) if values[0] > len(values) * 2.0**-23 else None
        return cls(inverse=inverse, whitening=whitening, size=float(abs(inverse).sum(axis=1).max()))

    @property
    def is_trusted(self) -> bool:
        return self.whitening is not None

    def keys(self, a: Array, b: Array) -> Array:
        xp, differences = namespace(a), self._differences(a, b)
        images = xp.stack([fold(differences * self.inverse[j, :]) for j in range(differences.shape[-1])], axis=-1)
        keys = fold(images * differences)
        return xp.where(keys < 0, 0.0, keys)

    def effort(self, features: int) -> float:
        return float(features)

    def among(self, sample: Callable[[], Array], over_blocks: OverBlocks) -> Self:
        rows = sample()
        return replace(self, origin=namespace(rows).sort(rows, axis=0, stable=False)[rows.shape[0] // 2, :])

    def embed(self, rows: Array) -> tuple[Array, None]:
        return ops.product(self._differences(rows, self.origin), self.whitening.T), None  # type: ignore[union-attr]

    def slack(self, features: int) -> float:
        return math.sqrt(features * 2.0**-1021 * (1 + self.size))

    def apart(self, keys: Array, queries: Any) -> Array:
        return namespace(keys).sqrt(keys)
