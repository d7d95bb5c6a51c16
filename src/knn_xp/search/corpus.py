"""Rows to search among, with their codes."""

import math
from functools import cached_property
from typing import cast

from ..arrays import Array, kind_of, namespace, ops
from ..kernels.bounds import PAD, Codes, Frame
from ..metrics import Embedded, Metric
from ..threads import run, spans
from .tiles import Job

#: The rows from which a frame is estimated. Medians of so few add under 1% to the length of a point.
_SAMPLE = 127


class Corpus:
    """All of `rows`, or those with the ascending `ids`. Codes are made on first use and kept."""

    def __init__(self, rows: Array, metric: Metric, ids: Array | None = None) -> None:
        self.rows, self.metric, self.ids = rows, metric, ids
        self.size: int = rows.shape[0] if ids is None else ids.shape[0]
        self.features: int = rows.shape[1]
        #: For the last k that needed it: these rows without their copies beyond the k-th, if that drops many.
        self.thinned: dict[int, Corpus | None] = {}
        self._codes: dict[tuple[str, str], Codes] = {}

    def subset(self, ids: Array) -> "Corpus":
        return Corpus(self.rows, self.metric, ids)

    def ids_at(self, places: Array) -> Array:
        return places if self.ids is None else ops.take(self.ids, places)

    def block(self, span: slice) -> Array:
        return self.rows[span, :] if self.ids is None else ops.take(self.rows, self.ids[span])

    def sample(self) -> Array:
        """Return float64 rows from all over the corpus."""
        count = min(_SAMPLE, self.size, max(3, (1 << 17) // self.features))
        places = ops.scattered(self.size, count, self.rows)
        return ops.as_float64(ops.take(self.rows, self.ids_at(places)))

    @property
    def embedded(self) -> Embedded:
        return cast(Embedded, self.metric)

    @cached_property
    def frame(self) -> Frame:
        """Centre points on their medians and scale a typical one to about 1. Outliers move neither."""
        xp, stretch = namespace(self.rows), self.embedded.stretch
        points = self.embedded.embed(self.sample())[0]
        centre = xp.sort(points, axis=0, stable=False)[points.shape[0] // 2, :] + 0.0
        stretch = xp.ones_like(centre) if stretch is None else stretch
        sizes = xp.sort(xp.max(xp.abs(points - centre) * stretch, axis=1), stable=False)
        typical = float(xp.where(sizes[sizes.shape[0] // 2] > 0, sizes[sizes.shape[0] // 2], sizes[-1]))
        unit = 2.0 ** max(-500, min(500, -math.frexp(typical)[1]))
        return Frame(centre, stretch * unit, unit, 2.0**-50 + unit * math.sqrt(self.embedded.slack(self.features)))

    def between_points(self, keys: Array) -> Array:
        """Bound from above the distances between points that `keys` stand for."""
        roots = namespace(keys).sqrt(self.embedded.to_squares(keys))
        return roots * (self.frame.unit * PAD) + 2 * self.frame.floor

    def codes(self, job: Job, precision: str) -> Codes:
        key = (job.kernel.NAME, precision)
        if key not in self._codes:
            ids = self.ids_at(ops.scattered(self.size, self.size, self.rows))
            codes = self.encode(job, precision, self.rows, ids, job.threads)
            kind_of(self.rows).synchronize()
            self._codes[key] = codes
        return self._codes[key]

    def encode(self, job: Job, precision: str, rows: Array, ids: Array | None = None, threads: int = 1) -> Codes:
        """Encode any rows in this corpus's frame: those with `ids`, or else all of them in order."""
        frame, metric, kernel = self.frame, self.embedded, job.kernel
        codes = kernel.blank_codes(precision, ops.arange(rows.shape[0], rows) if ids is None else ids, self.features)
        pieces = min(2 * threads, 1 + codes.size * (self.features + 64) // 2**20) if threads > 1 else 1
        tasks = spans(codes.size, -(-codes.size // pieces))
        run(lambda span: kernel.encode(metric, frame, rows, codes, span, job.scratch), tasks, threads)
        return codes
