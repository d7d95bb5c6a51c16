"""Search, and keep going until every query is settled. Hard data costs time here, never exactness.

A query is *crowded* when too many rows survive its screen. Such queries go on, as long as there are enough of them to
pay for the step, to: the rows without their surplus copies; a wider type of code; their own cluster, encoded afresh;
and at last the refinement of whatever survives.
"""

from dataclasses import replace

from .. import kernels
from ..arrays import Array, kind_of, namespace, ops
from ..kernels.protocol import Found
from . import brief, copies, direct, fused, staged, zoom
from .corpus import Corpus
from .tiles import Job

#: Clusters are looked for within clusters down to this depth.
_DEEPEST = 3
#: So few queries skim so many values sooner than those could be encoded again (measured).
_FEW_QUERIES, _MANY_VALUES = 128, 1 << 24


def search(
    job: Job, corpus: Corpus, queries: Array, precisions: tuple[str, ...], depth: int = 0
) -> tuple[Array, Array]:
    """Return the keys and ids of each query's k nearest rows, screening in the first of `precisions`."""
    corpus = corpus.thinned.get(job.k) or corpus
    if not precisions or corpus.size < job.fewest_rows:
        return direct.search(job, corpus, queries)
    if job.is_brief(corpus.size, queries.shape[0], corpus.width):
        return brief.search(job, corpus, queries, precisions[0])
    screen = fused.search if job.is_fused else staged.search
    found = screen(job, corpus, queries, precisions[0])
    hard = ops.where_true(found.crowd)
    if not hard.shape[0]:
        return found.keys, found.ids
    rest = Found(*(ops.take(side, hard) for side in found))
    keys, ids = _settle(job, corpus, ops.take(queries, hard), rest, precisions, depth)
    return ops.put(found.keys, hard, keys), ops.put(found.ids, hard, ids)


def _settle(
    job: Job, corpus: Corpus, queries: Array, found: Found, precisions: tuple[str, ...], depth: int
) -> tuple[Array, Array]:
    # Each further step starts with a pass over the rows that costs about as much as refining them all twice.
    spare = int(namespace(queries).sum(found.crowd)) - 2 * corpus.size
    if spare > 0 and copies.thinned(job, corpus):
        return search(job, corpus, queries, precisions, depth)
    if spare <= queries.shape[0] * job.patience(corpus.size, corpus.width):
        return _finish(job, corpus, queries, precisions[0])
    is_few = queries.shape[0] <= _FEW_QUERIES and corpus.size * corpus.features >= _MANY_VALUES
    if is_few and kernels.can_skim(job.kernel.NAME, corpus.metric):
        return direct.search(job, corpus, queries, skim=True)
    if len(precisions) > 1:
        return search(job, corpus, queries, precisions[1:], depth)
    keys, ids, settled = found.keys, found.ids, found.crowd == 0
    if depth < _DEEPEST and corpus.spatial.symmetric and kind_of(queries).is_dense:
        for members, cluster, cover in zoom.clusters(job, corpus, queries, found.reach, precisions[0]):
            near_keys, near_ids = search(job, cluster, ops.take(queries, members), precisions, depth + 1)
            keys, ids = ops.put(keys, members, near_keys), ops.put(ids, members, near_ids)
            settled = ops.put(settled, members, corpus.between_points(near_keys[:, -1], None) <= cover)
    left = ops.where_true(~settled)
    if not left.shape[0]:
        return keys, ids
    last_keys, last_ids = _finish(job, corpus, ops.take(queries, left), precisions[0])
    return ops.put(keys, left, last_keys), ops.put(ids, left, last_ids)


def _finish(job: Job, corpus: Corpus, queries: Array, precision: str) -> tuple[Array, Array]:
    if not job.is_fused:
        return direct.search(job, corpus, queries)
    found = fused.search(replace(job, pace=5 + corpus.features / 32), corpus, queries, precision, finish=True)
    return found.keys, found.ids
