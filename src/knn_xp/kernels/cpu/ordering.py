"""Put pairs of a float64 key and an int32 id in order, by a quicksort that takes sixteen pairs at a step.

Pairs lie at the same places of two flat arrays. Each call needs `spare_places` of them to work in.
"""

from typing import Any

import numpy as np

from .compiler import inline, kernel, routine
from .masks import (
    at_most,
    before,
    below,
    bits,
    choose,
    count_bits,
    first_lanes,
    is_above,
    is_equal,
    pick,
    spill_chosen,
    store_some,
)
from .simd import LANES, convert, load, maximum, minimum, splat, store, total

#: So few pairs are sorted by counting, for each, the pairs that come before it.
_FEW = 32


def spare_places(count: int) -> int:
    return 2 * count + 5 * _FEW


@inline
def _sort_few(keys: np.ndarray, ids: np.ndarray, start: int, count: int, spare: int) -> None:
    ranks, sums = spare + _FEW, splat(np.int32(0), LANES)
    for at in range(0, count, LANES):
        some, less = load(keys, start + at, LANES), splat(0, LANES)
        for other in range(start, start + count):
            less = pick(is_above(some, keys[np.uintp(other)]), less + 1, less)
        store(keys, spare + at, some)
        store(ids, spare + at, load(ids, start + at, LANES))
        store(ids, ranks + at, convert(less, np.int32))
        sums = choose(first_lanes(count - at), sums + convert(less, np.int32), sums)
    if 2 * total(sums) < count * (count - 1):  # some keys are equal, and so are their ranks
        for at in range(0, count, LANES):
            shared, rows = load(ids, ranks + at, LANES), load(ids, spare + at, LANES)
            own = shared
            for other in range(count):
                later = pick(is_above(rows, ids[np.uintp(spare + other)]), own + 1, own)
                own = pick(is_equal(shared, ids[np.uintp(ranks + other)]), later, own)
            store(ids, ranks + _FEW + at, own)
        ranks += _FEW
    for at in range(count):
        place = np.uintp(start + ids[np.uintp(ranks + at)])
        keys[place], ids[place] = keys[np.uintp(spare + at)], ids[np.uintp(spare + at)]


@inline
def _is_before(keys: np.ndarray, ids: np.ndarray, a: int, b: int) -> bool:
    first, second = np.uintp(a), np.uintp(b)
    return (keys[first] < keys[second]) | ((keys[first] == keys[second]) & (ids[first] < ids[second]))


@inline
def _pivot(keys: np.ndarray, ids: np.ndarray, start: int, stop: int, seed: int) -> int:
    """Return the place of the middle one of three pairs, drawn from each third."""
    third = (stop - start) * 21845 >> 16
    a = start + ((seed >> 32 & 0xFFFFFFFF) * third >> 32)
    b, c = a + third, a + 2 * third
    ab, bc, ac = _is_before(keys, ids, a, b), _is_before(keys, ids, b, c), _is_before(keys, ids, a, c)
    return b + third * (ab != bc) * (2 * (ab == ac) - 1)


@inline
def _partition(keys: np.ndarray, ids: np.ndarray, start: int, stop: int, pivot: int, spare: int) -> int:
    """Move to the front the pairs that come before the one at `pivot`, and return where they end."""
    key, row, left, right = splat(keys[np.uintp(pivot)], LANES), splat(ids[np.uintp(pivot)], LANES), start, spare
    next_keys, next_ids = load(keys, stop, LANES), load(ids, stop, LANES)  # the stores below overrun into these
    for at in range(start, stop, LANES):
        some_keys, some_ids, valid = load(keys, at, LANES), load(ids, at, LANES), first_lanes(stop - at)
        early = bits(before(some_keys, some_ids, key, row)) & valid
        late = valid ^ early
        spill_chosen(keys, left, some_keys, early)
        spill_chosen(ids, left, some_ids, early)
        spill_chosen(keys, right, some_keys, late)
        spill_chosen(ids, right, some_ids, late)
        left, right = left + count_bits(early), right + count_bits(late)
    for at in range(0, stop - left, LANES):
        store(keys, left + at, load(keys, spare + at, LANES))
        store(ids, left + at, load(ids, spare + at, LANES))
    store(keys, stop, next_keys)
    store(ids, stop, next_ids)
    return left


@routine
def order(keys: np.ndarray, ids: np.ndarray, start: int, count: int, k: int, slack: int, spare: int) -> int:
    """Bring the first k of `count` different pairs to the front, and return how many were brought.

    With no `slack` they come sorted. With some, they come in any order, and up to that many more may come too.
    A NaN becomes minus infinity, so that it comes first and is seen.
    """
    for at in range(start, start + count, LANES):
        store_some(keys, at, maximum(load(keys, at, LANES), -np.inf), first_lanes(start + count - at))
    low, high, enough, seed = start, start + count, start + k, count
    spare += LANES  # out of reach of the stores that overrun the pairs
    ends = waiting = spare + count + 3 * _FEW  # a stack of the ends of the stretches that are still to do
    while low < enough:
        if slack and high <= enough + slack:
            return high - start
        if high - low <= _FEW:
            _sort_few(keys, ids, low, high - low, spare)
            if waiting == ends:
                break
            low, high, waiting = high, start + ids[np.uintp(waiting - 1)], waiting - 1
            continue
        seed = seed * 6364136223846793005 + 1442695040888963407
        pivot = _pivot(keys, ids, low, high, seed)
        middle = _partition(keys, ids, low, high, pivot, spare)
        if middle == low:  # only a pair that is there twice can be both the middle of three and the least of all
            keys[low], ids[low], keys[pivot], ids[pivot] = keys[pivot], ids[pivot], keys[low], ids[low]
            low += 1
        elif middle >= enough:
            high = middle
        elif slack:
            low = middle
        else:
            ids[np.uintp(waiting)], high, waiting = high - start, middle, waiting + 1
    return min(k, count)


