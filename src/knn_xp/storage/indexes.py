"""An `Index` in a file."""

from typing import Any

import numpy as np

from ..arrays import BFLOAT16, Kind, kind_of, ops, to_host, vetting
from ..arrays.kinds import SPARSE
from ..arrays.sparse import SparseRows, is_scipy
from ..search import stored
from ..search.index import Index
from ..search.parts import Part, Snapshot
from ..search.recipe import make_recipe
from .container import Blocks, DamagedError
from .values import Reader, Writer

#: From this many values, codes or a tree are worth their room in the file.
_LARGE = 1 << 22


def _made(index: Index, snapshot: Snapshot) -> dict[str, Any] | None:
    """Return codes or a tree for the live rows, if those are many, dense and in the host's memory."""
    (size, features), parts = (snapshot.size, index.shape[1]), snapshot.parts
    if size * features < _LARGE or any(kind_of(part.rows).library != "numpy" for part in parts) or index._device:
        return None
    if len(parts) > 1 or parts[0].size > size:
        if any(part.is_mapped for part in parts):
            return None
        snapshot = Snapshot((snapshot.joined(),), (size,), snapshot.issued)
    if (made := stored.export(snapshot.parts[0])) is None:
        index._searcher(snapshot, size, 10).prepare()
    return made or stored.export(snapshot.parts[0])


def encode(index: Index, writer: Writer, where: str) -> dict[str, Any]:
    if type(index) is not Index:
        raise TypeError(f"{where} holds a Dask array, which lives on its workers and cannot be saved. Save the array.")
    snapshot, recipe, features = index._snapshot, index._recipe, index.shape[1]
    metric, p, params = recipe.asked
    if params is None:
        raise TypeError(f"{where}.metric is a callable, which cannot be saved, as loading runs no code. Use pickle.")
    if index._kind.is_dense:
        dtype = ops.stack_rows([to_host(part.rows[:0, :]) for part in snapshot.parts]).dtype
        pieces = (to_host(rows) for rows, _ in snapshot.batches(max(1, _LARGE // features)))
        rows = writer.blocks(
            Blocks(
                (snapshot.size, features),
                dtype,
                (piece if piece.dtype == dtype else ops.as_float64(piece) for piece in pieces),
            )
        )
    else:
        rows = writer.encode(snapshot.joined().rows.to_scipy(), where)
    is_scaled = recipe.metric.weights is not None
    fields = {
        "ids": None if snapshot.size == snapshot.issued else snapshot.ids(),
        "issued": snapshot.issued,
        "columns": index._columns,
        "metric": metric,
        "p": p,
        "metric_params": params,
        "algorithm": recipe.algorithm,
        "leaf_size": recipe.leaf_size,
        "scale": [recipe.metric.centre, recipe.metric.weights] if is_scaled else None,
        "cache": _made(index, snapshot),
    }
    return {"rows": rows} | writer.fields(fields, where)


def decode(body: dict[str, Any], reader: Reader, kind: Kind, mmap: bool) -> Index:
    saved = reader.fields(body)
    rows, ids, issued = saved["rows"], saved["ids"], saved["issued"]
    if rows.ndim != 2 or not rows.shape[1] or not (rows.dtype.kind in "biuf" or rows.dtype == BFLOAT16):
        raise DamagedError("its rows are not a matrix of numbers")
    size, features = rows.shape
    if not (size == issued if ids is None else ids.shape == (size,) and ids.dtype == np.int64 and size <= issued):
        raise DamagedError("its ids do not fit its rows")
    recipe = make_recipe(
        saved["metric"], saved["algorithm"], saved["p"], saved["metric_params"], saved["leaf_size"], features
    )
    if saved["scale"] is not None:
        recipe = recipe._replace(
            metric=recipe.metric.scaled(*(np.array(side).reshape(features) for side in saved["scale"]))
        )
    if is_scipy(rows):
        if not kind.is_host:
            raise DamagedError(f"it holds sparse rows, which stay on the host, so like= cannot be {kind}")
        kind, rows = SPARSE, SparseRows.of(rows)
    elif rows.dtype == BFLOAT16 and kind.library not in ("numpy", "torch"):
        rows = ops.as_float64(rows).astype(np.float32)
    working = kind.working()
    with kind.active():
        first = 0 if ids is None or not size else int(ids[0])
        ids = None if ids is None else working.dense.adopt(ids)
        rows, is_mapped = working.adopt(rows), mmap and working.library == "numpy"
        part = Part(rows if is_mapped else vetting.packed(rows), first, ids, is_mapped=is_mapped)
    part.stored = saved["cache"] if working.library == "numpy" else None
    index = Index.__new__(Index)
    index._hold(Snapshot((part,), (size,), issued), kind, recipe, saved["columns"], None)
    return index
