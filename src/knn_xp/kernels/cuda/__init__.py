"""The inner loops in Triton, for CUDA tensors. Each function has a twin of the same name in `portable`.

The number of features is compiled in. No count of rows or queries is, so a new one compiles nothing.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
from triton import cdiv, next_power_of_2

from ...arrays import Kind
from ...metrics import Embedded, Metric
from .. import bounds
from ..bounds import Codes, Frame
from ..protocol import Leaders, Survivors
from . import encoding, keys, marks
from . import rows as reading

NAME = "triton"
GROUP = SMALLEST_GROUP = encoding.GROUP.value
TILE_BYTES = (0, 20)
#: The queries in a tile, for a few of them and for many.
_NARROW, _WIDE = 16, 128
#: The programs that keep a large GPU busy.
_PROGRAMS = 1056
#: Only the keys must do without fused multiply-add.
_FUSED = {"enable_fp_fusion": True}


def precisions(kind: Kind, features: int) -> tuple[str, ...]:
    # With few features the products are not the cost, and float16 leaves fewer survivors.
    return ("int8", "float16") if features > 64 else ("float16",)


def is_ready(screening: bool) -> bool:
    return True


def _keys(metric: Metric, queries: Any, rows: Any, shape: tuple[int, ...], *listed: Any) -> Any:
    out = torch.empty(shape, dtype=torch.float64, device=rows.device)
    per_program, columns = reading.shape(rows.shape[1], 8)  # chunks fold within a thread, which costs least
    ids = [side.to(torch.int64).contiguous() for side in listed] or [out.view(torch.int64)]
    keys.pair_keys[(cdiv(out.numel(), per_program),)](
        *map(reading.readable, (queries, rows)),
        *reading.vectors(metric, out),
        *(ids[0], ids[-1], out, out.numel(), max(1, shape[-1]), len(listed)),
        *(
            metric.family,
            rows.shape[1],
            per_program,
            columns,
            reading.form(metric, queries),
            reading.form(metric, rows),
        ),
        enable_fp_fusion=False,
    )
    return out


def pair_keys(metric: Metric, queries: Any, rows: Any, query_ids: Any, row_ids: Any, scratch: int) -> Any:
    return _keys(metric, queries, rows, row_ids.shape, query_ids, row_ids)


def table_keys(metric: Metric, queries: Any, rows: Any, ids: Any, scratch: int) -> Any:
    return _keys(metric, queries, rows, ids.shape, ids)


def block_keys(metric: Metric, queries: Any, rows: Any, scratch: int) -> Any:
    return _keys(metric, queries, rows, (len(queries), len(rows)))


def blank_codes(precision: str, ids: Any, features: int) -> Codes:
    """A code takes 32, 64 or a multiple of 128 bytes, as tensor cores like."""
    dtype, groups = getattr(torch, precision), cdiv(len(ids), GROUP)
    size = features * dtype.itemsize
    pitch = (max(32, next_power_of_2(size)) if size <= 128 else cdiv(size, 128) * 128) // dtype.itemsize
    values = torch.empty((groups * GROUP, pitch), dtype=dtype, device=ids.device)
    scales, norms, errors = values.new_empty((3, groups * GROUP), dtype=torch.float32)
    return Codes(precision, ids, values, scales, norms, errors, values.new_zeros((2, groups), dtype=torch.int32))


def _arrays(codes: Codes) -> tuple[Any, ...]:
    return codes.values, codes.scales, codes.norms, codes.errors


def encode(metric: Embedded, frame: Frame, rows: Any, codes: Codes, span: slice, scratch: int) -> None:
    features, stop = rows.shape[1], len(codes.norms) if span.stop == codes.size else span.stop
    rounding, (per_program, columns) = bounds.rounding(codes.precision, features), reading.shape(features, 2)
    encoding.encode[(cdiv(stop - span.start, per_program),)](
        *(reading.readable(rows), *reading.vectors(metric, frame.gain), frame.centre, frame.gain),
        *(codes.ids, *_arrays(codes), codes.worst, span.start, stop, codes.size, codes.worst.shape[1]),
        # These become float32. Past its range they mean that no row has a code.
        *(min(frame.unit * frame.unit, 2.0**100), min(frame.floor, 2.0**100)),
        *(rounding.grow, rounding.spill, rounding.delta),
        *(metric.family, features, codes.values.shape[1], per_program, columns, reading.form(metric, rows)),
        **_FUSED,
    )


def _slim(codes: Codes) -> tuple[int, int]:
    """Return the pitch of the codes, and the columns that a kernel without tensor cores takes at a time."""
    return codes.values.shape[1], min(64, codes.values.shape[1])


def near(queries: Codes, rows: Codes, radius: Any) -> Any:
    out, groups = torch.empty((queries.size, rows.size), dtype=torch.uint8, device=radius.device), rows.worst.shape[1]
    sides = _arrays(queries), _arrays(rows)
    radius = radius.float().contiguous()
    marks.near[(queries.size * groups,)](*sides, radius, out, rows.size, groups, *_slim(rows), **_FUSED)
    return out.view(torch.bool)


class Tile(NamedTuple):
    """The two least marks of some queries in each group of a span of codes, as groups x queries."""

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
        marks.rescan[(count,)](*sides, radius, tuple(held), reopened, size, room, most, *_slim(self.codes), **_FUSED)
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


def screen(queries: Codes, rows: Codes, span: slice, group: int, k: int) -> Tile:
    count, groups, values = queries.size, (span.stop - span.start) // GROUP, rows.values
    height, pitch = _NARROW if count <= 2 * _NARROW else _WIDE, values.shape[1]
    # Runs are short enough to keep the GPU busy, and to hold few of a query's neighbours each.
    run = max(1, min(64, groups * cdiv(count, height) // _PROGRAMS, groups // (8 * k)))
    firsts, seconds = torch.empty((2, groups, cdiv(count, 16) * 16), dtype=torch.int32, device=values.device)
    runs = torch.empty((count, cdiv(groups, run)), dtype=torch.int64, device=values.device)
    depth, stages = screen_shape(pitch, values.element_size(), _shared_memory(values.device))
    arguments = (_arrays(queries), _arrays(rows), firsts, seconds, runs, count, span.start // GROUP, groups, run)
    options = {"num_stages": stages, **_FUSED}
    if (variant := (values.device, values.dtype, pitch)) not in _compiled:  # an empty grid only compiles
        marks.least_marks[(0,)](*arguments, pitch, depth, _NARROW + _WIDE - height, **options)
        _compiled.add(variant)
    marks.least_marks[(cdiv(count, height) * runs.shape[1],)](*arguments, pitch, depth, height, **options)
    return Tile(queries, rows, span.start // GROUP, firsts, seconds, runs)
