"""Operations that the Array API standard lacks. Each takes a library's shortcut, or else uses standard calls."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .kinds import BFLOAT16, Array, Kind, library_of, namespace
from .sparse import SparseRows


def as_float64(x: Array) -> Array:
    """Convert to float64, exactly wherever float64 holds the value. Returns `x` itself if it is float64 already."""
    library, xp = library_of(x), namespace(x)
    if library == "sparse":
        x = x.to_dense()
    elif library == "numpy" and x.dtype.kind == "V":
        x = (x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif library == "cupy" and x.dtype == np.float32:  # CuPy's conversion flushes subnormals to zero
        bits = x.view(np.int32)
        tiny = (bits & 0x7FFFFF) * xp.where(bits < 0, -(2.0**-149), 2.0**-149)
        return xp.where((bits & 0x7F800000) == 0, tiny, x.astype(np.float64))
    return xp.astype(x, xp.float64, copy=False)


def detached(x: Array) -> Array:
    return x.detach() if library_of(x) == "torch" else x


def float_bits(x: Array) -> int:
    """Return the width of a floating dtype, and 0 for any other."""
    if isinstance(x.dtype, np.dtype):
        return 8 * x.dtype.itemsize if x.dtype.kind == "f" or x.dtype == BFLOAT16 else 0
    xp = namespace(x)
    return xp.finfo(x.dtype).bits if xp.isdtype(x.dtype, "real floating") else 0


def fits_float32(x: Array) -> bool:
    return itemsize(x) <= 2 or float_bits(x) == 32


def itemsize(x: Array) -> int:
    return 8 if library_of(x) == "array_api_strict" else x.dtype.itemsize


def width(rows: Array) -> int:
    """Return the features of a row, or for sparse rows as many as would cost the same."""
    return rows.width if isinstance(rows, SparseRows) else int(rows.shape[1])


def arange(count: int, like: Array) -> Array:
    xp = namespace(like)
    return xp.arange(count, dtype=xp.int64, device=like.device)


def scattered(total: int, count: int, like: Array) -> Array:
    """Return `count` of ``range(total)``, in steps of the golden ratio, so that any prefix samples it evenly."""
    step = int(total * 0.6180339887) | 1
    while math.gcd(step, total) != 1:
        step += 2
    multiples = arange(count, like) * step
    return multiples - multiples // total * total


def empty(shape: tuple[int, ...], dtype: Any, like: Array) -> Array:
    return namespace(like).empty(shape, dtype=dtype, device=like.device)


def full(shape: tuple[int, ...], value: float, dtype: Any, like: Array) -> Array:
    return namespace(like).full(shape, value, dtype=dtype, device=like.device)


def take(x: Array, indices: Array) -> Array:
    """Index the first axis of `x` with an array of any shape, whose entries are not negative."""
    library = library_of(x)
    if library == "numpy":
        return x.take(indices, axis=0) if x.flags.c_contiguous else x[indices]  # take would first copy all of x
    if library == "torch" and str(x.dtype) in ("torch.uint16", "torch.uint32", "torch.uint64"):
        return x.view(getattr(namespace(x), str(x.dtype)[7:]))[indices].view(x.dtype)  # few kernels take these types
    if library != "array_api_strict":
        return x[indices]
    xp = namespace(x)
    return xp.reshape(xp.take(x, xp.reshape(indices, (-1,)), axis=0), (*indices.shape, *x.shape[1:]))


def take_along(x: Array, columns: Array) -> Array:
    """Return ``x[i, columns[i, j]]`` for each i and j."""
    library = library_of(x)
    if library == "numpy" and x.flags.c_contiguous and x.size:
        return x.take(columns + np.arange(0, x.size, x.shape[1])[:, None] if len(x) != 1 else columns)
    return x.gather(1, columns) if library == "torch" else namespace(x).take_along_axis(x, columns, axis=1)


def take_columns(x: Array, columns: Array) -> Array:
    return x[:, columns] if library_of(x) in ("torch", "cupy") else namespace(x).take(x, columns, axis=1)


def put(x: Array, indices: Array, values: Array) -> Array:
    """Return `x`, possibly changed in place, with `values` at the ascending `indices` of its first axis."""
    if library_of(x) != "array_api_strict":
        x[indices] = values
        return x
    if not indices.shape[0]:
        return x
    xp, every = namespace(x), arange(x.shape[0], x)
    source = xp.clip(xp.searchsorted(indices, every), max=indices.shape[0] - 1)
    chosen = xp.reshape(take(indices, source) == every, (-1,) + (1,) * (x.ndim - 1))
    return xp.where(chosen, take(values, source), x)


def stack_rows(blocks: Sequence[Array]) -> Array:
    """Join blocks of rows without changing any value: in their dtype if they share one, and else in a float."""
    if isinstance(blocks[0], SparseRows):
        return SparseRows.stack(blocks)
    if len({str(block.dtype) for block in blocks}) > 1:
        xp, narrow = namespace(blocks[0]), all(map(fits_float32, blocks))
        blocks = [xp.astype(as_float64(block), xp.float32 if narrow else xp.float64, copy=False) for block in blocks]
    return contiguous(namespace(blocks[0]).concat(list(blocks)))


def flat(x: Array) -> Array:
    return namespace(x).reshape(x, (-1,))


def where_true(mask: Array) -> Array:
    """Return the ascending positions of the true entries of the flattened `mask`."""
    return namespace(mask).nonzero(flat(mask))[0]


def least(x: Array, k: int) -> Array:
    """Return the k least entries of each row, in any order."""
    library = library_of(x)
    if library == "torch":
        return x.topk(k, dim=1, largest=False, sorted=False).values
    if library == "array_api_strict":
        return namespace(x).sort(x, axis=1)[:, :k]
    x = x.copy()
    x.partition(k - 1, axis=1)
    return x[:, :k]


def least_columns(x: Array, k: int) -> Array:
    """Return the columns of the k least entries of each row, in any order. Ties are broken arbitrarily."""
    library = library_of(x)
    if library == "torch":
        return x.topk(k, dim=1, largest=False, sorted=False).indices
    if library == "array_api_strict":
        return namespace(x).argsort(x, axis=1)[:, :k]
    return x.argpartition(k - 1, axis=1)[:, :k]


def halves(x: Array) -> Array:
    """Return an order of each row's columns that puts its middle value in the middle, and no greater one before it."""
    if library_of(x) == "numpy":
        return x.argpartition(x.shape[1] // 2, axis=1)
    return namespace(x).argsort(x, axis=1, stable=False)


def tally(values: Array, count: int) -> Array:
    """Count how often each of ``range(count)`` is among `values`."""
    xp = namespace(values)
    if library_of(values) == "array_api_strict" or not values.shape[0]:
        edges = xp.searchsorted(xp.sort(values), arange(count + 1, values))
        return edges[1:] - edges[:-1]
    return xp.bincount(values, minlength=count)


def on_numpy(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply `function`, through NumPy for a CPU tensor: torch rounds roots and powers otherwise there."""
    if library_of(x) == "torch" and x.is_cpu:
        return namespace(x).from_numpy(function(x.numpy()))
    return function(x)


def sqrt(x: Array) -> Array:
    """Return correctly rounded square roots."""
    return on_numpy(lambda values: namespace(values).sqrt(values), x)


def is_nonzero(x: Array) -> Array:
    return x if x.dtype == namespace(x).bool else as_float64(x) != 0


def contiguous(x: Array) -> Array:
    """Return `x` in C order, without a copy if it is so already."""
    library = library_of(x)
    if library == "array_api_strict":
        return x
    return x.contiguous() if library == "torch" else x.astype(x.dtype, order="C", copy=False)


def column_major(x: Array) -> Array:
    """Return a matrix with the same values, whose columns are contiguous. NumPy loops fastest over long axes."""
    return np.asfortranarray(x) if library_of(x) == "numpy" else x


def squared_lengths(rows: Array) -> Array:
    """Return the sum of the squares of each row, added in any order."""
    library = library_of(rows)
    if library == "torch":
        return rows.norm(dim=1).square()
    return np.vecdot(rows, rows) if library == "numpy" else namespace(rows).sum(rows * rows, axis=1)


def has_half_products(kind: Kind) -> bool:
    """Whether `product` is fastest in float16. CuPy rounds such products to float16, by steps it does not document."""
    return kind.library == "torch" and kind.is_gpu


def product(a: Array, b: Array) -> Array:
    """Return ``a @ b.T`` in the operands' precision, but at least float32, whatever the TF32 and autocast settings.

    Those settings are process-wide, so they are read and never written: under a reduced one, float64 stands in.
    """
    library = library_of(a)
    if library == "torch":
        import torch

        backend = torch.backends.cuda if a.is_cuda else torch.backends.mkldnn
        with torch.autocast(a.device.type, enabled=False):
            if a.dtype == torch.float16:
                if a.is_cuda and not backend.matmul.allow_fp16_accumulation:
                    return torch.mm(a, b.T, out_dtype=torch.float32)
                a, b = a.float(), b.float()
            if backend.matmul.fp32_precision in ("none", "ieee"):
                return a @ b.T
            return (a.double() @ b.double().T).to(a.dtype)
    if library == "cupy" and os.environ.get("CUPY_TF32", "0") != "0":
        return (a.astype(np.float64) @ b.astype(np.float64).T).astype(a.dtype)
    return a @ b.T
