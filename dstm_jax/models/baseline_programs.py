"""The NumPyro programs of the models that are not simply a pair of priors."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int
from numpyro import handlers
from numpyro.infer.reparam import Reparam

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.collapsed import Collapsed
from dstm_jax.models.priors.regularisers import Quadratic, Regulariser
from dstm_jax.models.program import Program

GIBBS_STEPS = 200


class BitermProgram(Program):
    """The mixture of unigrams over biterms, which are documents of two words."""

    def __call__(self, lengths: Int[np.ndarray, " biterms"]) -> None:
        _check_biterms(lengths)
        super().__call__(lengths)

    def collapsed(self, docs: Any, topics: Any = None) -> Collapsed:
        _check_biterms(Corpus.aligned(docs, self.vocabulary, self.n_words, None).lengths)
        return super().collapsed(docs, topics)


def _check_biterms(lengths: Int[np.ndarray, " biterms"]) -> None:
    if np.any(np.asarray(lengths) != 2):
        raise ValueError("this program's documents are biterms, so every length must be 2")


class RegularisedProgram(Program):
    def collapsed(self, docs: Any, topics: Any = None) -> Collapsed:
        if topics is None:
            raise ValueError("regularised topics cannot be integrated out, so pass topics")
        return super().collapsed(docs, topics)


class QuadraticProgram(RegularisedProgram):
    """LDA with a factor on its topics."""

    word_prior: Quadratic

    def __call__(self, lengths: Int[np.ndarray, " documents"]) -> None:
        with handlers.trace() as sites:
            super().__call__(lengths)
        topics, prior = sites["topic_word"]["value"], self.word_prior
        related = (topics * prior.relations.times(topics)).sum(1)
        pairs = self._n_pairs(lengths)
        numpyro.factor("related", pairs * jnp.log(related).sum())

    def simulate(self, lengths: Int[np.ndarray, " documents"], seed: int) -> dict[str, np.ndarray]:
        """A factor cannot be drawn from directly, so the topics come from a short Markov chain."""
        topics = self._topics(self._n_pairs(lengths), seed)
        with handlers.substitute(data={"topic_word": topics}):
            return Program(*self).simulate(lengths, seed)

    def _n_pairs(self, lengths: Int[np.ndarray, " documents"]) -> int:
        return int(self.word_prior.n_pairs(np.sum(lengths), self.n_topics))

    def _topics(self, n_pairs: int, seed: int) -> Float[np.ndarray, "topics words"]:
        """Gibbs sampling: related pairs given the topics, and topics given the pairs' words."""
        rng, prior = np.random.default_rng(seed), self.word_prior
        related = prior.relations.matrix().tocoo()
        counts = np.zeros((self.n_topics, self.n_words))
        for _ in range(GIBBS_STEPS):
            topics = np.array([rng.dirichlet(row + prior.smoothing) for row in counts])
            chances = topics[:, related.row] * topics[:, related.col] * related.data
            pairs = rng.multinomial(n_pairs, chances / chances.sum(1, keepdims=True))
            counts[:] = 0
            np.add.at(counts.T, np.concatenate(related.coords), np.tile(pairs, 2).T)
        return np.maximum(topics, np.finfo(np.float32).tiny).astype(np.float32)


class ConvolvedProgram(RegularisedProgram):
    """LDA whose topics are Dirichlet rows, the site "unspread", spread over related words."""

    word_prior: Regulariser

    def __call__(self, lengths: Int[np.ndarray, " documents"]) -> None:
        with handlers.reparam(config={"topic_word": _Spread(self.word_prior)}):
            super().__call__(lengths)

    def simulate(self, lengths: Int[np.ndarray, " documents"], seed: int) -> dict[str, np.ndarray]:
        draw = super().simulate(lengths, seed)
        topics = self.word_prior.topics(jnp.asarray(draw["unspread"]))
        return draw | {"topic_word": np.asarray(topics)}


class _Spread(Reparam):
    def __init__(self, prior: Regulariser) -> None:
        self.prior = prior

    def __call__(self, name: str, fn: dist.Distribution, obs: None) -> tuple[None, Array]:
        return None, self.prior.topics(numpyro.sample("unspread", fn))
