"""Exact search, written once against the Array API.

`plan` chooses a method and a kernel without touching an array. `direct` reads every row as it is. `staged` and `fused`
screen on the codes of a `corpus`, and `widen` deals with the queries that a screen could not settle.
"""

from .explain import Plan
from .index import Index
from .once import kneighbors
from .pairwise import pairwise_distances
from .radius import RadiusNeighbors
from .request import Neighbors

__all__ = ["Index", "Neighbors", "Plan", "RadiusNeighbors", "kneighbors", "pairwise_distances"]
