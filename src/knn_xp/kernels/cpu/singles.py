"""Walk a kd-tree with one query at a time, and rows across the lanes.

A packet's lanes each keep a sorted list, which costs k for every row taken in. A shortlist does not, so this is the
faster walk where k is large.
"""

from typing import Any

import numpy as np

from ..protocol import Tree
from .bench import LARGEST, SQUARES, TILE, Bench, slots_for, terms_start
from .compiler import inline, kernel
from .growing import span_of
from .keys import compare
from .packets import STRETCH
from .rows import Rows, read_row
from .scanning import repeat_query
from .shortlists import Shortlists, bar, clear, close, length, offer
from .simd import LANES, convert, load, prefetch, store


@inline
def _add(bench: Bench, key: float, query: float, low: float, high: float, stretch: float) -> Any:
    gap = abs(query - min(max(query, low), high)) * stretch
    return max(key, gap) if bench.family == LARGEST else key + (gap * gap if bench.family == SQUARES else gap)


@inline
def _children(bench: Bench, tree: Tree, node: int) -> tuple[float, float]:
    """Return the rough keys of two boxes."""
    left = right = 0.0
    for feature in range(bench.features):
        query, box = bench.buffers[np.uintp(feature * LANES)], tree.boxes[np.uintp(node), np.uintp(feature)]
        stretch = bench.buffers[np.uintp(STRETCH * bench.width + feature * LANES)]
        left, right = (
            _add(bench, left, query, box[0], box[2], stretch),
            _add(bench, right, query, box[1], box[3], stretch),
        )
    return left, right


@inline
def _offer_rows(bench: Bench, tree: Tree, lists: Shortlists, start: int, stop: int) -> None:
    for first in range(start, stop, bench.capacity):
        count = min(bench.capacity, stop - first)
        for slot in range(slots_for(bench, count)):
            for feature in range(bench.features):
                values = load(tree.points, feature * tree.points.shape[1] + first + slot * LANES, LANES)
                store(bench.buffers, (TILE + slot) * bench.width + feature * LANES, convert(values, np.float64))
        compare(bench, np.intp(0), 0.0, count)
        offer(lists, np.intp(0), bench, count, first, tree.ids)


@inline
def _walk(bench: Bench, tree: Tree, leaves: int, lists: Shortlists) -> None:
    """The bench's spare values hold the stack: a node and its box's key for each level."""
    stack = bench.buffers
    stack[bench.rest], stack[bench.rest + 1], top = 1, 0, bench.rest + 2
    while top > bench.rest:
        top -= 2
        node, key = np.intp(stack[np.uintp(top)]), stack[np.uintp(top + 1)]
        limit = bar(lists, np.intp(0)) * (1 + 2.0**-40) + bench.parameter
        while node < leaves and not key > limit:
            left, right = _children(bench, tree, node)
            side = np.intp(right < left)
            stack[np.uintp(top)], stack[np.uintp(top + 1)] = 2 * node + 1 - side, max(left, right)
            node, key, top = 2 * node + side, min(left, right), top + 2
        if not key > limit:
            start, stop = span_of(tree, node)
            _offer_rows(bench, tree, lists, start, stop)


@kernel
def nearest(
    bench: Bench,
    tree: Tree,
    queries: Rows,
    order: np.ndarray,
    leaves: int,
    growth: float,
    lists: Shortlists,
    keys: np.ndarray,
    ids: np.ndarray,
) -> None:
    """Fill in the rows of `keys` and `ids` that `order` names. Nodes from `leaves` on are not opened.

    A query's bar starts at `growth` times the last query's k-th key. If fewer than k rows pass that, it walks again.
    """
    guess = np.inf
    for query in order:
        read_row(queries, query, bench.buffers, terms_start(bench))
        for at in range(query * lists.k, query * lists.k + min(lists.k, 128), 8):
            prefetch(np.intp(keys.ctypes.data) + 8 * at)
            prefetch(np.intp(ids.ctypes.data) + 8 * at)
        repeat_query(bench, terms_start(bench), np.intp(1))
        while True:
            clear(lists, np.intp(0), guess)
            _walk(bench, tree, leaves, lists)
            if length(lists, np.intp(0)) >= lists.k or not guess < np.inf:
                break
            guess = np.inf
        close(lists, np.intp(0), keys, ids, query)
        guess = keys[query, lists.k - 1] * growth
