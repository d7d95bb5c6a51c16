"""Screen, tighten and refine in one pass over the codes.

Each query holds the rows that pass, with a lower bound on each one's distance, and refines only those still within
its radius at the end, or when its room runs out. The radius shrinks to the exact k-th distance at each refinement, and
in between to a *guess*: the estimate of the j-th nearest row so far, with j from the `Schedule`. A query is settled if
its exact k-th distance lies within the last radius, for then no row that was passed over can be nearer.
"""

from typing import Any

import numpy as np

from ..bounds import PAD
from ..protocol import Found, Schedule
from . import gaps
from .bench import Bench, whole_vectors
from .compiler import inline, kernel, routine
from .encoding import Words
from .holding import Held, make_held, prune, refine
from .keys import apart
from .ordering import ranked
from .pairs import advance
from .products import PANEL
from .rows import Rows
from .simd import LANES, load, maximum, minimum, shift_in, splat, store
from .sweep import ERROR, NORM, RADIUS, Probes, lay_out, retire

#: Up to this k, each guess goes straight into a sorted list. Past it, they are held and ranked in stages (measured).
_LISTED = 64


def prepare(count: int, k: int, room: int) -> tuple[Held, np.ndarray]:
    """Return what the queries hold, and any sorted lists of their least guesses."""
    listed = np.full((count, whole_vectors(k) * (k <= _LISTED)), np.inf, np.float32)
    return make_held(count, k, room, guessing=k > _LISTED), listed


@inline
def _insert_guess(listed: np.ndarray, query: int, guess: float) -> None:
    """Insert into a sorted list, without a branch on the values."""
    start, previous = query * listed.shape[1], splat(np.float32(-np.inf), LANES)
    for at in range(start, start + listed.shape[1], LANES):
        old = load(listed, at, LANES)
        store(listed, at, maximum(shift_in(old, previous), minimum(old, guess)))
        previous = old


@routine
def _tighten(held: Held, radii: np.ndarray, query: int, rank: int) -> int:
    """Rank any guesses that a query holds, and return how many of its rows lie within its radius then."""
    count = held.counts[0, query]
    if held.guesses.shape[1] and 0 < rank <= count:
        radii[query] = min(radii[query], ranked(held.guesses[query], np.intp(0), count, rank - 1, held.spare)[0])
    return prune(held, query, radii[query])


@routine
def _refine(
    bench: Bench, unit: float, queries: Rows, rows: Rows, codes: Words, held: Held, found: Found, query: int
) -> Any:
    """Refine the rows that a query holds, and return its exact radius."""
    places = held.places[query]
    for at in range(held.counts[0, query]):
        places[at] = codes.ids[np.uintp(places[at])]
    refine(bench, queries, rows, held, query, found.keys, found.ids, query)
    is_full = held.counts[1, query] >= held.k
    return np.float32(apart(bench, found.keys[query, held.k - 1]) * unit * PAD if is_full else np.inf)


@inline
def _hold(
    probes: Probes,
    scales: np.ndarray,
    codes: Words,
    schedule: Schedule,
    held: Held,
    listed: np.ndarray,
    hit: int,
    rank: int,
    power: Any,
) -> np.intp:
    """Add a hit to what its query holds, and return the query."""
    query, position = np.uintp(probes.hits[hit, 0]), np.uintp(probes.hits[hit, 1])
    norms = probes.terms[NORM, query] + codes.norms[position]
    errors = probes.terms[ERROR, query] + codes.errors[position]
    inner = np.float32(probes.hits[hit, 2]) * scales[query] * codes.scales[position]
    square = max(norms - (inner + inner), np.float32(0))
    lower, guess = np.sqrt(square), np.sqrt(square + np.float32(3 * schedule.delta) * norms + errors * errors)
    if power is not None:
        lower, guess = gaps.apart(probes.hits[hit, 2], schedule.delta, power)
    count, guess = np.uintp(held.counts[0, query]), guess + np.float32(schedule.margin) * errors
    held.places[query, count] = position
    held.lowers[query, count] = lower * np.float32(1 / PAD) - errors
    held.counts[0, query] += 1
    if held.guesses.shape[1]:
        held.guesses[query, count] = guess if guess < np.inf else np.inf
    elif rank:
        _insert_guess(listed, np.intp(query), guess)
        probes.terms[RADIUS, query] = min(probes.terms[RADIUS, query], listed[query, np.uintp(rank - 1)])
    return np.intp(query)


@kernel
def nearest(
    bench: Bench,
    unit: float,
    queries: Rows,
    rows: Rows,
    query_codes: Words,
    codes: Words,
    probes: Probes,
    schedule: Schedule,
    held: Held,
    listed: np.ndarray,
    found: Found,
    start: int,
    power: Any,
) -> None:
    lay_out(probes, query_codes)
    count, step, crowds = len(found.crowd), PANEL if probes.paneled else 1, found.crowd
    radii, done, due = probes.terms[RADIUS], start, 0
    for stage in range(len(schedule.ends)):
        stop, rank = start + schedule.ends[stage], schedule.ranks[stage]
        for first in range(0, count, step):
            position = stop
            for query in range(first, min(first + step, count)):
                if not crowds[query]:
                    position = done
                    break
            while position < stop:
                position, hits = advance(probes, first, codes, bench.features, position, stop, power)
                for hit in range(hits):
                    query = _hold(probes, query_codes.scales, codes, schedule, held, listed, hit, rank, power)
                    if held.counts[0, query] < held.room:
                        continue
                    waiting = _tighten(held, radii, query, rank)
                    if crowds[query] or 2 * waiting <= held.room:
                        continue
                    crowd = (held.counts[1, query] + waiting) * schedule.ends[-1] // (min(position, stop) - start)
                    if crowd > schedule.patience:
                        crowds[query], found.reach[query], held.counts[0, query] = crowd, radii[query], 0
                        retire(probes, query)
                    else:
                        exact = _refine(bench, unit, queries, rows, codes, held, found, query)
                        radii[query] = min(radii[query], exact)
        if held.guesses.shape[1] and due <= schedule.ends[stage] < schedule.ends[-1]:
            due = schedule.ends[stage] * 3 // 2
            for query in range(count):
                _tighten(held, radii, query, rank)
        done = stop
    for query in range(count):
        if not crowds[query]:
            _tighten(held, radii, query, schedule.ranks[-1])
            found.reach[query] = _refine(bench, unit, queries, rows, codes, held, found, query)
            is_short = found.reach[query] > radii[query] or held.counts[1, query] < held.k
            crowds[query] = is_short and schedule.ranks[-1] > 0
