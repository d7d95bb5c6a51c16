"""Estimate how long each method takes, in nanoseconds on one core. Only ratios matter.

The CPU's figures are measured on AMD Zen 5. The GPU's are estimated from each step's memory traffic and launches.
"""

import math
from typing import NamedTuple

from ..metrics import Metric, Norm, Spatial

#: The sample that tells how many dimensions some rows fill.
PROBE_ROWS, PROBE_QUERIES = 4096, 8


class Shape(NamedTuple):
    rows: int
    queries: int
    features: int
    k: int


class Estimate(NamedTuple):
    #: Making the codes or the tree, which later searches are spared.
    build: float
    search: float


class _Costs(NamedTuple):
    """Each pair of numbers is (fixed, per feature)."""

    direct: tuple[float, float]  # for each pair
    products: tuple[float, float]  # for each pair
    gaps: tuple[float, float]  # for each pair
    encode: tuple[float, float]  # for each row
    refine: tuple[float, float]  # for each neighbour
    grow: tuple[float, float]  # for each row and level of a tree
    walk: tuple[float, float]  # for each row or box that is tried
    #: For each screened query, and each screened search.
    query: float
    start: float
    #: The queries that a screen costs, however few there are.
    fewest: int
    #: The share of a feature's values that the narrowest code cannot tell apart.
    coarseness: float
    #: For each row that direct differences read.
    read: tuple[float, float] = (0, 0)
    skim: tuple[float, float] = (0, 0)  # for each pair
    #: For each pair that is put in order.
    sort: float = 0


#: By kernel, and whether on a GPU.
_COSTS = {
    ("portable", False): _Costs(
        direct=(4, 1.5),
        products=(0.7, 0.01),
        gaps=(0, 0),
        encode=(50, 2),
        refine=(400, 3),
        grow=(8, 3),
        walk=(25, 12),
        query=1000,
        start=100_000,
        fewest=4,
        coarseness=0.001,
    ),
    ("numba", False): _Costs(
        direct=(0.2, 0.072),
        products=(0.085, 0.0033),
        gaps=(0.06, 0.024),
        encode=(19, 0.49),
        refine=(32, 0.3),
        grow=(1.4, 0.22),
        walk=(4.2, 0.38),
        query=350,
        start=300_000,
        fewest=5,
        coarseness=0.04,
        read=(0.2, 0.2),
        skim=(0.7, 0.012),
        sort=8,
    ),
    ("sparse", False): _Costs(
        direct=(300, 12),
        products=(3, 0.03),
        gaps=(4, 0.1),
        encode=(100, 20),
        refine=(500, 12),
        grow=(0, 0),
        walk=(0, 0),
        query=2000,
        start=1e6,
        fewest=4,
        coarseness=0,
    ),
    ("portable", True): _Costs(
        direct=(0.05, 0.02),
        products=(2e-3, 2e-5),
        gaps=(0, 0),
        encode=(0.5, 0.03),
        refine=(2, 0.05),
        grow=(0.3, 0.05),
        walk=(0.3, 0.1),
        query=20,
        start=1e6,
        fewest=64,
        coarseness=0.002,
    ),
    ("triton", True): _Costs(
        direct=(0.05, 2e-3),
        products=(4e-4, 2e-6),
        gaps=(4e-4, 1.5e-4),
        encode=(0.1, 2e-3),
        refine=(1, 4e-3),
        grow=(0.3, 0.05),
        walk=(0.03, 0.005),
        query=10,
        start=3e5,
        fewest=128,
        coarseness=0.002,
    ),
}


def _each(costs: tuple[float, float], features: int) -> float:
    return costs[0] + costs[1] * features


def _costs(kernel: str, on_gpu: bool) -> _Costs:
    return _COSTS[kernel, on_gpu or kernel == "triton"]


def direct(kernel: str, on_gpu: bool, metric: Metric, shape: Shape) -> Estimate:
    costs, (rows, queries, features, k) = _costs(kernel, on_gpu), shape
    pair = _each(costs.direct, features) * metric.effort(features)
    offered = (k + 2) * (0.7 + math.log(max(1.0, rows / k)))
    return Estimate(0, (rows + queries) * _each(costs.read, features) + queries * (rows * pair + offered * costs.sort))


