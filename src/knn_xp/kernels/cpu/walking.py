"""Find the nearest rows, or those within a radius, by walking a kd-tree with `packets`.

A *mark* is a rough key with the row's place in its low 31 bits, so a minimum and a maximum sort key and row together.
Each lane keeps its k + 1 least marks. If the last two are well apart, the first k are the neighbours, and only their
exact keys remain to be found. The other lanes have ties, or nearly, and walk again on exact keys.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..protocol import NO_ROW, Tree
from .bench import Bench
from .compiler import inline, kernel
from .growing import level_of, span_of
from .masks import at_most, before, below, choose, count_bits, pick, store_chosen
from .packets import CHUNK, Packet, W, board, exact, exact_to_row, next_leaf, push, scan
from .rows import Rows, read_row
from .simd import convert, fma, gather, load, low_bits, maximum, minimum, prefetch, splat, store, with_low_bits

#: No mark of a row exceeds this, so that none is infinite.
_GREATEST = 2.0**1023


@inline
def _padded(bench: Bench, keys: Any) -> Any:
    """Return limits that allow for a mark's low bits, for rough keys, and for underflow."""
    return fma(keys, 1 + 2.0**-18, bench.parameter)


@inline
def _insert_mark(packet: Packet, k: int, marks: Any) -> None:
    held = load(packet.marks, (k + 1) * W, W)
    for at in range((k + 1) * W, 0, -W):
        above = load(packet.marks, at - W, W)
        store(packet.marks, at, maximum(above, minimum(held, marks)))
        held = above
        if at & 32 * W - 1 == 0 and not at_most(marks, above):
            break


@inline
def _insert_key(packet: Packet, place: int, keys: Any, ids: Any) -> None:
    """Insert among each lane's first `place` exact keys, shifting the later ones."""
    held, held_ids = load(packet.best, place * W, W), load(packet.ids, place * W, W)
    moves = before(keys, ids, held, held_ids)
    for at in range(place * W, 0, -W):
        above, above_ids = load(packet.best, at - W, W), load(packet.ids, at - W, W)
        further = before(keys, ids, above, above_ids)
        store(packet.best, at, pick(further, above, pick(moves, keys, held)))
        store(packet.ids, at, pick(further, above_ids, pick(moves, ids, held_ids)))
        held, held_ids, moves = above, above_ids, further
        if not at_most(keys, above):
            break


@inline
def _walk(bench: Bench, tree: Tree, packet: Packet, k: int, boarded: int, on_marks: bool) -> int:
    """Walk on marks, or else on exact keys within the limits that the marks gave. Returns the rows and boxes tried."""
    height, lost, tried = push(packet, np.intp(0), np.intp(1), splat(0.0, W), boarded), boarded * on_marks, 0
    while height:
        last, after = load(packet.marks, k * W, W), load(packet.marks, (k + 1) * W, W)
        limits = _padded(bench, last)
        if on_marks:
            # More rows that tie are no use to a lane that has a tie. It looks only for clearly nearer ones, and keeps
            # in place 0 of its exact keys how near a row it may have passed over.
            tied = at_most(after, limits) & below(after, np.inf)
            limits = choose(tied, fma(last, 1 - 2.0**-16, -bench.parameter), limits)
            store(packet.best, 0, choose(tied, minimum(load(packet.best, 0, W), limits), load(packet.best, 0, W)))
        else:
            limits = minimum(limits, fma(load(packet.best, k * W, W), 1 + 2.0**-40, bench.parameter))
        leaf, lanes, height, opened = next_leaf(bench, tree, packet, height, limits, lost)
        start, stop = span_of(tree, leaf) if leaf else (0, 0)
        lost, tried = lost & ~lanes, tried + 2 * opened + stop - start
        for chunk in range(start, stop, CHUNK):
            passed = scan(bench, tree, packet, chunk, min(CHUNK, stop - chunk), lanes, limits)
            while passed:
                row, passed = np.intp(trailing_zeros(passed)), passed & passed - 1
                keys = load(packet.keys, row * W, W)
                if on_marks:
                    marks = with_low_bits(minimum(keys, _GREATEST), chunk + row)
                    _insert_mark(packet, k, choose(lanes, marks, splat(np.inf, W)))
                else:
                    keys = choose(
                        lanes & at_most(keys, limits), exact_to_row(bench, tree, packet, chunk + row), splat(np.nan, W)
                    )
                    _insert_key(packet, k, keys, splat(tree.ids[np.uintp(chunk + row)], W))
    return tried


@inline
def _refine(bench: Bench, tree: Tree, packet: Packet, k: int, tied: int) -> None:
    """Sort the rows of the k least marks by their exact keys, but leave the lists of `tied` lanes empty."""
    for rank in range(1, k + 1):
        places = low_bits(load(packet.marks, rank * W, W))
        for feature in range(bench.features):
            store(packet.others, feature * W, convert(gather(tree.points[feature], places), np.float64))
        store(packet.best, rank * W, splat(np.inf, W))
        store(packet.ids, rank * W, splat(np.int32(NO_ROW), W))
        _insert_key(packet, rank, choose(tied, splat(np.nan, W), exact(bench, packet)), gather(tree.ids, places))


