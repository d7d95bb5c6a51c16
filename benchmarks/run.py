"""Race knn_xp against every peer that is installed, and write results.json, table.md and chart.png."""

import argparse
import json
import os
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module, metadata
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import datasets
import measure
import report
from cases import CASES, ENVIRONMENTS
from contenders import CONTENDERS

from knn_xp.threads import usable_cores

RESULTS = Path(__file__).parents[1] / "docs" / "results"
PACKAGES = (
    "knn-xp",
    "numpy",
    "numba",
    "torch",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "scipy",
    "pykdtree",
    "triton",
    "flashlib",
)


def machine():
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info.read_text(), re.M)) if info.exists() else {}
    installed = {package.name.replace("_", "-"): package.version for package in metadata.distributions()}
    return {
        "cpu": ", family ".join(fields[name] for name in sorted(fields, reverse=True)) or platform.processor(),
        "gpu": import_module("torch").cuda.get_device_name() if CONTENDERS["torch GPU"].is_present else None,
        "cores": usable_cores(),
        "python": platform.python_version(),
        "versions": {name: installed[name] for name in PACKAGES if name in installed},
    }


def free_blas():
    """Unset, for the processes that this one starts, two variables that can halve a peer's speed."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)


def race(suite, cases):
    entries = {case: {} for case in cases}
    for name in dict.fromkeys(name for case in cases for name in (*case.ours, *case.peers)):
        if not CONTENDERS[name].is_present:
            continue
        print(f"{suite}: {name}", flush=True)
        own = [case for case in cases if name in (*case.ours, *case.peers)]
        with patch.dict(os.environ, ENVIRONMENTS.get(suite, {})), ProcessPoolExecutor(1, get_context("spawn")) as pool:
            for case, result in zip(own, pool.submit(measure.measure, name, own).result(), strict=True):
                entries[case] |= {name: result} if result else {}
    for case, results in entries.items():
        answers = [found for _, _, found in results.values()]
        wrong = [None] * len(answers) if answers and answers[0] is None else measure.share_wrong(case, answers)
        records = {
            name: {"seconds": round(seconds, 7), "peak_mib": peak, "wrong": share}
            for (name, (seconds, peak, _)), share in zip(results.items(), wrong, strict=True)
        }
        ours, peers = ({name: records[name] for name in side if name in records} for side in (case.ours, case.peers))
        if ours and peers:
            yield {"suite": suite, "label": case.label, "target": case.target, "ours": ours, "peers": peers}


def write(folder, here, rows):
    title = f"{here['cpu']}, {here['cores']} cores" + (f", {here['gpu']}" if here["gpu"] else "")
    versions = ", ".join(f"{name} {version}" for name, version in here["versions"].items())
    (folder / "results.json").write_text(json.dumps({"machine": here, "rows": rows}, indent=1) + "\n")
    (folder / "table.md").write_text(f"{title}. {versions}.\n\n{report.table(rows)}")
    if rows:
        report.chart(rows, title, folder / "chart.png")


def main():
    suites = list(dict.fromkeys(case.suite for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite", action="append", choices=suites, help="run these alone, and keep the others' results"
    )
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args()
    free_blas()
    path, here, chosen = options.out / "results.json", machine(), options.suite or suites
    earlier = json.loads(path.read_text()) if path.exists() else {}
    rows = earlier["rows"] if earlier.get("machine") == here else []
    options.out.mkdir(parents=True, exist_ok=True)
    for suite in (suite for suite in chosen if suite != "GPU" or here["gpu"]):
        latest = list(race(suite, [case for case in CASES if case.suite == suite and datasets.is_present(case.data)]))
        rows = sorted(
            [row for row in rows if row["suite"] != suite] + latest, key=lambda row: suites.index(row["suite"])
        )
        print(report.table(latest), flush=True)
        write(options.out, here, rows)


if __name__ == "__main__":
    main()
