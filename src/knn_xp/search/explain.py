"""The record of how a search runs."""

from dataclasses import dataclass, fields

from . import tiles
from .costs import Shape
from .plan import Choice
from .recipe import Recipe

#: What a plan calls each method, and the type that it compares pairs in if that is fixed.
METHODS = {
    "direct": ("direct differences", "float64"),
    "skim": ("screen and refine", "float32"),
    "screen": ("screen and refine", ""),
    "tree": ("tree walk", "float64"),
}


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