def skim(kernel: str, on_gpu: bool, metric: Spatial, shape: Shape) -> Estimate:
    costs, (rows, queries, features, k) = _costs(kernel, on_gpu), shape
    offered = 1.3 * k + (0.9 * k + 3) * math.log(max(1.0, rows / k))
    each = rows * _each(costs.skim, features) + offered * costs.sort + (k + 4) * features * costs.refine[1] * 0.6
    return Estimate(0, 10_000 + rows * (3 + costs.read[1] * 0.8 * features) + queries * each)


def _filled(metric: Spatial, features: int) -> int:
    """The dimensions that points can fill. Rows of one length have one less."""
    return features - (metric.family in ("cosine", "correlation"))


def prefers_wide(kernel: str, on_gpu: bool, metric: Spatial, shape: Shape) -> bool:
    """Whether the narrowest codes would leave more rows to refine than their faster products make up for."""
    if kernel != "numba":
        return kernel == "triton" and on_gpu and shape.rows < 2000 * shape.k
    # They are too coarse in very few dimensions; and in many, or for a large k, where the distances are much alike.
    (rows, _, features, k), costs = shape, _COSTS[kernel, False]
    if _filled(metric, features) <= 2 or max((k + 10) * features / 3, 300 * k) > rows:
        return True
    # Where wide codes cost little more, they are worth it in case the rows lie in clusters.
    return 5 * rows * costs.products[1] * features < rows * _each(costs.products, features) + costs.query + 45 * k


def screen(kernel: str, on_gpu: bool, metric: Spatial, shape: Shape) -> Estimate:
    costs, (rows, queries, features, k) = _costs(kernel, on_gpu), shape
    is_wide = kernel == "numba" and prefers_wide(kernel, on_gpu, metric, shape)
    pair = _each(costs.products, features * (1 + is_wide)) if metric.power == 2 else _each(costs.gaps, features)
    encode = _each(costs.encode, features)
    each = encode + costs.query + k * (_each(costs.refine, features) * metric.effort(features) + costs.sort)
    build = max(100_000, min(costs.start, 300_000)) + rows * encode * (1 if metric.symmetric else 1.7)
    if kernel == "numba":  # clustered rows need encoding twice, and the methods without codes run no such risk
        build *= 1.5
    search = rows * max(queries, costs.fewest) * pair + queries * each
    # In few dimensions, many rows share each code. They are refined, unless a wider code costs less.
    crowd = queries * rows * (costs.coarseness / (1 + 9 * is_wide)) ** _filled(metric, features)
    crowd *= costs.refine[0] if is_wide else _each(costs.direct, features)
    return Estimate(build, costs.start + search + (crowd if is_wide else min(crowd, build + 3 * search)))


def dimensions(rows: int, tried: float) -> float:
    """Return the dimensions at which a lone query tries so much of a tree of `rows` in leaves of 8, for k = 4."""
    unbounded = tried / max(0.01, 1 - tried / (1.32 * rows))
    return max(1.0, (math.log2(unbounded) - 4) / 0.78)


def tree(kernel: str, on_gpu: bool, metric: Spatial, shape: Shape, dimensions: float) -> Estimate:
    """`dimensions` are those that the rows fill."""
    costs, plain, (rows, queries, features, k) = _costs(kernel, on_gpu), _costs("portable", on_gpu), shape
    axes, levels = metric.dimensions(features), math.log2(rows / 24 + 2)
    dimensions = min(dimensions, _filled(metric, features)) or 60  # with none, all rows tie
    tried, lanes = 21 * 2 ** min(0.92 * dimensions, 60) * ((k + 12) / 22) ** 0.55, 1
    if kernel != "portable":  # the more queries for each row, the more of its work a packet's lanes share
        shared, lanes = min(1.0, 0.15 + 0.03 * dimensions), min(9, max(1, queries))
        tried *= shared + (1 - shared) * min(1.0, math.log(max(1.0, rows / max(1, queries)), 1000))
    tried = 2 * levels + 1 / (1 / tried + lanes / rows)
    build, each = rows * (levels + 2) * _each(costs.grow, axes), tried * _each(costs.walk, axes)
    each += k * (costs.refine[0] / 8 + costs.sort * (1 + axes / 10 + min(k, 160) * min(axes - 1, 16) / 300))
    start = costs.start * (0.35 if kernel == "numba" else levels)
    if not isinstance(metric, Norm):
        build += rows * _each(plain.encode, 4 * features) / 2
        each = 2 * each + (k + 2) * _each(costs.refine, features) * metric.effort(features) * 0.8
        start += plain.start
    return Estimate(build + start, queries * each + start)
