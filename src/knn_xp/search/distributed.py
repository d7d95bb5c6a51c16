"""Dask arrays of rows and of queries.

Each chunk of rows becomes a *shard*: an `Index` that Dask keeps where it was built. A search is a task for each shard
and block of queries, and one more to merge their k results. Dask schedules the tasks, and repeats any that are lost.
"""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from ..arrays import HOST, Array, Kind, intake, kind_of, ops, to_host
from ..kernels import portable
from ..kernels.protocol import Pairs
from ..metrics import Metric
from ..settings import config, get_config
from ..threads import spans
from . import order
from .explain import Plan
from .index import Index
from .radius import RadiusNeighbors
from .recipe import Recipe
from .request import Neighbors, Reduce, check_k, finished, unreduced

#: Queries that are not a Dask array travel in blocks of at most this many values.
_BLOCK = 1 << 22


class Shard(NamedTuple):
    #: A delayed `Index`.
    index: Any
    first: int
    size: int


def _task(function: Callable[..., Any], *args: Any) -> Any:
    """Delay a call, under the caller's settings."""
    settings = {name: value for name, value in asdict(get_config()).items() if value is not None} | {"progress": False}
    return dask.delayed(_call, pure=False)(_Whole((function, settings)), *args, dask_key_name=_key(function))


def _key(function: Callable[..., Any]) -> str:
    return f"knn_xp{getattr(function, '__name__', '_task')}-{np.random.default_rng().bytes(16).hex()}"