@routine
def ranked(column: np.ndarray, start: int, stop: int, rank: int, spare: np.ndarray) -> tuple[Any, int]:
    """Return the value with `rank` others before it, and how many of those equal it."""
    values, seed = column, np.uint64(start + stop)
    while stop - start > LANES:
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        size = np.uint64(stop - start)
        a = values[np.uint64(start) + ((seed >> np.uint64(32)) * size >> np.uint64(32))]
        b = values[np.uint64(start) + ((seed & np.uint64(0xFFFFFFFF)) * size >> np.uint64(32))]
        pivot = max(min(a, b), min(max(a, b), values[np.uintp(start + rank)]))
        less = within = 0
        for at in range(start, stop, LANES):
            less += count_bits(below(load(values, at, LANES), pivot) & first_lanes(stop - at))
            within += count_bits(at_most(load(values, at, LANES), pivot) & first_lanes(stop - at))
        if less <= rank < within:
            return pivot, rank - less
        kept = 0
        for at in range(start, stop, LANES):
            chunk = load(values, at, LANES)
            mask = (below(chunk, pivot) if rank < less else ~at_most(chunk, pivot)) & first_lanes(stop - at)
            spill_chosen(spare, kept, chunk, mask)
            kept += count_bits(mask)
        values, start, stop, rank = spare, 0, kept, rank if rank < less else rank - within
    chunk, best, fewest = load(values, start, LANES), start, 0
    for at in range(start, stop):
        less = count_bits(below(chunk, values[np.uintp(at)]) & first_lanes(stop - start))
        better = (less <= rank) & (less >= fewest)
        best, fewest = at if better else best, less if better else fewest
    return values[best], rank - fewest


@routine
def ceiling(values: np.ndarray, start: int, count: int, k: int, spare: np.ndarray) -> Any:
    """Return a value that k of these do not exceed: the k-th of some groups' minima, or infinity for too few."""
    groups = 3 * k // 2 + LANES - 1 & -LANES
    whole = start + count // groups * groups
    if count < 2 * groups:
        return np.inf
    for group in range(0, groups, LANES):
        least = minimum(load(values, start + group, LANES), np.inf)
        for at in range(start + group + groups, whole, groups):
            least = minimum(load(values, at, LANES), least)
        store(spare, group, least)
    return ranked(spare, np.intp(0), groups, k - 1, spare)[0]


@inline
def copy_in(keys: np.ndarray, ids: np.ndarray, start: int, count: int, to_keys: np.ndarray, to_ids: np.ndarray) -> None:
    """Copy pairs with int64 ids to the front of arrays to order them in."""
    for at in range(count):
        to_keys[at], to_ids[at] = keys[np.uintp(start + at)], ids[np.uintp(start + at)]


@inline
def copy_out(
    keys: np.ndarray, ids: np.ndarray, start: int, count: int, to_keys: np.ndarray, to_ids: np.ndarray, place: int
) -> None:
    """Copy pairs to a `place` in arrays with int64 ids."""
    for at in range(0, count, LANES):
        store_some(to_keys, place + at, load(keys, start + at, LANES), first_lanes(count - at))
        store_some(to_ids, place + at, convert(load(ids, start + at, LANES), np.int64), first_lanes(count - at))


@kernel
def sort_runs(
    keys: np.ndarray, ids: np.ndarray, offsets: np.ndarray, k: int, some_keys: np.ndarray, some_ids: np.ndarray
) -> None:
    """Sort the first k pairs between each two offsets, with the help of arrays for the longest and its spare places."""
    for run in range(len(offsets) - 1):
        start, count = offsets[run], offsets[run + 1] - offsets[run]
        copy_in(keys, ids, start, count, some_keys, some_ids)
        kept = order(some_keys, some_ids, np.intp(0), count, min(k, count), np.intp(0), count)
        copy_out(some_keys, some_ids, np.intp(0), kept, keys, ids, start)


@kernel
def deal(
    owners: np.ndarray, ids: np.ndarray, keys: np.ndarray, places: np.ndarray, out_ids: np.ndarray, out_keys: np.ndarray
) -> None:
    """Put each pair in its owner's next place."""
    for pair in range(len(owners)):
        place = np.uintp(places[np.uintp(owners[pair])])
        out_ids[place], out_keys[place] = ids[pair], keys[pair]
        places[np.uintp(owners[pair])] += 1
