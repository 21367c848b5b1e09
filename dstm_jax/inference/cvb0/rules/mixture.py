"""The update that gives each document one topic."""

from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.cvb0.rules.base import (
    TINY,
    Documents,
    Entries,
    Evidence,
    Memory,
    Posterior,
    Rule,
    normalised,
)
from dstm_jax.inference.cvb0.rules.documents import DocumentSide
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.special import log_rising


class MixtureRule(Rule):
    """CVB0 for the collapsed mixture of unigrams."""

    documents: DocumentSide
    whole_documents: ClassVar[bool] = True

    @classmethod
    def of(cls, prior: Prior, n_topics: int, n_padded: int, short: bool) -> Self:
        return cls(DocumentSide.of(prior, n_topics, n_padded, short))

    def prior_weights(self, block: Block, lists: Lists, sizes: Array) -> Documents:
        return normalised(self.documents.given(block.arrays).topic_weights(sizes, lists.n_topics))

    def document_counts(
        self, block: Block, lists: Lists, responsibilities: Entries, sizes: Array
    ) -> tuple[Documents, Documents]:
        """A document counts as one token."""
        shares = lists.expand(normalised(block.sum_tokens(responsibilities)), len(sizes))
        return shares, shares

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        lengths, counts = block.lengths[:, None], block.counts[..., None]
        lists, sizes = evidence.lists, evidence.sizes
        if memory is not None:
            own = block.sum_tokens(memory.responsibilities) / jnp.maximum(lengths, 1)
            sizes = jnp.maximum(sizes - lists.expand(own, len(sizes)), 0)
        # Rows repeat their document's totals, so both rising factorials are sums over tokens.
        words = log_rising(jnp.maximum(evidence.weights, TINY), counts) / jnp.maximum(counts, 1)
        row_lengths = jnp.maximum(block.spread(lengths), 1)
        totals = log_rising(evidence.totals, row_lengths) / row_lengths
        log_prior = jnp.log(lists.pick(self.prior_weights(block, lists, sizes)))
        log_joint = jnp.where(lists.live, log_prior + block.sum_tokens(words - totals), -jnp.inf)
        shares = jax.nn.softmax(log_joint)
        responsibilities = jnp.broadcast_to(block.spread(shares), evidence.weights.shape)
        return Posterior(responsibilities, shares, None, jax.nn.logsumexp(log_joint, axis=1))
