"""The update that gives each document one topic."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from dstm_jax.inference.cvb0.rules.base import Evidence, Memory, Posterior, Rule, normalised
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.prior import Prior
from dstm_jax.models.special import log_rising


class MixtureRule(Rule):
    """CVB0 for the collapsed mixture of unigrams."""

    prior: Prior
    whole_documents: ClassVar[bool] = True

    def update(
        self, block: Block, evidence: Evidence, memory: Memory | None, rounds: int
    ) -> Posterior:
        lengths, counts = block.lengths[:, None], block.counts[..., None]
        sizes = evidence.sizes
        if memory is not None:
            own = block.sum_tokens(memory.responsibilities) / jnp.maximum(lengths, 1)
            sizes = jnp.maximum(sizes - own, 0)
        # Rows repeat their document's totals, so both rising factorials are sums over tokens.
        words = log_rising(evidence.weights, counts) / jnp.maximum(counts, 1)
        row_lengths = jnp.maximum(block.spread(lengths), 1)
        totals = log_rising(evidence.totals, row_lengths) / row_lengths
        log_prior = jnp.log(normalised(self.prior.topic_weights(sizes)))
        log_joint = log_prior + block.sum_tokens(words - totals)
        shares = jax.nn.softmax(log_joint)
        responsibilities = jnp.broadcast_to(block.spread(shares), evidence.weights.shape)
        return Posterior(responsibilities, shares, None, jax.nn.logsumexp(log_joint, axis=1))
