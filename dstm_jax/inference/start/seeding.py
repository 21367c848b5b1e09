"""The first clusters, around documents that are unlike one another."""

import numpy as np
from scipy import sparse

from dstm_jax.inference.start.sample import Labels, Sample, chunks, compact

ROUNDS = 6
VECTORS_SHARE = 0.65  # of the likeness of two documents; alone, vectors blur jargon


def seeded(sample: Sample, n_clusters: int, rng: np.random.Generator) -> Labels:
    """k-means++ by cosine, many seeds at a time: a rare subject is far from all, and gets one."""
    norms = np.sqrt(sample.by_document(sample.counts.data**2), dtype=np.float32)
    directions = sparse.csr_array(sample.counts, copy=True)
    directions.data /= norms[sample.owners]

    labels = rng.integers(n_clusters, size=len(sample))
    likeness = np.zeros(len(sample), np.float32)
    for clusters in np.array_split(np.arange(n_clusters), min(ROUNDS, n_clusters)):
        waits = rng.standard_exponential(len(sample)) / (np.square(1 - likeness) + 1e-9)
        seeds = np.argpartition(waits, len(clusters) - 1)[: len(clusters)]
        centres = directions[seeds].T.toarray(order="C")
        for part in chunks(len(sample), len(seeds)):
            cosines = directions[part] @ centres
            if sample.vectors is not None:
                cosines += VECTORS_SHARE * (
                    sample.vectors[part] @ sample.vectors[seeds].T - cosines
                )
            nearest = cosines.argmax(1)
            best = cosines[np.arange(len(nearest)), nearest]
            labels[part] = np.where(best > likeness[part], clusters[nearest], labels[part])
            likeness[part] = np.maximum(best, likeness[part])
    return compact(labels)
