"""Search a kd-tree.

A norm of differences walks a tree of the rows themselves. Any other spatial metric walks a *proxy*, the Euclidean tree
of its points, for a few more neighbours than it wants, and refines those.
"""

from collections.abc import Iterator
from dataclasses import replace

from ..arrays import Array, namespace, ops
from ..kernels.protocol import Pairs
from ..metrics import Norm
from ..threads import run, spans
from . import copies, costs, direct, order, overfetch
from .corpus import Corpus
from .tiles import Job

#: From this many identical rows in one node, surplus copies are dropped rather than walked past.
_COPIES = 32
#: What the rounding of points may take off a distance between them, as a share of their lengths.
_SHRINK = 2.0**-22


def search(job: Job, corpus: Corpus, queries: Array, leaf_size: int) -> tuple[Array, Array]:
    corpus = corpus.thinned.get(job.k) or corpus
    if not isinstance(corpus.metric, Norm):
        return _by_proxy(job, corpus, queries, leaf_size)
    tree = corpus.tree(job, leaf_size)
    # Dropping copies costs about as much for each row as walking past ten does, which one search may not repay.
    copies_that_hurt = max(_COPIES, 2 * job.k, 0 if corpus.searches else 10 * corpus.size // queries.shape[0])
    if corpus.has_flat_node(job, leaf_size, copies_that_hurt) and copies.thinned(job, corpus):
        return search(job, corpus, queries, leaf_size)
    return job.kernel.tree_nearest(corpus.metric, tree, queries, job.k, job.threads, job.scratch)[:2]


def _reach(corpus: Corpus, keys: Array, queries: Array, points: Array) -> Array:
    """Return the proxy's keys beyond which no row has one of `keys` or less."""
    xp, metric = namespace(keys), corpus.spatial
    reach = metric.apart(keys, queries) * (1 + 2.0**-20) + 2 * metric.slack(corpus.features)
    if metric.centred:
        reach += _SHRINK * xp.sqrt(ops.squared_lengths(points))
    return reach * reach


def _by_proxy(job: Job, corpus: Corpus, queries: Array, leaf_size: int) -> tuple[Array, Array]:
    xp, proxy = namespace(queries), corpus.walked(job)

    def attempt(block: Array, fetched: int) -> tuple[Array, Array, Array]:
        points = corpus.points(job, block, asking=True)
        beyond, places = search(replace(job, k=min(fetched, corpus.size)), proxy, points, leaf_size)

        def refine(span: slice) -> tuple[Array, Array]:
            ids = corpus.ids_at(places[span, :])
            keys = job.kernel.table_keys(corpus.metric, block[span, :], corpus.rows, ids, job.scratch)
            return order.first_pairs(keys, ids, job.k, job.kernel)

        parts = run(refine, spans(block.shape[0], job.scratch // (16 * fetched)), job.threads)
        keys, ids = (xp.concat(side) for side in zip(*parts, strict=True))
        return keys, ids, (beyond[:, -1] > _reach(corpus, keys[:, -1], block, points)) | (fetched >= corpus.size)

    def way_out(block: Array, fetched: int) -> tuple[Array, Array] | None:
        if block.shape[0] * fetched > corpus.size and copies.thinned(job, corpus):
            return search(job, corpus, block, leaf_size)
        return direct.search(job, corpus, block) if 16 * fetched > corpus.size else None

    return overfetch.until_settled(attempt, way_out, queries, job.k + 2, job.memory)


def within(job: Job, corpus: Corpus, queries: Array, limits: Array, leaf_size: int) -> Iterator[Pairs]:
    if isinstance(corpus.metric, Norm):
        yield from job.kernel.tree_near(corpus.metric, corpus.tree(job, leaf_size), queries, limits, job.scratch)
        return
    points = corpus.points(job, queries, asking=True)
    for owners, places, _ in within(
        job, corpus.walked(job), points, _reach(corpus, limits, queries, points), leaf_size
    ):
        ids = corpus.ids_at(places)
        yield Pairs(owners, ids, job.kernel.pair_keys(corpus.metric, queries, corpus.rows, owners, ids, job.scratch))


def dimensions(job: Job, corpus: Corpus) -> float:
    """Measure how many dimensions the rows fill: those at which a tree of a sample would be as slow as it is."""
    if corpus.dimensions is None:
        corpus.vet()
        # A small sample is enough to show that wide rows fill too many.
        rough = _dimensions(job, corpus, costs.PROBE_ROWS // 8) if corpus.features > 12 else 0
        corpus.dimensions = corpus.features if rough > 10 else _dimensions(job, corpus, costs.PROBE_ROWS)
    return corpus.dimensions


def _dimensions(job: Job, corpus: Corpus, most: int) -> float:
    ids = corpus.ids_at(ops.scattered(corpus.size, min(corpus.size, most), corpus.rows))
    rows = ops.take(corpus.rows, job.kernel.first_copies(corpus.rows, ids, 1))  # copies would seem to fill none
    sample, size = Corpus(rows, corpus.metric).walked(job), rows.shape[0]
    # Each query walks alone, so that what it tries tells of the rows and not of its packet.
    tree = job.kernel.build_tree(sample.metric, sample.rows, None, max(0, (size // 8).bit_length() - 1), 1)
    queries = [sample.rows[at, :] for at in spans(min(size, costs.PROBE_QUERIES), 1)]
    tried = [job.kernel.tree_nearest(sample.metric, tree, query, min(4, size), 1, 0).tried for query in queries]
    return min(sample.features, costs.dimensions(size, sum(tried) / len(tried)))
