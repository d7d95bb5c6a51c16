"""Search one part for the rows that are live and allowed.

While few rows are shut out, the part's codes serve as they are, and a few more neighbours are fetched to make up for
those. Otherwise the eligible rows become a corpus of their own.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import NamedTuple

from ..arrays import Array, Kind, namespace, ops
from ..kernels.protocol import Pairs
from ..settings import Settings
from . import copies, overfetch, plan, trees
from .corpus import Corpus
from .costs import Shape
from .parts import Part
from .plan import Outlook
from .recipe import Recipe
from .route import Route

#: Encoding a row costs about as much as fetching this many more neighbours (measured).
_ENCODING = 0.25


class Terms(NamedTuple):
    """What a search asks of every part."""

    settings: Settings
    #: The kind that computes.
    kind: Kind
    recipe: Recipe
    queries: int
    k: int
    version: int
    #: Says, by id, which rows are allowed.
    mask: Array | None
    by_radius: bool


class Lookup:
    def __init__(self, part: Part, live: int | None, terms: Terms) -> None:
        """`live` counts the part's live rows, if that is known."""
        self.part, self.terms, self._allowed = part, terms, None
        corpus = part.corpus(terms.kind, terms.recipe.metric, terms.version)
        if terms.mask is not None or (live is None and part.stamps is not None):
            self._allowed = self._eligible(ops.arange(part.size, corpus.rows))
            live = int(terms.kind.xp.count_nonzero(self._allowed))
        self.size = part.size if live is None else live
        self.k = min(terms.k, self.size)
        self._use(corpus)
        if self.size and self._costs_less_apart(terms.queries, self._fetched):
            self._use(self._apart())

    def _use(self, corpus: Corpus) -> None:
        shut_out = corpus.size - self.size
        self._fetched = self.k + min(shut_out, 2 + 3 * self.k * shut_out // max(1, self.size))
        self.route = self._route(corpus, self.terms.queries, max(1, self._fetched))

    def _route(self, corpus: Corpus, queries: int, k: int) -> Route:
        terms, rows = self.terms, corpus.rows
        variant = terms.by_radius, rows.dtype if terms.kind.is_gpu else ops.fits_float32(rows)
        outlook = Outlook(corpus.paid, partial(trees.dimensions, corpus=corpus), variant)
        shape = Shape(max(1, corpus.size), queries, corpus.width, k)
        return Route(
            corpus, plan.choose(terms.settings, terms.kind, terms.recipe, shape, outlook), terms.recipe.leaf_size
        )

    def _eligible(self, places: Array) -> Array:
        part, terms = self.part, self.terms
        if self._allowed is not None:
            return ops.take(self._allowed, places)
        live = None if part.stamps is None else part.is_live(places, terms.version, terms.kind)
        if terms.mask is None:
            return live
        allowed = ops.take(terms.mask, part.ids_at(places))
        return allowed if live is None else allowed & live

    def _costs_less_apart(self, queries: int, fetched: int) -> bool:
        size = self.route.corpus.size
        waste = queries * ((fetched - self.k) * (1 + fetched / 256) + (size - self.size) / 256)
        return size > self.size and (waste > _ENCODING * self.size or not self.route.corpus.paid)

    def _apart(self) -> Corpus:
        part, terms, corpus = self.part, self.terms, self.route.corpus
        apart = corpus.subset(ops.where_true(self._eligible(ops.arange(part.size, corpus.rows))))
        if terms.mask is None and part.corpora[terms.kind.library][1] <= terms.version:
            terms.kind.synchronize()
            part.corpora[terms.kind.library] = apart, terms.version
        return apart

    @cached_property
    def _thinnest(self) -> Route:
        """The route, or a new one for fewer rows where most are copies."""
        thin = copies.thinned_early(self.route.choice.job, self.route.corpus, self.terms.queries)
        return self.route if thin is None else self._route(thin, self.terms.queries, self.k)

    def nearest(self, queries: Array) -> tuple[Array, Array]:
        corpus, xp, self.part.is_searched = self.route.corpus, namespace(queries), True
        if corpus.size == self.size:
            keys, places = self._thinnest.nearest(queries)
            return keys, self.part.ids_at(places)

        def attempt(block: Array, fetched: int) -> tuple[Array, Array, Array]:
            route = self._route(corpus, block.shape[0], min(fetched, self.k + corpus.size - self.size))
            keys, places = route.nearest(block)
            barred = xp.astype(~self._eligible(places), xp.int8)
            columns = xp.argsort(barred, axis=1, stable=True)[:, : self.k]
            return (
                ops.take_along(keys, columns),
                ops.take_along(places, columns),
                ops.take_along(barred, columns)[:, -1] == 0,
            )

        def way_out(block: Array, fetched: int) -> tuple[Array, Array] | None:
            if not self._costs_less_apart(block.shape[0], fetched):
                return None
            if self.route.corpus is corpus:
                self._use(self._apart())
            return self.route.nearest(block)

        keys, places = overfetch.until_settled(attempt, way_out, queries, self._fetched, self.route.choice.job.memory)
        return keys, self.part.ids_at(places)

    def ready(self, count: int) -> AbstractContextManager[None]:
        """Prepare for `count` queries to go through `within`, on several threads."""
        self.route.prepare()
        self.route.corpus.searches += 1
        return self.route.own_threads(count)

    def within(self, queries: Array, limits: Array) -> Iterator[Pairs]:
        for pairs in self.route.within(queries, limits):
            if self.route.corpus.size > self.size:
                pairs = pairs.at(ops.where_true(self._eligible(pairs.ids)))
            yield pairs._replace(ids=self.part.ids_at(pairs.ids))
