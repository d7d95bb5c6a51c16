"""An exhaustive float64 search that shares no code with the library."""

import numpy as np


def folded(terms):
    """Pad the last axis with zeros to a power of two, and add its upper half onto its lower until one is left."""
    width = 1
    while width < terms.shape[-1]:
        width *= 2
    padded = np.zeros((*terms.shape[:-1], width))
    padded[..., : terms.shape[-1]] = terms
    while width > 1:
        width //= 2
        padded = padded[..., :width] + padded[..., width:]
    return padded[..., 0]


def _unit_sized(rows):
    return np.ldexp(rows, -np.frexp(np.abs(rows).max(axis=-1, keepdims=True))[1])


def keys_and_distances(X, query, metric, p=2, centre=0.0, weights=1.0):
    if metric == "cosine":
        X, query = _unit_sized((X - centre) * weights), _unit_sized((query - centre) * weights)
        inner, lengths = folded(X * query), folded(X * X) * folded(query * query)
        keys = np.divide(-inner * np.abs(inner), lengths, out=np.zeros(len(X)), where=lengths > 0)
        return keys, np.clip(1 + np.sign(keys) * np.sqrt(np.abs(keys)), 0, 2)
    if metric == "inner_product":
        return 0.0 - folded(X * query), 0.0 - folded(X * query)
    sizes = np.abs((query - X) * weights)
    if metric == "chebyshev":
        return sizes.max(axis=1), sizes.max(axis=1)
    if metric == "manhattan":
        return folded(sizes), folded(sizes)
    if metric == "minkowski":
        keys = folded(sizes * sizes * sizes if p == 3 else sizes**p)
        return keys, keys ** (1 / p)
    keys = folded(sizes * sizes)
    return keys, keys if metric == "sqeuclidean" else np.sqrt(keys)


def search(X, k, queries=None, metric="euclidean", **how):
    X = np.asarray(X, dtype=np.float64)
    asked = X if queries is None else np.asarray(queries, dtype=np.float64)
    distances, indices = np.empty((len(asked), k)), np.empty((len(asked), k), np.int64)
    for i, query in enumerate(asked):
        keys, every = keys_and_distances(X, query, metric, **how)
        order = np.argsort(keys, kind="stable")
        indices[i] = (order[order != i] if queries is None else order)[:k]
        distances[i] = every[indices[i]]
    return distances, indices


def within(X, radius, queries=None, metric="euclidean"):
    """Return flat distances, flat indices and offsets."""
    distances, indices = search(X, len(X) - (queries is None), queries, metric)
    kept = distances <= np.reshape(radius, (-1, 1))
    return distances[kept], indices[kept], np.append(0, np.cumsum(kept.sum(axis=1)))
