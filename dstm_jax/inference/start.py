"""The spectral start: cluster a sample of the documents, and count each cluster's words."""

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from dstm_jax.corpus.blocks import power_of_two
from dstm_jax.inference.clustering import cluster, rank_for
from dstm_jax.models.words import reduced

SAMPLE_DOCUMENTS = 2**14
SAMPLE_ENTRIES = 2**22
SAMPLE_WORDS = 2**14
DEGREE_FLOOR = 0.7  # of the mean degree; it keeps rare words from being scaled up too far
NOISE = 0.1  # the share of each word's tokens that starts at random


def starting_counts(
    counts: sparse.csr_array,
    n_topics: int,
    rng: np.random.Generator,
    device: jax.Device,
    vectors: Float[np.ndarray, "documents dimensions"] | None = None,
    word_vectors: Float[np.ndarray, "words size"] | None = None,
) -> Float[np.ndarray, "words topics"]:
    """Each word's tokens shared among the topics; at random, if there is too little to cluster.

    The documents' `vectors` are clustered along with their words; sums of `word_vectors` can
    stand in for them.
    """
    totals = counts.sum(0)[:, None]
    noise = rng.standard_exponential((len(totals), n_topics), np.float32)
    noise *= totals / noise.sum(1, keepdims=True)

    rows = rng.permutation(np.flatnonzero(np.diff(counts.indptr)))
    rows = rows[: max(SAMPLE_DOCUMENTS, power_of_two(64 * n_topics))]
    rows = rows[: max(np.searchsorted(np.diff(counts.indptr)[rows].cumsum(), SAMPLE_ENTRIES), 1)]
    sample = counts[rows]
    if min(len(rows), int(np.count_nonzero(totals))) < n_topics or n_topics == 1:
        return noise

    if vectors is not None:
        vectors = vectors[rows]
    elif word_vectors is not None:
        vectors = reduced(sample.astype(np.float32).log1p() @ word_vectors, rank_for(n_topics))
    clusters = cluster(_weighted(sample), n_topics, rng, device, vectors)
    cells = sample.indices.astype(np.int64) * n_topics + np.repeat(clusters, np.diff(sample.indptr))
    clustered = np.bincount(cells, sample.data, noise.size).reshape(noise.shape)
    return (1 - NOISE) * clustered * (totals.sum() / sample.sum()) + NOISE * noise


def with_background(start: Float[np.ndarray, "words topics"]) -> Float[np.ndarray, "words topics"]:
    """Merge the two most alike topics, and give the freed one what most topics have in common.

    Long texts share many words whatever their subject. Clusters of documents leave no topic for
    those, and sweeps do not open one.
    """
    sizes = start.sum(0)
    roots = np.sqrt(start / sizes)
    costs = (1 - roots.T @ roots) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    np.fill_diagonal(costs, np.inf)
    kept, freed = np.unravel_index(costs.argmin(), costs.shape)
    merged = start.copy()
    merged[:, kept] += start[:, freed]
    merged = np.delete(merged, freed, axis=1)

    sizes = merged.sum(0)
    common = 0.9 * np.minimum(np.median(merged / sizes, axis=1, keepdims=True) * sizes, merged)
    return np.column_stack([merged - common, common.sum(1)])


def with_seeds(
    start: Float[np.ndarray, "words topics"],
    counts: sparse.csr_array,
    seeds: Bool[np.ndarray, "seeded words"],
) -> Float[np.ndarray, "words topics"]:
    """Give each seeded topic the documents that hold its seeds, and the cluster most like them."""
    hits = counts @ sparse.csr_array(seeds.T, dtype=float)
    seeded = (counts.T @ (hits / np.maximum(hits.sum(1), 1)[:, None])).toarray()
    start = in_order_of(start, seeded.T)
    start = start * np.maximum(1 - seeded.sum(1) / np.maximum(counts.sum(0), 1), 0)[:, None]
    start[:, : len(seeds)] += seeded
    return start


def in_order_of(
    start: Float[np.ndarray, "words topics"], topics: Float[np.ndarray, "some words"]
) -> Float[np.ndarray, "words topics"]:
    """The same clusters, with those most like the given topics first and in their order."""
    from scipy.optimize import linear_sum_assignment

    likeness = np.sqrt(topics / topics.sum(1, keepdims=True)) @ np.sqrt(start / start.sum(0))
    matched = linear_sum_assignment(likeness, maximize=True)[1]
    return start[:, [*matched, *np.setdiff1d(np.arange(start.shape[1]), matched)]]


def _weighted(sample: sparse.csr_array) -> sparse.coo_array:
    """Damped counts in unit rows, with common words scaled down as in spectral clustering."""
    frequency = np.bincount(sample.indices, minlength=sample.shape[1])
    matrix = sample[:, np.argsort(-frequency, kind="stable")[:SAMPLE_WORDS]].tocoo()
    values = 1 + np.log(matrix.data, dtype=np.float32)
    values /= np.sqrt(np.bincount(matrix.row, values**2))[matrix.row]
    degrees = np.bincount(matrix.col, values)
    matrix.data = values / np.sqrt(degrees + DEGREE_FLOOR * degrees.mean())[matrix.col]
    return matrix
