"""No screen can separate identical rows, but only the first k copies of a row can ever be neighbours."""

import numpy as np

from ..arrays import Array, kind_of, namespace
from ..metrics.minkowski import Chebyshev, SquaredEuclidean
from ..threads import run, spans
from .corpus import Corpus
from .tiles import Job


def thinned(job: Job, corpus: Corpus) -> Corpus | None:
    """Return `corpus` without each row's copies beyond the k-th, or None if that would drop few."""
    known = corpus.thinned
    if job.k not in known:
        known = corpus.thinned = {job.k: _thin(job, corpus)}
    return known[job.k]


def _thin(job: Job, corpus: Corpus) -> Corpus | None:
    xp, k, size = namespace(corpus.rows), job.k, corpus.size
    marks = _marks(job, corpus)
    ascending = xp.sort(marks, stable=False)
    if int(xp.count_nonzero(ascending[k:] == ascending[:-k])) < job.patience(size, corpus.width):
        return None
    # Order the rows by mark and then by id, and check that neighbours in that order are truly the same.
    runs = xp.cumulative_sum(xp.astype(ascending[1:] != ascending[:-1], xp.int64), include_initial=True)
    ids = corpus.ids_at(xp.sort(runs * size + xp.argsort(marks, stable=False), stable=False) % size)
    before, after = ids[:-1], ids[1:]

    def gaps(span: slice) -> Array:
        return job.kernel.pair_keys(Chebyshev(), corpus.rows, corpus.rows, before[span], after[span], job.scratch)

    same = xp.concat(run(gaps, spans(size - 1, -(-size // job.threads)), job.threads)) == 0
    streaks = xp.cumulative_sum(xp.astype(same, xp.int64), include_initial=True)
    kept = xp.concat([ids[:k], ids[k:][streaks[k:] - streaks[:-k] < k]])
    thin = corpus.subset(xp.sort(kept, stable=False))
    thin.thinned = {k: None}
    return thin


def _marks(job: Job, corpus: Corpus) -> Array:
    """Give each row a number that its copies share and other rows hardly do: its key to an irregular point."""
    if not kind_of(corpus.rows).is_dense:
        matrix = corpus.block(slice(0, corpus.size)).matrix
        return type(matrix)((matrix.data * np.cos(matrix.indices), matrix.indices, matrix.indptr), matrix.shape).sum(
            axis=1
        )
    xp, sample = namespace(corpus.rows), corpus.sample()
    blend = np.random.default_rng(0).random(tuple(sample.shape))
    point = xp.sum(sample * kind_of(sample).adopt(blend / blend.sum(axis=0)), axis=0, keepdims=True)

    def mark(span: slice) -> Array:
        return job.kernel.block_keys(SquaredEuclidean(), point, corpus.block(span), job.scratch)[0, :]

    step = min(-(-corpus.size // job.threads), job.share // (8 * corpus.features))
    return xp.concat(run(mark, spans(corpus.size, step), job.threads))
