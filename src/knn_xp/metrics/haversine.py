"""The distance along a sphere."""

import math
from typing import Any

from ..arrays import Array, namespace, ops
from .base import Spatial


def _angles(rows: Array) -> tuple[Array, Array]:
    """Return latitudes within ±π/2, so that no terms of a key cancel, and their longitudes."""
    xp = namespace(rows)
    turns = xp.round(rows[..., 0] * (1 / math.pi))
    latitudes = rows[..., 0] - turns * math.pi
    return xp.where(turns % 2 == 0, latitudes, -latitudes), rows[..., 1] + turns * math.pi


class Haversine(Spatial):
    """The angle between two places, each a latitude and a longitude in radians. Its points lie on the unit sphere."""

    name = "haversine"
    can_scale = False

    def check(self, largest: float, features: int, name: str) -> None:
        if features != 2:
            raise ValueError(f"Haversine needs 2 features, latitude and longitude, but {name} has {features}.")
        if largest > 4 * math.pi:
            raise ValueError(f"Haversine needs radians, but {name} holds {largest:g}. Convert degrees with np.radians.")

    def keys(self, a: Array, b: Array) -> Array:
        xp, (north_a, east_a), (north_b, east_b) = namespace(a), _angles(a), _angles(b)
        north, east = xp.sin((north_a - north_b) * 0.5), xp.sin((east_a - east_b) * 0.5)
        return xp.clip(north * north + xp.cos(north_a) * xp.cos(north_b) * (east * east), 0.0, 1.0)

    def effort(self, features: int) -> float:
        return 3.0

    def distances(self, keys: Array) -> Array:
        return ops.on_numpy(lambda values: 2.0 * namespace(values).asin(namespace(values).sqrt(values)), keys)

    def largest_keys(self, distances: Array) -> Array:
        xp = namespace(distances)
        return xp.sin(xp.clip(distances * 0.5, max=math.pi / 2)) ** 2 * (1 + 2.0**-40)

    def embed(self, rows: Array) -> tuple[Array, None]:
        xp, (north, east) = namespace(rows), _angles(rows)
        ring = xp.cos(north)
        return xp.stack([ring * xp.cos(east), ring * xp.sin(east), xp.sin(north)], axis=1), None

    def dimensions(self, features: int) -> int:
        return 3

    def slack(self, features: int) -> float:
        return 2.0**-45

    def apart(self, keys: Array, queries: Any) -> Array:
        return 2.0 * namespace(keys).sqrt(keys)
