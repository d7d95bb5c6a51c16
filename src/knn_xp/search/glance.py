"""A search so small that planning it, and cutting it into batches and tiles, would take longer than one kernel call."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..arrays import HOST, Array, Kind, ops, vetting
from ..metrics import Metric
from .parts import Part
from .plan import METHODS, Plan
from .request import Neighbors, finished


class Glance(NamedTuple):
    """Acts like a `Request`, for host queries and one part whose rows are all live."""

    #: "direct" or "skim".
    method: str
    metric: Metric
    part: Part
    queries: np.ndarray
    k: int
    size: int
    kind: Kind
    is_lazy: bool = False

    def keys(self) -> tuple[Array, Array]:
        kernel, shape = kernels.load("numba"), (self.size, self.k)
        keys, places = np.empty(shape), np.empty(shape, np.int64)
        fill = kernel.skim_nearest if self.method == "skim" else kernel.block_nearest
        fill(self.metric, vetting.packed(self.queries), self.part.rows, keys, places)
        return keys, self.part.ids_at(places)

    def collect(
        self, reduce: Callable[[Neighbors], Sequence[Array]], width: int = 0, whole: bool = False
    ) -> list[Array]:
        with HOST.active():
            return [ops.contiguous(part) for part in reduce(finished(self.metric, *self.keys()))]

    def neighbors(self) -> Neighbors:
        with HOST.active():
            found = finished(self.metric, *self.keys())
        return found if self.kind is HOST else Neighbors(*map(self.kind.adopt, found))

    def deliver(self, result: Array, convert: Callable[[Array], Array] | None = None) -> Array:
        return (convert or self.kind.adopt)(result)

    def explain(self) -> Plan:
        why = "the job is too small for codes, a tree or threads to pay"
        return Plan(
            "brute", METHODS[self.method][0], "numba", METHODS[self.method][1], (self.size, self.part.size), 1, why
        )
