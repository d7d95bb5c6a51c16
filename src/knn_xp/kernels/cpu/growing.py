"""Build a kd-tree by exact medians, sixteen rows at a time.

Points are stored as features x rows. Node j of a level with w nodes holds places j·n // w to (j + 1)·n // w. The boxes
of two siblings lie together: for each feature, both lows and then both highs.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ..protocol import Tree
from .compiler import inline, kernel, routine
from .masks import at_most, below, choose, count_bits, first_lanes, store_chosen, store_some
from .ordering import ranked
from .rows import Rows, read_row
from .simd import LANES, greatest, load, maximum, minimum, smallest, splat


@inline
def level_of(node: int) -> Any:
    return 63 - np.intp(leading_zeros(np.uint64(node)))


@inline
def span_of(tree: Tree, node: int) -> tuple[int, int]:
    level, size = level_of(node), len(tree.ids) - LANES
    place = node - (1 << level)
    return place * size >> level, (place + 1) * size >> level


@kernel
def fill(tree: Tree, rows: Rows, buffer: np.ndarray, start: int, stop: int) -> None:
    for place in range(start, stop):
        read_row(rows, np.intp(tree.ids[np.uintp(place)]), buffer, np.intp(0))
        for feature in range(rows.features):
            tree.points[np.uintp(feature), np.uintp(place)] = buffer[np.uintp(feature)]


@inline
def _partition(column: np.ndarray, start: int, stop: int, masks: np.ndarray, spare: np.ndarray) -> None:
    """Move the marked values to the front, keeping their order."""
    left, right = start, 0
    for at in range(start, stop, LANES):
        chunk, mask = load(column, at, LANES), np.intp(masks[np.uintp(at - start >> 4)])
        rest = ~mask & first_lanes(stop - at)
        store_chosen(column, left, chunk, mask)
        store_chosen(spare, right, chunk, rest)
        left, right = left + count_bits(mask), right + count_bits(rest)
    for at in range(0, right, LANES):
        store_some(column, left + at, load(spare, at, LANES), first_lanes(right - at))


@inline
def _ends(column: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    low = high = splat(column[np.uintp(start)], LANES)
    for at in range(start, stop, LANES):
        chunk = load(column, at, LANES)
        low = choose(first_lanes(stop - at), minimum(low, chunk), low)
        high = choose(first_lanes(stop - at), maximum(high, chunk), high)
    return smallest(low), greatest(high)


@routine
def _split(tree: Tree, stretch: np.ndarray, node: int, masks: np.ndarray, spare: np.ndarray, ids: np.ndarray) -> None:
    (start, middle), stop = span_of(tree, 2 * node), span_of(tree, node)[1]
    axis, longest, side = 0, -1.0, node & 1
    for feature in range(len(stretch)):
        box = tree.boxes[node >> 1, feature]
        length = (np.float64(box[2 + side]) - box[side]) * stretch[feature]
        axis, longest = feature if length > longest else axis, max(length, longest)
    column = tree.points[axis]
    cut, ties = ranked(column, start, stop, middle - start, spare)
    tree.axes[node], tree.cuts[node] = axis, cut
    for at in range(start, stop, LANES):
        chunk = load(column, at, LANES)
        mask = below(chunk, cut)
        if ties:
            equal = at_most(chunk, cut) & ~mask & first_lanes(stop - at)
            while equal and ties:
                mask, equal, ties = mask | (equal & -equal), equal & (equal - 1), ties - 1
        masks[np.uintp(at - start >> 4)] = mask & first_lanes(stop - at)
    for feature in range(len(stretch)):
        _partition(tree.points[feature], start, stop, masks, spare)
    _partition(tree.ids, start, stop, masks, ids)
    for feature in range(len(stretch)):
        box = tree.boxes[node, feature]
        box[0], box[2] = _ends(tree.points[feature], start, middle)
        box[1], box[3] = _ends(tree.points[feature], middle, stop)


@kernel
def grow(
    tree: Tree, stretch: np.ndarray, top: int, levels: int, masks: np.ndarray, spare: np.ndarray, ids: np.ndarray
) -> None:
    """Split `top` and the nodes under it, depth first, down `levels`. `spare` and `ids` share a buffer."""
    if top == 1:
        for feature in range(len(stretch)):
            box = tree.boxes[0, feature]
            box[1], box[3] = _ends(tree.points[feature], 0, len(tree.ids) - LANES)
    node = top
    while levels:
        _split(tree, stretch, node, masks, spare, ids)
        if 2 * node < top << levels:
            node *= 2
            continue
        while node & 1 and node != top:
            node >>= 1
        if node == top:
            break
        node += 1
