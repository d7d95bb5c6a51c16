"""A search that has been checked and planned, and its run through batches of queries."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from .. import progress
from ..arrays import HOST, Array, Kind, namespace, ops
from ..metrics import Metric
from ..settings import check_count
from ..threads import run, spans
from . import order

#: The values in the piece of a batch that one thread finishes at a time, so that they stay in its cache (measured).
_PIECE = 1 << 16


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first, as two arrays of queries x k."""

    distances: Array
    indices: Array


#: Makes arrays with a row for each query out of some queries' neighbours.
Reduce: TypeAlias = Callable[[Neighbors], Sequence[Array]]


def unreduced(found: Neighbors) -> Neighbors:
    return found


def check_k(k: int | None, eligible: int, without_self: bool, owner: str) -> int:
    """Return how many neighbours to find, a row itself included. With no `k`, a search is planned as for a few."""
    if k is None:
        return 8
    if check_count("k", k) > eligible - without_self:
        rows = f"{max(0, eligible - without_self)} rows{' besides each row itself' * without_self}"
        raise ValueError(
            f"{k} neighbours were asked for (k={k}), but {owner} has only {rows} to choose from. Ask for fewer."
        )
    return int(k) + without_self


def finished(
    metric: Metric, keys: Array, ids: Array, own: Array | None = None, own_keys: Array | None = None
) -> Neighbors:
    """Turn keys into distances. Queries that are the rows `own` leave themselves out, or with `own_keys` come first."""
    xp = namespace(keys)
    if not (metric.unbounded or xp.all(xp.isfinite(keys[:, :: max(1, keys.shape[1] - 1)]))):  # they are sorted
        raise ValueError("Distances overflow float64 once scaled. Check the queries for wild values.")
    if own is not None:
        keys, ids = order.without_self(keys, ids, own)
        if own_keys is not None:
            keys, ids = xp.concat([own_keys[:, None], keys], axis=1), xp.concat([own[:, None], ids], axis=1)
    return Neighbors(metric.distances(keys), ids)


class Request(NamedTuple):
    #: A `Searcher`, or anything that acts like one.
    searcher: Any
    #: None stands for the rows themselves. The searcher then finds one neighbour more than is wanted.
    queries: Array | None
    #: The number of queries.
    size: int
    #: What the caller's results are.
    kind: Kind
    #: Whether each row is its own first neighbour, rather than left out.
    with_self: bool = False
    is_lazy: bool = False

    @property
    def home(self) -> Kind:
        """The kind that results are gathered in: the one that computes, unless the caller is on another device."""
        working = self.searcher.kind
        return self.kind.working() if self.kind.is_host and not working.is_host else working

    def batches(self, step: int) -> Iterator[tuple[slice, Array, Array | None]]:
        """Yield each batch's place, its queries, and their own ids if they are rows."""
        working, start = self.searcher.kind, 0
        if self.queries is None:
            batches = self.searcher.own_rows(step)
        else:
            batches = ((self.queries[span, :], None) for span in spans(self.size, step))
        for queries, own in batches:
            span = slice(start, start := start + queries.shape[0])
            progress.begin_batch(queries.shape[0])
            yield span, self.searcher.adopt(queries), None if own is None else working.adopt(own)
        progress.begin_batch(0)

    def neighbors(self) -> Neighbors:
        return Neighbors(*map(self.kind.adopt, self.collect()))

    def deliver(self, result: Array, convert: Callable[[Array], Array] | None = None) -> Array:
        """Hand over one of the arrays from `collect`, as the caller's kind or as `convert` makes it."""
        return (convert or self.kind.adopt)(result)

    def keys(self) -> tuple[Array, Array]:
        """Return the neighbours' keys and ids, for a merge with those of other shards."""
        working = self.searcher.kind
        with self.kind.active(), working.active():
            found = [
                self._nothing(),
                *(self.searcher.nearest(queries) for _, queries, _ in self.batches(self.searcher.batch(0))),
            ]
            return working.xp.concat([keys for keys, _ in found]), working.xp.concat([ids for _, ids in found])

    def explain(self) -> Any:
        return self.searcher.explain()

    def _nothing(self) -> Neighbors:
        xp, device = self.searcher.kind.xp, self.searcher.kind.device
        shape = 0, self.searcher.shape.k - (self.queries is None and not self.with_self)
        return Neighbors(*(xp.empty(shape, dtype=dtype, device=device) for dtype in (xp.float64, xp.int64)))

    def collect(self, reduce: Reduce = unreduced, width: int = 0, whole: bool = False) -> list[Array]:
        """Stack the arrays that `reduce` makes of each piece's neighbours, or of the `whole` at once.

        `width` is the number of values that it makes for each query, where that may be many more than k.
        """
        working, home = self.searcher.kind, self.home
        with self.kind.active(), working.active():
            if whole:
                found = Neighbors(*map(working.adopt, self.collect()))
                return [home.adopt(part) for part in reduce(found)]
            if not self.size:
                return [home.adopt(part) for part in reduce(self._nothing())]
            results: list[Array] = []
            with progress.bar(self.size):
                for batch in self.batches(self.searcher.batch(width)):
                    self._run(*batch, reduce, width, results)
            return results

    def _run(
        self, span: slice, queries: Array, own: Array | None, reduce: Any, width: int, results: list[Array]
    ) -> None:
        searcher, home, threaded = self.searcher, self.home, self.searcher.kind.is_threaded
        keys, ids = searcher.nearest(queries)
        own_keys = searcher.own_keys(queries, own) if self.with_self else None

        def finish(piece: slice) -> None:
            selves = (None if side is None else side[piece] for side in (own, own_keys))
            found = finished(searcher.metric, keys[piece, :], ids[piece, :], *selves)
            parts = [home.adopt(part) for part in reduce(found)]
            if piece.stop - piece.start == self.size:
                results.extend(map(ops.contiguous, parts))
                return
            if (
                not results
                and reduce is unreduced
                and own is None
                and keys.shape[0] == self.size
                and home is HOST is searcher.kind
            ):
                results.extend(map(ops.contiguous, (keys, ids)))  # the keys make way for their distances
            elif not results:
                results.extend(ops.empty((self.size, *part.shape[1:]), part.dtype, part) for part in parts)
            for result, part in zip(results, parts, strict=True):
                result[span.start + piece.start : span.start + piece.stop, ...] = part

        first, *rest = spans(keys.shape[0], _PIECE // (keys.shape[1] + width) if threaded else keys.shape[0])
        finish(first)
        run(finish, rest, self.searcher.job.threads)
