"""What passes between the search and a kernel, beside codes."""

from typing import Any, NamedTuple, TypeAlias

from ..arrays import Array, ops

#: A module with the functions of `portable`. It has either `screen`, or `nearest`, which fuses the steps after it.
Kernel: TypeAlias = Any


#: Fills the empty places in a table of row ids. Its key is infinite.
NO_ROW = 2**31 - 1


class Leaders(NamedTuple):
    """For each query, the best row in each of several parts of a tile: either by position, or by score."""

    positions: Array | None
    scores: Array | None = None
    #: The greatest in each part.
    norms: Array | None = None
    errors: Array | None = None


class Survivors(NamedTuple):
    """The codes that each query has kept so far. A count beyond the tables' width means that they overflowed."""

    counts: Array
    positions: Array
    lowers: Array  # lower bounds on their distances


class Found(NamedTuple):
    """The k nearest rows of each query, where a screen could settle them."""

    keys: Array
    ids: Array
    #: Zero for a settled query. For the others, about how many rows would need refining.
    crowd: Array
    #: For a query that is not settled, about how far its k-th row lies, between points.
    reach: Array


class Schedule(NamedTuple):
    """How a fused kernel walks the codes and guesses its radii. It affects the time taken, never the answer."""

    #: The number of codes seen by the end of each stage.
    ends: Array
    #: In each stage the radius is guessed from the row of this rank so far. Zero means no guess.
    ranks: Array
    #: The share of a pair's errors that a guess allows for.
    margin: float
    delta: float
    #: The rows that a query may hold before it must refine them.
    room: int
    #: A query that is on course to refine more rows than this is given up.
    patience: int


class Pairs(NamedTuple):
    """Queries, by their place in a batch, with rows and their keys."""

    owners: Array
    ids: Array
    keys: Array

    def at(self, places: Array) -> "Pairs":
        return Pairs(*(ops.take(side, places) for side in self))


class Tree(NamedTuple):
    """A balanced kd-tree. Node 1 is the root, and the children of node j are 2j and 2j + 1.

    `points`, `ids` and `boxes` are in the order of the leaves, laid out as the kernel that built them likes.
    """

    points: Array
    ids: Array
    boxes: Array
    #: For each node above the leaves, the feature and the value at which it is split.
    axes: Array
    cuts: Array


class Walk(NamedTuple):
    keys: Array
    ids: Array
    #: The rows and boxes that were tried, if the kernel counts them.
    tried: int = 0
