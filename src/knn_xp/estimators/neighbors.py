"""What the neighbour estimators share: their index, and the two ways of searching it."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import MultiOutputMixin
from sklearn.neighbors._base import KNeighborsMixin, RadiusNeighborsMixin

from .. import scaling
from ..arrays import Array, intake, to_host
from ..search import radius as radius_search
from ..search.index import Index
from ..search.precomputed import Precomputed
from ..search.radius import RadiusNeighbors
from ..search.recipe import make_recipe
from ..settings import check_choice, check_count, config
from ..threads import usable_cores
from .base import Estimator

MetricName = str | Callable[..., float]
MODES = ("connectivity", "distance")


class NeighborsEstimator(MultiOutputMixin, Estimator):
    """Subclasses take these parameters, or some of them."""

    algorithm: str
    leaf_size: int
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    scale: str | None = None
    copy = True

    _index: Any
    #: The scale that is due to be learnt again, as rows have been added.
    _due: str | None = None

    def _threads(self) -> AbstractContextManager[None]:
        jobs = self.n_jobs
        if jobs is None:
            return nullcontext()
        if not isinstance(jobs, Integral) or jobs == 0:
            raise ValueError(f"n_jobs must be a non-zero integer or None; got {jobs!r}.")
        return config(n_threads=jobs if jobs > 0 else max(1, usable_cores() + 1 + jobs))

    def _check_parameters(self) -> None:
        """Subclasses add the checks of their own."""
        check_choice("scale", self.scale, scaling.SCALES)
        if not (self.p is None or (isinstance(self.p, Real) and self.p > 0)):
            raise ValueError(f"p must be a number above 0; got {self.p!r}.")
        if isinstance(self.metric_params, dict) and "p" in self.metric_params and self.p is not None:
            warnings.warn(
                "metric_params has a p, so the parameter p is ignored. Pass p=None.", SyntaxWarning, stacklevel=4
            )
        elif self.metric == "minkowski" and self.p is not None and self.p < 1:
            warnings.warn("For 0 < p < 1, Minkowski distances break the triangle inequality.", stacklevel=4)

    def _indexed(self, X: Any) -> dict[str, Any]:
        """Return the fitted attributes that come of the rows alone."""
        self._check_parameters()
        if hasattr(X, "query_radius") or isinstance(X, NeighborsEstimator):  # scikit-learn takes its trees too
            X = X._fit_X if isinstance(X, NeighborsEstimator) else np.asarray(X.data)
        metric = _named(self.metric) if hasattr(self.metric, "pairwise") else self.metric
        with self._threads():
            if isinstance(metric, str) and metric == "precomputed":
                make_recipe("euclidean", self.algorithm, 2, None, self.leaf_size, 1)
                if self.scale is not None:
                    raise ValueError("scale= has no meaning for metric='precomputed'. Pass scale=None.")
                index: Any = Precomputed(X, self.copy)
            else:
                rows = intake.as_rows(X)
                recipe = make_recipe(metric, self.algorithm, self.p, self.metric_params, self.leaf_size, rows.shape[1])
                if self.scale is not None:  # the true scale is learnt from rows that have been checked
                    recipe = recipe._replace(
                        metric=recipe.metric.scaled(np.zeros(rows.shape[1]), np.ones(rows.shape[1]))
                    )
                index = _scaled(Index._of(X, rows, recipe, self.copy), self.scale)
        fitted = {"_index": index, "_due": None, "n_samples_fit_": index.shape[0], "n_features_in_": index.shape[1]}
        return fitted | {"feature_names_in_": intake.column_names(X)} | self._effective_metric()

    def _effective_metric(self) -> dict[str, Any]:
        metric, params = self.metric, dict(self.metric_params or {})
        if isinstance(metric, str) and metric == "minkowski":
            p, w = params.pop("p", self.p), params.pop("w", None)
            if w is None and p in (1, 2, np.inf):
                metric = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}[p]
            else:
                params |= {"p": p, "w": w}
        return {"effective_metric_": metric, "effective_metric_params_": params}

    def _grown(self, X: Any) -> dict[str, Any]:
        """Return the attributes that change once the rows `X` are added. This model stays as it is."""
        if isinstance(self._index, Precomputed):
            raise ValueError("partial_fit cannot add to metric='precomputed'. Call fit with the whole matrix.")
        self._check_parameters()
        index = self._index._twin()
        with self._threads():
            index._as_queries(X, "X", type(self).__name__)
            index.add(X)
        return {"_index": index, "_due": self.scale, "n_samples_fit_": len(index)}

    @property
    def _fit_X(self) -> Any:
        self._check_fitted()
        return self._index.matrix if isinstance(self._index, Precomputed) else self._index._rows()

    @property
    def _fit_method(self) -> str:
        """The algorithm that a search of the training rows would take."""
        return "brute" if isinstance(self._index, Precomputed) else self._current_index().explain(k=1).algorithm

    def _current_index(self) -> Any:
        self._check_fitted()
        if (due := self._due) is not None:
            self.__dict__.update(_index=_scaled(self._index, due), _due=None)
        return self._index

    def _request(self, X: Any, k: int | None, with_self: bool = False) -> Any:
        with self._threads():
            return self._current_index()._request(X, k, "X", type(self).__name__, with_self=with_self)

    def _graph(self, distances: Array, indices: Array, offsets: np.ndarray, mode: str) -> Any:
        from scipy.sparse import csr_array, csr_matrix

        whole = np.int32 if max(offsets[-1], self.n_samples_fit_) < 2**31 else np.int64
        columns = to_host(indices).astype(whole).ravel()
        values = np.ones(len(columns)) if mode == "connectivity" else to_host(distances).astype(np.float64, copy=False)
        container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        return container(
            (values.ravel(), columns, offsets.astype(whole)), shape=(len(offsets) - 1, self.n_samples_fit_)
        )

    def __sklearn_tags__(self) -> Any:
        tags, name = super().__sklearn_tags__(), self.metric if isinstance(self.metric, str) else None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = name == "nan_euclidean"
        return tags


def _by_pair(metric: Any, a: Array, b: Array) -> float:
    return float(metric.pairwise(a[None], b[None])[0, 0])


def _named(metric: Any) -> Any:
    """Return the name of one of scikit-learn's ``DistanceMetric`` objects, or if it has parameters a callable."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    return name if name in ("euclidean", "manhattan", "chebyshev", "haversine") else partial(_by_pair, metric)


