"""Neighbours from distances that the user has worked out: a dense matrix, or a sparse graph of the nearest."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np

from ..arrays import HOST, Array, Kind, Portable, intake, kind_of, ops, vetting
from ..arrays.sparse import is_scipy
from ..kernels import portable
from ..kernels.protocol import NO_ROW, Pairs
from ..metrics import Metric
from ..settings import get_config
from . import order, plan
from .costs import Shape
from .request import Request, check_k


class Given(Metric):
    """Its keys are the distances. An infinite one stands for a neighbour that a graph lacks."""

    name = "precomputed"
    unbounded = True

    def keys(self, a: Array, b: Array) -> Array:
        raise ValueError("metric='precomputed' has no rows to measure.")

    def distances(self, keys: Array) -> Array:
        if not kind_of(keys).xp.all(keys < np.inf):
            raise ValueError(
                f"{keys.shape[1]} neighbors per samples are required, but some rows of the precomputed graph "
                "have fewer. Ask for fewer, or compute the graph with more."
            )
        return keys


def _checked(X: Any, columns: int | None, copy: bool) -> Any:
    if is_scipy(X):
        if X.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(f"A precomputed graph in {X.format!r} format cannot hold distances of 0. Use CSR.")
        matrix = X.tocsr(copy=True)
        matrix.sum_duplicates()
        values = intake.as_matrix(matrix.data[:, None], "X")
    else:
        matrix = intake.as_matrix(X, "X")
        values = kind_of(matrix).working().adopt(matrix)
    if matrix.shape[1] != (matrix.shape[0] if columns is None else columns):
        wanted = "must be square" if columns is None else f"needs a column for each of the {columns} fitted rows"
        raise ValueError(f"A precomputed matrix {wanted}, but X has shape {tuple(matrix.shape)}.")
    values = vetting.checked(values, "X", copy=copy)[0]
    signed = ops.float_bits(values) == 16 or not str(values.dtype).split(".")[-1].startswith(("uint", "bool"))
    if (
        values.shape[0]
        and signed
        and not kind_of(values).xp.all((ops.as_float64(values) if ops.float_bits(values) == 16 else values) >= 0)
    ):
        raise ValueError("Negative values in data passed to X: precomputed distances must be 0 or more.")
    return matrix if is_scipy(X) else values


class Precomputed:
    """Stands in for an estimator's `Index`."""

    def __init__(self, X: Any, copy: bool = True) -> None:
        self._kind = HOST if is_scipy(X) else kind_of(intake.as_rows(X))
        with self._kind.active():
            self.matrix = _checked(X, None, copy)
        self.shape = tuple(self.matrix.shape)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({} if is_scipy(self.matrix) else {"matrix": Portable(self.matrix)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(Portable.unwrapped(state))

    def _request(self, queries: Any, k: int | None, name: str, owner: str, *, with_self: bool = False) -> Request:
        wanted, kind, matrix = (
            check_k(k, self.shape[0], queries is None and not with_self, owner),
            self._kind,
            self.matrix,
        )
        if queries is not None:
            kind = HOST if is_scipy(queries) else kind_of(intake.as_matrix(queries, name))
            with kind.active():
                matrix = _checked(queries, self.shape[0], copy=False)
            if kind.place != self._kind.place:
                raise ValueError(f"{name} is {kind}, but {owner} holds {self._kind}. Move one to the other's device.")
        searcher = _Searcher(matrix, wanted, kind.working())
        return Request(searcher, None if queries is None else matrix, matrix.shape[0], kind, with_self)


class _Searcher:
    """Plays the parts of both `Searcher` and `Lookup`."""

    def __init__(self, matrix: Any, k: int, kind: Kind) -> None:
        self.matrix, self.kind, self.metric = matrix, kind, Given()
        self.shape = Shape(matrix.shape[1], matrix.shape[0], 1, k)
        self.job = plan.make_job(get_config(), kind, "portable", k, 0)

    def batch(self, width: int) -> int:
        entries = int(np.diff(self.matrix.indptr).max(initial=0)) if is_scipy(self.matrix) else self.shape.rows
        return max(1, min(self.job.memory, 1 << 25 + 5 * self.job.on_gpu) // (128 * (entries + self.shape.k + width)))

    def radius_block(self, queries: int) -> int:
        return queries

    def adopt(self, queries: Any) -> Any:
        return queries if is_scipy(queries) else ops.as_float64(self.kind.adopt(queries))

    def own_rows(self, step: int) -> Iterator[tuple[Any, Array]]:
        for start in range(0, self.shape.queries, step):
            stop = min(start + step, self.shape.queries)
            yield self.matrix[start:stop, :], np.arange(start, stop)

    def own_keys(self, queries: Any, own: Array) -> Array:
        if is_scipy(queries):
            return ops.as_float64(queries.diagonal(int(own[0])))
        return ops.take_along(queries, own[:, None])[:, 0]

    def nearest(self, queries: Any) -> tuple[Array, Array]:
        count, k = queries.shape[0], self.shape.k
        if not is_scipy(queries):
            columns = order.first_columns(queries, k)
            return ops.take_along(queries, columns), columns
        (_, ids, keys), offsets = portable.sort_pairs(list(self.within(queries, None)), count)
        places = offsets[:-1, None] + np.arange(k)
        places = np.where(places < offsets[1:, None], places, -1)
        return np.append(keys, np.inf)[places], np.append(ids, NO_ROW)[places]

    def lookups(self) -> list[Self]:
        return [self]

    def ready(self, count: int) -> AbstractContextManager[None]:
        return nullcontext()

    def within(self, queries: Any, limits: Array) -> Iterator[Pairs]:
        if is_scipy(queries):
            owners = np.arange(queries.shape[0]).repeat(np.diff(queries.indptr))
            yield Pairs(owners, queries.indices.astype(np.int64), ops.as_float64(queries.data))
        else:
            kept = ops.where_true(queries <= limits[:, None])
            yield Pairs(kept // queries.shape[1], kept % queries.shape[1], ops.take(ops.flat(queries), kept))
