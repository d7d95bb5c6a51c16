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
#: A screen needs this many rows for each neighbour, so as to have two groups for each.
_ROWS_PER_NEIGHBOUR = {"portable": 4, "numba": 4, "triton": 256}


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
    """Nanoseconds, as (fixed, per feature). Only their ratios matter."""

    direct: tuple[float, float]  # for each pair
    screen: tuple[float, float]  # for each pair
    encode: tuple[float, float]  # for each row
    refine: tuple[float, float]  # for each neighbour
    sort: float  # for each neighbour, times k
    start: float  # for each screened search


#: By kernel, and whether on a GPU. The CPU's are measured on one core of AMD Zen 5. The GPU's are estimated from the
#: memory traffic and the launches of each step.
_COSTS = {
    ("portable", False): _Costs((8, 1), (0.5, 0.01), (30, 2), (300, 3), 0, 60_000),
    ("numba", False): _Costs((12, 0.12), (0.05, 0.003), (20, 0.3), (100, 0.4), 0.25, 50_000),
    ("portable", True): _Costs((0.05, 0.02), (0.002, 0.00002), (0.5, 0.03), (2, 0.05), 0, 1_000_000),
    ("triton", True): _Costs((0.05, 0.002), (0.0004, 0.000002), (0.1, 0.002), (1, 0.004), 0, 300_000),
}


def _times(kernel: str, kind: Kind, shape: Shape, encoded: bool) -> tuple[float, float]:
    """Estimate the nanoseconds that direct differences take, and a screen."""
    costs, pairs = _COSTS[kernel, kind.is_gpu or kernel == "triton"], shape.rows * shape.queries
    direct, screen, encode, refine = (fixed + each * shape.features for fixed, each in costs[:4])
    once = costs.start + (0 if encoded else 100_000 + shape.rows * encode)
    return pairs * direct, once + pairs * screen + shape.queries * (encode + shape.k * (refine + costs.sort * shape.k))


def _screens(kernel: str, kind: Kind, metric: Metric, shape: Shape, encoded: bool) -> tuple[bool, str]:
    if not isinstance(metric, Embedded):
        return False, f"{metric.name} distances cannot be screened by products"
    direct, screen = _times(kernel, kind, shape, encoded)
    if direct <= screen or shape.k * _ROWS_PER_NEIGHBOUR[kernel] > shape.rows or shape.features > _WIDEST:
        return False, "at this size a screen would cost more than it saves"
    return True, f"{metric.name} distances can be screened by products"


def _choose_kernel(settings: Settings, kind: Kind, metric: Metric, shape: Shape, encoded: bool) -> tuple[str, str]:
    if settings.kernels == "portable":
        return "portable", "the portable kernels were asked for"
    name = settings.kernels if settings.kernels != "auto" else "triton" if kind.is_gpu else "numba"
    obstacle, whose = kernels.obstacle(name, kind, metric, shape.features), f"{name.title()}'s kernels"
    if settings.kernels == name:
        if obstacle:
            raise ValueError(f"kernels={name!r} was asked for, but {obstacle}. Use kernels='auto'.")
        return name, f"{whose} were asked for"
    if obstacle:
        return "portable", obstacle
    screening = _screens(name, kind, metric, shape, encoded)[0]
    work = shape.rows * (shape.queries + 64) * (shape.features + 32)
    if work < _LARGE and not kernels.is_ready(name, screening):
        return "portable", f"the job is too small to wait for {whose} to load"
    portable = _times("portable", kind, shape, encoded)[_screens("portable", kind, metric, shape, encoded)[0]]
    if portable < _times(name, kind, shape, encoded)[screening]:
        return "portable", f"k is too large for {whose} to gain"
    return name, f"{whose} are fastest here"


def choose(settings: Settings, kind: Kind, metric: Metric, shape: Shape, encoded: bool) -> Choice:
    """Decide how to search arrays of `kind`. `encoded` says that codes exist, or will serve later searches too."""
    name, why_kernel = _choose_kernel(settings, kind, metric, shape, encoded)
    screening, why_method = _screens(name, kind, metric, shape, encoded)
    job = make_job(settings, kind, name, shape.k, _times(name, kind, shape, encoded)[screening])
    precisions = job.kernel.precisions(kind, shape.features) if screening else ()
    if kind.is_gpu and name == "triton" and shape.rows < 2000 * shape.k:
        precisions = precisions[-1:]  # the narrower type's extra survivors would cost more than its products save
    return Choice(job, precisions, f"{why_method}; {why_kernel}")


def make_job(settings: Settings, kind: Kind, kernel: str, k: int, nanoseconds: float) -> Job:
    memory = int((settings.working_memory or 512) * 2**20)
    if kind.is_gpu and settings.working_memory is None:
        # Asking the driver takes time, which a job that needs little memory can save.
        memory = max(1 << 24, min(kind.free_memory() // 2, 1 << 33)) if nanoseconds > 400_000 else 1 << 28
    # A thread pays from about 0.2 ms of work (measured). Other libraries bring their own threads.
    useful = 1 + int(nanoseconds // 400_000) if kind.library == "numpy" else 1
    return Job(kernels.load(kernel), k, min(settings.threads, useful) if useful > 1 else 1, memory, kind.is_gpu)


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
