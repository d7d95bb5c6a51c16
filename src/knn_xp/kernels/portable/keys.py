"""Float64 keys of pairs of rows, and the order of such pairs."""

from typing import Any

from ...arrays import Array, namespace, ops
from ...metrics import Metric
from ...threads import spans
from ..protocol import NO_ROW, Pairs

#: The most that one feature of one pair takes while its key is computed.
TERM_BYTES = 48


def pair_keys(metric: Metric, queries: Array, rows: Array, query_ids: Array, row_ids: Array, scratch: int) -> Array:
    """Return the key of each pair ``queries[query_ids[i]], rows[row_ids[i]]``, using about `scratch` bytes."""
    keys = ops.empty((row_ids.shape[0],), namespace(rows).float64, rows)
    for span in spans(row_ids.shape[0], scratch // (TERM_BYTES * rows.shape[1])):
        a, b = ops.take(queries, query_ids[span]), ops.take(rows, row_ids[span])
        keys[span] = metric.keys(ops.as_float64(a), ops.as_float64(b))
    return keys


def table_keys(
    metric: Metric, queries: Array, rows: Array, ids: Array, scratch: int, keys_of: Any = pair_keys
) -> Array:
    """Return the key between each query and each row in its row of `ids`."""
    xp, places = namespace(ids), ops.where_true(ids != NO_ROW)
    keys = keys_of(metric, queries, rows, places // ids.shape[1], ops.take(ops.flat(ids), places), scratch)
    return xp.reshape(
        ops.put(ops.full((ids.shape[0] * ids.shape[1],), xp.inf, xp.float64, ids), places, keys), ids.shape
    )


def block_keys(metric: Metric, queries: Array, rows: Array, scratch: int) -> Array:
    """Return the queries x rows matrix of keys, using about `scratch` bytes more."""
    if (table := metric.table(queries, rows)) is not None:
        return table
    (count, features), size = queries.shape, rows.shape[0]
    keys, pairs = ops.empty((count, size), namespace(rows).float64, rows), scratch // (TERM_BYTES * features)
    for columns in spans(size, pairs):
        block = ops.as_float64(rows[columns, :])
        if features < min(block.shape[0], 16 * count):  # the copy pays for itself in longer loops
            block = ops.column_major(block)
        for span in spans(count, pairs // block.shape[0]):
            keys[span, columns] = metric.keys(ops.as_float64(queries[span, :])[:, None, :], block[None, :, :])
    return keys


def sort_pairs(chunks: list[Pairs], count: int) -> tuple[Pairs, Array]:
    """Order pairs by owner, key and id. Also returns where each of `count` owners starts, and where the last ends.

    As that says whose each pair is, a tuned twin may return no owners.
    """
    xp = namespace(chunks[0].ids)
    owners, ids, keys = (xp.concat(side) for side in zip(*chunks, strict=True))
    order = xp.argsort(ids, stable=False)
    for side in (keys, owners):
        order = ops.take(order, xp.argsort(ops.take(side, order), stable=True))
    pairs = Pairs(owners, ids, keys).at(order)
    return pairs, xp.searchsorted(pairs.owners, ops.arange(count + 1, owners))
