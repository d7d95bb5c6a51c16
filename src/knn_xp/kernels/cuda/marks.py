"""The screen on tensor cores. It writes no scores, only the two least of each group.

A *mark* is the float32 D / (2·s_q) of `bounds`, read as an integer, with the row's place in its group in the low bits.
Marks order as D does, except that those below zero come first in any order, and they all count as zero. A group's
least mark names a row. Only where its second least lies within the radius too must the group be scored again.
"""

import triton
import triton.language as tl

from .. import bounds
from .encoding import GROUP

_PAD, _SHORT = tl.constexpr(bounds.PAD), tl.constexpr(bounds.SHORT)


@triton.jit
def _padded(count):
    return (count + 15) // 16 * 16


@triton.jit
def two_least(scores):
    """Return the two least marks of each row of queries x members."""
    marks = (scores.to(tl.int32, bitcast=True) & -GROUP) | tl.arange(0, GROUP)[None, :]
    first = tl.min(marks, 1)
    # Less the first and one more, the first wraps round to the greatest unsigned number.
    gap = tl.min((marks + (-1 - first)[:, None]).to(tl.uint32, bitcast=True), 1)
    return first, first + 1 + gap.to(tl.int32, bitcast=True)


@triton.jit
def store_marks(firsts, seconds, group, queries, count, first, second):
    places = tl.cast(group, tl.int64) * _padded(count) + queries
    tl.store(firsts + places, first, queries < count)
    tl.store(seconds + places, second, queries < count)


@triton.jit
def store_leader(leaders, queries, count, part, parts, mark, group):
    position = (group * GROUP + (mark & (GROUP - 1))).to(tl.int64)
    tl.store(leaders + queries.to(tl.int64) * parts + part, mark.to(tl.int64) << 32 | position, queries < count)


@triton.jit
def join_gaps(sums, gaps, FAMILY: tl.constexpr):
    return tl.maximum(sums, tl.abs(gaps)) if FAMILY == "largest" else sums + tl.abs(gaps)


@triton.jit(do_not_specialize=["count", "first_group", "groups", "run"])
def least_marks(
    probes,
    codes,
    firsts,
    seconds,
    leaders,
    count,
    first_group,
    groups,
    run,
    PITCH: tl.constexpr,
    DEPTH: tl.constexpr,
    Q: tl.constexpr,
):
    """Score Q queries against a `run` of groups, DEPTH columns at a time. `leaders` gets the run's least mark."""
    blocks = tl.cdiv(count, Q)
    part, queries = tl.program_id(0) // blocks, tl.program_id(0) % blocks * Q + tl.arange(0, Q)
    members, columns = tl.arange(0, GROUP), tl.arange(0, DEPTH)
    held = tl.minimum(queries, count - 1)
    probe_at = probes[0] + held.to(tl.int64)[:, None] * PITCH + columns[None, :]
    offsets = members[:, None] * PITCH + columns[None, :]
    w = tl.math.div_rn(tl.full((Q,), 0.5, tl.float32), tl.load(probes[1] + held))
    base = w * tl.load(probes[2] + held)
    SUM: tl.constexpr = tl.int32 if codes[0].dtype.element_ty == tl.int8 else tl.float32
    if DEPTH == PITCH:
        probe = tl.load(probe_at)
    best, best_group = tl.full((Q,), 0x7FFFFFFF, tl.int32), tl.zeros((Q,), tl.int32)
    for group in range(part * run, tl.minimum(part * run + run, groups)):
        start = tl.cast(first_group + group, tl.int64) * GROUP
        code_at = codes[0] + start * PITCH + offsets
        if DEPTH == PITCH:
            sums = tl.dot(probe, tl.trans(tl.load(code_at)), out_dtype=SUM)
        else:
            sums = tl.zeros((Q, GROUP), SUM)
            for at in range(0, PITCH, DEPTH):
                sums = tl.dot(tl.load(probe_at + at), tl.trans(tl.load(code_at + at)), sums, out_dtype=SUM)
        scores = w[:, None] * tl.load(codes[2] + start + members)[None, :] + base[:, None]
        scores -= sums.to(tl.float32) * tl.load(codes[1] + start + members)[None, :]
        first, second = two_least(scores)
        store_marks(firsts, seconds, group, queries, count, first, second)
        best, best_group = tl.minimum(first, best), tl.where(first < best, group, best_group)
    store_leader(leaders, queries, count, part, tl.cdiv(groups, run), best, first_group + best_group)


@triton.jit
def _apart(marks, scales):
    """Bound from below the distances between codes that have these marks."""
    return tl.sqrt(tl.maximum(marks & -GROUP, 0).to(tl.float32, bitcast=True) * (2 * scales)) * (1 / _PAD)


