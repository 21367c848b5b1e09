"""The set rule, for documents that select some topics more readily than others."""

from math import comb
from typing import Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from dstm_jax.inference.cvb0.lists import Lists
from dstm_jax.inference.cvb0.rules.base import TINY, Documents, normalised
from dstm_jax.inference.cvb0.rules.sets import ByNode, Candidates, SetRule
from dstm_jax.inference.runtime.blocks import Block
from dstm_jax.models.priors.topic_rates import TopicRatesPrior
from dstm_jax.models.special import matmul, widened
from dstm_jax.models.subsets import log_set_sums
from dstm_jax.models.tree import static


class RatedSetRule(SetRule):
    """Multiplies a set's prior by the product of its rates, over the mean product for its size."""

    prior: TopicRatesPrior
    log_n_sets: Float[ArrayLike, " sizes"]  # of 0, 1, ... topics
    n_topics: int = static(None)

    @classmethod
    def of(cls, prior: TopicRatesPrior, n_topics: int, n_padded: int, short: bool) -> Self:  # type: ignore[override]
        sizes = range(min(prior.cap(short) or n_topics, n_topics) + 1)
        log_n_sets = np.log([float(comb(n_topics, size)) for size in sizes])
        plain = vars(SetRule.of(prior, n_topics, n_padded, short))
        prior = prior.of_length(n_topics, short)
        return cls(**plain, prior=prior, log_n_sets=log_n_sets, n_topics=n_topics)

    def prior_weights(self, block: Block, lists: Lists, sizes: Array) -> Documents:
        return widened(self._shares(block), len(sizes))

    def log_priors(
        self, block: Block, lists: Lists, candidates: Candidates
    ) -> tuple[Documents, ByNode]:
        singles, mixtures = super().log_priors(block, lists, candidates)
        shares, members = self._shares(block), jnp.sign(self.nodes)
        log_means = log_set_sums(shares, np.size(self.log_n_sets) - 1) - self.log_n_sets
        logs = jnp.log(lists.pick(shares) + TINY)
        products = matmul(jnp.take_along_axis(logs, candidates, 1), members.T)
        by_node = log_means.at[:, members.sum(1).astype(int)].get(mode="clip")
        return singles + logs - log_means[:, 1:2], mixtures + products - by_node

    def unseen(self, block: Block, lists: Lists) -> tuple[Documents, Documents]:
        prior, nothing = self._given(block), jnp.zeros((len(block.owners), self.n_topics))
        shares = normalised(prior.smooth(nothing, nothing))
        return lists.pick(shares), lists.pick(prior.selectors(nothing, nothing))

    def _given(self, block: Block) -> TopicRatesPrior:
        return self.prior.given({n: block.arrays[n] for n in block.arrays.keys() & {"rates"}})

    def _shares(self, block: Block) -> Float[Array, "documents topics"]:
        return normalised(self._given(block).rates * jnp.ones((len(block.owners), self.n_topics)))
