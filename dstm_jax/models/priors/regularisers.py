"""Priors on topics that favour words which occur together (Newman, Bonilla and Buntine, 2011)."""

from dataclasses import replace
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy import sparse

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import Prior, Summary, Table
from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree, static

NEIGHBOURS = 20
LEAST_TOGETHER = 3  # passages; PMI is mostly chance below that
WORDS_AT_ONCE = 2**10  # bounds the memory that counting pairs takes


class Relations(Tree):
    """The symmetric matrix C = I + N + Nᵀ, where each word has a fixed number of entries in N."""

    neighbours: Int[ArrayLike, "neighbours words"]
    strengths: Float[ArrayLike, "neighbours words"]

    @classmethod
    def of(cls, passages: sparse.csr_array, measure: Literal["pmi", "jaccard"]) -> Self:
        """Relate two words where either is among the other's nearest."""
        (n_passages, n_words), by_word = passages.shape, passages.T.tocsr()
        frequency = np.diff(by_word.indptr).astype(float)
        neighbours = np.zeros((NEIGHBOURS, n_words), np.int32)
        strengths = np.zeros((NEIGHBOURS, n_words), np.float32)
        common = np.flatnonzero(frequency >= LEAST_TOGETHER)
        for start in range(0, len(common), WORDS_AT_ONCE):
            words = common[start : start + WORDS_AT_ONCE]
            pairs = (by_word[words] @ passages).tocoo()
            keep = (pairs.data >= LEAST_TOGETHER) & (words[pairs.row] != pairs.col)
            word, other, both = words[pairs.row[keep]], pairs.col[keep], pairs.data[keep]
            if measure == "pmi":
                scores = np.log(both / (frequency[word] * frequency[other]) * n_passages).clip(0)
            else:
                scores = both / (frequency[word] + frequency[other] - both)
            order = np.lexsort((other, -scores, word))
            ranks = np.arange(len(word)) - np.searchsorted(word, word)
            best, ranks = order[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
            neighbours[ranks, word[best]], strengths[ranks, word[best]] = other[best], scores[best]
        # A pair that is in both words' lists must not count twice.
        listed, words = np.where(strengths > 0, neighbours, -1), np.arange(n_words)
        mutual = np.array([(listed[:, others] == words).any(0) for others in neighbours])
        return cls(neighbours, np.where(mutual, strengths / 2, strengths))

    def matrix(self) -> sparse.csr_array:
        others, strengths = np.asarray(self.neighbours), np.asarray(self.strengths)
        cells = np.indices(others.shape)[1].ravel(), others.ravel()
        listed = sparse.csr_array((strengths.ravel(), cells), (others.shape[1],) * 2)
        return sparse.eye_array(others.shape[1], format="csr") + listed + listed.T

    def times(self, rows: Float[ArrayLike, "rows words"]) -> Table:
        """Each row times C."""
        by_word = jnp.asarray(rows).T

        def add(total: Array, entries: tuple[Array, Array]) -> tuple[Array, None]:
            others, strengths = entries[0], entries[1][:, None]
            total += strengths * take(by_word, others)
            return total.at[others].add(strengths * by_word), None

        entries = jnp.asarray(self.neighbours), jnp.asarray(self.strengths)
        return jax.lax.scan(add, by_word, entries)[0].T


class Regulariser(Prior):
    """Topics as point estimates: each sweep moves `estimate` one step, which raises its objective.

    Engines read the estimate whatever the counts, so no token is left out of it.
    """

    relations: Relations
    smoothing: float
    estimate: Table | None = None  # in tokens

    def concentration(self) -> Float[Array, ""]:
        return jnp.asarray(self.smoothing, float)

    def topics(self, rows: Table) -> Table:
        """The topics that rows drawn from the Dirichlet stand for."""
        return rows

    def step(self, counts: Table, rows: Table) -> Table:
        """The tokens that the next estimate is proportional to, before smoothing."""
        raise NotImplementedError

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        return replace(self, estimate=jnp.zeros((n_topics, corpus.n_words)))

    def learn(self, counts: Table, occupied: Table) -> Self:
        assert self.estimate is not None
        old = jnp.where(self.estimate > 0, self.estimate, counts + self.smoothing)
        return replace(self, estimate=self.step(counts, _unit(old)) + self.smoothing)

    def summarise(self, counts: Table, occupied: Table) -> Summary:
        assert self.estimate is not None
        return self.topics(_unit(self.estimate)) * self.estimate.sum(1, keepdims=True)

    def pseudo_counts(self, summary: Summary, counts: Table, occupied: Table) -> Table:
        return summary - counts


class Quadratic(Regulariser):
    """The Dirichlet times a power of φᵀCφ, as if each topic had drawn some related pairs of words.

    The topics share `strength` pairs for each token equally, rounded up.
    """

    strength: float = 0.0

    def n_pairs(self, n_tokens: ArrayLike, n_topics: int) -> Float[Array, ""]:
        return jnp.ceil(self.strength * jnp.round(n_tokens) / n_topics)

    def step(self, counts: Table, rows: Table) -> Table:
        pairs = self.n_pairs(counts.sum(), len(counts))
        return counts + 2 * pairs * _unit(rows * self.relations.times(rows))


class Convolved(Regulariser):
    """A topic is a Dirichlet row times C, whose own rows sum to 1 under `normalise`."""

    normalise: bool = static(True)

    def topics(self, rows: Table) -> Table:
        return _unit(self.relations.times(self._scaled(rows)))

    def step(self, counts: Table, rows: Table) -> Table:
        rows = self._scaled(rows)
        return rows * self.relations.times(counts / self.relations.times(rows))

    def _scaled(self, rows: Table) -> Table:
        return rows / self.relations.times(jnp.ones_like(rows[:1])) if self.normalise else rows


def _unit(rows: Table) -> Table:
    return rows / rows.sum(1, keepdims=True)
