"""Save and load indexes, estimators and scalers. The manual's page on the file format describes what is written."""

import os
import struct
import zipfile
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import Any

from ..arrays import HOST, kind_of
from ..arrays.kinds import library_of
from ..search import Index
from . import container, indexes
from .container import DamagedError
from .values import Reader, Writer

#: What the standard library and NumPy raise on bytes that make no sense.
_NONSENSE = (
    *(zipfile.BadZipFile, struct.error, EOFError, SyntaxError, TokenError, NotImplementedError, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)


def _models() -> Any:
    return import_module(".models", __name__)  # it brings scikit-learn, which an index does without


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write an index, an estimator or a scaler to one file, without pickle.

    Any file at `path` is replaced in one step, and stays whole if saving fails. What cannot be stored, such as a
    callable, is refused before anything is written.
    """

    def other(value: Any, where: str) -> Any:
        if isinstance(value, Index):
            with value._kind.active():
                return {"index": indexes.encode(value, writer, where)}
        if (encoded := _models().encode(value, writer, where)) is None:
            what = "a callable" if callable(value) else f"of type {type(value).__name__}"
            if value is obj:
                raise TypeError(f"save(obj, path) takes an Index, or an estimator or scaler of knn_xp; obj is {what}.")
            raise TypeError(
                f"{where} is {what}, which cannot be saved, as loading runs no code. Change it, or use pickle."
            )
        return encoded

    writer = Writer(other)
    content = other(obj, type(obj).__name__)
    container.write(path, content, writer.arrays)


def load(path: str | os.PathLike[str], like: Any = None, mmap: bool = False) -> Any:
    """Open a file that `save` wrote.

    Parameters
    ----------
    like : array or None
        The loaded object takes this array's library and device. None means NumPy.
    mmap : bool
        Map large arrays instead of reading them, so that opening takes no time. Their sizes are checked but not their
        checksums, and the file must not be changed in place while it is in use.
    """
    if like is not None and library_of(like) is None:
        raise TypeError(f"like must be a NumPy, torch or CuPy array, or None; got {type(like).__name__}.")
    kind, file = HOST if like is None else kind_of(like), Path(path)

    def other(name: str, body: Any) -> Any:
        return (
            indexes.decode(body, reader, kind, mmap) if name == "index" else _models().decode(name, body, reader, kind)
        )

    try:
        content, arrays = container.read(file, mmap)
        reader = Reader(arrays, other)
        ((name, body),) = content.items()
        return other(name, body)
    except DamagedError as error:
        raise ValueError(f"Cannot load {file}: {error}.") from None
    except (*_NONSENSE, OSError) as error:
        if isinstance(error, OSError) and error.errno != 22:  # a seek to a false offset is an invalid argument
            raise
        raise ValueError(
            f"Cannot load {file}: it is cut short, damaged, or not a file from knn_xp.save ({error})."
        ) from error
