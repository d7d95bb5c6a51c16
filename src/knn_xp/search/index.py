"""`Index` and `kneighbors`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from ..arrays import Array, Kind, Portable, intake, kind_of
from ..metrics import Metric, make_metric
from ..settings import Settings, check_choice, check_count, get_config
from . import plan
from .corpus import Corpus
from .plan import Choice, Plan, Shape
from .request import Neighbors, Request

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
#: Kernels keep row positions in 32 bits.
MAX_ROWS = 2**31 - 1024

#: Takes checked rows and a number of threads, and returns a metric's centre and weights.
LearnScale = Callable[[Array, int], tuple[Array, Array]]


class Index:
    """Rows prepared for exact nearest-neighbour search. Any number of threads may search one index.

    Parameters
    ----------
    X : array, frame or list, rows x features
        Any real dtype. A torch or CuPy array stays on its device.
    metric : str
        "euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev" or "minkowski".
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Never changes the answer. All are served by brute force.
    p : float
        The power of the Minkowski metric, above 0.
    metric_params : dict or None
        May hold ``p``.
    copy : bool
        False borrows `X`, which must then not change. A read-only memory map is always borrowed.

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

    #: Whether codes can serve more than one search, which decides if they are worth making.
    _lasting = True

    def __init__(
        self,
        X: Any,
        metric: str = "euclidean",
        algorithm: str = "auto",
        *,
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        copy: bool = True,
    ) -> None:
        self._build(X, intake.as_rows(X), make_metric(metric, p, metric_params), algorithm, copy, None)

    @classmethod
    def _of(cls, X: Any, rows: Array, metric: Metric, algorithm: str, copy: bool, learn: LearnScale | None) -> Self:
        """Build an estimator's index, from the `rows` that it made of `X`."""
        index = cls.__new__(cls)
        index._build(X, rows, metric, algorithm, copy, learn)
        return index

    def _build(self, X: Any, rows: Array, metric: Metric, algorithm: str, copy: bool, learn: LearnScale | None) -> None:
        check_choice("algorithm", algorithm, ALGORITHMS)
        if rows.shape[0] > MAX_ROWS:
            raise ValueError(f"X has {rows.shape[0]:,} rows, and one index holds at most {MAX_ROWS:,}. Split it.")
        settings, kind = get_config(), kind_of(rows)
        with kind.active():
            rows = kind.working().adopt(rows)
            copy = (copy and not intake.is_read_only_map(X)) or not intake.is_packed(rows)
            rows, largest = intake.checked(rows, "X", settings.threads, copy=copy)
            if learn is None:
                metric.check_scale(largest)
            else:
                centre, weights = learn(rows, settings.threads)
                metric = replace(metric, centre=centre, weights=weights)
            self._hold(rows, kind, metric, algorithm, intake.column_names(X))
            if self._lasting:
                self._prepare(settings)

    def _hold(self, rows: Array, kind: Kind, metric: Metric, algorithm: str, columns: list[str] | None) -> None:
        self._rows, self._kind, self._metric = kind.working().adopt(rows), kind, metric
        self._algorithm, self._columns = algorithm, columns
        self._corpora: dict[str, Corpus] = {}

    def _prepare(self, settings: Settings) -> None:
        """Encode a large index now, so that its first search is as quick as the rest."""
        if self.shape[0] * self.shape[1] >= 1 << 22:
            corpus, choice = self._plan(settings, Shape(self.shape[0], 1, self.shape[1], 1))
            if choice.precisions:
                corpus.codes(choice.job, choice.precisions[0])
        kind_of(self._rows).synchronize()

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of features."""
        return self._rows.shape[0], self._rows.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Index({len(self)} rows x {self.shape[1]} features, metric={self._metric.name!r}, {self._kind})"

    def __getstate__(self) -> dict[str, Any]:
        # Codes depend on the machine, so they are made again after loading.
        return {
            "rows": Portable(self._rows),
            "kind": self._kind,
            "metric": self._metric,
            "algorithm": self._algorithm,
            "columns": self._columns,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(**Portable.unwrapped(state))

    def search(self, queries: Any = None, k: int = 5) -> Neighbors:
        """Find the k nearest rows of each query. Equal distances are ordered by row index.

        With ``queries=None`` each row is a query, and is left out of its own neighbours.
        Results have the array type and device of the queries.
        """
        return self._request(queries, k).neighbors()

    def explain(self, queries: Any = None, k: int = 5) -> Plan:
        """Say how `search` would run with these arguments, and why."""
        request = self._request(queries, k)
        return plan.describe(request.choice, request.shape, self._algorithm)

    def _request(self, queries: Any, k: int, name: str = "queries", owner: str = "the index") -> Request:
        (size, features), k, kind = self.shape, check_count("k", k), self._kind
        if k > size - (queries is None):
            others = f"{size} rows" if queries is not None else f"{size - 1} rows besides each row itself"
            raise ValueError(f"{k} neighbours were asked for (k={k}), but {owner} has only {others}. Ask for fewer.")
        if queries is not None:
            intake.check_columns(queries, self._columns, name)
            queries, kind = intake.as_queries(queries, name, self._kind, features, owner)
        settings = get_config()
        shape = Shape(size, size, features, k + 1) if queries is None else Shape(size, queries.shape[0], features, k)
        corpus, choice = self._plan(settings, shape)
        if queries is not None:
            working = kind_of(corpus.rows)
            with kind.active(), working.active():
                queries = intake.checked(working.adopt(queries), name, settings.threads)[0]
        return Request(corpus, queries, kind, shape, choice)

    def _plan(self, settings: Settings, shape: Shape) -> tuple[Corpus, Choice]:
        working = self._kind.working(settings.kernels)
        if working.library not in self._corpora:
            self._corpora[working.library] = Corpus(working.adopt(self._rows), self._metric.on(working))
        return self._corpora[working.library], plan.choose(settings, working, self._metric, shape, self._lasting)


class _OneUseIndex(Index):
    _lasting = False


def kneighbors(
    X: Any,
    k: int = 5,
    queries: Any = None,
    *,
    metric: str = "euclidean",
    algorithm: str = "auto",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
) -> Neighbors:
    """Find the k nearest rows of `X` for each query, in one call. The arguments are those of `Index` and its `search`.

    Examples
    --------
    >>> distances, indices = kneighbors([[0, 0], [3, 4], [6, 8]], k=2, queries=[[0, 0]])
    >>> distances, indices
    (array([[0., 5.]]), array([[0, 1]]))
    """
    return _OneUseIndex(X, metric, algorithm, p=p, metric_params=metric_params, copy=False).search(queries, k)
