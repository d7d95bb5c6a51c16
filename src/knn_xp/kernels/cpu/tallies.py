"""Screen, tighten and refine in one pass over the codes.

Each query holds the rows that pass, with a lower bound on each one's distance, and refines only those still within
its radius at the end, or when its room runs out. The radius shrinks to the exact k-th distance at each refinement, and
in between to a *guess*: the estimate of the j-th nearest row so far, with j from the `Schedule`. A query is settled if
its exact k-th distance lies within the last radius, for then no row that was passed over can be nearer.
"""

from typing import Any, NamedTuple

import numpy as np

from ..bounds import PAD
from ..protocol import Schedule
from . import gaps
from .compiler import inline, kernel, routine
from .encoding import Placement, Words
from .keys import QUERY, Bench, apart, fetch, key
from .masks import before, pick
from .pairs import advance
from .products import PANEL
from .rows import Rows, prefetch_row, rows_ahead
from .simd import LANES, load, maximum, minimum, shift_in, splat, store
from .sweep import ERROR, NORM, RADIUS, Probes, lay_out, retire


class Tally(NamedTuple):
    """What each query has found. Sorted lists are padded to whole vectors."""

    k: int
    guesses: np.ndarray  # the least estimated distances, sorted
    held: np.ndarray  # positions that wait for refinement
    lowers: np.ndarray  # their lower bounds
    counts: np.ndarray  # how many wait
    refined: np.ndarray
    keys: np.ndarray  # the least exact keys, sorted
    ids: np.ndarray
    crowd: np.ndarray  # as in `Found`
    reach: np.ndarray


