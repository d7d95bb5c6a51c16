"""Choose a method and a kernel from sizes alone, and say why."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, cast

import numpy as np

from .. import kernels
from ..arrays import Array, Kind
from ..arrays.vetting import Sift
from ..metrics import Metric, Spatial
from ..settings import Settings, get_config
from . import costs, tiles
from .costs import Shape
from .tiles import Job

ALGORITHMS = ("auto", "brute", "kd_tree", "ball_tree")
#: What a plan calls each method, and the type that it compares pairs in if that is fixed.
METHODS = {
    "direct": ("direct differences", "float64"),
    "skim": ("screen and refine", "float32"),
    "screen": ("screen and refine", ""),
    "tree": ("tree walk", "float64"),
}
#: A job whose portable search, with 64 queries more, takes this many nanoseconds is worth waiting for tuned code.
#: So are smaller jobs that have lost as many between them, if that code only has to be loaded; or the second number,
#: if it has to be compiled.
_LARGE, _LONG = 15 * 10**6, 2 * 10**9
#: One kernel call that takes no more nanoseconds than this is over before anything better has begun (measured).
_SLIGHT = 700_000
#: A screen's rounding allowance grows with the features, and past this many it would keep every row.
_WIDEST = 1 << 20
#: A screen needs this many rows for each neighbour, so as to have two groups for each.
_ROWS_PER_NEIGHBOUR = {"portable": 4, "sparse": 4, "numba": 4, "triton": 256}
#: Rows are sampled for their true dimension only if brute force would take this many times as long as that does.
_PROBE_PAYS = 12


class _History:
    """What this process has run so far."""

    def __init__(self) -> None:
        #: The tuned code that is loaded, so that using it again costs no wait.
        self.loaded: set[Any] = {None}
        #: The nanoseconds that jobs have lost, since the last wait, by not waiting for tuned code.
        self.lost = 0.0
        self.has_numba = False

    def note(self, choice: "Choice") -> None:
        """Record that a choice is about to run."""
        self.lost += choice.loss
        if choice.needs not in self.loaded:
            if choice.job.kernel.NAME == "numba":  # every job checks its values, so that loop loads with the first
                choice.job.kernel.sift(np.ones((8, 8)), slice(0, 8), None)
                self.has_numba = True
            self.loaded.add(choice.needs)
            self.lost = 0.0

    @property
    def state(self) -> Hashable:
        """Changes when the same job would be planned otherwise."""
        return len(self.loaded), self.lost >= _LARGE, self.lost >= _LONG


HISTORY = _History()


@dataclass(frozen=True)
class Plan:
    """How a search runs. Print it to read it."""

    #: "brute" or "kd_tree".
    algorithm: str
    #: "screen and refine", "direct differences" or "tree walk".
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


class Recipe(NamedTuple):
    """What the user asked an index for."""

    metric: Metric
    algorithm: str = "auto"
    leaf_size: int = 30
    #: The arguments that `metric` was made of: its name, p, and its parameters.
    asked: tuple[Any, ...] = ()


class Outlook(NamedTuple):
    """What the plan may know beside the shape."""

    #: The methods whose structures exist, or will serve enough searches to count as free.
    paid: tuple[str, ...] = ()
    #: Measures the dimensions that the rows fill, with the given job's trees.
    dimensions: Callable[[Job], float] | None = None
    #: What else makes a tuned kernel compile afresh: whether the search is by radius, and the rows' type.
    variant: tuple[bool, Hashable] = False, None


class Choice(NamedTuple):
    job: Job
    #: "direct", "skim", "screen" or "tree".
    method: str
    #: The types to screen in, narrowest first.
    precisions: tuple[str, ...]
    why: str
    #: Names the compiled code that this needs. Whoever runs it tells `HISTORY`.
    needs: Hashable
    #: The nanoseconds that tuned code which is not loaded would save.
    loss: float = 0.0


class _Option(NamedTuple):
    nanoseconds: float
    method: str
    kernel: str


class _Planner(NamedTuple):
    settings: Settings
    kind: Kind
    recipe: Recipe
    shape: Shape
    outlook: Outlook

    def option(self, method: str, kernel: str, dimensions: float | None = None) -> _Option:
        metric: Any = self.recipe.metric
        extra = [dimensions or self.shape.features] if method == "tree" else []
        build, search = getattr(costs, method)(kernel, self.kind.is_gpu, metric, self.shape, *extra)
        return _Option(search + (0 if method in self.outlook.paid else build), method, kernel)

    def options(self, kernel: str) -> list[_Option]:
        """List the ways in which a kernel could do the job."""
        metric, (rows, _, features, k), methods = self.recipe.metric, self.shape, []
        is_spatial = isinstance(metric, Spatial) and metric.is_trusted
        if not kernels.obstacle(kernel, self.kind, metric, features):
            methods.append("direct")
            methods += ["skim"] * (kernels.can_skim(kernel, metric) and not self.outlook.variant[0])
            fits = is_spatial and features <= _WIDEST and k * _ROWS_PER_NEIGHBOUR[kernel] <= rows
            methods += ["screen"] * (fits and kernels.can_screen(kernel, metric))
        if is_spatial and self.recipe.algorithm != "brute" and kernels.can_walk(kernel, self.kind, metric, features):
            methods.append("tree")
        return [self.option(method, kernel) for method in methods]

    def needs(self, option: _Option) -> Hashable:
        metric, (by_radius, dtype) = self.recipe.metric, self.outlook.variant
        if option.kernel in ("portable", "sparse"):
            return None
        if option.kernel == "triton":
            return option.method, metric.family, self.shape.features, by_radius, dtype
        if option.method == "tree":
            return option.kernel, option.method, by_radius, dtype
        return option.kernel, option.method, by_radius, option.method == "screen" and getattr(metric, "power", 2) != 2

    def usable(self) -> tuple[list[_Option], str, float]:
        """Return the options that the settings allow and that are worth any wait, a word on them, and their loss."""
        asked = self.settings.kernels
        if not self.kind.is_dense and asked in ("auto", "portable"):
            return self.options("sparse"), "the rows are sparse", 0
        name = asked if asked != "auto" else "triton" if self.kind.is_gpu else "numba"
        tuned, whose = self.options(name), f"{name.title()}'s kernels"
        if asked != "auto" and tuned:
            return tuned, f"{'the portable kernels' if name == 'portable' else whose} were asked for", 0
        obstacle = kernels.obstacle(name, self.kind, self.recipe.metric, self.shape.features)
        if asked != "auto":
            raise ValueError(f"kernels={name!r} was asked for, but {obstacle}. Use kernels='auto'.")
        if name == "numba" and not obstacle and self.needs(self.best(tuned)) in HISTORY.loaded:
            return tuned, "", 0
        plain, ready = self.options("portable"), [option for option in tuned if self.needs(option) in HISTORY.loaded]
        if len(ready) < len(tuned):
            longer = self._replace(shape=self.shape._replace(queries=self.shape.queries + 64)).options("portable")
            is_due = (
                HISTORY.lost >= _LARGE and name == "numba" and kernels.load(name).is_cached(self.best(tuned).method)
            )
            is_large = self.best(longer).nanoseconds >= _LARGE / (30 if self.kind.is_gpu else 1)
            if not (is_large or is_due or HISTORY.lost >= _LONG):
                loss = self.best(ready + plain).nanoseconds - self.best(tuned + plain).nanoseconds
                return ready + plain, f"the job is too small to wait for {whose} to load", loss
        return tuned + plain, obstacle or f"{whose} would not be faster", 0

    def best(self, options: list[_Option]) -> _Option:
        trees = [option for option in options if option.method == "tree"]
        return min(trees if trees and self.recipe.algorithm == "kd_tree" else options)

    def sampled(self, options: list[_Option]) -> float | None:
        """Measure how many dimensions the rows fill, if that could tip the balance and is worth its time."""
        best, metric, (rows, _, features, _) = self.best(options), self.recipe.metric, self.shape
        if self.outlook.dimensions is None or ("tree", "numba") not in [option[1:] for option in options]:
            return None
        if best.method == "tree" or self.option("tree", "numba", 2).nanoseconds > best.nanoseconds:
            return None
        is_loaded = self.needs(self.option("tree", "numba")) in HISTORY.loaded
        if features > 16 and best.nanoseconds < 1e9 and not (is_loaded or kernels.load("numba").is_cached("tree")):
            return None  # a tree seldom wins there, so only a long search has its kernels compiled
        sample = Shape(min(rows, costs.PROBE_ROWS), 1, features, 4)
        build, walk = costs.tree("numba", False, cast(Spatial, metric), sample, features)
        if best.nanoseconds < _PROBE_PAYS * (build + walk * costs.PROBE_QUERIES / 4):
            return None
        return self.outlook.dimensions(make_job(self.settings, self.kind, "numba", 1, 0))


def choose(settings: Settings, kind: Kind, recipe: Recipe, shape: Shape, outlook: Outlook) -> Choice:
    """Decide how to search arrays of `kind`."""
    planner = _Planner(settings, kind, recipe, shape, outlook)
    (options, why_kernel, loss), rows = planner.usable(), f"{shape.features} features"
    if dimensions := planner.sampled(options):
        options.append(planner.option("tree", "numba", dimensions))
        rows += f" that fill about {dimensions:.0f} dimensions"
    best, methods = planner.best(options), {option.method for option in options}
    if recipe.algorithm == ("kd_tree" if best.method == "tree" else "brute"):
        why = f"algorithm={recipe.algorithm!r} was asked for"
    elif "tree" in methods:
        why = f"for {rows} and a job of this size, {'a tree' if best.method == 'tree' else 'brute force'} is faster"
    else:
        why = "no tree serves these rows and this metric"
    if best.method == "skim":
        why += "; codes would cost more than they save"
    elif best.method == "direct":
        why += "; a screen would cost more than it saves" if "screen" in methods else "; no screen serves this job"
    if best.kernel != "portable" and settings.kernels == "auto":
        why_kernel = f"{best.kernel.title()}'s kernels are fastest here"
    job = make_job(settings, kind, best.kernel, shape.k, best.nanoseconds, shape)
    if recipe.metric.name == "callable":  # it may not be safe on several threads
        job = replace(job, threads=1)
    precisions = job.kernel.precisions(kind, recipe.metric, shape.features) if best.method == "screen" else ()
    if len(precisions) > 1 and costs.prefers_wide(best.kernel, kind.is_gpu, cast(Spatial, recipe.metric), shape):
        precisions = precisions[-1:]  # the narrower type's extra survivors would cost more than its products save
    return Choice(job, best.method, precisions, f"{why}; {why_kernel}", planner.needs(best), loss)


def slight(settings: Settings, recipe: Recipe, shape: Shape, is_repeated: bool) -> str | None:
    """Name the loaded method that would search dense host rows in one brief call, if there is one."""
    metric, least, best = recipe.metric, _SLIGHT / (3 if is_repeated else 1.5 if shape.features <= 4 else 1), None
    if settings.kernels not in ("auto", "numba") or recipe.algorithm == "kd_tree":
        return None
    for method in ("direct", "skim") if shape.features > 8 and kernels.can_skim("numba", metric) else ("direct",):
        if ("numba", method, False, False) in HISTORY.loaded:
            nanoseconds = getattr(costs, method)("numba", False, metric, shape).search
            least, best = (nanoseconds, method) if nanoseconds < least else (least, best)
    return best if metric.family in kernels.FAMILIES["numba"] else None


def sifter(x: Array, metric: Metric, *, copy: bool) -> Sift | None:
    """Return the tuned loop that checks a matrix, if that is loaded and can serve."""
    if type(x) is not np.ndarray or x.size < 1 << 13 or not HISTORY.has_numba or get_config().kernels == "portable":
        return None
    fits = (x.flags.c_contiguous or (copy and x.flags.f_contiguous)) and x.dtype.isnative and sys.byteorder == "little"
    return kernels.load("numba").sift if fits and metric.family in kernels.FAMILIES["numba"] else None


def direct_job(settings: Settings, kind: Kind, metric: Metric, shape: Shape) -> Job:
    """Choose the kernel that computes every pair's key."""
    return choose(settings, kind, Recipe(metric, "brute"), shape._replace(k=shape.rows), Outlook()).job


