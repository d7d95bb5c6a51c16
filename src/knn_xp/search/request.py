"""A search that has been checked and planned, and its run through batches of queries."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from ..arrays import Array, Kind, intake, kind_of, namespace, ops
from ..threads import serial_blas, spans
from . import order, tiles, widen
from .corpus import Corpus
from .plan import Choice, Shape


class Neighbors(NamedTuple):
    """Each query's neighbours, nearest first, as two arrays of queries x k."""

    distances: Array
    indices: Array


class Request(NamedTuple):
    corpus: Corpus
    #: None stands for the rows themselves. `shape` then counts each row's own place among its k.
    queries: Array | None
    #: What the caller's results are.
    kind: Kind
    shape: Shape
    choice: Choice

    def neighbors(self) -> Neighbors:
        return Neighbors(*map(self.kind.adopt, self.collect(lambda found: found)))

    def collect(
        self, reduce: Callable[[Neighbors], Sequence[Array]], width: int = 0, whole: bool = False
    ) -> list[Array]:
        """Stack the arrays that `reduce` makes of each batch's neighbours, or of the `whole` at once.

        `width` is the number of values that it makes for each query, where that may be many more than k.
        """
        rows, count = self.corpus.rows, self.shape.queries
        with self.kind.active(), kind_of(rows).active():
            if whole:
                return list(reduce(Neighbors(*self.collect(lambda found: found))))
            results: list[Array] = []
            for span, found in self._batches(width):
                parts = reduce(found)
                if span.stop - span.start == count:
                    return [ops.contiguous(part) for part in parts]
                results = results or [ops.empty((count, *part.shape[1:]), part.dtype, rows) for part in parts]
                for result, part in zip(results, parts, strict=True):
                    result[span, ...] = part
            return results

    def _batches(self, width: int) -> Iterator[tuple[slice, Neighbors]]:
        corpus, (job, precisions, _), own = self.corpus, self.choice, self.queries is None
        xp, queries = namespace(corpus.rows), corpus.rows if self.queries is None else self.queries
        if not self.shape.queries:
            yield slice(0, 0), Neighbors(*(ops.empty((0, job.k), dtype, queries) for dtype in (xp.float64, xp.int64)))
        small = job.is_brief(*self.shape[:3])  # too small for BLAS to start its threads
        uses_blas = bool(precisions) and not job.is_fused and not small and kind_of(queries).library == "numpy"
        for span in spans(self.shape.queries, tiles.batch(job, corpus.features, width)):
            with serial_blas() if uses_blas else nullcontext():
                keys, ids = widen.search(job, corpus, intake.packed(queries[span, :]), precisions)
            if own:
                keys, ids = order.without_self(keys, ids, span.start)
            if not xp.all(xp.isfinite(keys)):
                raise ValueError("Distances overflow float64 once scaled. Check the queries for wild values.")
            yield span, Neighbors(corpus.metric.distances(keys), ids)
