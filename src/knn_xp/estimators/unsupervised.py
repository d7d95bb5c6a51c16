"""`NearestNeighbors`, the transformers, and the functions that make graphs."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..settings import check_choice, check_count
from .neighbors import MODES, KSearch, MetricName, NeighborsEstimator, RadiusSearch


class _Unsupervised(NeighborsEstimator):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the rows `X`. If this fails, an earlier fit stays whole."""
        return self._commit(self._indexed(X))


class NearestNeighbors(_Unsupervised, KSearch, RadiusSearch):
    """Search for neighbours, by number or by radius. The parameters are scikit-learn's; see `Index`.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [1]]).kneighbors([[0.9]], return_distance=False)
    array([[2, 0]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricName = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("mode", self.mode, MODES)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(_Transformer, KSearch):
    """Turn rows into a sparse graph of their nearest neighbours. The parameters are scikit-learn's.

    With ``mode="distance"`` each row gets one neighbour more than `n_neighbors`, as training rows include themselves.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricName = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def transform(self, X: Any) -> Any:
        return self._k_graph(
            X, check_count("n_neighbors", self.n_neighbors) + (self.mode == "distance"), self.mode, X is None
        )

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows. Each is its own first neighbour, even among its copies."""
        return self.fit(X).transform(None)


class RadiusNeighborsTransformer(_Transformer, RadiusSearch):
    """Turn rows into a sparse graph of their neighbours within `radius`. The parameters are scikit-learn's."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricName = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._take(locals())

    def transform(self, X: Any) -> Any:
        return self._radius_graph(X, None, self.mode, X is None)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and return the graph of the training rows. Each is its own first neighbour, even among its copies."""
        return self.fit(X).transform(None)


def _fitted(X: Any, n_jobs: int | None, **wanted: Any) -> Any:
    if not isinstance(X, NeighborsEstimator):
        return NearestNeighbors(n_jobs=n_jobs, **wanted).fit(X)
    for name, value in wanted.items():
        if repr(getattr(X, name)) != repr(value) and not (name == "p" and X.p == value):
            raise ValueError(f"Got {value!r} for {name}, while the estimator has {getattr(X, name)!r}.")
    return X


def _includes_self(include_self: Any, mode: str) -> bool:
    if not isinstance(include_self, bool | np.bool_):
        check_choice("include_self, unless True or False,", include_self, ("auto",))
        return mode == "connectivity"
    return bool(include_self)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricName = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the CSR graph of each row's nearest neighbours. `X` may also be a fitted estimator.

    Examples
    --------
    >>> kneighbors_graph([[0], [3], [1]], 1, mode="distance").toarray()
    array([[0., 0., 1.],
           [0., 0., 2.],
           [1., 0., 0.]])
    """
    with_self, k = _includes_self(include_self, mode), check_count("n_neighbors", n_neighbors)
    return _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)._k_graph(None, k, mode, with_self)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: MetricName = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """Return the CSR graph of each row's neighbours within `radius`. `X` may also be a fitted estimator."""
    with_self = _includes_self(include_self, mode)
    return _fitted(X, n_jobs, metric=metric, p=p, metric_params=metric_params)._radius_graph(
        None, radius, mode, with_self
    )
