"""The screen for the Manhattan and Chebyshev norms: sums of the gaps between float32 codes, without tensor cores.

Codes are stored as groups x features x members. The marks are those of `marks`, for queries whose scale is 1/2.
"""

import triton
import triton.language as tl

from .encoding import GROUP
from .marks import join_gaps, store_leader, store_marks, two_least


@triton.jit
def _squared(marks, D: tl.constexpr):
    """Turn marks of sums into marks of lower bounds on their squares."""
    sums = (marks & -GROUP).to(tl.float32, bitcast=True) * (1 - (D + 16) * 2.0**-23)
    return ((sums * sums).to(tl.int32, bitcast=True) & -GROUP) | (marks & (GROUP - 1))


@triton.jit(do_not_specialize=["count", "first_group", "groups", "run"])
def least_gaps(
    probes, codes, firsts, seconds, leaders, count, first_group, groups, run, FAMILY: tl.constexpr, D: tl.constexpr
):
    """Compare a group of queries, one in each thread, with a `run` of groups."""
    blocks, members = tl.cdiv(count, GROUP), tl.arange(0, GROUP)
    part, block = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    queries, probe_at = block * GROUP + members, probes[0] + tl.cast(block, tl.int64) * (GROUP * D) + members
    best, best_group = tl.full((GROUP,), 0x7FFFFFFF, tl.int32), tl.zeros((GROUP,), tl.int32)
    for group in range(part * run, tl.minimum(part * run + run, groups)):
        start = tl.cast(first_group + group, tl.int64) * GROUP
        # The norms are 0, or infinite for padding.
        sums = tl.zeros((GROUP, GROUP), tl.float32) + tl.load(codes[2] + start + members)[:, None]
        for feature in range(D):
            row = tl.load(codes[0] + start * D + feature * GROUP + members)
            sums = join_gaps(sums, row[:, None] - tl.load(probe_at + feature * GROUP)[None, :], FAMILY)
        first, second = two_least(tl.trans(sums))
        store_marks(firsts, seconds, group, queries, count, _squared(first, D), _squared(second, D))
        best, best_group = tl.minimum(first, best), tl.where(first < best, group, best_group)
    store_leader(leaders, queries, count, part, tl.cdiv(groups, run), best, first_group + best_group)
