"""Launch the walk of a kd-tree."""

from typing import Any

import torch
from triton import cdiv, next_power_of_2

from ...arrays import ops
from ...metrics import Norm
from .. import portable
from ..portable import trees
from ..protocol import Tree, Walk
from . import keys, walking

#: A thread keeps its neighbours in registers, so larger k takes the portable walk.
_MOST = 64
_WARP = 32


def tree_nearest(metric: Norm, tree: Tree, queries: Any, k: int, threads: int, scratch: int) -> Walk:
    if k > _MOST:
        return portable.tree_nearest(metric, tree, queries, k, threads, scratch)
    (count, features), (leaves, leaf) = queries.shape, tree.ids.shape
    queries = ops.as_float64(queries)
    homes, order = trees.homes(tree, queries).sort()
    queries, points = queries[order], tree.points.view(-1, features)
    # The farthest of any k rows bounds the k-th key, so take those from the start of the query's leaf.
    real = (tree.ids.view(-1) != trees.NO_ROW).nonzero()[:, 0]
    firsts = torch.searchsorted(real, homes * leaf).clamp(max=len(real) - k)
    around = real[firsts[:, None] + ops.arange(k, real)]
    limits = keys.launch(metric, queries, points, around.shape, around).amax(1)
    found, ids = queries.new_empty((k, count)), queries.new_empty((k, count), dtype=torch.int32)
    vectors = (limits, limits) if metric.weights is None else (metric.weights, metric.factors)
    walking.nearest[(cdiv(count, _WARP),)](
        *(tuple(tree), queries.T.contiguous(), limits, *vectors, found, ids, count, leaves, leaf, k),
        *(metric.family, features, int(metric.weights is not None), max(2, next_power_of_2(k)), _WARP),
        num_warps=1,
        enable_fp_fusion=False,
    )
    back = torch.empty_like(order).scatter_(0, order, ops.arange(count, order))
    ids, by_id = ids.T[back].long().sort(1)
    found, by_key = found.T[back].gather(1, by_id).sort(dim=1, stable=True)
    return Walk(found, ids.gather(1, by_key))
