"""Race knn_xp on jobs drawn at random, each against the fastest peer that can do it. Writes sweep.md and sweep.png."""

import argparse
import json
import math
import pickle
import statistics
import tempfile
import time
import warnings
from importlib import import_module
from multiprocessing import TimeoutError, get_context
from pathlib import Path

import datasets
import numpy as np
from cases import Case
from contenders import CONTENDERS
from run import RESULTS, free_blas, machine

#: A peer is stopped once it has taken this many times as long as we did, and a second. That counts as its time.
_MOST = 10
OURS = ("knn_xp", "knn_xp torch", "knn_xp one call", "knn_xp estimator")
METRICS = ("euclidean",) * 5 + ("cosine", "cosine", "inner_product", "manhattan", "chebyshev")


def draw(rng, most_work, most_bytes):
    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    names = [*datasets.SYNTHETIC, "Gaussian", "Fashion-MNIST", "diamonds", "word vectors", "cities"]
    while True:
        data, dtype = str(rng.choice(names)), str(rng.choice(["float32", "float32", "float64", "uint8"]))
        n, m, d, k = between(100, 2e6), between(1, 1e5), between(1, 2048), between(1, 1000)
        if data in datasets.REAL:
            size, d = datasets.REAL[data][2]
            n = between(100, size * 0.8)
            m = min(m, size - n)
        fits = (
            n * m * d <= most_work
            and max(n, m) * d * np.dtype(dtype).itemsize <= most_bytes
            and k <= n
            and m * k <= 2e7
        )
        if fits and datasets.is_present(data):
            how = {"metric": str(rng.choice(METRICS)), "dtype": dtype, "order": str(rng.choice(list("CCCF")))}
            return Case("sweep", data, n, m, d, k, None, ours=(str(rng.choice(OURS)),), **how)


def _time(name, case, path, starts):
    """Return a contender's best seconds, or None if it cannot do the job. `starts` hears when the clock starts."""
    warnings.simplefilter("ignore")
    contender = CONTENDERS[name]
    X, Q = pickle.loads(path.read_bytes())
    # The dtype and the memory order are part of the job, so a library that needs others converts on the clock.
    search = contender.build(contender.convert(X[: max(100, case.k + 1)]), case)
    if search:
        search(contender.convert(Q[:1]))
    starts.put(None)
    if not search:
        return None
    if name in OURS:  # small jobs wait for no kernel by themselves, and this is not about a cold start
        with import_module("knn_xp").config(kernels="numba"):
            contender.build(contender.convert(X), case)(contender.convert(Q))
    times = []
    while not times or (len(times) < 20 and sum(times) < (0.3 if len(times) < 2 else 0.05)):
        start = time.perf_counter()
        contender.build(contender.convert(X), case)(contender.convert(Q))
        times.append(time.perf_counter() - start)
    return min(times)


def race(cases):
    """Each library lives in a process of its own, which is ended if it takes clearly longer than the best so far."""
    context, pools, rows = get_context("spawn"), {}, []
    with tempfile.TemporaryDirectory() as folder, context.Manager() as manager:
        path, starts = Path(folder) / "data", manager.Queue()

        def timed(name, case, patience=None):
            key = "knn_xp" if name in OURS else name
            pool = pools.get(key) or pools.setdefault(key, context.Pool(1))
            pending = pool.apply_async(_time, (name, case, path, starts))
            starts.get(timeout=300)
            try:
                return pending.get(patience)
            except TimeoutError:
                pools.pop(key).terminate()

        for case in cases:
            path.write_bytes(pickle.dumps(datasets.load(case)[:2], protocol=5))
            mine = timed(case.ours[0], case)
            best = _MOST * mine + 1, "none in time"
            for name in (name for name in _peers(case) if CONTENDERS[name].is_present):
                seconds = timed(name, case, best[0] + min(best[0], 1) + 0.4)
                best = min(best, (seconds, name)) if seconds else best
            label = f"{case.label}; {case.ours[0]}"
            rows.append({"label": label, "seconds": mine, "peer": best[1], "peer_seconds": best[0]})
            print(f"{_ratio(rows[-1]):6.1f}x {mine * 1e3:8.1f} ms  {label}; {best[1]}", flush=True)
        for pool in pools.values():
            pool.terminate()
    return rows


def _peers(case):
    """The likely winner goes first, to set the time that the others get."""
    trees, rest = ("pykdtree", "SciPy"), ("intelex", "FAISS", "scikit-learn")
    if case.metric == "chebyshev":
        rest = ("FAISS", "intelex", "scikit-learn")
    return (*trees, *rest) if case.features <= 6 else (*rest, *trees)


def _ratio(row):
    return row["peer_seconds"] / row["seconds"]


def report(draws, folder):
    from matplotlib.figure import Figure

    lines = [
        "| seed | jobs | geometric mean | that of jobs on which the peer takes 1 ms or more | least | tenth percentile "
        "| median | greatest | behind | over 10 ms behind |",
        "|---" * 10 + "|",
    ]
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for seed, (_, rows) in draws.items():
        ratios = list(map(_ratio, rows))
        spread = " | ".join(f"{value:.2f}x" for value in np.percentile(ratios, [0, 10, 50, 100]))
        behind = [sum(row["seconds"] > row["peer_seconds"] + slack for row in rows) for slack in (0, 0.01)]
        mean = statistics.geometric_mean(ratios)
        longer = statistics.geometric_mean([_ratio(row) for row in rows if row["peer_seconds"] >= 1e-3] or [math.nan])
        lines.append(
            f"| {seed} | {len(rows)} | **{mean:.2f}x** | {longer:.2f}x | {spread} | {behind[0]} | {behind[1]} |"
        )
        axes.plot([row["peer_seconds"] for row in rows], ratios, ".", label=f"seed {seed}")
    lines += [
        "",
        "Every job on which a peer was faster:",
        "",
        "| job | knn_xp, ms | fastest peer, ms |",
        "|---" * 3 + "|",
    ]
    for row in sorted(
        (row for _, rows in draws.values() for row in rows), key=lambda row: row["peer_seconds"] - row["seconds"]
    ):
        if _ratio(row) < 1:
            lines.append(
                f"| {row['label']} | {row['seconds'] * 1e3:.2f} | {row['peer']} {row['peer_seconds'] * 1e3:.2f} |"
            )
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="the fastest peer's seconds", ylabel="times as fast as that peer")
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.legend()
    figure.savefig(folder / "sweep.png", dpi=110)
    (folder / "sweep.md").write_text("\n".join(lines) + "\n")
    print("\n".join(lines))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, action="append", required=True, help="one for each draw")
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--most-work", type=float, default=1e11, help="the greatest rows x queries x features")
    parser.add_argument("--most-bytes", type=float, default=2e9, help="the most data")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options, draws = parser.parse_args(), {}
    free_blas()
    options.out.mkdir(parents=True, exist_ok=True)
    for seed in options.seed:
        rng = np.random.default_rng(seed)
        draws[seed] = (
            options.most_work,
            race([draw(rng, options.most_work, options.most_bytes) for _ in range(options.jobs)]),
        )
        (options.out / "sweep.json").write_text(json.dumps({"machine": machine(), "draws": draws}, indent=1) + "\n")
        report(draws, options.out)


if __name__ == "__main__":
    main()
