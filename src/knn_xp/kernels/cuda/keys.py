"""Float64 keys, with the very bits of `metrics`. Launch without fused multiply-add."""

from typing import Any

import torch
import triton
import triton.language as tl

from ...metrics import Metric
from ..protocol import NO_ROW
from . import rows as reading
from .rows import WEIGHTED, double, read, read_scaled, rescaling, vector

_NO_ROW = tl.constexpr(NO_ROW)


@triton.jit
def _terms(pair, columns, TERM: tl.constexpr, D: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    a_starts, b_starts, a_factors, b_factors, live, vectors = pair
    if TERM == "products":
        a = read_scaled(a_starts, live, columns, vectors, D, A) * a_factors[:, None]
        terms = a * (read_scaled(b_starts, live, columns, vectors, D, B) * b_factors[:, None])
    else:
        terms = read(a_starts, live, columns, D, A) - read(b_starts, live, columns, D, B)
        if WEIGHTED & A:
            terms *= vector(vectors[0], columns, D)
        terms = terms * terms if TERM == "squares" else tl.abs(terms)
        if WEIGHTED & A:
            terms *= vector(vectors[2], columns, D)
    return terms


@triton.jit
def _fold_chunks(
    pair,
    FIRST: tl.constexpr,
    STEP: tl.constexpr,
    TERM: tl.constexpr,
    D: tl.constexpr,
    C: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
):
    """Add the chunks of C terms that start at FIRST, FIRST + STEP and so on: the even ones to the odd ones."""
    if FIRST + STEP >= D:
        sums = _terms(pair, FIRST + tl.arange(0, C), TERM, D, A, B)
    else:
        sums = _fold_chunks(pair, FIRST, 2 * STEP, TERM, D, C, A, B)
        odd = _fold_chunks(pair, FIRST + STEP, 2 * STEP, TERM, D, C, A, B)
        sums = tl.maximum(sums, odd) if TERM == "largest" else sums + odd
    return sums


@triton.jit
def _fold_columns(terms):
    ROWS: tl.constexpr = terms.shape[0]
    WIDTH: tl.constexpr = terms.shape[1]
    if WIDTH == 1:
        sums = tl.reshape(terms, (ROWS,))
    else:
        sums = _fold_columns(tl.sum(tl.reshape(terms, (ROWS, 2, WIDTH // 2)), 1))
    return sums


@triton.jit
def _fold(pair, TERM: tl.constexpr, D: tl.constexpr, C: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    """The twin of `metrics.base.fold`."""
    terms = _fold_chunks(pair, 0, C, TERM, D, C, A, B)
    return tl.max(terms, 1) if TERM == "largest" else _fold_columns(terms)


@triton.jit(do_not_specialize=["pairs", "width", "listed"], do_not_specialize_on_alignment=["query_ids", "row_ids"])
def pair_keys(
    queries,
    rows,
    vectors,
    query_ids,
    row_ids,
    out,
    pairs: tl.int64,
    width: tl.int64,
    listed,
    FAMILY: tl.constexpr,
    D: tl.constexpr,
    R: tl.constexpr,
    C: tl.constexpr,
    A: tl.constexpr,
    B: tl.constexpr,
):
    """Pair p is query p // width and row p % width. With `listed` 1 the rows' ids are given, and with 2 both are."""
    places = tl.program_id(0).to(tl.int64) * R + tl.arange(0, R)
    inside = places < pairs
    if listed > 1:
        query = tl.load(query_ids + places, inside, 0)
    else:
        query = places // width
    if listed > 0:
        row = tl.load(row_ids + places, inside, 0)
    else:
        row = places % width
    live = inside & (row != _NO_ROW)
    a, b = queries + query * D, rows + row * D
    if FAMILY == "cosine":
        a_factors, b_factors = rescaling(a, live, vectors, D, C, A), rescaling(b, live, vectors, D, C, B)
        inner = _fold((a, b, a_factors, b_factors, live, vectors), "products", D, C, A, B)
        lengths = _fold((a, a, a_factors, a_factors, live, vectors), "products", D, C, A, A)
        lengths *= _fold((b, b, b_factors, b_factors, live, vectors), "products", D, C, B, B)
        keys = 0.0 - inner * tl.abs(inner) / tl.where(lengths > 0, lengths, 1.0)
    elif FAMILY == "inner_product":
        ones = tl.full((R,), 1.0, tl.float64)
        keys = 0.0 - _fold((a, b, ones, ones, live, vectors), "products", D, C, A, B)
    else:
        keys = _fold((a, b, live, live, live, vectors), FAMILY, D, C, A, B)
    tl.store(out + places, tl.where(live, keys, double(float("inf"))), inside)


def launch(metric: Metric, queries: Any, rows: Any, shape: tuple[int, ...], *listed: Any) -> Any:
    """Return keys of this `shape`, for the ids of rows, or of queries and rows, that are `listed`."""
    out, features = torch.empty(shape, dtype=torch.float64, device=rows.device), rows.shape[1]
    per_program, columns = reading.shape(features, 8)  # chunks fold within a thread, which costs least
    ids = [side.to(torch.int64).contiguous() for side in listed] or [out.view(torch.int64)]
    pair_keys[(triton.cdiv(out.numel(), per_program),)](
        *(reading.readable(queries), reading.readable(rows), reading.vectors(metric, out)),
        *(ids[0], ids[-1], out, out.numel(), max(1, shape[-1]), len(listed)),
        *(metric.family, features, per_program, columns, reading.form(metric, queries), reading.form(metric, rows)),
        enable_fp_fusion=False,
    )
    return out
