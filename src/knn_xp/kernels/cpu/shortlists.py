"""Keep the k first of the pairs that a query is offered, in any order.

A query's *shortlist* takes every pair that comes before its *bar*. When it is full, it is cut down to about k, and the
last of those becomes the bar. That costs the same for each pair whatever k is, as a heap or a sorted list would not.
"""

from typing import Any, NamedTuple

import numpy as np

from ..protocol import NO_ROW
from .bench import Bench, whole_vectors
from .compiler import inline, routine
from .masks import before, below, bits, choose, count_bits, first_lanes, spill_chosen
from .ordering import ceiling, copy_out, order, spare_places
from .simd import LANES, greatest, lane_numbers, load, maximum, splat


class Shortlists(NamedTuple):
    """Each list starts with a vector's worth of places for its bar and its length. The spare places come last."""

    k: int
    room: int
    pitch: int
    spare: int
    keys: np.ndarray
    ids: np.ndarray


def room_for(k: int) -> int:
    return whole_vectors(2 * k + 16)


def make_shortlists(count: int, k: int) -> Shortlists:
    pitch = room_for(k) + 2 * LANES
    size = count * pitch + spare_places(pitch)
    return Shortlists(k, room_for(k), pitch, count * pitch, np.empty(size), np.empty(size, np.int32))


@inline
def clear(lists: Shortlists, query: int, limit: float) -> None:
    head = np.uintp(query * lists.pitch)
    lists.keys[head], lists.ids[head], lists.ids[head + np.uintp(1)] = limit, NO_ROW, 0


@inline
def bar(lists: Shortlists, query: int) -> Any:
    return lists.keys[np.uintp(query * lists.pitch)]


@inline
def length(lists: Shortlists, query: int) -> Any:
    return np.intp(lists.ids[np.uintp(query * lists.pitch + 1)])


@routine
def cut(lists: Shortlists, query: int, count: int) -> None:
    """Cut a list of `count` pairs, which are k or more, and raise its bar."""
    head = query * lists.pitch
    start = head + LANES
    count = order(lists.keys, lists.ids, start, count, lists.k, 1 + (lists.k >> 3), lists.spare)
    tops, last = splat(-np.inf, LANES), splat(np.int32(0), LANES)
    for at in range(start, start + count, LANES):
        tops = choose(first_lanes(start + count - at), maximum(tops, load(lists.keys, at, LANES)), tops)
    top = greatest(tops)
    for at in range(start, start + count, LANES):
        tied = ~below(load(lists.keys, at, LANES), top) & first_lanes(start + count - at)
        last = choose(tied, maximum(last, load(lists.ids, at, LANES)), last)
    lists.keys[np.uintp(head)], lists.ids[np.uintp(head)], lists.ids[np.uintp(head + 1)] = top, greatest(last), count


@inline
def offer(lists: Shortlists, query: int, bench: Bench, count: int, first: int, ids: Any) -> None:
    """Offer the keys on a bench. Their ids count up from `first`, or are those of `ids` from there."""
    head, held, limit = query * lists.pitch, length(lists, query), bar(lists, query)
    if not held and limit == np.inf:
        limit = lists.keys[np.uintp(head)] = ceiling(
            bench.buffers, bench.keys, count, lists.k, lists.keys[lists.spare :]
        )
    for at in range(0, count, LANES):
        keys = load(bench.buffers, bench.keys + at, LANES)
        if below(splat(limit, LANES), keys) == 0xFFFF:
            continue
        rows = lane_numbers() + (first + at) if ids is None else load(ids, first + at, LANES)
        beyond = before(splat(limit, LANES), splat(lists.ids[np.uintp(head)], LANES), keys, rows)
        taken = ~bits(beyond) & first_lanes(count - at)
        if taken:
            spill_chosen(lists.keys, head + LANES + held, keys, taken)
            spill_chosen(lists.ids, head + LANES + held, rows, taken)
            held += count_bits(taken)
            if held >= lists.room:
                cut(lists, query, held)
                held, limit = length(lists, query), bar(lists, query)
    lists.ids[np.uintp(head + 1)] = held


@inline
def close(lists: Shortlists, query: int, keys: np.ndarray, ids: np.ndarray, row: int) -> None:
    """Write a list's first k pairs, in order, to a `row` of two tables."""
    start = query * lists.pitch + LANES
    count = order(lists.keys, lists.ids, start, length(lists, query), lists.k, np.intp(0), lists.spare)
    copy_out(lists.keys, lists.ids, start, count, keys, ids, row * lists.k)
