"""Ask a search for more neighbours than are wanted, and for more again where those turn out too few."""

from collections.abc import Callable

from ..arrays import Array, namespace, ops
from ..threads import spans

#: Takes queries and how many neighbours to fetch. Returns the keys and ids wanted, and which queries they settle.
Attempt = Callable[[Array, int], tuple[Array, Array, Array]]
#: Takes queries and how many neighbours would be fetched next. Returns their keys and ids if it has a better way.
WayOut = Callable[[Array, int], tuple[Array, Array] | None]


def until_settled(attempt: Attempt, way_out: WayOut, queries: Array, fetched: int, memory: int) -> tuple[Array, Array]:
    xp, found = namespace(queries), []
    for span in spans(queries.shape[0], memory // (256 * fetched)):
        block = queries[span, :]
        keys, ids, settled = attempt(block, fetched)
        left = ops.where_true(~settled)
        if left.shape[0]:
            rest = ops.take(block, left)
            again = way_out(rest, 4 * fetched) or until_settled(attempt, way_out, rest, 4 * fetched, memory)
            keys, ids = ops.put(keys, left, again[0]), ops.put(ids, left, again[1])
        found.append((keys, ids))
    return (
        found[0] if len(found) == 1 else (xp.concat([keys for keys, _ in found]), xp.concat([ids for _, ids in found]))
    )
