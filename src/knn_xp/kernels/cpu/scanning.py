"""Compare every query with every row, in one pass over the rows for each *group* of queries."""

from typing import Any

import numpy as np

from ...metrics import Metric
from .bench import GAP, QUERY, TILE, Bench, first_value, make_bench, slots_for, whole_vectors
from .compiler import inline, kernel, routine
from .fetching import fetch_run
from .keys import compare, copy_keys
from .rows import Rows
from .shortlists import Shortlists, clear, close, offer, room_for
from .simd import LANES, splat, store

#: The bytes of a group's queries and shortlists, which should stay in the second cache (measured).
_GROUP_BYTES = 1 << 19
#: One in so many tiles goes first, so that the bars are low in time even if the rows are sorted.
_PREVIEW = 16


def prepare(metric: Metric, queries: int, rows: int, features: int, k: int) -> tuple[Bench, int]:
    """Return a bench with a group of queries in its spare values, and the size of a group."""
    across = features <= min(48, 12 + 6 * queries) and rows > 4  # past that, turning the rows costs more than it saves
    pitch = features if across else whole_vectors(features)
    group = min(queries, _GROUP_BYTES // (8 * pitch + 12 * room_for(k)) + 1)
    group = whole_vectors(group) if across else group
    spare = group * pitch + GAP + whole_vectors(group)
    return make_bench(metric, features, across=across, spare=spare, most=min(rows, 512)), group


@inline
def tile_in_turn(turn: int, tiles: int) -> int:
    later = turn - (tiles + _PREVIEW - 1) // _PREVIEW
    return turn * _PREVIEW if later < 0 else later + later // (_PREVIEW - 1) + 1


@routine
def board(bench: Bench, queries: Rows, first: int, count: int, lengths: int) -> None:
    for at in range(0, count, bench.capacity):
        start = bench.rest + slots_for(bench, at) * bench.width
        fetch_run(bench, queries, first + at, min(bench.capacity, count - at), start, lengths + at)


@inline
def repeat_query(bench: Bench, start: int, step: int) -> None:
    """Put in every lane of the query's slot the values that lie `step` apart from `start`."""
    for feature in range(bench.features):
        store(bench.buffers, feature * LANES, splat(bench.buffers[np.uintp(start + feature * step)], LANES))


@kernel
def scan(
    bench: Bench, queries: Rows, rows: Rows, size: int, group: int, lists: Shortlists, keys: np.ndarray, ids: Any
) -> None:
    """Fill the tables with each query's nearest of `size` rows; or if the lists' k is 0, `keys` with all its keys."""
    lengths, tiles = bench.rest + slots_for(bench, group) * bench.width + GAP, -(-size // bench.capacity)
    for first in range(0, len(keys), group):
        count = min(group, len(keys) - first)
        board(bench, queries, first, count, lengths)
        for query in range(count * (lists.k > 0)):
            clear(lists, query, np.inf)
        for turn in range(tiles):
            start = tile_in_turn(turn, tiles) * bench.capacity
            held = min(bench.capacity, size - start)
            fetch_run(bench, rows, start, held, TILE * bench.width, bench.lengths)
            for query in range(count):
                place, step = first_value(bench, bench.rest, query)
                if bench.across:
                    repeat_query(bench, place, step)
                compare(bench, QUERY if bench.across else place, bench.buffers[np.uintp(lengths + query)], held)
                if lists.k:
                    offer(lists, query, bench, held, start, None)
                else:
                    copy_keys(bench, held, keys, (first + query) * size + start)
        for query in range(count * (lists.k > 0)):
            close(lists, query, keys, ids, first + query)
