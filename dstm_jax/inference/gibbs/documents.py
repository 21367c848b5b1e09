"""The document prior during one sweep, with all that the counts cannot change worked out."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dstm_jax.corpus.corpus import Corpus
from dstm_jax.models.priors.prior import ByDocument, Prior
from dstm_jax.models.priors.spike_slab import TABLE_LENGTHS
from dstm_jax.models.special import take
from dstm_jax.models.tree import Tree
from dstm_jax.models.urns import rows_of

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


class Lengths(Tree):
    """The lengths for which a spike and slab sums over its selectors."""

    values: Float[Array | np.ndarray, " lengths"]
    of_document: Int[Array | np.ndarray, " documents"]  # places in `values`

    @classmethod
    def of(cls, corpus: Corpus, rows: Int[np.ndarray, " some"]) -> Lengths:
        """The nearest of `TABLE_LENGTHS` to the length of each document in `rows`."""
        boundaries = np.sqrt(TABLE_LENGTHS[:-1] * TABLE_LENGTHS[1:])
        of_document = np.zeros(len(corpus), np.int32)
        needed, of_document[rows] = np.unique(
            np.searchsorted(boundaries, corpus.lengths[rows]), return_inverse=True
        )
        return cls(TABLE_LENGTHS[needed], of_document)


class TabulatedWeights(Weights):
    prior: Prior
    summaries: Float[Array, "lengths used"]
    rows: Int[Array, " documents"]  # of `summaries`

    def of_tokens(self, documents: Documents, counts: Rows) -> Rows:
        occupied = jnp.minimum(counts, 1)
        used = jnp.clip(occupied.sum(1).astype(int), 1, self.summaries.shape[1])
        summary = take(self.summaries, take(self.rows, documents), used - 1)
        return counts + self.prior.pseudo_counts(summary[:, None], counts, occupied)


def weights_for(prior: Prior, arrays: ByDocument) -> Weights:
    if prior.is_dirichlet and not prior.has_one_topic():
        concentration = jnp.asarray(prior.given(arrays).concentration(), jnp.float32)
        return DirichletWeights(jnp.atleast_2d(concentration))
    return AnyWeights(prior, arrays)


def form_for(
    prior: Prior, arrays: ByDocument, n_topics: int, short: bool, lengths: Lengths
) -> Weights:
    """Under the prior's form for short or for long documents."""
    form = prior.of_length(n_topics, short)
    if (summaries := form.summaries(n_topics, lengths.values)) is not None:
        return TabulatedWeights(form, summaries, jnp.asarray(lengths.of_document))
    return weights_for(form, arrays)
