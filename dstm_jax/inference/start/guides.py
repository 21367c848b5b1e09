"""What a model's priors can tell the start."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.start.finding import Start
from dstm_jax.inference.start.sample import Sample, one_blas_thread
from dstm_jax.models.priors.prior import Hints, Prior


class Guides(NamedTuple):
    """What is known before the number of topics is."""

    document_vectors: Float[np.ndarray, "documents dimensions"] | None = None
    word_vectors: Float[np.ndarray, "words size"] | None = None
    n_seeded: int = 0

    @classmethod
    def of(cls, corpus: Corpus, doc_prior: Prior, word_prior: Prior) -> Self:
        documents, words = doc_prior.hints(corpus), word_prior.hints(corpus)
        return cls(documents.document_vectors, words.word_vectors, len(words.names))

    def sample(self, counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Sample:
        return Sample.of(counts, n_topics, rng, self.document_vectors, self.word_vectors)


@one_blas_thread()
def matched(start: Start, counts: sparse.csr_array, hints: Hints) -> Start:
    """The start for a prior that has topics of its own, from seeds or from an earlier fit."""
    if hints.seeds is not None:
        return _with_seeds(start, counts, hints.seeds)
    return start if hints.topics is None else _in_order_of(start, np.asarray(hints.topics()))


def _with_seeds(
    start: Start, counts: sparse.csr_array, seeds: Bool[np.ndarray, "seeded words"]
) -> Start:
    """Give each seeded topic the documents that hold its seeds, and the cluster most like them."""
    hits = counts @ sparse.csr_array(seeds.T, dtype=float)
    seeded = (counts.T @ (hits / np.maximum(hits.sum(1), 1)[:, None])).toarray()
    table, stability, _ = _in_order_of(start, seeded.T)
    table = table * np.maximum(1 - seeded.sum(1) / np.maximum(counts.sum(0), 1), 0)[:, None]
    table[:, : len(seeds)] += seeded
    return Start(table, stability, guided=True)


def _in_order_of(start: Start, topics: Float[np.ndarray, "some words"]) -> Start:
    """The same clusters, with those most like the given topics first and in their order."""
    from scipy.optimize import linear_sum_assignment

    table, stability, guided = start
    likeness = np.sqrt(topics / topics.sum(1, keepdims=True)) @ np.sqrt(table / table.sum(0))
    first = linear_sum_assignment(likeness, maximize=True)[1]
    order = [*first, *np.setdiff1d(np.arange(len(stability)), first)]
    return Start(table[:, order], stability[order], guided)
