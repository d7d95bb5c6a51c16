"""What classifiers and regressors share: fitting, growing, and weighing neighbours."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .. import voting
from ..arrays import HOST, Array, Kind, intake, kind_of, namespace, ops
from ..search import radius as radius_search
from ..search.radius import RadiusNeighbors
from ..settings import check_choice
from . import targets
from .neighbors import KSearch, NeighborsEstimator, RadiusSearch, as_lists
from .targets import Column

Weights = str | Callable[[Array], Array] | None
#: Takes a table of neighbours' ids, and their weights unless those are all equal. Returns an array for each output.
Decide = Callable[[Array, Array | None], Sequence[Array]]


class Weigher(NamedTuple):
    """Turns distances into weights. It holds no index, so it can travel to where the neighbours are."""

    rule: Weights
    #: The kind that a callable is given.
    kind: Kind
    sample_weight: Column | None

    def by_distance(self, distances: Array) -> Array | None:
        if not callable(self.rule):
            return namespace(distances).ones_like(distances) / distances if self.rule == "distance" else None
        if not distances.shape[0]:
            return distances
        weights = intake.as_matrix(self.rule(self.kind.adopt(distances)), "The weights function's result")
        if weights.shape != distances.shape:
            raise ValueError(
                f"The weights function returned shape {tuple(weights.shape)} for distances of shape "
                f"{tuple(distances.shape)}. Return one weight for each distance."
            )
        return ops.as_float64(kind_of(distances).adopt(weights))

    def by_lists(self, found: RadiusNeighbors) -> Array | None:
        """A callable gets an object array with each query's distances, as in scikit-learn."""
        if not callable(self.rule) or not found.distances.shape[0]:
            return self.by_distance(found.distances)
        lists = list(self.rule(as_lists(self.kind.adopt(found.distances), found.offsets)))
        weights = ops.as_float64(kind_of(found.distances).adopt(namespace(lists[0]).concat(lists)))
        if weights.shape != found.distances.shape:
            raise ValueError("The weights function must return one weight for each distance.")
        return weights

    def by_row(self, weights: Array | None, ids: Array) -> Array | None:
        return weights if self.sample_weight is None else times(weights, self.sample_weight.at(ids))


def times(weights: Array | None, factors: Array) -> Array:
    return factors if weights is None else voting.times(weights, factors)


class Supervised(NeighborsEstimator):
    weights: Weights
    _sample_weight: Column | None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_weights()

    def _check_weights(self) -> None:
        if not callable(self.weights):
            check_choice("weights, unless a callable,", self.weights, ("uniform", "distance", None))

    def _learnt(self, y: Array, home: Kind) -> dict[str, Any]:
        """Return the fitted attributes that come of the targets, for rows of the kind `home`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rows `X` and their targets `y`. `sample_weight` multiplies each row's vote.

        If this fails, an earlier fit stays whole.
        """
        return self._fit(X, y, sample_weight, self._learnt)

    def _fit(self, X: Any, y: Any, sample_weight: Any, learn: Callable[[Array, Kind], dict[str, Any]]) -> Self:
        fitted = self._indexed(X)
        size, home = fitted["n_samples_fit_"], fitted["_index"]._kind.dense
        with home.active():
            fitted |= learn(targets.as_targets(y, size), home)
            weights = None if sample_weight is None else targets.as_sample_weight(sample_weight, size, home.working())
            if weights is not None and not namespace(weights).any(weights > 0):
                raise ValueError("sample_weight must hold at least one weight that is not zero.")
        return self._commit(fitted | {"_sample_weight": None if weights is None else Column(weights)})

    def _extend(self, X: Any, y: Any, sample_weight: Any, learn: Callable[[Array, Kind], dict[str, Any]]) -> Self:
        fitted, before, weights = self._grown(X), self.n_samples_fit_, self._sample_weight
        count, home = fitted["n_samples_fit_"] - before, self._index._kind.dense
        with home.active():
            fitted |= learn(targets.as_targets(y, count), home)
            if weights is not None or sample_weight is not None:
                weights = weights or Column(targets.as_sample_weight(1, before, home.working()))
                weights = weights.grown(
                    targets.as_sample_weight(1 if sample_weight is None else sample_weight, count, home.working())
                )
        self.__dict__ = vars(self) | fitted | {"_sample_weight": weights}
        return self

    def _decided(self, X: Any, decide: Decide, width: int) -> tuple[Any, list[Array]]:
        """Return the request, and the stacked arrays that `decide` makes of the neighbours of `X`."""
        raise NotImplementedError


class ByNumber(Supervised, KSearch):
    def _decided(self, X: Any, decide: Decide, width: int) -> tuple[Any, list[Array]]:
        self._check_weights()
        request = self._nearest(X)
        weigher = Weigher(self.weights, request.kind, self._sample_weight)

        def reduce(found: Any) -> Sequence[Array]:
            return decide(found.indices, weigher.by_row(weigher.by_distance(found.distances), found.indices))

        # A callable sees all the distances at once, as it may draw on them all.
        return request, request.collect(reduce, width, whole=callable(self.weights))


class ByRadius(Supervised, RadiusSearch):
    def _decided(self, X: Any, decide: Decide, width: int) -> tuple[Any, list[Array]]:
        """The last array says which queries have no neighbours. Their rows in the others are 0."""
        self._check_weights()
        request = self._request(X, None)
        weigher = Weigher(self.weights, request.kind, self._sample_weight)

        def reduce(found: RadiusNeighbors) -> Sequence[Array]:
            xp, flat, count = namespace(found.indices), weigher.by_lists(found), found.offsets.shape[0] - 1
            models = decide(ops.empty((0, 1), xp.int64, found.indices), None)
            results = [ops.full((count, *model.shape[1:]), 0, model.dtype, model) for model in models]
            for chosen, places, real in voting.tables(found.offsets):
                ids, weights = ops.take(found.indices, places), xp.astype(real, xp.float64)
                weights = weights if flat is None else xp.where(real, ops.take(flat, places), 0.0)
                parts = decide(ids, weigher.by_row(weights, ids))
                results = [ops.put(result, chosen, part) for result, part in zip(results, parts, strict=True)]
            return [*results, found.offsets[1:] == found.offsets[:-1]]

        return request, radius_search.collect(request, self.radius, reduce)


def host_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    return None if sample_weight is None else targets.as_sample_weight(sample_weight, rows, HOST)
