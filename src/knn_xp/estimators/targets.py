"""What a model knows of each training row beside its features: class labels, numbers to predict, and weights."""

from collections.abc import Mapping
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np

from ..arrays import Array, Kind, Portable, intake, kind_of, namespace, ops, to_host, vetting
from ..arrays.kinds import library_of
from ..arrays.sparse import is_scipy


class Column:
    """An array that grows by new objects, at a cost in proportion to what is added. It is joined when it is read."""

    def __init__(self, *chunks: Array) -> None:
        self._chunks = chunks

    def grown(self, values: Array) -> "Column":
        chunks = [*self._chunks, values]
        while len(chunks) > 1 and chunks[-2].shape[0] <= 2 * chunks[-1].shape[0]:
            chunks[-2:] = [namespace(values).concat(chunks[-2:])]
        return Column(*chunks)

    @property
    def whole(self) -> Array:
        if len(chunks := self._chunks) > 1:
            chunks = self._chunks = (namespace(chunks[0]).concat(list(chunks)),)
        return chunks[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(self._chunks[0].shape[1:])

    def at(self, ids: Array) -> Array:
        return ops.take(kind_of(ids).adopt(self.whole), ids)

    def __reduce__(self) -> tuple[Any, ...]:
        return Column, (Portable(self.whole),)


def as_targets(y: Any, rows: int, name: str = "y") -> Array:
    """Return `y` as a vector or a matrix, with an entry or a row for each of `rows`."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if is_scipy(y):
        raise TypeError(f"{name} is sparse, and dense data is required. Convert it with .toarray().")
    values = _host_targets(y, name) if library_of(y) in (None, "numpy") else ops.detached(y)
    if values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise ValueError(
            f"{name} should be a 1d array, or have a column for each output, but has shape {tuple(values.shape)}."
        )
    if values.shape[0] != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows and {name} has {values.shape[0]}. "
            "Give one for each row."
        )
    return values


def _host_targets(y: Any, name: str) -> np.ndarray:
    if isinstance(y, np.ma.MaskedArray) and y.mask.any():
        raise ValueError(f"{name} has masked entries. Drop their rows.")
    values = np.asarray(y)
    if values.dtype.kind in "US" and isinstance(y, list | tuple):  # NumPy turns the 1 in [1, "a"] into "1"
        for column in np.asarray(y, dtype=object).reshape(len(values), -1).T:
            _distinct(column)
    return _plain(values)


def _plain(values: np.ndarray) -> np.ndarray:
    """Turn objects that are all numbers into numbers."""
    if values.dtype == object and all(issubclass(kind, Number | np.bool_) for kind in set(map(type, values.flat))):
        return np.array(values.tolist())
    return values.astype(values.dtype.newbyteorder("="), copy=False) if values.dtype.kind != "T" else values


def as_numbers(y: Any, rows: int, kind: Kind, name: str = "y") -> Array:
    """Return a float64 copy of finite numbers, as `kind`."""
    values = as_targets(y, rows, name)
    matrix = intake.as_matrix(values if values.ndim == 2 else values[:, None], name)
    with kind_of(matrix).active():
        numbers = ops.as_float64(vetting.checked(kind.adopt(matrix), name, copy=True)[0])
    return numbers if values.ndim == 2 else numbers[:, 0]


def as_sample_weight(weights: Any, rows: int, kind: Kind) -> Array:
    numbers = as_numbers(
        np.full(rows, weights) if isinstance(weights, Number) else weights, rows, kind, "sample_weight"
    )
    if numbers.ndim != 1 or not kind.xp.all(numbers >= 0):
        raise ValueError(
            "sample_weight must be a vector of weights of 0 or more. Negative values have no meaning as votes."
        )
    return numbers


def _distinct(labels: np.ndarray) -> list[Any]:
    distinct = set(labels.tolist())
    for label in distinct:
        if label is None or type(label).__name__ == "NAType" or label != label:
            raise ValueError(f"y has a missing label ({label!r}). Drop the rows without labels.")
    try:
        return sorted(distinct)
    except TypeError:
        types = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y holds labels that cannot be ordered, of types {types}. Use one type."
        ) from None


def is_numeric(labels: Array) -> bool:
    return not isinstance(labels, np.ndarray) or labels.dtype.kind in "biuf"


def _encode(labels: Array) -> tuple[np.ndarray, Array]:
    """Return the sorted classes on the host, and each label's place among them."""
    if isinstance(labels, np.ndarray) and labels.dtype == object:
        distinct = _distinct(labels)
        places = {label: place for place, label in enumerate(distinct)}
        return _plain(np.fromiter(distinct, object)), np.fromiter(
            map(places.__getitem__, labels), np.int64, len(labels)
        )
    xp = namespace(labels)
    if isinstance(labels, np.ndarray):  # quicker than the sort of indices behind unique_inverse
        classes = np.unique(labels)
        codes = np.searchsorted(classes, labels)
    else:
        classes, codes = xp.unique_inverse(labels)
    check_classes(classes := to_host(classes))
    return classes, xp.astype(codes, xp.int64, copy=False)


def check_classes(classes: np.ndarray) -> None:
    if classes.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold class labels.")
    if classes.dtype.kind in "fmM" and not np.isfinite(classes).all():
        raise ValueError("y contains NaN or infinity, a missing label. Drop the rows without labels.")
    if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
        example = classes[classes != np.rint(classes)][0]
        raise ValueError(f"Unknown label type: continuous. y holds {example}; classes must be whole numbers or words.")


class Labels(NamedTuple):
    """One output's labels. A row's *code* is its class's number in order of arrival, so new classes change no code."""

    #: The sorted classes, their sizes, and the place among them of each code. All are on the host.
    classes: np.ndarray
    sizes: np.ndarray
    places: np.ndarray
    codes: Column

    @classmethod
    def of(cls, labels: Array, kind: Kind) -> Self:
        classes, codes = _encode(kind.adopt(labels) if is_numeric(labels) else labels)
        codes = kind.adopt(codes)
        return cls(classes, to_host(ops.tally(codes, len(classes))), np.arange(len(classes)), Column(codes))

    def with_classes(self, more: np.ndarray) -> "Labels":
        families = [
            {"U": "O", "T": "O"}.get(side.dtype.kind, "f" if is_numeric(side) else side.dtype.kind)
            for side in (more, self.classes)
        ]
        if families[0] != families[1]:
            raise ValueError(
                f"y holds labels of type {more.dtype}, but the classes so far are of type {self.classes.dtype}."
            )
        if (self.classes[np.searchsorted(self.classes, more).clip(max=len(self.classes) - 1)] == more).all():
            return self
        classes, places = _encode(np.concatenate([self.classes, more]))
        old, sizes = places[: len(self.classes)], np.zeros(len(classes), np.int64)
        sizes[old] = self.sizes
        return Labels(classes, sizes, np.concatenate([old[self.places], np.setdiff1d(places, old)]), self.codes)

    def grown(self, labels: Array, kind: Kind) -> "Labels":
        new = Labels.of(labels, kind)
        merged = self.with_classes(new.classes)
        places, sizes, codes = (
            np.searchsorted(merged.classes, new.classes),
            merged.sizes.copy(),
            np.empty_like(merged.places),
        )
        sizes[places] += new.sizes
        codes[merged.places] = np.arange(len(codes))
        return merged._replace(
            sizes=sizes, codes=self.codes.grown(ops.take(kind.adopt(codes[places]), new.codes.whole))
        )

    def at(self, ids: Array) -> Array:
        """Return the places among `classes` of some rows' labels."""
        codes = self.codes.at(ids)
        return ops.take(kind_of(codes).adopt(self.places), codes)

    def weights(self, wanted: Any) -> np.ndarray | None:
        """Return a weight for each class, for the ``class_weight`` parameter."""
        if wanted is None:
            return None
        if isinstance(wanted, str) and wanted == "balanced":
            return self.sizes.sum() / (np.count_nonzero(self.sizes) * np.maximum(self.sizes, 1))
        if not isinstance(wanted, Mapping):
            raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {wanted!r}.")
        weights = np.array([wanted.get(label, 1) for label in self.classes.tolist()], dtype=np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must hold finite weights of 0 or more; got {wanted!r}.")
        return weights

    def check_named(self, wanted: Any) -> None:
        """A fold may lack a class that `wanted` names, but lacking one and having an unnamed one looks like a slip."""
        if isinstance(wanted, Mapping):
            labels = self.classes.tolist()
            if (unknown := set(wanted) - set(labels)) and set(labels) - set(wanted):
                raise ValueError(f"class_weight names {list(unknown)[:10]}, which y lacks. Its classes: {labels[:10]}.")
