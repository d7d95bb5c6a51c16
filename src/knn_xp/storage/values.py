"""Python values as JSON and arrays, and back. Only the types that are named here can be stored or made."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from inspect import signature
from typing import Any

import numpy as np

from ..arrays import HOST, Kind, to_host
from ..arrays.kinds import library_of
from ..arrays.sparse import is_scipy
from .container import Blocks

#: Types that are stored as text, with the functions to and from it.
_TEXTS: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
}
_SPLITTERS = (
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold", "TimeSeriesSplit", "LeaveOneOut"),
    *("LeavePOut", "LeaveOneGroupOut", "LeavePGroupsOut", "PredefinedSplit", "ShuffleSplit"),
    *("StratifiedShuffleSplit", "GroupShuffleSplit", "RepeatedKFold", "RepeatedStratifiedKFold"),
)


class Writer:
    """Anything but null, a boolean, a finite number, text or a list becomes an object with one key, its type."""

    def __init__(self, other: Callable[[Any, str], Any]) -> None:
        self.arrays: list[Blocks] = []
        self._other = other

    def blocks(self, blocks: Blocks) -> dict[str, Any]:
        self.arrays.append(blocks)
        return {"array": len(self.arrays) - 1}

    def fields(self, values: dict[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in values.items()}

    def encode(self, value: Any, where: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind in (list, tuple):
            items = [self.encode(item, where) for item in value]
            return items if kind is list else {"tuple": items}
        if kind is dict:
            return {
                "dict": [
                    [self.encode(name, where), self.encode(item, f"{where}[{name!r}]")] for name, item in value.items()
                ]
            }
        if kind is range:
            return {"range": [value.start, value.stop, value.step]}
        for name, (exact, to_text, _) in _TEXTS.items():
            if kind is exact:
                return {name: to_text(value)}
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.array([value]), where)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            return {"objects": [value.dtype.kind, list(value.shape), self.encode(value.ravel().tolist(), where)]}
        if is_scipy(value):
            matrix = value.tocsr()
            return {"csr": self.encode([matrix.data, matrix.indices, matrix.indptr, matrix.shape], where)}
        if library_of(value) or hasattr(value, "to_numpy"):
            array = to_host(value)
            return (
                self.encode(array, where)
                if array.dtype.kind == "O"
                else self.blocks(Blocks(array.shape, array.dtype, [np.atleast_1d(array)]))
            )
        if kind.__module__.startswith("sklearn.model_selection") and kind.__name__ in _SPLITTERS:
            known = vars(value) | getattr(value, "cvargs", {})
            return {
                "splitter": [
                    kind.__name__,
                    self.fields({name: known[name] for name in signature(kind).parameters}, where),
                ]
            }
        return self._other(value, where)


class Reader:
    def __init__(self, arrays: list[np.ndarray], other: Callable[[str, Any], Any]) -> None:
        self._arrays, self._other = arrays, other

    def fields(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) for name, value in values.items()}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((name, body),) = value.items()
        if name in _TEXTS:
            return _TEXTS[name][2](body)
        match name:
            case "array":
                return self._arrays[body]
            case "tuple":
                return tuple(self.decode(body))
            case "dict":
                return dict(self.decode(body))
            case "range":
                return range(*body)
            case "scalar":
                return self.decode(body)[0]
            case "objects":
                return np.fromiter(self.decode(body[2]), object).astype("T" if body[0] == "T" else "O").reshape(body[1])
            case "csr":
                from scipy.sparse import csr_array

                *parts, shape = self.decode(body)
                matrix = csr_array(tuple(np.array(part) for part in parts), shape)
                matrix.check_format(full_check=True)
                return matrix
            case "splitter" if body[0] in _SPLITTERS:
                from sklearn import model_selection

                return getattr(model_selection, body[0])(**self.fields(body[1]))
        return self._other(name, body)


def placed(value: Any, kind: Kind) -> Any:
    """Move numeric arrays, alone or in a list, to `kind`."""
    if isinstance(value, list):
        return [placed(item, kind) for item in value]
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return kind.adopt(value) if is_numeric and kind != HOST else value
