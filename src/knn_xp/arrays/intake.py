"""Turn what users pass into matrices, or into an error that names the cause."""

from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from . import ops
from .kinds import BFLOAT16, Array, Kind, kind_of, library_of, namespace
from .sparse import SparseRows, is_scipy


def column_names(data: Any) -> list[str] | None:
    """Return a frame's column names if they are all text."""
    names = list(getattr(data, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def check_columns(data: Any, fitted: list[str] | None, name: str) -> None:
    """Refuse a frame whose columns are not the `fitted` ones, in their order."""
    names = None if fitted is None else column_names(data)
    if names is None or fitted is None or names == fitted:
        return
    unseen, missing = sorted(set(names) - set(fitted)), sorted(set(fitted) - set(names))
    # The first lines are those that scikit-learn's own checks, and programs written for it, look for.
    lines = ["The feature names should match those that were passed during fit."]
    for heading, some in (("unseen at fit time", unseen), ("seen at fit time, yet now missing", missing)):
        lines += [
            f"Feature names {heading}:",
            *(f"- {column}" for column in some[:5]),
            *["- ..."] * (len(some) > 5),
        ] * bool(some)
    if not (unseen or missing):
        moved = [new for new, old in zip(names, fitted, strict=False) if new != old]
        lines += [
            "Feature names must be in the same order as they were in fit.",
            f"Columns {moved[:10]} of {name} are out of order.",
        ]
    raise ValueError("\n".join([*lines, f"Select the columns in their fitted order, which starts {fitted[:10]}."]))


def as_matrix(data: Any, name: str) -> Array:
    """Return `data` as a real 2-D array, without a copy where it is one. Lists and frames become NumPy arrays."""
    if type(data) is np.ndarray and data.ndim == 2 and data.shape[1] and data.dtype.char in "fd":
        return data
    library = library_of(data)
    if library == "torch" and str(data.layout) != "torch.strided":
        raise TypeError(f"{name} is a sparse tensor. Pass a SciPy sparse matrix, or a dense tensor.")
    if is_scipy(data) or is_dask(data):
        x = data
    else:
        x = _host_array(data, name) if library in (None, "numpy") else ops.detached(data)
    if x.ndim != 2:
        raise ValueError(
            f"Expected a 2-D array of rows by features, but {name} has shape {tuple(x.shape)}. Reshape your data: "
            "reshape(-1, 1) for one feature, reshape(1, -1) for one row, reshape(len(x), -1) for images."
        )
    if _is_complex(x):
        raise ValueError(
            f"Complex data not supported: {name} has dtype {x.dtype}. Pass real and imaginary parts as features."
        )
    if not x.shape[1]:
        raise ValueError(f"{name} has 0 feature(s) (shape={tuple(x.shape)}) while a minimum of 1 is required.")
    return SparseRows.of(x) if is_scipy(x) else x


def is_dask(data: Any) -> bool:
    return type(data) is not np.ndarray and type(data).__module__.startswith("dask.array")


def as_rows(data: Any, name: str = "X") -> Array:
    """Like `as_matrix`, for data to learn from, which may not be empty."""
    x = as_matrix(data, name)
    if not x.shape[0]:
        raise ValueError(f"{name} has 0 rows (shape={tuple(x.shape)}) while a minimum of 1 is required.")
    return x


def as_queries(data: Any, name: str, home: Kind, features: int, owner: str) -> tuple[Array, Kind]:
    """Like `as_matrix`, for data that must match an `owner`'s rows. Also returns the kind that results take.

    Lists and frames have no device of their own, so they go wherever the rows are.
    """
    x = as_matrix(data, name)
    if x.shape[1] != features:
        raise ValueError(f"{name} has {x.shape[1]} features, but {owner} is expecting {features} features as input.")
    kind = kind_of(x)
    if (library_of(data) is not None or is_scipy(data)) and kind.place != home.place:
        raise ValueError(
            f"{name} is {kind}, but {owner} holds {home}. Move one to the other's device, for example with .to()."
        )
    return x, kind


def as_mask(mask: Any, size: int) -> Array:
    """Return a boolean vector with an entry for each of `size` ids."""
    flags = mask if library_of(mask) not in (None, "numpy") else np.asarray(mask)
    if flags.dtype != namespace(flags).bool or tuple(flags.shape) != (size,):
        raise ValueError(
            f"mask must hold a boolean for each of the {size} ids given out, removed ones included; "
            f"got {flags.dtype} in shape {tuple(flags.shape)}."
        )
    return flags


def _is_complex(x: Array) -> bool:
    if library_of(x) == "torch":
        return bool(x.is_complex())
    return x.dtype.kind == "c" if isinstance(x.dtype, np.dtype) else namespace(x).isdtype(x.dtype, "complex floating")


def _host_array(data: Any, name: str) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        raise ValueError(f"{name} has masked entries. Fill them in, or drop their rows.")
    try:
        x = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{name} must be rows of numbers, all of one length: {error}") from None
    if x.dtype.kind in "biufc" or x.dtype == BFLOAT16:
        return x.astype(np.float64) if x.dtype == np.longdouble else x
    return _from_objects(x, getattr(data, "columns", None), name) if x.ndim == 2 else x


def _from_objects(x: np.ndarray, names: Any, name: str) -> np.ndarray:
    """Convert a table of Python objects, as frames with mixed or nullable columns give. Text is never parsed."""
    numbers, faults = np.empty(x.shape), []
    for j, column in enumerate(x.T):
        others = {kind for kind in set(map(type, column)) if not _is_number(kind)}
        if others:
            row = next(i for i, value in enumerate(column) if type(value) in others)
            if isinstance(column[row], Collection) and not isinstance(column[row], str | bytes):
                raise TypeError(
                    f"The {name} argument must be a table, not of strings or containers but of numbers. "
                    f"Column {j if names is None else names[j]!r} holds a {type(column[row]).__name__} in row {row}."
                )
            faults.append(f"column {j if names is None else names[j]!r} holds {column[row]!r} in row {row}")
        else:
            numbers[:, j] = column
    if faults:
        raise ValueError(
            f"{name} must be numeric, without text or missing values (NaN), but {'; '.join(faults[:10])}. "
            "Encode, fill in or drop such columns."
        )
    return numbers


def _is_number(kind: type) -> bool:
    return (issubclass(kind, Real | np.bool_) and kind is not np.timedelta64) or kind.__name__ == "Decimal"


def is_read_only_map(data: Any) -> bool:
    """Whether `data` is a file mapped for reading. A read-only flag alone does not mean that values stay put."""
    return isinstance(data, np.memmap) and data.mode == "r"