def budget(settings: Settings, kind: Kind) -> int:
    """Return the working memory in bytes."""
    if kind.is_gpu and settings.working_memory is None:
        return max(1 << 24, min(kind.free_memory() // 2, 1 << 33))
    return int((settings.working_memory or 512) * 2**20)


def make_job(
    settings: Settings, kind: Kind, kernel: str, k: int, nanoseconds: float, shape: Shape | None = None
) -> Job:
    # Asking a GPU's driver what is free takes time, which a job that needs little can save.
    is_slight = kind.is_gpu and settings.working_memory is None and nanoseconds < 400_000
    memory = 1 << 28 if is_slight else budget(settings, kind)
    # A thread pays from about 0.4 ms of work (measured). Other libraries bring their own threads.
    useful = 1 + int(nanoseconds // 800_000) if kind.is_threaded else 1
    pace = nanoseconds / max(1, shape.rows * shape.queries) if shape else 0.0
    return Job(kernels.load(kernel), k, min(settings.threads, useful) if useful > 1 else 1, memory, kind.is_gpu, pace)


def describe(choice: Choice, shape: Shape, recipe: Recipe) -> Plan:
    job, why = choice.job, choice.why
    count = max(1, min(shape.queries, tiles.batch(job, shape, choice.method)))
    if job.kernel.NAME == "numba":
        why += f" ({job.kernel.ROUTE})"
    method, precision = METHODS[choice.method]
    if choice.method == "tree":
        return Plan("kd_tree", method, job.kernel.NAME, precision, (count, recipe.leaf_size), job.threads, why)
    screened = tiles.fused if job.is_fused else tiles.staged
    cutter = screened if choice.precisions else tiles.scanned if job.scans(recipe.metric) else tiles.direct
    cut = cutter(job, shape.rows, count, shape.features)
    return Plan("brute", method, job.kernel.NAME, precision or choice.precisions[0], cut[:2], job.threads, why)
