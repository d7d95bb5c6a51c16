"""The inner loops in Array API calls: the reference for the tuned twins, and the path that runs everywhere."""

from .keys import block_keys, pair_keys, sort_pairs, table_keys
from .screening import GROUP, SMALLEST_GROUP, TILE_BYTES, blank_codes, encode, near, precisions, scores, screen
from .trees import boxes_at, build_tree, tree_near, tree_nearest

NAME = "portable"
__all__ = [
    "GROUP",
    "SMALLEST_GROUP",
    "TILE_BYTES",
    "blank_codes",
    "block_keys",
    "boxes_at",
    "build_tree",
    "encode",
    "near",
    "pair_keys",
    "precisions",
    "scores",
    "screen",
    "sort_pairs",
    "table_keys",
    "tree_near",
    "tree_nearest",
]
