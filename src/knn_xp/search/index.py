"""`Index`: rows that are kept, changed and searched."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from typing import Any, Self

import numpy as np

from ..arrays import HOST, Array, Kind, Portable, intake, kind_of, ops, to_host, vetting
from ..arrays.kinds import kind_on, library_of
from ..settings import check_count, get_config
from . import admit
from . import radius as radius_search
from .explain import Plan
from .glance import Glance
from .history import HISTORY
from .lookup import Terms
from .parts import Part, Snapshot
from .radius import RadiusNeighbors
from .recipe import Recipe, make_recipe
from .request import Neighbors, Request, check_k
from .searcher import Searcher

#: Kernels keep row positions in 32 bits.
MAX_ROWS = 2**31 - 1024


class Index:
    """Rows prepared for exact nearest-neighbour search. Any number of threads may search and change one index.

    Parameters
    ----------
    X : array, frame, list, SciPy sparse matrix or Dask array, rows x features
        Any real dtype. A torch or CuPy array stays on its device.
    metric : str or callable
        One of the names in the manual's page on metrics, or a function of two rows. With p = 2, the default is
        Euclidean.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Never changes the answer. "ball_tree" is served as "auto" is.
    p : float
        The power of the Minkowski metric, above 0.
    metric_params : dict or None
        ``p``, ``w``, ``V`` or ``VI``, as the metric takes them, or the keyword arguments of a callable.
    leaf_size : int
        The most rows in a leaf of a tree of up to four features. With more, leaves grow by up to four times.
    copy : bool
        False borrows `X`, which must then not change. A read-only memory map is always borrowed.
    device : str or None
        A GPU, such as "cuda" or "cuda:1", on which to search rows that are on the host. Results stay on the host.

    Examples
    --------
    >>> index = Index([[0.0], [3.0], [7.0]])
    >>> index.search([[6.0]], k=2)
    Neighbors(distances=array([[1., 3.]]), indices=array([[2, 1]]))
    >>> index.search(k=1).indices
    array([[1],
           [0],
           [1]])
    """

    _last: tuple[Any, Any] = None, None

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., float] = "minkowski",
        algorithm: str = "auto",
        *,
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        leaf_size: int = 30,
        copy: bool = True,
        device: Any = None,
    ) -> None:
        rows = intake.as_rows(X)
        self._build(X, rows, make_recipe(metric, algorithm, p, metric_params, leaf_size, rows.shape[1]), copy, device)
        self._prepare()

    def __new__(cls, X: Any = None, *args: Any, **kwargs: Any) -> Self:
        return super().__new__(import_module(".distributed", __package__).DaskIndex if intake.is_dask(X) else cls)

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # so that tools show the true parameters

    @classmethod
    def _of(cls, X: Any, rows: Array, recipe: Recipe, copy: bool, device: Any = None) -> Self:
        """Build an index of the `rows` that were made of `X`, and leave its encoding to the first search."""
        index = cls.__new__(cls, X)
        index._build(X, rows, recipe, copy, device)
        return index

    def _build(self, X: Any, rows: Array, recipe: Recipe, copy: bool, device: Any) -> None:
        kind = kind_of(rows)
        self._hold(Snapshot((), (), 0), kind, recipe, intake.column_names(X), kind_on(device, kind))
        self._snapshot = self._with_rows(X, rows, "X", copy)

    def _hold(self, snapshot: Snapshot, kind: Kind, recipe: Recipe, columns: Any, device: Kind | None) -> None:
        self._snapshot, self._kind, self._recipe, self._columns, self._device = snapshot, kind, recipe, columns, device
        self._lock = threading.Lock()

    def _with_rows(self, X: Any, rows: Array, name: str, copy: bool) -> Snapshot:
        """Return the next snapshot, with checked `rows` added."""
        size, kind, device = len(self) + rows.shape[0], self._kind, self._device
        if size > MAX_ROWS:
            raise ValueError(f"That makes {size:,} rows, and one index holds at most {MAX_ROWS:,}. Split the rows.")
        is_mapped = intake.is_read_only_map(X) and kind.is_host
        # Rows go to the device if they leave it room for their codes and for the work.
        fits = device is not None and 3 * rows.shape[0] * rows.shape[1] * ops.itemsize(rows) < device.free_memory()
        with kind.active(), device.active() if device else nullcontext():
            if device is not None and fits:
                rows, copy, is_mapped = device.adopt(vetting.packed(to_host(rows))), False, False
            else:
                rows = kind.working().adopt(rows)
                copy = not is_mapped and (copy or not vetting.is_packed(rows))
            rows = admit.vetted(rows, name, self._recipe.metric, copy=copy)
            snapshot = self._snapshot.added(rows, is_mapped or (device is not None and not fits))
            kind_of(rows).synchronize()
            return snapshot

    def _prepare(self) -> None:
        """Encode many wide rows now, so that the first search is as quick as the rest.

        Narrow rows may want a tree. On a CPU, codes for a norm other than 2 pay only for many queries.
        """
        size, recipe = len(self), self._recipe
        if size * ops.width(self._snapshot.parts[0].rows) >= 1 << 24:
            pays = getattr(recipe.metric, "power", 2) == 2 or (self._device or self._kind).is_gpu
            if recipe.algorithm == "kd_tree" or (pays and (self.shape[1] > 16 or recipe.algorithm == "brute")):
                self._searcher(self._snapshot, min(size, 256), 1).prepare()

    def _twin(self) -> Self:
        """Return an index that shares these rows and codes, and can have rows added without changing this one."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self), _lock=threading.Lock(), _last=(None, None))
        return twin

    def _rescaled(self, learn: Callable[[Array], Any], merge: Callable[[list[Any]], tuple[Array, Array]]) -> Self:
        """Return a twin with the centre and weights that `merge` makes of what `learn` finds in the rows."""
        twin = self._twin()
        with self._kind.active():
            part = self._snapshot.joined()
        twin._snapshot = Snapshot((part,), (part.size,), self._issued)
        twin._recipe = self._recipe._replace(metric=self._recipe.metric.scaled(*merge([learn(part.rows)])))
        return twin

    def _rows(self) -> Any:
        """Return the live rows as users would pass them. They may be the index's own."""
        with self._kind.active():
            rows = self._kind.adopt(self._snapshot.joined().rows)
        return rows if self._kind.is_dense else rows.to_scipy()

    @property
    def _issued(self) -> int:
        return self._snapshot.issued

    def __sizeof__(self) -> int:
        """About the bytes of the rows and their codes. Dask keeps work beside large things."""
        return sum(
            part.size * (ops.width(part.rows) * (ops.itemsize(part.rows) + 1) + 20) for part in self._snapshot.parts
        )

    @property
    def shape(self) -> tuple[int, int]:
        """The number of live rows, and of features."""
        snapshot = self._snapshot
        return snapshot.size, snapshot.parts[0].rows.shape[1]

    @property
    def ids(self) -> Array:
        """The ids of the live rows, in ascending order, which is their order when they are the queries."""
        with self._kind.active():
            return self._kind.dense.adopt(self._snapshot.ids())

    def __len__(self) -> int:
        return self._snapshot.size

    def __repr__(self) -> str:
        return f"Index({len(self)} rows x {self.shape[1]} features, metric={self._recipe.metric.name!r}, {self._kind})"

    def __getstate__(self) -> dict[str, Any]:
        # Codes depend on the machine, so they are made again after loading.
        snapshot = self._snapshot
        with self._kind.active():
            part = snapshot.joined()
        state = {
            "rows": Portable(part.rows),
            "ids": None if part.ids is None else to_host(part.ids),
            "first": part.first,
        }
        return state | {
            "issued": snapshot.issued,
            "kind": self._kind,
            "recipe": self._recipe,
            "columns": self._columns,
            "device": self._device,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = Portable.unwrapped(state)
        kind, device = state["kind"], state["device"]
        device = None if device is None or device.is_host else device
        with kind.active():
            rows = state["rows"] if device else vetting.packed(kind.working().adopt(state["rows"]))
            ids = None if state["ids"] is None else kind_of(rows).dense.adopt(state["ids"])
        is_mapped = device is not None and kind_of(rows).is_host
        part = Part(rows, state["first"], ids, is_mapped=is_mapped)
        self._hold(Snapshot((part,), (part.size,), state["issued"]), kind, state["recipe"], state["columns"], device)

    def add(self, rows: Any) -> Array:
        """Add rows, and return their ids, which follow on from the last that was given out. Nothing changes on failure.

        Examples
        --------
        >>> index = Index([[0.0], [3.0]])
        >>> index.add([[7.0], [9.0]])
        array([2, 3])
        >>> index.remove([0, 2])
        >>> index.search([[6.0]], k=2).indices
        array([[1, 3]])
        """
        matrix = self._as_queries(rows.compute() if intake.is_dask(rows) else rows, "rows", "the index")[0]
        with self._lock:
            first = self._snapshot.issued
            if matrix.shape[0]:
                self._snapshot, self._last = self._with_rows(rows, matrix, "rows", copy=True), (None, None)
        return self._kind.dense.adopt(np.arange(first, first + matrix.shape[0]))

    def remove(self, ids: Any) -> None:
        """Remove the rows with these ids. The others keep theirs. If any id is not live, nothing is removed."""
        wanted = to_host(ids) if library_of(ids) else np.asarray(list(ids) if isinstance(ids, set | frozenset) else ids)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise TypeError(f"ids must be integers; got {wanted.dtype}. For a boolean mask, pass np.flatnonzero(mask).")
        with self._lock, self._kind.active():
            before = self._snapshot
            places = before.places_of(np.unique(wanted).astype(np.int64))
            try:
                before.stamp(places, before.version + 1)
                self._snapshot, self._last = before.removed(places), (None, None)
            finally:
                if self._snapshot is before:
                    before.stamp(places, 0)

    def search(self, queries: Any = None, k: int = 5, *, mask: Any = None) -> Neighbors:
        """Find the k nearest rows of each query. Equal distances are ordered by row id.

        With ``queries=None`` each live row is a query, and is left out of its own neighbours. `mask` has a boolean for
        each id given out so far, and allows only the rows where it is true. Results have the array type and device of
        the queries.
        """
        return self._request(queries, check_count("k", k), mask=mask).neighbors()

    def search_radius(
        self, queries: Any = None, radius: Any = 1.0, *, count_only: bool = False, mask: Any = None
    ) -> RadiusNeighbors | Array:
        """Find the rows no further than `radius` from each query, ordered as by `search`, or else just count them.

        `radius` is one number, or one for each query. A result that would not fit in memory raises `MemoryError`.

        Examples
        --------
        >>> Index([[0.0], [3.0], [7.0]]).search_radius([[4.0], [20.0]], 3)
        RadiusNeighbors(distances=array([1., 3.]), indices=array([1, 2]), offsets=array([0, 2, 2]))
        """
        request = self._request(queries, None, mask=mask)
        return radius_search.counts(request, radius) if count_only else radius_search.search(request, radius)

    def explain(self, queries: Any = None, k: int = 5) -> Plan:
        """Say how `search` would run with these arguments, and why. For Dask queries, that is on their first chunk."""
        queries = queries.blocks[0].compute() if intake.is_dask(queries) else queries
        return self._request(queries, check_count("k", k)).explain()

    def _as_queries(self, queries: Any, name: str, owner: str) -> tuple[Array, Kind]:
        if isinstance(queries, int | float):
            raise ValueError(
                f"{name} must be a 2-D array of rows; got {queries!r}. If that is k or a radius, name it so."
            )
        intake.check_columns(queries, self._columns, name)
        return intake.as_queries(queries, name, self._kind, self.shape[1], owner)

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
        """Check and plan a search. With no `k`, it is one by radius."""
        if intake.is_dask(queries):
            return import_module(".distributed", __package__).request_of(self, queries, k, name, owner, mask)
        snapshot, kind, metric, own = self._snapshot, self._kind, self._recipe.metric, queries is None
        count, eligible = snapshot.size, snapshot.size
        if mask is not None:
            mask = intake.as_mask(mask, snapshot.issued)
            eligible = snapshot.count_allowed(mask)
        wanted = check_k(k, eligible, own and not with_self, owner)
        if not own:
            queries, kind = self._as_queries(queries, name, owner)
            with nullcontext() if kind is HOST else kind.active():
                queries = admit.vetted(kind.working().adopt(queries), name, metric, are_queries=True)
            count = queries.shape[0]
            if (
                k
                and mask is None
                and self._device is None
                and (glance := Glance.of(snapshot, self._recipe, queries, wanted, kind))
            ):
                return glance
        return Request(self._searcher(snapshot, count, wanted, mask, k is None), queries, count, kind.dense, with_self)

    def _searcher(
        self, snapshot: Snapshot, count: int, k: int, mask: Array | None = None, by_radius: bool = False
    ) -> Any:
        settings, (known, searcher) = get_config(), self._last
        # A small search takes less time than its plan, so a run of like ones shares a plan.
        key = (snapshot, self._recipe.metric, settings, count, k, by_radius, HISTORY.state)
        if mask is None and key == known:
            return searcher
        working = (self._device or self._kind).working(settings.kernels)
        with self._kind.active(), working.active():
            mask = None if mask is None else working.dense.adopt(mask)
            searcher = Searcher(
                snapshot, Terms(settings, working, self._recipe, count, k, snapshot.version, mask, by_radius)
            )
        if searcher.is_reusable:
            self._last = key, searcher
        return searcher
