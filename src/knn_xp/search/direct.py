"""Search by tiles of direct differences: for small jobs, for metrics with no screen, and as the last resort."""

from ..arrays import Array, namespace, ops
from ..threads import run, spans
from . import order, tiles
from .corpus import Corpus
from .tiles import Job


def search(job: Job, corpus: Corpus, queries: Array) -> tuple[Array, Array]:
    if queries.shape[0] * corpus.size * 64 <= min(job.share, 1 << 20):  # one small tile
        keys = job.kernel.block_keys(corpus.metric, queries, corpus.block(slice(0, corpus.size)), job.scratch)
        columns = order.first_columns(keys, job.k)
        return ops.take_along(keys, columns), corpus.ids_at(columns)
    xp, cut = namespace(queries), tiles.direct(job, corpus.size, queries.shape[0], corpus.width)
    blocks = spans(queries.shape[0], cut.queries)
    # With too few queries to go round, threads share out the rows as well.
    step = min(-(-corpus.size // max(1, job.threads // len(blocks))), max(job.stint // cut.queries, 4096 * job.k))
    ranges = spans(corpus.size, max(cut.rows, step))

    def scan(task: tuple[slice, slice]) -> tuple[Array, Array]:
        block, rows = task
        best: list[tuple[Array, Array]] = []
        for start in range(rows.start, rows.stop, cut.rows):
            tile = corpus.block(slice(start, min(start + cut.rows, rows.stop)))
            keys = job.kernel.block_keys(corpus.metric, queries[block, :], tile, job.scratch)
            columns = order.first_columns(keys, min(job.k, tile.shape[0]))
            best.append((ops.take_along(keys, columns), columns + start))
            if len(best) > max(1, cut.rows // (4 * job.k)):
                best = [order.merge(best, job.k)]
        return _merged(best, job.k)

    found = run(scan, [(block, rows) for block in blocks for rows in ranges], job.threads)
    keys, places = zip(*(_merged(found[span], job.k) for span in spans(len(found), len(ranges))), strict=True)
    return xp.concat(keys), corpus.ids_at(xp.concat(places))


def _merged(parts: list[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    return parts[0] if len(parts) == 1 else order.merge(parts, k)