def _scaled(index: Index, scale: str | None) -> Index:
    if scale is None:
        return index
    learn = partial(scaling.summarise, scale=scale, allow_nan=index._recipe.metric.allows_nan)
    return index._rescaled(learn, scaling.centre_and_weights)


class KSearch(NeighborsEstimator, KNeighborsMixin):
    """The mixin's methods are all replaced. It is there because scikit-learn's own functions look for it."""

    n_neighbors: Any

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)

    def _nearest(self, X: Any, k: int | None = None, with_self: bool = False) -> Any:
        self._check_fitted()
        return self._request(X, check_count("n_neighbors", self.n_neighbors if k is None else k), with_self)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return the distances and indices of each query's neighbours. With ``X=None``, of each training row's."""
        found = self._nearest(X, n_neighbors).neighbors()
        return found if return_distance else found.indices

    def kneighbors_graph(self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity") -> Any:
        """Return the neighbours as a CSR matrix on the host, nearest first, with distances of 0 stored."""
        return self._k_graph(X, n_neighbors, mode)

    def _k_graph(self, X: Any, k: int | None, mode: str, with_self: bool = False) -> Any:
        check_choice("mode", mode, MODES)
        distances, indices = map(to_host, self._nearest(X, k, with_self).neighbors())
        return self._graph(distances, indices, np.arange(0, indices.size + 1, indices.shape[1]), mode)


class RadiusSearch(NeighborsEstimator, RadiusNeighborsMixin):
    radius: Any

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.radius is not None and not (
            isinstance(self.radius, Real) and (float(self.radius) >= 0 or self.metric == "inner_product")
        ):
            raise ValueError(f"radius must be a number of 0 or more; got {self.radius!r}.")

    def _within(self, X: Any, radius: Any, with_self: bool = False) -> RadiusNeighbors:
        request = self._request(X, None, with_self)
        return radius_search.search(request, self.radius if radius is None else radius)

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Return object arrays of each query's distances and indices within `radius`. They always come sorted."""
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        distances, indices, offsets = self._within(X, radius)
        return (
            (as_lists(distances, offsets), as_lists(indices, offsets))
            if return_distance
            else as_lists(indices, offsets)
        )

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """Return the neighbours as a CSR matrix on the host, nearest first, with distances of 0 stored."""
        return self._radius_graph(X, radius, mode)

    def _radius_graph(self, X: Any, radius: Any, mode: str, with_self: bool = False) -> Any:
        check_choice("mode", mode, MODES)
        distances, indices, offsets = map(to_host, self._within(X, radius, with_self))
        if with_self:  # each row's own point goes first, even among its copies
            owners = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
            order = np.argsort(2 * owners + (indices != owners), kind="stable")
            distances, indices = distances[order], indices[order]
        return self._graph(distances, indices, offsets, mode)


def as_lists(values: Array, offsets: Array) -> np.ndarray:
    """Cut `values` into an object array of arrays."""
    edges = to_host(offsets).tolist()
    return np.fromiter((values[start:stop] for start, stop in pairwise(edges)), object, len(edges) - 1)