def make_tally(count: int, k: int, room: int) -> Tally:
    width = -(-k // LANES) * LANES
    return Tally(
        k,
        np.full((count, width), np.inf, np.float32),
        np.empty((count, room), np.int32),
        np.empty((count, room), np.float32),
        np.zeros(count, np.int64),
        np.zeros(count, np.int64),
        np.full((count, width), np.inf),
        np.full((count, width), np.iinfo(np.int64).max),
        np.zeros(count, np.int64),
        np.zeros(count, np.float32),
    )


@inline
def _insert_guess(tally: Tally, query: int, guess: float, length: int) -> None:
    """Insert into the first `length` places of a sorted list, without a branch on the values."""
    start, previous = query * tally.guesses.shape[1], splat(np.float32(-np.inf), LANES)
    for at in range(start, start + length, LANES):
        old = load(tally.guesses, at, LANES)
        store(tally.guesses, at, maximum(shift_in(old, previous), minimum(old, guess)))
        previous = old


@inline
def _insert_key(tally: Tally, query: int, value: float, row: int) -> None:
    start, new_keys, new_ids = query * tally.keys.shape[1], splat(value, LANES), splat(row, LANES)
    keys_before, ids_before = splat(-np.inf, LANES), new_ids
    for at in range(start, start + tally.k, LANES):
        keys, ids = load(tally.keys, at, LANES), load(tally.ids, at, LANES)
        above, above_ids = shift_in(keys, keys_before), shift_in(ids, ids_before)
        moves, further = before(new_keys, new_ids, keys, ids), before(new_keys, new_ids, above, above_ids)
        store(tally.keys, at, pick(further, above, pick(moves, new_keys, keys)))
        store(tally.ids, at, pick(further, above_ids, pick(moves, new_ids, ids)))
        keys_before, ids_before = keys, ids


@routine
def _prune(held: np.ndarray, lowers: np.ndarray, count: int, radius: float) -> np.intp:
    kept = np.uintp(0)
    for at in range(count):
        lower = lowers[at]
        held[kept], lowers[kept] = held[at], lower
        kept += np.uintp(lower <= radius)
    return np.intp(kept)


@inline
def _exact_radius(bench: Bench, frame: Placement, tally: Tally, query: int) -> Any:
    return np.float32(apart(bench, tally.keys[query, tally.k - 1]) * frame.unit * PAD)


@routine
def _refine(bench: Bench, frame: Placement, queries: Rows, rows: Rows, codes: Words, tally: Tally, query: int) -> float:
    """Refine the rows that a query holds, and return its exact radius."""
    held, count, last = tally.held[query], tally.counts[query], tally.k - 1
    ahead = rows_ahead(rows)
    for at in range(count):
        held[at] = codes.ids[held[at]]
    for at in range(min(ahead, count)):
        prefetch_row(rows, np.intp(held[at]))
    length = fetch(bench, queries, query, np.intp(QUERY))
    for at in range(count):
        prefetch_row(rows, np.intp(held[min(at + ahead, count - 1)]))
        row = np.intp(held[at])
        value, worst = key(bench, length, rows, row), tally.keys[query, last]
        if value < worst or (value == worst and row < tally.ids[query, last]):
            _insert_key(tally, query, value, row)
    tally.counts[query] = 0
    tally.refined[query] += count
    return _exact_radius(bench, frame, tally, query)


@inline
def _hold(
    probes: Probes, scales: np.ndarray, codes: Words, schedule: Schedule, tally: Tally, hit: int, rank: int, power: Any
) -> np.intp:
    """Add a hit to its query's tally, and return the query."""
    query, position = np.uintp(probes.hits[hit, 0]), np.uintp(probes.hits[hit, 1])
    norms = probes.terms[NORM, query] + codes.norms[position]
    errors = probes.terms[ERROR, query] + codes.errors[position]
    inner = np.float32(probes.hits[hit, 2]) * scales[query] * codes.scales[position]
    square = max(norms - (inner + inner), np.float32(0))
    lower, guess = np.sqrt(square), np.sqrt(square + np.float32(3 * schedule.delta) * norms + errors * errors)
    if power is not None:
        lower, guess = gaps.apart(probes.hits[hit, 2], schedule.delta, power)
    count = np.uintp(tally.counts[query])
    tally.held[query, count] = position
    tally.lowers[query, count] = lower * np.float32(1 / PAD) - errors
    tally.counts[query] += 1
    if rank:
        _insert_guess(tally, np.intp(query), guess + np.float32(schedule.margin) * errors, tally.k)
        probes.terms[RADIUS, query] = min(probes.terms[RADIUS, query], tally.guesses[query, np.uintp(rank - 1)])
    return np.intp(query)


@kernel
def nearest(
    bench: Bench,
    frame: Placement,
    queries: Rows,
    rows: Rows,
    query_codes: Words,
    codes: Words,
    probes: Probes,
    schedule: Schedule,
    tally: Tally,
    start: int,
    power: Any,
) -> None:
    lay_out(probes, query_codes)
    count, step, room = len(tally.counts), PANEL if probes.paneled else 1, tally.held.shape[1]
    radii, done = probes.terms[RADIUS], start
    for stage in range(len(schedule.ends)):
        stop, rank = start + schedule.ends[stage], schedule.ranks[stage]
        for first in range(0, count, step):
            position = stop
            for query in range(first, min(first + step, count)):
                if not tally.crowd[query]:
                    position = done
                    break
            while position < stop:
                position, hits = advance(probes, first, codes, bench.features, position, stop, power)
                for hit in range(hits):
                    query = _hold(probes, query_codes.scales, codes, schedule, tally, hit, rank, power)
                    if tally.counts[query] < room:
                        continue
                    waiting = tally.counts[query] = _prune(tally.held[query], tally.lowers[query], room, radii[query])
                    if tally.crowd[query] or 2 * waiting <= room:
                        continue
                    crowd = (tally.refined[query] + waiting) * schedule.ends[-1] // (min(position, stop) - start)
                    if crowd > schedule.patience:
                        tally.crowd[query], tally.reach[query], tally.counts[query] = crowd, radii[query], 0
                        retire(probes, query)
                    else:
                        radii[query] = min(radii[query], _refine(bench, frame, queries, rows, codes, tally, query))
        done = stop
    for query in range(count):
        if not tally.crowd[query]:
            tally.counts[query] = _prune(tally.held[query], tally.lowers[query], tally.counts[query], radii[query])
            tally.reach[query] = _refine(bench, frame, queries, rows, codes, tally, query)
            tally.crowd[query] = tally.reach[query] > radii[query] and schedule.ranks[-1] > 0
