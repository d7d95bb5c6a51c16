"""Screen and refine a job so small that the number of array calls is all that counts."""

from ..arrays import Array, namespace, ops
from ..kernels import bounds, portable
from . import order
from .corpus import Corpus
from .tiles import Job


def search(job: Job, corpus: Corpus, queries: Array, precision: str) -> tuple[Array, Array]:
    """Use one table of scores and one error for all rows, and refine as many rows for each query as any needs."""
    xp, count, codes = namespace(queries), queries.shape[0], corpus.codes(job, precision)
    probes, delta = corpus.encode(job, precision, queries), bounds.rounding(precision, corpus.features).delta
    norms, errors = probes.norms[:count], probes.errors[:count]
    table, worst = portable.scores(probes, codes, slice(0, codes.size)), xp.max(codes.errors)
    kth = xp.max(ops.least(table, job.k), axis=1)
    radius = bounds.upper(kth, norms, xp.max(codes.norms), delta) + (errors + worst)
    survivors = xp.sum(xp.astype(table <= bounds.limit(radius, norms, errors, worst)[:, None], xp.int32), axis=1)
    ids = xp.sort(ops.take(codes.ids, ops.least_columns(table, int(xp.max(survivors)))), axis=1)
    rows = ops.as_float64(ops.take(corpus.rows, ids))
    keys = corpus.metric.keys(ops.as_float64(queries)[:, None, :], rows)
    columns = order.first_columns(keys, job.k)
    return ops.take_along(keys, columns), ops.take_along(ids, columns)
