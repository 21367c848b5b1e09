"""The urn of each Gibbs sweep."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from dstm_jax.models.priors.prior import Prior, Table
from dstm_jax.models.special import take
from dstm_jax.models.urns import ByToken, ByTopic, ByWord, DirichletUrn, Urn, Words


class FixedUrn(Urn):
    """Topics that are held fixed."""

    word_topic: ByWord

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        return take(self.word_topic, words)


class HeldTopics(Prior):
    """Stands for the word prior where the topics are given."""

    word_topic: ByWord

    def urn(self, counts: Table, drawn: ByTopic, key: Array) -> tuple[Urn, ByTopic]:
        return FixedUrn(self.word_topic), drawn


class SummedUrn(Urn):
    """Any other prior whose pseudo-counts depend on the counts; it reads the table at each step."""

    prior: Prior

    def chances(
        self, table: ByWord, words: Words, counts: ByToken, totals: ByToken, used: ByToken
    ) -> ByToken:
        rows, occupied = table.T, jnp.sign(table.T)
        summary = self.prior.summarise(rows, occupied)
        mass = jnp.broadcast_to(self.prior.pseudo_counts(summary, rows, occupied), rows.shape).sum(
            1
        )
        summary = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, rows.shape).T[words], summary)
        weights = counts + self.prior.pseudo_counts(summary, counts, jnp.sign(counts))
        return weights / (totals + mass)


def urn_for(prior: Prior, table: ByWord, drawn: ByTopic, key: Array) -> tuple[Urn, ByTopic]:
    """The urn of one sweep, and what the prior hands to the next."""
    if own := prior.urn(table.T, drawn, key):
        return own
    if not prior.is_dirichlet:
        return SummedUrn(prior), drawn
    # It stays as small as it came, so that a step need not look one number up for each cell.
    concentration = jnp.atleast_2d(jnp.asarray(prior.concentration(), table.dtype))
    mass = jnp.broadcast_to(concentration, table.T.shape).sum(1)
    return DirichletUrn(concentration.T, mass), drawn
