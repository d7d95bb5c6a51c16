"""Search 100,000 random rows, then classify the handwritten digits that scikit-learn ships."""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import knn_xp

rng = np.random.default_rng(0)
rows, queries = (rng.standard_normal((count, 128), dtype=np.float32) for count in (100_000, 2000))
index = knn_xp.Index(rows)
index.search(queries[:100], k=10)  # the first large search on a machine compiles its kernels
start = time.perf_counter()
distances, indices = index.search(queries, k=10)
print(f"{len(queries):,} queries in {time.perf_counter() - start:.3f} s")
print(f"query 0 is {distances[0, 0]:.3f} from row {indices[0, 0]}\n\n{index.explain(queries, k=10)}\n")

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = knn_xp.KNeighborsClassifier(5).fit(X_train, y_train)
print(f"digits: {model.score(X_test, y_test):.1%} right")
