"""A *packet* of nearby queries, one in each lane, and its steps through a kd-tree.

The walk compares *rough* keys, whose terms are added in any order. They are within a relative 2^-44 of the exact ones.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..protocol import Tree
from .bench import CENTRE, FACTORS, LARGEST, QUERY, SQUARES, WEIGHTS, Bench, aligned_zeros
from .compiler import inline, routine
from .growing import level_of, span_of
from .masks import at_most, below, choose, count_bits
from .rows import Rows, prefetch_row, read_row
from .simd import LANES, convert, fma, load, magnitude, maximum, minimum, prefetch, splat, store

W = LANES
#: The rows of a leaf whose keys are computed before any is looked at.
CHUNK = 32
#: A tree has no use for the bench's centre, so its place holds the metric's stretch.
STRETCH = CENTRE


class Packet(NamedTuple):
    """One thread's room. The last axis of most arrays is the lanes."""

    queries: np.ndarray  # features x lanes
    others: np.ndarray  # a row for each lane, then the terms of its exact key
    chunk: np.ndarray  # features x rows of a leaf
    keys: np.ndarray  # those rows' rough keys
    nodes: np.ndarray  # the stack of nodes to visit
    bounds: np.ndarray  # their boxes' keys, or NaN for a lane that takes no part
    marks: np.ndarray  # see `walking`
    best: np.ndarray  # each lane's least exact keys, sorted, from place 1
    ids: np.ndarray
    state: np.ndarray  # where a walk that filled its output stopped: the next query, and the stack's height


