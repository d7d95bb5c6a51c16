"""Class labels of any kind, as classes and the number of each row's class."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from ..arrays import Array, kind_of, namespace, ops, to_host
from ..arrays.kinds import library_of


def as_labels(y: Any, rows: int) -> Array:
    """Return `y` as a vector with one label for each of `rows`."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = _host_labels(y) if library_of(y) in (None, "numpy") else ops.detached(y)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y should be a 1d array or one column of labels, but has shape {tuple(labels.shape)}.")
    if labels.shape[0] != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows and y has {labels.shape[0]} labels. "
            "Give one label for each row."
        )
    return labels


def _host_labels(y: Any) -> np.ndarray:
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        raise ValueError("y has masked labels. Drop their rows.")
    labels = np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):  # NumPy turns the 1 in [1, "a"] into "1"
        _distinct(np.asarray(y, dtype=object).ravel())
    if labels.dtype == object and all(isinstance(label, Number | np.bool_) for label in _distinct(labels.ravel())):
        return np.array(labels.tolist())
    return labels


def _distinct(labels: np.ndarray) -> list[Any]:
    distinct = set(labels.tolist())
    for label in distinct:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"y has a missing label ({label!r}). Drop the rows without labels.")
    try:
        return sorted(distinct)
    except TypeError:
        types = sorted({type(label).__name__ for label in distinct})
        raise ValueError(f"y holds labels that cannot be ordered, of types {types}. Use one type.") from None


def is_numeric(labels: Array) -> bool:
    return not isinstance(labels, np.ndarray) or labels.dtype.kind in "biuf"


def encode(labels: Array) -> tuple[Array, Array]:
    """Return the sorted classes, and each label's place among them."""
    if isinstance(labels, np.ndarray) and labels.dtype == object:
        distinct = _distinct(labels)
        places = {label: place for place, label in enumerate(distinct)}
        return np.fromiter(distinct, object), np.fromiter(map(places.__getitem__, labels), np.int64, len(labels))
    xp = namespace(labels)
    if isinstance(labels, np.ndarray):  # quicker than the sort of indices behind unique_inverse
        classes = np.unique(labels.astype(labels.dtype.newbyteorder("="), copy=False))
        codes = np.searchsorted(classes, labels)
    else:
        classes, codes = xp.unique_inverse(labels)
    _check_classes(to_host(classes))
    return classes, xp.astype(codes, xp.int64, copy=False)


def _check_classes(classes: np.ndarray) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if classes.dtype.kind in "fmM" and not np.isfinite(classes).all():
        raise ValueError("y contains NaN or infinity, a missing label. Drop the rows without labels.")
    if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
        example = classes[classes != np.rint(classes)][0]
        raise ValueError(f"Unknown label type: continuous. y holds {example}; classes must be whole numbers or words.")


def class_weights(wanted: Any, classes: Array, codes: Array) -> Array | None:
    """Return a weight for each class, as the kind of `codes`, for the ``class_weight`` parameter."""
    if wanted is None:
        return None
    labels = to_host(classes).tolist()
    if isinstance(wanted, str) and wanted == "balanced":
        weights = codes.shape[0] / (len(labels) * np.bincount(to_host(codes)))
    elif isinstance(wanted, Mapping):
        unknown = set(wanted) - set(labels)
        if unknown and set(labels) - set(wanted):  # a fold may lack a class, but this looks like a slip
            raise ValueError(f"class_weight names {list(unknown)[:10]}, which y lacks. Its classes: {labels[:10]}.")
        weights = np.array([wanted.get(label, 1) for label in labels], dtype=np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must hold finite weights of 0 or more; got {wanted!r}.")
    else:
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {wanted!r}.")
    return kind_of(codes).adopt(weights)


def accuracy(predicted: Array, y: Any, sample_weight: Any) -> float:
    truth = as_labels(y, predicted.shape[0])
    if not truth.shape[0]:
        raise ValueError("There are no rows to score.")
    if is_numeric(truth) != is_numeric(predicted):
        raise ValueError(f"y holds labels of type {truth.dtype}, but the classes are of type {predicted.dtype}.")
    _check_classes(to_host(truth))
    weights = None if sample_weight is None else ops.as_float64(to_host(sample_weight))
    return float(np.average(to_host(predicted) == to_host(truth), weights=weights))
