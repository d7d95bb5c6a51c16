"""Share out the building and the walking of a kd-tree among threads."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...arrays import ops
from ...metrics import Norm
from ...threads import run, spans
from ..protocol import Pairs, Tree, Walk
from . import growing, packets, shortlists, singles, walking
from .bench import Bench, aligned_zeros, make_bench
from .rows import describe
from .simd import LANES


def _buffers(count: int, features: int) -> np.ndarray:
    return np.empty((count, features + LANES))


def _dtype(rows: np.ndarray) -> Any:
    return np.float32 if ops.fits_float32(rows) else np.float64


def is_tree_of(tree: Tree, rows: np.ndarray) -> bool:
    """Whether a walk of `tree` would stay within its arrays."""
    (size, features), leaves = rows.shape, len(tree.cuts)
    shapes = (features, tree.points.shape[-1]), (size + LANES,), (leaves, features, 4), (leaves,), (leaves,)
    layout = list(zip(shapes, (_dtype(rows), np.int32, np.float64, np.int32, _dtype(rows)), strict=True))
    fits = [(side.shape, side.dtype) for side in tree] == layout and tree.points.shape[1] >= size + 2 * LANES
    return bool(fits and leaves.bit_count() == 1 and 0 <= tree.axes.min() <= tree.axes.max() < features)


def build_tree(metric: Norm, rows: np.ndarray, ids: np.ndarray | None, depth: int, threads: int) -> Tree:
    size, features, leaves = len(rows if ids is None else ids), rows.shape[1], 1 << depth
    dtype = _dtype(rows)
    held = np.arange(size + LANES, dtype=np.int32) if ids is None else np.pad(ids.astype(np.int32), (0, LANES))
    # An odd number of cache lines between the features keeps them out of each other's cache sets.
    points = np.empty((features, (size // LANES + 3 | 1) * LANES), dtype)
    points[:, size:] = 0
    boxes, axes = (
        aligned_zeros(leaves * features * 4, np.float64).reshape(leaves, features, 4),
        np.zeros(leaves, np.int32),
    )
    tree = Tree(points, held, boxes, axes, np.zeros(leaves, dtype))
    stretch = np.ones(features) if metric.stretch is None else metric.stretch

    def fill(span: slice) -> None:
        growing.fill(tree, describe(rows), _buffers(1, features)[0], span.start, span.stop)

    def grow(node: int, levels: int) -> None:
        spare = np.empty((size >> node.bit_length() - 1) + 2 * LANES, dtype)
        growing.grow(tree, stretch, node, levels, np.empty(len(spare) // LANES, np.uint16), spare, spare.view(np.int32))

    threads = min(threads, 1 + size * features // 20_000)
    run(fill, spans(size, -(-size // threads)), threads)
    # The top levels go one at a time, until each thread has a subtree that is small enough to finish soon.
    top = min(depth, max((threads - 1).bit_length(), (size * features >> 24).bit_length()))
    for level in range(top + 1):
        levels = 1 if level < top else depth - top
        run(lambda node, levels=levels: grow(node, levels), range(1 << level, 2 << level), threads)  # type: ignore[misc]
    return tree


def boxes_at(tree: Tree, level: int) -> tuple[np.ndarray, np.ndarray]:
    pairs = tree.boxes[(1 << level) // 2 : 1 << level].transpose(0, 2, 1)
    return (
        (pairs[:, 1], pairs[:, 3])
        if not level
        else (np.vstack(pairs[:, :2].swapaxes(0, 1)), np.vstack(pairs[:, 2:].swapaxes(0, 1)))
    )


def _order(tree: Tree, queries: np.ndarray, threads: int) -> np.ndarray:
    """Order the queries so that neighbours in space are neighbours in the list."""
    count = len(queries)
    if count <= LANES:
        return np.arange(count)
    leaves, order = np.empty(count, np.int32), np.empty(count, np.int64)

    def descend(span: slice) -> None:
        walking.homes(tree, describe(queries), _buffers(16, queries.shape[1]), leaves, span.start, span.stop)

    run(descend, spans(count, -(-count // min(threads, 1 + count // 16384))), threads)
    shift = (len(tree.cuts) // (4 * count)).bit_length()
    walking.by_home(leaves, shift, np.zeros((len(tree.cuts) >> shift) + 1, np.int32), order)
    return order


def _bench(metric: Norm, features: int, across: bool = False) -> Bench:
    """Its parameter is what underflow may take off a key."""
    bench = make_bench(metric, features, across=across, spare=128, most=512 * across)
    vectors = bench.buffers[: (packets.STRETCH + 1) * bench.width].reshape(packets.STRETCH + 1, -1, 1 + 15 * across)
    if metric.stretch is None:
        vectors[1:, :features] = 1.0
    else:
        vectors[packets.STRETCH, :features] = metric.stretch[:, None]
    return bench._replace(parameter=metric.slack(features) ** (2 if metric.power == 2 else 1))


def tree_nearest(metric: Norm, tree: Tree, queries: np.ndarray, k: int, threads: int, scratch: int) -> Walk:
    (count, features), order = queries.shape, _order(tree, queries, threads)
    found = np.empty((count, k)), np.empty((count, k), np.int64)

    # Packets are at their best with many features, and with queries as dense as the rows (measured).
    is_singly = k >= min(160, (6 + 3 * features + features**2 / 2) * (1 + 3 / (1 + len(tree.ids) / (4 * count))))

    def walk(span: slice) -> int:
        if is_singly:
            bench, lists = _bench(metric, features, across=True), shortlists.make_shortlists(1, k)
            leaves = min(len(tree.cuts), 1 << (len(tree.ids) // (32 + k // 2)).bit_length())
            # The rows within a key go with its power, and the two counts differ by a few times the root of k.
            growth = (1 + 5 / k**0.5) ** ((2 if metric.power == 2 else 1) / min(features, 6))
            singles.nearest(bench, tree, describe(queries), order[span], leaves, growth, lists, *found)
            return 0
        bench, packet = _bench(metric, features), packets.make_packet(features, k)
        return int(walking.nearest(bench, tree, describe(queries), order[span], packet, *found))

    # At worst a packet meets every row, and even then a task should end within a second.
    most = 2**33 // (min(len(tree.ids), 2 ** min(features, 32) * (k + 32)) * (features + 8) + 512 * k)
    step = min(most, max(count // (8 * threads), min(2048 + 16384 // (k + features), -(-count // threads))))
    return Walk(*found, sum(run(walk, spans(count, -(-max(1, step) // LANES) * LANES), threads)))


def tree_near(metric: Norm, tree: Tree, queries: np.ndarray, limits: np.ndarray, scratch: int) -> Iterator[Pairs]:
    order, bench = _order(tree, queries, 1), _bench(metric, queries.shape[1])
    packet, limits = packets.make_packet(queries.shape[1], 0), np.ascontiguousarray(limits)
    room = scratch // 64 + LANES * (len(tree.ids) // len(tree.cuts) + 2)
    while packet.state[0] < len(order) or packet.state[1]:
        out, out_keys = np.empty((2, room + LANES), np.int64), np.empty(room + LANES)
        filled = walking.near(bench, tree, describe(queries), order, packet, limits, out, out_keys[:room])
        yield Pairs(out[0, :filled], out[1, :filled], out_keys[:filled])
