"""Break a copy of the source in one place at a time, and check that the tests notice."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
#: A file, a piece of it, what to put there, and the tests that should then fail.
MUTANTS = [
    ("kernels/bounds.py", "(radius * PAD + query_errors) + row_errors", "radius", "exactly_the_radius and portable"),
    ("kernels/bounds.py", "delta = (features + 16) *", "delta = 0 *", "exactly_the_radius and portable"),
    (
        "kernels/cpu/encoding.py",
        "measured * rounding.grow",
        "measured * 0.5",
        "exactly_the_radius and numba",
    ),
    ("kernels/bounds.py", "Skim((features / 8 + 24) * 2.0**-23,", "Skim(0.0,", "skim_loses_no_row"),
    ("kernels/bounds.py", "is_rounded * 2.0**-21", "0.0", "skim_loses_no_row"),
    ("kernels/bounds.py", "math.sqrt(features) * 2.0**-60)", "0.0)", "skim_loses_no_row"),
    ("kernels/cpu/ordering.py", "is_above(rows, ids[", "is_above(rows * -1, -ids[", "order_of_keys_and_then_ids"),
    ("kernels/cpu/hashing.py", "table[place, 1] <= k", "table[place, 1] < k", "first_copies"),
    ("kernels/cpu/singles.py", ">= lists.k or not", ">= 1 or not", "walk_singly"),
    ("kernels/cpu/walking.py", "1 + 2.0**-18", "1.0", "test_trees and numba"),
    (
        "kernels/cpu/masks.py",
        'icmp_signed("<", i, j)',
        'icmp_signed(">", i, j)',
        "each_kind_of_data and tenths and numba",
    ),
    ("search/order.py", "namespace(ids).argsort(ids,", "namespace(ids).argsort(-ids,", "threads_and_memory and numpy"),
    (
        "search/staged.py",
        "ids = xp.sort(xp.where(filled, ids, NO_ROW), axis=1, stable=False)",
        "ids = xp.where(filled, ids, NO_ROW)",
        "tenths and portable",
    ),
    ("search/order.py", "ops.where_true(ids[:, 0] != own)", "ops.where_true(own < 0)", "identical_rows"),
    ("search/radius.py", "kept &= pairs.ids != ops.take(own[cut], pairs.owners)", "pass", "rows_against_themselves"),
]


def is_caught(file, old, new, tests):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "src", Path(folder) / "src")
        path = Path(folder) / "src" / "knn_xp" / file
        text = path.read_text(encoding="utf-8")
        assert old in text, f"{file} no longer holds {old!r}"
        path.write_text(text.replace(old, new), encoding="utf-8")
        command = [sys.executable, "-m", "pytest", "-xq", "tests", "-k", tests]
        env = os.environ | {"PYTHONPATH": str(Path(folder) / "src")}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True).returncode == 1


if __name__ == "__main__":
    missed = [mutant[:3] for mutant in MUTANTS if not is_caught(*mutant)]
    print(f"{len(MUTANTS) - len(missed)} of {len(MUTANTS)} were caught", *missed, sep="\n")
    sys.exit(bool(missed))
