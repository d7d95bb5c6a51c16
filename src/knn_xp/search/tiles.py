"""How work is cut to fit the threads, the caches and the memory budget. Nothing here touches an array."""

from dataclasses import dataclass
from typing import NamedTuple

from ..kernels import FAMILIES
from ..kernels.protocol import Kernel
from ..metrics import Metric
from .costs import Shape


@dataclass(frozen=True)
class Job:
    """What a search wants, and what it may use."""

    kernel: Kernel
    k: int
    threads: int
    memory: int  # bytes
    on_gpu: bool
    #: The nanoseconds that each query is expected to take for each row.
    pace: float = 0.0

    @property
    def share(self) -> int:
        """The bytes for one thread's tile. The other half of the budget serves the batch and the scratch."""
        return self.memory // (2 * self.threads)

    @property
    def scratch(self) -> int:
        """The bytes for one thread's elementwise work, which on a CPU should stay in its cache (measured)."""
        return min(self.share // 4, 1 << 31 if self.on_gpu else 3 << 20)

    @property
    def near_bytes(self) -> int:
        """The bytes for one thread's screen with given radii."""
        return min(self.share // 2, 1 << 31 if self.on_gpu else 1 << 24)

    @property
    def stint(self) -> int:
        """The pairs that a thread takes on without looking up, so that an interrupt is seen in time."""
        return int(2e8 / max(self.pace, 1e-6))

    @property
    def is_fused(self) -> bool:
        return hasattr(self.kernel, "nearest")

    def scans(self, metric: Metric) -> bool:
        """Whether the kernel fuses a metric's direct differences with the choice of the nearest."""
        return self.is_fused and metric.family in FAMILIES[self.kernel.NAME]

    @property
    def fewest_rows(self) -> int:
        """The rows that a screen needs in order to be of use."""
        return self.k * max(4, 2 * self.kernel.SMALLEST_GROUP)

    def is_brief(self, rows: int, queries: int, features: int) -> bool:
        """Whether a portable screen is so small that it could refine every pair within its scratch memory."""
        return self.kernel.NAME == "portable" and 24 * rows * queries * features <= min(self.share, 1 << 26)

    def cost_to_finish(self, survivors: int, rows: int) -> int:
        """The pairs that the last resort refines for a query. Only a fused kernel can refine survivors alone."""
        return survivors if self.is_fused else rows

    def patience(self, rows: int, features: int) -> int:
        """How many survivors a query may have before a wider screen costs less than refining them (measured)."""
        return max(
            8 * self.k + 200,
            min(rows * (features + 6) // (56 * (features + 135)), self.share >> 14, 4096 if self.on_gpu else rows),
        )


class Tiles(NamedTuple):
    queries: int
    rows: int


class StagedTiles(NamedTuple):
    queries: int
    rows: int
    #: The rows in a group: few enough that a tile has several groups for each neighbour.
    group: int
    #: The survivors that a query can hold.
    room: int


def _up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _even_step(total: int, most: int, threads: int, multiple: int = 1) -> int:
    """Return a step of at most `most` that gives each thread the same number of pieces."""
    most = max(1, most - most % multiple if most >= multiple else most)
    pieces = _up(max(1, -(-total // most)), threads)
    return max(1, min(most, _up(-(-total // pieces), multiple)))


def batch(job: Job, shape: Shape, method: str, width: int = 0) -> int:
    """The queries in flight at once, if `width` values are made of each one's neighbours.

    A tree and a stream of blocks gain from all that fit. For the rest, a batch is a step of the progress bar.
    """
    if method == "tree" and job.is_fused:
        most = job.memory // (32 * shape.features + 32 * job.k + 64)
    else:
        most = job.memory // (96 * shape.features + 384 * job.k + 32 * width)
    if job.on_gpu:
        most = min(most, 1 << 21 if method == "tree" else 1 << 18)
    elif method != "stream":
        timely = max(512, 4 * job.stint // max(1, shape.rows))
        most = min(most, job.threads * (timely if method == "tree" else min(timely, 8192)))
    return max(1, most if most < 128 else most - most % 128)


def radius_block(job: Job, shape: Shape, method: str, queries: int) -> int:
    """The queries that one thread searches by radius at a time."""
    most = 1 << 18 if job.on_gpu else 16384 if method == "tree" else 256
    return _even_step(queries, min(most, job.near_bytes // (1024 if method == "tree" else 8192)), job.threads, 64)


def direct(job: Job, rows: int, queries: int, features: int) -> Tiles:
    keys = min(job.share // 64, 1 << 27 if job.on_gpu else 1 << 17)
    step = _even_step(queries, keys // min(rows, max(4 * job.k, keys // 32)), job.threads)
    return Tiles(step, min(rows, max(job.k, min(keys // step, job.share // (16 * features)))))


def scanned(job: Job, rows: int, queries: int, features: int, *, is_copied: bool = False) -> Tiles:
    """For a kernel that keeps no table of keys. Threads share out the rows while reading them is most of the work."""
    span = min(rows, max(job.k, job.share // (8 * features))) if is_copied else rows
    if queries < 16 * job.threads and rows >= 8 * job.k * job.threads:
        step, span = queries, min(span, -(-rows // job.threads))
    else:
        step = _even_step(queries, max(16, job.stint // rows), job.threads)
    return Tiles(step, min(span, max(job.stint // step, 64 * job.k)))


def staged(job: Job, rows: int, queries: int, features: int) -> StagedTiles:
    kernel, k, room = job.kernel, job.k, job.patience(rows, features) + 8 * job.k
    group, usual = kernel.SMALLEST_GROUP, rows if job.on_gpu else min(rows, max(8192, 16 * k))
    while group < kernel.GROUP and 4 * group * k * max(4, group) <= usual:
        group *= 2
    scores = int(job.share // (2 * (kernel.TILE_BYTES[0] + kernel.TILE_BYTES[1] / group)))
    unit = 8 * kernel.GROUP  # so that groups can be pooled evenly
    if job.on_gpu:  # each tile costs launches, so it takes all the rows if enough queries fit beside them
        most = max(512, scores // rows)
    else:  # the scores should stay in the cache (measured)
        most, scores = 256, min(scores, 1 << 21)
    shortest = _up(2 * k * group, unit)
    most = min(most, scores // shortest, job.share // (96 * room + 32 * features))
    step = _even_step(queries, most, job.threads, 128 if job.on_gpu else 1)
    span = _even_step(_up(rows, kernel.GROUP), max(scores // min(step, queries), 2 * shortest), 1, unit)
    return StagedTiles(step, span, group, room)


def room(job: Job, features: int) -> int:
    """The survivors that a query of a fused kernel can hold. More survive in more dimensions."""
    return 4 * job.k + min(features, 2048) + 200


def fused(job: Job, rows: int, queries: int, features: int) -> Tiles:
    """Threads share out the queries, or the rows too where there are not enough panels of queries to go round."""
    panel = job.kernel.PANEL
    panels, each = -(-queries // panel), 8 * room(job, features) + 24 * job.k + 8 * features
    most = min(job.share // each, max(4 * panel, min(512, (1 << 18) // features)), max(2 * panel, job.stint // rows))
    if panels % job.threads == 0 or panels >= 4 * job.threads:
        step, parts = _even_step(queries, most, job.threads, panel), 1
    else:
        step = _even_step(queries, most, max(1, min(panels, job.threads // 2)), panel)
        parts = -(-job.threads // -(-queries // step))
    parts = min(max(parts, min(step, queries) * rows // max(1, job.stint)), rows // max(4096, 16 * job.k))
    return Tiles(step, -(-rows // max(1, parts)))
