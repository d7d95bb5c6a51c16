"""The whole matrix of distances."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from ..arrays import Array, intake, kind_of, namespace, ops, vetting
from ..kernels import bounds, portable
from ..metrics import make_metric
from ..settings import get_config
from ..threads import run, serial_blas, spans
from . import plan
from .corpus import Corpus
from .costs import Shape
from .tiles import Job

#: The relative error that a distance from the expansion may have.
TOLERANCE = 1e-10


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str | Callable[..., float] = "minkowski",
    *,
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
) -> Array:
    """Return the float64 distances from each row of `X` to each row of `Y`, or of `X` itself.

    Each is within a relative 1e-10 of the distance that `kneighbors` gives for that pair, so equal rows are at 0.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    """
    if intake.is_dask(X) or intake.is_dask(Y):
        raise TypeError("pairwise_distances takes no Dask array. Compute it first.")
    left = right = intake.as_matrix(X, "X")
    chosen, settings, kind = make_metric(metric, p, metric_params, left.shape[1]), get_config(), kind_of(left)
    if Y is not None:
        intake.check_columns(Y, intake.column_names(X), "Y")
        right = intake.as_queries(Y, "Y", kind, left.shape[1], "X")[0]
    working = kind.working(settings.kernels)
    with kind.active():
        check = partial(vetting.checked, allow_nan=chosen.allows_nan)
        left, largest = check(vetting.packed(working.adopt(left)), "X")
        right, other = (left, 0.0) if Y is None else check(vetting.packed(working.adopt(right)), "Y")
        chosen.check(other, left.shape[1], "Y")
        chosen.check(max(largest, other), left.shape[1], "X")
        out = ops.empty((left.shape[0], right.shape[0]), working.xp.float64, left)
        pairs = left.shape[0] * right.shape[0]
        if pairs:
            shape = Shape(right.shape[0], left.shape[0], ops.width(left), 1)
            job = plan.direct_job(settings, working, chosen, shape)
            expand = (
                chosen.family in ("squares", "cosine", "correlation")
                and working.is_dense
                and pairs * left.shape[1] > 1 << 16
            )
            if expand:
                job = plan.make_job(settings, working, "portable", 1, 3.0 * pairs)
            with serial_blas() if job.threads > 1 else nullcontext():
                _fill(job, Corpus(right, chosen.on(working)), left, out, expand)
    return kind.dense.adopt(out)


def _fill(job: Job, corpus: Corpus, queries: Array, out: Array, expand: bool) -> None:
    entries = min(job.share // 64, 1 << 26 if job.on_gpu else 1 << 18)
    most = max(1, job.share // (32 * corpus.width))
    width = min(corpus.size, most, max(1024, entries // queries.shape[0]), entries)
    height = max(1, min(most, entries // max(1, width), -(-queries.shape[0] // job.threads)))
    # The rows are encoded a large block at a time, and the queries once for each such block.
    for block in spans(corpus.size, max(width, most * job.threads)):
        rows = corpus.block(block)
        codes = corpus.encode(job, "float64", rows, job.threads) if expand else None

        def fill(span: slice, block: slice = block, rows: Array = rows, codes: Any = codes) -> None:
            batch = queries[span, :]
            probes = corpus.encode(job, "float64", batch) if expand else None
            for part in spans(rows.shape[0], width):
                if expand:
                    tile = _expanded(job, corpus, batch, rows, probes, codes, part)
                else:
                    tile = corpus.metric.distances(
                        job.kernel.block_keys(corpus.metric, batch, rows[part, :], job.scratch)
                    )
                out[span, block.start + part.start : block.start + part.stop] = tile

        run(fill, spans(queries.shape[0], height), job.threads)


def _expanded(job: Job, corpus: Corpus, queries: Array, rows: Array, probes: Any, codes: Any, part: slice) -> Array:
    """Take ‖x‖² + ‖y‖² − 2x·y, and compute again by direct differences the entries that lost digits."""
    xp, metric, frame, count = namespace(queries), corpus.metric, corpus.frame, queries.shape[0]
    delta = bounds.rounding("float64", corpus.features).delta
    squares = portable.scores(probes, codes, part)
    squares += probes.norms[:count, None]

    def least_trusted(norms: Array, errors: Array) -> Array:
        """One side's share of the square below which the bound's width exceeds the tolerance."""
        return norms * (6 * delta / TOLERANCE) + errors * errors * (8 / TOLERANCE)

    rows_least = least_trusted(codes.norms[part], codes.errors[part])
    lost = ops.where_true(squares <= least_trusted(probes.norms[:count], probes.errors[:count])[:, None] + rows_least)
    squares *= 1 / (frame.unit * frame.unit)
    distances = xp.reshape(metric.from_squares(squares), (-1,))  # type: ignore[attr-defined]
    owners = lost // squares.shape[1]
    keys = portable.pair_keys(metric, queries, rows[part, :], owners, lost - owners * squares.shape[1], job.scratch)
    return xp.reshape(ops.put(distances, lost, metric.distances(keys)), squares.shape)