class _Whole:
    """Keeps Dask from taking a tuple apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call(what: _Whole, *args: Any) -> Any:
    function, settings = what.value
    with config(**settings):
        return function(*(arg.value if isinstance(arg, _Whole) else arg for arg in args))


def _once(value: Any) -> Any:
    """Put a value in the graph once, however many tasks use it."""
    return dask.delayed(_Whole(value), name=_key(_once), traverse=False)


def _blocks(x: Any) -> list[Any]:
    return list(x.rechunk({1: -1}).to_delayed().ravel())


def _build(rows: Array, recipe: Recipe, device: Any, number: int) -> Index | None:
    if not rows.shape[0]:
        return None
    try:
        index = Index._of(rows, intake.as_rows(rows), recipe, copy=True, device=device)
    except ValueError as error:
        raise ValueError(f"In chunk {number} of the rows, and counting from its start: {error}") from None
    index._prepare()
    return index


def _size(index: Index | None) -> int:
    return 0 if index is None else len(index)


def _rows(index: Index) -> Array:
    return index._rows()


def _search(index: Index, queries: Array, k: int, first: int, mask: Array | None) -> tuple[Array, Array]:
    request = index._request(index._kind.adopt(queries), k, mask=mask)
    keys, ids = request.keys()
    return index._kind.adopt(keys), index._kind.adopt(ids + first)


def _merge(metric: Metric, k: int, first: int | None, selves: Array | None, reduce: Any, *found: Any) -> list[Array]:
    """Queries that are the rows from `first` leave themselves out, or if they are given as `selves` come first."""
    kind = kind_of(found[0][0])
    working = kind.working()
    with kind.active():
        keys, ids = order.merge([(working.adopt(keys), working.adopt(ids)) for keys, ids in found], k)
        own = None if first is None else ops.arange(ids.shape[0], ids) + first
        if selves is not None:
            rows, places = working.adopt(selves), ops.arange(ids.shape[0], ids)
            selves = portable.pair_keys(metric.on(working), rows, rows, places, places, 1 << 24)
        parts = reduce(finished(metric, keys, ids, own, selves))
        return [kind.adopt(part) for part in parts]


def _within(index: Index, queries: Array, radius: Any, first: int, mask: Array | None, count_only: bool) -> Any:
    queries = index._kind.adopt(queries)
    found = index.search_radius(queries, radius, count_only=count_only, mask=mask)
    if count_only:
        return to_host(found)
    owners, ids = np.arange(queries.shape[0]).repeat(np.diff(to_host(found.offsets))), to_host(found.indices)
    kind, rows = index._kind, _rows(index)
    with kind.active():  # distances can tie where keys do not, so the merge needs the keys
        keys = portable.pair_keys(
            index._recipe.metric.on(kind), queries, rows, kind.adopt(owners), kind.adopt(ids), 1 << 24
        )
    return _Whole(Pairs(owners, ids + first, to_host(keys)))


class DaskRequest(NamedTuple):
    """Acts like a `Request`. For Dask queries its results are Dask arrays, which are yet to be computed."""

    shards: list[tuple[Shard, Array | None, int]]  # each with its part of any mask, and the rows that allows
    #: Delayed blocks of queries, each with its size, and its first id if it is made of the rows themselves.
    blocks: list[tuple[Any, float, int | None]]
    k: int
    metric: Metric
    #: What the chunks of the results are.
    kind: Kind
    is_lazy: bool
    with_self: bool

    def neighbors(self) -> Neighbors:
        return Neighbors(*(self.deliver(side) for side in self.collect()))

    def collect(self, reduce: Reduce = unreduced, width: int = 0, whole: bool = False) -> list[Any]:
        kept = self.k - (self.blocks[0][2] is not None and not self.with_self)
        models = reduce(Neighbors(np.empty((0, kept)), np.empty((0, kept), np.int64)))
        metric, reducer, merged = _once(self.metric), _once(reduce), []
        for block, _, first in self.blocks:
            found = [
                _task(_search, shard.index, block, min(self.k, size), shard.first, mask)
                for shard, mask, size in self.shards
            ]
            merged.append(_task(_merge, metric, self.k, first, block if self.with_self else None, reducer, *found))
        if not self.is_lazy:
            return [kind_of(side[0]).xp.concat(side) for side in zip(*dask.compute(*merged), strict=True)]
        return [
            da.concatenate(
                [
                    da.from_delayed(parts[at], (size, *model.shape[1:]), meta=self.kind.adopt(model))
                    for parts, (_, size, _) in zip(merged, self.blocks, strict=True)
                ]
            )
            for at, model in enumerate(models)
        ]

    def deliver(self, result: Any, convert: Callable[[Array], Array] | None = None) -> Any:
        convert = convert or self.kind.adopt
        if not self.is_lazy:
            return convert(result)
        model = convert(self.kind.adopt(np.empty((0, *result.shape[1:]), result.dtype)))
        return result.map_blocks(convert, meta=model, drop_axis=list(range(model.ndim, result.ndim)))


def _request(
    shards: list[Shard], index: Index, queries: Any, k: int | None, name: str, owner: str, mask: Any, with_self: bool
) -> DaskRequest:
    sizes = [(shard, None, shard.size) for shard in shards]
    if mask is not None:
        mask = to_host(intake.as_mask(mask, index._issued)).copy()  # the search may run much later
        masks = [mask[shard.first : shard.first + shard.size] for shard in shards]
        sizes = [(shard, part, int(part.sum())) for shard, part in zip(shards, masks, strict=True) if part.any()]
    wanted = check_k(k, sum(size for _, _, size in sizes), queries is None and not with_self, owner)
    kind, features, is_lazy = index._kind, index.shape[1], queries is None or intake.is_dask(queries)
    if queries is None:
        blocks = [(_task(_rows, shard.index), shard.size, shard.first) for shard in shards]
    elif is_lazy:
        intake.as_queries(np.empty((0, *queries.shape[1:]), queries.dtype), name, HOST, features, owner)
        blocks = [(block, size, None) for block, size in zip(_blocks(queries), queries.chunks[0], strict=True)]  # type: ignore[misc]
    else:
        intake.check_columns(queries, index._columns, name)
        queries, kind = intake.as_queries(queries, name, kind_of(intake.as_matrix(queries, name)), features, owner)
        cuts = spans(queries.shape[0], _BLOCK // (features + 4 * wanted)) or [slice(0, 0)]
        blocks = [(_once(to_host(queries[cut, :])), cut.stop - cut.start, None) for cut in cuts]  # type: ignore[misc]
    return DaskRequest(sizes, blocks, wanted, index._recipe.metric, kind.dense, is_lazy, with_self)  # type: ignore[arg-type]


def request_of(index: Index, queries: Any, k: int | None, name: str, owner: str, mask: Any) -> DaskRequest:
    """Search an ordinary index with Dask queries. It goes to each worker that needs it, as it stands now."""
    if k is None:
        raise TypeError(
            "A search by radius takes no Dask queries, as its result has no fixed shape. Compute them first."
        )
    frozen = index._twin()
    check_k(
        k,
        len(frozen) if mask is None else frozen._snapshot.count_allowed(intake.as_mask(mask, frozen._issued)),
        False,
        owner,
    )
    return _request([Shard(_once(frozen), 0, frozen._issued)], frozen, queries, k, name, owner, mask, False)


class DaskIndex(Index):
    """An `Index` of a Dask array. It can grow, but not shrink."""

    _shards: list[Shard]

    def _build(self, X: Any, rows: Any, recipe: Recipe, copy: bool, device: Any) -> None:
        self._hold(None, kind_of(rows._meta), recipe, None, None)  # type: ignore[arg-type]
        self._shards, self._features, self._place = [], rows.shape[1], device
        self._extend(_blocks(rows))
        if not self._shards:
            raise ValueError("X has 0 rows while a minimum of 1 is required.")

    def _extend(self, blocks: list[Any]) -> None:
        recipe = _Whole(self._recipe)  # as a task of its own, it would make a worker seem busy and lose it its chunks
        built = dask.persist(*(_task(_build, block, recipe, self._place, at) for at, block in enumerate(blocks)))
        shards, first = list(self._shards), self._issued
        for index, size in zip(built, dask.compute(*(_task(_size, index) for index in built)), strict=True):
            shards += [Shard(index, first, size)] * bool(size)
            first += size
        self._shards = shards

    def _prepare(self) -> None:
        """The shards prepare themselves."""

    @property
    def _issued(self) -> int:
        return sum(shard.size for shard in self._shards)

    def __sizeof__(self) -> int:
        return object.__sizeof__(self)

    def __len__(self) -> int:
        return self._issued

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._features

    @property
    def ids(self) -> Any:
        return da.arange(len(self), chunks=(tuple(shard.size for shard in self._shards),))

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError(
            "An index of a Dask array lives on its workers, and cannot be pickled or saved. Save the array."
        )

    def _rescaled(self, learn: Any, merge: Any) -> "DaskIndex":
        summaries = dask.compute(
            *(_task(lambda index: _Whole(learn(index._snapshot.joined().rows)), shard.index) for shard in self._shards)
        )
        twin = self._twin()
        twin._recipe = self._recipe._replace(
            metric=self._recipe.metric.scaled(*merge([each.value for each in summaries]))
        )
        twin._shards = []
        twin._extend([_task(_rows, shard.index) for shard in self._shards])
        return twin

    def add(self, rows: Any) -> Array:
        if not intake.is_dask(rows):
            rows = da.from_array(self._as_queries(rows, "rows", "the index")[0], chunks=-1, name=False)
        intake.as_queries(np.empty((0, *rows.shape[1:]), rows.dtype), "rows", HOST, self._features, "the index")
        with self._lock:
            first = self._issued
            self._extend(_blocks(rows))
            return np.arange(first, self._issued)

    def remove(self, ids: Any) -> None:
        raise TypeError("Rows cannot be removed from an index of a Dask array. Leave them out with search(mask=...).")

    def _request(
        self,
        queries: Any,
        k: int | None,
        name: str = "queries",
        owner: str = "the index",
        *,
        mask: Any = None,
        with_self: bool = False,
    ) -> Any:
        if k is None:
            raise TypeError("Estimators that search by radius take no Dask rows. Use Index.search_radius.")
        return _request(self._shards, self, queries, k, name, owner, mask, with_self)

    def search_radius(
        self, queries: Any = None, radius: Any = 1.0, *, count_only: bool = False, mask: Any = None
    ) -> Any:
        if queries is None or intake.is_dask(queries):
            raise TypeError(
                "A search by radius takes no Dask queries, as its result has no fixed shape. Compute them first."
            )
        request = _request(self._shards, self, queries, None, "queries", "the index", mask, False)
        asked, kind = to_host(intake.as_matrix(queries, "queries")), request.kind
        search = partial(_task, _within)
        found = dask.compute(
            *(
                search(shard.index, _once(asked), radius, shard.first, mask, count_only)
                for shard, mask, _ in request.shards
            )
        )
        counts = np.zeros(len(asked), np.int64)
        if count_only:
            return kind.adopt(sum(found, counts))
        (_, ids, keys), offsets = portable.sort_pairs(
            [Pairs(counts[:0], counts[:0], np.empty(0)), *(each.value for each in found)], len(asked)
        )
        return RadiusNeighbors(*map(kind.adopt, (self._recipe.metric.distances(keys), ids, offsets)))

    def explain(self, queries: Any = None, k: int = 5) -> Plan:
        request = self._request(queries, k)
        shard = max(self._shards, key=lambda shard: shard.size)
        plan = _task(
            lambda index, block: index.explain(index._kind.adopt(block), min(k, len(index))),
            shard.index,
            request.blocks[0][0],
        ).compute()
        return replace(plan, why=f"{plan.why}; this is the largest of {len(self._shards)} shards")
