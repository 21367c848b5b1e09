"""The documents that are clustered."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse
from threadpoolctl import ThreadpoolController

from dstm_jax.resources.word_vectors import reduced, unit

MAX_DOCUMENTS, DOCUMENTS_PER_TOPIC = 2**14, 64  # many topics raise the limit
FEW_PER_TOPIC = 4
MAX_ENTRIES = 2**20
MAX_WORDS = 2**14
CHUNK_CELLS = 2**18  # documents times clusters, scored at once

Labels = Int[np.ndarray, " documents"]
Vectors = Float[np.ndarray, "documents dimensions"]

_libraries = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin while they wait for each other, which on a busy machine is for long."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


@dataclass(frozen=True, eq=False)
class Sample:
    """Some documents, over the words that link two of them. A word's repeats are damped."""

    rows: Int[np.ndarray, " documents"]  # in the corpus
    counts: sparse.csr_array
    vectors: Vectors | None

    @classmethod
    @one_blas_thread()
    def of(
        cls,
        counts: sparse.csr_array,
        n_topics: int,
        rng: np.random.Generator,
        vectors: Vectors | None = None,
        word_vectors: Float[np.ndarray, "words size"] | None = None,
    ) -> Self:
        """Sums of `word_vectors` can stand in for the documents' own `vectors`."""
        entries = np.diff(counts.indptr)
        rows = rng.permutation(np.flatnonzero(entries))
        affordable = np.searchsorted(entries[rows].cumsum(), MAX_ENTRIES, "right")
        rows = rows[: max(min(affordable, MAX_DOCUMENTS), DOCUMENTS_PER_TOPIC * n_topics)]
        chosen = counts[rows]
        frequency = np.bincount(chosen.indices, minlength=counts.shape[1])
        columns = np.argsort(-frequency, kind="stable")[:MAX_WORDS]
        # A word of one document links nothing, but where few are linked it tells them apart.
        few = np.count_nonzero(chosen @ (frequency > 1)) < FEW_PER_TOPIC * n_topics
        columns = columns[frequency[columns] > (0 if few else 1)]
        if vectors is not None:
            vectors = unit(vectors[rows]).astype(np.float32)
        elif word_vectors is not None:
            vectors = reduced(chosen.astype(np.float32).log1p() @ word_vectors)
        chosen = damped(chosen[:, columns])
        if vectors is not None:
            return cls(rows, chosen, vectors)
        linked = np.diff(chosen.indptr) > 0
        return cls(rows[linked], chosen[linked], None)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def owners(self) -> Int[np.ndarray, " entries"]:
        return np.repeat(np.arange(len(self)), np.diff(self.counts.indptr))

    @cached_property
    def lengths(self) -> Float[np.ndarray, " documents"]:
        return self.counts.sum(1)

    @cached_property
    def frequencies(self) -> Float[np.ndarray, " words"]:
        return self.counts.sum(0)

    @cached_property
    def features(self) -> sparse.csr_array:
        """The counts, and a column of ones through which a cluster's size enters its score."""
        return sparse.hstack([self.counts, np.ones((len(self), 1), np.float32)], "csr")

    def by_document(self, values: Float[np.ndarray, " entries"]) -> Float[np.ndarray, " documents"]:
        return np.bincount(self.owners, values, len(self))

    def word_counts(self, labels: Labels) -> Float[np.ndarray, "words clusters"]:
        """Each word's tokens in each cluster."""
        table = np.zeros((self.counts.shape[1], labels.max() + 1), np.float32)
        np.add.at(table.ravel(), self.cells(labels), self.counts.data)
        return table

    def cells(self, labels: Labels) -> Int[np.ndarray, " entries"]:
        """Each entry's place in the flattened `word_counts`."""
        return self.counts.indices * (labels.max() + 1) + labels[self.owners]


def damped(counts: sparse.csr_array) -> sparse.csr_array:
    """A word's repeats within one text say less than its first use."""
    values = 1 + np.log(counts.data, dtype=np.float32)
    return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)


def members(labels: Labels, n_clusters: int) -> sparse.csc_array:
    """Clusters by documents, with a 1 where a document belongs."""
    n = len(labels)
    return sparse.csc_array((np.ones(n, np.float32), labels, np.arange(n + 1)), (n_clusters, n))


def compact(labels: Labels) -> Labels:
    """The same clusters, numbered without gaps."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


def largest_first(labels: Labels, weights: Float[np.ndarray, " documents"]) -> Labels:
    """The same clusters, numbered by their members' total weight."""
    return _ranks(-np.bincount(labels, weights))[labels]


def chunks(n_documents: int, n_clusters: int) -> Iterator[slice]:
    step = max(CHUNK_CELLS // n_clusters, 1)
    return (slice(start, start + step) for start in range(0, n_documents, step))


def best_columns(rows: sparse.csr_array, table: Float[np.ndarray, "ids clusters"]) -> Labels:
    """The `argmax` of each row of the product, which is never held whole."""
    parts = chunks(rows.shape[0], table.shape[1])
    return np.concatenate([(rows[part] @ table).argmax(1) for part in parts])


def sparing(labels: Labels, moved: Labels, least: int) -> Labels:
    """Undo the moves out of the largest clusters that died, until `least` are alive."""
    sizes = np.bincount(labels)
    while True:
        dead = np.flatnonzero(np.bincount(moved, minlength=len(sizes)) == 0)
        lacking = min(least, len(sizes)) - (len(sizes) - len(dead))
        if lacking <= 0:
            return moved
        spared = dead[np.argsort(-sizes[dead], kind="stable")[:lacking]]
        moved = np.where(np.isin(labels, spared), labels, moved)


def lowest(
    scores: Float[np.ndarray, " clusters"], eligible: Bool[np.ndarray, " clusters"], most: int
) -> Bool[np.ndarray, " clusters"]:
    """At most `most` of the eligible clusters: those with the lowest scores."""
    return eligible & (_ranks(np.where(eligible, scores, np.inf)) < most)


def _ranks(scores: Float[np.ndarray, " clusters"]) -> Int[np.ndarray, " clusters"]:
    return np.argsort(np.argsort(scores, kind="stable"))
