"""Radius search.

A first pass counts each query's neighbours, and keeps them while they fit the working budget. Once the result is known
to fit in memory, a second pass finds again those that were not kept.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import progress
from ..arrays import Array, kind_of, namespace, ops, to_host
from ..arrays.kinds import library_of
from ..kernels.protocol import Pairs
from ..threads import run, spans
from .request import Request

#: The most that a pair takes while it is held and sorted, in bytes.
_PAIR_BYTES = 128


class RadiusNeighbors(NamedTuple):
    """The neighbours of query i, nearest first, lie between ``offsets[i]`` and ``offsets[i + 1]``."""

    distances: Array
    indices: Array
    offsets: Array


def as_radii(radius: Any, request: Request) -> Array:
    """Return a float64 radius for each query, as the kind that computes."""
    radii = to_host(ops.detached(radius)) if library_of(radius) else np.asarray(radius)
    if radii.dtype.kind not in "iufV" or radii.shape not in ((), (request.size,)):
        got = repr(radius) if not radii.ndim else f"{radii.dtype} in shape {radii.shape}"
        raise ValueError(f"radius must be a number, or one for each of the {request.size} queries; got {got}.")
    radii, least = ops.as_float64(radii), -np.inf if request.searcher.metric.signed else 0.0
    if not (radii >= least).all():
        raise ValueError(f"radius must not be negative or NaN; got {radii.min()}.")
    return request.searcher.kind.adopt(radii + np.zeros(request.size))


class _Block:
    """What a few queries have found. Past `room` pairs, it only counts."""

    def __init__(self, span: slice, room: float, radii: Array) -> None:
        self.span, self.room, self.size = span, room, span.stop - span.start
        self.counts = ops.full((self.size,), 0, namespace(radii).int64, radii)
        self.total, self.chunks = 0, [Pairs(self.counts[:0], self.counts[:0], radii[:0])]

    def add(self, pairs: Pairs) -> None:
        self.counts = self.counts + ops.tally(pairs.owners, self.size)
        self.total += pairs.ids.shape[0]
        if self.total <= self.room:
            self.chunks.append(pairs)
        else:
            self.chunks.clear()


class _Scan(NamedTuple):
    request: Request
    radii: Array
    #: The pairs past which the result cannot fit in memory.
    most: Callable[[], float] = lambda: float("inf")

    def blocks(self, span: slice, queries: Array, own: Array | None, cuts: list[slice], room: float) -> list[_Block]:
        """Search a batch, cut into blocks that each keep up to `room` pairs."""
        searcher, radii = self.request.searcher, self.radii[span]
        xp, metric, blocks = namespace(radii), searcher.metric, [_Block(cut, room, radii) for cut in cuts]
        limits = metric.largest_keys(radii)

        def scan(block: _Block) -> None:
            cut = block.span
            for pairs in lookup.within(queries[cut, :], limits[cut]):
                if not pairs.ids.shape[0]:
                    continue
                kept = metric.distances(pairs.keys) <= ops.take(radii[cut], pairs.owners)
                if own is not None and not self.request.with_self:
                    kept &= pairs.ids != ops.take(own[cut], pairs.owners)
                block.add(pairs if xp.all(kept) else pairs.at(ops.where_true(kept)))
                if not block.chunks and (total := sum(each.total for each in blocks)) > self.most():
                    _refuse(total)

        for lookup in searcher.lookups():
            with lookup.ready(queries.shape[0]):
                run(scan, blocks, searcher.job.threads)
        return blocks

    def ordered(self, blocks: list[_Block], start: int) -> list[tuple[slice, RadiusNeighbors]]:
        """Sort the pairs that blocks have kept, and say where each block lies among all the queries."""
        searcher = self.request.searcher

        def sort(block: _Block) -> tuple[slice, RadiusNeighbors]:
            (_, ids, keys), offsets = searcher.job.kernel.sort_pairs(block.chunks, block.size)
            block.chunks = []
            span = slice(start + block.span.start, start + block.span.stop)
            return span, RadiusNeighbors(searcher.metric.distances(keys), ids, offsets)

        return run(sort, blocks, searcher.job.threads)


def _refuse(total: int) -> None:
    raise MemoryError(
        f"The radius takes in {total:,} neighbours or more, which need {total * 16 / 2**30:,.1f} GiB: "
        "more than is free. Use a smaller radius or fewer queries at a time, or count them with count_only=True."
    )


def _even_cuts(request: Request, count: int) -> list[slice]:
    return spans(count, request.searcher.radius_block(count))


def counts(request: Request, radius: Any) -> Array:
    with request.kind.active(), request.searcher.kind.active(), progress.bar(request.size):
        scan = _Scan(request, as_radii(radius, request))
        xp, found = namespace(scan.radii), []
        for span, queries, own in request.batches(request.searcher.batch(0)):
            found += [
                block.counts for block in scan.blocks(span, queries, own, _even_cuts(request, queries.shape[0]), -1)
            ]
        return request.kind.adopt(xp.concat([xp.astype(scan.radii[:0], xp.int64), *found]))


def _pieces(scan: _Scan, stored: bool) -> Iterator[tuple[slice, Any]]:
    """Yield the counts of all queries, and then the neighbours of each few with their place."""
    request, job = scan.request, scan.request.searcher.job
    xp, step, budget = namespace(scan.radii), request.searcher.batch(0), job.memory // _PAIR_BYTES
    found, held, spare, total = [xp.astype(scan.radii[:0], xp.int64)], [], 3 * budget, 0
    free: list[int] = []

    def most() -> float:
        free[:] = free or [request.home.free_memory() if stored else 2**70]
        return (free[0] - job.memory // 2) / 16 - total

    for span, queries, own in request.batches(step):
        cuts = _even_cuts(request, queries.shape[0])
        blocks = scan._replace(most=most).blocks(span, queries, own, cuts, min(spare, 2 * budget) // len(cuts))
        found += [block.counts for block in blocks]
        kept = [block for block in blocks if block.chunks]
        held += scan.ordered(kept, span.start)
        total, spare = total + sum(block.total for block in blocks), spare - sum(block.total for block in kept)
        if total > budget and most() < 0:
            _refuse(total)
    every = xp.concat(found)
    yield slice(0, request.size), every
    missing = np.ones(request.size, bool)
    while held:
        missing[held[-1][0]] = False
        yield held.pop()
    if not missing.any():
        return
    sizes = to_host(every)
    for span, queries, own in request.batches(step):
        cuts = _cuts_by_size(
            sizes[span], missing[span], budget // job.threads, _even_cuts(request, queries.shape[0])[0].stop
        )
        for group in spans(len(cuts), job.threads):
            yield from scan.ordered(scan.blocks(span, queries, own, cuts[group], float("inf")), span.start)


def _cuts_by_size(sizes: np.ndarray, missing: np.ndarray, room: int, longest: int) -> list[slice]:
    """Cut the runs of `missing` queries into blocks of up to `room` pairs, or of one query."""
    ends, cuts = np.cumsum(sizes), []
    for start, stop in np.flatnonzero(np.diff(missing, prepend=False, append=False)).reshape(-1, 2).tolist():
        while start < stop:
            fitting = int(np.searchsorted(ends, ends[start] - sizes[start] + room, side="right"))
            cuts.append(slice(start, start := min(stop, start + longest, max(fitting, start + 1))))
    return cuts


def search(request: Request, radius: Any) -> RadiusNeighbors:
    home = request.home
    with request.kind.active(), request.searcher.kind.active(), progress.bar(request.size):
        pieces = _pieces(_Scan(request, as_radii(radius, request)), stored=True)
        offsets = home.xp.cumulative_sum(home.adopt(next(pieces)[1]), include_initial=True)
        distances, indices = (
            ops.empty((int(offsets[-1]),), dtype, offsets) for dtype in (home.xp.float64, home.xp.int64)
        )
        edges = to_host(offsets)
        for span, piece in pieces:
            place = slice(int(edges[span.start]), int(edges[span.stop]))
            distances[place], indices[place] = home.adopt(piece.distances), home.adopt(piece.indices)
        return RadiusNeighbors(*map(request.kind.adopt, (distances, indices, offsets)))


def collect(request: Request, radius: Any, reduce: Callable[[RadiusNeighbors], Sequence[Array]]) -> list[Array]:
    """Stack the arrays that `reduce` makes of the neighbours of a few queries at a time."""
    home = request.home
    results: list[Array] = []
    with request.kind.active(), request.searcher.kind.active(), progress.bar(request.size):
        pieces = _pieces(scan := _Scan(request, as_radii(radius, request)), stored=False)
        every = next(pieces)[1]
        if not request.size:
            nothing = RadiusNeighbors(scan.radii, every, kind_of(every).xp.cumulative_sum(every, include_initial=True))
            return [home.adopt(part) for part in reduce(nothing)]
        for span, piece in pieces:
            parts = [home.adopt(part) for part in reduce(piece)]
            results = results or [ops.empty((request.size, *part.shape[1:]), part.dtype, part) for part in parts]
            for result, part in zip(results, parts, strict=True):
                result[span, ...] = part
        return results
