"""Draw the tutorial's pictures."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import knn_xp


def main():
    X, y = load_wine(return_X_y=True, as_frame=True)
    two, folder = X[["alcohol", "flavanoids"]], Path(__file__).parent
    chosen = knn_xp.KNeighborsClassifierCV(range(1, 100), weights=["uniform", "distance"], scale="standard").fit(X, y)
    knn_xp.plot.score_by_k(chosen).figure.savefig(folder / "score-by-k.png", dpi=90)
    figure, both = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for k, ax in zip((1, 25), both, strict=True):
        knn_xp.plot.decision_regions(knn_xp.KNeighborsClassifier(k, scale="standard").fit(two, y), ax).set_title(
            f"k = {k}"
        )
    figure.savefig(folder / "regions.png", dpi=90)
    model = knn_xp.KNeighborsClassifier(7, scale="standard").fit(two, y)
    knn_xp.plot.neighbors(model, [12.9, 2.5]).figure.savefig(folder / "neighbors.png", dpi=90)


if __name__ == "__main__":
    main()
