"""What several clusterings of the same documents agree on."""

import numpy as np
from jaxtyping import Float
from scipy import sparse

from dstm_jax.inference.start.sample import Labels, best_columns, compact, members, sparing
from dstm_jax.inference.start.tree import Affinity, merged, merges

PIECES_PER_CLUSTER, MOST_SPARE_PIECES = 3, 512
CONFUSED = 0.22  # the cosine above which the runs do not keep two clusters apart
ROUNDS = 3


def consensus(runs: list[Labels], least: int) -> Labels:
    """At most as many clusters as the median run has.

    A document is described by its cluster in each run. The large pieces on which two runs agree
    are merged by their cosine, and k-means follows.
    """
    votes = sparse.hstack([members(run, run.max() + 1).T for run in runs], "csr")

    def centres(labels: Labels) -> Float[np.ndarray, "votes clusters"]:
        return np.vstack([_overlaps(run, labels) for run in runs], dtype=np.float32)

    def nearest(table: Float[np.ndarray, "votes clusters"]) -> Labels:
        return best_columns(votes, table / np.linalg.norm(table, axis=0))

    n_clusters = round(np.median([run.max() + 1 for run in runs]))
    pairs = runs[0] * (runs[1].max() + 1) + runs[1]
    _, pieces, sizes = np.unique(pairs, return_inverse=True, return_counts=True)
    n_pieces = min(PIECES_PER_CLUSTER * n_clusters, n_clusters + MOST_SPARE_PIECES)
    large = np.argsort(-sizes, kind="stable")[:n_pieces]
    labels = compact(nearest((members(pieces, len(sizes)) @ votes)[large].T.toarray(order="C")))

    table = centres(labels).astype(float)
    tree = merges(Affinity(table.T @ table, sizes=np.zeros(table.shape[1])))
    labels = merged(tree, table.shape[1], least, n_clusters, CONFUSED)[labels]
    for _ in range(ROUNDS):
        labels = compact(sparing(labels, nearest(centres(labels)), least))
    return labels


def recurrence(labels: Labels, runs: list[Labels]) -> Float[np.ndarray, " clusters"]:
    """Each cluster's F1 with the cluster most like it in a run, as a mean over the runs."""

    def best_f1(run: Labels) -> Float[np.ndarray, " clusters"]:
        overlaps = _overlaps(labels, run)
        return (2 * overlaps / np.maximum(np.add.outer(overlaps.sum(1), overlaps.sum(0)), 1)).max(1)

    return np.mean([best_f1(run) for run in runs], 0)


def _overlaps(first: Labels, second: Labels) -> Float[np.ndarray, "first second"]:
    shape = first.max() + 1, second.max() + 1
    return np.bincount(first * shape[1] + second, minlength=shape[0] * shape[1]).reshape(shape)
