"""The inner loops in Triton, for CUDA tensors. Each function has a twin of the same name in `portable`.

The number of features is compiled in. No count of rows or queries is, so a new one compiles nothing.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import torch
from triton import cdiv, next_power_of_2

from ...arrays import Kind
from ...metrics import Metric, Spatial
from ...threads import spans
from .. import FAMILIES, bounds, portable
from ..bounds import Codes, Frame
from ..portable import boxes_at, build_tree, sort_pairs, tree_near
from ..protocol import Leaders, Survivors
from . import encoding, gaps, keys, marks
from . import rows as reading
from .trees import tree_nearest

__all__ = ["boxes_at", "build_tree", "sort_pairs", "tree_near", "tree_nearest"]
NAME = "triton"
GROUP = SMALLEST_GROUP = encoding.GROUP.value
TILE_BYTES = (0, 20)
#: The queries in a tile, for a few of them and for many.
_NARROW, _WIDE = 16, 128
#: The programs that keep a large GPU busy.
_PROGRAMS = 1056
#: Only the keys must do without fused multiply-add.
_FUSED = {"enable_fp_fusion": True}


def precisions(kind: Kind, metric: Spatial, features: int) -> tuple[str, ...]:
    if metric.power != 2:
        return ("float32",)
    # With few features the products are not the cost, and float16 leaves fewer survivors.
    return ("int8", "float16") if features > 64 else ("float16",)


def pair_keys(metric: Metric, queries: Any, rows: Any, query_ids: Any, row_ids: Any, scratch: int) -> Any:
    if metric.family not in FAMILIES[NAME]:
        return portable.pair_keys(metric, queries, rows, query_ids, row_ids, scratch)
    return keys.launch(metric, queries, rows, row_ids.shape, query_ids, row_ids)


def table_keys(metric: Metric, queries: Any, rows: Any, ids: Any, scratch: int) -> Any:
    if metric.family not in FAMILIES[NAME]:
        return portable.table_keys(metric, queries, rows, ids, scratch)
    return keys.launch(metric, queries, rows, ids.shape, ids)


def block_keys(metric: Metric, queries: Any, rows: Any, scratch: int) -> Any:
    if metric.family not in FAMILIES[NAME]:
        return portable.block_keys(metric, queries, rows, scratch)
    return keys.launch(metric, queries, rows, (len(queries), len(rows)))


def blank_codes(precision: str, ids: Any, features: int) -> Codes:
    """A code for products takes 32, 64 or a multiple of 128 bytes, as tensor cores like."""
    dtype, groups = getattr(torch, precision), cdiv(len(ids), GROUP)
    size = features * dtype.itemsize
    pitch = (max(32, next_power_of_2(size)) if size <= 128 else cdiv(size, 128) * 128) // dtype.itemsize
    values = ids.new_empty((groups * GROUP, features if precision == "float32" else pitch), dtype=dtype)
    scales, norms, errors = values.new_empty((3, groups * GROUP), dtype=torch.float32)
    return Codes(precision, ids, values, scales, norms, errors, values.new_zeros((2, groups), dtype=torch.int32))


def _arrays(codes: Codes) -> tuple[Any, ...]:
    return codes.values, codes.scales, codes.norms, codes.errors


def encode(metric: Spatial, frame: Frame, rows: Any, codes: Codes, span: slice, scratch: int) -> None:
    features, stop = rows.shape[1], len(codes.norms) if span.stop == codes.size else span.stop
    rounding, (height, columns) = bounds.rounding(codes.precision, features, metric.power), reading.shape(features, 2)
    numbers = frame.gain  # a number in a launch becomes float32, so those that need more go in an array
    if metric.family in ("cosine", "inner_product"):
        numbers = frame.gain.new_full((2,), frame.unit)
        numbers[1:].fill_(metric.parameter)
    encoding.encode[(cdiv(stop - span.start, height),)](
        *(reading.readable(rows), reading.vectors(metric, frame.gain), (frame.centre, frame.gain, numbers)),
        *(codes.ids, *_arrays(codes), codes.worst, span.start, stop, codes.size, codes.worst.shape[1]),
        *(min(frame.floor, 2.0**100), rounding.grow, rounding.spill, rounding.delta),
        *(metric.family, features, codes.values.shape[1], height, columns, reading.form(metric, rows)),
        **_FUSED,
    )


def _slim(metric: Spatial, codes: Codes) -> tuple[str, int, int]:
    """Return the sum, the pitch, and the columns at a time, for the kernels that do without tensor cores."""
    return "products" if metric.power == 2 else metric.family, codes.values.shape[1], min(64, codes.values.shape[1])


def near(metric: Spatial, queries: Codes, rows: Codes, radius: Any, room: int) -> Iterator[tuple[Any, Any]]:
    count, size, groups, radius = queries.size, rows.size, rows.worst.shape[1], radius.float().contiguous()
    width = max(1, min(size, room // (128 * count)))
    held = Survivors(radius.new_zeros(count, dtype=torch.int32), *radius.new_empty((2, count, cdiv(width, 4) * 4)))
    held = held._replace(positions=held.positions.view(torch.int32))
    for span in spans(groups * GROUP, max(1, room // (32 * count)) * GROUP):
        screen(metric, queries, rows, span, GROUP, 1).collect(radius, held, 0)
    full = held.counts > held.positions.shape[1]
    filled = torch.arange(held.positions.shape[1], device=radius.device) < held.counts.masked_fill(full, 0)[:, None]
    yield filled.nonzero()[:, 0], held.positions[filled].long()
    for chosen in full.nonzero()[:, 0].split(max(1, room // (128 * size))):
        out, sides = chosen.new_empty((len(chosen), size), dtype=torch.uint8), (_arrays(queries), _arrays(rows))
        marks.near[(len(chosen) * groups,)](*sides, radius, chosen, out, size, groups, *_slim(metric, rows), **_FUSED)
        places, positions = out.nonzero(as_tuple=True)
        yield chosen[places], positions


class Tile(NamedTuple):
    """The two least marks of some queries in each group of a span of codes, as groups x queries."""

    metric: Spatial
    queries: Codes
    codes: Codes
    first_group: int
    firsts: Any
    seconds: Any
    #: For each query and each run of groups, the least mark above its row's position.
    runs: Any

    def leaders(self, k: int) -> Leaders:
        best = self.runs if self.runs.shape[1] <= k else self.runs.topk(k, largest=False, sorted=False).values
        return Leaders(best & 0xFFFFFFFF)

    def collect(self, radius: Any, held: Survivors, scratch: int) -> Survivors:
        count, groups, room, size = self.queries.size, len(self.firsts), held.positions.shape[1], self.codes.size
        most = min(groups, room, room // 8 + groups // 64)  # past this, a wider screen costs less
        reopened = torch.zeros_like(held.counts), held.counts.new_empty((count, most))
        sides, radius = (_arrays(self.queries), _arrays(self.codes)), radius.float().contiguous()
        height = reading.VALUES // 16
        marks.collect[(cdiv(groups, height) * cdiv(count, 16),)](
            *(*sides, self.codes.worst, self.firsts, self.seconds, radius, tuple(held), reopened),
            *(count, size, self.first_group, groups, self.codes.worst.shape[1], room, most, height, 16),
            **_FUSED,
        )
        slim = _slim(self.metric, self.codes)
        marks.rescan[(count,)](*sides, radius, tuple(held), reopened, size, room, most, *slim, **_FUSED)
        return held


def screen_shape(pitch: int, itemsize: int, shared_memory: int) -> tuple[int, int]:
    """Return the columns in a step of the screen, and the steps in flight.

    Two programs should fit in `shared_memory` bytes, so that one's products overlap the other's marks.
    """
    whole = pitch * itemsize <= (256 if shared_memory > 1 << 17 else 128)
    step = pitch * itemsize if whole else 128
    fixed, each = (_WIDE * step, GROUP * step) if whole else (0, (_WIDE + GROUP) * step)
    return step // itemsize, 3 if 2 * (fixed + 3 * each + 2048) <= shared_memory else 2


@cache
def _shared_memory(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).shared_memory_per_block_optin if device.type == "cuda" else 0


_compiled: set[tuple[Any, ...]] = set()


def screen(metric: Spatial, queries: Codes, rows: Codes, span: slice, group: int, k: int) -> Tile:
    count, groups, values = queries.size, (span.stop - span.start) // GROUP, rows.values
    height, pitch = _NARROW if count <= 2 * _NARROW and metric.power == 2 else _WIDE, values.shape[1]
    # Runs are short enough to keep the GPU busy, and to hold few of a query's neighbours each.
    run = max(1, min(64, groups * cdiv(count, height) // _PROGRAMS, groups // (8 * k)))
    firsts, seconds = torch.empty((2, groups, cdiv(count, 16) * 16), dtype=torch.int32, device=values.device)
    runs = torch.empty((count, cdiv(groups, run)), dtype=torch.int64, device=values.device)
    depth, stages = screen_shape(pitch, values.element_size(), _shared_memory(values.device))
    arguments = (_arrays(queries), _arrays(rows), firsts, seconds, runs, count, span.start // GROUP, groups, run)
    tile, grid = (
        Tile(metric, queries, rows, span.start // GROUP, firsts, seconds, runs),
        (cdiv(count, height) * runs.shape[1],),
    )
    if metric.power != 2:
        gaps.least_gaps[grid](*arguments, metric.family, pitch, **_FUSED)
        return tile
    options = {"num_stages": stages, **_FUSED}
    if (variant := (values.device, values.dtype, pitch)) not in _compiled:  # an empty grid only compiles
        marks.least_marks[(0,)](*arguments, pitch, depth, _NARROW + _WIDE - height, **options)
        _compiled.add(variant)
    marks.least_marks[grid](*arguments, pitch, depth, height, **options)
    return tile
