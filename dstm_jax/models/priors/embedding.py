"""A word prior from word vectors."""

import dataclasses
from dataclasses import KW_ONLY, field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.checks import check_positive, check_whole
from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.informed import LEAST, InformedPrior, check_from_zero
from dstm_jax.models.priors.learned import Parameters, learned
from dstm_jax.models.tree import static
from dstm_jax.resources import words
from dstm_jax.resources.word_vectors import DEFAULT_MODEL, DIMENSIONS


class EmbeddingPrior(InformedPrior):
    """Each topic learns a direction among the word vectors, and favours the words that lie along
    it, even those that none of its documents has.

    - `vectors`: any source that `words.vectors` takes, reduced to at most `dimensions`.
    - `smoothing`: the mean pseudo-count of a word.
    - `power`: before weighting, pseudo-counts follow the words' document frequencies to this power.
    - `scale`: the prior standard deviation of each entry of the `directions`.
    """

    vectors: Any = DEFAULT_MODEL
    _: KW_ONLY
    dimensions: int = static(DIMENSIONS)
    smoothing: float = 0.3
    power: float = 0.6
    scale: float = 1.3
    frequencies: Any = field(default=None, repr=False)
    directions: Any = learned(None)

    def concentration(self) -> Float[Array, "topics words"]:
        logits = self.power * jnp.log(self.frequencies) + self.log_factors()
        return self.smoothing * len(self.vectors) * jax.nn.softmax(logits) + LEAST

    def penalty(self) -> Float[Array, ""]:
        return jnp.square(self.directions).sum() / (2 * self.scale**2)

    def log_factors(self) -> Float[Array, "topics words"]:
        return jnp.matmul(self.directions, self.vectors.T, precision="highest")

    def looked_up(self, vocabulary: list[str]) -> dict[str, Any]:
        table, known = words.vectors(self.vectors, vocabulary)
        return {"vectors": words.reduced(table, self.dimensions), "known": known}

    def starting_parameters(self, n_topics: int) -> Parameters:
        return {"directions": np.zeros((n_topics, self.vectors.shape[1]), np.float32)}

    def for_corpus(self, corpus: Corpus, n_topics: int) -> Self:
        prior = super().for_corpus(corpus, n_topics)
        if self.frequencies is not None:
            return prior
        frequencies = np.maximum(corpus.document_frequency, 0.5, dtype=np.float32)
        return dataclasses.replace(prior, frequencies=frequencies)

    def unlearned(self) -> Self:
        return dataclasses.replace(super().unlearned(), frequencies=None)

    def check(self, side: str, size: int) -> None:
        check_whole("dimensions", self.dimensions, 1)
        check_positive("smoothing", self.smoothing)
        check_positive("scale", self.scale)
        check_from_zero(power=self.power)
        super().check(side, size)
