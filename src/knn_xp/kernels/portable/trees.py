"""Build a kd-tree a level at a time, and walk it with whole batches of queries.

All leaves are equally full: repeats of some rows, with the id NO_ROW, make up the number.
"""

from collections.abc import Iterator

from ...arrays import Array, namespace, ops
from ...metrics import Norm
from ...threads import run, spans
from ..protocol import NO_ROW, Pairs, Tree, Walk
from .keys import TERM_BYTES, sort_pairs


def build_tree(metric: Norm, rows: Array, ids: Array | None, depth: int, threads: int) -> Tree:
    """Halve the rows with `ids` `depth` times, each node along its longest side."""
    xp, features, stretch = namespace(rows), rows.shape[1], metric.stretch
    ids = ops.arange(rows.shape[0], rows) if ids is None else ids
    size = ids.shape[0]
    slots = -(-size // 2**depth) * 2**depth
    repeats = ops.take(ids, ops.scattered(size, slots - size, rows))
    columns = ops.contiguous(ops.as_float64(ops.take(rows, xp.concat([ids, repeats]))).T)
    ids, boxes = xp.concat([ids, xp.full_like(repeats, NO_ROW)]), []
    axes, cuts = [xp.zeros_like(ids[:1])], [xp.zeros_like(columns[0, :1])]
    for level in range(depth + 1):
        nodes, count = xp.reshape(columns, (features, 2**level, -1)), 2**level
        low, high = xp.min(nodes, axis=2).T, xp.max(nodes, axis=2).T
        boxes.append(xp.stack([low, high], axis=1))
        if level < depth:
            axes.append(xp.argmax(high - low if stretch is None else (high - low) * stretch, axis=1))
            values = ops.take(xp.reshape(nodes, (features * count, -1)), axes[-1] * count + ops.arange(count, ids))
            order, half = ops.halves(values), slots // (2 * count)
            cuts.append(ops.take_along(values, order[:, half : half + 1])[:, 0])
            order = ops.flat(order + ops.arange(count, ids)[:, None] * (2 * half))
            columns, ids = ops.take_columns(columns, order), ops.take(ids, order)
    leaves = 2**depth
    points = xp.reshape(ops.contiguous(columns.T), (leaves, -1, features))
    return Tree(points, xp.reshape(ids, (leaves, -1)), xp.concat([boxes[0], *boxes]), xp.concat(axes), xp.concat(cuts))


def boxes_at(tree: Tree, level: int) -> tuple[Array, Array]:
    """Return the lows and the highs of a level's boxes, as nodes x features."""
    return tree.boxes[2**level : 2 ** (level + 1), 0, :], tree.boxes[2**level : 2 ** (level + 1), 1, :]


def homes(tree: Tree, queries: Array) -> Array:
    """Return the number of the leaf that each float64 query falls in."""
    xp, leaves = namespace(queries), tree.cuts.shape[0]
    nodes = ops.full((queries.shape[0],), 1, xp.int64, queries)
    for _ in range(leaves.bit_length() - 1):
        values = ops.take_along(queries, ops.take(tree.axes, nodes)[:, None])[:, 0]
        nodes = 2 * nodes + xp.astype(values >= ops.take(tree.cuts, nodes), xp.int64)
    return nodes - leaves


def tree_near(metric: Norm, tree: Tree, queries: Array, limits: Array, scratch: int) -> Iterator[Pairs]:
    """Yield, a few at a time, all the pairs whose keys are within their query's limit."""
    xp, queries, (leaves, leaf, features) = namespace(queries), ops.as_float64(queries), tree.points.shape
    owners, most = ops.arange(queries.shape[0], queries), max(1, scratch // (TERM_BYTES * features))
    waiting, padded = [(owners, xp.ones_like(owners), 1)], limits * (1 + 2.0**-40)  # pow may not quite be monotonic
    while waiting:
        owners, nodes, width = waiting.pop()
        if owners.shape[0] > (step := max(1, most // (leaf if width == leaves else 2))):
            waiting += [(owners[span], nodes[span], width) for span in spans(owners.shape[0], step)]
            continue
        asked = ops.take(queries, owners)[:, None, :]
        if width == leaves:
            keys, ids = metric.keys(asked, ops.take(tree.points, nodes - leaves)), ops.take(tree.ids, nodes - leaves)
            kept = ops.where_true(~(keys > ops.take(limits, owners)[:, None]) & (ids != NO_ROW))
            yield Pairs(ops.take(owners, kept // leaf), ops.take(ops.flat(ids), kept), ops.take(ops.flat(keys), kept))
        elif owners.shape[0]:
            children = 2 * nodes[:, None] + ops.arange(2, nodes)
            boxes = ops.take(tree.boxes, children)
            keys = metric.keys(asked, xp.minimum(xp.maximum(asked, boxes[:, :, 0, :]), boxes[:, :, 1, :]))
            kept = ops.where_true(~(keys > ops.take(padded, owners)[:, None]))
            waiting.append((ops.take(owners, kept // 2), ops.take(ops.flat(children), kept), 2 * width))


def _first_limits(metric: Norm, tree: Tree, queries: Array, k: int) -> Array:
    """Return the k-th key among the rows of a node about each query."""
    xp, (leaves, leaf, features) = namespace(queries), tree.points.shape
    width = min(leaves, 1 << (2 * k // leaf).bit_length())
    nodes = homes(tree, queries) // width
    keys = metric.keys(queries[:, None, :], ops.take(xp.reshape(tree.points, (-1, width * leaf, features)), nodes))
    real = ops.take(xp.reshape(tree.ids, (-1, width * leaf)), nodes) != NO_ROW
    return xp.max(ops.least(xp.where(real, keys, xp.inf), k), axis=1)


def _firsts(chunks: list[Pairs], count: int, k: int) -> Pairs:
    pairs, offsets = sort_pairs(chunks, count)
    return pairs.at(ops.where_true(ops.arange(pairs.ids.shape[0], offsets) - ops.take(offsets, pairs.owners) < k))


def tree_nearest(metric: Norm, tree: Tree, queries: Array, k: int, threads: int, scratch: int) -> Walk:
    xp, (_, leaf, features) = namespace(queries), tree.points.shape

    def walk(span: slice) -> Walk:
        block, count = ops.as_float64(queries[span, :]), span.stop - span.start
        held: list[Pairs] = []
        for chunk in tree_near(metric, tree, block, _first_limits(metric, tree, block, k), scratch):
            held.append(chunk)
            if sum(pairs.ids.shape[0] for pairs in held) > 2 * count * k + scratch // 64:
                held = [_firsts(held, count, k)]
        _, ids, keys = _firsts(held, count, k)
        return Walk(xp.reshape(keys, (count, k)), xp.reshape(ids, (count, k)))

    found = run(walk, spans(queries.shape[0], scratch // (16 * features * (4 * k + leaf))), threads)
    return Walk(xp.concat([part.keys for part in found]), xp.concat([part.ids for part in found]))
