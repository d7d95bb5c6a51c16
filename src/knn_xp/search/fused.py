"""Drive a kernel that screens and refines in one pass, and tell it how boldly to guess its radii."""

import math
from functools import lru_cache
from itertools import product

import numpy as np

from ..kernels import bounds
from ..kernels.protocol import Found, Schedule
from ..threads import run, spans
from . import order, tiles
from .corpus import Corpus
from .tiles import Job

#: The chance, at each stage, that a guessed radius turns out too small. That query is then searched again (measured).
_RISK = 3e-4


@lru_cache(32)
def _stages(rows: int, k: int, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the stages, and their ranks.

    Codes lie in scattered order, so the number of a query's first k − 1 neighbours among a share f of them is about
    binomial. With a rank j that this number is unlikely to reach, the j-th nearest row so far lies beyond the k-th.
    """
    ends = [min(rows, 12)]
    while ends[-1] < min(rows, longest):
        ends.append(min(rows, 2 * ends[-1]))
    stops = np.concatenate([ends[:-1], np.arange(ends[-1], rows, longest), [rows]]).astype(np.int64)
    shares, counts = np.geomspace(stops[0] / rows, 1, 64)[:-1, None].clip(max=0.999), np.arange(k)
    ways = np.concatenate([[0], np.cumsum(np.log((k - 1 - counts[:-1]) / counts[1:]))])
    chances = np.exp(ways + counts * np.log(shares) + (k - 1 - counts) * np.log1p(-shares))
    ranks = np.count_nonzero(np.cumsum(chances[:, ::-1], axis=1) > _RISK, axis=1)
    return stops, np.append(ranks, k)[np.searchsorted(shares[:, 0], stops / rows)]


def search(job: Job, corpus: Corpus, queries: np.ndarray, precision: str, *, finish: bool = False) -> Found:
    """Search until each query is settled or out of patience. With `finish`, patience never runs out."""
    codes, features = corpus.codes(job, precision), corpus.features
    cut, delta = tiles.fused(job, corpus.size, len(queries), features), bounds.rounding(precision, features).delta
    longest = job.kernel.stage_rows(codes)
    # Rounding errors point every which way, so little of their length lies along the line from query to row.
    margin = min(1.0, 3 / math.sqrt(features)) if corpus.spatial.power == 2 else 2.0

    def attempt(block: np.ndarray, rows: slice, guessing: bool, found: Found) -> Found:
        size = rows.stop - rows.start
        ends, ranks = _stages(size, job.k, longest)
        patience = job.patience(size, features) if guessing and not finish else 2**62
        schedule = Schedule(ends, ranks * guessing, margin, delta, tiles.room(job, features), patience)
        sides = block, corpus.rows, corpus.encode(job, precision, block), codes
        job.kernel.nearest(corpus.spatial, corpus.frame, *sides, schedule, rows.start, found)
        return found

    def scan(task: tuple[slice, int]) -> None:
        span, at = task
        found = attempt(queries[span], ranges[at], True, Found(*(side[span] for side in parts[at])))
        missed = np.flatnonzero(found.crowd == 1)
        if len(missed):
            again = attempt(queries[span][missed], ranges[at], False, _blank(len(missed), job.k))
            for side, values in zip(found, again, strict=True):
                side[missed] = values

    ranges = spans(corpus.size, cut.rows)
    parts = [_blank(len(queries), job.k) for _ in ranges]
    run(scan, list(product(spans(len(queries), cut.queries), range(len(ranges)))), job.threads)
    if len(parts) == 1:
        return parts[0]
    found = _blank(len(queries), job.k)
    found.crowd[:], found.reach[:] = sum(part.crowd for part in parts), np.min([part.reach for part in parts], axis=0)
    settled = found.crowd == 0
    pairs = [(part.keys[settled], part.ids[settled]) for part in parts]
    found.keys[settled], found.ids[settled] = order.merge(pairs, job.k, job.kernel)
    return found


def _blank(count: int, k: int) -> Found:
    return Found(np.empty((count, k)), np.empty((count, k), np.int64), np.zeros(count, np.int64), np.zeros(count, "f4"))