def make_packet(features: int, k: int) -> Packet:
    sizes = (features, features, features * CHUNK // W, CHUNK, 128, k + 2, k + 1)
    ends = list(accumulate(sizes, initial=0))
    values = aligned_zeros((ends[-1] + k // 2 + 10) * W, np.float64).reshape(-1, W)
    *room, bounds, marks, best = (values[start:stop] for start, stop in pairwise(ends))
    rest = values[ends[-1] :].ravel()
    nodes, state, ids = rest[:128].view(np.int64), rest[128:130].view(np.int64), rest[144:].view(np.int32)
    return Packet(*room, nodes, bounds, marks, best, ids.reshape(-1, W), state)  # type: ignore[call-arg]


@routine
def board(bench: Bench, queries: Rows, order: np.ndarray, start: int, stop: int, packet: Packet) -> None:
    """Put the queries at these places of `order` in the lanes."""
    for lane in range(W):
        if start + lane < stop:
            prefetch_row(queries, order[np.uintp(min(start + lane + W, len(order) - 1))])
            read_row(queries, order[np.uintp(start + lane)], bench.buffers, np.intp(QUERY))
        for feature in range(bench.features):
            packet.queries[np.uintp(feature), np.uintp(lane)] = bench.buffers[np.uintp(feature)]


@inline
def exact(bench: Bench, packet: Packet) -> Any:
    """Return the exact key between each query and its row in `others`, which is overwritten."""
    terms, width = packet.others, bench.features
    for feature in range(width):
        gaps = load(packet.queries, feature * W, W) - load(terms, feature * W, W)
        gaps = magnitude(gaps * bench.buffers[np.uintp(WEIGHTS * bench.width + feature)])
        gaps = gaps * gaps if bench.family == SQUARES else gaps
        store(terms, feature * W, gaps * bench.buffers[np.uintp(FACTORS * bench.width + feature)])
    half = 1 << level_of(width)
    while width > 1:
        while half >= width:
            half >>= 1
        for at in range(0, (width - half) * W, W):
            low, high = load(terms, at, W), load(terms, at + half * W, W)
            store(terms, at, maximum(low, high) if bench.family == LARGEST else low + high)
        width = half
    return load(terms, 0, W)


@inline
def _add(bench: Bench, sums: Any, gaps: Any, feature: int, plain: bool) -> Any:
    if not plain:
        gaps = magnitude(gaps * bench.buffers[np.uintp(STRETCH * bench.width + feature)])
        if bench.family != SQUARES:
            return maximum(sums, gaps) if bench.family == LARGEST else sums + gaps
    return fma(gaps, gaps, sums)


@inline
def _children(bench: Bench, tree: Tree, packet: Packet, node: int, plain: bool) -> tuple[Any, Any]:
    left = right = splat(0.0, W)
    for feature in range(bench.features):
        queries, box = load(packet.queries, feature * W, W), tree.boxes[np.uintp(node), np.uintp(feature)]
        left = _add(bench, left, queries - minimum(maximum(queries, box[0]), box[2]), feature, plain)
        right = _add(bench, right, queries - minimum(maximum(queries, box[1]), box[3]), feature, plain)
    return left, right


@inline
def _prefetch_children(tree: Tree, node: int) -> None:
    if 2 * node < len(tree.cuts):
        start = np.intp(tree.boxes.ctypes.data) + 2 * node * tree.boxes.strides[0]
        for address in range(start, start + 2 * tree.boxes.strides[0], 64):
            prefetch(address)
        return
    first, last = span_of(tree, node)
    for feature in range(len(tree.points)):
        start = np.intp(tree.points[feature].ctypes.data)
        for address in range(start + first * tree.points.itemsize, start + last * tree.points.itemsize + 63, 64):
            prefetch(address)


@inline
def push(packet: Packet, height: int, node: int, bounds: Any, lanes: int) -> int:
    packet.nodes[np.uintp(height)] = node
    store(packet.bounds, height * W, choose(lanes, bounds, splat(np.nan, W)))
    return height + (lanes != 0)


@inline
def next_leaf(bench: Bench, tree: Tree, packet: Packet, height: int, limits: Any, lost: int) -> tuple[int, ...]:
    """Return the next leaf that any lane wants, or 0, with those lanes, the stack's height and the nodes opened.

    The lanes vote on which child comes first. A lane that is still `lost`, with no leaf seen, always goes its own way.
    """
    opened, is_plain = 0, bench.family == SQUARES and not bench.weighted
    while height:
        height -= 1
        node, lanes = packet.nodes[np.uintp(height)], at_most(load(packet.bounds, height * W, W), limits)
        while lanes:
            if node >= len(tree.cuts):
                return node, lanes, height, opened
            _prefetch_children(tree, node)
            if is_plain:
                left, right = _children(bench, tree, packet, node, np.bool_(True))
            else:
                left, right = _children(bench, tree, packet, node, np.bool_(False))
            voters, rightward = lanes & lost if lanes & lost else lanes, below(right, left)
            side = np.intp(2 * count_bits(voters & rightward) > count_bits(voters))
            to_left, to_right = lanes & at_most(left, limits), lanes & at_most(right, limits)
            late = lanes & lost & (rightward ^ -side)
            if late:
                height = push(packet, height, 2 * node + side, choose(-side, right, left), late)
            height = push(
                packet, height, 2 * node + 1 - side, choose(-side, left, right), to_left if side else to_right
            )
            node, lanes, opened = 2 * node + side, (to_right if side else to_left) & ~late, opened + 1
    return 0, 0, 0, opened


@inline
def _four_rows(bench: Bench, packet: Packet, at: int, plain: bool) -> tuple[Any, ...]:
    a = b = c = d = splat(0.0, W)
    for feature in range(bench.features):
        queries, place = load(packet.queries, feature * W, W), feature * CHUNK + at
        a = _add(bench, a, queries - packet.chunk[0, np.uintp(place)], feature, plain)
        b = _add(bench, b, queries - packet.chunk[0, np.uintp(place + 1)], feature, plain)
        c = _add(bench, c, queries - packet.chunk[0, np.uintp(place + 2)], feature, plain)
        d = _add(bench, d, queries - packet.chunk[0, np.uintp(place + 3)], feature, plain)
    return a, b, c, d


@inline
def _scan_by_lane(bench: Bench, tree: Tree, packet: Packet, start: int, lanes: int, limits: Any) -> int:
    """With few lanes at work, put the rows across the lanes instead. Keys that fail are left infinite."""
    passed: Any = 0
    is_plain = bench.family == SQUARES and not bench.weighted
    store(packet.others, 0, limits)
    while lanes:
        lane, lanes, keys = np.uintp(trailing_zeros(lanes)), lanes & lanes - 1, splat(0.0, CHUNK)
        for feature in range(bench.features):
            values = convert(load(tree.points, feature * tree.points.shape[1] + start, CHUNK), np.float64)
            keys = _add(bench, keys, values - packet.queries[np.uintp(feature), lane], feature, is_plain)
        rows = at_most(keys, packet.others[0, lane])
        store(packet.chunk, 0, keys)
        while rows:
            row, rows = np.intp(trailing_zeros(rows)), rows & rows - 1
            if not passed >> row & 1:
                store(packet.keys, row * W, splat(np.inf, W))
            packet.keys[np.uintp(row), lane], passed = packet.chunk[0, np.uintp(row)], passed | 1 << row
    return passed


@inline
def scan(bench: Bench, tree: Tree, packet: Packet, start: int, count: int, lanes: int, limits: Any) -> int:
    """Compute the rough keys of a chunk of rows, and return a bit for each that is within any of `lanes`' limits."""
    if 3 * count_bits(lanes) <= count and count_bits(lanes) < bench.features:
        return _scan_by_lane(bench, tree, packet, start, lanes, limits) & (1 << count) - 1
    for at in range(0, count, W):
        for feature in range(bench.features):
            values = load(tree.points, feature * tree.points.shape[1] + start + at, W)
            store(packet.chunk, feature * CHUNK + at, convert(values, np.float64))
    passed, limits = 0, choose(lanes, limits, splat(np.nan, W))
    for at in range(0, count, 4):
        if bench.family == SQUARES and not bench.weighted:
            a, b, c, d = _four_rows(bench, packet, at, np.bool_(True))
        else:
            a, b, c, d = _four_rows(bench, packet, at, np.bool_(False))
        store(packet.keys, at * W, a)
        store(packet.keys, (at + 1) * W, b)
        store(packet.keys, (at + 2) * W, c)
        store(packet.keys, (at + 3) * W, d)
        rows = (at_most(a, limits) != 0) + 2 * (at_most(b, limits) != 0)
        passed |= rows + 4 * (at_most(c, limits) != 0) + 8 * (at_most(d, limits) != 0) << at
    return passed & (1 << count) - 1


@inline
def exact_to_row(bench: Bench, tree: Tree, packet: Packet, place: int) -> Any:
    for feature in range(bench.features):
        store(packet.others, feature * W, splat(np.float64(tree.points[np.uintp(feature), np.uintp(place)]), W))
    return exact(bench, packet)
