"""`KNeighborsClassifier` and `RadiusNeighborsClassifier`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .. import voting
from ..arrays import HOST, Array, Kind, kind_of, namespace, ops, to_host
from ..settings import check_choice
from . import targets
from .neighbors import MetricName
from .supervised import ByNumber, ByRadius, Supervised, Weights, host_weights, times
from .targets import Labels

ClassWeight = dict[Any, float] | list[dict[Any, float]] | str | None


def _columns(y: Array) -> list[Array]:
    return [y] if y.ndim == 1 else [y[:, at] for at in range(y.shape[1])]


def _ballots(outputs: Any, factors: Any, count: Callable[..., Array], ids: Array, weights: Array | None) -> list[Array]:
    results = []
    for labels, by_class in zip(outputs, factors, strict=True):
        classes = labels.at(ids)
        votes = weights if by_class is None else times(weights, ops.take(kind_of(ids).adopt(by_class), classes))
        results.append(count(classes, None if votes is None else voting.usable(votes), len(labels.classes)))
    return results


def _named(classes: list[np.ndarray], kind: Kind, winners: Array) -> Array:
    """Turn a matrix of winners, with a column for each output, into labels. One output gives a vector."""
    if kind is HOST and len(classes) == 1:
        return classes[0][HOST.adopt(winners)[:, 0]]
    if not all(map(targets.is_numeric, classes)):
        columns = [names[column] for names, column in zip(classes, to_host(winners).T, strict=True)]
        return (
            columns[0]
            if len(columns) == 1
            else np.stack(
                [column.astype(object) if len({c.dtype.kind for c in columns}) > 1 else column for column in columns],
                axis=1,
            )
        )
    with kind.active():
        columns = [ops.take(kind_of(winners).adopt(names), winners[:, at]) for at, names in enumerate(classes)]
        return kind.adopt(columns[0] if len(columns) == 1 else namespace(winners).stack(columns, axis=1))


class _Classifier(ClassifierMixin, Supervised):
    class_weight: ClassWeight = None
    tie_break = "smallest"
    classes_: Any
    outputs_2d_: bool
    _outputs: tuple[Labels, ...]
    _class_weights: list[np.ndarray | None]

    def _check_weights(self) -> None:
        super()._check_weights()
        check_choice("tie_break", self.tie_break, voting.TIE_BREAKS)

    def _learnt(self, y: Array, home: Kind) -> dict[str, Any]:
        return self._labelled([Labels.of(column, home.working()) for column in _columns(y)], home, complete=True)

    def _labelled(self, outputs: list[Labels], home: Kind, complete: bool) -> dict[str, Any]:
        wanted = self.class_weight if isinstance(self.class_weight, list) else [self.class_weight] * len(outputs)
        if len(wanted) != len(outputs):
            raise ValueError(f"class_weight is a list of {len(wanted)}, but y has {len(outputs)} outputs.")
        for labels, each in zip(outputs, wanted, strict=True):
            labels.check_named(each if complete else None)
        classes = [home.adopt(each.classes) if targets.is_numeric(each.classes) else each.classes for each in outputs]
        return {
            "classes_": classes if len(outputs) > 1 else classes[0],
            "outputs_2d_": len(outputs) > 1,
            "_outputs": tuple(outputs),
            "_class_weights": [labels.weights(each) for labels, each in zip(outputs, wanted, strict=True)],
        }

    def _winners(self, X: Any) -> tuple[Any, list[Array]]:
        self._check_fitted()
        ballots = partial(
            _ballots, self._outputs, self._class_weights, partial(voting.winners, tie_break=self.tie_break)
        )

        def decide(ids: Array, weights: Array | None) -> list[Array]:
            columns = ballots(ids, weights)
            return [columns[0][:, None] if len(columns) == 1 else namespace(ids).stack(columns, axis=1)]

        return self._decided(X, decide, 0)

    def _shares(self, X: Any) -> tuple[Any, list[Array]]:
        self._check_fitted()
        width = sum(len(labels.classes) for labels in self._outputs)
        return self._decided(X, partial(_ballots, self._outputs, self._class_weights, voting.shares), width)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of `X` that is classified as `y`, in all its outputs."""
        predicted = to_host(self.predict(X))
        truth = to_host(targets.as_targets(y, len(predicted)))
        if not len(truth):
            raise ValueError("There are no rows to score.")
        if targets.is_numeric(truth) != targets.is_numeric(predicted):
            raise ValueError(f"y holds labels of type {truth.dtype}, but the classes are of type {predicted.dtype}.")
        if truth.size != predicted.size:
            raise ValueError(f"y has shape {truth.shape}, but the predictions have shape {predicted.shape}.")
        targets.check_classes(truth)
        right = (predicted == truth.reshape(predicted.shape)).reshape(len(truth), -1).all(axis=1)
        return float(np.average(right, weights=host_weights(sample_weight, len(truth))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(_Classifier, ByNumber):
    """Classify each query by a vote among its exact nearest neighbours.

    Parameters
    ----------
    n_neighbors : int
    weights : {"uniform", "distance"} or callable
        "distance" weighs by 1 / distance, and lets exact matches alone vote where there are any. A callable takes
        the queries x k distances and returns weights of that shape.
    algorithm, leaf_size, p, metric, metric_params
        As in scikit-learn; see `Index`. `metric` may also be "precomputed".
    n_jobs : int or None
        CPU threads. None follows `config`, and −1 means all cores.
    scale : {None, "standard", "minmax"}
        Measure distances as if the features had been scaled so. No scaled copy is made.
    tie_break : {"smallest", "nearest"}
        Of classes with equal votes, the first in `classes_` wins, or the one with the nearest neighbour.
    class_weight : dict, "balanced" or None
        A factor on each class's votes. For several outputs it may be a list of dicts.
    copy : bool
        False borrows `X`, which must then not change.

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
        The sorted labels: of the training data's kind if they are numbers, else a NumPy array.
    n_features_in_, feature_names_in_, n_samples_fit_, effective_metric_, effective_metric_params_, outputs_2d_

    Examples
    --------
    >>> X = [[160, 45], [165, 50], [155, 40], [170, 80], [180, 90], [175, 85]]
    >>> model = KNeighborsClassifier(3, scale="standard", tie_break="nearest").fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[172, 75]])
    array([1])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricName = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        tie_break: str = "smallest",
        class_weight: ClassWeight = None,
        copy: bool = True,
    ) -> None:
        self._take(locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, which may bring new classes. `classes` can name some early. A failure changes nothing."""

        def learn(y: Array, home: Kind, before: tuple[Labels, ...] = ()) -> dict[str, Any]:
            columns = _columns(y)
            if before and len(before) != len(columns):
                raise ValueError(f"y has {len(columns)} outputs, but the model has {len(before)}.")
            outputs = [
                before[at].grown(column, home.working()) if before else Labels.of(column, home.working())
                for at, column in enumerate(columns)
            ]
            if classes is not None:
                named = [classes] if len(outputs) == 1 else classes
                outputs = [
                    labels.with_classes(to_host(targets.as_targets(more, len(more))))
                    for labels, more in zip(outputs, named, strict=True)
                ]
            return self._labelled(outputs, home, complete=False)

        if self._is_fitted:
            return self._extend(X, y, sample_weight, partial(learn, before=self._outputs))
        return self._fit(X, y, sample_weight, learn)

    def predict(self, X: Any) -> Array:
        """Return each query's class. With ``X=None``, each training row's, from the other rows."""
        request, (winners,) = self._winners(X)
        return request.deliver(winners, partial(_named, [labels.classes for labels in self._outputs], request.kind))

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of each query's vote, in the order of `classes_`: a list, for several outputs."""
        request, shares = self._shares(X)
        return [request.deliver(each) for each in shares] if self.outputs_2d_ else request.deliver(shares[0])


class RadiusNeighborsClassifier(_Classifier, ByRadius):
    """Classify each query by a vote among the rows within `radius`.

    `outlier_label` is the class of a query without neighbours: a label, one for each output, or "most_frequent". With
    None such a query is an error. The other parameters are those of `KNeighborsClassifier`.

    Examples
    --------
    >>> RadiusNeighborsClassifier(1.0, outlier_label=1).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[0.5], [9]])
    array([0, 1])
    """

    outlier_label: Any
    outlier_label_: list[Any] | None

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricName = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = None,
        copy: bool = True,
    ) -> None:
        self._take(locals())

    def _learnt(self, y: Array, home: Kind) -> dict[str, Any]:
        fitted, wanted = super()._learnt(y, home), self.outlier_label
        outputs = fitted["_outputs"]
        if wanted is None:
            return fitted | {"outlier_label_": None}
        if isinstance(wanted, str) and wanted == "most_frequent":
            return fitted | {"outlier_label_": [labels.classes[labels.sizes.argmax()] for labels in outputs]}
        chosen = list(wanted) if isinstance(wanted, list | tuple | np.ndarray) else [wanted] * len(outputs)
        if len(chosen) != len(outputs):
            raise ValueError(f"outlier_label has {len(chosen)} labels, but y has {len(outputs)} outputs.")
        for labels, label in zip(outputs, chosen, strict=True):
            if np.ndim(label) or (
                labels.classes.dtype != object and isinstance(label, str) == targets.is_numeric(labels.classes)
            ):
                raise TypeError(
                    f"outlier_label must be one label of the classes' type, {labels.classes.dtype}; got {label!r}."
                )
        return fitted | {"outlier_label_": chosen}

    def _has_outliers(self, alone: Array) -> bool:
        places = to_host(ops.where_true(alone))
        if not len(places):
            return False
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for {len(places)} queries, starting with {places[:10].tolist()}, "
                "so they have no class. Use a larger radius, or give an outlier_label."
            )
        for labels, label in zip(self._outputs, self.outlier_label_, strict=True):
            if not (labels.classes == label).any():
                message = f"Outlier label {label} is not in training classes, so outliers get probabilities of 0."
                warnings.warn(message, stacklevel=3)
        return True

    def predict(self, X: Any) -> Array:
        """Return each query's class. With ``X=None``, each training row's, from the other rows."""
        request, (winners, alone) = self._winners(X)
        classes = [labels.classes for labels in self._outputs]
        with request.kind.active():
            if self._has_outliers(alone):
                last = kind_of(winners).adopt(np.array([len(names) for names in classes]))
                winners = namespace(winners).where(alone[:, None], last, winners)
                classes = [
                    np.append(names, label) for names, label in zip(classes, self.outlier_label_ or (), strict=True)
                ]
            return _named(classes, request.kind, winners)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of each query's vote, in the order of `classes_`: a list, for several outputs."""
        request, (*shares, alone) = self._shares(X)
        with request.kind.active():
            if self._has_outliers(alone):
                for at, (labels, label) in enumerate(zip(self._outputs, self.outlier_label_ or (), strict=True)):
                    row = kind_of(alone).adopt((labels.classes == label) * 1.0)
                    shares[at] = namespace(alone).where(alone[:, None], row, shares[at])
        return [request.deliver(each) for each in shares] if self.outputs_2d_ else request.deliver(shares[0])
