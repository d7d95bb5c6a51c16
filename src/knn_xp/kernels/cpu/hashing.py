"""Find each row's first few copies in one pass, with a hash table."""

import numpy as np

from .bench import whole_vectors
from .compiler import kernel
from .masks import at_most
from .rows import Rows, describe, prefetch_row, read_row, rows_ahead
from .simd import LANES, fma, load, magnitude, splat, total

#: The table has up to 2 to this power places, so that it stays in the cache. Rows that find no place are all kept.
_BITS = 17


@kernel
def _first_copies(rows: Rows, ids: np.ndarray, k: int, room: np.ndarray, marks: np.ndarray, table: np.ndarray) -> int:
    """The table holds a row's id and its count so far. `room` holds irregular weights, and then two rows."""
    width, kept, mask, ahead = len(room) // 3, 0, np.uint64(len(table) - 1), rows_ahead(rows)
    for at in range(len(ids)):
        row = ids[at]
        prefetch_row(rows, ids[min(at + ahead, len(ids) - 1)])
        read_row(rows, row, room, width)
        sums = splat(0.0, LANES)
        for column in range(0, width, LANES):
            sums = fma(load(room, column, LANES), load(room, width + column, LANES), sums)
        mark, is_wanted = total(sums), True
        start = np.float64(mark).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
        for step in range(4):
            place = start + np.uint64(step) & mask
            if not table[place, 1]:
                marks[place], table[place, 0], table[place, 1] = mark, row, 1
                break
            if marks[place] == mark:
                read_row(rows, np.intp(table[place, 0]), room, 2 * width)
                same = 0xFFFF
                for column in range(width, 2 * width, LANES):
                    same &= at_most(magnitude(load(room, column, LANES) - load(room, width + column, LANES)), 0.0)
                if same == 0xFFFF:
                    table[place, 1] += 1
                    is_wanted = table[place, 1] <= k
                    break
        ids[kept] = row
        kept += is_wanted
    return kept


def first_copies(rows: np.ndarray, ids: np.ndarray, k: int) -> np.ndarray:
    """Return `ids`, which is overwritten, without most of those that follow k copies of their row."""
    size, width = 1 << min(_BITS, len(ids).bit_length()), whole_vectors(rows.shape[1])
    room = np.cos(np.arange(1.0, 3 * width + 1))
    return ids[: _first_copies(describe(rows), ids, k, room, np.empty(size), np.zeros((size, 2), np.int32))].copy()
