"""Find the tight clusters that crowded queries lie in.

A code's error is in proportion to its point's distance from the centre. Encoded about their own centre, the rows of a
cluster are as easy to tell apart as any others, however tight it is.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..arrays import Array, namespace, ops
from ..kernels import bounds
from .corpus import Corpus
from .tiles import Job

#: Searching a cluster has the fixed cost of refining about this many pairs (measured), on a CPU.
_OVERHEAD = 20_000
#: How many queries may fail to start a cluster before the rest are left to the last resort.
_FAILURES = 4


class Cluster(NamedTuple):
    members: Array  # the queries' places
    corpus: Corpus
    #: For each member, a distance between points within which `corpus` holds every row.
    cover: Array


def clusters(job: Job, corpus: Corpus, queries: Array, reach: Array, precision: str) -> Iterator[Cluster]:
    """Gather the queries around one of them at a time, with the rows around it. `reach` is as in `Found`."""
    xp, codes, count = namespace(queries), corpus.codes(job, precision), queries.shape[0]
    probes, delta = corpus.encode(job, precision, queries), bounds.rounding(precision, corpus.features).delta
    reach = xp.astype(reach + 2 * (probes.errors[:count] + xp.sqrt(delta * probes.norms[:count])), xp.float64)
    left, failures = ops.where_true(xp.isfinite(reach)), 0
    while left.shape[0] and failures < _FAILURES:
        reaches, first = ops.take(reach, left), int(left[0])
        pivot, radius = queries[first : first + 1, :], 3 * reaches[:1]
        keys = job.kernel.pair_keys(corpus.metric, pivot, queries, xp.zeros_like(left), left, job.scratch)
        cover = radius - corpus.between_points(keys, None)
        inside = (cover >= reaches) | (left == first)
        around = job.kernel.near(corpus.spatial, corpus.encode(job, precision, pivot), codes, radius, job.near_bytes)
        ids = ops.take(codes.ids, xp.concat([left[:0], *(positions for _, positions in around)]))
        members, left, size = left[inside], left[~inside], ids.shape[0]
        saved = members.shape[0] * job.cost_to_finish(size, corpus.size)
        if job.k <= size <= 0.9 * corpus.size and saved > _OVERHEAD * (256 if job.on_gpu else 1):
            yield Cluster(members, corpus.subset(xp.sort(ids, stable=False)), cover[inside])
        else:
            failures += 1
