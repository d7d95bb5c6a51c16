"""No screen can separate identical rows, but only the first k copies of a row can ever be neighbours."""

import numpy as np

from ..arrays import Array, kind_of, namespace, ops
from ..metrics.minkowski import Chebyshev, SquaredEuclidean
from ..threads import run, spans
from .corpus import Corpus
from .tiles import Job

#: The rows that tell whether most are copies.
_SAMPLE = 2048


def thinned(job: Job, corpus: Corpus) -> Corpus | None:
    """Return `corpus` without each row's copies beyond the k-th, or None if that would drop few."""
    known = corpus.thinned
    if job.k not in known:
        known = corpus.thinned = {job.k: _thin(job, corpus)}
    return known[job.k]


def thinned_early(job: Job, corpus: Corpus, queries: int) -> Corpus | None:
    """Like `thinned`, before any query has met a crowd: if a sample is mostly copies and the search is long enough."""
    size, each, nanoseconds = corpus.size, 12 + corpus.features / 4, job.pace * corpus.size * queries
    if job.k in corpus.thinned or not hasattr(job.kernel, "first_copies"):
        return corpus.thinned.get(job.k)
    if size < 4 * job.k or nanoseconds < max(1.5 * size * each, 20 * (_SAMPLE * each + 50_000)):
        return None
    corpus.vet()
    return thinned(job, corpus) if _share_kept(job, corpus, -(-job.k * min(size, _SAMPLE) // size)) < 2 / 3 else None


def _share_kept(job: Job, corpus: Corpus, k: int) -> float:
    """Return the share of a sample that are among the first k copies of their row."""
    ids = corpus.ids_at(ops.scattered(corpus.size, count := min(corpus.size, _SAMPLE), corpus.rows))
    return len(job.kernel.first_copies(corpus.rows, ids, k)) / count


def _thin(job: Job, corpus: Corpus) -> Corpus | None:
    xp, k, size = namespace(corpus.rows), job.k, corpus.size
    if hasattr(job.kernel, "first_copies"):
        if 16 * _SAMPLE < size < 2048 * _SAMPLE and _share_kept(job, corpus, 1) == 1:
            return None  # copies that are enough to crowd a query would have shown
        kept = job.kernel.first_copies(corpus.rows, corpus.ids_at(ops.arange(size, corpus.rows)), k)
        return _subset(corpus, kept, k) if size - len(kept) >= job.patience(size, corpus.width) else None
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
    return _subset(corpus, xp.sort(kept, stable=False), k)


def _subset(corpus: Corpus, ids: Array, k: int) -> Corpus:
    thin = corpus.subset(ids)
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
