"""Screen and refine in whole-array steps.

Selection, not the product, is what the plain recipe spends its time on. So a tile of scores is first reduced to the
minimum of each group of rows. The k least minima come from k different rows and so bound the k-th distance, and only
the few groups whose minimum lies within that bound are looked into.
"""

from typing import NamedTuple

from ..arrays import Array, namespace, ops
from ..kernels import bounds
from ..kernels.bounds import Codes
from ..kernels.protocol import Found
from ..threads import run, spans
from . import order, tiles
from .corpus import Corpus
from .tiles import Job


class _Survivors(NamedTuple):
    queries: Array
    positions: Array
    scores: Array

    def where(self, mask: Array) -> "_Survivors":
        kept = ops.where_true(mask)
        return _Survivors(*(ops.take(side, kept) for side in self))


def search(job: Job, corpus: Corpus, queries: Array, precision: str) -> Found:
    xp, codes = namespace(queries), corpus.codes(job, precision)
    cut, group = tiles.staged(job, corpus.size, queries.shape[0], corpus.features)
    tasks = spans(queries.shape[0], cut.queries)
    found = run(lambda span: _search_block(job, corpus, codes, queries[span, :], cut.rows, group), tasks, job.threads)
    return Found(*(xp.concat(side) for side in zip(*found, strict=True)))


def _search_block(job: Job, corpus: Corpus, codes: Codes, queries: Array, step: int, group: int) -> Found:
    xp, count, k = namespace(queries), queries.shape[0], job.k
    probes, patience = corpus.encode(job, codes.precision, queries), job.patience(corpus.size, corpus.features)
    norms, errors = probes.norms[:count, None], probes.errors[:count, None]
    delta = bounds.rounding(codes.precision, corpus.features).delta
    uppers, crowded = None, ops.full((count,), False, xp.bool, queries)
    held: list[_Survivors] = []
    for span in spans(codes.norms.shape[0], step):
        tile = job.kernel.screen(probes, codes, span, group)
        group_errors = tile.per_group(codes.errors)
        latest = _upper_bounds(tile.minima, tile.per_group(codes.norms), group_errors, norms, delta, k) + errors
        uppers = latest if uppers is None else xp.concat([uppers, latest], axis=1)
        if uppers.shape[1] > k:
            uppers = ops.least(uppers, k)
        radius = xp.max(uppers, axis=1, keepdims=True)
        limits = bounds.limit(radius, norms, errors, group_errors)
        held.append(_Survivors(*tile.below(xp.where(crowded[:, None], xp.nan, limits) if span.start else limits)))
        del tile
        if span.stop < codes.norms.shape[0] and sum(part.scores.shape[0] for part in held) > count * patience:
            survivors = _within(held, radius[:, 0], probes, codes)
            crowded |= _runs(xp.sort(survivors.queries), count)[1] > patience
            held = [survivors.where(~ops.take(crowded, survivors.queries))]
            if xp.all(crowded):
                break
    return _refine(job, corpus, codes, queries, _within(held, radius[:, 0], probes, codes), crowded, radius[:, 0])


def _upper_bounds(minima: Array, norms: Array, errors: Array, query_norms: Array, delta: float, k: int) -> Array:
    """Bound the distances, but for the query's error, to several times k different rows of a tile."""
    xp, (count, groups), pooled = namespace(norms), minima.shape, 1
    while groups % (2 * pooled) == 0 and groups >= 2 * pooled * max(4 * k, 64):
        pooled *= 2
    if pooled > 1:
        minima = xp.min(xp.reshape(minima, (count, pooled, -1)), axis=1)
        norms, errors = (xp.max(xp.reshape(side, (pooled, -1)), axis=0) for side in (norms, errors))
    return bounds.upper(minima, query_norms, norms, delta) + errors


def _within(held: list[_Survivors], radius: Array, probes: Codes, codes: Codes) -> _Survivors:
    """Test the survivors again, with the latest radii and each row's own error."""
    xp = namespace(radius)
    every = held[0] if len(held) == 1 else _Survivors(*(xp.concat(side) for side in zip(*held, strict=True)))
    sides = (ops.take(side, every.queries) for side in (radius, probes.norms, probes.errors))
    limits = bounds.limit(*sides, ops.take(codes.errors, every.positions))  # type: ignore[call-arg]
    return every.where((every.scores <= limits) & (every.positions < codes.size))


def _runs(ascending: Array, count: int) -> tuple[Array, Array]:
    """Return where the run of each number in ``range(count)`` starts, and its length."""
    edges = namespace(ascending).searchsorted(ascending, ops.arange(count + 1, ascending))
    return edges[:-1], edges[1:] - edges[:-1]


def _refine(
    job: Job, corpus: Corpus, codes: Codes, queries: Array, survivors: _Survivors, crowded: Array, radius: Array
) -> Found:
    xp, count, total = namespace(queries), queries.shape[0], corpus.rows.shape[0]
    pairs = xp.sort(survivors.queries * total + ops.take(codes.ids, survivors.positions), stable=False)
    starts, counts = _runs(pairs // total, count)
    crowded = crowded | (counts > job.patience(corpus.size, corpus.features))
    if xp.any(crowded):
        # One pair stays, so that there is something to index even when every query is crowded.
        pairs = pairs[~ops.take(crowded, pairs // total)] if not xp.all(crowded) else ops.arange(1, pairs)
        starts, counts = _runs(pairs // total, count)
    owners = pairs // total
    ids = pairs - owners * total
    keys = job.kernel.pair_keys(corpus.metric, queries, corpus.rows, owners, ids, job.scratch)
    crowd = xp.astype(crowded, xp.int64) * corpus.size
    return Found(*order.first_of_runs(keys, ids, starts, counts, job.k), crowd, radius)
