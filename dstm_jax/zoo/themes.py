"""Fitted topics, grouped along a tree."""

import numpy as np
from jaxtyping import Float

from dstm_jax.inference.start.sample import MAX_WORDS, largest_first, one_blas_thread
from dstm_jax.inference.start.tree import Affinity, Merge, merged, merges

MOST_THEMES = 20  # unless more are asked for
GROUPINGS = {"themes", "tree"}


@one_blas_thread()
def grouped(
    counts: Float[np.ndarray, "topics words"], n_themes: int | None
) -> dict[str, np.ndarray]:
    """The `tree` and the `themes`, largest first. Unless their number is given, topics merge
    down to twice the root of their number, as long as they share more words than by chance.
    """
    table = counts.T[np.argsort(-counts.sum(0), kind="stable")[:MAX_WORDS]]
    alone = np.minimum(table, table**2) / np.maximum(table.sum(1, keepdims=True), 1e-9)
    tree = list(merges(Affinity.of(table, alone.sum(0))))
    least = min(round(2 * np.sqrt(len(counts))), MOST_THEMES)
    themes = merged(tree, len(counts), n_themes or least, n_themes or MOST_THEMES)
    return {"tree": _linkage(tree), "themes": largest_first(themes, counts.sum(1))}


def _linkage(tree: list[Merge]) -> Float[np.ndarray, "merges 4"]:
    """As SciPy writes a tree. A merge's height is its place in the order."""
    n_topics = len(tree) + 1
    nodes, sizes, rows = list(range(n_topics)), [1] * n_topics, []
    for step, (kept, gone, _) in enumerate(tree):
        sizes[kept] += sizes[gone]
        rows.append([nodes[kept], nodes[gone], step + 1, sizes[kept]])
        nodes[kept] = n_topics + step
    return np.array(rows, float).reshape(-1, 4)
