"""A search so small that planning it, and cutting it into batches and tiles, would take longer than one kernel call."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..arrays import HOST, Array, Kind, ops
from ..metrics import Metric
from ..settings import get_config
from . import admit, costs, order
from .explain import METHODS, Plan
from .history import HISTORY, numba_needs
from .parts import Part, Snapshot
from .recipe import Recipe
from .request import Neighbors, Reduce, finished, unreduced

#: One kernel call that takes no more nanoseconds than this is over before anything better has begun (measured).
_SLIGHT = 700_000
#: About the nanoseconds that a portable glance loses to a tuned one (measured).
_CALLS = 10_000


class Glance(NamedTuple):
    """Acts like a `Request`, for host queries and one part whose rows are all live."""

    kernel: str
    #: "direct" or "skim".
    method: str
    metric: Metric
    part: Part
    queries: np.ndarray
    k: int
    size: int
    kind: Kind
    is_lazy: bool = False

    @staticmethod
    def of(snapshot: Snapshot, recipe: Recipe, queries: Array, k: int, kind: Kind) -> "Glance | None":
        """Return the search as a glance, if a kernel that is at hand would soon be done with it."""
        part, metric, (count, features), asked = snapshot.parts[0], recipe.metric, queries.shape, get_config().kernels
        is_plain = count and type(part.rows) is type(queries) is np.ndarray and snapshot.is_plain
        if not is_plain or asked not in ("auto", "numba") or recipe.algorithm == "kd_tree":
            return None
        # Codes or a tree win sooner if they will be used again, and a tree with few features.
        least, best = _SLIGHT / (3 if part.is_searched else 1.5 if features <= 4 else 1), None
        shape, is_tuned = costs.Shape(part.size, count, features, k), metric.family in kernels.FAMILIES["numba"]
        for method in ("direct", "skim") if features > 8 and kernels.can_skim("numba", metric) else ("direct",):
            if is_tuned and numba_needs(method) in HISTORY.loaded:
                nanoseconds = getattr(costs, method)("numba", False, metric, shape).search
                least, best = (nanoseconds, method) if nanoseconds < least else (least, best)
        if best is not None:
            return Glance("numba", best, metric, part, queries, k, count, kind)
        if asked == "numba" or (is_tuned and HISTORY.is_due("numba", "direct")):
            return None
        is_slight = costs.direct("portable", False, metric, shape).search < _SLIGHT / 10
        return Glance("portable", "direct", metric, part, queries, k, count, kind) if is_slight else None

    def keys(self) -> tuple[Array, Array]:
        kernel, queries = kernels.load(self.kernel), admit.packed(self.queries, self.metric)
        self.part.is_searched = True
        if self.kernel == "portable":
            HISTORY.note(kernel, None, _CALLS * (self.metric.family in kernels.FAMILIES["numba"]))
            table = kernel.block_keys(self.metric, queries, self.part.rows, 1 << 21)
            keys = ops.take_along(table, places := order.first_columns(table, self.k))
        else:
            keys, places = np.empty((self.size, self.k)), np.empty((self.size, self.k), np.int64)
            fill = kernel.skim_nearest if self.method == "skim" else kernel.block_nearest
            fill(self.metric, queries, self.part.rows, keys, places)
        return keys, self.part.ids_at(places)

    def collect(self, reduce: Reduce = unreduced, width: int = 0, whole: bool = False) -> list[Array]:
        with HOST.active():
            return [ops.contiguous(part) for part in reduce(finished(self.metric, *self.keys()))]

    def neighbors(self) -> Neighbors:
        with HOST.active():
            found = finished(self.metric, *self.keys())
        return found if self.kind is HOST else Neighbors(*map(self.kind.adopt, found))

    def deliver(self, result: Array, convert: Callable[[Array], Array] | None = None) -> Array:
        return (convert or self.kind.adopt)(result)

    def explain(self) -> Plan:
        (method, precision), tiles = METHODS[self.method], (self.size, self.part.size)
        why = "the job is too small for codes, a tree or threads to pay"
        return Plan("brute", method, self.kernel, precision, tiles, 1, why)
