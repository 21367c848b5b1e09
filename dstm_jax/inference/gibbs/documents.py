"""The document prior during one sweep, with all that the counts cannot change worked out."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.covariate import CovariatePrior
from dstm_jax.models.priors.prior import ByDocument, Prior
from dstm_jax.models.priors.spike_slab import TABLE_LENGTHS, SpikeSlabPrior, _sum_selectors
from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree
from dstm_jax.models.urns import rows_of

MAX_TERMS = 2**22  # of the sums over selectors that are held at once

Documents = Int[Array, " documents"]
Rows = Float[Array, "documents topics"]


class Weights(Tree):
    """In proportion to the chance of each topic, before the words are seen."""

    def of_tokens(self, documents: Documents, counts: Rows) -> Rows:
        """For one more token in each document, given the counts of its others."""
        raise NotImplementedError

    def of_documents(self, documents: Documents, sizes: Rows) -> Rows:
        """In a mixture, given how many other documents have each topic."""
        raise NotImplementedError


class AnyWeights(Weights):
    """Asks the prior at each step."""

    prior: Prior
    arrays: ByDocument

    def of_tokens(self, documents: Documents, counts: Rows) -> Rows:
        return self._given(documents).smooth(counts, jnp.sign(counts))

    def of_documents(self, documents: Documents, sizes: Rows) -> Rows:
        return jnp.broadcast_to(self._given(documents).topic_weights(sizes), sizes.shape)

    def _given(self, documents: Documents) -> Prior:
        return self.prior.given(jax.tree.map(lambda array: array[documents], self.arrays))


class DirichletWeights(Weights):
    concentration: Float[Array, "#documents #topics"]

    def of_tokens(self, documents: Documents, counts: Rows) -> Rows:
        return counts + rows_of(self.concentration, documents)

    def of_documents(self, documents: Documents, sizes: Rows) -> Rows:
        return jnp.broadcast_to(rows_of(self.concentration, documents), sizes.shape)


class Lengths(Tree):
    """The lengths for which a spike and slab sums over its selectors."""

    values: Float[Array | np.ndarray, " lengths"]
    of_document: Int[Array | np.ndarray, " documents"]  # places in `values`

    @classmethod
    def of(cls, corpus: Corpus, rows: Int[np.ndarray, " some"]) -> "Lengths":
        """The nearest of `TABLE_LENGTHS` to the length of each document in `rows`."""
        boundaries = np.sqrt(TABLE_LENGTHS[:-1] * TABLE_LENGTHS[1:])
        of_document = np.zeros(len(corpus), np.int32)
        needed, of_document[rows] = np.unique(
            np.searchsorted(boundaries, corpus.lengths[rows]), return_inverse=True
        )
        return cls(TABLE_LENGTHS[needed], of_document)


class SpikeSlabWeights(Weights):
    prior: SpikeSlabPrior
    spare: Float[Array, "lengths used"]  # the chance that an empty topic is selected
    rows: Int[Array, " documents"]  # of `spare`

    def of_tokens(self, documents: Documents, counts: Rows) -> Rows:
        occupied = jnp.minimum(counts, 1)
        used = jnp.clip(occupied.sum(1).astype(int), 1, self.spare.shape[1])
        spare = take(self.spare, take(self.rows, documents), used - 1)
        return counts + self.prior.pseudo_counts(spare[:, None], counts, occupied)


def weights_for(prior: Prior, arrays: ByDocument) -> Weights:
    # Other mixtures weigh a topic by its documents, and not by a concentration.
    if prior.is_dirichlet and (isinstance(prior, CovariatePrior) or not prior.has_one_topic()):
        concentration = jnp.asarray(prior.given(arrays).concentration(), jnp.float32)
        return DirichletWeights(jnp.atleast_2d(concentration))
    return AnyWeights(prior, arrays)


def form_for(
    prior: Prior, arrays: ByDocument, n_topics: int, short: bool, lengths: Lengths
) -> Weights:
    """Under the prior's form for short or for long documents."""
    if isinstance(prior, SpikeSlabPrior) and _keeps_its_sums(prior):
        return _tabulated(prior, n_topics, prior.cap(short), lengths)
    return weights_for(prior.over_topics(n_topics, n_topics, short) or prior, arrays)


def _keeps_its_sums(prior: SpikeSlabPrior) -> bool:
    """A subclass may have changed what the table stands for."""
    methods = "summarise", "smooth", "over_topics", "by_document"
    return all(getattr(type(prior), name) is getattr(SpikeSlabPrior, name) for name in methods)


def _tabulated(
    prior: SpikeSlabPrior, n_topics: int, cap: int | None, lengths: Lengths
) -> SpikeSlabWeights:
    """The prior's own table has every length, which would cost more than a sweep."""
    prior = dataclasses.replace(prior, max_topics=cap)
    used = jnp.arange(1.0, min(n_topics, cap or n_topics) + 1)
    of_length = partial(_sum_selectors, prior, float(n_topics), n_topics, used)
    sums = jax.lax.map(of_length, lengths.values, batch_size=MAX_TERMS // len(used) ** 2 + 1)
    return SpikeSlabWeights(prior, sums[..., 0], jnp.asarray(lengths.of_document))
