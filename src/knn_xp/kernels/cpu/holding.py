"""The rows that have survived each query's screen, and their refinement."""

from typing import NamedTuple

import numpy as np

from .bench import Bench
from .compiler import inline, routine
from .keys import listed_keys
from .masks import below, count_bits, first_lanes, spill_chosen
from .ordering import copy_in, copy_out, order, spare_places
from .rows import Rows
from .simd import LANES, load, splat


class Held(NamedTuple):
    k: int
    #: A query's lists are full from this length, though they can take a vector more.
    room: int
    places: np.ndarray  # of the rows that wait for refinement
    lowers: np.ndarray  # their lower bounds
    guesses: np.ndarray  # their estimated distances, unless this has no columns
    counts: np.ndarray  # how many wait, and how many have been refined
    #: Where one query's pairs are put in order, and its values are ranked.
    keys: np.ndarray
    ids: np.ndarray
    spare: np.ndarray


def make_held(count: int, k: int, room: int, guessing: bool) -> Held:
    shape, size = (count, room + 2 * LANES), room + LANES + k + spare_places(room + LANES + k)
    lists = np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty((count, shape[1] * guessing), np.float32)
    work = np.empty(size), np.empty(size, np.int32), np.empty(size, np.float32)
    return Held(k, room, *lists, np.zeros((2, count), np.int64), *work)


@routine
def prune(held: Held, query: int, limit: float) -> int:
    """Let go of the rows whose lower bounds exceed `limit`, and return how many stay."""
    start = kept = query * held.places.shape[1]
    stop = start + held.counts[0, query]
    for at in range(start, stop, LANES):
        lowers = load(held.lowers, at, LANES)
        stay = ~below(splat(limit, LANES), lowers) & first_lanes(stop - at)
        spill_chosen(held.places, kept, load(held.places, at, LANES), stay)
        spill_chosen(held.lowers, kept, lowers, stay)
        if held.guesses.shape[1]:
            spill_chosen(held.guesses, kept, load(held.guesses, at, LANES), stay)
        kept += count_bits(stay)
    held.counts[0, query] = kept - start
    return kept - start


@inline
def refine(
    bench: Bench, queries: Rows, rows: Rows, held: Held, query: int, keys: np.ndarray, ids: np.ndarray, row: int
) -> None:
    """Merge the rows that a query holds, whose places must be their ids, into its `row` of the tables of results."""
    kept, count = line_up(held, query, keys, ids, row)
    listed_keys(bench, queries, row, rows, held.ids, kept, count, held.keys)
    settle(held, query, count, keys, ids, row)


@routine
def line_up(held: Held, query: int, keys: np.ndarray, ids: np.ndarray, row: int) -> tuple[int, int]:
    """List a query's results so far, then the ids that wait. Returns where each of those ends."""
    waiting, kept = held.counts[0, query], min(held.k, held.counts[1, query])
    copy_in(keys[row], ids[row], np.intp(0), kept, held.keys, held.ids)
    for at in range(waiting):
        held.ids[np.uintp(kept + at)] = held.places[np.uintp(query), np.uintp(at)]
    return kept, kept + waiting


@routine
def settle(held: Held, query: int, count: int, keys: np.ndarray, ids: np.ndarray, row: int) -> None:
    """Make the first of the listed pairs a query's results."""
    kept = order(held.keys, held.ids, np.intp(0), count, held.k, np.intp(0), count)
    copy_out(held.keys, held.ids, np.intp(0), kept, keys, ids, row * held.k)
    held.counts[0, query], held.counts[1, query] = 0, held.counts[1, query] + held.counts[0, query]
