"""A document prior, seen through lists of topics."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dstm_jax.inference.cvb0.lists import Listed, Lists
from dstm_jax.inference.runtime.padding import padded
from dstm_jax.models.priors.dirichlet import DirichletPrior
from dstm_jax.models.priors.prior import ByDocument, Prior
from dstm_jax.models.special import widened
from dstm_jax.models.tree import Tree, static


class DocumentSide(Tree):
    prior: Prior
    # The length of the whole rows that the prior is shown, or None if it can do with the lists.
    size: int | None = static(None)

    @classmethod
    def of(cls, prior: Prior, n_topics: int, n_padded: int, short: bool) -> Self:
        if form := prior.over_topics(n_topics, n_padded, short):
            return cls(form)
        plain = prior.is_dirichlet and not (prior.selects or prior.has_one_topic())
        if plain and not (prior.learns or prior.varies):
            concentration = np.broadcast_to(prior.concentration(), (1, n_topics))[0]
            return cls(DirichletPrior(padded(concentration, n_padded)), n_padded)
        return cls(prior.of_length(n_topics, short), n_topics)

    def given(self, arrays: ByDocument) -> Self:
        return replace(self, prior=self.prior.given(arrays))

    def pseudo_counts(self, lists: Lists, counts: Listed, occupied: Listed) -> Listed:
        if self.size is None:
            summary = self.prior.summarise(counts, occupied)
        elif self.prior.is_dirichlet:
            summary = lists.pick(jnp.asarray(self.prior.concentration()))
        else:
            whole = (lists.expand(table, self.size) for table in (counts, occupied))
            summary = jax.tree.map(lists.pick, self.prior.summarise(*whole))
        return jnp.where(lists.live, self.prior.pseudo_counts(summary, counts, occupied), 0)

    def selectors(self, lists: Lists, counts: Listed, occupied: Listed) -> Listed | None:
        if self.size is None:
            return self.prior.selectors(counts, occupied)
        whole = (lists.expand(table, self.size) for table in (counts, occupied))
        return jax.tree.map(lists.pick, self.prior.selectors(*whole))

    def topic_weights(
        self, sizes: Float[Array, "*rows topics"], n_topics: Array
    ) -> Float[Array, "*rows topics"]:
        weights = widened(self.prior.topic_weights(sizes[..., : self.size]), sizes.shape[-1])
        return jnp.where(jnp.arange(sizes.shape[-1]) < n_topics, weights, 0)
