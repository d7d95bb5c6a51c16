"""Rows to search among, with their codes and trees."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from .. import kernels
from ..arrays import Array, kind_of, namespace, ops
from ..kernels.bounds import PAD, Codes, Frame, unit_for
from ..kernels.protocol import Tree
from ..metrics import Metric, Norm, Spatial
from ..metrics.minkowski import SquaredEuclidean
from ..threads import run, spans
from .tiles import Job

#: The rows from which a frame is estimated. Medians of so few add under 1% to the length of a point.
_SAMPLE = 127


class Corpus:
    """All of `rows`, or those with the ascending `ids`. Codes and trees are made on first use and kept."""

    def __init__(
        self, rows: Array, metric: Metric, ids: Array | None = None, vet: Callable[[], Any] | None = None
    ) -> None:
        self.rows, self.metric, self.ids = rows, metric, ids
        self._vet = vet
        self.size: int = rows.shape[0] if ids is None else ids.shape[0]
        #: The features, and as many as make a dense row that costs the same.
        self.features, self.width = int(rows.shape[1]), ops.width(rows)
        #: For the last k that needed it: these rows without their copies beyond the k-th, if that drops many.
        self.thinned: dict[int, Corpus | None] = {}
        #: The searches so far, how many dimensions the rows fill, and whether narrow codes wasted a radius search.
        self.searches, self.dimensions, self.is_crowded = 0, cast(float | None, None), False
        #: What has been made of the rows, by method, kernel and variant.
        self.made: dict[tuple[str, str, Any], Any] = {}

    def vet(self) -> None:
        """Check the rows' values, if that has been put off."""
        if self._vet is not None:
            self._vet()

    @property
    def terms(self) -> int:
        """The most terms that are not zero in a product with a row."""
        return getattr(self.rows, "terms", self.features)

    @property
    def paid(self) -> tuple[str, ...]:
        """The methods that need no more building. Rows that are searched twice will be again, so theirs is free."""
        return ("screen", "tree") if self.searches else tuple(method for method, _, _ in list(self.made))

    def _once(self, method: str, job: Job, variant: Any, make: Callable[[], Any]) -> Any:
        if (key := (method, job.kernel.NAME, variant)) not in self.made:
            made = make()
            kind_of(self.rows).synchronize()
            self.made[key] = made
        return self.made[key]

    def subset(self, ids: Array) -> "Corpus":
        return Corpus(self.rows, self.metric, ids)

    def ids_at(self, places: Array) -> Array:
        return places if self.ids is None else ops.take(self.ids, places)

    def block(self, span: slice) -> Array:
        return self.rows[span, :] if self.ids is None else ops.take(self.rows, self.ids[span])

    def sample(self) -> Array:
        """Return float64 rows from all over the corpus."""
        count = min(
            _SAMPLE, self.size, max(3, (1 << 17) // self.features), max(15, self.size // 64, 4096 // self.features)
        )
        places = ops.scattered(self.size, count, self.rows)
        return ops.as_float64(ops.take(self.rows, self.ids_at(places)))

    @cached_property
    def spatial(self) -> Spatial:
        return self._spatial(1)

    def _spatial(self, threads: int) -> Spatial:
        step = (1 << 25 if kind_of(self.rows).is_gpu else 1 << 17) // self.features

        def over_blocks(measure: Callable[[Array], float]) -> list[float]:
            return run(lambda span: measure(ops.as_float64(self.block(span))), spans(self.size, step), threads)

        return cast(Spatial, self.metric).among(self.sample, over_blocks)

    @cached_property
    def frame(self) -> Frame:
        """Centre points on their medians and scale a typical one to about 1. Outliers move neither."""
        if not kind_of(self.rows).is_dense:
            return kernels.load("sparse").frame(self.spatial, self.rows)
        metric, points = self.spatial, self.spatial.embed(self.sample())[0]
        xp, stretch = namespace(points), metric.stretch
        centre = xp.sort(ops.column_major(points), axis=0, stable=False)[points.shape[0] // 2, :] + 0.0
        if metric.centred:
            centre = xp.zeros_like(centre)
        stretch = xp.ones_like(centre) if stretch is None else stretch
        sizes = xp.sort(xp.max(xp.abs(points - centre) * stretch, axis=1), stable=False)
        typical = float(xp.where(sizes[sizes.shape[0] // 2] > 0, sizes[sizes.shape[0] // 2], sizes[-1]))
        unit = unit_for(typical)
        return Frame(centre, stretch * unit, unit, 2.0**-50 + unit * metric.slack(self.features))

    def between_points(self, keys: Array, queries: Array) -> Array:
        """Bound from above the distances between points that the `keys` of `queries` stand for."""
        return self.spatial.apart(keys, queries) * (self.frame.unit * PAD) + 2 * self.frame.floor

    def code_ids(self) -> Array:
        """Return the rows in the order of their codes, in which any stretch samples them evenly."""
        return self.ids_at(ops.scattered(self.size, self.size, self.rows))

    def codes(self, job: Job, precision: str) -> Codes:
        def make() -> Codes:
            self.spatial = vars(self).get("spatial") or self._spatial(job.threads)
            return self._encode(job, self.spatial, precision, self.rows, self.code_ids(), job.threads)

        return self._once("screen", job, precision, make)

    def encode(self, job: Job, precision: str, queries: Array, threads: int = 1) -> Codes:
        """Encode queries in this corpus's frame, in their order."""
        ids = ops.arange(queries.shape[0], queries)
        return self._encode(job, self.spatial.for_queries(), precision, queries, ids, threads)

    def _encode(self, job: Job, metric: Spatial, precision: str, rows: Array, ids: Array, threads: int) -> Codes:
        frame, kernel = self.frame, job.kernel
        if kernel.NAME == "sparse":
            return kernel.encode_all(metric, frame, rows, ids, threads)
        codes, work = kernel.blank_codes(precision, ids, frame.centre.shape[0]), ids.shape[0] * (self.features + 64)
        pieces = max(min(2 * threads, 1 + work // 2**20) if threads > 1 else 1, 0 if job.on_gpu else work >> 27)
        tasks = spans(codes.size, -(-codes.size // pieces))
        run(lambda span: kernel.encode(metric, frame, rows, codes, span, job.scratch), tasks, threads)
        return codes

    def tree(self, job: Job, leaf_size: int) -> Tree:
        # Past four features, boxes rule out less, and larger leaves are faster (measured).
        leaf = min(max(2, leaf_size * min(max(4, self.features), 16) // 4), 4096)
        depth = (-(-self.size // leaf) - 1).bit_length()
        return self._once(
            "tree", job, depth, lambda: job.kernel.build_tree(self.metric, self.rows, self.ids, depth, job.threads)
        )

    def has_flat_node(self, job: Job, leaf_size: int, size: int) -> bool:
        """Whether some node of the tree holds about `size` rows or more that are all the same."""
        tree = self.tree(job, leaf_size)
        level = min((self.size // size).bit_length(), tree.cuts.shape[0].bit_length()) - 1

        def look() -> bool:
            xp, (low, high) = namespace(tree.cuts), job.kernel.boxes_at(tree, level)
            return bool(xp.any(xp.all(low == high, axis=1)))

        return level >= 0 and self._once("tree", job, ("flat", level), look)

    def points(self, job: Job, rows: Array, *, asking: bool) -> Array:
        """Return the points of rows, with a row's length aside on any axis that is left."""
        xp, metric = namespace(rows), self.spatial.for_queries() if asking else self.spatial
        out = ops.full((rows.shape[0], metric.dimensions(self.features)), 0.0, xp.float64, rows)

        def fill(span: slice) -> None:
            points, aside = metric.embed(ops.column_major(ops.as_float64(rows[span, :])))
            out[span, : points.shape[1]] = points
            if out.shape[1] > points.shape[1] and not asking:
                out[span, -1] = xp.sqrt(aside)

        run(fill, spans(rows.shape[0], job.scratch // (32 * out.shape[1])), job.threads)
        return out

    def walked(self, job: Job) -> "Corpus":
        """Return the corpus whose tree serves these rows: this one, or one of their points."""
        if isinstance(self.metric, Norm):
            return self

        def make() -> Corpus:
            return Corpus(self.points(job, self.block(slice(0, self.size)), asking=False), SquaredEuclidean())

        return self._once("tree", job, "points", make)
