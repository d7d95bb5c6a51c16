"""Choose a method and a kernel from sizes alone, and say why."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple, cast

from .. import kernels
from ..arrays import Kind
from ..metrics import Metric, Spatial
from ..settings import Settings
from . import costs
from .costs import Shape
from .history import HISTORY, LARGE, numba_needs
from .recipe import Recipe
from .tiles import Job

#: A screen's rounding allowance grows with the features, and past this many it would keep every row.
_WIDEST = 1 << 20
#: A screen needs this many rows for each neighbour, so as to have two groups for each.
_ROWS_PER_NEIGHBOUR = {"portable": 4, "sparse": 4, "numba": 4, "triton": 256}
#: Rows are sampled for their true dimension only if brute force would take this many times as long as that does.
_PROBE_PAYS = 12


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
        sums_gaps = option.method == "screen" and getattr(metric, "power", 2) != 2
        return numba_needs(option.method, by_radius, dtype if option.method == "tree" else sums_gaps)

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
            # A job that is this large with a few more queries will probably be followed by others.
            longer = self._replace(shape=self.shape._replace(queries=self.shape.queries + 64)).options("portable")
            is_large = self.best(longer).nanoseconds >= LARGE / (30 if self.kind.is_gpu else 1)
            if not (is_large or HISTORY.is_due(name, self.best(tuned).method)):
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
