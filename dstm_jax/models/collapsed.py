"""A model given its documents, with every Dirichlet integrated out."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from numpyro import handlers

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.one_topic import OneTopicPrior
from dstm_jax.models.priors.prior import ByDocument, Prior, Table, arrays_of
from dstm_jax.models.selection import Selection, unwrapped


def log_sequence(concentration: Table, counts: Table) -> Float[Array, "*rows"]:
    """The log chance of one sequence of tokens with these counts, for each row."""
    mass = concentration.sum(-1)
    cells = gammaln(concentration + counts) - gammaln(concentration)
    return cells.sum(-1) + gammaln(mass) - gammaln(mass + counts.sum(-1))


@dataclass(frozen=True, eq=False)
class Collapsed:
    """A NumPyro model without arguments, whose latent sites are discrete but for hyperpriors."""

    doc_prior: Prior
    word_prior: Prior
    n_topics: int
    corpus: Corpus
    topics: Float[np.ndarray, "topics words"] | None = None  # held fixed, if given

    @property
    def documents(self) -> Int[np.ndarray, " tokens"]:
        """Each token's document."""
        return np.repeat(np.arange(len(self.corpus)), self.corpus.lengths)

    @property
    def arrays(self) -> ByDocument:
        return arrays_of(self.doc_prior, self.corpus)

    def __call__(self) -> None:
        one_topic = self.doc_prior.outline().has_one_topic()
        topic = self._topic_of_documents() if one_topic else self._topic_of_tokens()
        words = self.corpus.tokens
        if self.topics is not None:
            numpyro.factor("words", jnp.log(jnp.asarray(self.topics))[topic, words].sum())
            return
        counts = jnp.zeros((self.n_topics, self.corpus.n_words)).at[topic, words].add(1)
        concentration = _declare("word_prior", self.word_prior, *counts.shape)
        numpyro.factor("words", log_sequence(concentration, counts).sum())

    def _topic_of_tokens(self) -> Int[Array, " tokens"]:
        shape = len(self.corpus), self.n_topics
        concentration = _declare("doc_prior", self.doc_prior, *shape, self.corpus.lengths)
        with numpyro.plate("tokens", self.corpus.n_tokens):
            topic = numpyro.sample("assignments", self._any_topic())
        counts = jnp.zeros(shape).at[self.documents, topic].add(1)
        numpyro.factor("topics", log_sequence(concentration, counts).sum())
        return topic

    def _topic_of_documents(self) -> Int[Array, " tokens"]:
        """Tokens that must share a topic can only move together."""
        with numpyro.plate("documents", len(self.corpus)):
            topic = numpyro.sample("doc_prior.topic", self._any_topic())
        if isinstance(self.doc_prior, OneTopicPrior):
            sizes = jax.nn.one_hot(topic, self.n_topics).sum(0)
            weights = jnp.full_like(sizes, self.doc_prior.smoothing)
            numpyro.factor("topics", log_sequence(weights, sizes))
        else:
            with handlers.scope(prefix="doc_prior", divider="."):
                prior = self.doc_prior.realised()
            weights = prior.topic_weights(jnp.zeros((len(topic), self.n_topics)))
            numpyro.factor(
                "topics", dist.Categorical(logits=jnp.log(weights)).log_prob(topic).sum()
            )
        return numpyro.deterministic("assignments", topic[self.documents])

    def _any_topic(self) -> dist.Distribution:
        """Gives a site its support; factors give it its probability."""
        return dist.Categorical(logits=jnp.zeros(self.n_topics)).mask(False)


def _declare(name: str, prior: Prior, *arguments: Any) -> Float[Array, "rows size"]:
    def choose(site: dict[str, Any]) -> Any:
        return _cell_by_cell if isinstance(unwrapped(site["fn"]), Selection) else None

    with handlers.scope(prefix=name, divider="."), handlers.reparam(config=choose):
        return prior.declare(*arguments)


def _cell_by_cell(
    name: str, selection: dist.Distribution, observed: None
) -> tuple[None, Int[Array, "rows size"]]:
    """NumPyro's discrete samplers change one scalar at a time."""
    [size] = selection.event_shape
    # The mask leaves these chances only the first draw to set, which any cap allows.
    first_only = dist.Bernoulli(jnp.eye(size, 1)).mask(False)
    with numpyro.plate("cells", size, dim=-2):
        selected = numpyro.sample(f"{name}_cells", first_only).T
    numpyro.factor(f"{name}_chance", selection.log_prob(selected))
    return None, selected
