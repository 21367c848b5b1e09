"""The NumPyro program of any pair of priors."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Int
from numpyro import handlers

from dstm_jax.models.prior import Prior


class Program(NamedTuple):
    """The generative story, as a NumPyro model of documents with the given lengths."""

    doc_prior: Prior
    word_prior: Prior
    n_topics: int
    n_words: int

    def __call__(self, lengths: Int[np.ndarray, " documents"]) -> None:
        with handlers.scope(prefix="word_prior"):
            word_concentration = self.word_prior.declare(self.n_topics, self.n_words)
        with handlers.scope(prefix="doc_prior"):
            doc_concentration = self.doc_prior.declare(len(lengths), self.n_topics, lengths)

        with numpyro.plate("topics", self.n_topics):
            topic_word = numpyro.sample("topic_word", dist.Dirichlet(word_concentration))
        with numpyro.plate("documents", len(lengths)):
            doc_topic = numpyro.sample("doc_topic", dist.Dirichlet(doc_concentration))

        document = np.repeat(np.arange(len(lengths)), lengths)
        with numpyro.plate("tokens", len(document)):
            topic = numpyro.sample("assignments", dist.Categorical(doc_topic[document]))
            numpyro.sample("words", dist.Categorical(topic_word[topic]))

    def simulate(self, lengths: Int[np.ndarray, " documents"], seed: int) -> dict[str, np.ndarray]:
        """One draw of every site, by name. Memory grows as tokens times words."""
        trace = handlers.trace(handlers.seed(self, jax.random.key(seed))).get_trace(lengths)
        return {
            name: np.asarray(site["value"])
            for name, site in trace.items()
            if site["type"] == "sample"
        }
