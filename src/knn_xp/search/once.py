"""`kneighbors`: an index that is built for one search."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import HOST, Array, intake, kind_of, vetting
from ..arrays.kinds import library_of
from . import admit
from .index import MAX_ROWS, Index
from .parts import Part, Snapshot
from .recipe import Recipe, make_recipe
from .request import Neighbors

#: Up to this many queries, and from this many values, a pass to check the rows is much of the work (measured).
_QUERIES, _VALUES = 64, 1 << 19


def kneighbors(
    X: Any,
    k: int = 5,
    queries: Any = None,
    *,
    metric: str | Callable[..., float] = "minkowski",
    algorithm: str = "auto",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    leaf_size: int = 30,
    device: Any = None,
) -> Neighbors:
    """Find the k nearest rows of `X` for each query, in one call. The arguments are those of `Index` and its `search`.

    Examples
    --------
    >>> distances, indices = kneighbors([[0, 0], [3, 4], [6, 8]], k=2, queries=[[0, 0]])
    >>> distances, indices
    (array([[0., 5.]]), array([[0, 1]]))
    """
    if getattr(k, "ndim", 0) == 2:
        raise TypeError("k must be an integer; got a matrix. The order is kneighbors(X, k, queries).")
    rows = intake.as_rows(X)
    recipe = make_recipe(metric, algorithm, p, metric_params, leaf_size, rows.shape[1])
    if device is None and _is_likely_skimmed(X, rows, recipe, queries):
        return _unvetted(X, rows, recipe).search(queries, k)
    return Index._of(X, rows, recipe, copy=False, device=device).search(queries, k)


def _is_likely_skimmed(X: Any, rows: Array, recipe: Recipe, queries: Any) -> bool:
    if not (library_of(rows) and rows.shape[0] * rows.shape[1] > _VALUES and rows.shape[0] <= MAX_ROWS):
        return False
    is_few = library_of(queries) and queries.ndim == 2 and 0 < queries.shape[0] <= _QUERIES
    is_at_hand = kind_of(rows).working() is HOST and vetting.is_packed(rows) and not isinstance(X, np.memmap)
    return bool(is_few and is_at_hand and kernels.can_skim("numba", recipe.metric))


def _unvetted(X: Any, rows: Array, recipe: Recipe) -> Index:
    """Borrow rows for one search, which checks them unless its own pass shows their values to be ordinary."""
    index, part = Index.__new__(Index), Part(HOST.adopt(rows))
    part.vet = cache(partial(admit.vetted, part.rows, "X", recipe.metric))
    index._hold(Snapshot((part,), (part.size,), part.size), kind_of(rows), recipe, intake.column_names(X), None)
    return index
