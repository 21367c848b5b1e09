"""What a model's priors can tell the start."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.inference.start.finding import Start
from dstm_jax.inference.start.sample import Sample
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.informed import InformedPrior
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.priors.seed_words import SeedWordsPrior


class Guides(NamedTuple):
    """What is known before the number of topics is."""

    document_vectors: Float[np.ndarray, "documents dimensions"] | None = None
    word_vectors: Float[np.ndarray, "words size"] | None = None
    n_seeded: int = 0

    @classmethod
    def of(cls, corpus: Corpus, doc_prior: Prior, word_prior: Prior) -> Self:
        return cls(
            doc_prior.document_vectors(corpus) if isinstance(doc_prior, CovariatePrior) else None,
            word_prior.word_vectors() if isinstance(word_prior, InformedPrior) else None,
            len(word_prior.seeds) if isinstance(word_prior, SeedWordsPrior) else 0,
        )

    def sample(self, counts: sparse.csr_array, n_topics: int, rng: np.random.Generator) -> Sample:
        return Sample.of(counts, n_topics, rng, self.document_vectors, self.word_vectors)


def matched(start: Start, counts: sparse.csr_array, word_prior: Prior) -> Start:
    """The start for a prior that has topics of its own, from seeds or from an earlier fit."""
    if isinstance(word_prior, SeedWordsPrior):
        return _with_seeds(start, counts, word_prior.boosts[: len(word_prior.seeds)] > 0)
    if isinstance(word_prior, InformedPrior) and any(map(np.any, word_prior.parameters.values())):
        return _in_order_of(start, np.asarray(word_prior.concentration()))
    return start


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
