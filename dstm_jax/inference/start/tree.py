"""Clusters or topics, merged pair by pair by the words that they share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from dstm_jax.inference.start.sample import Labels, Sample, compact

SAME_SUBJECT = 0.4  # the likeness above which two clusters are parts of one subject


class Affinity(NamedTuple):
    """How far each two clusters favour the same words, beyond what their sizes lead one to expect.

    These are the inner products of correspondence analysis, so a merge only adds rows and columns.
    """

    products: Float[np.ndarray, "clusters clusters"]
    sizes: Float[np.ndarray, " clusters"]

    @classmethod
    def of(
        cls, counts: Float[np.ndarray, "words clusters"], chance: Float[np.ndarray, " clusters"]
    ) -> Self:
        """`chance` is what each cluster's tokens add by meeting themselves, which is left out."""
        scaled = counts / np.sqrt(np.maximum(counts.sum(1, keepdims=True), 1e-9))
        products = (scaled.T @ scaled).astype(float) - np.diag(chance)
        sizes = np.maximum(products.sum(1), 1e-9)
        return cls(products - np.outer(sizes, sizes) / sizes.sum(), sizes)

    @classmethod
    def of_clusters(cls, sample: Sample, labels: Labels) -> Self:
        alone = sample.counts.data**2 / sample.frequencies[sample.counts.indices]
        return cls.of(sample.word_counts(labels), np.bincount(labels, sample.by_document(alone)))


class Merge(NamedTuple):
    kept: int
    gone: int
    likeness: float  # near 1 for two halves of one subject, and below 0 for unrelated ones


def merges(affinity: Affinity) -> Iterator[Merge]:
    """First the parts of one subject, most alike first. Then subjects, the small before the large,
    since by likeness alone one cluster would swallow all the rest.
    """
    products, sizes = (np.array(each) for each in affinity)
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-3 * sizes))
    barred = np.zeros(len(sizes))

    def priorities(rows: Int[np.ndarray, " rows"] | int) -> Float[np.ndarray, "*rows clusters"]:
        likeness = products[rows] / (norms[rows, None] * norms)
        by_size = np.minimum(likeness / np.sqrt(1 + sizes[rows, None] * sizes), likeness)
        return np.where(likeness > SAME_SUBJECT, 1 + likeness, by_size) + barred

    queue = priorities(np.arange(len(sizes)))
    np.fill_diagonal(queue, -np.inf)
    bounds = queue.max(1)  # a merge may leave one too high, which is put right when it is reached
    for _ in range(len(sizes) - 1):
        while queue[row := bounds.argmax(), column := queue[row].argmax()] < bounds[row]:
            bounds[row] = queue[row, column]
        kept, gone = sorted((int(row), int(column)))
        yield Merge(kept, gone, products[kept, gone] / (norms[kept] * norms[gone]))
        products[kept] += products[gone]
        products[:, kept] += products[:, gone]
        sizes[kept] += sizes[gone]
        norms[kept] = np.sqrt(max(products[kept, kept], 1e-3 * sizes[kept]))
        barred[gone] = -np.inf
        queue[kept] = queue[:, kept] = priorities(kept)
        queue[:, gone] = queue[kept, kept] = bounds[gone] = -np.inf
        bounds[kept] = queue[kept].max()


def merged(
    tree: Iterable[Merge], n_clusters: int, least: int, most: int, likeness: float = 0
) -> Int[np.ndarray, " clusters"]:
    """Each cluster's group. Merges go on to `most` groups, and then while they pass `likeness`."""
    groups = np.arange(n_clusters)
    for left, merge in zip(range(n_clusters, least, -1), tree, strict=False):
        if left <= most and merge.likeness <= likeness:
            break
        groups[groups == merge.gone] = merge.kept
    return compact(groups)
