"""Walk a kd-tree of `portable` with a packet of nearby queries, one in each thread of a warp.

Keys are exact, so launch without fused multiply-add. A box is as near as its nearest point.
"""

import triton
import triton.language as tl

from ..protocol import NO_ROW
from .rows import double

_NO_ROW = tl.constexpr(NO_ROW)


@triton.jit
def _fold(sides, FIRST: tl.constexpr, STEP: tl.constexpr, FAMILY: tl.constexpr, D: tl.constexpr, HOW: tl.constexpr):
    """Add the terms of features FIRST, FIRST + STEP and so on. HOW says if the other side is a box, and weighted."""
    queries, count, other, weights, factors = sides
    if FIRST + STEP >= D:
        query, nearest = tl.load(queries + FIRST * count), tl.load(other + FIRST)
        if HOW // 2:
            nearest = tl.minimum(tl.maximum(query, nearest), tl.load(other + D + FIRST))
        sums = query - nearest
        if HOW % 2:
            sums *= tl.load(weights + FIRST)
        sums = sums * sums if FAMILY == "squares" else tl.abs(sums)
        if HOW % 2:
            sums *= tl.load(factors + FIRST)
    else:
        sums = _fold(sides, FIRST, 2 * STEP, FAMILY, D, HOW)
        odd = _fold(sides, FIRST + STEP, 2 * STEP, FAMILY, D, HOW)
        sums = tl.maximum(sums, odd) if FAMILY == "largest" else sums + odd
    return sums


@triton.jit(do_not_specialize=["count", "leaves", "leaf", "k"])
def nearest(
    tree,
    queries,
    limits,
    weights,
    factors,
    out_keys,
    out_ids,
    count: tl.int64,
    leaves,
    leaf,
    k,
    FAMILY: tl.constexpr,
    D: tl.constexpr,
    WEIGHTED: tl.constexpr,
    K: tl.constexpr,
    Q: tl.constexpr,
):
    """Find, in any order, the k nearest rows, which lie within `limits`. Queries and outputs have a column each.

    A row replaces the last of those held. `trail` has a bit for each level, set where the other child is done.
    """
    points, ids, boxes, axes, cuts = tree
    places = tl.program_id(0).to(tl.int64) * Q + tl.arange(0, Q)
    lanes, ranks = queries + tl.minimum(places, count - 1), tl.arange(0, K)[:, None]
    worst = tl.load(limits + places, places < count, -1.0)
    held = tl.where(ranks < k, worst[None, :], double(-2.0))
    held_ids = tl.zeros((K, Q), tl.int32) + (_NO_ROW - ranks)  # distinct, and above any row's
    worst_id = tl.full((Q,), _NO_ROW, tl.int32)
    node, trail = tl.full((), 1, tl.int32), tl.full((), 0, tl.int32)
    while node > 0:
        box = boxes + node.to(tl.int64) * (2 * D)
        wanted = _fold((lanes, count, box, weights, factors), 0, 1, FAMILY, D, 2 + WEIGHTED) <= worst
        voters = tl.sum(wanted.to(tl.int32), 0)
        if (voters > 0) & (node < leaves):
            rightward = wanted & (tl.load(lanes + tl.load(axes + node) * count) >= tl.load(cuts + node))
            node, trail = 2 * node + (2 * tl.sum(rightward.to(tl.int32), 0) > voters).to(tl.int32), 2 * trail
        else:
            for member in range(0, tl.where(voters > 0, leaf, 0)):
                slot = (node - leaves).to(tl.int64) * leaf + member
                keys = _fold((lanes, count, points + slot * D, weights, factors), 0, 1, FAMILY, D, WEIGHTED)
                row = tl.load(ids + slot).to(tl.int32)
                better = (keys < worst) | ((keys == worst) & (worst_id > row))
                if (tl.sum(better.to(tl.int32), 0) > 0) & (row != _NO_ROW):
                    replaced = held_ids == tl.where(better, worst_id, -1)[None, :]
                    held, held_ids = tl.where(replaced, keys[None, :], held), tl.where(replaced, row, held_ids)
                    worst = tl.max(held, 0)
                    worst_id = tl.max(tl.where(held == worst[None, :], held_ids, -1), 0)
            while (trail & 1) == 1:
                node, trail = node >> 1, trail >> 1
            node, trail = tl.where(node == 1, 0, node ^ 1), trail | 1
    inside = (ranks < k) & (places < count)[None, :]
    tl.store(out_keys + ranks * count + places[None, :], held, inside)
    tl.store(out_ids + ranks * count + places[None, :], held_ids, inside)