@triton.jit(do_not_specialize=["count", "size", "first_group", "groups", "all_groups", "room", "most"])
def collect(
    probes,
    codes,
    worst,
    firsts,
    seconds,
    radii,
    held,
    reopened,
    count,
    size,
    first_group,
    groups,
    all_groups,
    room,
    most,
    G: tl.constexpr,
    Q: tl.constexpr,
):
    """Hold the row of each group whose first mark alone passes, and list the groups whose second passes too."""
    blocks = tl.cdiv(count, Q)
    group, query = tl.program_id(0) // blocks * G + tl.arange(0, G), tl.program_id(0) % blocks * Q + tl.arange(0, Q)
    asked, known = query < count, group < groups
    scale = tl.load(probes[1] + query, asked, 1.0)[None, :]
    reach = tl.load(radii + query, asked, 0.0) * _PAD + tl.load(probes[3] + query, asked, 0.0)
    farthest = (tl.sqrt(tl.load(probes[2] + query, asked, 0.0)) + reach + _SHORT) * 1.01
    share = tl.load(worst + all_groups + first_group + group, known, 0).to(tl.float32, bitcast=True)
    error = tl.load(worst + first_group + group, known, 0).to(tl.float32, bitcast=True)[:, None]
    by_share = (share / (1 - tl.minimum(share, 0.5)))[:, None] * farthest[None, :]
    limit = reach[None, :] + tl.where((share[:, None] < 0.5) & (by_share < error), by_share, error)

    places, inside = group.to(tl.int64)[:, None] * _padded(count) + query[None, :], known[:, None] & asked[None, :]
    first = tl.load(firsts + places, inside, 0)
    opened = inside & (_apart(first, scale) <= limit)
    again = opened & (_apart(tl.load(seconds + places, opened, 0), scale) <= limit)
    owner = tl.broadcast_to(query[None, :], (G, Q)).to(tl.int64)
    slot = tl.atomic_add(reopened[0] + owner, 1, again, sem="relaxed")
    tl.store(reopened[1] + owner * most + slot, (first_group + group)[:, None], again & (slot < most))

    position = (first_group + group)[:, None] * GROUP + (first & (GROUP - 1))
    alone = opened & ~again & (position < size)
    lower = _apart(first, scale) - tl.load(codes[3] + position, alone, 0.0)
    alone &= lower <= reach[None, :]
    slot = tl.atomic_add(held[0] + owner, 1, alone, sem="relaxed")
    tl.store(held[1] + owner * room + slot, position, alone & (slot < room))
    lower -= tl.load(probes[3] + query, asked, 0.0)[None, :]
    tl.store(held[2] + owner * room + slot, lower, alone & (slot < room))


@triton.jit
def _lowers(probes, codes, query, positions, FAMILY: tl.constexpr, PITCH: tl.constexpr, C: tl.constexpr):
    """Bound from below one query's distances to the rows of a group, without tensor cores."""
    SUM: tl.constexpr = tl.int32 if codes[0].dtype.element_ty == tl.int8 else tl.float32
    sums = tl.zeros((GROUP,), SUM)
    if FAMILY == "products":
        for first in range(0, PITCH, C):
            columns = first + tl.arange(0, C)
            values = tl.load(codes[0] + positions[:, None] * PITCH + columns[None, :]).to(SUM)
            sums += tl.sum(values * tl.load(probes[0] + query * PITCH + columns).to(SUM)[None, :], 1)
        inner = sums.to(tl.float32) * tl.load(codes[1] + positions) * tl.load(probes[1] + query)
        apart = tl.sqrt(tl.maximum(tl.load(probes[2] + query) + tl.load(codes[2] + positions) - 2 * inner, 0.0))
    else:
        code_at = codes[0] + positions // GROUP * GROUP * PITCH + positions % GROUP
        probe_at = probes[0] + query // GROUP * GROUP * PITCH + query % GROUP
        for feature in range(PITCH):
            sums = join_gaps(sums, tl.load(code_at + feature * GROUP) - tl.load(probe_at + feature * GROUP), FAMILY)
        apart = sums * (1 - (PITCH + 16) * 2.0**-23)
    return apart * (1 / _PAD) - tl.load(codes[3] + positions) - tl.load(probes[3] + query)


@triton.jit(do_not_specialize=["size", "room", "most"])
def rescan(
    probes, codes, radii, held, reopened, size, room, most, FAMILY: tl.constexpr, PITCH: tl.constexpr, C: tl.constexpr
):
    """Score one query's listed groups again. A query that listed more than `most` counts as overflowed."""
    query = tl.program_id(0).to(tl.int64)
    listed, filled = tl.load(reopened[0] + query), tl.load(held[0] + query)
    radius, total = tl.load(radii + query) * _PAD, tl.where(listed > most, room + 1, filled)
    tl.debug_barrier()  # every thread has read the count before one writes it
    at = 0
    while (at < listed) & (total <= room):
        positions = tl.load(reopened[1] + query * most + at).to(tl.int64) * GROUP + tl.arange(0, GROUP)
        lowers = _lowers(probes, codes, query, positions, FAMILY, PITCH, C)
        passed = (lowers <= radius) & (positions < size)
        slots = total + tl.cumsum(passed.to(tl.int32), 0) - 1
        tl.store(held[1] + query * room + slots, positions.to(tl.int32), passed & (slots < room))
        tl.store(held[2] + query * room + slots, lowers, passed & (slots < room))
        total += tl.sum(passed.to(tl.int32), 0)
        at += 1
    tl.store(held[0] + query, total)


@triton.jit(do_not_specialize=["size", "groups"], do_not_specialize_on_alignment=["chosen"])
def near(probes, codes, radii, chosen, out, size, groups, FAMILY: tl.constexpr, PITCH: tl.constexpr, C: tl.constexpr):
    """Mark, for each `chosen` query, every row that may lie within its radius."""
    place = (tl.program_id(0) // groups).to(tl.int64)
    query = tl.load(chosen + place)
    positions = (tl.program_id(0) % groups).to(tl.int64) * GROUP + tl.arange(0, GROUP)
    passed = _lowers(probes, codes, query, positions, FAMILY, PITCH, C) <= tl.load(radii + query) * _PAD
    tl.store(out + place * size + positions, passed.to(tl.uint8), positions < size)
