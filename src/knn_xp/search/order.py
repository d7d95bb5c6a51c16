"""The one order of neighbours: by key, then by row index."""

from ..arrays import Array, kind_of, namespace, ops
from ..kernels.protocol import Kernel


def first_columns(keys: Array, k: int) -> Array:
    """Return the columns of the k least keys in each row, in order. Of equal keys the leftmost comes first."""
    xp, (count, width) = namespace(keys), keys.shape
    # A GPU sorts that many without a wait for the host.
    if count * width <= 512 or width <= (4096 if kind_of(keys).is_gpu else 2 * k + 8):
        return xp.argsort(keys, axis=1, stable=True)[:, :k]
    kth = xp.max(ops.least(keys, k), axis=1, keepdims=True)
    places = ops.where_true(~(keys > kth))  # this way round, a NaN is kept for the final check to see
    if places.shape[0] > count * k:
        below, tied = keys < kth, ~(keys < kth) & ~(keys > kth)
        spare = k - xp.count_nonzero(below, axis=1)[:, None]
        places = ops.where_true(below | (tied & (xp.cumulative_sum(xp.astype(tied, xp.int32), axis=1) <= spare)))
    columns = xp.reshape(places, (count, k)) - ops.arange(count, keys)[:, None] * width
    return ops.take_along(columns, xp.argsort(ops.take_along(keys, columns), axis=1, stable=True))


def first_pairs(keys: Array, ids: Array, k: int, kernel: Kernel = None) -> tuple[Array, Array]:
    """Return the first k pairs of each row of two tables, which may be changed. A `kernel` needs ids of 31 bits."""
    if hasattr(kernel, "first_pairs"):
        return kernel.first_pairs(keys, ids, k)
    by_id = namespace(ids).argsort(ids, axis=1, stable=False)
    columns = ops.take_along(by_id, first_columns(ops.take_along(keys, by_id), k))
    return ops.take_along(keys, columns), ops.take_along(ids, columns)


def merge(parts: list[tuple[Array, Array]], k: int, kernel: Kernel = None) -> tuple[Array, Array]:
    """Return the first k of the (keys, ids) that the same queries found among separate rows."""
    if len(parts) == 1:
        return parts[0]
    keys, ids = (namespace(side[0]).concat(side, axis=1) for side in zip(*parts, strict=True))
    return first_pairs(keys, ids, k, kernel)


def without_self(keys: Array, ids: Array, own: Array) -> tuple[Array, Array]:
    """Drop each query's `own` row from its neighbours, or the last neighbour where copies crowded it out."""
    xp = namespace(ids)
    others = ops.where_true(ids[:, 0] != own)
    if not others.shape[0] or ids.shape[1] == 1:
        return keys[:, 1:], ids[:, 1:]
    some_keys, some_ids = ops.take(keys, others), ops.take(ids, others)
    passed = xp.cumulative_sum(xp.astype(some_ids[:, :-1] == ops.take(own, others)[:, None], xp.int32), axis=1) > 0
    return (
        ops.put(keys[:, 1:], others, xp.where(passed, some_keys[:, 1:], some_keys[:, :-1])),
        ops.put(ids[:, 1:], others, xp.where(passed, some_ids[:, 1:], some_ids[:, :-1])),
    )
