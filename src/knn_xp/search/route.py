"""Search one corpus by the method that was chosen for it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from ..arrays import Array, kind_of, namespace, ops
from ..kernels.protocol import Pairs
from ..threads import serial_blas, spans
from . import direct, tiles, trees, widen
from .corpus import Corpus
from .history import HISTORY
from .plan import Choice


class Route(NamedTuple):
    corpus: Corpus
    choice: Choice
    leaf_size: int

    def prepare(self) -> None:
        """Make the codes or the tree, on all threads."""
        corpus, job = self.corpus, self.choice.job
        if self.choice.method == "screen":
            corpus.codes(job, self.choice.precisions[0])
        elif self.choice.method == "tree":
            corpus.walked(job).tree(job, self.leaf_size)

    def own_threads(self, count: int) -> AbstractContextManager[None]:
        """Keep BLAS from starting threads beside ours, where a search of `count` queries is large enough for it to."""
        job, corpus = self.choice.job, self.corpus
        uses_blas = job.threads > 1 or self.choice.method != "direct"
        uses_blas &= job.kernel.NAME != "numba" and not job.is_brief(corpus.size, count, corpus.width)
        return serial_blas() if uses_blas and kind_of(corpus.rows).is_threaded else nullcontext()

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        """Return the keys of each query's k nearest rows, and their places in the corpus's array."""
        HISTORY.note(self.choice.job.kernel, self.choice.needs, self.choice.loss)
        if self.choice.method != "skim":  # that method sees for itself whether there is any need
            self.corpus.vet()
        with self.own_threads(queries.shape[0]):
            if self.choice.method == "tree":
                return trees.search(self.choice.job, self.corpus, queries, self.leaf_size)
            if not self.choice.precisions:
                return direct.search(self.choice.job, self.corpus, queries, skim=self.choice.method == "skim")
            return widen.search(self.choice.job, self.corpus, queries, self.choice.precisions)

    def within(self, queries: Array, limits: Array) -> Iterator[Pairs]:
        """Yield, on this thread, all pairs whose keys are within their query's limit, and perhaps a few more."""
        job, corpus = self.choice.job, self.corpus
        HISTORY.note(self.choice.job.kernel, self.choice.needs, self.choice.loss)
        if self.choice.method == "tree":
            return trees.within(job, corpus, queries, limits, self.leaf_size)
        return self._screened(queries, limits) if self.choice.precisions else self._direct(queries, limits)

    def _direct(self, queries: Array, limits: Array) -> Iterator[Pairs]:
        job, corpus = self.choice.job, self.corpus
        cut = tiles.direct(job, corpus.size, queries.shape[0], corpus.width)
        for block in spans(queries.shape[0], cut.queries):
            for span in spans(corpus.size, cut.rows):
                keys = job.kernel.block_keys(corpus.metric, queries[block, :], corpus.block(span), job.scratch)
                kept = ops.where_true(~(keys > limits[block, None]))
                owners = kept // keys.shape[1]
                ids = corpus.ids_at(kept - owners * keys.shape[1] + span.start)
                yield Pairs(owners + block.start, ids, ops.take(ops.flat(keys), kept))

    def _screened(self, queries: Array, limits: Array) -> Iterator[Pairs]:
        job, corpus, xp = self.choice.job, self.corpus, namespace(queries)
        precisions, count = self.choice.precisions, queries.shape[0]
        precision, wasted = precisions[-1] if corpus.is_crowded else precisions[0], 0
        codes, probes = corpus.codes(job, precision), corpus.encode(job, precision, queries)
        radius = xp.astype(corpus.between_points(limits, queries), xp.float32)
        for owners, positions in job.kernel.near(corpus.spatial, probes, codes, radius, job.near_bytes):
            ids = ops.take(codes.ids, positions)
            keys = job.kernel.pair_keys(corpus.metric, queries, corpus.rows, owners, ids, job.scratch)
            wasted += keys.shape[0] - 2 * int(xp.count_nonzero(keys <= ops.take(limits, owners)))
            yield Pairs(owners, ids, keys)
        if wasted > count * job.patience(corpus.size, corpus.width):
            corpus.is_crowded = True
