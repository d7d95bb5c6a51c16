"""List the pairs that pass a screen with given radii, and put pairs in order."""

from typing import Any

import numpy as np

from . import gaps, sweep
from .compiler import inline, kernel, routine
from .encoding import Words
from .products import PANEL
from .sweep import RADIUS, Probes, lay_out


@inline
def advance(probes: Probes, first: int, codes: Words, features: int, start: int, stop: int, power: Any) -> Any:
    """Sweep on from `start`. With no `power` the codes are integers, and the sweep of gaps is not even compiled."""
    if power is not None:
        if probes.paneled:
            return gaps.sweep_panel(probes, first, codes, features, start, stop, power)
        return gaps.sweep_one(probes, first, codes, features, start, stop, power)
    if probes.paneled:
        return sweep.sweep_panel(probes, first, codes, features, start, stop)
    return sweep.sweep_one(probes, first, codes, start, stop)


@kernel
def near(
    probes: Probes,
    queries: Words,
    codes: Words,
    features: int,
    radius: np.ndarray,
    stage: int,
    cursor: np.ndarray,
    out: np.ndarray,
    power: Any,
) -> int:
    """Fill `out` with queries and positions, and return their number. `cursor` keeps the place for the next call."""
    start, first, position, filled, size = cursor[0], cursor[1], cursor[2], 0, len(codes.ids)
    if not (first or position):
        lay_out(probes, queries)
        for query in range(len(radius)):
            probes.terms[RADIUS, query] = radius[query]
    while start < size and filled + len(probes.hits) <= out.shape[1]:
        stop = min(size, start + stage)
        position, hits = advance(probes, first, codes, features, position, stop, power)
        for hit in range(hits):
            out[0, filled], out[1, filled] = probes.hits[hit, 0], probes.hits[hit, 1]
            filled += 1
        if position >= stop:
            first += PANEL if probes.paneled else 1
            if first >= len(radius):
                start, first = stop, 0
            position = start
    cursor[0], cursor[1], cursor[2] = start, first, position
    return filled


@inline
def _merge(keys: np.ndarray, ids: np.ndarray, source: int, target: int, half: int, count: int) -> None:
    """Merge the first `half` of `count` places from `source` with the rest, without a branch on the values."""
    a, b, middle, end = np.uintp(source), np.uintp(source + half), np.uintp(source + half), np.uintp(source + count)
    for place in range(target, target + count):
        first = (keys[a] < keys[b]) | ((keys[a] == keys[b]) & (ids[a] < ids[b]))
        first = (first | (b == end)) & (a != middle)
        chosen = a if first else b
        keys[np.uintp(place)], ids[np.uintp(place)] = keys[chosen], ids[chosen]
        a, b = a + np.uintp(first), b + np.uintp(not first)


@kernel
def deal(
    owners: np.ndarray, ids: np.ndarray, keys: np.ndarray, places: np.ndarray, out_ids: np.ndarray, out_keys: np.ndarray
) -> None:
    """Put each pair in its owner's next place."""
    for pair in range(len(owners)):
        place = np.uintp(places[np.uintp(owners[pair])])
        out_ids[place], out_keys[place] = ids[pair], keys[pair]
        places[np.uintp(owners[pair])] += 1


@routine
def _merge_sort(keys: np.ndarray, ids: np.ndarray, source: int, spare: int, home: int, count: int) -> None:
    """Sort `count` places from `source`, going to and fro between there and `spare`, and end at `home`, one of them."""
    width = 1
    while width < count or source != home:
        for at in range(0, count, 2 * width):
            _merge(keys, ids, source + at, spare + at, min(width, count - at), min(2 * width, count - at))
        source, spare, width = spare, source, 2 * width


@kernel
def sort_runs(offsets: np.ndarray, ids: np.ndarray, keys: np.ndarray, ends: np.ndarray) -> None:
    """Sort between each two offsets, by key and then id. Past the last, the arrays have room for the longest run.

    A long run is first dealt into buckets of keys, whose `ends` need as much room.
    """
    spare = offsets[-1]
    for run in range(len(offsets) - 1):
        start, stop, low, high = offsets[run], offsets[run + 1], np.inf, -np.inf
        for at in range(start, stop):
            low, high = min(low, keys[np.uintp(at)]), max(high, keys[np.uintp(at)])
        buckets = stop - start
        scale = (buckets - 1) / (high - low)
        if buckets < 24 or not 0 < scale < np.inf:
            _merge_sort(keys, ids, start, spare, start, stop - start)
            continue
        for bucket in range(buckets + 1):
            ends[bucket] = 0
        for at in range(start, stop):
            ends[np.uintp(np.intp((keys[np.uintp(at)] - low) * scale) + 1)] += 1
        for bucket in range(buckets):
            ends[bucket + 1] += ends[bucket]
        for at in range(start, stop):
            place = np.uintp(np.intp((keys[np.uintp(at)] - low) * scale))
            keys[np.uintp(spare + ends[place])], ids[np.uintp(spare + ends[place])] = keys[at], ids[at]
            ends[place] += 1
        done = 0
        for bucket in range(buckets):  # neighbouring buckets are sorted together, a few pairs at a time
            if ends[bucket] - done >= 6 or ends[bucket] == buckets > done:
                _merge_sort(keys, ids, spare + done, start + done, start + done, ends[bucket] - done)
                done = ends[bucket]
