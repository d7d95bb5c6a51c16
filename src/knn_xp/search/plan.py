"""Choose a method and a kernel from sizes alone, and say why."""

from dataclasses import dataclass, fields
from typing import NamedTuple

from .. import kernels
from ..arrays import Kind
from ..metrics import Embedded, Metric
from ..settings import Settings
from . import tiles
from .tiles import Job

#: From this much work, rows·(queries + 64)·(features + 32), a job is worth loading Numba for.
_LARGE = 10**9
#: A screen's rounding allowance grows with the features, and past this many it would keep every row.
_WIDEST = 1 << 20


@dataclass(frozen=True)
class Plan:
    """How a search runs. Print it to read it."""

    algorithm: str
    #: "screen and refine", or "direct differences".
    method: str
    kernel: str
    #: The type in which all pairs are compared.
    precision: str
    #: The queries and the rows in one piece of work.
    tiles: tuple[int, int]
    threads: int
    why: str

    def __str__(self) -> str:
        return "\n".join(f"{field.name:<10} {getattr(self, field.name)}" for field in fields(self))


class Shape(NamedTuple):
    rows: int
    queries: int
    features: int
    k: int


class Choice(NamedTuple):
    job: Job
    #: The types to screen in, narrowest first. None of them means direct differences.
    precisions: tuple[str, ...]
    why: str


class _Costs(NamedTuple):
    """Nanoseconds on one core, as (fixed, per feature), measured on AMD Zen 5. Only their ratios matter."""

    direct: tuple[float, float]  # for each pair
    screen: tuple[float, float]  # for each pair
    encode: tuple[float, float]  # for each row
    refine: tuple[float, float]  # for each neighbour
    sort: float  # for each neighbour, times k
    start: float  # for each screened search


_COSTS = {
    "portable": _Costs((8, 1), (0.5, 0.01), (30, 2), (300, 3), 0, 60_000),
    "numba": _Costs((12, 0.12), (0.05, 0.003), (20, 0.3), (100, 0.4), 0.25, 50_000),
}


def _times(kernel: str, shape: Shape, encoded: bool) -> tuple[float, float]:
    """Estimate the nanoseconds that direct differences take, and a screen."""
    costs, pairs = _COSTS[kernel], shape.rows * shape.queries
    direct, screen, encode, refine = (fixed + each * shape.features for fixed, each in costs[:4])
    once = costs.start + (0 if encoded else 100_000 + shape.rows * encode)
    return pairs * direct, once + pairs * screen + shape.queries * (encode + shape.k * (refine + costs.sort * shape.k))


def _screens(kernel: str, metric: Metric, shape: Shape, encoded: bool) -> tuple[bool, str]:
    if not isinstance(metric, Embedded):
        return False, f"{metric.name} distances cannot be screened by products"
    direct, screen = _times(kernel, shape, encoded)
    if direct <= screen or 4 * shape.k > shape.rows or shape.features > _WIDEST:
        return False, "at this size a screen would cost more than it saves"
    return True, f"{metric.name} distances can be screened by products"


def _choose_kernel(settings: Settings, kind: Kind, metric: Metric, shape: Shape, encoded: bool) -> tuple[str, str]:
    if settings.kernels == "portable":
        return "portable", "the portable kernels were asked for"
    obstacle = None
    if kind.library != "numpy":
        obstacle = f"Numba's kernels do not run on {kind}"
    elif metric.family not in kernels.CPU_FAMILIES:
        obstacle = f"Numba has no kernel for {metric.name} distances"
    if settings.kernels == "numba":
        if obstacle:
            raise ValueError(f"kernels='numba' was asked for, but {obstacle}. Use kernels='auto'.")
        return "numba", "Numba's kernels were asked for"
    if obstacle:
        return "portable", obstacle
    screening = _screens("numba", metric, shape, encoded)[0]
    work = shape.rows * (shape.queries + 64) * (shape.features + 32)
    if work < _LARGE and not kernels.is_ready("numba", screening):
        return "portable", "the job is too small to wait for Numba's kernels to load"
    if screening and min(_times("portable", shape, encoded)) < _times("numba", shape, encoded)[1]:
        return "portable", "k is too large for Numba's kernels to gain"
    return "numba", "Numba's kernels are fastest on the CPU"


def choose(settings: Settings, kind: Kind, metric: Metric, shape: Shape, encoded: bool) -> Choice:
    """Decide how to search arrays of `kind`. `encoded` says that codes exist, or will serve later searches too."""
    name, why_kernel = _choose_kernel(settings, kind, metric, shape, encoded)
    screening, why_method = _screens(name, metric, shape, encoded)
    # A thread pays from about 0.2 ms of work (measured).
    job = make_job(settings, kind, name, shape.k, 1 + int(_times(name, shape, encoded)[screening] // 400_000))
    return Choice(job, job.kernel.precisions(kind, shape.features) if screening else (), f"{why_method}; {why_kernel}")


def make_job(settings: Settings, kind: Kind, kernel: str, k: int, useful_threads: int) -> Job:
    memory = int((settings.working_memory or 512) * 2**20)
    # Other libraries bring their own threads.
    threads = min(settings.threads, useful_threads) if kind.library == "numpy" and useful_threads > 1 else 1
    return Job(kernels.load(kernel), k, threads, memory, kind.is_gpu)


def describe(choice: Choice, shape: Shape, algorithm: str) -> Plan:
    job, why = choice.job, choice.why
    sizes = (job, shape.rows, max(1, min(shape.queries, tiles.batch(job, shape.features))), shape.features)
    cut: tiles.Tiles | tiles.StagedTiles
    if not choice.precisions:
        method, precision, cut = "direct differences", "float64", tiles.direct(*sizes)
    else:
        method, precision = "screen and refine", choice.precisions[0]
        cut = tiles.fused(*sizes) if job.is_fused else tiles.staged(*sizes)
    if job.kernel.NAME == "numba":
        why += f" ({job.kernel.ROUTE})"
    if algorithm not in ("auto", "brute"):
        why += f"; algorithm={algorithm!r} is served by brute force, which gives the same answer"
    return Plan("brute", method, job.kernel.NAME, precision, (cut.queries, cut.rows), job.threads, why)
