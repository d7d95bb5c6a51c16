"""Search by tiles of direct differences: for small jobs, for metrics with no screen, and as the last resort."""

from itertools import product

from ..arrays import Array, namespace, ops
from ..threads import run, spans
from . import order, tiles
from .corpus import Corpus
from .tiles import Job


def search(job: Job, corpus: Corpus, queries: Array, *, skim: bool = False) -> tuple[Array, Array]:
    """With `skim`, the kernel screens each tile first."""
    count, is_fused = queries.shape[0], job.scans(corpus.metric)
    if is_fused:
        cut = tiles.scanned(job, corpus.size, count, corpus.width, is_copied=corpus.ids is not None)
    else:
        cut = tiles.direct(job, corpus.size, count, corpus.width)

    def nearest(block: slice, rows: slice, out: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        tile, k = corpus.block(rows), min(job.k, rows.stop - rows.start)
        if is_fused:
            keys, columns = out or _blank(queries, block.stop - block.start, k)
            fill = job.kernel.skim_nearest if skim else job.kernel.block_nearest
            if not fill(corpus.metric, queries[block, :], tile, keys, columns):
                corpus.vet()
        else:
            keys = job.kernel.block_keys(corpus.metric, queries[block, :], tile, job.scratch)
            columns = order.first_columns(keys, k)
            keys = ops.take_along(keys, columns)
        return keys, columns + rows.start if rows.start else columns

    def scan(task: tuple[slice, slice]) -> tuple[Array, Array]:
        block, rows = task
        best: list[tuple[Array, Array]] = []
        for start in range(rows.start, rows.stop, cut.rows):
            best.append(nearest(block, slice(start, min(start + cut.rows, rows.stop))))
            if len(best) > max(1, cut.rows // (4 * job.k)):
                best = [order.merge(best, job.k, job.kernel)]
        return order.merge(best, job.k, job.kernel)

    blocks = spans(count, cut.queries)
    # With too few queries to go round, threads share out the rows as well.
    step = min(-(-corpus.size // max(1, job.threads // len(blocks))), max(job.stint // cut.queries, 4096 * job.k))
    ranges = spans(corpus.size, max(cut.rows, step))
    if len(blocks) == len(ranges) == 1:
        keys, places = scan((blocks[0], ranges[0]))
    elif is_fused and cut.rows >= corpus.size:
        keys, places = _blank(queries, count, job.k)
        run(lambda block: nearest(block, ranges[0], (keys[block], places[block])), blocks, job.threads)
    else:
        found = run(scan, list(product(blocks, ranges)), job.threads)
        merged = (order.merge(found[span], job.k, job.kernel) for span in spans(len(found), len(ranges)))
        keys, places = map(namespace(queries).concat, zip(*merged, strict=True))
    return keys, corpus.ids_at(places)


def _blank(like: Array, count: int, k: int) -> tuple[Array, Array]:
    xp = namespace(like)
    return xp.empty((count, k), dtype=xp.float64), xp.empty((count, k), dtype=xp.int64)
