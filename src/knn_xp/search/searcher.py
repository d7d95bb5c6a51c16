"""Search all the parts of an index as one. Those that are too large to encode at once go by in blocks."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from .. import progress
from ..arrays import Array, kind_of, ops, vetting
from ..threads import ahead, spans
from . import admit, order, plan, stored, tiles
from .costs import Shape
from .explain import Plan, describe
from .lookup import Lookup, Terms
from .parts import Part, Snapshot
from .plan import Outlook


class Searcher:
    def __init__(self, snapshot: Snapshot, terms: Terms) -> None:
        self.snapshot, self.terms, self.kind = snapshot, terms, terms.kind.dense
        self._lookups: list[Lookup] = []
        self._streams: list[tuple[Part, int]] = []
        for part, live in zip(snapshot.parts, snapshot.counts, strict=True):
            if part.stored:
                stored.attach(part, terms)
            if step := self._block_rows(part):
                self._streams.append((part, step))
            else:
                self._lookups.append(Lookup(part, live, terms))
        features = snapshot.parts[0].rows.shape[1]
        if self._streams:
            self.shape = Shape(max(step for _, step in self._streams), terms.queries, features, terms.k)
            self.choice = plan.choose(self._halved.settings, self.kind, terms.recipe, self.shape, Outlook())
            self.metric = terms.recipe.metric.on(self.kind)
        else:
            corpus, self.choice, _ = max(self._lookups, key=lambda lookup: lookup.size).route
            self.shape, self.metric = Shape(corpus.size, terms.queries, corpus.width, terms.k), corpus.metric
        self.job, self._batches = self.choice.job, cast(dict[int, int], {})

    @property
    def is_reusable(self) -> bool:
        """Whether the same search, asked again, would be planned the same and leave this as it is."""
        is_plain = not self._streams and self.terms.mask is None and not self.job.on_gpu
        return is_plain and all(each.part.stamps is None and each.route.corpus.searches for each in self._lookups)

    def _block_rows(self, part: Part) -> int:
        """Return the rows in each block of a part, or 0 if its codes can be kept."""
        if not part.is_mapped or part.corpora:
            return 0
        memory, features = plan.budget(self.terms.settings, self.kind), part.rows.shape[1]
        # A code takes up to four bytes a feature, and a tree eight.
        width = (
            features * (8 if features <= 16 else 2 if self.terms.recipe.metric.family in ("squares", "cosine") else 4)
            + 48
        )
        is_at_hand = self.kind.place == kind_of(part.rows).place and vetting.is_packed(part.rows)
        if is_at_hand and part.size * width <= memory // 2:
            return 0
        return max(1, min(part.size, memory // (4 * features * ops.itemsize(part.rows) + 2 * width)))

    @property
    def _halved(self) -> Terms:
        """The terms for a block. Half of the budget holds it, its codes and the next block."""
        settings = self.terms.settings
        return self.terms._replace(settings=replace(settings, working_memory=plan.budget(settings, self.kind) / 2**21))

    def batch(self, width: int) -> int:
        """Return how many queries to search at once, if `width` values are made of each one's neighbours."""
        if width not in self._batches:
            method = "stream" if self._streams else self.choice.method
            self._batches[width] = tiles.batch(replace(self.job, k=self.terms.k), self.shape, method, width)
        return self._batches[width]

    def radius_block(self, queries: int) -> int:
        return tiles.radius_block(self.job, self.shape, self.choice.method, queries)

    def prepare(self) -> None:
        with self.kind.active():
            for lookup in self._lookups:
                with lookup.route.own_threads(self.shape.queries):
                    lookup.route.prepare()

    def adopt(self, queries: Array) -> Array:
        return admit.packed(self.terms.kind.adopt(queries), self.metric, self.terms.settings.threads)

    def own_keys(self, queries: Array, own: Array) -> Array:
        """Return the key between each query and itself."""
        places = ops.arange(queries.shape[0], queries)
        return self.job.kernel.pair_keys(self.metric, queries, queries, places, places, self.job.scratch)

    def own_rows(self, step: int) -> Iterator[tuple[Array, Array]]:
        return self.snapshot.batches(step)

    def lookups(self) -> Iterator[Lookup]:
        yield from (lookup for lookup in self._lookups if lookup.size)
        total = sum(part.size for part, _ in self._streams)
        for part, step in self._streams:
            for block in ahead(partial(part.block, kind=self.kind), spans(part.size, step)):
                if (lookup := Lookup(block, None, self._halved)).size:
                    yield lookup
                self.kind.synchronize()  # before the block's memory is used again
                progress.advance_batch(block.size / total)
                del lookup, block

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        found = None
        for lookup in self.lookups():
            latest = lookup.nearest(queries)
            found = latest if found is None else order.merge([found, latest], self.terms.k)
            lookup.route.corpus.searches += 1
            del lookup
        assert found is not None
        return found

    def explain(self) -> Plan:
        notes = ["; the rows are read and encoded in blocks"] * bool(self._streams)
        notes += [f"; this is the largest of {len(self.snapshot.parts)} parts"] * (len(self.snapshot.parts) > 1)
        return describe(self.choice._replace(why=self.choice.why + "".join(notes)), self.shape, self.terms.recipe)
