"""Screen and refine in whole-array steps.

Selection, not the product, is what the plain recipe spends its time on. So a tile of scores is first reduced to the
minimum of each group of rows. The k least minima come from k different rows and so bound the k-th distance, and only
the few groups whose minimum lies within that bound are looked into.
"""

from typing import Any

from ..arrays import Array, namespace, ops
from ..kernels import bounds
from ..kernels.bounds import Codes
from ..kernels.protocol import NO_ROW, Found, Survivors
from ..threads import run, spans
from . import order, tiles
from .corpus import Corpus
from .tiles import Job, StagedTiles


def search(job: Job, corpus: Corpus, queries: Array, precision: str) -> Found:
    xp, codes = namespace(queries), corpus.codes(job, precision)
    cut = tiles.staged(job, corpus.size, queries.shape[0], corpus.width)
    tasks = spans(queries.shape[0], cut.queries)
    found = run(lambda span: _search_block(job, corpus, codes, queries[span, :], cut), tasks, job.threads)
    return found[0] if len(found) == 1 else Found(*(xp.concat(side) for side in zip(*found, strict=True)))


def _search_block(job: Job, corpus: Corpus, codes: Codes, queries: Array, cut: StagedTiles) -> Found:
    xp, count, k = namespace(queries), queries.shape[0], job.k
    probes, steps = corpus.encode(job, codes.precision, queries), spans(codes.norms.shape[0], cut.rows)
    held = Survivors(
        ops.full((count,), 0, xp.int32, queries),
        ops.empty((count, cut.room), xp.int32, queries),
        ops.empty((count, cut.room), xp.float32, queries),
    )
    uppers = None
    for span in steps:
        tile = job.kernel.screen(corpus.spatial, probes, codes, span, cut.group, k)
        latest = _upper_bounds(job, corpus, queries, tile)
        uppers = latest if uppers is None else xp.concat([uppers, latest], axis=1)
        if uppers.shape[1] > k:
            uppers = ops.least(uppers, k)
        radius = xp.max(uppers, axis=1)
        held = tile.collect(radius, held, job.scratch)
        del tile
        if not job.on_gpu and xp.all(held.counts > cut.room):
            break
    crowded = held.counts > cut.room
    ids = _survivors(codes, held, xp.where(crowded, 0, held.counts), k, radius if len(steps) > 1 else None)
    keys = job.kernel.table_keys(corpus.metric, queries, corpus.rows, ids, job.scratch)
    columns, crowd = order.first_columns(keys, k), xp.astype(crowded, xp.int64) * corpus.size
    return Found(ops.take_along(keys, columns), ops.take_along(ids, columns), crowd, radius)


def _upper_bounds(job: Job, corpus: Corpus, queries: Array, tile: Any) -> Array:
    """Bound from above each query's distances to k or more different rows of a tile, or to as many as it has groups."""
    xp, probes, codes, leaders = namespace(queries), tile.queries, tile.codes, tile.leaders(job.k)
    if leaders.positions is not None:  # refining them halves the radius's slack, which coarse codes need
        keys = job.kernel.table_keys(corpus.metric, queries, corpus.rows, ops.take(codes.ids, leaders.positions), 0)
        return xp.astype(corpus.between_points(keys, queries), xp.float32)
    delta, count = bounds.rounding(codes.precision, corpus.terms).delta, queries.shape[0]
    between_codes = bounds.upper(leaders.scores, probes.norms[:count, None], leaders.norms, delta)
    return between_codes + leaders.errors + probes.errors[:count, None]


def _survivors(codes: Codes, held: Survivors, counts: Array, k: int, radius: Array | None) -> Array:
    """Return a table of each query's rows in ascending order, then NO_ROW. Those beyond any `radius` are dropped."""
    xp = namespace(counts)
    width = max(k, int(xp.max(counts)))
    filled = ops.arange(width, counts) < counts[:, None]
    if radius is not None:
        filled &= held.lowers[:, :width] <= radius[:, None]
    ids = ops.take(codes.ids, xp.where(filled, held.positions[:, :width], 0))
    ids = xp.sort(xp.where(filled, ids, NO_ROW), axis=1, stable=False)
    return ids if radius is None else ids[:, : max(k, int(xp.max(xp.sum(xp.astype(filled, xp.int32), axis=1))))]