@kernel
def nearest(
    bench: Bench, tree: Tree, queries: Rows, order: np.ndarray, packet: Packet, keys: np.ndarray, ids: np.ndarray
) -> int:
    """Fill in the rows of `keys` and `ids` that `order` names. Returns the rows and boxes that packets tried."""
    k, tried = keys.shape[1], 0
    for start in range(0, len(order), W):
        stop = min(start + W, len(order))
        board(bench, queries, order, start, stop, packet)
        for place in range(start, stop):
            for at in (0, k - 1 >> 1, k - 1):
                prefetch(np.intp(keys.ctypes.data) + 8 * (order[np.uintp(place)] * k + at))
                prefetch(np.intp(ids.ctypes.data) + 8 * (order[np.uintp(place)] * k + at))
        for at in range(W, (k + 2) * W, W):
            store(packet.marks, at, splat(np.inf, W))
        store(packet.best, 0, splat(np.inf, W))
        lanes, on_marks = (1 << stop - start) - 1, np.bool_(k > 0)
        while lanes:
            tried += _walk(bench, tree, packet, k, lanes, on_marks)
            if not on_marks:
                break
            beyond = minimum(load(packet.marks, (k + 1) * W, W), load(packet.best, 0, W))
            lanes &= at_most(beyond, _padded(bench, load(packet.marks, k * W, W)))
            store(packet.best, 0, splat(-np.inf, W))  # from here on it stops each insertion
            _refine(bench, tree, packet, k, lanes)
            on_marks = ~on_marks
        for lane in range(stop - start):
            query = np.uintp(order[np.uintp(start + lane)])
            for rank in range(k):
                keys[query, np.uintp(rank)] = packet.best[np.uintp(rank + 1), np.uintp(lane)]
                ids[query, np.uintp(rank)] = packet.ids[np.uintp(rank + 1), np.uintp(lane)]
    return tried


@kernel
def near(
    bench: Bench,
    tree: Tree,
    queries: Rows,
    order: np.ndarray,
    packet: Packet,
    radii: np.ndarray,
    out: np.ndarray,
    out_keys: np.ndarray,
) -> int:
    """Fill `out` with queries and ids, and return their number. The packet keeps the place for the next call."""
    start, height, filled = packet.state[0], packet.state[1], 0
    room = len(out_keys) - W * (len(tree.ids) // len(tree.cuts) + 1)
    while (height or start < len(order)) and filled <= room:
        if not height:
            stop = min(start + W, len(order))
            board(bench, queries, order, start, stop, packet)
            for lane in range(W):
                packet.ids[0, lane] = order[min(start + lane, stop - 1)]
                packet.best[0, lane] = radii[packet.ids[0, lane]]
            start, height = stop, push(packet, height, np.intp(1), splat(0.0, W), (1 << stop - start) - 1)
        limits = _padded(bench, load(packet.best, 0, W))
        leaf, lanes, height, _ = next_leaf(bench, tree, packet, height, limits, np.intp(0))
        first, last = span_of(tree, leaf) if leaf else (0, 0)
        for chunk in range(first, last, CHUNK):
            passed = scan(bench, tree, packet, chunk, min(CHUNK, last - chunk), lanes, limits)
            while passed:
                row, passed = np.intp(trailing_zeros(passed)), passed & passed - 1
                keys = exact_to_row(bench, tree, packet, chunk + row)
                mask = at_most(keys, load(packet.best, 0, W)) & lanes
                store_chosen(out_keys, filled, keys, mask)
                store_chosen(out, filled, convert(load(packet.ids, 0, W), np.int64), mask)
                store(out, out.shape[1] + filled, splat(np.int64(tree.ids[np.uintp(chunk + row)]), W))
                filled += count_bits(mask)
    packet.state[0], packet.state[1] = start, height
    return filled


@kernel
def homes(tree: Tree, queries: Rows, buffer: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Find each query's leaf. Several descend together, since each step waits for the last."""
    for first in range(start, stop, len(buffer)):
        count = min(len(buffer), stop - first)
        for at in range(count):
            read_row(queries, first + at, buffer[at], np.intp(0))
            out[first + at] = 1
        for _ in range(level_of(len(tree.cuts))):
            for at in range(count):
                node = np.uintp(out[np.uintp(first + at)])
                rightward = buffer[np.uintp(at), np.uintp(tree.axes[node])] >= tree.cuts[node]
                out[np.uintp(first + at)] = 2 * np.intp(node) + rightward


@kernel
def by_home(leaves: np.ndarray, shift: int, places: np.ndarray, out: np.ndarray) -> None:
    """Order queries by leaf, ignoring `shift` low bits, with a counting sort."""
    for leaf in leaves:
        places[np.uintp((leaf >> shift) - len(places) + 2)] += 1
    for at in range(1, len(places)):
        places[at] += places[at - 1]
    for query, leaf in enumerate(leaves):
        bucket = np.uintp((leaf >> shift) - len(places) + 1)
        out[np.uintp(places[bucket])] = query
        places[bucket] += 1
